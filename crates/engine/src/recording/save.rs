//! Putting a record in the store without losing what is there.

use std::path::{Path, PathBuf};
use std::{env, fs};

use unstale_store::atomic::Lock;
use unstale_store::record::{FORMAT, Meta, Record, Status};
use unstale_store::{Draft, Store, StoreError, stamp};

use crate::{Error, Project};

/// Names another project folder whose store takes the records, as for `rerun --verify`.
const STORE_INTO: &str = "UNSTALE_STORE_INTO";

/// Saves a record, and returns what the user should be told.
pub fn commit(project: &Project, record: Record) -> Result<Vec<String>, Error> {
    with_store(project, |store, lock| save(project, store, lock, record))
}

pub(super) fn with_store<T>(
    project: &Project,
    work: impl FnOnce(&Store, &Lock) -> Result<T, Error>,
) -> Result<T, Error> {
    let elsewhere = env::var_os(STORE_INTO).map(|folder| Store::new(Path::new(&folder)));
    let store = elsewhere.as_ref().unwrap_or(&project.store);
    work(store, &store.lock()?)
}

pub(super) fn save(project: &Project, store: &Store, lock: &Lock, mut record: Record) -> Result<Vec<String>, Error> {
    record.format = FORMAT;
    let (draft, mut notices) = (Draft::of(&record), Vec::new());
    if store.holds(&draft) {
        return Ok(notices);
    }
    let old = match store.load(&record.run) {
        Ok(old) => old,
        Err(error @ (StoreError::TooNew { .. } | StoreError::Io { .. })) => return Err(error.into()),
        Err(error) if record.status != Status::Complete => return Err(error.into()),
        // Running again is how such a record is mended. It is set aside, in case something in it is wanted.
        Err(error) => {
            let aside = store.cache.folder().join(format!("unreadable-{}.json", stamp::now()));
            fs::copy(error.path(), &aside).map_err(StoreError::io("write", &aside))?;
            notices.push(format!(
                "the old record of run {} could not be read; it is kept as {}",
                record.run,
                aside.display()
            ));
            None
        }
    };
    if record.status != Status::Complete && old.as_ref().is_some_and(|old| old.record.status == Status::Complete) {
        return Ok(vec![format!("run {} did not complete; its last complete record is kept", record.run)]);
    }
    if old.is_none_or(|old| old.id != draft.id) {
        store.save(lock, draft, &Meta { at: stamp::timestamp(), commit: git_commit(project.root()), ..record.meta })?;
    }
    Ok(notices)
}

/// Read from git's files: starting git would take longer than all the rest of recording.
fn git_commit(root: &Path) -> Option<String> {
    let text = |path: PathBuf| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
    let git = text(top.join(".git"))
        .and_then(|link| Some(top.join(link.strip_prefix("gitdir: ")?)))
        .unwrap_or(top.join(".git"));
    let head = text(git.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return Some(head) };
    let common = text(git.join("commondir")).map_or(git.clone(), |shared| git.join(shared));
    let packed = || {
        text(common.join("packed-refs"))?
            .lines()
            .find_map(|line| Some(line.strip_suffix(branch)?.strip_suffix(' ')?.to_owned()))
    };
    text(common.join(branch)).or_else(packed)
}
