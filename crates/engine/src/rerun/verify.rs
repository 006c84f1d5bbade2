//! Repeating runs to see whether they reproduce, leaving their records and outputs as they were.

use std::fs;

use unstale_store::{Store, StoreError};

use super::backup::Backup;
use super::{Ending, Event, Job, Outcome, Rerun};
use crate::{Error, lookup};

impl Rerun<'_> {
    /// One command at a time: while one runs, its outputs are not fit for another to read.
    pub fn verify(&self, tell: &dyn Fn(Event)) -> Result<Outcome, Error> {
        let (jobs, mut outcome) = (&self.plan.jobs, Outcome::default());
        for (at, job) in jobs.iter().enumerate() {
            let ending = if self.is_stopped() {
                Ending::Interrupted
            } else {
                tell(Event::Started {
                    job,
                    number: at + 1,
                    seconds_left: jobs[at..].iter().map(|it| it.seconds).sum(),
                });
                self.verify_job(job, &mut outcome)?
            };
            tell(Event::Ended { job, ending: &ending });
            outcome.endings.push(ending);
        }
        Ok(outcome)
    }

    fn verify_job(&self, job: &Job, outcome: &mut Outcome) -> Result<Ending, Error> {
        let cache = &self.project.store.cache;
        let scratch =
            cache.create().and_then(|()| tempfile::Builder::new().prefix("verify-").tempdir_in(cache.folder()));
        let scratch = scratch.map_err(StoreError::io("write in", cache.folder()))?;
        let records = scratch.path().join("records");
        let old = || job.records.iter().filter_map(|run| lookup::stored(self.before, run));
        let outputs = old().flat_map(|stored| &stored.record.outputs).collect();
        let backup = fs::create_dir(&records).and_then(|()| Backup::take(self.project, outputs, scratch.path()));
        let backup = backup.map_err(StoreError::io("copy the outputs to", scratch.path()))?;

        let mut invocation = self.invocation(job);
        invocation.env.insert("UNSTALE_STORE_INTO".into(), Some(records.clone().into()));
        let ending = self.launch(&invocation, None);
        if let Err(error) = backup.restore() {
            return Err(StoreError::io("put back the outputs saved in", &scratch.keep())(error).into());
        }

        let (new, _) = Store::new(&records).load_all();
        let written = new.iter().flat_map(|stored| &stored.record.outputs).map(|output| &output.path);
        outcome.left_behind.extend(written.filter(|path| !old().any(|it| lookup::writes(&it.record, path))).cloned());
        for run in job.runs.iter().filter(|_| ending == Ending::Ran) {
            match lookup::stored(&new, run) {
                Some(stored) => self.compare(run, Some(stored), outcome),
                None => drop(outcome.unsettled.insert(run.clone(), "its command did not record it".into())),
            }
        }
        Ok(ending)
    }
}
