//! What working out a footprint looked at. An edit that touches none of it gives the same footprint, so the commonest
//! edits (comments, functions that never ran, new functions, a number or an operator) are judged from the edited file.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use unstale_syntax::Hash;
use unstale_syntax::summary::{Item, Kind, Summary, Sym};

use crate::{Footprint, Observations, Sources, mix, text_hash};

/// Each list is sorted.
#[derive(Serialize, Deserialize)]
pub struct Interest {
    /// Every name that could have been looked up.
    names: Vec<Sym>,
    /// The functions whose bodies were read, and the units and modules whose docstrings or text count.
    bodies: Vec<Hash>,
    texts: Vec<Hash>,
    /// The files in which every name counts.
    open: Vec<Hash>,
}

impl Interest {
    /// Code is decoded only when a rule reads it, so what has been decoded covers all that any rule saw.
    pub fn of(sources: &dyn Sources, seen: &Observations, footprint: &Footprint) -> Self {
        let mut names: FxHashSet<Sym> = seen.words.iter().map(|word| Sym::of(word)).collect();
        let (mut bodies, mut texts) = (Vec::new(), Vec::new());
        for (path, entries) in &footprint.files {
            let file = text_hash(path);
            let key = |unit| mix(file, text_hash(unit));
            texts.extend(entries.iter().filter(|entry| entry.name.is_some()).map(|entry| key(entry.unit)));
            let Ok(summary) = sources.summary(path) else { continue };
            names.extend(&summary.exports.listed);
            for item in &summary.items {
                names.extend(&item.unbound);
                let mut codes: SmallVec<[_; 4]> = smallvec![&item.header];
                match &item.kind {
                    Kind::Import(import) => names.extend(import.member.as_deref().map(Sym::of)),
                    Kind::Function(function) => {
                        codes.extend([&function.body, &function.defaults, &function.annotations]);
                        bodies.extend(function.body.if_read().map(|_| key(&item.label)));
                    }
                    _ => {}
                }
                codes.into_iter().filter_map(|code| code.if_read()).for_each(|code| names.extend(code.all_names()));
            }
        }
        let open = footprint.open.iter().map(|path| text_hash(path)).collect();
        Self {
            names: sorted(names.into_iter().collect()),
            bodies: sorted(bodies),
            texts: sorted(texts),
            open: sorted(open),
        }
    }

    /// The functions whose bodies were read and differ, with their old and new hashes, if they still mention and do the
    /// same. `None` if the edit touches anything else.
    pub fn reworked<'s>(&self, path: &str, old: &'s Summary, new: &Summary) -> Option<BTreeMap<&'s str, (Hash, Hash)>> {
        let mut reworked = BTreeMap::new();
        let has = |list: &[Hash], unit: &str| list.binary_search(&mix(text_hash(path), text_hash(unit))).is_ok();
        let is_open = self.open.binary_search(&text_hash(path)).is_ok();
        let counts = |item: &&Item| is_open || !self.is_idle(item) || has(&self.bodies, &item.label);
        let is_same = |(was, now): (&'s Item, &Item)| {
            let (body, text) = (has(&self.bodies, &was.label), has(&self.texts, &was.label));
            let label = was.label.as_str();
            let alike = match (&was.kind, &now.kind) {
                (Kind::Function(was), Kind::Function(now)) => {
                    reworked.extend((body && was.unit != now.unit).then_some((label, (was.unit, now.unit))));
                    (was.signature, was.deferred) == (now.signature, now.deferred)
                        && (!body || was.body == now.body)
                        && (!text || (was.doc, was.text) == (now.doc, now.text))
                }
                (Kind::Class(was), Kind::Class(now)) => was.unit == now.unit && (!text || was.doc == now.doc),
                (Kind::Import(was), Kind::Import(now)) => was == now,
                (Kind::Statement { .. }, Kind::Statement { .. }) | (Kind::Guard { .. }, Kind::Guard { .. }) => true,
                _ => false,
            };
            alike && (&was.label, was.hash, &was.binds, &was.header) == (&now.label, now.hash, &now.binds, &now.header)
        };
        let (was, now) =
            (Vec::from_iter(old.items.iter().filter(counts)), Vec::from_iter(new.items.iter().filter(counts)));
        let is_alike = old.lazy_annotations == new.lazy_annotations
            && (old.doc == new.doc || !has(&self.texts, crate::MODULE))
            && was.len() == now.len()
            && was.into_iter().zip(now).all(is_same);
        is_alike.then_some(reworked)
    }

    /// A plain function whose name nobody asked for.
    fn is_idle(&self, item: &Item) -> bool {
        item.function().is_some_and(|function| function.defaults.is_empty())
            && item.parent.is_none()
            && item.header.is_empty()
            && item.unbound.is_empty()
            && !item.label.starts_with("__")
            && self.names.binary_search(&item.binds[0]).is_err()
    }
}

fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort_unstable();
    list.dedup();
    list
}
