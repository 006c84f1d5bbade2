//! Verdicts as JSON. `docs/workflow.md` describes the fields.

use serde::Serialize;
use serde_json::{Value as Json, json};
use unstale_engine::Project;
use unstale_engine::command;
use unstale_engine::explain::Detail;
use unstale_engine::store::StoreError;
use unstale_engine::store::ledger::Acceptance;
use unstale_engine::store::record::Record;
use unstale_engine::verdict::{Severity, State, Verdict};
use unstale_paper::Finding;

use crate::survey::Survey;

#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
    pub runs: Vec<Run<'a>>,
    pub errors: Vec<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paper: Option<&'a [Finding]>,
}

#[derive(Serialize)]
pub struct Run<'a> {
    run: &'a str,
    state: State,
    severity: Severity,
    reasons: Vec<Detail>,
    upstream: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    acceptance: Option<&'a Acceptance>,
    command: Option<String>,
}

pub fn run<'a>(verdict: &'a Verdict, record: Option<&Record>, reasons: Vec<Detail>) -> Run<'a> {
    let Verdict { run, state, severity, upstream, acceptance, .. } = verdict;
    let command = record.and_then(command::shell_line);
    Run { run, state: *state, severity: *severity, reasons, upstream, acceptance: acceptance.as_ref(), command }
}

/// With each reason's message, and no diffs.
pub fn report<'a>(survey: &'a Survey) -> Report<'a> {
    let short = |verdict: &'a Verdict| {
        run(verdict, survey.record(&verdict.run), verdict.reasons.iter().cloned().map(Detail::from).collect())
    };
    let errors = errors(survey.project, &survey.judge.errors);
    Report { passed: None, runs: survey.verdicts.iter().map(short).collect(), errors, paper: None }
}

pub fn errors(project: &Project, errors: &[StoreError]) -> Vec<Json> {
    errors.iter().map(|it| json!({"path": project.paths.portable(it.path()), "message": it.to_string()})).collect()
}
