//! Judges records against today's code, data and environment. Runs no user code.

mod changes;
mod code;
mod data;
mod environment;
mod graph;
mod imports;
mod links;
mod nearby;
mod notebook;

use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;
use unstale_store::ledger::Acceptance;
use unstale_store::record::Status;
use unstale_store::{StoreError, Stored};
use unstale_syntax::Hash;

use crate::sources::{Parsed, Sources};
use crate::verdict::{Cause, Reason, State, Verdict};
use crate::{Error, Project, suggest};

pub(crate) use code::is_untouched;
pub use environment::Environment;
use graph::Graph;
use links::Links;
pub use nearby::Nearby;

pub struct Judge<'p> {
    project: &'p Project,
    /// By run id.
    pub records: Vec<Stored>,
    /// One for each record, or ledger, that could not be read.
    pub errors: Vec<StoreError>,
    /// By the id of the record reviewed.
    acceptances: FxHashMap<Hash, Vec<Acceptance>>,
    parsed: Parsed,
    environments: Mutex<FxHashMap<Option<String>, Environment>>,
    /// The project's Python files by raw hash, to tell a moved file from a deleted one.
    by_text: OnceLock<FxHashMap<Hash, String>>,
}

impl<'p> Judge<'p> {
    pub fn new(project: &'p Project) -> Self {
        let (records, errors) = project.store.load_all();
        Self::of(project, records, errors)
    }

    /// Judges these records, which are in order of run id, as if there were no others.
    pub fn of(project: &'p Project, records: Vec<Stored>, mut errors: Vec<StoreError>) -> Self {
        let mut acceptances: FxHashMap<Hash, Vec<Acceptance>> = FxHashMap::default();
        for acceptance in project.store.acceptances().map_err(|error| errors.push(error)).unwrap_or_default() {
            acceptances.entry(acceptance.record).or_default().push(acceptance);
        }
        Self {
            project,
            records,
            errors,
            acceptances,
            parsed: Parsed::default(),
            environments: Mutex::default(),
            by_text: OnceLock::new(),
        }
    }

    /// Judges versions against this environment, whatever the records say of theirs.
    fn in_environment(mut self, environment: Environment) -> Self {
        let prefixes =
            self.records.iter().filter_map(|stored| stored.record.python.as_ref()).map(|python| python.prefix.clone());
        self.environments = Mutex::new(prefixes.map(|prefix| (prefix, environment.clone())).collect());
        self
    }

    pub fn index_of(&self, run: &str) -> Result<usize, Error> {
        self.records.binary_search_by(|stored| stored.record.run.as_str().cmp(run)).map_err(|_| Error::UnknownRun {
            name: run.to_owned(),
            suggestion: suggest::nearest(run, self.records.iter().map(|stored| stored.record.run.as_str())),
        })
    }

    /// The verdicts of the named runs, or of all.
    pub fn verdicts(&self, only: &[String]) -> Result<Vec<Verdict>, Error> {
        self.decide(only).inspect(|_| self.project.store.cache.save())
    }

    fn decide(&self, only: &[String]) -> Result<Vec<Verdict>, Error> {
        let unreadable =
            |run: &&String| self.errors.iter().any(|error| error.path() == self.project.store.record_path(run));
        let mut wanted =
            only.iter().filter(|run| !unreadable(run)).map(|run| self.index_of(run)).collect::<Result<Vec<_>, _>>()?;
        if only.is_empty() {
            wanted.extend(0..self.records.len());
        }
        wanted.sort_unstable();
        wanted.dedup();

        let links = Links::of(&self.project.paths, &self.records);
        let graph = Graph::new(&self.records, &links);
        let needed = graph.with_upstream(&wanted);
        let records: Vec<_> = needed.iter().map(|&at| &self.records[at].record).collect();
        let sources = self.sources();
        let code = self.all_code_reasons(&sources, &records);
        let data = self.data_reasons(&graph, &needed);
        let mut verdicts: Vec<Option<Verdict>> = vec![None; self.records.len()];
        for ((&at, code), data) in needed.iter().zip(code).zip(data) {
            let upstream = graph.upstream_of(at).map(|from| self.records[from].record.run.clone()).collect();
            verdicts[at] = Some(self.own_verdict(&self.records[at], [code, data].concat(), upstream));
        }
        graph.propagate(&self.records, &mut verdicts);
        Ok(wanted.into_iter().filter_map(|at| verdicts[at].take()).map(|verdict| self.graded(verdict)).collect())
    }

    fn sources(&self) -> Sources<'_> {
        Sources::new(self.project, &self.parsed, FxHashMap::default())
    }

    /// Without what it inherits from upstream.
    fn own_verdict(&self, stored: &Stored, mut reasons: Vec<Reason>, upstream: Vec<String>) -> Verdict {
        let record = &stored.record;
        let incomplete = |how: &str| Reason::new(&record.run, Cause::Incomplete { how: how.to_owned() });
        match &record.status {
            Status::Complete => {}
            Status::Failed(how) => reasons.push(incomplete(how)),
            Status::Unfinished => reasons.push(incomplete("it never finished")),
        }
        reasons.extend(
            record.doubts.iter().map(|doubt| Reason::new(&doubt.path, Cause::Doubt { why: doubt.why.clone() })),
        );
        reasons.extend(record.python.iter().flat_map(|python| self.version_reasons(python)));
        let is_stale = reasons.iter().any(|reason| reason.state() == State::Stale);
        let acceptance = self.acceptances.get(&stored.id).filter(|_| is_stale).and_then(|reviewed| {
            let state = self.reviewed_state(stored, &reasons);
            reviewed.iter().rfind(|acceptance| acceptance.state == state).cloned()
        });
        let severity = State::Fresh.default_severity();
        Verdict { run: record.run.clone(), state: State::Fresh, severity, reasons, upstream, acceptance }
    }

    fn graded(&self, mut verdict: Verdict) -> Verdict {
        let config = &self.project.config;
        let grade = |state| (config.severity(state), state);
        let worst = verdict.reasons.iter().map(|reason| grade(verdict.state_of(reason))).max();
        (verdict.severity, verdict.state) = worst.unwrap_or(grade(State::Fresh));
        verdict.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.state()));
        verdict
    }

    /// What an acceptance of these reasons vouches for: their exact hashes, and all that the changed code reaches,
    /// since it may now call functions that the run never did.
    pub fn reviewed_state(&self, stored: &Stored, reasons: &[Reason]) -> Hash {
        let stale: Vec<&Reason> = reasons.iter().filter(|reason| reason.state() == State::Stale).collect();
        let mut parts: Vec<Hash> = stale
            .iter()
            .map(|reason| {
                Hash::of(serde_json::json!([reason.subject, reason.to_string(), reason.now]).to_string().as_bytes())
            })
            .collect();
        parts.sort_unstable();
        parts.extend(self.reach_of_changes(&stored.record, &stale));
        Hash::chain(parts)
    }
}
