//! From what a person typed to the runs that it means.

use std::path::Path;

use unstale_store::Stored;
use unstale_store::folder::Pattern;
use unstale_store::record::{Input, Record};

use crate::paths::{ancestors, unescape};
use crate::{Error, Project, suggest};

/// `records` is sorted by run id, as the store and the judge give it.
pub fn stored<'a>(records: &'a [Stored], run: &str) -> Option<&'a Stored> {
    records.binary_search_by(|stored| stored.record.run.as_str().cmp(run)).ok().map(|at| &records[at])
}

#[derive(Debug, PartialEq)]
pub enum Named {
    Run,
    Key,
    /// With its portable path.
    File(String),
}

/// The run of that id; else the runs that record that key; else those that wrote that file; else those that use it.
pub fn runs(project: &Project, records: &[Stored], name: &str) -> Result<(Named, Vec<String>), Error> {
    let all = || records.iter().map(|stored| &stored.record);
    let those = |named, test: &dyn Fn(&Record) -> bool| {
        let runs: Vec<String> = all().filter(|record| test(record)).map(|record| record.run.clone()).collect();
        (!runs.is_empty()).then_some((named, runs))
    };
    let by_file = || {
        let path = path(project, name);
        let uses = |record: &Record| record.code.files.contains_key(&path) || reads(record, &path);
        those(Named::File(path.clone()), &|record| writes(record, &path))
            .or_else(|| those(Named::File(path.clone()), &uses))
    };
    let found = those(Named::Run, &|record| record.run == name)
        .or_else(|| those(Named::Key, &|record| record.values.contains_key(name)))
        .or_else(by_file);
    found.ok_or_else(|| {
        let names = all().flat_map(|record| {
            let outputs = record.outputs.iter().map(|output| &output.path);
            [&record.run].into_iter().chain(record.values.keys()).chain(outputs).map(String::as_str)
        });
        Error::Refused(format!("no run, key or recorded file is named {name:?}{}", suggest::nearest(name, names)))
    })
}

/// The portable form of a path typed from the working folder or, as reports print it, from the root.
pub fn path(project: &Project, typed: &str) -> String {
    let from_root = project.paths.resolve(typed);
    project.paths.portable(if !Path::new(typed).exists() && from_root.exists() { &from_root } else { Path::new(typed) })
}

/// Whether `path` is `folder` or lies in it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path == folder || ancestors(path).any(|(above, _)| above == folder)
}

/// Whether an entry for `entry`, narrowed by `pattern`, stands for `path`.
fn covers(entry: &str, pattern: Option<&str>, path: &str) -> bool {
    let matches = |below| pattern.is_none_or(|pattern| Pattern::new(pattern).matches(&unescape(below)));
    entry == path || ancestors(path).any(|(folder, below)| folder == entry && matches(below))
}

/// Whether a change to the content of `path`, or of what is in it, changes one of the run's inputs.
pub fn reads(record: &Record, path: &str) -> bool {
    record.inputs.iter().any(|Input { path: input, pattern, by, .. }| {
        is_within(input, path) || by.sees_content() && covers(input, pattern.as_deref(), path)
    })
}

pub fn writes(record: &Record, path: &str) -> bool {
    record.outputs.iter().any(|output| covers(&output.path, output.pattern.as_deref(), path))
}
