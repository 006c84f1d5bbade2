//! What a piece of code mentions and does.

use std::sync::{LazyLock, OnceLock};

use bitflags::bitflags;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A name, as a hash. Two names that collide only make a run depend on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Sym(#[serde(with = "postcard::fixint::le")] pub u32);

impl Sym {
    pub fn of(name: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32)
    }

    pub const fn known(name: &str) -> Self {
        Self(xxhash_rust::const_xxh3::xxh3_64(name.as_bytes()) as u32)
    }
}

/// The runs of letters, digits and underscores in a text that could be names.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c != '_' && !c.is_alphanumeric());
    words.filter(|word| word.chars().next().is_some_and(|first| !first.is_ascii_digit()))
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub mentions: Vec<Mention>,
    /// Every attribute name, whatever it was read from.
    pub attributes: Vec<Sym>,
    /// The words in its strings.
    pub words: Vec<Sym>,
    /// Private attributes in which it puts a docstring aside. That docstring is read only if they are.
    pub kept_docs: Vec<Sym>,
    /// Imports inside functions.
    pub imports: Vec<Import>,
    pub flags: Flags,
    /// What it does itself, and what the functions defined directly in it do.
    pub acts: [Acts; 2],
}

/// A dotted name, such as `lib.Net.forward`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mention {
    pub root: Root,
    pub path: SmallVec<[Sym; 4]>,
    pub usage: Use,
    /// How many nested functions lie around it: at 0 it is evaluated when the code runs.
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Root {
    Global(Sym),
    /// An entry of [`Code::imports`].
    Imported(u32),
    /// `self`, `cls` or `type(self)` in a method.
    Own,
    Super,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    Read,
    /// Compared or tested, and so not handed on.
    Test,
    /// Assigned from outside its module's own statements. With no attribute named, `setattr` may assign any.
    Set,
    Call,
    /// Called on a definition.
    Decorate,
    /// Called, and the result called in turn.
    Factory,
    Base,
    Metaclass,
    /// Read by a computed name.
    Lookup,
    /// Its names are listed, so their order shows too.
    List,
}

impl Use {
    pub fn reflects(self) -> bool {
        matches!(self, Self::Lookup | Self::List)
    }

    pub fn decorates(self) -> bool {
        matches!(self, Self::Decorate | Self::Factory)
    }

    /// Whether it runs code of the thing that is named.
    pub fn calls(self) -> bool {
        !self.reflects() && !matches!(self, Self::Read | Self::Test | Self::Set)
    }
}

impl Code {
    /// Its global names, attributes, words and imported names.
    pub fn all_names(&self) -> impl Iterator<Item = Sym> {
        let globals =
            self.mentions.iter().filter_map(|it| if let Root::Global(name) = it.root { Some(name) } else { None });
        let members = self.imports.iter().filter_map(|import| import.member.as_deref().map(Sym::of));
        globals.chain(members).chain(self.attributes.iter().chain(&self.words).copied())
    }

    /// Whether it has the name, bare or after a dot.
    pub fn names(&self, name: Sym) -> bool {
        self.attributes.binary_search(&name).is_ok() || self.mentions.iter().any(|it| it.root == Root::Global(name))
    }
}

impl Mention {
    pub fn last_name(&self) -> Option<Sym> {
        self.path.last().copied().or(if let Root::Global(name) = self.root { Some(name) } else { None })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    /// The number of leading dots.
    pub level: u32,
    pub module: String,
    /// What follows `import` in a `from` statement, which may be `*`.
    pub member: Option<String>,
    /// `import a.b` binds `a`.
    pub binds_top: bool,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Flags: u16 {
        /// `globals()` and the like.
        const OWN_MODULE = 1;
        /// `eval` or `exec` among its own globals.
        const EVALUATES = 1 << 1;
        /// It fetches a module that it does not name, as from `sys.modules`.
        const ANY_MODULE = 1 << 2;
        /// It reads an attribute by a computed name, or lists the names, of an object that it does not name.
        const REFLECTS = 1 << 3;
        /// It lists the names of what may be any class.
        const LISTS_CLASS = 1 << 4;
        const BUILDS_STRINGS = 1 << 5;
        /// It reads the docstring of an object that it does not name.
        const ANY_DOC = 1 << 6;
        /// All that it returns are functions defined inside it.
        const RETURNS_NESTED = 1 << 7;
        const YIELDS = 1 << 8;
        /// It returns a module that it fetched.
        const RETURNS_MODULE = 1 << 9;
        /// It may leave something behind for a later call to find.
        const KEEPS_STATE = 1 << 10;
        /// It reads the annotations of a function that it does not name.
        const ANY_ANNOTATIONS = 1 << 11;
        /// It puts an underscore before a string that it computes.
        const BUILDS_PRIVATE = 1 << 13;
        /// A statement that binds an iterator or a `defaultdict`, which reading changes.
        const BINDS_ITERATOR = 1 << 14;
        /// A statement that binds just what a call returned, which may be a generator.
        const BINDS_RESULT = 1 << 15;
    }

    /// What code does that its mentions do not tell.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Acts: u8 {
        /// It may change something that outlives it.
        const EFFECT = 1;
        /// It sets attributes of its first argument.
        const SETS_FIRST = 1 << 1;
        const CALLS_NESTED = 1 << 2;
    }
}

/// Methods that, on the builtin types and on paths and patterns, only compute.
pub fn is_reading_method(name: Sym) -> bool {
    const NAMES: &str = "_replace absolute as_posix astype bit_length capitalize casefold center copy count decode deleter \
        difference encode endswith expanduser find findall format fromkeys fullmatch get getChild getter group groups \
        index intersection isdigit isidentifier issubset items join joinpath keys ljust lower lstrip maketrans match \
        partition removeprefix removesuffix replace reshape resolve rjust rpartition rsplit rstrip search setter split \
        splitlines startswith strip sub title tolist translate union upper values with_name with_suffix zfill";
    static SYMS: LazyLock<Vec<Sym>> = LazyLock::new(|| NAMES.split_whitespace().map(Sym::of).collect());
    SYMS.contains(&name)
}

/// [`Code`] that is decoded when first needed: a run mentions few of a large project's functions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lazy {
    #[serde(with = "serde_bytes")]
    bytes: Box<[u8]>,
    #[serde(skip)]
    code: OnceLock<Box<Code>>,
}

impl Lazy {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The code, unless there is some that nobody has asked for yet.
    pub fn if_read(&self) -> Option<&Code> {
        (self.is_empty() || self.code.get().is_some()).then(|| self.get())
    }

    pub fn get(&self) -> &Code {
        static EMPTY: LazyLock<Code> = LazyLock::new(Code::default);
        if self.is_empty() {
            return &EMPTY;
        }
        self.code.get_or_init(|| postcard::from_bytes(&self.bytes).expect("summaries are checksummed"))
    }
}

impl PartialEq for Lazy {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl From<Code> for Lazy {
    fn from(code: Code) -> Self {
        let bytes = if code == Code::default() { Vec::new() } else { postcard::to_stdvec(&code).unwrap_or_default() };
        Self { bytes: bytes.into(), code: OnceLock::new() }
    }
}
