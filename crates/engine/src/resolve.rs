//! Ending merge conflicts in the store.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use serde::Serialize;
use unstale_store::record::{Record, Status, Tracking};
use unstale_store::{StoreError, Stored, atomic, folder};

use crate::judge::Judge;
use crate::verdict::{Cause, State};
use crate::{Error, Project, git};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Ours,
    Theirs,
    /// The ledger keeps the lines of each.
    Both,
}

#[derive(Serialize)]
pub struct Resolved {
    pub file: String,
    pub run: Option<String>,
    pub kept: Side,
    /// Whether the record that was kept matches the merged code and inputs.
    pub matches: bool,
    /// Whether git was told.
    pub staged: bool,
}

/// Resolves each conflicted file of the store that can be.
pub fn resolve(project: &Project, judge: &Judge) -> Vec<Result<Resolved, Error>> {
    let conflicted = judge.errors.iter().filter(|error| matches!(error, StoreError::Conflicted { .. }));
    conflicted.map(|error| resolve_file(project, judge, error.path())).collect()
}

fn resolve_file(project: &Project, judge: &Judge, path: &Path) -> Result<Resolved, Error> {
    let _lock = project.store.lock()?;
    let file = project.paths.portable(path);
    let text = fs::read(path).map_err(StoreError::io("read", path))?;
    let (text, run, kept, matches) = if path == project.store.ledger_path() {
        (side(&text, Side::Both), None, Side::Both, true)
    } else {
        let best = best_side(project, judge, &file, &text)?;
        (best.text, Some(best.record.run), best.side, best.mismatches == 0)
    };
    atomic::write(path, &text).map_err(StoreError::io("write", path))?;
    Ok(Resolved { staged: git::mark_resolved(project.root(), &file), file, run, kept, matches })
}

struct Candidate {
    side: Side,
    text: Vec<u8>,
    record: Record,
    /// Of code and inputs.
    mismatches: usize,
}

/// The complete side nearest to the merged code and inputs, then to the outputs on disk, then the later.
fn best_side(project: &Project, judge: &Judge, file: &str, merged: &[u8]) -> Result<Candidate, Error> {
    let bad = |cause| Error::BadFile { path: file.into(), cause };
    // Outside its markers git has mixed the sides, so their whole texts come from the index where it has them.
    let staged = git::blobs(project.root(), &[format!(":2:./{file}"), format!(":3:./{file}")]);
    let mut candidates = Vec::new();
    for (which, staged) in [Side::Ours, Side::Theirs].into_iter().zip(staged) {
        let text = staged.unwrap_or_else(|| side(merged, which));
        let record = match Stored::parse(Path::new(file), &text) {
            Ok(stored) => stored.record,
            Err(error @ StoreError::TooNew { .. }) => return Err(error.into()),
            Err(_) => continue,
        };
        let reasons = judge.code_reasons(&record);
        if let Some(reason) = reasons.iter().find(|reason| matches!(reason.cause, Cause::Unparsable { .. })) {
            return Err(bad(format!("{reason}; resolve the conflicts in the code first")));
        }
        let code = reasons.iter().filter(|reason| reason.state() == State::Stale).count();
        let whole = record.inputs.iter().filter(|input| input.by == Tracking::Content && input.pattern.is_none());
        let mismatches = code + whole.filter(|input| differs(project, &input.path, input.hash)).count();
        candidates.push(Candidate { side: which, text, record, mismatches });
    }
    let distance = |Candidate { record, mismatches, .. }: &Candidate| {
        let whole = record.outputs.iter().filter(|output| output.pattern.is_none());
        let outputs = whole.filter(|output| differs(project, &output.path, output.hash)).count();
        (record.status != Status::Complete, *mismatches, outputs, Reverse(record.meta.at.clone()))
    };
    let best = candidates.into_iter().min_by_key(distance);
    best.ok_or_else(
        || bad("neither side is a sound record; restore one from git, or forget the run and redo it".into()),
    )
}

fn differs(project: &Project, path: &str, recorded: Option<crate::Hash>) -> bool {
    let now = folder::content(&project.store.cache, &project.paths.resolve(path)).ok();
    now.zip(recorded).is_some_and(|(now, recorded)| now != recorded)
}

/// The text with one side of each conflict, or both.
fn side(text: &[u8], wanted: Side) -> Vec<u8> {
    let mut keep = true;
    let lines = text.split_inclusive(|&byte| byte == b'\n').filter(|line| {
        keep = match line.get(..7).unwrap_or_default() {
            b"<<<<<<<" => wanted != Side::Theirs,
            b"|||||||" => false,
            b"=======" => wanted != Side::Ours,
            b">>>>>>>" => true,
            _ => return keep,
        };
        false
    });
    lines.flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_side_and_never_the_base() {
        let text = b"a\n<<<<<<< HEAD\nb\n||||||| base\nc\n=======\nd\n>>>>>>> x\ne\n";
        let sides = [Side::Ours, Side::Theirs, Side::Both].map(|which| String::from_utf8(side(text, which)).unwrap());
        assert_eq!(sides, ["a\nb\ne\n", "a\nd\ne\n", "a\nb\nd\ne\n"]);
    }
}
