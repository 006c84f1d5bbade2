//! Once a run has read thousands of files, a folder that it keeps reading from stands for all its files of that kind.
//! A read there then costs no system call and no memory to speak of.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::{FxBuildHasher, FxHashMap};

/// This many files are followed one by one in any case, and this many more of each kind.
const IN_ALL: usize = 4000;
const OF_A_KIND: usize = 16;
const MOST_KINDS: usize = 100_000;

/// A folder, and the ending of the files' names.
pub type Kind<'a> = (&'a OsStr, &'a str);

#[derive(Default)]
pub struct Bulk {
    reads: usize,
    by_kind: FxHashMap<u64, usize>,
}

fn kind(path: &Path) -> Option<Kind<'_>> {
    let (stem, ending) = path.to_str()?.rsplit_once('.')?;
    let (folder, _) = stem.rsplit_once(std::path::is_separator)?;
    ending.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some((OsStr::new(folder), ending))
}

impl Bulk {
    pub fn count(&mut self, path: &Path) {
        self.reads += 1;
        if let Some(kind) = kind(path).filter(|_| self.by_kind.len() < MOST_KINDS) {
            *self.by_kind.entry(FxBuildHasher.hash_one(kind)).or_default() += 1;
        }
    }

    /// The file's kind, if that now stands for it.
    pub fn covers<'a>(&self, path: &'a Path) -> Option<Kind<'a>> {
        let is_common = |kind: &Kind| self.by_kind.get(&FxBuildHasher.hash_one(kind)).is_some_and(|&n| n >= OF_A_KIND);
        (self.reads >= IN_ALL).then(|| kind(path)).flatten().filter(is_common)
    }
}
