//! Between a record's code section and the footprint function. Recording and checking both go through here.

use std::collections::BTreeMap;

use unstale_footprint::{Entry, Footprint, Observations, Observed, Why, World, fold};
use unstale_store::record::{Code, CodeFile};
use unstale_syntax::Hash;

use crate::config::Patterns;
use crate::sources::Sources;

pub const MAIN: &str = "__main__";

pub fn world<'s>(sources: &'s Sources, code: &'s Code) -> World<'s> {
    World::new(sources, &code.search, hooked(code))
}

/// Top-level modules that the search path does not explain.
pub fn hooked(code: &Code) -> impl Iterator<Item = (&str, &str)> {
    let named = code.files.iter().filter_map(|(path, file)| Some((file.module.as_deref()?, path.as_str())));
    named.filter(|(name, _)| !name.is_empty() && *name != MAIN && !name.contains('.'))
}

pub fn observations(code: &Code) -> Observations<'_> {
    let files = code.files.iter().map(|(path, file)| Observed {
        path,
        main: file.module.as_deref() == Some(MAIN),
        whole: !code.whole_run.is_empty() || code.whole_files.contains_key(path),
        fetched: file.fetched,
        ran: file.ran.keys().map(String::as_str).collect(),
        read: file.read.iter().map(|(unit, reader)| (unit.as_str(), reader.as_str())).collect(),
        inspected: file.inspected.iter().map(String::as_str).collect(),
        beside: file.beside.iter().map(String::as_str).collect(),
        changed: Vec::new(),
    });
    Observations {
        roots: code.roots.iter().map(String::as_str).collect(),
        files: files.collect(),
        imported: Some(&code.imports),
        loaded: code.loaded.iter().map(String::as_str).collect(),
        words: code.words.iter().map(String::as_str).collect(),
    }
}

/// Writes a file's entries as a record holds them.
pub fn store(file: &mut CodeFile, entries: &[Entry], folded: bool) {
    let keyed = |entry: &Entry| (entry.key(), entry.hash);
    file.ran = entries.iter().filter(|entry| entry.why == Why::Ran).map(keyed).collect();
    match folded {
        true => file.rest = fold(rest(entries)),
        false => file.uses = rest(entries).map(keyed).collect(),
    }
}

pub fn rest<'a, 's>(entries: &'a [Entry<'s>]) -> impl Iterator<Item = &'a Entry<'s>> {
    entries.iter().filter(|entry| entry.why != Why::Ran)
}

/// One hash for all of a footprint that is not ignored.
pub fn digest(footprint: &Footprint, ignore: &Patterns) -> Hash {
    let counted = |path: &str, entry: &Entry| ignore.is_empty() || !ignore.matches(&format!("{path}::{}", entry.unit));
    let files: BTreeMap<_, _> = footprint
        .files
        .iter()
        .filter_map(|(path, all)| Some((path, fold(all.iter().filter(|it| counted(path, it)))?)))
        .collect();
    Hash::chain(files.into_iter().flat_map(|(path, hash)| [Hash::of(path.as_bytes()), hash]))
}
