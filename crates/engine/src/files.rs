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

/// What `Tracking::Presence` records of something that existed, where its kind is not known.
pub const PRESENT: Hash = Hash(1);

pub fn presence(stamp: &Stamp) -> Hash {
    Hash(if stamp.kind == Kind::Folder { 3 } else { 2 })
}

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
    let meta = match if by == Tracking::Link { fs::symlink_metadata(&on_disk) } else { fs::metadata(&on_disk) } {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(_) if by == Tracking::Presence => return Ok(None),
        meta => meta?,
    };
    let stamp = Stamp::from(&meta);
    Ok(Some(match (by, stamp.kind) {
        (Tracking::Presence, _) => presence(&stamp),
        (Tracking::Link, _) => content::bytes(paths::escape(&fs::read_link(on_disk).unwrap_or_default()).as_bytes()),
        (Tracking::Permissions, _) => permissions(&meta),
        (Tracking::ModifiedOrder, _) => return order(&on_disk, &pattern(by, glob), |stamp| stamp.modified),
        (Tracking::ChangedOrder, _) => return order(&on_disk, &pattern(by, glob), |stamp| stamp.changed),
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

/// The owner's alone, since the rest follow each user's umask.
fn permissions(meta: &fs::Metadata) -> Hash {
    #[cfg(unix)]
    return Hash((std::os::unix::fs::MetadataExt::mode(meta) & 0o700).into());
    #[cfg(not(unix))]
    return Hash(meta.permissions().readonly().into());
}

/// Each name with its place in time, which equal times share. `None` if there are none, as in a clone with no data.
fn order(folder: &Path, pattern: &Pattern, time: fn(&Stamp) -> i64) -> io::Result<Option<Hash>> {
    let found = folder::walk(folder, pattern, true)?;
    let time_of = |it: &Found| it.stamp.or_else(|| Stamp::of(&folder.join(&it.below))).as_ref().map(time);
    let times = Vec::from_iter(found.iter().map(time_of));
    let mut sorted = times.clone();
    sorted.sort_unstable();
    let places = times.iter().map(|time| Hash(sorted.partition_point(|it| it < time) as u64));
    let mut digest = Digest::default();
    digest.add(found.iter().map(|it| it.below.as_path()).zip(places));
    Ok((!found.is_empty()).then(|| digest.finish()))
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
