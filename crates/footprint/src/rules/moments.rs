//! Effects, in part: the moment of an import, where it can matter. `from config import K` copies what `K` is then, a
//! package reads the environment as it loads, and a module is found on the path as it is then.

use rustc_hash::FxHashSet;
use unstale_syntax::Hash;
use unstale_syntax::summary::{Import, Kind, Mention, Root, Sym, Use};

use crate::bindings::Target;
use crate::run::Run;
use crate::world::{At, End, Link, ModuleId, top};
use crate::{Why, finder, mix, text_hash};

const SYS: Sym = Sym::known("sys");
const PATH: Sym = Sym::known("path");
const ENVIRON: Sym = Sym::known("environ");

#[derive(Default)]
pub(crate) struct Moments {
    /// The names that code assigns from outside, and the modules in which it may assign any.
    pub names: FxHashSet<Sym>,
    modules: FxHashSet<ModuleId>,
    /// What has been imported so far: installed packages, and top-level modules that are not beside the script.
    packages: FxHashSet<Hash>,
    distant: FxHashSet<Hash>,
}

fn changes_environment(it: &Mention) -> bool {
    let is_named = it.root == Root::Global(ENVIRON) || it.path.contains(&ENVIRON);
    let changers = [Sym::known("setdefault"), Sym::known("update")];
    is_named && (it.usage == Use::Test || it.last_name().is_some_and(|name| changers.contains(&name)))
}

fn changes_path(it: &Mention) -> bool {
    let adds = |name| [Sym::known("insert"), Sym::known("append")].contains(name);
    it.root == Root::Global(SYS) && it.path.first() == Some(&PATH) && it.usage != Use::Read
        || it.root == Root::Global(PATH) && it.path.first().is_some_and(adds)
        || it.last_name() == Some(Sym::known("addsitedir"))
}

fn unordered(hashes: impl Iterator<Item = Hash>) -> Hash {
    Hash(hashes.fold(0, |sum, hash| hash.0.wrapping_add(sum)))
}

impl Run<'_, '_> {
    pub fn assigned(&mut self, module: ModuleId, mention: &Mention) {
        if matches!(mention.root, Root::Own | Root::Super) {
            return;
        }
        self.moments.names.extend(mention.last_name());
        for (target, path) in self.world.resolve(module, mention) {
            if let (Target::Module(whole), []) = (target, path) {
                self.moments.modules.insert(whole);
            }
        }
    }

    pub fn importing(&mut self, import: &Import, link: &Link) {
        let name = top(&import.module);
        match (link.chain.first(), &link.end) {
            _ if import.level > 0 => {}
            (Some(&first), _) if !self.is_loaded(first) && self.world.modules[first].is_file => {
                let folder =
                    |module: ModuleId| finder::parent(self.world.modules[module].path.trim_end_matches("/__init__.py"));
                if self.order.first().is_some_and(|&script| folder(script) != folder(first)) {
                    self.moments.distant.insert(self.world.modules[first].path_hash);
                }
            }
            (_, End::Outside { standard: false, .. }) if self.seen.loaded.contains(&name) => {
                self.moments.packages.insert(text_hash(name));
            }
            _ => {}
        }
    }

    /// For an effect that changes what later imports do.
    pub fn imports_before(&mut self, effect: At) {
        let header = self.world.item(effect).header.get();
        let mut codes = vec![header];
        for call in header.mentions.iter().filter(|it| it.usage == Use::Call) {
            for (target, _) in self.world.resolve(effect.0, call) {
                if let Target::Definition(at) = target
                    && self.has_run(at)
                {
                    codes.extend(self.world.item(at).function().map(|it| it.body.get()));
                }
            }
        }
        let mentions = || codes.iter().flat_map(|code| &code.mentions);
        if mentions().any(changes_environment) && !self.moments.packages.is_empty() {
            let hash = unordered(self.moments.packages.iter().copied());
            self.extra(effect.0, "the order of imports and environment variables", hash, Why::Order);
        }
        if mentions().any(changes_path) && !self.moments.distant.is_empty() {
            let hash = unordered(self.moments.distant.iter().copied());
            self.extra(effect.0, "the order of imports and sys.path", hash, Why::Order);
        }
    }

    /// An imported name that is also assigned depends on its route, and on when each import along that ran.
    pub fn copies(&mut self) {
        for (module, name) in FxHashSet::from_iter(self.demanded.iter().map(|&(module, name, _)| (module, name))) {
            let binding = self.world.binding(module, name);
            // Code that is handed a module, or its dictionary, may assign any of its variables.
            let is_variable = binding.targets.iter().any(|it| matches!(it, Target::Variable(..)));
            let is_handed_on = |at: ModuleId| self.loaded.get(at).and_then(Option::as_ref).is_some_and(|it| it.listed);
            let is_assigned = |&(at, name): &(ModuleId, Sym)| {
                self.moments.names.contains(&name)
                    || self.moments.modules.contains(&at)
                    || is_variable && is_handed_on(at)
            };
            let is_module = binding.targets.iter().all(|it| matches!(it, Target::Module(_)));
            if binding.import.is_some() && !is_module && binding.seen.iter().any(is_assigned) {
                let hops = Vec::from_iter(binding.seen.iter().map(|&(at, name)| self.moment_of(at, name)));
                self.extra(module, "the order of imports and assignments", Hash::chain(hops), Why::Order);
            }
        }
    }

    fn moment_of(&mut self, module: ModuleId, name: Sym) -> Hash {
        let (summary, place) = (self.world.summary(module), self.world.modules[module].path_hash);
        let Some(state) = self.loaded.get(module).and_then(Option::as_ref) else { return place };
        let binders = summary.binders(name).chain(summary.stars.iter().copied());
        let imports = binders.filter(|&at| matches!(summary.item(at).kind, Kind::Import(_)));
        imports.fold(place, |hash, at| mix(hash, Hash(state.clock[at as usize].into())))
    }
}
