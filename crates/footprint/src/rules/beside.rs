//! Carried, in part: an earlier run had this one's data and left it alone. An edit could make it change that data, so
//! what its functions change in place counts.

use rustc_hash::FxHashSet;
use unstale_syntax::Hash;
use unstale_syntax::summary::Use;

use crate::bindings::Target;
use crate::run::{Marks, Run};
use crate::world::At;
use crate::{Entry, Why};

impl Run<'_, '_> {
    pub fn earlier_functions(&mut self) {
        let mut pending = Vec::new();
        for (module, file) in self.order.iter().filter_map(|module| Some((*module, *self.observed.get(module)?))) {
            let summary = self.world.summary(module);
            pending.extend(file.beside.iter().flat_map(|unit| summary.definitions(unit)).map(|at| At(module, at)));
        }
        let mut done = FxHashSet::default();
        while let Some(at) = pending.pop() {
            let item = self.world.item(at);
            let is_new = self.is_loaded(at.0) && !self.marks(at).contains(Marks::RAN) && done.insert(at);
            let Some(function) = item.function().filter(|_| is_new) else { continue };
            if function.in_place != Hash::default() {
                let name = Some("what it changes in place");
                self.state(at.0).extra.push(Entry {
                    unit: &item.label,
                    name,
                    hash: function.in_place,
                    why: Why::Beside,
                });
            }
            for call in function.body.get().mentions.iter().filter(|it| it.usage == Use::Call) {
                let callees = self.world.resolve(at.0, call).into_iter();
                pending.extend(
                    callees.filter_map(|(it, _)| if let Target::Definition(at) = it { Some(at) } else { None }),
                );
            }
        }
    }
}
