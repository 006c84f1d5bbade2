//! The rules for what code a result depends on: one pure function from summaries and observations to named hashes.
//!
//! [`World`] answers questions that hold for any run: what an import finds, what a name is bound to, whether a
//! statement has an effect. [`World::footprint`] replays one run's imports and then applies the rules in `rules/`.

mod bindings;
mod effects;
mod entries;
pub mod finder;
mod interest;
pub mod known;
mod loading;
mod order;
mod rules;
mod run;
#[cfg(test)]
mod tests;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use unstale_syntax::Hash;
use unstale_syntax::summary::Summary;

pub use interest::Interest;
pub use world::World;

/// The version of the hash encoding. Records name the one that made them. A rule may change without it: the entries
/// that it adds or drops make an older record stale at its next edit, and never fresh.
pub const SCHEME: u32 = 1;

/// `Footprint::imports` lists `folder/__init__` for a package that has no such file.
pub const INIT: &str = "__init__";

pub const MODULE: &str = "<module>";

/// Where summaries and folder listings come from. Paths are portable.
pub trait Sources: finder::Folders {
    /// The error is the file's raw hash, for a file that does not parse; a missing file is an empty one.
    fn summary(&self, path: &str) -> Result<&Summary, Hash>;
}

/// What a run was seen to do.
#[derive(Default)]
pub struct Observations<'s> {
    /// The files that were loaded, in order. Those that an import statement in an earlier one loads may be left out.
    pub roots: Vec<&'s str>,
    pub files: Vec<Observed<'s>>,
    /// Installed modules that first-party code imported; `None` while recording, when all of them did.
    pub imported: Option<&'s BTreeSet<String>>,
    /// Top-level installed packages that were loaded, by anyone.
    pub loaded: Vec<&'s str>,
    /// Words of the command line and of small inputs.
    pub words: Vec<&'s str>,
}

#[derive(Clone, Default)]
pub struct Observed<'s> {
    pub path: &'s str,
    /// It ran as `__main__`.
    pub main: bool,
    /// Function starts were not observed.
    pub whole: bool,
    /// The module object was fetched by a computed name.
    pub fetched: bool,
    pub ran: Vec<&'s str>,
    /// Units whose code was read, each with the package that read it.
    pub read: Vec<(&'s str, &'s str)>,
    pub inspected: Vec<&'s str>,
    /// Functions of an earlier run that had the same data.
    pub beside: Vec<&'s str>,
    /// Units and statements edited since the run. What they call now was never observed, so all that they reach counts.
    pub changed: Vec<&'s str>,
}

#[derive(Debug, Default)]
pub struct Footprint<'s> {
    /// Every file that was consulted, even one without entries.
    pub files: BTreeMap<String, Vec<Entry<'s>>>,
    /// The files among the observed roots that no import statement of an earlier one loads.
    pub roots: Vec<&'s str>,
    /// Imports that found no first-party file: `name`, or `folder/name` inside a package.
    pub imports: BTreeSet<String>,
    /// The files in which every name counts, even one that nothing mentions.
    pub open: Vec<String>,
    /// Some of the code imports modules by computed names.
    pub imports_dynamically: bool,
}

/// One named hash. Within a file, no two have the same unit and name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'s> {
    pub unit: &'s str,
    /// The part of the unit, such as a constant.
    pub name: Option<&'s str>,
    pub hash: Hash,
    pub why: Why<'s>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why<'s> {
    Ran,
    /// The package that read the code, or that of what calls it.
    Consumed(&'s str),
    Whole,
    Effect,
    Mentioned,
    Reflected,
    /// An earlier run executed it, with data that this one uses.
    Beside,
    /// The order of what else is in the footprint, so it moves whenever any of that does.
    Order,
    /// The statement would now fail, as when it imports a name that is gone.
    Broken,
}

impl Entry<'_> {
    /// Its name in a record.
    pub fn key(&self) -> String {
        self.name.map_or_else(|| self.unit.to_owned(), |name| format!("{}::{name}", self.unit))
    }

    fn key_hash(&self) -> u64 {
        use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
        let unit = xxh3_64(self.unit.as_bytes());
        self.name.map_or(unit, |name| xxh3_64_with_seed(name.as_bytes(), unit))
    }
}

/// One hash for a file's entries; `None` if there are none.
pub fn fold<'a, 's: 'a>(entries: impl Iterator<Item = &'a Entry<'s>>) -> Option<Hash> {
    entries.map(|entry| mix(Hash(entry.key_hash()), entry.hash)).reduce(mix)
}

/// Joins hashes that are already sound digests of source; the order counts.
fn mix(first: Hash, second: Hash) -> Hash {
    Hash(xxhash_rust::xxh3::xxh3_64([first.0, second.0].map(u64::to_le_bytes).as_flattened()))
}

fn text_hash(text: &str) -> Hash {
    Hash(xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
