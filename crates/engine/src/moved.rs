//! What differs between two records of a run, and between the store and a git revision of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use unstale_store::record::Record;
use unstale_store::{StoreError, Stored, Value};

use crate::{Error, Project, git};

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
    let mut unreadable: Vec<_> = errors.iter().map(|error| error.path().to_owned()).collect();
    let mut old = Vec::new();
    for (name, bytes) in git::files_at(project.root(), &commit, ".unstale/runs") {
        match Stored::parse(Path::new(&format!("{revision}:{name}")), &bytes) {
            Ok(stored) => old.push(stored),
            Err(error) if name.ends_with(".json") => {
                unreadable.push(project.root().join(name));
                errors.push(error);
            }
            Err(_) => {}
        }
    }
    let mut pairs = BTreeMap::<&str, [Option<&Record>; 2]>::new();
    for (side, records) in [&old, &new].into_iter().enumerate() {
        records.iter().for_each(|it| pairs.entry(&it.record.run).or_default()[side] = Some(&it.record));
    }
    pairs.retain(|run, _| !unreadable.contains(&project.store.record_path(run)));
    let moved = pairs.into_iter().map(|(run, [old, new])| Moved::between(run, old, new));
    Ok((moved.filter(|moved| !moved.is_empty()).collect(), errors))
}
