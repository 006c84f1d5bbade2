//! The state of one footprint while it is being worked out.

use bitflags::bitflags;
use rustc_hash::{FxHashMap, FxHashSet};
use unstale_syntax::summary::{Code, Flags, Sym};

use crate::rules::Moments;
use crate::world::{At, ModuleId, World};
use crate::{Entry, Footprint, Observations, Why};

bitflags! {
    /// What the footprint holds of one item.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub(crate) struct Marks: u16 {
        /// The statement, or a definition's name and decorators.
        const NAMED = 1;
        const EFFECT = 1 << 1;
        const RAN = 1 << 2;
        /// The whole function, although it may not have started.
        const WHOLE = 1 << 3;
        /// All that it reaches statically.
        const DEEP = 1 << 4;
        const SIGNATURE = 1 << 5;
        const DOC = 1 << 6;
        /// A class that is listed, or read by a computed name.
        const REFLECTED = 1 << 7;
        /// A class whose members are seen in their order.
        const LISTED = 1 << 13;
        /// The function's text, comments and all.
        const TEXT = 1 << 14;
        /// A class whose private method names all count.
        const HOOKED = 1 << 12;
        /// Observations that count once the item is named.
        const WAS_READ = 1 << 8;
        const WAS_INSPECTED = 1 << 9;
        /// An import that some mention went through.
        const ROUTE = 1 << 10;
        /// Already followed for names that it needs at import time.
        const CALLED_EARLY = 1 << 11;
        /// Its name has been found among the words.
        const HEARD = 1 << 15;
    }
}

#[derive(Default)]
pub(crate) struct Loaded<'s> {
    pub marks: Vec<Marks>,
    /// For each item, how many effects came before it in the whole process.
    pub clock: Vec<u32>,
    /// The item being run; past the end once the module has loaded.
    pub cursor: u32,
    /// An import statement accounts for its being loaded.
    pub explained: bool,
    pub whole: bool,
    pub reflected: bool,
    /// Its names are seen in their order.
    pub listed: bool,
    /// So is the order of its imports.
    pub enumerated: bool,
    /// The module object was handed on, so any attribute name may be one of its names.
    pub open: bool,
    pub doc: bool,
    /// Entries that belong to no single item.
    pub extra: Vec<Entry<'s>>,
}

pub(crate) struct Run<'w, 's> {
    pub world: &'w mut World<'s>,
    pub seen: &'w Observations<'s>,
    pub loaded: Vec<Option<Loaded<'s>>>,
    pub order: Vec<ModuleId>,
    /// Observations by module, to apply when it is loaded.
    pub observed: FxHashMap<ModuleId, &'w crate::Observed<'s>>,
    pub effects: Vec<At>,
    /// Code whose mentions are yet to be followed, and the reader if they are followed into bodies.
    pub pending: Vec<(At, &'s Code, Option<&'s str>)>,
    pub demanded: FxHashSet<(ModuleId, Sym, bool)>,
    pub words: FxHashSet<Sym>,
    pub attributes: FxHashSet<Sym>,
    pub followed: Vec<(At, &'s Code)>,
    /// Some module imports the script, as `__main__`.
    pub imports_main: bool,
    /// The attribute names of consumed code, each with its reader.
    pub deep_attributes: FxHashMap<Sym, &'s str>,
    pub readers: FxHashMap<At, &'s str>,
    pub flags: Flags,
    /// Some code builds a name and looks it up on an object that could be anything.
    pub builds_names: bool,
    /// Some code lists, or computes a name in, a module that could be any.
    pub reflects_any_module: bool,
    pub classes: Vec<At>,
    /// Private methods of used classes that nothing has mentioned so far.
    pub unmentioned: Vec<At>,
    pub moments: Moments,
    /// How many of the imports that are under way are allowed to fail.
    pub optional: u32,
    pub result: Footprint<'s>,
}

impl<'s> World<'s> {
    /// The set of named hashes that a run with these observations depends on.
    pub fn footprint(&mut self, seen: &Observations<'s>) -> Footprint<'s> {
        let observed = seen.files.iter().map(|file| (self.file(file.path, file.main), file)).collect();
        let mut run = Run {
            world: self,
            seen,
            loaded: Vec::new(),
            order: Vec::new(),
            observed,
            effects: Vec::new(),
            pending: Vec::new(),
            demanded: FxHashSet::default(),
            words: seen.words.iter().map(|word| Sym::of(word)).collect(),
            attributes: FxHashSet::default(),
            followed: Vec::new(),
            imports_main: false,
            deep_attributes: FxHashMap::default(),
            readers: FxHashMap::default(),
            flags: Flags::empty(),
            builds_names: false,
            reflects_any_module: false,
            classes: Vec::new(),
            unmentioned: Vec::new(),
            moments: Moments::default(),
            optional: 0,
            result: Footprint::default(),
        };
        run.load_roots();
        run.apply_rules();
        run.into_footprint()
    }
}

impl<'s> Run<'_, 's> {
    pub fn is_loaded(&self, module: ModuleId) -> bool {
        self.loaded.get(module).is_some_and(Option::is_some)
    }

    pub fn state(&mut self, module: ModuleId) -> &mut Loaded<'s> {
        if !self.is_loaded(module) {
            self.load(module);
        }
        self.loaded[module].get_or_insert_default()
    }

    pub fn marks(&mut self, At(module, at): At) -> Marks {
        self.state(module).marks[at as usize]
    }

    /// Unlike `marks`, it loads nothing.
    pub fn has_run(&mut self, function: At) -> bool {
        self.is_loaded(function.0) && self.marks(function).contains(Marks::RAN)
    }

    /// Whether any of the marks is new.
    pub fn mark(&mut self, At(module, at): At, marks: Marks) -> bool {
        let known = &mut self.state(module).marks[at as usize];
        let new = !known.contains(marks);
        *known |= marks;
        new
    }

    pub fn extra(&mut self, module: ModuleId, name: &'s str, hash: unstale_syntax::Hash, why: Why<'s>) {
        self.state(module).extra.push(Entry { unit: crate::MODULE, name: Some(name), hash, why });
    }
}
