//! Executed: every function that started or resumed; and all of a file in which starts were not observed.

use unstale_syntax::summary::Kind;

use crate::run::{Marks, Run};
use crate::world::{At, ModuleId};

impl Run<'_, '_> {
    /// Copies the observations of a module's file onto its items.
    pub fn observe(&mut self, module: ModuleId) {
        let path = self.world.modules[module].path.clone();
        // A script that is also imported runs twice, as two modules.
        let script = || self.seen.files.iter().find(|file| file.main && *file.path == *path);
        let Some(file) = self.observed.get(&module).copied().or_else(script) else { return };
        self.observed.insert(module, file);
        let summary = self.world.summary(module);
        for (units, marks) in [(&file.ran, Marks::RAN), (&file.inspected, Marks::WAS_INSPECTED)] {
            units.iter().flat_map(|unit| summary.definitions(unit)).for_each(|at| _ = self.mark(At(module, at), marks));
        }
        for &(unit, reader) in &file.read {
            for at in summary.definitions(unit) {
                self.mark(At(module, at), Marks::WAS_READ);
                self.readers.insert(At(module, at), reader);
            }
        }
    }

    pub fn executed(&mut self, module: ModuleId) {
        let Some(file) = self.observed.get(&module).copied() else { return };
        if file.fetched {
            self.reflect_module(module, true);
        }
        self.state(module).whole = file.whole;
        for (at, item) in self.world.summary(module).numbered() {
            let at = At(module, at);
            let ran = self.marks(at).contains(Marks::RAN);
            if !(ran || file.whole && self.world.is_live(module, item)) {
                continue;
            }
            if let Kind::Function(function) = &item.kind {
                self.mark(at, if ran { Marks::RAN } else { Marks::WHOLE });
                self.pending.extend([&function.body, &function.defaults].map(|code| (at, code.get(), None)));
            }
            self.name_with_its_binding(at);
        }
        for (at, item) in self.world.summary(module).numbered().filter(|_| !file.changed.is_empty()) {
            if file.changed.contains(&&*item.label) && self.world.is_live(module, item) {
                self.name(At(module, at), Some(""));
            }
        }
    }
}
