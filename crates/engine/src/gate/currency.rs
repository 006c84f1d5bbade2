//! Which stamps are current: those of today's pins, and those that a review has accepted as equal to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustc_hash::FxHashMap;
use unstale_store::Store;
use unstale_store::ledger::Acceptance;

use crate::accept::Signature;
use crate::pin::{self, Drift, Pin};
use crate::{Error, Hash};

/// Among an acceptance's changes, the stamp whose rows it makes current again.
const ACCEPTED_STAMP: &str = "rows stamped";

fn hash_of(stamp: &str) -> Hash {
    Hash::of(stamp.as_bytes())
}

/// The ledger's line for a review of the drift from `was` to `now`.
pub(super) fn acceptance(name: &str, was: &Pin, now: &Pin, signature: &Signature) -> Acceptance {
    let moved = pin::drift(was, now).into_iter().map(|drift| (drift.subject, drift.now));
    Acceptance {
        run: format!("pin:{name}"),
        why: signature.why.clone(),
        who: signature.who.clone(),
        when: signature.when.clone(),
        changes: moved.chain([(ACCEPTED_STAMP.into(), was.stamp())]).collect(),
        record: hash_of(&was.stamp()),
        state: hash_of(&now.stamp()),
    }
}

/// For the hash of a stamp, the earlier stamps that were accepted as equal to it.
#[derive(Default)]
struct Accepted(FxHashMap<Hash, Vec<String>>);

impl Accepted {
    fn new(ledger: Vec<Acceptance>) -> Self {
        let mut accepted = Self::default();
        for mut acceptance in ledger {
            accepted.0.entry(acceptance.state).or_default().extend(acceptance.changes.remove(ACCEPTED_STAMP));
        }
        accepted
    }

    /// Acceptances chain, and only backwards in time: rolling back does not make newer rows current.
    fn closure(&self, mut pending: Vec<String>) -> BTreeSet<String> {
        let mut current = BTreeSet::new();
        while let Some(stamp) = pending.pop() {
            let earlier = self.0.get(&hash_of(&stamp));
            if current.insert(stamp) {
                pending.extend(earlier.into_iter().flatten().cloned());
            }
        }
        current
    }
}

/// Judges stamps by a project's ledger as it is at each call.
pub struct Currency {
    store: Store,
    /// The ledger's bytes when `accepted` was made from it.
    parsed: Option<Vec<u8>>,
    accepted: Accepted,
}

impl Currency {
    pub fn new(store: Store) -> Self {
        Self { store, parsed: None, accepted: Accepted::default() }
    }

    /// All the stamps that are current when `today` are those of today's pins.
    pub fn stamps(&mut self, today: Vec<String>) -> Result<BTreeSet<String>, Error> {
        let bytes = fs::read(self.store.ledger_path()).ok();
        if bytes.is_none() || bytes != self.parsed {
            self.accepted = Accepted::new(self.store.acceptances()?);
            self.parsed = bytes;
        }
        Ok(self.accepted.closure(today))
    }

    /// The drift of each stamp in `stored`, which maps stamps to their pins' JSON, that is not current.
    pub fn drift(
        &mut self,
        stored: BTreeMap<String, String>,
        today: &[Pin],
    ) -> Result<BTreeMap<String, Vec<Drift>>, Error> {
        let current = self.stamps(today.iter().map(Pin::stamp).collect())?;
        let drifted = stored.into_iter().filter(|(stamp, _)| !current.contains(stamp));
        drifted.map(|(stamp, json)| Ok((stamp.clone(), drift_from(&stored_pin(&stamp, &json)?, today)))).collect()
    }
}

fn stored_pin(stamp: &str, json: &str) -> Result<Pin, Error> {
    let cause = match Pin::from_json(json) {
        Ok(pin) if pin.stamp() == stamp => return Ok(pin),
        Ok(_) => "it has another stamp".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Refused(format!(
        "the pin stored for the stamp {stamp:?} is malformed ({cause}); restore it, or delete it to make its rows unknown"
    )))
}

/// Against today's pin of the same document. If there is none, the document itself was edited or withdrawn.
fn drift_from(was: &Pin, today: &[Pin]) -> Vec<Drift> {
    match today.iter().find(|now| now.kind == was.kind && now.version_id == was.version_id) {
        Some(now) => pin::drift(was, now),
        None => {
            let (subject, was, now) = ("document".into(), was.version_id.clone(), "absent".into());
            vec![Drift { subject, was, now, causes: Vec::new() }]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acceptances_chain_backwards_only_and_may_form_a_cycle() {
        let edges = [("a", "b"), ("b", "c"), ("x", "y"), ("y", "x")];
        let accepted = Accepted(edges.iter().map(|(was, now)| (hash_of(now), vec![was.to_string()])).collect());
        let current = |stamp: &str| accepted.closure(vec![stamp.into()]).into_iter().collect::<String>();
        assert_eq!([current("c"), current("b"), current("d"), current("x")], ["abc", "ab", "d", "xy"]);
    }
}
