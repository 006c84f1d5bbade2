//! Deleting records.

use crate::{Error, Project, suggest};

/// Deletes the record of each of `runs`, or of none if one is unknown. Returns those deleted.
pub fn forget(project: &Project, runs: &[String]) -> Result<Vec<String>, Error> {
    let store = &project.store;
    if let Some(name) = runs.iter().find(|run| !store.record_path(run).exists()) {
        let (records, _) = store.load_all();
        let suggestion = suggest::nearest(name, records.iter().map(|stored| stored.record.run.as_str()));
        return Err(Error::UnknownRun { name: name.clone(), suggestion });
    }
    let (lock, mut forgotten) = (store.lock()?, Vec::new());
    for run in runs {
        if store.remove(&lock, run)? {
            forgotten.push(run.clone());
        }
    }
    Ok(forgotten)
}
