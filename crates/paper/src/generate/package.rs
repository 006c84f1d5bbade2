//! The file that LaTeX or Typst loads. Its comments hold a checksum, and each value as plain text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use serde_json::json;
use unstale_engine::store::content;
use unstale_engine::syntax::normalise;

use super::{Entry, Name, Printing, Target, latex, typst};
use crate::papers::Papers;
use crate::{Language, Problem};

pub const TYPST_FILE: &str = "unstale.typ";
const BANNER: &str = "Made by `unstale build`. Do not edit. Checksum: ";

/// How one language spells a package.
pub struct Dialect {
    pub file: &'static str,
    pub comment: &'static str,
    /// Holds the lines `@FILES@` and `@ENTRIES@`.
    pub template: &'static str,
    pub entry: fn(&Name, &Entry) -> String,
    pub stale_file: fn(&str) -> String,
}

#[derive(Default)]
struct Contents<'p> {
    entries: BTreeMap<&'p Name, &'p Entry>,
    stale_files: BTreeSet<&'p str>,
}

/// What the comments of the file on disk say.
#[derive(Default)]
struct Notes {
    lines: BTreeMap<Name, Vec<String>>,
    stale: BTreeSet<Name>,
    stale_files: BTreeSet<String>,
}

pub fn target(papers: &Papers, folder: &Path, language: Language, sharing: &[usize]) -> Target {
    let dialect = if language == Language::Latex { &latex::DIALECT } else { &typst::DIALECT };
    let mut contents = Contents::default();
    for paper in sharing.iter().map(|&at| &papers.papers[at]) {
        contents.entries.extend(&paper.entries);
        contents.stale_files.extend(paper.stale_files.iter().map(String::as_str));
    }
    let path = folder.join(dialect.file);
    let file = papers.project.paths.portable(&path);
    let text = dialect.render(&contents, None);
    let old = fs::read(&path).map(|bytes| String::from_utf8_lossy(&normalise(&bytes)).into_owned());
    let mut changes = Vec::new();
    let problem = match old {
        Ok(old) if old == text => return Target { path, text: None, problem: None, changes },
        Ok(old) if !old.contains(BANNER) && !old.is_empty() => Some(Problem::InTheWay { file }),
        Ok(old) => {
            let notes = dialect.notes(&old);
            changes = contents.changes(&notes, sharing);
            let is_whole = old.split_once('\n').is_some_and(|(_, body)| dialect.sealed(body) == old);
            match is_whole {
                false => Some(Problem::Edited { file }),
                true => (dialect.render(&contents, Some(&notes)) != old).then_some(Problem::OutOfDate { file }),
            }
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            (!contents.entries.is_empty()).then_some(Problem::OutOfDate { file })
        }
        Err(error) => Some(Problem::Unreadable { cause: format!("cannot read {file}: {error}") }),
    };
    Target { path, text: Some(text), problem: problem.map(|problem| (problem, Vec::new())), changes }
}

impl Contents<'_> {
    fn changes(&self, notes: &Notes, papers: &[usize]) -> Vec<Printing> {
        let change = |(&name, entry): (&&Name, &&Entry)| {
            let (old, new) = (notes.lines.get(name)?.clone(), entry.shown.lines());
            (old != new).then(|| Printing { name: name.clone(), old, new, papers: papers.to_vec() })
        };
        self.entries.iter().filter_map(change).collect()
    }
}

impl Dialect {
    /// With `only`, it has no stale mark that those notes lack.
    fn render(&self, contents: &Contents, only: Option<&Notes>) -> String {
        let (mut files, mut entries) = (String::new(), String::new());
        for &file in contents.stale_files.iter().filter(|&&file| only.is_none_or(|old| old.stale_files.contains(file)))
        {
            let _ = writeln!(files, "{}! {}\n{}", self.comment, json!(file), (self.stale_file)(file));
        }
        for (&name, &entry) in &contents.entries {
            let is_stale = entry.is_stale && only.is_none_or(|old| old.stale.contains(name));
            for line in entry.shown.lines() {
                let sign = if is_stale { '~' } else { '=' };
                let _ = writeln!(entries, "{}{sign} {}", self.comment, json!([name.key, name.format, line]));
            }
            let _ = writeln!(entries, "{}", (self.entry)(name, &Entry { is_stale, shown: entry.shown.clone() }));
        }
        let lines = self.template.lines().flat_map(|line| match line {
            "@FILES@" => [files.as_str(), ""],
            "@ENTRIES@" => [entries.as_str(), ""],
            _ => [line, "\n"],
        });
        self.sealed(&lines.collect::<String>())
    }

    fn sealed(&self, body: &str) -> String {
        format!("{} {BANNER}{}\n{body}", self.comment, content::bytes(body.as_bytes()))
    }

    fn notes(&self, text: &str) -> Notes {
        let mut notes = Notes::default();
        for (sign, note) in text.lines().filter_map(|line| line.strip_prefix(self.comment)?.split_once(' ')) {
            if sign == "!" {
                notes.stale_files.extend(serde_json::from_str::<String>(note));
            } else if let Ok((key, format, line)) = serde_json::from_str(note) {
                let name = Name { key, format };
                notes.stale.extend((sign == "~").then(|| name.clone()));
                notes.lines.entry(name).or_default().push(line);
            }
        }
        notes
    }
}
