//! Effects: every import-time statement or header that has one. `order` adds their order.

use unstale_syntax::summary::Sym;

use crate::run::{Marks, Run};
use crate::world::At;

impl Run<'_, '_> {
    pub fn effect(&mut self, at: At) {
        if self.world.has_effect(at) {
            self.effects.push(at);
            self.imports_before(at);
            self.mark(at, Marks::EFFECT);
            // A definition may have been put in a registry, and can then be used with no mention.
            self.name_with_its_binding(at);
            // What is done to a copy later counts only as a binding of its name, and this one may be no real copy.
            let item = self.world.item(at);
            let copies = ["copy", "deepcopy"].into_iter().any(|it| item.header.get().names(Sym::of(it)));
            for &name in item.binds.iter().filter(|_| copies && item.parent.is_none()) {
                self.demand(at.0, name, None);
            }
        }
    }
}
