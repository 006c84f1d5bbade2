//! Carrying a plan out: each command once those before it have ended, and only if it is still needed.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use super::plan::is_due;
use super::{Ending, Event, Job, Outcome, Rerun};
use crate::judge::{Judge, Nearby};
use crate::verdict::State;
use crate::{Error, lookup};

enum Stage {
    Waiting,
    Running(Instant),
    Ended(Ending),
}

impl Stage {
    fn ending(&self) -> Option<&Ending> {
        if let Self::Ended(ending) = self { Some(ending) } else { None }
    }
}

impl Rerun<'_> {
    pub fn redo(&self, tell: &dyn Fn(Event)) -> Result<Outcome, Error> {
        let jobs = &self.plan.jobs;
        let mut stages: Vec<Stage> = jobs.iter().map(|_| Stage::Waiting).collect();
        let mut waiting = VecDeque::from_iter(0..jobs.len());
        let (send, ended) = mpsc::channel();
        thread::scope(|scope| {
            let (mut running, mut begun, mut nearby) = (0, 0, Nearby::default());
            loop {
                let is_ready = |&at: &usize| jobs[at].after.iter().all(|&before| stages[before].ending().is_some());
                let ready = (running < self.slots).then(|| waiting.iter().position(is_ready)).flatten();
                let (at, ending) = match ready.and_then(|place| waiting.remove(place)) {
                    Some(at) => {
                        begun += 1;
                        let job = &jobs[at];
                        if let Some(ending) = self.excuse(job, &stages, &mut nearby) {
                            (at, ending)
                        } else {
                            tell(Event::Started { job, number: begun, seconds_left: self.seconds_left(&stages) });
                            (stages[at], running) = (Stage::Running(Instant::now()), running + 1);
                            let (send, log) = (send.clone(), (self.slots > 1).then(|| self.log_path(job)).flatten());
                            scope.spawn(move || send.send((at, self.launch(&self.invocation(job), log))));
                            continue;
                        }
                    }
                    None if running == 0 => break,
                    None => {
                        running -= 1;
                        let Ok(ended) = ended.recv() else { break };
                        ended
                    }
                };
                tell(Event::Ended { job: &jobs[at], ending: &ending });
                stages[at] = Stage::Ended(ending);
            }
        });
        self.outcome(stages.iter().filter_map(Stage::ending).cloned().collect())
    }

    /// Why a job whose turn has come is not started.
    fn excuse(&self, job: &Job, stages: &[Stage], nearby: &mut Nearby) -> Option<Ending> {
        let mut before = job.after.iter().filter_map(|&at| stages[at].ending());
        if self.is_stopped() {
            Some(Ending::Interrupted)
        } else if before.any(|ending| !matches!(ending, Ending::Ran | Ending::Skipped)) {
            Some(Ending::Blocked)
        } else {
            (!job.certain && !self.is_still_due(job, nearby)).then_some(Ending::Skipped)
        }
    }

    fn is_still_due(&self, job: &Job, nearby: &mut Nearby) -> bool {
        let verdicts = nearby.verdicts(self.project, &job.runs, None);
        verdicts.map_or(true, |verdicts| verdicts.iter().any(|verdict| is_due(self.project, verdict)))
    }

    /// The longer of the longest chain and all the work shared out.
    fn seconds_left(&self, stages: &[Stage]) -> f64 {
        let (mut total, mut chains) = (0.0, Vec::<f64>::new());
        for (job, stage) in self.plan.jobs.iter().zip(stages) {
            let left = match stage {
                Stage::Waiting => job.seconds,
                Stage::Running(since) => (job.seconds - since.elapsed().as_secs_f64()).max(0.0),
                Stage::Ended(_) => 0.0,
            };
            total += left;
            chains.push(left + job.after.iter().map(|&before| chains[before]).fold(0.0, f64::max));
        }
        chains.into_iter().fold(total / self.slots as f64, f64::max)
    }

    fn outcome(&self, endings: Vec<Ending>) -> Result<Outcome, Error> {
        let (judge, mut outcome) = (Judge::new(self.project), Outcome::default());
        let with = |wanted: Ending| self.plan.jobs.iter().zip(&endings).filter(move |(_, it)| **it == wanted);
        let ended: BTreeSet<&String> =
            with(Ending::Ran).chain(with(Ending::Skipped)).flat_map(|it| &it.0.runs).collect();
        for verdict in judge.verdicts(&[])?.iter().filter(|verdict| ended.contains(&verdict.run)) {
            if verdict.state >= State::UpstreamStale {
                let reason = verdict.reasons.iter().find(|reason| reason.state() == verdict.state);
                let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                outcome.unsettled.insert(verdict.run.clone(), format!("still {}{why}", verdict.state.name()));
            }
        }
        let known = with(Ending::Ran).flat_map(|(job, _)| &job.records);
        let new =
            judge.records.iter().map(|it| &it.record.run).filter(|run| lookup::stored(self.before, run).is_none());
        for run in known.chain(new) {
            let [old, new] = [self.before, &judge.records].map(|records| lookup::stored(records, run));
            let is_untouched = old.map(|it| it.id) == new.map(|it| it.id);
            match outcome.unsettled.get_mut(run).filter(|_| is_untouched) {
                Some(why) => *why += "; if its command no longer records it, forget it",
                None if is_untouched && !ended.contains(run) => {}
                None => self.compare(run, new, &mut outcome),
            }
        }
        Ok(Outcome { endings, ..outcome })
    }
}
