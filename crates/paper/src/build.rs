//! Writes the generated files, and tells what a reader will see change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::Serialize;
use unstale_engine::Error;
use unstale_engine::store::{StoreError, atomic};
use unstale_engine::verdict::Severity;

use crate::generate::{self, Name, Printing};
use crate::{Finding, Papers, Place, Problem};

#[derive(Debug, Default, Serialize)]
pub struct Built {
    /// If so, the findings say why, and nothing was written.
    pub refused: bool,
    pub written: Vec<String>,
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
}

/// A cited value that is printed otherwise than before. For a table, `old` and `new` are the rows that differ.
#[derive(Debug, Serialize)]
pub struct Change {
    pub key: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub sentences: BTreeSet<Sentence>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Sentence {
    #[serde(flatten)]
    pub place: Place,
    pub text: String,
}

impl Papers<'_> {
    /// A draft marks what is stale, false or unknown. A final build refuses it.
    pub fn build(&self, is_final: bool) -> Result<Built, Error> {
        let mut findings = self.findings.clone();
        let mut targets = if findings.is_partial() { Vec::new() } else { generate::targets(self) };
        let mut refused = findings.is_partial();
        for (problem, places) in targets.iter_mut().filter_map(|target| target.problem.take()) {
            if matches!(problem, Problem::InTheWay { .. } | Problem::Unreadable { .. }) {
                findings.add(Severity::Error, problem, places);
                refused = true;
            }
        }
        let findings = findings.sorted();
        refused |= is_final && findings.iter().any(spoils_final);
        let mut built = Built { refused, findings, ..Built::default() };
        if refused {
            return Ok(built);
        }
        for target in &targets {
            let Some(text) = &target.text else { continue };
            // A link stays a link.
            let real = fs::canonicalize(&target.path).unwrap_or_else(|_| target.path.clone());
            atomic::write(&real, text.as_bytes()).map_err(StoreError::io("write", &target.path))?;
            built.written.push(self.project.paths.portable(&target.path));
        }
        built.changes = self.changes(targets.into_iter().flat_map(|target| target.changes).collect());
        Ok(built)
    }

    fn changes(&self, printings: Vec<Printing>) -> Vec<Change> {
        let mut spots: BTreeMap<(usize, Name), Vec<_>> = BTreeMap::new();
        for (at, paper) in self.papers.iter().enumerate().filter(|_| !printings.is_empty()) {
            for citation in &paper.document.citations {
                spots.entry((at, Name::of(citation))).or_default().push(citation.spot);
            }
        }
        let mut changes: BTreeMap<_, BTreeSet<Sentence>> = BTreeMap::new();
        for Printing { name, old, new, papers } in printings {
            let key = self.papers[papers[0]].document.language.plain(&name.key);
            let sentences = changes.entry((key, without(&old, &new), without(&new, &old))).or_default();
            for at in papers {
                let document = &self.papers[at].document;
                sentences.extend(spots.remove(&(at, name.clone())).into_iter().flatten().map(|spot| Sentence {
                    place: document.place(spot),
                    text: document.sources[spot.source].sentence(spot.offset),
                }));
            }
        }
        let changes = changes.into_iter().filter(|((_, old, new), _)| old != new);
        changes.map(|((key, old, new), sentences)| Change { key, old, new, sentences }).collect()
    }
}

fn spoils_final(finding: &Finding) -> bool {
    let is_marked = matches!(
        finding.problem,
        Problem::StaleValue { .. } | Problem::StaleFile { .. } | Problem::TamperedFile { .. }
    );
    is_marked || finding.severity == Severity::Error
}

fn without(lines: &[String], others: &[String]) -> Vec<String> {
    let others: BTreeSet<&String> = others.iter().collect();
    lines.iter().filter(|line| !others.contains(line)).cloned().collect()
}
