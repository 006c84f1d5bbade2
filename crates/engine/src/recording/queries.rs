//! What a running program can ask of the store: another run's value, and whether a run can be skipped.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use unstale_store::record::{Origin, Record, Recorded, Status, ValueRead};
use unstale_store::stamp::Stamp;
use unstale_store::{Stored, Value};
use unstale_trace::Event;

use super::session::Session;
use crate::judge::Environment;
use crate::verdict::State;
use crate::{Error, Project, secrets, suggest};

/// Which runs record each key, and the records last used.
#[derive(Default)]
pub struct Values {
    recorders: FxHashMap<String, Vec<String>>,
    is_read: bool,
    loaded: FxHashMap<String, (Option<Stamp>, Stored)>,
}

impl Values {
    /// This process has just stored the run.
    pub fn stored<'k>(&mut self, run: &str, keys: impl Iterator<Item = &'k String>) {
        self.loaded.remove(run);
        // Until the store has been read, nothing says that no other run has these keys.
        for key in keys.filter(|_| self.is_read) {
            let runs = self.recorders.entry(key.clone()).or_default();
            runs.extend((!runs.iter().any(|known| known == run)).then(|| run.to_owned()));
        }
    }

    fn find(&mut self, project: &Project, key: &str) -> Result<(String, Value), Error> {
        if let Some(found) = self.remembered(project, key) {
            return Ok(found);
        }
        let (records, mut errors) = project.store.load_all();
        self.recorders.clear();
        self.is_read = true;
        for stored in records.iter().filter(|stored| stored.record.status == Status::Complete) {
            stored
                .record
                .values
                .keys()
                .for_each(|key| self.recorders.entry(key.clone()).or_default().push(stored.record.run.clone()));
        }
        self.remembered(project, key).ok_or_else(|| match self.recorders.get(key) {
            Some(runs) => Error::Refused(format!(
                "{key:?} is recorded by several runs ({}); give each its own key, or `unstale forget` the old ones",
                runs.join(", ")
            )),
            None => errors.pop().map_or_else(
                || Error::UnknownKey {
                    key: key.into(),
                    suggestion: suggest::nearest(key, self.recorders.keys().map(String::as_str)),
                },
                Error::from,
            ),
        })
    }

    fn remembered(&mut self, project: &Project, key: &str) -> Option<(String, Value)> {
        let [run] = &self.recorders.get(key)?[..] else { return None };
        // A record is replaced by a rename, so a new one always has a new stamp.
        let stamp = Stamp::of(&project.store.record_path(run));
        if self.loaded.get(run).is_none_or(|(known, _)| *known != stamp) {
            self.loaded.insert(run.clone(), (stamp, project.store.load(run).ok()??));
        }
        let record = Some(&self.loaded[run].1.record).filter(|record| record.status == Status::Complete)?;
        Some((run.clone(), record.values.get(key)?.value.clone()))
    }
}

impl Session {
    /// A value that this process has yet to store, or else one from the store, on which the run then depends.
    pub fn value(&mut self, key: &str) -> Result<Value, Error> {
        let own =
            self.open.iter().rev().map(|run| &run.seen).chain([&self.outside]).find_map(|seen| seen.values.get(key));
        if let Some(recorded) = own.and_then(|json| serde_json::from_str::<Recorded>(json).ok()) {
            return Ok(recorded.value);
        }
        let (run, value) = self.values.find(&self.project, key)?;
        self.observe(Event::ValueRead(key.into(), ValueRead { run, hash: value.hash() }));
        Ok(value)
    }

    /// Whether doing the run again, here and with these parameters, would give what is stored.
    pub fn is_fresh(&mut self, run: &str, params: &BTreeMap<String, Value>, environment: Environment) -> bool {
        let project = &*self.project;
        let Ok(Some(stored)) = project.store.load(run) else { return false };
        let params: BTreeMap<_, _> = self
            .outside
            .params
            .iter()
            .chain(params)
            .map(|(key, it)| (key.clone(), secrets::scrub_value(key, it)))
            .collect();
        if crate::rerun::is_demanded(run) || *stored.record.params != params || !self.is_started_alike(&stored.record) {
            return false;
        }

        let written = stored
            .record
            .outputs
            .iter()
            .all(|output| output.hash.is_none() || project.paths.resolve(&output.path).exists());
        let verdicts =
            self.memory.nearby.get_mut().verdicts(project, &[run.to_owned()], Some(environment)).unwrap_or_default();
        written
            && verdicts
                .first()
                .is_some_and(|verdict| verdict.reasons.iter().all(|reason| verdict.state_of(reason) <= State::Accepted))
    }

    /// The variables that it read must be as they were, and so must the arguments if this is the same script.
    fn is_started_alike(&self, record: &Record) -> bool {
        let Some(was) = &record.command else { return true };
        let now = self.launch.command(&self.project, was.env.keys());
        let script = self.launch.script.as_deref().and_then(|script| script.file_name());
        let arguments = |argv: &[String]| {
            argv.iter()
                .position(|word| std::path::Path::new(word).file_name() == script)
                .map(|at| argv[at + 1..].to_vec())
        };
        let same_script = record.origin == Origin::Python && arguments(&was.argv).is_some();
        now.env == was.env && (!same_script || arguments(&was.argv) == arguments(&now.argv) && was.stdin == now.stdin)
    }
}
