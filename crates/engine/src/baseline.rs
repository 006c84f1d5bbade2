//! The last source at which a record's footprint was found unchanged, kept in the cache with what that looked at.
//! An edit since then that touches none of it needs no new footprint.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};
use unstale_footprint::{Footprint, Interest};
use unstale_store::record::Code;
use unstale_syntax::Hash;

use crate::sources::{Sources, shelf};
use crate::{Project, code};

/// With fewer files than this, the footprint itself is as quick.
pub const FEWEST_FILES: usize = 20;

#[derive(Serialize, Deserialize)]
struct Baseline {
    /// Of the record's files, in their order.
    raws: Vec<Hash>,
    interest: Interest,
}

/// Names the observations and the footprint, which are all that a baseline is about.
fn name(code: &Code) -> Option<String> {
    let hash = || Hash(BuildHasherDefault::<DefaultHasher>::new().hash_one(code)).to_string();
    (code.files.len() >= FEWEST_FILES).then(hash)
}

/// `footprint` is today's, and equal to the record's.
pub fn keep(project: &Project, sources: &Sources, code: &Code, footprint: &Footprint) {
    // Only the record's own files and imports are watched for change.
    let is_covered =
        footprint.files.keys().all(|path| code.files.contains_key(path)) && footprint.imports.is_subset(&code.imports);
    if let Some(name) = name(code).filter(|_| is_covered)
        && let Some(raws) = code.files.keys().map(|path| sources.raw(path)).collect()
    {
        let baseline = Baseline { raws, interest: Interest::of(sources, &code::observations(code), footprint) };
        project.store.cache.put(&shelf("baselines"), &name, &postcard::to_stdvec(&baseline).unwrap_or_default());
    }
}

/// Whether today's footprint is known to equal the record's.
pub fn holds(project: &Project, sources: &Sources, code: &Code) -> bool {
    let bytes = name(code).and_then(|name| project.store.cache.get(&shelf("baselines"), &name));
    let Some(Baseline { raws, interest }) = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()) else {
        return false;
    };
    let mut edited = code.files.keys().zip(raws).filter(|(path, raw)| sources.raw(path) != Some(*raw));
    edited.all(|(path, raw)| match (sources.earlier(raw), sources.parse(path)) {
        (Some(old), Some(Ok(new))) => interest.is_untouched(path, old, new),
        _ => false,
    })
}
