//! Used classes: the header, attributes and method names of a class. A private method counts once it is mentioned.

use unstale_syntax::summary::{Flags, Item, Kind, Root, Sym, Use};

use crate::bindings::Target;
use crate::known;
use crate::run::{Marks, Run};
use crate::world::At;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    All,
    /// A library's base class may collect marked methods, such as validators.
    Decorated,
    /// Only where an attribute takes a method's name.
    Clashing,
}

impl Run<'_, '_> {
    pub fn use_class(&mut self, class: At) {
        self.classes.push(class);
        let summary = self.world.summary(class.0);
        let read = summary.members(class.1).flat_map(|(_, it)| it.evaluated()).flat_map(|code| &code.mentions);
        let read = Vec::from_iter(read.map(|it| it.root));
        for (at, member) in summary.members(class.1) {
            let at = At(class.0, at);
            if is_private(member) && !read.contains(&Root::Global(member.binds[0])) {
                self.unmentioned.push(at)
            } else {
                self.name(at, None)
            }
        }
    }

    pub fn private_methods(&mut self) {
        if !self.unmentioned.is_empty() {
            self.spread_reflection();
        }
        let mut last_class = None;
        for at in std::mem::take(&mut self.unmentioned) {
            let method = self.world.item(at);
            let class = At(at.0, method.parent.unwrap_or_default());
            let all_count = match last_class {
                Some((known, all_count)) if known == class => all_count,
                _ => self.every_name_counts(class),
            };
            last_class = Some((class, all_count));
            if all_count || self.is_mentioned(method) { self.name(at, None) } else { self.unmentioned.push(at) }
        }
    }

    fn is_mentioned(&self, method: &Item) -> bool {
        let name = method.name();
        // `getattr(node, "_visit_" + kind)`, with the name built somewhere else.
        let mut prefixes = name.match_indices('_').filter(|(at, _)| *at > 1).map(|(at, _)| Sym::of(&name[..=at]));
        let mangled = || {
            Sym::of(&format!(
                "_{}",
                method.label.rsplit('.').take(2).collect::<Vec<_>>().into_iter().rev().collect::<String>()
            ))
        };
        let is_known = |name: &Sym| self.attributes.contains(name) || self.words.contains(name);
        is_known(&method.binds[0])
            || prefixes.any(|prefix| self.words.contains(&prefix))
            || name.starts_with("__") && is_known(&mangled())
    }

    fn every_name_counts(&mut self, class: At) -> bool {
        let builds_names = self.builds_names || self.flags.contains(Flags::REFLECTS | Flags::BUILDS_PRIVATE);
        if builds_names || self.flags.contains(Flags::LISTS_CLASS) || self.marks(class).contains(Marks::HOOKED) {
            return true;
        }
        // A library calls private hooks of classes that it decorated.
        let decorators = self.world.item(class).decorators();
        self.world.any_target(class.0, decorators, |target, _| target.is_foreign())
    }

    /// A metaclass is handed the class's names, in their order.
    fn has_metaclass(&mut self, class: At) -> bool {
        let named = self.world.item(class).header.get().mentions.iter().filter(|it| it.usage == Use::Metaclass);
        self.world.any_target(class.0, named, |target, _| !target.is_standard())
    }

    /// The members whose order can show.
    pub fn ordered_members(&mut self, class: At) -> Order {
        let (lineage, others) = self.world.lineage(class);
        let is_listed = lineage.iter().any(|&it| self.marks(it).contains(Marks::LISTED) || self.has_metaclass(it));
        match () {
            _ if is_listed || self.flags.contains(Flags::LISTS_CLASS) => Order::All,
            _ if others.iter().any(Target::is_foreign) => Order::Decorated,
            _ => Order::Clashing,
        }
    }

    /// What reflection, or a library's base class, looks up on an instance may be found in any of its classes.
    fn spread_reflection(&mut self) {
        for class in self.classes.clone() {
            let (lineage, others) = self.world.lineage(class);
            if !others.iter().all(is_plain)
                || lineage
                    .iter()
                    .any(|&ancestor| self.marks(ancestor).contains(Marks::REFLECTED) || self.has_metaclass(ancestor))
            {
                lineage.iter().for_each(|&ancestor| _ = self.mark(ancestor, Marks::HOOKED));
            }
        }
    }

    /// Code that asks a class for its subclasses uses all of them.
    pub fn subclasses(&mut self) {
        if !self.attributes.contains(&Sym::known("__subclasses__")) {
            return;
        }
        for module in self.order.clone() {
            for (at, item) in self.world.summary(module).numbered() {
                if matches!(item.kind, Kind::Class(_)) && self.world.is_live(module, item) {
                    let (lineage, others) = self.world.lineage(At(module, at));
                    if !others.is_empty() || lineage[1..].iter().any(|&base| self.marks(base).contains(Marks::NAMED)) {
                        self.name_with_its_binding(At(module, at));
                    }
                }
            }
        }
    }
}

/// `_helper`, but not `__len__`, `_missing_` or an abstract method.
fn is_private(member: &Item) -> bool {
    member.function().is_some()
        && member.name().starts_with('_')
        && !member.name().ends_with('_')
        && !member.header.get().names(Sym::known("abstractmethod"))
}

fn is_plain(base: &Target) -> bool {
    matches!(base, Target::Outside { top, last, .. } if known::is_plain_base(*top, *last))
}
