//! A run that reads what its own last execution wrote has a home-made cache, and still rests on all that made it.

use std::cell::LazyCell;
use std::path::Path;

use unstale_store::Stored;
use unstale_store::folder::Pattern;
use unstale_store::record::{Doubt, Output, Record};

use super::data::Data;
use super::hasher;
use crate::judge::Nearby;
use crate::paths;
use crate::verdict::State;

/// Takes the cache's files out of `data`'s inputs. Whether there were any, so that `previous` still counts.
pub fn adopt(data: &mut Data, nearby: &mut Nearby, previous: &Stored, record: &mut Record) -> bool {
    let earlier = &previous.record;
    let patterns: Vec<(&Output, Option<Pattern>)> =
        earlier.outputs.iter().map(|it| (it, it.pattern.as_deref().map(Pattern::new))).collect();
    let written_by = |path: &str| {
        let covers = |(output, pattern): &&(&Output, Option<Pattern>)| match pattern {
            None => output.path == path,
            Some(pattern) => {
                paths::ancestors(path).any(|(folder, below)| folder == output.path && pattern.matches(Path::new(below)))
            }
        };
        let was_input = || earlier.inputs.iter().any(|input| input.path == path && input.by.sees_content());
        patterns.iter().find(covers).map(|(output, _)| *output).filter(|_| !was_input())
    };
    let read = data.files.iter().filter(|_| !patterns.is_empty()).filter_map(|(path, it)| {
        let output = written_by(path)?;
        let found = it.found().map(|stamp| hasher::reading(&it.path, stamp, false));
        Some((path, it, data.reading(path, it).filter(|it| !it.as_source).or(found)?, output))
    });
    let read: Vec<_> = read.filter(|(_, it, ..)| !(it.used.input.is_some() && it.is_written())).collect();
    if read.is_empty() {
        return false;
    }
    let all = LazyCell::new(|| data.project.store.load_all().0);
    let others = || all.iter().filter(|it| it.id != previous.id).flat_map(|it| &it.record.outputs);
    let mut cached = Vec::new();
    for (path, it, reading, output) in read {
        let hash = output.hash.and_then(|_| data.as_read(it, &reading));
        if hash == output.hash || !others().any(|other| other.path == *path && other.hash == hash) {
            cached.push((path.clone(), Output { hash, cache: true, ..output.clone() }));
        }
    }
    let Some((first, _)) = cached.first() else { return false };

    let verdicts = nearby.verdicts(data.project, std::slice::from_ref(&earlier.run), None).unwrap_or_default();
    if verdicts.iter().any(|verdict| verdict.reasons.iter().any(|reason| verdict.state_of(reason) == State::Stale)) {
        let why = "was written by an earlier execution that is stale, and this one read it; delete it and run again";
        record.doubts.push(Doubt { path: first.clone(), why: why.into() });
    }
    for (path, output) in cached {
        data.files
            .entry(path)
            .and_modify(|it| (it.used.read, it.used.probed, it.used.input, it.used.named) = Default::default());
        let same = |known: &&mut Output| (&known.path, &known.pattern) == (&output.path, &output.pattern);
        match record.outputs.iter_mut().find(same) {
            Some(rewritten) => rewritten.cache = true,
            None => record.outputs.push(output),
        }
    }
    true
}

/// Adds what the earlier execution read and this one skipped.
pub fn inherit_reads(record: &mut Record, earlier: &Record) {
    let known: rustc_hash::FxHashSet<_> =
        record.inputs.iter().map(|it| (it.path.clone(), it.pattern.clone(), it.by)).collect();
    record.inputs.extend(
        earlier.inputs.iter().filter(|it| !known.contains(&(it.path.clone(), it.pattern.clone(), it.by))).cloned(),
    );
    earlier.reads.iter().for_each(|(key, read)| _ = record.reads.entry(key.clone()).or_insert_with(|| read.clone()));
    if let (Some(python), Some(was)) = (&mut record.python, &earlier.python) {
        was.packages
            .iter()
            .for_each(|(name, version)| _ = python.packages.entry(name.clone()).or_insert_with(|| version.clone()));
    }
}
