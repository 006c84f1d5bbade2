//! All that `check` says about papers.

use unstale_engine::verdict::Severity;

use crate::{Finding, Papers, generate, typed};

impl Papers<'_> {
    /// Reads, and writes nothing.
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        if !findings.is_partial() {
            for (problem, places) in generate::targets(self).into_iter().filter_map(|target| target.problem) {
                findings.add(Severity::Error, problem, places);
            }
        }
        for (problem, place) in typed::find(self) {
            findings.add(Severity::Warning, problem, [place]);
        }
        findings.sorted()
    }
}
