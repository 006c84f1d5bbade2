//! The name of a script's implicit run. `sweep.py 1` and `sweep.py 2` are both kept, unless their results clash.

use std::path::Path;

use unstale_store::Stored;
use unstale_store::record::{Command, Record};
use unstale_syntax::Hash;

use crate::{Project, command, paths};

const LONGEST_SUFFIX: usize = 40;

pub struct Choice {
    pub name: String,
    /// The record that has that name now.
    pub previous: Option<Stored>,
    /// Other executions of the script whose keys or outputs this one has taken over.
    pub replaced: Vec<Stored>,
}

/// `experiments/train.py` is `experiments.train`.
pub fn of_script(script: &str) -> String {
    let path = if paths::is_inside(script) { script } else { script.rsplit('/').next().unwrap_or(script) };
    let stem = [".py", ".pyw", ".ipynb"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    stem.strip_suffix("/__main__").unwrap_or(stem).replace('/', ".")
}

/// What follows the script on the command line, and the variables that were set.
pub fn settings(record: &Record) -> Vec<String> {
    let Some(Command { argv, env, stdin, .. }) = record.command.as_deref() else { return Vec::new() };
    let name = record.script.as_deref().and_then(|script| Path::new(script).file_name());
    let script = argv
        .iter()
        .position(|word| Path::new(word).file_name() == name)
        .or_else(|| Some(argv.iter().position(|it| it == "-m")? + 1));
    let variables = env.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?)));
    argv.iter().skip(script.unwrap_or(0) + 1).chain(stdin).cloned().chain(variables).collect()
}

pub fn choose(project: &Project, base: &str, record: &Record) -> Choice {
    let (own, all) = (settings(record), project.store.load_starting(base));
    let is_sibling = |stored: &&Stored| stored.record.script == record.script;
    let same = all.iter().filter(is_sibling).find(|stored| settings(&stored.record) == own);
    let clashing = all
        .iter()
        .filter(is_sibling)
        .filter(|stored| settings(&stored.record) != own && clashes(record, &stored.record));
    let replaced: Vec<Stored> = clashing.cloned().collect();
    let is_free = |name: &String| !all.iter().any(|stored| stored.record.run == *name);
    let slug: String = own
        .join(" ")
        .split(|c: char| !c.is_alphanumeric() && !"=._".contains(c))
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let unique = || format!("{base}-{}", &Hash::of(format!("{:?}{own:?}", record.script).as_bytes()).to_string()[..8]);
    let readable = Some(format!("{base}-{slug}")).filter(|_| !slug.is_empty() && slug.len() <= LONGEST_SUFFIX);
    let inherited = same.or(replaced.first()).map(|stored| stored.record.run.clone());
    let name = inherited.or_else(|| [base.to_owned()].into_iter().chain(readable).find(is_free)).unwrap_or_else(unique);
    Choice { previous: all.into_iter().find(|stored| stored.record.run == name), name, replaced }
}

fn clashes(new: &Record, old: &Record) -> bool {
    let is_result = |output: &&unstale_store::record::Output| output.hash.is_some() && !output.cache;
    new.values.keys().any(|key| old.values.contains_key(key))
        || new.outputs.iter().filter(is_result).any(|output| old.outputs.iter().any(|it| it.path == output.path))
        || old.values.is_empty() && old.status != unstale_store::record::Status::Complete
}

pub fn notice(replaced: &Record) -> String {
    let command = command::shell_line(replaced).unwrap_or_default();
    format!("replaced the record of run {} ({command}), which had the same keys or outputs", replaced.run)
}
