//! Judges one run after another without reading the whole store each time, as a sweep that asks `fresh()` would.
//!
//! Only the ties between runs are remembered, and not for long. The records are always read again.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;
use unstale_store::record::Record;
use unstale_store::{Stored, parallel};

use super::graph::Graph;
use super::links::Links;
use super::{Environment, Judge};
use crate::verdict::Verdict;
use crate::{Error, Project, graph};

/// The ties are worked out again after this many times as long as that took, in case another process has added some.
const PATIENCE: u32 = 20;

#[derive(Default)]
pub struct Nearby {
    /// By run id.
    runs: Vec<Ties>,
    expires: Option<Instant>,
}

struct Ties {
    run: String,
    /// Of the paths and keys that the ties follow from.
    shape: u64,
    /// The runs that it may read from.
    sources: Vec<usize>,
    /// Runs whose reading or writing its outputs decides whether those can be tampered with.
    witnesses: Vec<usize>,
}

impl Nearby {
    /// As `Judge::verdicts`, but it leaves saving the stat cache to the caller.
    pub fn verdicts(
        &mut self,
        project: &Project,
        runs: &[String],
        environment: Option<Environment>,
    ) -> Result<Vec<Verdict>, Error> {
        let judge = match self.records(project, runs) {
            Some(records) => Judge::of(project, records, Vec::new()),
            None => self.survey(project),
        };
        environment.into_iter().fold(judge, Judge::in_environment).decide(runs)
    }

    /// The records that bear on these runs, if what is remembered still holds for them.
    fn records(&self, project: &Project, runs: &[String]) -> Option<Vec<Stored>> {
        self.expires.filter(|&expires| Instant::now() < expires)?;
        let place = |run: &String| self.runs.binary_search_by(|ties| ties.run.cmp(run)).ok();
        let asked: Vec<usize> = runs.iter().map(place).collect::<Option<_>>()?;
        let mut needed = graph::reach(asked.iter().copied(), |run| self.runs[run].sources.iter().copied());
        needed.extend(asked.iter().flat_map(|&run| &self.runs[run].witnesses));
        needed.sort_unstable();
        needed.dedup();
        let load = |&run: &usize| {
            let ties = &self.runs[run];
            project.store.load(&ties.run).ok()?.filter(|stored| shape(&stored.record) == ties.shape)
        };
        parallel::map(&needed, 16, load).into_iter().collect()
    }

    fn survey<'p>(&mut self, project: &'p Project) -> Judge<'p> {
        let (started, judge) = (Instant::now(), Judge::new(project));
        let links = Links::of(&project.paths, &judge.records);
        let graph = Graph::new(&judge.records, &links);
        let ties = |(at, Stored { record, .. }): (usize, &Stored)| Ties {
            run: record.run.clone(),
            shape: shape(record),
            sources: graph.possible_sources(at, record),
            witnesses: graph.witnesses(at, record),
        };
        self.runs = judge.records.iter().enumerate().map(ties).collect();
        self.expires = Some(Instant::now() + (started.elapsed() * PATIENCE).min(Duration::from_secs(60)));
        judge
    }
}

fn shape(record: &Record) -> u64 {
    let inputs: Vec<_> = record.inputs.iter().map(|it| (&it.path, &it.pattern, it.by)).collect();
    let outputs: Vec<_> = record.outputs.iter().map(|it| (&it.path, &it.pattern, it.sought, it.declared)).collect();
    let reads: Vec<_> = record.reads.iter().map(|(key, read)| (key, &read.run)).collect();
    FxBuildHasher.hash_one((
        inputs,
        outputs,
        reads,
        Vec::from_iter(record.values.keys()),
        Vec::from_iter(record.code.files.keys()),
    ))
}
