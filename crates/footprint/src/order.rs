//! The entries for the order of things: of effects, of what can feel them, and of a class's members.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unstale_syntax::Hash;
use unstale_syntax::summary::{Code, Item, Kind, Mention, Root, Summary, Sym, Use};

use crate::bindings::Target;
use crate::rules::Order;
use crate::run::{Marks, Run};
use crate::world::{At, End, ModuleId};
use crate::{Entry, Why, mix};

/// How far a statement's value can turn on when it runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timing {
    Never,
    InModule,
    InProcess,
}

impl<'s> Run<'_, 's> {
    pub fn add_orders(&mut self) {
        let mut timeline = Hash::default();
        for at in self.effects.clone() {
            timeline = mix(timeline, self.world.modules[at.0].path_hash);
        }
        let mut late = 0_u64;
        for module in self.order.clone() {
            late = late.wrapping_add(self.order_within(module, &mut timeline));
            self.order_of_members(module);
        }
        if let Some(&first) = self.order.first().filter(|_| self.order.len() > 1) {
            self.extra(first, "the order of imports", mix(timeline, Hash(late)), Why::Order);
        }
    }

    fn order_of_members(&mut self, module: ModuleId) {
        let summary = self.world.summary(module);
        for (at, _) in summary.numbered().filter(|(_, item)| matches!(item.kind, Kind::Class(_))) {
            if self.marks(At(module, at)).contains(Marks::NAMED) {
                let entry = member_order(summary, at, self.ordered_members(At(module, at)));
                self.state(module).extra.extend(entry.into_iter().chain(captures(summary, at)));
            }
        }
    }

    /// Adds the order of a module's effects and of what can feel them. Returns the part that other modules can move,
    /// and adds to `timeline` the classes whose order can show.
    fn order_within(&mut self, module: ModuleId, timeline: &mut Hash) -> u64 {
        let summary = self.world.summary(module);
        let (listed, lists_classes) =
            (self.state(module).listed, self.attributes.contains(&Sym::known("__subclasses__")));
        let (mut sequence, mut placed, mut late) = (Hash::default(), 0_u64, 0_u64);
        for (at, item) in summary.numbered() {
            let marks = self.marks(At(module, at));
            if !marks.intersects(Marks::NAMED | Marks::ROUTE) {
                continue;
            }
            let identity = item.binds.iter().fold(item.hash, |hash, name| mix(hash, Hash(name.0.into())));
            let top = item.parent.is_none() && !matches!(item.kind, Kind::Import(_));
            let rebinds = top && item.binds.iter().any(|&name| summary.binders(name).next() != Some(at));
            if self.state(module).enumerated && !top && item.parent.is_none() {
                sequence = mix(sequence, identity);
            }
            let is_later = |it: &Mention| matches!(it.root, Root::Global(name) if it.depth == 0 && summary.binders(name).next() > Some(at));
            if top && item.header.get().mentions.iter().any(is_later) {
                self.extra(module, "the order of a use and a definition", identity, Why::Order);
            }
            if lists_classes && matches!(item.kind, Kind::Class(_)) {
                *timeline = mix(*timeline, identity);
            }
            if marks.contains(Marks::EFFECT)
                || rebinds
                || listed && top
                || lists_classes && matches!(item.kind, Kind::Class(_))
            {
                sequence = mix(sequence, identity);
                continue;
            }
            let timing = self.timing(At(module, at), item);
            if timing >= Timing::InModule && sequence != Hash::default() {
                placed = placed.wrapping_add(mix(sequence, identity).0);
            }
            let clock = self.state(module).clock[at as usize];
            if timing == Timing::InProcess && clock > 0 {
                late = late.wrapping_add(mix(Hash(clock.into()), identity).0);
            }
        }
        if sequence != Hash::default() {
            self.extra(module, "the order of statements", mix(sequence, Hash(placed)), Why::Order);
        }
        late
    }

    fn timing(&mut self, at: At, item: &'s Item) -> Timing {
        if let Kind::Import(import) = &item.kind {
            let copies_variable = item.binds.first().is_some_and(|&name| {
                self.world.binding(at.0, name).targets.iter().any(|target| matches!(target, Target::Variable(..)))
            });
            // As with `os.environ[...] = ...` above `import numpy`.
            let installed = matches!(self.world.link(at.0, import).end, End::Outside { standard: false, .. });
            return if copies_variable || installed { Timing::InModule } else { Timing::Never };
        }
        let defaults_count = self.marks(at).intersects(Marks::RAN | Marks::WHOLE | Marks::SIGNATURE);
        let defaults = item.function().filter(|_| defaults_count).map(|function| &function.defaults);
        let evaluated = [&item.header].into_iter().chain(defaults).filter(|code| !code.is_empty());
        evaluated.map(|code| self.timing_of(at, code.get())).max().unwrap_or(Timing::Never)
    }

    /// Whether code reads something that any module can have changed by then.
    fn reads_settings(&self, code: &Code) -> bool {
        const SHARED: [Sym; 3] = [Sym::known("environ"), Sym::known("getenv"), Sym::known("Decimal")];
        const FOLDER: [Sym; 5] = [
            Sym::known("cwd"),
            Sym::known("abspath"),
            Sym::known("absolute"),
            Sym::known("realpath"),
            Sym::known("resolve"),
        ];
        let mut read = code.mentions.iter().filter(|it| it.depth == 0 && !matches!(it.root, Root::Own | Root::Super));
        SHARED.iter().any(|&name| code.names(name))
            || self.attributes.contains(&Sym::known("chdir")) && FOLDER.iter().any(|&name| code.names(name))
            || read
                .any(|it| it.path.iter().copied().chain(it.last_name()).any(|name| self.moments.names.contains(&name)))
    }

    fn body_reads_settings(&mut self, callee: At) -> bool {
        let item = self.world.item(callee);
        match &item.kind {
            Kind::Function(it) => self.has_run(callee) && self.reads_settings(it.body.get()),
            Kind::Class(_) => {
                self.world.summary(callee.0).members(callee.1).any(|(at, _)| self.body_reads_settings(At(callee.0, at)))
            }
            _ => self.reads_settings(item.header.get()),
        }
    }

    fn timing_of(&mut self, at: At, code: &Code) -> Timing {
        let mut timing = if self.reads_settings(code) { Timing::InProcess } else { Timing::Never };
        for mention in code.mentions.iter().filter(|mention| mention.depth == 0) {
            let rebound =
                matches!(mention.root, Root::Global(name) if self.world.summary(at.0).binders(name).nth(1).is_some());
            for (target, path) in self.world.resolve(at.0, mention) {
                let this = match target {
                    Target::Variable(home, _) if home != at.0 => Timing::InProcess,
                    Target::Definition(callee) if mention.usage == Use::Call && self.body_reads_settings(callee) => {
                        Timing::InProcess
                    }
                    Target::Definition(_) if mention.usage == Use::Call || !path.is_empty() => Timing::InModule,
                    Target::Variable(..) => Timing::InModule,
                    _ if rebound => Timing::InModule,
                    _ => Timing::Never,
                };
                timing = timing.max(this);
            }
        }
        timing
    }
}

fn member_order(summary: &Summary, class: u32, order: Order) -> Option<Entry<'_>> {
    let attributes: Vec<Sym> =
        summary.members(class).filter(|(_, it)| !it.is_definition()).flat_map(|(_, it)| it.binds.clone()).collect();
    let shared = |name: &Sym| summary.members(class).any(|(_, it)| it.is_definition() && it.binds.contains(name));
    let listed = order == Order::All;
    let clashes: Vec<Sym> = if listed { Vec::new() } else { attributes.into_iter().filter(shared).collect() };
    let members = summary.members(class).filter(|(_, it)| {
        listed
            || order == Order::Decorated && it.is_definition() && it.decorators().any(is_marker)
            || it.binds.iter().any(|name| clashes.contains(name))
    });
    let hash = members.map(|(_, member)| member.hash).reduce(mix)?;
    Some(Entry { unit: &summary.item(class).label, name: Some("the order of its members"), hash, why: Why::Order })
}

/// A class body reads its own name only once that is bound. Usually it is bound once, and earlier.
fn captures(summary: &Summary, class: u32) -> Option<Entry<'_>> {
    let mut binders = FxHashMap::<Sym, SmallVec<[u32; 2]>>::default();
    for (at, member) in summary.members(class) {
        member.binds.iter().for_each(|&name| binders.entry(name).or_default().push(at));
    }
    let mut hash = 0_u64;
    for (at, member) in summary.members(class) {
        for mention in member.evaluated().flat_map(|code| &code.mentions).filter(|it| it.depth == 0) {
            let Root::Global(name) = mention.root else { continue };
            let Some(all) = binders.get(&name).filter(|_| !member.binds.contains(&name)) else { continue };
            let earlier = all.partition_point(|&binder| binder < at);
            if earlier < all.len() {
                hash = hash.wrapping_add(mix(member.hash, Hash(earlier as u64)).0);
            }
        }
    }
    let (unit, name) = (&*summary.item(class).label, Some("the order of a use and a definition"));
    (hash != 0).then_some(Entry { unit, name, hash: Hash(hash), why: Why::Order })
}

fn is_marker(decorator: &Mention) -> bool {
    const PLAIN: [Sym; 4] =
        [Sym::known("property"), Sym::known("setter"), Sym::known("staticmethod"), Sym::known("classmethod")];
    decorator.last_name().is_none_or(|name| !PLAIN.contains(&name))
}
