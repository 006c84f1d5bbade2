//! Which runs read from which, through files and values. All of it is linear in runs and links.

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_store::Stored;
use unstale_store::folder::Pattern;
use unstale_store::record::{Input, Output, Record, Tracking};
use unstale_syntax::Hash;

use super::links::Links;
use crate::verdict::{Cause, Reason, State, Verdict};
use crate::{files, lookup, paths};

pub struct Graph<'r> {
    links: &'r Links<'r>,
    /// By real path.
    writers: FxHashMap<&'r str, Vec<(usize, &'r Output)>>,
    recorders: FxHashMap<&'r str, Vec<usize>>,
    /// For each run, the runs that it read from, each with the first file or key that ties them.
    upstream: Vec<Vec<(usize, &'r str)>>,
    /// Outputs that another run read, each with one such run.
    used: FxHashMap<(usize, &'r str), usize>,
}

impl<'r> Graph<'r> {
    pub fn new(records: &'r [Stored], links: &'r Links) -> Self {
        let (writers, recorders, upstream, used) = Default::default();
        let mut graph = Self { links, writers, recorders, upstream, used };
        let (below, generated) = (graph.index_products(records), generated_modules(records));
        for (run, Stored { record, .. }) in records.iter().enumerate() {
            let writers =
                |graph: &Self, input: &Input| graph.writers_of(run, input, below.get(links.real(&input.path)));
            let mut ties = Vec::new();
            for input in record.inputs.iter().filter(|input| input.by.sees_content()) {
                for (writer, output) in writers(&graph, input) {
                    graph.used.insert((writer, &output.path), run);
                    ties.push((writer, input.path.as_str()));
                }
            }
            for (key, read) in &record.reads {
                ties.extend(graph.recorder(records, key, &read.run).map(|recorder| (recorder, key.as_str())));
            }
            for input in record.inputs.iter().filter(|input| only_lists(record, input)) {
                ties.extend(writers(&graph, input).into_iter().map(|(writer, _)| (writer, input.path.as_str())));
            }
            ties.extend(generated.iter().filter(|(_, path)| record.code.files.contains_key(*path)));
            ties.retain(|(from, _)| *from != run);
            ties.sort_by_key(|(from, _)| *from);
            ties.dedup_by_key(|(from, _)| *from);
            graph.upstream.push(ties);
        }
        graph
    }

    /// Fills `writers` and `recorders`. Returns the outputs below each folder that is an input.
    fn index_products(&mut self, records: &'r [Stored]) -> FxHashMap<&'r str, Vec<(usize, &'r Output, &'r str)>> {
        let (all, links) = (|| records.iter().map(|stored| &stored.record), self.links);
        let read_keys: FxHashSet<&str> = all().flat_map(|record| record.reads.keys()).map(String::as_str).collect();
        let read_paths: FxHashSet<&str> = all().flat_map(|it| &it.inputs).map(|it| links.real(&it.path)).collect();
        let mut below = FxHashMap::<_, Vec<_>>::default();
        for (run, record) in all().enumerate() {
            for output in &record.outputs {
                let real = links.real(&output.path);
                self.writers.entry(real).or_default().push((run, output));
                for (folder, rest) in paths::ancestors(real).filter(|(folder, _)| read_paths.contains(folder)) {
                    below.entry(folder).or_default().push((run, output, rest));
                }
            }
            for key in record.values.keys().filter(|key| read_keys.contains(key.as_str())) {
                self.recorders.entry(key).or_default().push(run);
            }
        }
        below
    }

    fn writers(&self, path: &str) -> &[(usize, &'r Output)] {
        self.writers.get(self.links.real(path)).map_or(&[], Vec::as_slice)
    }

    fn writers_of(
        &self,
        run: usize,
        input: &Input,
        below: Option<&Vec<(usize, &'r Output, &str)>>,
    ) -> Vec<(usize, &'r Output)> {
        let mut found = self.writers(&input.path).to_vec();
        // Where several runs wrote one file, the one whose content was read.
        if found.iter().any(|(writer, output)| *writer != run && output.hash == input.hash) {
            found.retain(|(_, output)| output.hash.is_none() || output.hash == input.hash);
        }
        for (folder, rest) in paths::ancestors(self.links.real(&input.path)) {
            let holds = |output: &Output| {
                input.pattern.is_some()
                    || output.pattern.as_deref().is_none_or(|it| Pattern::new(it).matches(&paths::unescape(rest)))
            };
            found.extend(self.writers(folder).iter().filter(|(_, output)| holds(output)));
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
        let writers =
            Some(self.writers(&input.path)).filter(|_| input.by == Tracking::Content && input.pattern.is_none())?;
        let others = || writers.iter().filter(|(_, output)| output.pattern.is_none());
        let agrees =
            others().any(|(writer, output)| *writer == run || output.hash.is_none() || output.hash == input.hash);
        others().find_map(|(writer, output)| Some((*writer, output.hash?))).filter(|_| !agrees)
    }

    pub fn is_written(&self, path: &str) -> bool {
        !self.writers(path).is_empty()
    }

    /// The run that records `key`: the one that it was read from if it still does.
    pub fn recorder(&self, records: &[Stored], key: &str, read_from: &str) -> Option<usize> {
        let runs = self.recorders.get(key)?;
        let same = runs.binary_search_by(|&run| records[run].record.run.as_str().cmp(read_from));
        Some(runs[same.unwrap_or(0)])
    }

    /// The outputs that must stay as written: artifacts, home-made caches, and those that another run read.
    pub fn guarded(&self, run: usize, record: &'r Record) -> impl Iterator<Item = &'r Output> {
        let is_cache = |output: &Output| output.cache || output.sought && self.writers(&output.path).len() == 1;
        record.outputs.iter().filter(move |output| {
            output.declared || is_cache(output) || self.used.contains_key(&(run, output.path.as_str()))
        })
    }

    pub fn upstream_of(&self, run: usize) -> impl Iterator<Item = usize> {
        self.upstream[run].iter().map(|(from, _)| *from)
    }

    /// The runs upstream, and those that would be if the hashes in the records were others.
    pub fn possible_sources(&self, run: usize, record: &Record) -> Vec<usize> {
        let writers = record.inputs.iter().flat_map(|input| self.writers(&input.path));
        self.upstream_of(run).chain(writers.map(|(writer, _)| *writer)).collect()
    }

    /// Enough other runs for `guarded` to answer as it does among all of them.
    pub fn witnesses(&self, run: usize, record: &Record) -> Vec<usize> {
        let of = |output: &Output| {
            let mut writers = self.writers(&output.path).iter().map(|(writer, _)| *writer);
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

/// Whether the names in a folder are all that a run had from it.
fn only_lists(record: &Record, input: &Input) -> bool {
    let read = record.inputs.iter().filter(|it| it.by != Tracking::Names).map(|it| &it.path);
    let mut used = read.chain(record.outputs.iter().map(|it| &it.path)).chain(record.code.files.keys());
    input.by == Tracking::Names && input.path != "." && !used.any(|path| lookup::is_within(path, &input.path))
}

/// The Python files that one run wrote and another loaded, each with its writer.
fn generated_modules(records: &[Stored]) -> Vec<(usize, &str)> {
    let all = || records.iter().map(|stored| &stored.record);
    let written = all().enumerate().flat_map(|(run, record)| record.outputs.iter().map(move |it| (run, &*it.path)));
    let mut generated = Vec::from_iter(written.filter(|(_, path)| path.ends_with(".py")));
    if !generated.is_empty() {
        let loaded: FxHashSet<&str> = all().flat_map(|it| it.code.files.keys()).map(String::as_str).collect();
        generated.retain(|(_, path)| loaded.contains(path));
    }
    generated
}
