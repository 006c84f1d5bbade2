//! Recording that a person has reviewed a change, and that it leaves a result as it is.

use std::collections::BTreeMap;
use std::env;

use serde::Serialize;
use unstale_footprint::MODULE;
use unstale_store::ledger::Acceptance;
use unstale_store::stamp::timestamp;

use crate::explain::{self, Explainer};
use crate::judge::Judge;
use crate::verdict::{Cause, Reason, State, Verdict};
use crate::{Error, Project, git, lookup, secrets, suggest};

/// What a person asked to accept.
pub struct Request {
    /// Empty for every run.
    pub runs: Vec<String>,
    /// If there are any, only runs whose every change is one of these `PATH` or `PATH::UNIT` names.
    pub changes: Vec<String>,
    pub why: String,
}

#[derive(Default)]
pub struct Review {
    pub accepted: Vec<(Verdict, Acceptance)>,
    pub left: Vec<Left>,
}

/// A run that was asked for and is not accepted.
#[derive(Serialize)]
pub struct Left {
    pub run: String,
    pub why: String,
    /// Whether it passes as it is.
    pub passes: bool,
}

/// Who accepts a change, when, and why.
pub(crate) struct Signature {
    pub why: String,
    pub who: String,
    pub when: String,
}

impl Signature {
    pub fn new(project: &Project, why: &str) -> Result<Self, Error> {
        if why.trim().is_empty() {
            return Err(Error::Refused("--why must say why the change leaves the result as it is".into()));
        }
        Ok(Self { why: secrets::scrub_text(why.trim()).into_owned(), who: reviewer(project), when: timestamp() })
    }
}

/// Works out the acceptances, and writes nothing.
pub fn review(project: &Project, judge: &Judge, explainer: &Explainer, request: &Request) -> Result<Review, Error> {
    let Signature { why, who, when } = Signature::new(project, &request.why)?;
    let changes: Vec<String> = request.changes.iter().map(|change| portable(project, change)).collect();
    let mut review = Review::default();
    let verdicts = judge.verdicts(&request.runs)?;
    check_known(&changes, &verdicts, explainer)?;
    for verdict in verdicts {
        let Some(stored) = lookup::stored(&judge.records, &verdict.run) else { continue };
        let stale = stale(explainer.reasons(&verdict));
        let is_named = |reason: &Reason| changes.is_empty() || changes.iter().any(|change| names(change, reason));
        let is_touched = stale.iter().any(is_named);
        if request.runs.is_empty() && (verdict.acceptance.is_some() || !is_touched) {
            continue;
        }
        let is_other = |it: &&Reason| !(is_named(it) || is_touched && explainer.is_knock_on(&verdict, it));
        let other = || stale.iter().find(is_other).map(|other| format!("also {other}"));
        if let Some(why) = obstacle(&verdict, &stale).or_else(other) {
            review.left.push(Left { passes: verdict.state < State::UpstreamStale, run: verdict.run, why });
            continue;
        }
        let acceptance = Acceptance {
            run: verdict.run.clone(),
            why: why.clone(),
            who: who.clone(),
            when: when.clone(),
            changes: present_hashes(&stale),
            record: stored.id,
            state: judge.reviewed_state(stored, &verdict.reasons),
        };
        review.accepted.push((verdict, acceptance));
    }
    Ok(review)
}

pub fn save(project: &Project, review: &Review) -> Result<(), Error> {
    let new: Vec<Acceptance> = review.accepted.iter().map(|(_, acceptance)| acceptance.clone()).collect();
    if !new.is_empty() {
        project.store.accept(&project.store.lock()?, &new)?;
    }
    Ok(())
}

fn stale(mut reasons: Vec<Reason>) -> Vec<Reason> {
    reasons.retain(|reason| reason.state() == State::Stale);
    reasons
}

/// Why no review could clear this run.
fn obstacle(verdict: &Verdict, stale: &[Reason]) -> Option<String> {
    let first = |test: fn(&Reason) -> bool| verdict.reasons.iter().find(|reason| test(reason));
    if verdict.acceptance.is_some() {
        return Some("its changes are already accepted".into());
    }
    if let Some(reason) = first(|it| matches!(it.cause, Cause::Unparsable { .. } | Cause::Unreadable { .. })) {
        return Some(format!("{reason}; mend that first"));
    }
    let needs_run = first(|it| it.state() == State::Incomplete)
        .or_else(|| first(|it| it.state() == State::Tampered).filter(|_| stale.is_empty()));
    if let Some(reason) = needs_run {
        return Some(format!("{reason}; only running it again clears that"));
    }
    stale.is_empty().then(|| match first(|it| it.state() == State::UpstreamStale) {
        Some(reason) => format!("it has no change of its own; accept or rerun {}", reason.subject),
        None => format!("it is {}, with nothing to accept", verdict.state.name()),
    })
}

fn check_known(changes: &[String], verdicts: &[Verdict], explainer: &Explainer) -> Result<(), Error> {
    if changes.is_empty() {
        return Ok(());
    }
    let stale: Vec<Reason> = verdicts.iter().flat_map(|verdict| stale(explainer.reasons(verdict))).collect();
    let Some(unknown) = changes.iter().find(|change| !stale.iter().any(|reason| names(change, reason))) else {
        return Ok(());
    };
    let suggestion = suggest::nearest(unknown, stale.iter().map(|reason| reason.subject.as_str()));
    Err(Error::Refused(format!("no run is stale through {unknown:?}{suggestion}")))
}

fn portable(project: &Project, change: &str) -> String {
    let (path, unit) = explain::split(change);
    lookup::path(project, path) + &unit.map(|unit| format!("::{unit}")).unwrap_or_default()
}

/// The subject, with the name within it that changed.
fn full_name(reason: &Reason) -> String {
    match &reason.cause {
        Cause::Code { name: Some(name), .. } => format!("{}::{name}", reason.subject),
        _ => reason.subject.clone(),
    }
}

fn names(change: &str, reason: &Reason) -> bool {
    is_part(&full_name(reason), change)
}

/// Whether `subject` is what `whole` names or lies in it. `a.py::K` also names `a.py::<module>::K`.
pub(crate) fn is_part(subject: &str, whole: &str) -> bool {
    match (explain::split(subject), explain::split(whole)) {
        ((path, _), (folder, None)) => lookup::is_within(path, folder),
        ((path, Some(unit)), (file, Some(outer))) if path == file => {
            let bare = unit.strip_prefix(MODULE).map_or(unit, |name| name.trim_start_matches("::")).replace("::", ".");
            let inside = |unit: &str| {
                unit.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', ':']))
            };
            inside(unit) || inside(&bare)
        }
        _ => false,
    }
}

fn present_hashes(stale: &[Reason]) -> BTreeMap<String, String> {
    stale.iter().map(|reason| (full_name(reason), reason.now.map_or("none".into(), |now| now.to_string()))).collect()
}

fn reviewer(project: &Project) -> String {
    let login = || ["USER", "USERNAME", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    git::user(project.root()).or_else(login).unwrap_or_else(|| "unknown".into())
}

#[cfg(test)]
mod tests {
    use super::is_part;

    #[test]
    fn a_name_covers_what_is_in_it() {
        assert!(["s", "s/a.py", "s/a.py::A", "s/a.py::A.f"].iter().all(|whole| is_part("s/a.py::A.f", whole)));
        assert!(["a.py::K", "a.py::<module>"].iter().all(|whole| is_part("a.py::<module>::K", whole)));
        assert!(!is_part("a.py::Ab", "a.py::A") && !is_part("a.py", "a.py::A") && !is_part("ab/c.py", "a"));
    }
}
