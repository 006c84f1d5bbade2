//! The thorough answer: each reason with its diff, down the chain of runs to the first cause.

mod diff;
mod text;

use std::collections::BTreeSet;

use serde::Serialize;
use unstale_footprint::MODULE;
use unstale_store::record::{Record, Tracking};

use crate::judge::Judge;
use crate::verdict::{Cause, Reason, State, Verdict};
use crate::{Error, Project, lookup};
pub use diff::{Hunk, Line};
pub(crate) use text::{Text, Texts};

/// A reason, with what can be shown of it.
#[derive(Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub reason: Reason,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<Hunk>,
    /// Why an edit does not count, or why there is no diff.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

impl From<Reason> for Detail {
    fn from(reason: Reason) -> Self {
        Self { message: reason.to_string(), reason, diff: Vec::new(), remarks: Vec::new() }
    }
}

const NO_OLD_TEXT: &str = "the old text is neither in the local snapshots nor in git";

pub struct Explainer<'a> {
    judge: &'a Judge<'a>,
    texts: Texts<'a>,
}

impl<'a> Explainer<'a> {
    pub fn new(project: &'a Project, judge: &'a Judge<'a>) -> Self {
        Self { judge, texts: Texts::new(project) }
    }

    /// The verdicts of `runs`, then of the runs that hold them back, nearest first.
    pub fn chain(&self, runs: &[String]) -> Result<Vec<Verdict>, Error> {
        let (mut chain, mut seen, mut next) = (Vec::new(), BTreeSet::from_iter(runs.iter().cloned()), runs.to_vec());
        while !next.is_empty() {
            let mut verdicts = self.judge.verdicts(&next)?;
            verdicts.retain(|verdict| next.contains(&verdict.run));
            let reasons = verdicts.iter().flat_map(|verdict| &verdict.reasons);
            let blamed = reasons.filter(|reason| reason.state() == State::UpstreamStale);
            next = blamed.map(|reason| reason.subject.clone()).filter(|run| seen.insert(run.clone())).collect();
            chain.extend(verdicts);
        }
        Ok(chain)
    }

    /// The verdict's reasons, with those of a folded record named where the old text allows.
    pub fn reasons(&self, verdict: &Verdict) -> Vec<Reason> {
        let is_code = |reason: &Reason| matches!(reason.cause, Cause::Code { .. });
        // A function that ran is named even in a folded record; only the rest needs the slow unfolding.
        let is_folded = |reason: &Reason| matches!(reason.cause, Cause::Code { name: Some(_), .. });
        let mut reasons = verdict.reasons.clone();
        if let Some(record) = self.record(verdict).filter(|record| record.code.folded && reasons.iter().any(is_folded))
        {
            let old = |path: &str, raw| Some(self.texts.old_source(record, path, raw)?.bytes.clone());
            let named: Vec<Reason> = self.judge.explained(record, &old).into_iter().filter(is_code).collect();
            if !named.is_empty() {
                reasons.retain(|reason| !is_code(reason));
                reasons.splice(..0, named);
            }
        }
        reasons
    }

    pub fn details(&self, verdict: &Verdict) -> Vec<Detail> {
        let detail = |reason: Reason| {
            let mut detail = Detail::from(reason);
            if self.is_knock_on(verdict, &detail.reason) {
                detail.remarks.push("not edited itself; another edit changed whether the run uses it".into());
            } else if let Some(record) = self.record(verdict) {
                self.illustrate(record, &mut detail);
            }
            detail
        };
        self.reasons(verdict).into_iter().map(detail).collect()
    }

    /// Whether code that is itself unedited has only come into use, or gone out of it, through an edit elsewhere.
    pub fn is_knock_on(&self, verdict: &Verdict, reason: &Reason) -> bool {
        let is_unedited = || {
            let ((path, unit), record) = (split(&reason.subject), self.record(verdict)?);
            let old = self.texts.old_source(record, path, record.code.files.get(path)?.raw)?;
            let new = self.texts.source(path)?;
            Some(old.unit(unit?)?.hash == new.unit(unit?)?.hash)
        };
        let is_binding = matches!(reason.cause, Cause::Code { name: Some(_), note: None });
        is_binding && (reason.was.is_none() || reason.now.is_none()) && is_unedited() == Some(true)
    }

    /// The file that a reason is about, and the line in it if there is one.
    pub fn place<'r>(&self, reason: &'r Reason) -> Option<(&'r str, Option<u32>)> {
        let (path, unit) = split(&reason.subject);
        match reason.cause {
            Cause::Unparsable { line, .. } => Some((path, Some(line))),
            Cause::Code { .. } if path.ends_with(".ipynb") => Some((path, None)),
            Cause::Code { .. } => {
                let unit = unit?;
                Some((path, self.texts.source(path).and_then(|text| Some(text.unit(unit)?.lines[0].0))))
            }
            Cause::Input { .. } | Cause::Rewritten { .. } | Cause::Tampered | Cause::Absent => Some((path, None)),
            _ => None,
        }
    }

    fn record(&self, verdict: &Verdict) -> Option<&'a Record> {
        lookup::stored(&self.judge.records, &verdict.run).map(|stored| &stored.record)
    }

    fn illustrate(&self, record: &Record, detail: &mut Detail) -> Option<()> {
        let (path, unit) = split(&detail.reason.subject);
        let name = match &detail.reason.cause {
            Cause::Input { by: Tracking::Content } => {
                let (old, new) = self.texts.input(record, &detail.reason.subject, detail.reason.was?)?;
                detail.diff = diff::hunks(&old.lines(), &new.lines());
                return Some(());
            }
            Cause::Code { name, .. } => name.as_deref(),
            Cause::Cosmetic | Cause::Ignored | Cause::Unparsable { .. } | Cause::Scheme => None,
            _ => return None,
        };
        let (raw, new) = (record.code.files.get(path)?.raw, self.texts.source_of(record, path)?);
        let Some(old) = self.texts.old_source(record, path, raw) else {
            detail.remarks.push(NO_OLD_TEXT.into());
            return None;
        };
        match detail.reason.cause {
            Cause::Cosmetic => detail.remarks = harmless_edits(path, &old, &new),
            _ => detail.diff = code_diff(&old, &new, unit, name),
        }
        Some(())
    }
}

/// A subject's path, and its unit if it has one.
pub fn split(subject: &str) -> (&str, Option<&str>) {
    subject.split_once("::").map_or((subject, None), |(path, unit)| (path, Some(unit)))
}

/// The narrowest diff that shows something: where the unit's edits mention `name`; all of them; the whole file's.
fn code_diff(old: &Text, new: &Text, unit: Option<&str>, name: Option<&str>) -> Vec<Hunk> {
    let of_unit = |unit| diff::hunks(&old.own_lines(unit), &new.own_lines(unit));
    let mut hunks = unit.map(of_unit).unwrap_or_default();
    let mentions = |hunk: &Hunk| {
        let edited = hunk.iter().filter(|line| line.sign != ' ');
        edited.flat_map(|line| text::words(&line.text)).any(|it| Some(it) == name)
    };
    if hunks.is_empty() {
        hunks = diff::hunks(&old.lines(), &new.lines());
    }
    if hunks.iter().any(mentions) {
        hunks.retain(mentions);
    }
    hunks
}

/// Why each edit in a file leaves the run alone.
fn harmless_edits(path: &str, old: &Text, new: &Text) -> Vec<String> {
    let edited = new.units.iter().filter_map(|unit| {
        let why = match old.unit(&unit.name) {
            Some(was) if was.hash == unit.hash => return None,
            None => "was added, and nothing that this run uses would reach it",
            Some(_) if unit.name == MODULE => "changed only in statements that this run does not depend on",
            Some(_) if !new.is_function(&unit.name) => "changed in nothing that this run uses",
            Some(_) => "changed, but this run never executed it",
        };
        Some(format!("{path}::{} {why}", unit.name))
    });
    let gone = old.units.iter().filter(|unit| new.unit(&unit.name).is_none());
    let mut remarks: Vec<String> = edited
        .chain(gone.map(|unit| format!("{path}::{} was removed, but this run never used it", unit.name)))
        .collect();
    if remarks.is_empty() {
        remarks.push("only comments, docstrings, formatting or the order of definitions changed".into());
    }
    remarks
}
