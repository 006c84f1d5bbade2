//! What differs between two pins.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, Pin};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// `KIND:NAME` for an entry, `evaluator` for the shared path, or `document`.
    pub subject: String,
    /// A digest, `missing` for a name that the registry lacks, or `absent` for one that the pin lacks.
    pub was: String,
    pub now: String,
    /// The helpers, constants, files and packages responsible, such as `ind.util.EPS changed`.
    pub causes: Vec<String>,
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:.16} -> {:.16}", self.subject, self.was, self.now)?;
        if self.causes.is_empty() { Ok(()) } else { write!(f, " ({})", self.causes.join(", ")) }
    }
}

/// A row for each entry that moved, one for the shared path and one for the document. Empty when nothing moved.
pub fn drift(was: &Pin, now: &Pin) -> Vec<Drift> {
    let names: BTreeSet<&String> = was.entries.keys().chain(now.entries.keys()).collect();
    let entries = names.into_iter().filter_map(|name| {
        let [old, new] = [was, now].map(|pin| pin.entries.get(name).map(AsRef::as_ref));
        row(format!("{}:{name}", now.kind), old, new)
    });
    let evaluator = row("evaluator".into(), Some(&was.evaluator), Some(&now.evaluator));
    let document = (was.version_id != now.version_id).then(|| Drift {
        subject: "document".into(),
        was: was.version_id.clone(),
        now: now.version_id.clone(),
        causes: Vec::new(),
    });
    entries.chain(evaluator).chain(document).collect()
}

fn row(subject: String, was: Option<&Digest>, now: Option<&Digest>) -> Option<Drift> {
    let show = |digest: Option<&Digest>| digest.map_or_else(|| "absent".to_owned(), Digest::to_string);
    let both = was.zip(now).filter(|(was, now)| was.hash.is_some() && now.hash.is_some());
    (show(was) != show(now)).then(|| Drift {
        subject,
        was: show(was),
        now: show(now),
        causes: both.map(|(was, now)| causes(was, now)).unwrap_or_default(),
    })
}

fn causes(was: &Digest, now: &Digest) -> Vec<String> {
    let changed = now.parts.iter().filter(|(name, hash)| was.parts.get(*name).is_some_and(|old| old != *hash));
    let changed = changed.map(|(name, _)| format!("{name} changed"));
    changed.chain(only_in(now, was, "added")).chain(only_in(was, now, "removed")).collect()
}

/// The parts that `other` has under no name, so that a rename is never blamed.
fn only_in<'a>(digest: &'a Digest, other: &'a Digest, verb: &'a str) -> impl Iterator<Item = String> {
    let renamed = |hash| other.parts.iter().any(|(name, old)| old == hash && !digest.parts.contains_key(name));
    let alone = digest.parts.iter().filter(move |(name, hash)| !other.parts.contains_key(*name) && !renamed(*hash));
    alone.map(move |(name, _)| format!("{name} {verb}"))
}
