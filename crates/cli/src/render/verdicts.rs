//! The short report of `status` and `check`.

use std::collections::BTreeMap;

use anstyle::Style;
use unstale_engine::command::quote;
use unstale_engine::verdict::{Reason, Severity, State, Verdict};

use super::count;
use crate::survey::Survey;
use crate::term::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};

const MOST_REASONS: usize = 10;

pub fn style(severity: Severity) -> Style {
    match severity {
        Severity::Ok => GREEN,
        Severity::Info => CYAN,
        Severity::Warning => YELLOW,
        Severity::Error => RED.bold(),
    }
}

/// `train: stale`, with the line left open.
pub fn heading<'p>(page: &'p mut Page, verdict: &Verdict) -> &'p mut Page {
    page.add(BOLD, &verdict.run).add(PLAIN, ": ").add(style(verdict.severity), verdict.state.name())
}

/// The runs at least as grave as `least`, the gravest last; then unreadable records and the totals.
pub fn report(page: &mut Page, survey: &Survey, least: Severity) {
    let mut shown: Vec<&Verdict> = survey.verdicts.iter().filter(|verdict| verdict.severity >= least).collect();
    shown.sort_by_key(|verdict| verdict.severity);
    for verdict in shown {
        heading(page, verdict).end();
        reasons(page, verdict);
        footing(page, verdict, || survey.command(&verdict.run));
    }
    for error in &survey.judge.errors {
        page.add(RED.bold(), "error: ").line(error);
    }
    page.line(totals(survey));
}

/// The reasons that matter: edits that do not count are left out beside those that do.
pub fn telling(verdict: &Verdict) -> Vec<&Reason> {
    let is_noise = |reason: &&Reason| reason.state() == State::Cosmetic && verdict.state != State::Cosmetic;
    verdict.reasons.iter().filter(|reason| !is_noise(reason)).collect()
}

fn reasons(page: &mut Page, verdict: &Verdict) {
    let reasons = telling(verdict);
    for reason in reasons.iter().take(MOST_REASONS) {
        page.line(format_args!("  {reason}"));
    }
    if reasons.len() > MOST_REASONS {
        let more = reasons.len() - MOST_REASONS;
        page.add(DIM, format_args!("  and {more} more: unstale why {}", quote(&verdict.run))).end();
    }
}

/// Who accepted it, and how to redo it if it needs that.
pub fn footing(page: &mut Page, verdict: &Verdict, command: impl FnOnce() -> Option<String>) {
    if let Some(it) = &verdict.acceptance {
        page.add(DIM, format_args!("  accepted by {} at {}: ", it.who, it.when)).line(&it.why);
    }
    if let Some(command) = (verdict.severity == Severity::Error).then(command).flatten() {
        page.add(DIM, "  rerun: ").line(command);
    }
}

pub fn totals(survey: &Survey) -> String {
    let mut states = BTreeMap::<State, usize>::new();
    survey.verdicts.iter().for_each(|verdict| *states.entry(verdict.state).or_default() += 1);
    let mut parts: Vec<String> = states.iter().rev().map(|(state, n)| format!("{n} {}", state.name())).collect();
    if !survey.judge.errors.is_empty() {
        parts.push(format!("{} unreadable", count(survey.judge.errors.len(), "file")));
    }
    if parts.is_empty() {
        return format!("no runs are recorded in {}", survey.project.root().display());
    }
    format!("{}: {}", count(survey.verdicts.len(), "run"), parts.join(", "))
}
