//! `unstale.toml`.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Deserializer, de};

use crate::verdict::{Severity, State};
use crate::{Error, suggest};

pub const FILE_NAME: &str = "unstale.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub freshness: Freshness,
    pub files: Files,
    pub pins: crate::gate::live::Settings,
    pub severity: BTreeMap<State, Severity>,
    pub paper: Vec<Paper>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Freshness {
    pub granularity: Granularity,
    /// Files and `path::unit` names whose changes never count.
    pub ignore: Patterns,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Granularity {
    #[default]
    Function,
    Module,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Files {
    /// Paths that count only when declared.
    pub exclude: Patterns,
    /// An undeclared file larger than this is tracked by size and modification time.
    pub stat_above_mb: u64,
}

impl Files {
    /// The most bytes that are hashed without being asked.
    pub fn largest(&self) -> u64 {
        self.stat_above_mb.saturating_mul(1 << 20)
    }
}

impl Default for Files {
    fn default() -> Self {
        Self { exclude: Patterns::default(), stat_above_mb: 2048 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paper {
    /// The file that is compiled, relative to the project's root.
    pub main: String,
}

/// Globs over portable paths. One that matches a folder, file or class also matches all that is in it.
#[derive(Clone, Debug, Default)]
pub struct Patterns(GlobSet);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, subject: &str) -> bool {
        let unit = subject.find("::").unwrap_or(subject.len());
        let ends = subject.char_indices().filter(|&(at, c)| c == '/' || at == unit || c == '.' && at > unit);
        !self.is_empty() && ends.map(|(at, _)| &subject[..at]).chain([subject]).any(|part| self.0.is_match(part))
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut set = GlobSet::builder();
        for pattern in Vec::<String>::deserialize(from)? {
            let pattern = pattern.replace('\\', "/");
            set.add(Glob::new(pattern.trim_start_matches("./").trim_end_matches('/')).map_err(de::Error::custom)?);
        }
        set.build().map(Self).map_err(de::Error::custom)
    }
}

impl Config {
    /// A missing file is an empty one.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bad = |cause| Error::BadFile { path: path.to_owned(), cause };
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(bad("not UTF-8; save it as UTF-8".into()));
            }
            text => text.map_err(|error| bad(error.to_string()))?,
        };
        toml::from_str(&text).map_err(|error| bad(explain(&text, &error)))
    }

    pub fn severity(&self, state: State) -> Severity {
        self.severity.get(&state).copied().unwrap_or(state.default_severity())
    }
}

fn explain(text: &str, error: &toml::de::Error) -> String {
    let line = error.span().map_or(1, |span| text.as_bytes()[..span.start].iter().filter(|&&b| b == b'\n').count() + 1);
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let suggestion = match quoted.next() {
        Some(typed) if error.message().starts_with("unknown") => suggest::nearest(typed, quoted),
        _ => Default::default(),
    };
    format!("line {line}: {}{suggestion}", error.message())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_key_gets_a_suggestion() {
        let text = "[freshness]\ngranularty = 'module'";
        let message = explain(text, &toml::from_str::<Config>(text).unwrap_err());
        assert!(message.starts_with("line 2") && message.ends_with("did you mean \"granularity\"?"), "{message}");
    }

    #[test]
    fn a_pattern_covers_what_is_inside() {
        let config: Config = toml::from_str("freshness.ignore = ['logs/', 'lib.py::Log', 'plot.py']").unwrap();
        let ignored = |subject| config.freshness.ignore.matches(subject);
        assert!(ignored("logs/a.py::f") && ignored("lib.py::Log.write") && ignored("plot.py::<module>"));
        assert!(!ignored("lib.py::Logit") && !ignored("logs.py::f") && !ignored("lib.py"));
    }
}
