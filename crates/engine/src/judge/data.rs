//! Whether the files and values that a run read, and the files that it wrote, are still the same.

use rustc_hash::FxHashMap;
use unstale_store::parallel;
use unstale_store::record::{Input, Output, Record, Tracking};
use unstale_syntax::Hash;

use super::Judge;
use super::graph::Graph;
use crate::files::{self, Own};
use crate::verdict::{Cause, Reason};
use crate::{git, paths};

/// A path, its pattern and how it is tracked; and the run, where that run's own outputs lie inside it.
type Question<'r> = ((&'r str, Option<&'r str>, Tracking), Option<usize>);
type Answer = Result<Option<Hash>, String>;

impl Judge<'_> {
    /// For each of the runs, in order. Each file is looked at once, however many runs read it.
    pub(super) fn data_reasons(&self, graph: &Graph, runs: &[usize]) -> Vec<Vec<Reason>> {
        let record = |run: usize| &self.records[run].record;
        let own: FxHashMap<usize, Own> = runs.iter().map(|&run| (run, Own::new(&record(run).outputs))).collect();
        let of_input = |run: usize, input| input_question(input, own[&run].touches(&input.path).then_some(run));
        let mut questions: Vec<Question> = Vec::new();
        for &run in runs {
            questions.extend(record(run).inputs.iter().map(|input| of_input(run, input)));
            questions.extend(graph.guarded(run, record(run)).map(output_question));
        }
        questions.sort_unstable();
        questions.dedup();
        let (project, nobody) = (self.project, Own::default());
        let answers = parallel::map(&questions, 32, |&(what, run)| {
            files::hash(project, what, run.map_or(&nobody, |run| &own[&run]), |_, _| None)
                .map_err(|error| error.to_string())
        });
        let answers: FxHashMap<Question, Answer> = questions.into_iter().zip(answers).collect();

        let reasons = |&run: &usize| {
            let inputs = record(run)
                .inputs
                .iter()
                .filter_map(|input| self.input_reason(graph, run, input, &answers[&of_input(run, input)]));
            let outputs = graph
                .guarded(run, record(run))
                .filter_map(|output| output_reason(output, &answers[&output_question(output)]));
            inputs.chain(outputs).chain(self.value_reasons(graph, record(run))).collect()
        };
        runs.iter().map(reasons).collect()
    }

    fn input_reason(&self, graph: &Graph, run: usize, input: &Input, answer: &Answer) -> Option<Reason> {
        let reason = |cause, now| {
            Some(Reason::new(files::subject(&input.path, input.pattern.as_deref()), cause).hashes(input.hash, now))
        };
        let now = match answer {
            Ok(now) => *now,
            Err(error) => return reason(Cause::Unreadable { error: error.clone() }, None),
        };
        if now.is_some() && now != input.hash && (input.by, input.hash) != (Tracking::Presence, Some(files::PRESENT)) {
            return reason(Cause::Input { by: input.by }, now);
        }
        if let Some((writer, written)) = graph.rewriter(run, input) {
            return reason(Cause::Rewritten { run: self.records[writer].record.run.clone() }, Some(written));
        }
        match (input.hash, now) {
            (Some(_), None) if input.by == Tracking::Presence && self.belongs_in_a_clone(graph, &input.path) => {
                reason(Cause::Input { by: input.by }, None)
            }
            (Some(_), None)
                if input.by == Tracking::Presence
                    && self.records[run].record.inputs.iter().any(|it| it.path == input.path && it.by != input.by) =>
            {
                None
            }
            (Some(_), None) => reason(Cause::Absent, None),
            _ => None,
        }
    }

    /// Data is often left out of a clone, so a missing file is only `absent`. But the run asked whether this one
    /// existed, and it is in a folder that is here, and git would carry it.
    fn belongs_in_a_clone(&self, graph: &Graph, path: &str) -> bool {
        let on_disk = self.project.paths.resolve(path);
        paths::is_inside(path)
            && on_disk.parent().is_some_and(|folder| folder.exists())
            && !graph.is_written(path)
            && !git::ignores(&self.project.paths, path)
    }

    fn value_reasons<'a>(&'a self, graph: &'a Graph, record: &'a Record) -> impl Iterator<Item = Reason> + 'a {
        record.reads.iter().filter_map(|(key, read)| {
            let now = graph
                .recorder(&self.records, key, &read.run)
                .map(|run| self.records[run].record.values[key].value.hash());
            (now != Some(read.hash)).then(|| Reason::new(key, Cause::Value).hashes(Some(read.hash), now))
        })
    }
}

fn input_question(input: &Input, run: Option<usize>) -> Question<'_> {
    ((&input.path, input.pattern.as_deref(), input.by), run)
}

fn output_question(output: &Output) -> Question<'_> {
    let by = if output.hash.is_some() { Tracking::Content } else { Tracking::Presence };
    ((&output.path, output.pattern.as_deref(), by), None)
}

fn output_reason(output: &Output, answer: &Answer) -> Option<Reason> {
    let (cause, now) = match answer {
        Err(error) => (Cause::Unreadable { error: error.clone() }, None),
        Ok(None) if output.cache || output.sought && !output.declared => return None,
        Ok(None) => (Cause::Absent, None),
        Ok(now) if output.hash.is_some() && *now != output.hash => (Cause::Tampered, *now),
        Ok(_) => return None,
    };
    Some(Reason::new(files::subject(&output.path, output.pattern.as_deref()), cause).hashes(output.hash, now))
}
