//! `.unstale/pins.lock`: the pins that the project last agreed to, and how today's differ from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::io;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use unstale_store::{Store, StoreError, atomic};
use unstale_syntax::normalise;

use crate::Error;
use crate::pin::{self, Drift, Pin};

const FORMAT: u32 = 1;

/// By name, which is `KIND:DOCUMENT`.
pub type Pins = BTreeMap<String, Pin>;

#[derive(Serialize, Deserialize)]
struct LockFile<P> {
    format: u32,
    pins: P,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Current,
    Drifted,
    /// Not in the lock file.
    New,
    /// Only in the lock file.
    Removed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub pin: String,
    pub state: Standing,
    pub drift: Vec<Drift>,
}

impl Finding {
    pub fn differs(&self) -> bool {
        self.state != Standing::Current
    }
}

fn path(store: &Store) -> PathBuf {
    store.folder().join("pins.lock")
}

/// A missing file holds no pins.
pub fn load(store: &Store) -> Result<Pins, Error> {
    let path = path(store);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Pins::new()),
        bytes => bytes.map_err(StoreError::io("read", &path))?,
    };
    let text = normalise(&bytes);
    let damaged = |cause: &dyn Display| Error::BadFile {
        path: path.clone(),
        cause: format!("{cause}; restore it from version control, or delete it and run `unstale pins lock`"),
    };
    let found = serde_json::from_slice::<LockFile<IgnoredAny>>(&text).map_err(|error| damaged(&error))?.format;
    if found > FORMAT {
        return Err(StoreError::TooNew { path, found, known: FORMAT }.into());
    }
    let pins = serde_json::from_slice::<LockFile<Pins>>(&text).map_err(|error| damaged(&error))?.pins;
    let checked = |(name, pin): (String, Pin)| match pin.checked() {
        Ok(pin) => Ok((name, pin)),
        Err(_) => Err(damaged(&format!("the pin {name:?} was edited by hand"))),
    };
    pins.into_iter().map(checked).collect()
}

pub(super) fn save(store: &Store, _: &atomic::Lock, pins: &Pins) -> Result<(), Error> {
    let (path, text) = (path(store), format!("{:#}\n", serde_json::json!(LockFile { format: FORMAT, pins })));
    Ok(atomic::write(&path, text.as_bytes()).map_err(StoreError::io("write", &path))?)
}

pub fn compare(locked: &Pins, today: &Pins) -> Vec<Finding> {
    let finding = |name: &String| {
        let (state, drift) = match (locked.get(name), today.get(name)) {
            (Some(was), Some(now)) if was.stamp() == now.stamp() => (Standing::Current, Vec::new()),
            (Some(was), Some(now)) => (Standing::Drifted, pin::drift(was, now)),
            (None, _) => (Standing::New, Vec::new()),
            (_, None) => (Standing::Removed, Vec::new()),
        };
        Finding { pin: name.clone(), state, drift }
    };
    locked.keys().chain(today.keys()).collect::<BTreeSet<_>>().into_iter().map(finding).collect()
}

/// Locks today's pins, and returns how they differ from those that were locked.
pub fn update(store: &Store, today: &Pins) -> Result<Vec<Finding>, Error> {
    let lock = store.lock()?;
    let findings = compare(&load(store)?, today);
    save(store, &lock, today)?;
    Ok(findings)
}
