//! The same observations of the same source give the same code section. A sweep's latest sections are kept in memory,
//! and a large one in the cache, for when a script is run again with other data or parameters.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;
use unstale_store::Shared;
use unstale_store::record::Code;
use unstale_syntax::Hash;
use unstale_trace::Seen;

use crate::baseline::FEWEST_FILES;
use crate::config::Granularity;
use crate::sources::{Sources, shelf};
use crate::{Project, judge};

/// Memory is emptied when its sections list this many files between them.
const MOST_FILES: usize = 10_000;

#[derive(Default)]
pub struct Sections {
    by_name: FxHashMap<Hash, Shared<Code>>,
    files: usize,
}

/// Names all that `Assembly` reads, apart from the disk. `None` where the section rests on more than the files that
/// it lists.
pub fn name(project: &Project, seen: &Seen, texts: &[String]) -> Option<Hash> {
    if seen.unobserved().next().is_some() {
        return None;
    }
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let modules: Vec<_> = seen.modules.iter().map(|module| (&module.file, &module.name, module.raw)).collect();
    let code = seen.code.iter().map(|it| hasher.hash_one(it)).fold(0, u64::wrapping_add);
    let fetched = seen.fetched.iter().map(|it| hasher.hash_one(it)).fold(0, u64::wrapping_add);
    let settings = (project.root(), project.config.freshness.granularity == Granularity::Module);
    let all = (
        settings,
        modules,
        code,
        fetched,
        &seen.search,
        &seen.whole,
        &seen.packages,
        &seen.words,
        &seen.misfits,
        texts,
    );
    Some(Hash(hasher.hash_one(all)))
}

impl Sections {
    pub fn recall(&mut self, project: &Project, sources: &Sources, name: Hash) -> Option<Shared<Code>> {
        let cached = || {
            let shelf = Some(shelf("sections")).filter(|_| sources.snapshots().len() >= FEWEST_FILES)?;
            serde_json::from_slice(&project.store.cache.get(&shelf, &name.to_string())?).ok()
        };
        let code =
            self.by_name.get(&name).cloned().or_else(cached).filter(|code| judge::is_untouched(sources, code))?;
        self.hold(name, &code);
        Some(code)
    }

    pub fn keep(&mut self, project: &Project, name: Hash, code: &Shared<Code>) {
        if code.files.len() >= FEWEST_FILES {
            let bytes = serde_json::to_vec(code).unwrap_or_default();
            project.store.cache.put(&shelf("sections"), &name.to_string(), &bytes);
        }
        self.hold(name, code);
    }

    fn hold(&mut self, name: Hash, code: &Shared<Code>) {
        if self.files > MOST_FILES {
            *self = Self::default();
        }
        if self.by_name.insert(name, code.clone()).is_none() {
            self.files += code.files.len();
        }
    }
}
