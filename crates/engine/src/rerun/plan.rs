//! Which commands to run again, and in what order.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use unstale_store::record::{Command, Origin, Record};

use crate::graph::{self, Graph};
use crate::judge::Judge;
use crate::verdict::{Cause, Reason, Severity, State, Verdict};
use crate::{Error, Project, command, lookup};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// What is not up to date.
    Stale,
    /// The runs named, whatever their state.
    Force,
    /// The runs named, which must pass, without keeping what they record or write.
    Verify,
}

#[derive(Serialize)]
pub struct Plan {
    #[serde(skip)]
    pub mode: Mode,
    /// Each after those that it waits for.
    pub jobs: Vec<Job>,
    /// Runs that need redoing and have no recorded command.
    pub stranded: Vec<String>,
}

/// One start of one command.
#[derive(Serialize)]
pub struct Job {
    /// The runs that it is started for.
    pub runs: Vec<String>,
    /// Every run that the command recorded.
    #[serde(skip)]
    pub records: Vec<String>,
    #[serde(skip)]
    pub command: Command,
    #[serde(rename = "command")]
    pub line: String,
    /// False if it runs only should what it reads come out differently.
    pub certain: bool,
    /// Places in the plan.
    pub after: Vec<usize>,
    /// As long as its runs took before.
    pub seconds: f64,
    /// The project's own environment, if the runs used one.
    #[serde(skip)]
    pub prefix: Option<String>,
}

impl Plan {
    /// With no `runs`, for the whole project.
    pub fn new(project: &Project, judge: &Judge, runs: &[String], mode: Mode) -> Result<Self, Error> {
        let named = judge.verdicts(runs)?;
        let verdicts = if runs.is_empty() { named } else { judge.verdicts(&[])? };
        let records: Vec<&Record> = judge.records.iter().map(|stored| &stored.record).collect();
        let graph = Graph::of(&verdicts);
        let is_named: Vec<bool> = verdicts.iter().map(|it| runs.is_empty() || runs.contains(&it.run)).collect();
        let choice = Choice { project, verdicts: &verdicts, records: &records, graph: &graph, is_named: &is_named };
        let wanted = match mode {
            Mode::Verify => choice.to_verify(!runs.is_empty())?,
            _ => choice.to_redo(!runs.is_empty(), mode == Mode::Force),
        };
        Ok(arrange(&records, &graph, &wanted, mode))
    }

    /// The variables that the commands need and the records do not hold.
    pub fn secrets(&self) -> BTreeSet<&String> {
        self.jobs.iter().flat_map(|job| &job.command.secrets).collect()
    }
}

/// Whether a run fails for a reason of its own.
pub(super) fn is_due(project: &Project, verdict: &Verdict) -> bool {
    verdict.reasons.iter().any(|reason| match verdict.state_of(reason) {
        State::UpstreamStale => false,
        state => state > State::UpstreamStale || project.config.severity(state) == Severity::Error,
    })
}

struct Choice<'a> {
    project: &'a Project,
    verdicts: &'a [Verdict],
    records: &'a [&'a Record],
    graph: &'a Graph,
    is_named: &'a [bool],
}

/// The runs to redo, each with whether that is certain.
type Wanted = BTreeMap<usize, bool>;

impl Choice<'_> {
    fn named(&self) -> impl Iterator<Item = usize> {
        (0..self.verdicts.len()).filter(|&run| self.is_named[run])
    }

    fn to_redo(&self, by_name: bool, force: bool) -> Wanted {
        let scope = BTreeSet::from_iter(graph::reach(self.named(), |run| self.graph.upstream[run].clone()));
        let asked = |run: usize| {
            let drifted = self.verdicts[run].state == State::EnvDrift || self.absent_outputs(run).next().is_some();
            self.is_named[run] && (force || by_name && drifted)
        };
        let due = scope.iter().copied().filter(|&run| asked(run) || is_due(self.project, &self.verdicts[run]));
        let due: BTreeSet<usize> = due.collect();
        let readers = |run: usize| self.graph.downstream[run].iter().copied().filter(|reader| scope.contains(reader));
        let affected = graph::reach(due.iter().copied(), readers);
        let mut wanted: Wanted = affected.iter().map(|&run| (run, due.contains(&run))).collect();
        for run in graph::reach(affected, |run| self.makers_of_absent_inputs(run)) {
            wanted.entry(run).or_insert(true);
        }
        wanted
    }

    fn absent(&self, run: usize) -> impl Iterator<Item = &Reason> {
        self.verdicts[run].reasons.iter().filter(|reason| reason.cause == Cause::Absent)
    }

    fn absent_outputs(&self, run: usize) -> impl Iterator<Item = &Reason> {
        self.absent(run).filter(move |reason| lookup::writes(self.records[run], &reason.subject))
    }

    /// In a new clone the files between runs are often missing, and a reader cannot start without them.
    fn makers_of_absent_inputs(&self, run: usize) -> Vec<usize> {
        let makes = |&source: &usize| {
            self.absent(run).any(|it| lookup::writes(self.records[source], &it.subject))
                || self.absent_outputs(source).any(|it| lookup::reads(self.records[run], &it.subject))
        };
        self.graph.upstream[run].iter().copied().filter(makes).collect()
    }

    fn to_verify(&self, by_name: bool) -> Result<Wanted, Error> {
        let passes = |run: &usize| self.verdicts[*run].state < State::UpstreamStale;
        if let Some(failing) = self.named().find(|run| by_name && !passes(run)) {
            let Verdict { run, state, .. } = &self.verdicts[failing];
            return Err(Error::Refused(format!("{run} is {}, so there is nothing to verify; rerun it", state.name())));
        }
        Ok(self.named().filter(passes).map(|run| (run, true)).collect())
    }
}

/// The runs that one command records.
struct Group {
    command: Command,
    is_wrapped: bool,
    runs: Vec<usize>,
}

impl Group {
    /// Runs of one process may have read different variables, but never different values of one.
    fn takes(&self, record: &Record, command: &Command) -> bool {
        !(self.is_wrapped && record.origin != Origin::Python)
            && (self.is_wrapped
                || record.origin != Origin::Python
                || (&self.command.stdin, &self.command.stdout) == (&command.stdin, &command.stdout))
            && command.env.iter().all(|(name, value)| self.command.env.get(name).is_none_or(|known| known == value))
    }
}

/// Groups in the order of their first runs.
fn groups(records: &[&Record], order: &[usize]) -> Vec<Group> {
    let (mut groups, mut by_words) = (Vec::<Group>::new(), BTreeMap::<_, Vec<usize>>::new());
    for &run in order {
        let record = records[run];
        let Some(recipe) = command::recipe(record) else { continue };
        let inner = record.command.as_deref().unwrap_or(&recipe);
        let alike = by_words.entry((inner.argv.clone(), inner.folder.clone())).or_default();
        let at = alike.iter().copied().find(|&at| groups[at].takes(record, &recipe)).unwrap_or_else(|| {
            alike.push(groups.len());
            groups.push(Group { command: recipe.clone(), is_wrapped: false, runs: Vec::new() });
            groups.len() - 1
        });
        let group = &mut groups[at];
        if record.origin != Origin::Python {
            (group.command.argv, group.is_wrapped) = (recipe.argv, true);
            (group.command.stdin, group.command.stdout) = (recipe.stdin, recipe.stdout);
        }
        group.command.env.extend(recipe.env);
        group.command.secrets.extend(recipe.secrets);
        group.runs.push(run);
    }
    groups
}

fn arrange(records: &[&Record], graph: &Graph, wanted: &Wanted, mode: Mode) -> Plan {
    let mut groups = groups(records, &graph.order());
    groups.retain(|group| group.runs.iter().any(|run| wanted.contains_key(run)));
    let group_of: BTreeMap<usize, usize> =
        groups.iter().enumerate().flat_map(|(at, group)| group.runs.iter().map(move |&run| (run, at))).collect();
    let sources = |group: &Group| {
        group.runs.iter().flat_map(|&run| &graph.upstream[run]).filter_map(|run| group_of.get(run).copied()).collect()
    };
    let waits = Graph::new(groups.iter().map(sources).collect());
    let names = |runs: &mut dyn Iterator<Item = &usize>| runs.map(|&run| records[run].run.clone()).collect();
    let (mut jobs, mut places) = (Vec::new(), BTreeMap::new());
    for at in waits.order() {
        let Group { command, runs, .. } = &groups[at];
        jobs.push(Job {
            runs: names(&mut runs.iter().filter(|run| wanted.contains_key(run))),
            records: names(&mut runs.iter()),
            line: command::line(command),
            command: command.clone(),
            certain: runs.iter().any(|run| wanted.get(run) == Some(&true)),
            after: waits.upstream[at].iter().filter_map(|source| places.get(source).copied()).collect(),
            seconds: duration(runs.iter().map(|&run| records[run])),
            prefix: runs.iter().find_map(|&run| records[run].python.as_ref()?.prefix.clone()),
        });
        places.insert(at, jobs.len() - 1);
    }
    Plan { mode, jobs, stranded: names(&mut wanted.keys().filter(|run| !group_of.contains_key(run))) }
}

/// A script's own run spans the runs inside it, which follow one another.
fn duration<'a>(records: impl Iterator<Item = &'a Record>) -> f64 {
    let (whole, parts) = records.fold((0.0, 0.0), |(whole, parts): (f64, f64), record| {
        let spans = record.script.is_some() || record.origin != Origin::Python;
        if spans { (whole.max(record.meta.seconds), parts) } else { (whole, parts + record.meta.seconds) }
    });
    whole.max(parts)
}
