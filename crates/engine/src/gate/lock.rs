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

use super::currency::{Review, acceptance};
use crate::pin::{self, Drift, Pin};
use crate::{Error, suggest};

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

fn save(store: &Store, _: &atomic::Lock, pins: &Pins) -> Result<(), Error> {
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

/// The locked pins that `typed` names: one by its full name, or each pin of a document.
pub fn named<'a>(locked: &'a Pins, typed: &str) -> Vec<&'a str> {
    let typed = typed.replace('\\', "/");
    let is_named = |name: &&str| *name == typed || document_of(name) == typed.trim_start_matches("./");
    locked.keys().map(String::as_str).filter(is_named).collect()
}

fn document_of(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, document)| document)
}

/// Records that the named pins' drift changes no result, and locks them as they are today. All or nothing.
pub fn accept(store: &Store, typed: &[String], today: &Pins, review: &Review) -> Result<Vec<Finding>, Error> {
    let lock = store.lock()?;
    let mut locked = load(store)?;
    let mut findings = compare(&locked, today);
    let mut chosen = BTreeSet::new();
    for typed in typed {
        let names = named(&locked, typed);
        if names.is_empty() {
            let suggestion = suggest::nearest(typed, locked.keys().map(|name| document_of(name)));
            return Err(Error::Refused(format!("no locked pin is named {typed:?}{suggestion}")));
        }
        chosen.extend(names);
    }
    findings.retain(|finding| finding.state == Standing::Drifted && chosen.contains(finding.pin.as_str()));
    if findings.is_empty() {
        return Err(Error::Refused(
            "those pins have not drifted from the lock file; if they were locked again, restore the older file first"
                .into(),
        ));
    }
    let names = || findings.iter().map(|finding| &finding.pin);
    store.accept(
        &lock,
        &names().map(|name| acceptance(name, &locked[name], &today[name], review)).collect::<Vec<_>>(),
    )?;
    locked.extend(names().map(|name| (name.clone(), today[name].clone())));
    save(store, &lock, &locked)?;
    Ok(findings)
}
