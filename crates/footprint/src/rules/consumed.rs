//! Consumed: a function whose code was read, or that is called through a cache, with all that it reaches statically.

use unstale_syntax::summary::{Kind, Sym};

use crate::bindings::Target;
use crate::known::{CACHE, SOURCE};
use crate::run::{Marks, Run};
use crate::world::At;

impl<'s> Run<'_, 's> {
    /// A compiler reads every function that it decorates, so a read counts only once something names the function.
    pub fn function_named(&mut self, at: At) {
        let marks = self.marks(at);
        if marks.contains(Marks::WAS_INSPECTED) || marks.contains(Marks::EFFECT) && self.world.acts_on_signature(at) {
            self.signature(at);
        }
        if marks.contains(Marks::WAS_READ) {
            self.consume(at, self.readers[&at]);
            if self.readers[&at] == SOURCE {
                self.mark(at, Marks::TEXT);
            }
        } else if self.has_lasting_cache(at) {
            self.consume(at, CACHE);
        }
    }

    /// A library's cache may outlive the process. The standard library's never does, and the project's own is a file.
    fn has_lasting_cache(&mut self, at: At) -> bool {
        let item = self.world.item(at);
        if item.parent.is_some() || !item.function().is_some_and(|function| function.cached) {
            return false;
        }
        let decorators: Vec<_> = item.decorators().flat_map(|it| self.world.resolve(at.0, it)).collect();
        decorators.into_iter().any(|decorator| match decorator {
            (Target::Variable(home, Some(statement)), []) => {
                let made_of = self.world.item(At(home, statement)).header.get().mentions.iter();
                self.world.any_target(home, made_of, |target, path| match target {
                    Target::Variable(..) => !path.is_empty(),
                    _ => target.is_foreign(),
                })
            }
            (target, _) => target.is_foreign(),
        })
    }

    pub fn signature(&mut self, at: At) {
        if let Some(function) = self.world.item(at).function()
            && self.mark(at, Marks::SIGNATURE)
        {
            self.pending.extend([&function.defaults, &function.annotations].map(|code| (at, code.get(), None)));
        }
    }

    pub fn consume(&mut self, at: At, reader: &'s str) {
        if !self.mark(at, Marks::DEEP) {
            return;
        }
        self.readers.entry(at).or_insert(reader);
        let item = self.world.item(at);
        self.pending.extend(item.evaluated().map(|code| (at, code, Some(reader))));
        match &item.kind {
            Kind::Function(function) => {
                self.mark(at, Marks::WHOLE);
                self.pending.push((at, function.body.get(), Some(reader)));
            }
            // Its special methods are called with no mention.
            Kind::Class(_) => {
                let members = self.world.summary(at.0).members(at.1);
                for (member, _) in members.filter(|(_, it)| it.function().is_none() || it.name().ends_with("__")) {
                    self.name(At(at.0, member), Some(reader));
                }
            }
            _ => {}
        }
    }

    /// Consumed code may call any method whose name it mentions.
    pub fn consumed_methods(&mut self) {
        if self.deep_attributes.is_empty() {
            return;
        }
        for class in self.classes.clone() {
            for (at, member) in self.world.summary(class.0).members(class.1) {
                let reader = member.binds.iter().find_map(|name: &Sym| self.deep_attributes.get(name));
                if let Some(&reader) = reader {
                    self.name(At(class.0, at), Some(reader));
                }
            }
        }
    }
}
