//! The same observations of the same source give the same code section, so a large one is kept in the cache. That is
//! the usual case when a script is run again with other data or parameters.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use unstale_store::Shared;
use unstale_store::record::{Code, Record};
use unstale_syntax::Hash;
use unstale_trace::Seen;

use crate::Project;
use crate::baseline::FEWEST_FILES;
use crate::config::Granularity;
use crate::judge::Judge;
use crate::sources::shelf;

/// Names all that `Assembly` reads, apart from the disk. `None` where the section is not worth keeping, or rests on
/// more than the files that it lists.
pub fn name(project: &Project, seen: &Seen, texts: &[String]) -> Option<String> {
    if seen.modules.len() < FEWEST_FILES || seen.unobserved().next().is_some() {
        return None;
    }
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let modules: Vec<_> = seen.modules.iter().map(|module| (&module.file, &module.name, module.raw)).collect();
    let code = seen.code.iter().map(|it| hasher.hash_one(it)).fold(0, u64::wrapping_add);
    let fetched = seen.fetched.iter().map(|it| hasher.hash_one(it)).fold(0, u64::wrapping_add);
    let settings = (project.root(), project.config.freshness.granularity == Granularity::Module);
    let all = (settings, modules, code, fetched, &seen.search, &seen.whole, &seen.packages, &seen.words, texts);
    Some(Hash(hasher.hash_one(all)).to_string())
}

pub fn recall(project: &Project, name: &str) -> Option<Shared<Code>> {
    let code = serde_json::from_slice(&project.store.cache.get(&shelf("sections"), name)?).ok()?;
    let record = Record { code, ..Record::default() };
    Judge::of(project, Vec::new(), Vec::new()).code_reasons(&record).is_empty().then_some(record.code)
}

pub fn keep(project: &Project, name: &str, code: &Code) {
    project.store.cache.put(&shelf("sections"), name, &serde_json::to_vec(code).unwrap_or_default());
}
