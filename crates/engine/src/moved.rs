//! What differs between two records of a run, and between the store and a git revision of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Serialize;
use unstale_store::record::Record;
use unstale_store::{StoreError, Stored, Value, parallel};

use crate::{Error, Project, git, lookup};

#[derive(Debug, Serialize)]
pub struct Moved {
    pub run: String,
    pub values: Vec<MovedValue>,
    /// Outputs with other content.
    pub files: Vec<String>,
}

/// A side is left out where the key was not recorded.
#[derive(Debug, Serialize)]
pub struct MovedValue {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

impl Moved {
    pub fn between(run: &str, old: Option<&Record>, new: Option<&Record>) -> Self {
        let values = |record: &Record| record.values.iter().map(|(key, it)| (key.clone(), it.value.clone())).collect();
        let files =
            |record: &Record| record.outputs.iter().filter_map(|it| Some((it.path.clone(), it.hash?))).collect();
        let value = |(key, old, new)| MovedValue { key, old, new };
        Self {
            run: run.to_owned(),
            values: differences(old.map(values), new.map(values)).map(value).collect(),
            files: differences(old.map(files), new.map(files)).map(|(path, ..)| path).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.files.is_empty()
    }
}

fn differences<T: PartialEq>(
    old: Option<BTreeMap<String, T>>,
    new: Option<BTreeMap<String, T>>,
) -> impl Iterator<Item = (String, Option<T>, Option<T>)> {
    let (mut old, mut new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let keys: BTreeSet<String> = old.keys().chain(new.keys()).cloned().collect();
    let pairs = keys.into_iter().map(move |key| (old.remove(&key), new.remove(&key), key));
    pairs.filter(|(old, new, _)| old != new).map(|(old, new, key)| (key, old, new))
}

/// The runs whose results differ from those committed at `revision`, and the records that could not be compared.
pub fn since(project: &Project, revision: &str) -> Result<(Vec<Moved>, Vec<StoreError>), Error> {
    let commit = git::commit(project.root(), revision).ok_or_else(|| {
        Error::Refused(format!("git knows no revision {revision:?} here; `unstale diff` compares with a commit"))
    })?;
    let (new, mut errors) = project.store.load_all();
    let unreadable: BTreeSet<_> = errors.iter().map(|error| error.path().to_owned()).collect();
    let (mut moved, mut committed) = (Vec::new(), BTreeSet::new());
    for files in git::files_at(project.root(), &commit, ".unstale/runs") {
        let compare = |(name, bytes): &(String, Vec<u8>)| {
            // Most records are as they were committed.
            if fs::read(project.root().join(name)).is_ok_and(|now| now == *bytes) {
                return Ok(None);
            }
            let old = Stored::parse(Path::new(&format!("{revision}:{name}")), bytes)?.record;
            Ok(Some(Moved::between(&old.run, Some(&old), lookup::stored(&new, &old.run).map(|it| &it.record))))
        };
        for ((name, _), compared) in files.iter().zip(parallel::map(&files, 16, compare)) {
            committed.insert(project.root().join(name));
            match compared {
                Ok(compared) => moved.extend(compared),
                Err(error) => errors.extend(name.ends_with(".json").then_some(error)),
            }
        }
    }
    let path = |run: &str| project.store.record_path(run);
    let added = new.iter().map(|it| &it.record).filter(|record| !committed.contains(&path(&record.run)));
    moved.extend(added.map(|record| Moved::between(&record.run, None, Some(record))));
    moved.retain(|moved| !moved.is_empty() && !unreadable.contains(&path(&moved.run)));
    moved.sort_unstable_by(|a, b| a.run.cmp(&b.run));
    Ok((moved, errors))
}
