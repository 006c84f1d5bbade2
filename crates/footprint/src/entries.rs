//! Turns the marks that the rules left into named hashes.

use unstale_syntax::Hash;
use unstale_syntax::summary::{Item, Kind};

use crate::run::{Marks, Run};
use crate::world::{At, ModuleId};
use crate::{Entry, Footprint, MODULE, Why, mix};

impl<'s> Run<'_, 's> {
    pub fn into_footprint(mut self) -> Footprint<'s> {
        self.add_orders();
        for module in self.order.clone() {
            if self.state(module).reflected || self.state(module).whole {
                let exporters = self.world.star_sources(module);
                self.result.open.extend(exporters.into_iter().map(|from| self.world.modules[from].path.to_string()));
            }
            if self.world.modules[module].is_file {
                let entries = self.entries(module);
                self.result.files.entry(self.world.modules[module].path.to_string()).or_default().extend(entries);
            }
        }
        self.result.files.values_mut().for_each(merge);
        self.result
    }

    fn entries(&mut self, module: ModuleId) -> Vec<Entry<'s>> {
        let summary = self.world.summary(module);
        let state = self.loaded[module].take().unwrap_or_default();
        let mut entries = Vec::new();
        let mut reads_annotations = false;
        for ((at, item), &marks) in
            summary.numbered().zip(&state.marks).filter(|(_, marks)| marks.intersects(Marks::NAMED | Marks::DOC))
        {
            let why = match marks {
                _ if marks.contains(Marks::RAN) => Why::Ran,
                _ if marks.contains(Marks::DEEP) => Why::Consumed(self.readers[&At(module, at)]),
                _ if state.whole => Why::Whole,
                _ if marks.contains(Marks::EFFECT) => Why::Effect,
                _ if state.reflected && item.parent.is_none() => Why::Reflected,
                _ => Why::Mentioned,
            };
            item_entries(item, marks, why, &mut entries);
            let is_field = matches!(item.kind, Kind::Statement { annotated: true, .. })
                && item.parent.is_some_and(|class| !summary.item(class).header.is_empty());
            reads_annotations |= is_field || marks.contains(Marks::SIGNATURE);
        }
        let mut extra = |name, hash, why| entries.push(Entry { unit: MODULE, name: Some(name), hash, why });
        if state.doc {
            extra("its docstring", summary.doc, Why::Reflected);
        }
        if reads_annotations && summary.lazy_annotations {
            extra("annotations", Hash(1), Why::Effect);
        }
        // They were found in an order that turns on what else the run did.
        let mut unordered = state.extra;
        unordered.sort_unstable_by_key(|entry| entry.hash);
        entries.extend(unordered);
        entries
    }
}

fn item_entries<'s>(item: &'s Item, marks: Marks, why: Why<'s>, entries: &mut Vec<Entry<'s>>) {
    let mut add = |unit, name, hash, why| entries.push(Entry { unit, name, hash, why });
    let unit = item.label.as_str();
    let doc = match &item.kind {
        Kind::Function(function) if marks.contains(Marks::RAN) => {
            add(unit, None, function.unit, why);
            if item.guard.is_some() {
                add(unit, Some("the branch that defines it"), item.hash, Why::Order);
            }
            function.doc
        }
        Kind::Function(function) => {
            let held = [(Marks::WHOLE, function.unit), (Marks::SIGNATURE, function.signature)];
            add(
                unit,
                None,
                held.into_iter().filter(|(mark, _)| marks.contains(*mark)).map(|(_, hash)| hash).fold(item.hash, mix),
                why,
            );
            function.doc
        }
        Kind::Class(class) => {
            add(unit, None, mix(item.hash, class.unit), why);
            class.doc
        }
        // The class's own hash covers the statements in its body, and a binding's hash covers its imports.
        _ if item.parent.is_some() => return,
        Kind::Import(_) => return,
        Kind::Statement { .. } | Kind::Guard { .. } => return add(MODULE, Some(unit), item.hash, why),
    };
    if let Some(function) = item.function().filter(|_| marks.contains(Marks::TEXT)) {
        add(unit, Some("its text"), function.text, Why::Consumed(crate::known::SOURCE));
    }
    if marks.contains(Marks::DOC) {
        add(unit, Some("its docstring"), doc, Why::Reflected);
    }
}

/// Joins the entries that share a name, in their order.
fn merge(entries: &mut Vec<Entry>) {
    entries.sort_by_cached_key(Entry::key_hash);
    entries.dedup_by(|later, first| {
        let same = (later.unit, later.name) == (first.unit, first.name);
        // Each definition of a unit that ran carries the hash of them all.
        if same && first.why != Why::Ran {
            (first.hash, first.why) = (mix(first.hash, later.hash), first.why.min(later.why));
        }
        same
    });
}
