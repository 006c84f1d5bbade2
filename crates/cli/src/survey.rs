//! The verdicts that most commands start from.

use unstale_engine::judge::Judge;
use unstale_engine::store::record::Record;
use unstale_engine::verdict::{Severity, Verdict};
use unstale_engine::{Project, command, lookup};

use crate::error::{Exit, Result};
use crate::{progress, term};

pub struct Survey<'a> {
    pub project: &'a Project,
    pub judge: Judge<'a>,
    pub verdicts: Vec<Verdict>,
}

impl<'a> Survey<'a> {
    /// Judges `runs`, or every run. One whose record is damaged has no verdict, and is in `judge.errors`.
    pub fn take(project: &'a Project, runs: &[String]) -> Result<Self> {
        let judge = Judge::new(project);
        let verdicts = progress::hashing(|| judge.verdicts(runs))?;
        Ok(Self { project, judge, verdicts })
    }

    pub fn record(&self, run: &str) -> Option<&Record> {
        lookup::stored(&self.judge.records, run).map(|stored| &stored.record)
    }

    /// The line that repeats a run.
    pub fn command(&self, run: &str) -> Option<String> {
        command::shell_line(self.record(run)?)
    }

    /// What a gate makes of it. `strict` fails warnings too.
    pub fn exit(&self, strict: bool) -> Exit {
        let limit = if strict { Severity::Warning } else { Severity::Error };
        if !self.judge.errors.is_empty() {
            Exit::CouldNot
        } else if self.verdicts.iter().any(|verdict| verdict.severity >= limit) {
            Exit::Failed
        } else {
            Exit::Passed
        }
    }
}

/// A judge for a command whose output has no place for unreadable records: they go to standard error.
pub fn judge(project: &Project) -> Judge<'_> {
    let judge = Judge::new(project);
    judge.errors.iter().for_each(term::error);
    judge
}
