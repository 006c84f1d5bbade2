//! One file a rule. Each marks items and queues code; `apply_rules` goes round until nothing is new.
//!
//! The Carried rule acts before these: it decides which observations a run inherits.

mod beside;
mod classes;
mod consumed;
mod effects;
mod executed;
mod moments;
mod reflected;
mod resolved;

pub(crate) use classes::Order;
pub(crate) use moments::Moments;

use crate::run::Run;

impl Run<'_, '_> {
    pub fn apply_rules(&mut self) {
        let mut entered = 0;
        loop {
            while let Some(&module) = self.order.get(entered) {
                entered += 1;
                self.executed(module);
                self.module_hooks(module);
            }
            while let Some((owner, code, reader)) = self.pending.pop() {
                self.follow(owner, code, reader);
            }
            let before = self.progress();
            self.words_name_globals();
            self.unnamed_modules();
            self.subclasses();
            self.private_methods();
            self.consumed_methods();
            if self.pending.is_empty()
                && entered == self.order.len()
                && self.progress() == before
                && !self.unnamed_definitions()
            {
                self.copies();
                return self.earlier_functions();
            }
        }
    }

    fn progress(&self) -> [usize; 3] {
        [self.demanded.len(), self.classes.len(), self.order.len()]
    }
}
