//! Which runs read from which, through files and values. All of it is linear in runs and links.

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_store::Stored;
use unstale_store::folder::Pattern;
use unstale_store::record::{Input, Output, Record, Tracking};
use unstale_syntax::Hash;

use crate::verdict::{Cause, Reason, State, Verdict};
use crate::{files, paths};

#[derive(Default)]
pub struct Graph<'r> {
    writers: FxHashMap<&'r str, Vec<(usize, &'r Output)>>,
    recorders: FxHashMap<&'r str, Vec<usize>>,
    /// For each run, the runs that it read from, each with the first file or key that ties them.
    upstream: Vec<Vec<(usize, &'r str)>>,
    /// Outputs that another run read, each with one such run.
    used: FxHashMap<(usize, &'r str), usize>,
}

impl<'r> Graph<'r> {
    pub fn new(records: &'r [Stored]) -> Self {
        let mut graph = Self::default();
        let records_of = || records.iter().map(|stored| &stored.record).enumerate();
        let read_keys: FxHashSet<&str> =
            records_of().flat_map(|(_, record)| record.reads.keys()).map(String::as_str).collect();
        let read_paths: FxHashSet<&str> =
            records_of().flat_map(|(_, record)| &record.inputs).map(|input| input.path.as_str()).collect();
        // The outputs below each folder that is an input.
        let mut below: FxHashMap<&str, Vec<(usize, &Output, &str)>> = FxHashMap::default();
        for (run, record) in records_of() {
            for output in &record.outputs {
                graph.writers.entry(&output.path).or_default().push((run, output));
                for (folder, rest) in paths::ancestors(&output.path).filter(|(folder, _)| read_paths.contains(folder)) {
                    below.entry(folder).or_default().push((run, output, rest));
                }
            }
            for key in record.values.keys().filter(|key| read_keys.contains(key.as_str())) {
                graph.recorders.entry(key).or_default().push(run);
            }
        }
        for (run, record) in records_of() {
            let mut links = Vec::new();
            for input in record.inputs.iter().filter(|input| matches!(input.by, Tracking::Content | Tracking::Stat)) {
                for (writer, output) in graph.writers_of(run, input, below.get(input.path.as_str())) {
                    graph.used.insert((writer, &output.path), run);
                    links.push((writer, input.path.as_str()));
                }
            }
            links.extend(
                record
                    .reads
                    .iter()
                    .filter_map(|(key, read)| Some((graph.recorder(records, key, &read.run)?, key.as_str()))),
            );
            links.retain(|(from, _)| *from != run);
            links.sort_by_key(|(from, _)| *from);
            links.dedup_by_key(|(from, _)| *from);
            graph.upstream.push(links);
        }
        graph
    }

    fn writers_of(
        &self,
        run: usize,
        input: &Input,
        below: Option<&Vec<(usize, &'r Output, &str)>>,
    ) -> Vec<(usize, &'r Output)> {
        let writers = |path: &str| self.writers.get(path).into_iter().flatten().copied();
        let mut found: Vec<_> = writers(&input.path).collect();
        // Where several runs wrote one file, the one whose content was read.
        if found.iter().any(|(writer, output)| *writer != run && output.hash == input.hash) {
            found.retain(|(_, output)| output.hash.is_none() || output.hash == input.hash);
        }
        for (folder, rest) in paths::ancestors(&input.path) {
            let holds = |output: &Output| {
                input.pattern.is_some()
                    || output.pattern.as_deref().is_none_or(|it| Pattern::new(it).matches(&paths::unescape(rest)))
            };
            found.extend(writers(folder).filter(|(_, output)| holds(output)));
        }
        if let Some(below) = below {
            let pattern = files::pattern(input.by, input.pattern.as_deref());
            let inside = below.iter().filter(|(_, output, rest)| {
                output.pattern.is_some() || output.declared || pattern.matches(&paths::unescape(rest))
            });
            found.extend(inside.map(|&(writer, output, _)| (writer, output)));
        }
        found.retain(|(writer, _)| *writer != run);
        found
    }

    /// A run that recorded other content for this input than was read, if none recorded the same.
    pub fn rewriter(&self, run: usize, input: &Input) -> Option<(usize, Hash)> {
        let writers = self
            .writers
            .get(input.path.as_str())
            .filter(|_| input.by == Tracking::Content && input.pattern.is_none())?;
        let others = || writers.iter().filter(|(_, output)| output.pattern.is_none());
        let agrees =
            others().any(|(writer, output)| *writer == run || output.hash.is_none() || output.hash == input.hash);
        others().find_map(|(writer, output)| Some((*writer, output.hash?))).filter(|_| !agrees)
    }

    pub fn is_written(&self, path: &str) -> bool {
        self.writers.contains_key(path)
    }

    /// The run that records `key`: the one that it was read from if it still does.
    pub fn recorder(&self, records: &[Stored], key: &str, read_from: &str) -> Option<usize> {
        let runs = self.recorders.get(key)?;
        let same = runs.binary_search_by(|&run| records[run].record.run.as_str().cmp(read_from));
        Some(runs[same.unwrap_or(0)])
    }

    /// The outputs that must stay as written: artifacts, home-made caches, and those that another run read.
    pub fn guarded(&self, run: usize, record: &'r Record) -> impl Iterator<Item = &'r Output> {
        let is_cache = |output: &Output| output.cache || output.sought && self.writers[output.path.as_str()].len() == 1;
        record.outputs.iter().filter(move |output| {
            output.declared || is_cache(output) || self.used.contains_key(&(run, output.path.as_str()))
        })
    }

    pub fn upstream_of(&self, run: usize) -> impl Iterator<Item = usize> {
        self.upstream[run].iter().map(|(from, _)| *from)
    }

    /// The runs upstream, and those that would be if the hashes in the records were others.
    pub fn possible_sources(&self, run: usize, record: &Record) -> Vec<usize> {
        let writers = record.inputs.iter().filter_map(|input| self.writers.get(input.path.as_str())).flatten();
        self.upstream_of(run).chain(writers.map(|(writer, _)| *writer)).collect()
    }

    /// Enough other runs for `guarded` to answer as it does among all of them.
    pub fn witnesses(&self, run: usize, record: &Record) -> Vec<usize> {
        let of = |output: &Output| {
            let mut writers = self.writers[output.path.as_str()].iter().map(|(writer, _)| *writer);
            [
                self.used.get(&(run, output.path.as_str())).copied(),
                writers.find(|&it| it != run).filter(|_| output.sought),
            ]
        };
        record.outputs.iter().flat_map(of).flatten().collect()
    }

    pub fn with_upstream(&self, runs: &[usize]) -> Vec<usize> {
        crate::graph::reach(runs.iter().copied(), |run| self.upstream_of(run))
    }

    /// Tells each run of the stale runs that it reads from, and of any cycle that it is in.
    pub fn propagate(&self, records: &[Stored], verdicts: &mut [Option<Verdict>]) {
        let mut downstream = vec![Vec::new(); records.len()];
        for (run, links) in self.upstream.iter().enumerate().filter(|(run, _)| verdicts[*run].is_some()) {
            links.iter().for_each(|&(from, through)| downstream[from].push((run, through)));
        }
        let is_stale = |verdict: &Verdict| {
            verdict.reasons.iter().any(|it| matches!(verdict.state_of(it), State::Stale | State::Incomplete))
        };
        let mut stale: Vec<bool> = verdicts.iter().map(|verdict| verdict.as_ref().is_some_and(is_stale)).collect();
        let mut pending: Vec<usize> = (0..records.len()).filter(|&run| stale[run]).collect();
        let mut tell = |run: usize, about: usize, cause| {
            verdicts[run]
                .iter_mut()
                .next()
                .map(|verdict| verdict.reasons.push(Reason::new(&records[about].record.run, cause)))
        };
        while let Some(from) = pending.pop() {
            for &(run, through) in &downstream[from] {
                tell(run, from, Cause::Upstream { through: through.to_owned() });
                pending.extend((!std::mem::replace(&mut stale[run], true)).then_some(run));
            }
        }
        if let Some(cycle) = self.cycle(&downstream) {
            let runs = cycle.iter().map(|&run| records[run].record.run.clone()).collect();
            tell(cycle[0], cycle[0], Cause::Cycle { runs });
        }
    }

    /// Peels off the runs with nothing left upstream. Going upstream among the rest must come round.
    fn cycle(&self, downstream: &[Vec<(usize, &str)>]) -> Option<Vec<usize>> {
        let mut waiting = vec![0_usize; downstream.len()];
        downstream.iter().flatten().for_each(|&(run, _)| waiting[run] += 1);
        let mut ready: Vec<usize> = (0..waiting.len()).filter(|&run| waiting[run] == 0).collect();
        while let Some(from) = ready.pop() {
            for &(run, _) in &downstream[from] {
                waiting[run] -= 1;
                ready.extend((waiting[run] == 0).then_some(run));
            }
        }
        let mut run = waiting.iter().position(|&count| count > 0)?;
        let (mut path, mut places) = (Vec::new(), FxHashMap::default());
        while !places.contains_key(&run) {
            places.insert(run, path.len());
            path.push(run);
            run = self.upstream_of(run).find(|&from| waiting[from] > 0)?;
        }
        Some(path.split_off(places[&run]))
    }
}
