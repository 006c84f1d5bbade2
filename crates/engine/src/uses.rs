//! What an edit would cost, before it is made.

use std::fs;

use serde::Serialize;
use unstale_footprint::MODULE;
use unstale_store::record::Record;
use unstale_syntax::{units, with_tree};

use crate::accept::is_part;
use crate::explain;
use crate::graph::{self, Graph};
use crate::judge::Judge;
use crate::{Error, Project, lookup, suggest};

#[derive(Serialize)]
pub struct Uses {
    /// In portable form.
    pub subject: String,
    /// Those that would be stale, then those downstream of them.
    pub runs: Vec<User>,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct User {
    pub run: String,
    /// The run that it would wait for, if it does not use the subject itself.
    pub through: Option<String>,
    pub values: Vec<String>,
    pub seconds: f64,
}

/// `typed` is a file, a folder or `PATH::UNIT`.
pub fn uses(project: &Project, judge: &Judge, typed: &str) -> Result<Uses, Error> {
    let (path, unit) = explain::split(typed);
    let path = lookup::path(project, path);
    let subject = unit.map_or_else(|| path.clone(), |unit| format!("{path}::{unit}"));
    let is_used_by = |record| lookup::reads(record, &path) || runs_code(project, judge, record, &subject);
    let is_direct: Vec<bool> = judge.records.iter().map(|stored| is_used_by(&stored.record)).collect();
    let direct: Vec<usize> = (0..is_direct.len()).filter(|&at| is_direct[at]).collect();
    if direct.is_empty() {
        check_exists(project, &path, unit)?;
    }
    let graph = Graph::of(&judge.verdicts(&[])?);
    let reached = graph::reach(direct, |run| graph.downstream[run].clone());
    let mut is_reached = is_direct.clone();
    let mut user = |at: usize| {
        let record = &judge.records[at].record;
        let source = graph.upstream[at].iter().find(|&&source| !is_direct[at] && is_reached[source]).copied();
        is_reached[at] = true;
        User {
            run: record.run.clone(),
            through: source.map(|source| judge.records[source].record.run.clone()),
            values: record.values.keys().cloned().collect(),
            seconds: record.meta.seconds,
        }
    };
    let runs: Vec<User> = reached.into_iter().map(&mut user).collect();
    Ok(Uses { subject, seconds: runs.iter().fold(0.0, |sum, user| sum + user.seconds), runs })
}

fn runs_code(project: &Project, judge: &Judge, record: &Record, subject: &str) -> bool {
    let (code, ignore) = (&record.code, &project.config.freshness.ignore);
    let (path, unit) = explain::split(subject);
    if ignore.matches(subject) {
        return false;
    }
    if unit.is_none() {
        return code.files.keys().any(|file| lookup::is_within(file, path) && !ignore.matches(file));
    }
    let Some(file) = code.files.get(path) else { return false };
    let counts = |used: &String| is_part(used, subject) && !ignore.matches(used);
    !code.whole_run.is_empty()
        || code.whole_files.contains_key(path)
        || file.ran.keys().any(|unit| counts(&format!("{path}::{unit}")))
        || judge.subjects(record).iter().any(counts)
}

/// "No run uses it" must not be the answer to a typing mistake.
fn check_exists(project: &Project, path: &str, unit: Option<&str>) -> Result<(), Error> {
    let file = project.paths.resolve(path);
    let bad = |cause| Error::BadFile { path: path.into(), cause };
    fs::metadata(&file).map_err(|error| bad(error.to_string()))?;
    let Some(unit) = unit.filter(|unit| *unit != MODULE) else { return Ok(()) };
    let text = fs::read(&file).map_err(|error| bad(error.to_string()))?;
    let units = with_tree(&text, units).map_err(|error| bad(error.to_string()))?;
    let name = unit.rsplit(['.', ':']).next().unwrap_or(unit);
    let is_defined = |name: &str| units.iter().any(|unit| unit.name.rsplit('.').next() == Some(name));
    let source = String::from_utf8_lossy(&text);
    let is_variable =
        !is_defined(name) && source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name);
    if is_variable || units.iter().any(|known| known.name == unit) {
        return Ok(());
    }
    Err(bad(format!("has no unit {unit:?}{}", suggest::nearest(unit, units.iter().map(|unit| unit.name.as_str())))))
}
