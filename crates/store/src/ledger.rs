//! `.unstale/accepted.toml`. Each acceptance is one line, keyed by its own checksum, so branches merge by union.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use unstale_syntax::{Hash, normalise};

use crate::atomic::{self, Lock};
use crate::error::has_conflict_markers;
use crate::{Store, StoreError};

const FORMAT: u32 = 1;
const HEADER: &str = "# Reviewed changes, one a line. `unstale accept` writes them; delete a line to withdraw it.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The run's id, or the name of what else was reviewed.
    pub run: String,
    pub why: String,
    pub who: String,
    pub when: String,
    /// Each subject with its hash when it was reviewed.
    pub changes: BTreeMap<String, String>,
    /// The record that was reviewed.
    pub record: Hash,
    /// The exact state that was reviewed. The acceptance holds for no other.
    pub state: Hash,
}

impl Acceptance {
    fn checksum(&self) -> Hash {
        Hash::of(serde_json::json!(self).to_string().as_bytes())
    }

    fn line(&self) -> String {
        // A JSON string is a TOML string on one line, but for DEL.
        let quoted = |text: &str| serde_json::json!(text).to_string().replace('\x7f', "\\u007f");
        let changes: Vec<_> =
            self.changes.iter().map(|(subject, now)| format!("{} = {}", quoted(subject), quoted(now))).collect();
        let [run, why, who, when] = [&self.run, &self.why, &self.who, &self.when].map(|text| quoted(text));
        format!(
            "{} = {{ run = {run}, why = {why}, who = {who}, when = {when}, changes = {{ {} }}, record = \"{}\", state = \"{}\" }}\n",
            self.checksum(),
            changes.join(", "),
            self.record,
            self.state
        )
    }
}

impl Store {
    pub fn ledger_path(&self) -> PathBuf {
        self.folder().join("accepted.toml")
    }

    /// Oldest first.
    pub fn acceptances(&self) -> Result<Vec<Acceptance>, StoreError> {
        parse(&self.ledger_path(), &self.ledger_text()?)
    }

    /// Adds to the ledger, which must be sound.
    pub fn accept(&self, _: &Lock, new: &[Acceptance]) -> Result<(), StoreError> {
        let (path, mut text) = (self.ledger_path(), self.ledger_text()?);
        parse(&path, &text)?;
        if text.trim().is_empty() {
            text = format!("{HEADER}format = {FORMAT}\n");
        } else if !text.ends_with('\n') {
            text.push('\n');
        }
        text.extend(new.iter().map(Acceptance::line));
        atomic::write_via(self.cache.folder(), &path, text.as_bytes()).map_err(StoreError::io("write", &path))
    }

    fn ledger_text(&self) -> Result<String, StoreError> {
        let path = self.ledger_path();
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            bytes => {
                Ok(String::from_utf8_lossy(&normalise(&bytes.map_err(StoreError::io("read", &path))?)).into_owned())
            }
        }
    }
}

/// Line by line, since a union merge may repeat one.
fn parse(path: &Path, text: &str) -> Result<Vec<Acceptance>, StoreError> {
    let path = || path.to_owned();
    if has_conflict_markers(text.as_bytes()) {
        return Err(StoreError::Conflicted { path: path(), fix: "delete the marker lines and keep both sides" });
    }
    let mut all = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let damaged = |error: toml::de::Error| StoreError::Damaged {
            path: path(),
            cause: format!("line {number}: {}", error.message()),
        };
        for (key, value) in line.parse::<toml::Table>().map_err(damaged)? {
            if key == "format" {
                match value.try_into().map_err(damaged)? {
                    found if found > FORMAT => return Err(StoreError::TooNew { path: path(), found, known: FORMAT }),
                    _ => continue,
                }
            }
            let acceptance: Acceptance = value.try_into().map_err(damaged)?;
            if acceptance.checksum().to_string() != key {
                return Err(StoreError::Edited {
                    path: path(),
                    cause: format!("line {number} does not match its checksum"),
                });
            }
            all.push(acceptance);
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_on_one_checked_line() {
        let acceptance = Acceptance {
            run: "a".into(),
            why: "two\nlines, \"quotes\" \\ \x7f é".into(),
            who: "me".into(),
            when: "now".into(),
            changes: [("lib.py::f".into(), "1".into())].into(),
            record: Hash(1),
            state: Hash(2),
        };
        let line = acceptance.line();
        assert_eq!(parse(Path::new("l"), &line.repeat(2)).unwrap(), [acceptance.clone(), acceptance]);
        assert!(matches!(parse(Path::new("l"), &line.replace("\"me\"", "\"you\"")), Err(StoreError::Edited { .. })));
    }
}
