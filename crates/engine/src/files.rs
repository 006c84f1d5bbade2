//! The hash of an input or output as it is on disk now. Recording and checking both go through here.

use std::fs;
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use unstale_store::content;
use unstale_store::folder::{self, Digest, Found, Pattern};
use unstale_store::record::{Output, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_syntax::Hash;

use crate::{Project, paths};

/// What `Tracking::Presence` records of something that exists.
pub const PRESENT: Hash = Hash(1);

/// A run's own outputs, which are no part of a folder that it read or listed.
#[derive(Default)]
pub struct Own<'a> {
    /// Each output, with its pattern if it stands for many files.
    outputs: FxHashMap<&'a str, Vec<Option<Pattern>>>,
    folders: rustc_hash::FxHashSet<&'a str>,
}

impl<'a> Own<'a> {
    pub fn new(outputs: &'a [Output]) -> Self {
        let mut own = Self::default();
        for output in outputs {
            own.outputs.entry(&output.path).or_default().push(output.pattern.as_deref().map(Pattern::new));
            own.folders.extend(paths::ancestors(&output.path).map(|(folder, _)| folder));
        }
        own
    }

    /// Whether any output lies in this folder.
    pub fn touches(&self, folder: &str) -> bool {
        self.folders.contains(folder) || self.outputs.get(folder).is_some_and(|all| all.iter().any(Option::is_some))
    }

    pub fn covers(&self, within: &str, path: &str, is_folder: bool) -> bool {
        let mut holders =
            paths::ancestors(path).filter_map(|(folder, below)| Some((folder, self.outputs.get(folder)?, below)));
        self.outputs.contains_key(path)
            || is_folder && self.folders.contains(path)
            || holders.any(|(folder, patterns, below)| {
                patterns.iter().any(|it| {
                    it.as_ref().map_or(folder != within, |it| is_folder || it.matches(&paths::unescape(below)))
                })
            })
    }
}

pub fn pattern(by: Tracking, text: Option<&str>) -> Pattern {
    text.map_or(if by == Tracking::Names { Pattern::CHILDREN } else { Pattern::EVERYTHING }, Pattern::new)
}

/// `None` if it is missing. `known` may supply a file's content hash.
pub fn hash(
    project: &Project,
    (path, glob, by): (&str, Option<&str>, Tracking),
    own: &Own,
    known: impl Fn(&Path, &Stamp) -> Option<Hash> + Sync,
) -> io::Result<Option<Hash>> {
    let on_disk = project.paths.resolve(path);
    let stamp = match fs::metadata(&on_disk) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(_) if by == Tracking::Presence => return Ok(None),
        meta => Stamp::from(&meta?),
    };
    Ok(Some(match (by, stamp.kind) {
        (Tracking::Presence, _) => PRESENT,
        (_, Kind::Folder) => {
            let pattern = pattern(by, glob);
            hash_found(
                project,
                (path, by),
                own,
                folder::walk_in_parts(&on_disk, &pattern, by != Tracking::Names),
                known,
            )?
        }
        (Tracking::Stat, _) => by_stat(&on_disk, &stamp),
        _ => known(&on_disk, &stamp).map_or_else(|| content::file(&project.store.cache, &on_disk, &stamp), Ok)?,
    }))
}

/// The same, for a folder that has been walked. `known` is asked about every file that counts.
pub fn hash_found(
    project: &Project,
    (path, by): (&str, Tracking),
    own: &Own,
    parts: impl IntoIterator<Item = io::Result<Vec<Found>>>,
    known: impl Fn(&Path, &Stamp) -> Option<Hash> + Sync,
) -> io::Result<Hash> {
    let on_disk = project.paths.resolve(path);

    let one = |path: &Path, stamp: &Stamp| {
        let known = known(path, stamp);
        if by == Tracking::Stat { Some(by_stat(path, stamp)) } else { known }
    };
    let mut digest = Digest::default();
    for found in parts {
        let mut found = found?;
        retain_others(project, path, own, &mut found);
        if by == Tracking::Names {
            let real = found.iter().filter(|found| !folder::is_sidecar(&on_disk, &found.below));
            digest.add(real.map(|found| (found.below.as_path(), Hash(found.is_folder.into()))));
        } else {
            digest.add_files(&project.store.cache, &on_disk, &found, one)?;
        }
    }
    Ok(digest.finish())
}

fn by_stat(path: &Path, stamp: &Stamp) -> Hash {
    stat_hash(stamp, content::write_ahead_log(path, stamp).map(|(_, log)| log).as_ref())
}

pub fn stat_hash(stamp: &Stamp, log: Option<&Stamp>) -> Hash {
    log.map_or(stamp.portable(), |log| Hash::chain([stamp.portable(), log.portable()]))
}

/// Drops the run's own outputs, and what `unstale.toml` excludes, from what a walk of `folder` found.
fn retain_others(project: &Project, folder: &str, own: &Own, found: &mut Vec<Found>) {
    let exclude = &project.config.files.exclude;
    let excludes_inside = !exclude.is_empty() && !exclude.matches(folder);
    if own.touches(folder) || excludes_inside {
        found.retain(|found| {
            let path = paths::join(folder, &paths::escape(&found.below));
            !(own.covers(folder, &path, found.is_folder) || excludes_inside && exclude.matches(&path))
        });
    }
}

/// How a report names an input or output.
pub fn subject(path: &str, glob: Option<&str>) -> String {
    glob.map_or_else(|| path.to_owned(), |glob| paths::join(path, glob))
}
