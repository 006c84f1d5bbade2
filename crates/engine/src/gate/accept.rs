//! Accepting a pin's drift from the lock file, which makes the rows that carry its old stamp current again.

use std::collections::BTreeSet;

use unstale_store::Stored;

use super::currency::acceptance;
use super::live;
use super::lock::{self, Finding, Pins, Standing};
use crate::accept::Signature;
use crate::{Error, Project, lookup, suggest};

/// Whether what a person typed means pins rather than runs: one of the names is no run's, and is a pin's or near it.
pub fn names_pins(project: &Project, records: &[Stored], typed: &[String]) -> Result<bool, Error> {
    let mut others = typed.iter().filter(|name| lookup::stored(records, name).is_none()).peekable();
    if project.config.pins.pins_nothing() || others.peek().is_none() {
        return Ok(false);
    }
    let locked = lock::load(&project.store)?;
    Ok(others.any(|name| !named(project, &locked, name).is_empty() || nearest(&locked, name).0.is_some()))
}

/// Records the review, and locks those pins as they are today. Returns their drift.
pub fn accept(project: &Project, typed: &[String], why: &str, dry_run: bool) -> Result<Vec<Finding>, Error> {
    let signature = Signature::new(project, why)?;
    let today = live::collect(project)?;
    let guard = project.store.lock()?;
    let mut locked = lock::load(&project.store)?;
    let drifted = drifted(project, &locked, &today, typed)?;
    if !dry_run {
        let names = || drifted.iter().map(|finding| &finding.pin);
        let lines: Vec<_> = names().map(|name| acceptance(name, &locked[name], &today[name], &signature)).collect();
        project.store.accept(&guard, &lines)?;
        locked.extend(names().map(|name| (name.clone(), today[name].clone())));
        lock::save(&project.store, &guard, &locked)?;
    }
    Ok(drifted)
}

fn drifted(project: &Project, locked: &Pins, today: &Pins, typed: &[String]) -> Result<Vec<Finding>, Error> {
    let mut chosen = BTreeSet::new();
    for typed in typed {
        let names = named(project, locked, typed);
        if names.is_empty() {
            return Err(Error::Refused(format!("no locked pin is named {typed:?}{}", nearest(locked, typed))));
        }
        chosen.extend(names);
    }
    let mut findings = lock::compare(locked, today);
    findings.retain(|finding| finding.state == Standing::Drifted && chosen.contains(finding.pin.as_str()));
    if findings.is_empty() {
        let cause = "those pins have not drifted from the lock file; if they were locked again, restore the older file";
        return Err(Error::Refused(cause.into()));
    }
    Ok(findings)
}

/// The pin with that full name, or each pin of that document.
fn named<'a>(project: &Project, locked: &'a Pins, typed: &str) -> Vec<&'a str> {
    let path = lookup::path(project, typed);
    let is_named = |name: &&str| *name == typed || [typed, &path].contains(&document_of(name));
    locked.keys().map(String::as_str).filter(is_named).collect()
}

fn nearest(locked: &Pins, typed: &str) -> suggest::Suggestion {
    suggest::nearest(typed, locked.keys().map(|name| document_of(name)))
}

fn document_of(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, document)| document)
}
