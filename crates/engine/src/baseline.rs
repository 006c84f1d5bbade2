//! The last source at which a record's footprint was found unchanged, kept in the cache with what that looked at.
//! An edit since then that touches none of it needs no new footprint.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};
use unstale_footprint::{Footprint, Interest};
use unstale_store::record::Code;
use unstale_syntax::Hash;

use crate::sources::{Sources, shelf};
use crate::verdict::{Cause, Reason};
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

/// How today's footprint differs from the record's, if that is known: at most in the hashes of functions that ran.
pub fn differences(project: &Project, sources: &Sources, code: &Code) -> Option<Vec<Reason>> {
    let bytes = project.store.cache.get(&shelf("baselines"), &name(code)?)?;
    let (Baseline { raws, interest }, mut reasons) = (postcard::from_bytes(&bytes).ok()?, Vec::new());
    for ((path, file), raw) in code.files.iter().zip(raws).filter(|((path, _), raw)| sources.raw(path) != Some(*raw)) {
        for (unit, (was, now)) in interest.reworked(path, sources.earlier(raw)?, sources.parse(path)?.as_ref().ok()?)? {
            file.ran.get(unit).filter(|&&recorded| recorded == was)?;
            let reason = Reason::new(format!("{path}::{unit}"), Cause::Code { name: None, note: None });
            reasons.push(reason.hashes(Some(was), Some(now)));
        }
    }
    Some(reasons)
}
