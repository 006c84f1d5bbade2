//! What the source of the functions that ran says of them: the names that they use, and whether they keep state.

use unstale_syntax::summary::{Flags, Root, Summary, Sym};
use unstale_trace::{Function, Seen};

use super::carried::Mentions;

use super::build::Builder;

impl Builder<'_> {
    fn summary(&self, loaded: &Seen, function: &Function) -> Option<&Summary> {
        let module = loaded.loads(&function.file).next()?;
        self.memory.parsed.of_snapshot(self.project, &module.into())
    }

    fn bodies(
        &self,
        loaded: &Seen,
        function: &Function,
    ) -> Vec<(&unstale_syntax::summary::Item, &unstale_syntax::summary::Function)> {
        let Some(summary) = self.summary(loaded, function) else { return Vec::new() };
        let unit = summary.unit_of(&function.qualified, function.line).ok().flatten().unwrap_or_default();
        summary
            .definitions(unit)
            .into_iter()
            .map(|at| summary.item(at))
            .filter_map(|item| Some((item, item.function()?)))
            .collect()
    }

    pub fn mentions(&self, loaded: &Seen, functions: &mut dyn Iterator<Item = &Function>) -> Mentions {
        let mut found = Mentions::default();
        for function in functions {
            let in_file = |name| (function.file.clone(), name);
            found.own.extend(function.qualified.split('.').map(Sym::of).map(in_file));
            for code in
                self.bodies(loaded, function).iter().flat_map(|(item, it)| item.evaluated().chain([it.body.get()]))
            {
                let globals = code
                    .mentions
                    .iter()
                    .filter_map(|it| if let Root::Global(name) = it.root { Some(name) } else { None });
                found.own.extend(globals.chain(code.words.iter().copied()).map(in_file));
                found.foreign.extend(&code.attributes);
                found.foreign.extend(code.imports.iter().filter_map(|import| import.member.as_deref().map(Sym::of)));
                found.stateful.extend(code.flags.contains(Flags::KEEPS_STATE).then(|| function.file.clone()));
            }
        }
        found
    }

    pub fn is_cached(&self, loaded: &Seen, function: &Function) -> bool {
        self.bodies(loaded, function).iter().any(|(_, it)| it.cached)
    }

    /// A worker's memory cannot be looked at from here, so its past counts if any of that code can keep state.
    pub fn add_worker_state(&self, loaded: &Seen, seen: &mut Seen, pooled: &Seen) {
        let keeps_state = |function| {
            self.bodies(loaded, function)
                .iter()
                .any(|(_, it)| it.cached || it.body.get().flags.contains(Flags::KEEPS_STATE))
        };
        if pooled.code.iter().any(|(function, _)| keeps_state(function)) {
            seen.inherit(pooled);
        }
    }
}
