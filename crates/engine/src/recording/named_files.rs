//! Where a program's reading cannot be watched, it is taken to read the files that its text names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use unstale_store::handle;
use unstale_store::record::{Input, Record, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_trace::Seen;

use super::system::System;
use crate::Project;
use crate::files::{self, Own};

const LARGEST: u64 = 8 << 20;
const MOST_WORDS: usize = 5000;

/// Empty for a file that is too large to search.
pub fn text_of(path: &Path) -> Vec<u8> {
    let stamp = Stamp::of(path).filter(|stamp| stamp.kind == Kind::File && stamp.size <= LARGEST);
    stamp.and_then(|stamp| handle::read(path, &stamp).ok()).unwrap_or_default()
}

/// The files that words of `text` name, from any of these folders. Python source is tracked as code, and left out.
pub fn files(text: &[u8], folders: &[&Path]) -> BTreeSet<PathBuf> {
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii_start().starts_with(b"# "));
    let is_gap = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"._-/+".contains(byte);
    let words = lines.flat_map(|line| line.split(is_gap)).filter_map(|word| str::from_utf8(word).ok());
    let words: BTreeSet<&str> = words
        .filter(|word| (3..256).contains(&word.len()) && word.contains(['.', '/']) && !word.ends_with(".py"))
        .collect();
    // What stands before the first slash may be a variable.
    let spellings =
        words.into_iter().take(MOST_WORDS).flat_map(|word| [Some(word), word.split_once('/').map(|it| it.1)]);
    let paths = spellings.flatten().flat_map(|word| folders.iter().map(move |folder| folder.join(word)));
    paths.filter(|path| path.is_file()).map(|path| path.components().collect()).collect()
}

/// Adds the files that an unobserved Python child's arguments, or the code that it could reach, name.
pub fn add_for_unobserved(project: &Project, seen: &Seen, record: &mut Record) {
    let folders: BTreeSet<&Path> = seen.unobserved().map(|spawn| spawn.folder.as_path()).collect();
    if folders.is_empty() {
        return;
    }
    let folders: Vec<&Path> =
        folders.into_iter().map(|it| if it.is_absolute() { it } else { project.root() }).collect();
    let arguments: Vec<&str> = seen.unobserved().flat_map(|spawn| &spawn.arguments).map(String::as_str).collect();
    let mut found = files(arguments.join("\n").as_bytes(), &folders);
    let code = &record.code;
    for path in code.files.keys().filter(|path| !code.whole_run.is_empty() || code.whole_files.contains_key(*path)) {
        let source = project.paths.resolve(path);
        found.extend(files(&text_of(&source), &[&folders[..], source.parent().as_slice()].concat()));
    }
    let system = System::new(project, seen.interpreter.as_ref());
    for file in found.iter().filter(|file| !system.owns(file)) {
        let path = project.paths.portable(file);
        let is_known = record.inputs.iter().any(|it| it.path == path && it.by.sees_content())
            || record.outputs.iter().any(|it| it.path == path);
        let Some(stamp) = Stamp::of(file).filter(|_| !is_known && !project.config.files.exclude.matches(&path)) else {
            continue;
        };
        let by = if stamp.size > project.config.files.largest() { Tracking::Stat } else { Tracking::Content };
        if let Ok(hash) = files::hash(project, (&path, None, by), &Own::default(), |_, _| None) {
            record.inputs.push(Input { path, pattern: None, by, hash, declared: false });
        }
    }
    record.notes.insert("of the files that an unobserved child read, only those that its code names are known".into());
}
