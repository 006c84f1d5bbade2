//! Effects: every import-time statement or header that has one. `entries` adds their order.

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
        }
    }
}
