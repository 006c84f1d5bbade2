//! What an edit would cost, before it is made.

use std::fs;

use serde::Serialize;
use unstale_footprint::SCHEME;
use unstale_store::Stored;
use unstale_store::record::Record;
use unstale_syntax::Hash;
use unstale_syntax::summary::words;

use crate::accept::is_part;
use crate::explain::{self, Text, Texts};
use crate::graph::{self, Graph};
use crate::judge::Judge;
use crate::verdict::Verdict;
use crate::{Error, Project, lookup, suggest};

const SHELF: &str = "subjects";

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
    let text = unit.and_then(|_| Texts::new(project).source(&path)).unwrap_or_default();
    let unit = unit.map(|unit| holder(&text, unit));
    let subject = unit.map_or_else(|| path.clone(), |unit| format!("{path}::{unit}"));
    let question =
        Question { project, judge, subject: &subject, is_function: unit.is_some_and(|it| text.is_function(it)) };
    let verdicts = judge.verdicts(&[])?;
    let is_direct = question.answers(&verdicts);
    let direct: Vec<usize> = (0..is_direct.len()).filter(|&at| is_direct[at]).collect();
    if direct.is_empty() {
        check_exists(project, &path, unit.map(|unit| (unit, &*text)))?;
    }
    let graph = Graph::of(&verdicts);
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

/// A nested function, or a class's attribute, is part of the unit that holds it.
fn holder<'u>(text: &Text, name: &'u str) -> &'u str {
    let mut outer = name.rmatch_indices('.').map(|(at, _)| &name[..at]);
    let has_last = |unit: &&str| {
        let last = name.rsplit('.').next().unwrap_or(name);
        text.own_lines(unit).iter().any(|(_, line)| words(line).any(|word| word == last))
    };
    outer.find(|unit| text.unit(unit).is_some()).filter(|_| text.unit(name).is_none()).filter(has_last).unwrap_or(name)
}

/// What is asked about.
struct Question<'a> {
    project: &'a Project,
    judge: &'a Judge<'a>,
    subject: &'a str,
    /// An edit to a function is one to its body, which does not reach a run that merely imports its name.
    is_function: bool,
}

impl Question<'_> {
    /// For each run, whether it depends on the subject itself.
    fn answers(&self, verdicts: &[Verdict]) -> Vec<bool> {
        let records = &self.judge.records;
        let known = |(stored, verdict): (&Stored, &Verdict)| {
            self.plain_answer(&stored.record)
                .or_else(|| Some(self.recall(stored, verdict)?.lines().any(|it| self.counts(it))))
        };
        let mut answers: Vec<Option<bool>> = records.iter().zip(verdicts).map(known).collect();
        let open: Vec<usize> = (0..answers.len()).filter(|&at| answers[at].is_none()).collect();
        let subjects = self.judge.subjects(&Vec::from_iter(open.iter().map(|&at| &records[at].record)));
        for (at, subjects) in open.into_iter().zip(subjects) {
            answers[at] = Some(subjects.iter().any(|it| self.counts(it)));
            if records[at].record.code.folded {
                let text = heading(&verdicts[at]) + &subjects.join("\n");
                self.project.store.cache.put(SHELF, &records[at].id.to_string(), text.as_bytes());
            }
        }
        answers.into_iter().flatten().collect()
    }

    fn counts(&self, used: &str) -> bool {
        if self.is_function {
            return used == self.subject;
        }
        let is_near = self.subject.split(':').next().is_some_and(|path| used.starts_with(path));
        is_near && is_part(used, self.subject) && !self.project.config.freshness.ignore.matches(used)
    }

    /// The answer, where it does not take the run's whole footprint.
    fn plain_answer(&self, record: &Record) -> Option<bool> {
        let (code, ignore) = (&record.code, &self.project.config.freshness.ignore);
        let (path, unit) = explain::split(self.subject);
        if lookup::reads(record, path) {
            return Some(true);
        }
        if unit.is_none() {
            return Some(code.files.keys().any(|file| lookup::is_within(file, path) && !ignore.matches(file)));
        }
        let Some(file) = code.files.get(path).filter(|_| !ignore.matches(self.subject)) else { return Some(false) };
        let is_whole = !code.whole_run.is_empty() || code.whole_files.contains_key(path);
        (is_whole || file.ran.keys().any(|unit| self.counts(&format!("{path}::{unit}")))).then_some(true)
    }

    /// Unfolding a large footprint is slow, so its subjects are kept, one a line.
    fn recall(&self, stored: &Stored, verdict: &Verdict) -> Option<String> {
        let bytes =
            stored.record.code.folded.then(|| self.project.store.cache.get(SHELF, &stored.id.to_string()))??;
        String::from_utf8(bytes).ok().filter(|text| text.starts_with(&heading(verdict)))
    }
}

/// Kept subjects hold for these rules and these edits.
fn heading(verdict: &Verdict) -> String {
    format!("{SCHEME} {}\n", Hash::chain(verdict.reasons.iter().filter_map(|reason| reason.now)))
}

/// "No run uses it" must not be the answer to a typing mistake.
fn check_exists(project: &Project, path: &str, unit: Option<(&str, &Text)>) -> Result<(), Error> {
    let bad = |cause| Error::BadFile { path: path.into(), cause };
    fs::metadata(project.paths.resolve(path)).map_err(|error| bad(error.to_string()))?;
    let Some((unit, text)) = unit else { return Ok(()) };
    let name = unit.rsplit(['.', ':']).next().unwrap_or(unit);
    let is_defined = text.units.iter().any(|unit| unit.name.rsplit('.').next() == Some(name));
    if text.unit(unit).is_some() || !is_defined && text.mentions(name) {
        return Ok(());
    }
    let suggestion = suggest::nearest(unit, text.units.iter().map(|unit| unit.name.as_str()));
    Err(bad(format!("has no unit {unit:?}{suggestion}")))
}
