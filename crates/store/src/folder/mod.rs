//! Walking folders.

mod digest;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io, iter, mem};

use globset::{GlobBuilder, GlobMatcher};

pub use digest::{Digest, content, is_sidecar};

use crate::parallel;
use crate::stamp::{Kind, Stamp};

const PART: usize = 8192;
const FOLDERS_AT_ONCE: usize = 64;

/// What file browsers, editors, Python, git, SQLite and unstale itself drop into folders.
pub fn is_litter(name: &OsStr) -> bool {
    const NAMES: [&[u8]; 11] = [
        b"__pycache__",
        b".DS_Store",
        b"Thumbs.db",
        b"desktop.ini",
        b".ipynb_checkpoints",
        b".git",
        b".unstale",
        b".venv",
        b".pytest_cache",
        b".mypy_cache",
        b".ruff_cache",
    ];
    let name = name.as_encoded_bytes();
    NAMES.contains(&name)
        || [&b"._"[..], b".~lock.", b"~$", b".unstale-"].iter().any(|start| name.starts_with(start))
        || name.starts_with(b".") && name.ends_with(b".swp")
}

/// A glob over paths below a folder, in which only `**` crosses a `/`.
#[derive(Clone)]
pub struct Pattern {
    matcher: Option<GlobMatcher>,
    depth: usize,
}

impl Pattern {
    pub const EVERYTHING: Self = Self { matcher: None, depth: usize::MAX };
    pub const CHILDREN: Self = Self { matcher: None, depth: 1 };

    /// A pattern that does not parse matches everything at its depth, which errs towards stale.
    pub fn new(pattern: &str) -> Self {
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        let glob = (!matches!(pattern, "*" | "**" | "**/*"))
            .then(|| GlobBuilder::new(pattern).literal_separator(true).backslash_escape(false).build().ok());
        Self { matcher: glob.flatten().map(|glob| glob.compile_matcher()), depth }
    }

    pub fn matches(&self, below: &Path) -> bool {
        (self.depth == usize::MAX || below.components().count() <= self.depth)
            && self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(below))
    }
}

/// One name in a folder. `stamp` is taken for files when the walk asks for stamps, and follows links.
pub struct Found {
    pub below: PathBuf,
    pub is_folder: bool,
    pub stamp: Option<Stamp>,
}

/// Everything under `folder` that matches, in byte order. Links are followed, but never round a loop.
pub fn walk(folder: &Path, pattern: &Pattern, stamps: bool) -> io::Result<Vec<Found>> {
    walk_in_parts(folder, pattern, stamps).try_fold(Vec::new(), |mut all, part| {
        all.extend(part?);
        Ok(all)
    })
}

/// The same, some thousands at a time, so that a vast tree is never all in memory.
pub fn walk_in_parts(folder: &Path, pattern: &Pattern, stamps: bool) -> impl Iterator<Item = io::Result<Vec<Found>>> {
    // Folders yet to be listed, by what the names in them begin with.
    let mut unlisted = BTreeMap::from([(Vec::new(), PathBuf::new())]);
    let mut held: Vec<Found> = Vec::new();
    let mut next = move || {
        let enough = 2 * held.len() + PART;
        while !unlisted.is_empty() && held.len() < enough {
            let first: Vec<PathBuf> = iter::from_fn(|| Some(unlisted.pop_first()?.1)).take(FOLDERS_AT_ONCE).collect();
            let alone = first.len() == 1;
            for listing in parallel::map(&first, 1, |below| list(folder, below, stamps, alone)) {
                let (mut found, deeper) = listing?;
                found.retain(|found| pattern.matches(&found.below));
                if found.len() > held.len() {
                    mem::swap(&mut found, &mut held);
                }
                held.append(&mut found);
                let deeper = deeper.into_iter().filter(|below| below.components().count() < pattern.depth);
                unlisted.extend(deeper.map(|below| ([&*name_bytes(&below), b"/"].concat(), below)));
            }
        }
        sort(&mut held);
        let first_unlisted = unlisted.keys().next();
        let ready = held.partition_point(|found| first_unlisted.is_none_or(|it| *name_bytes(&found.below) < **it));
        let rest = held.split_off(ready);
        Ok((ready > 0 || !unlisted.is_empty()).then(|| mem::replace(&mut held, rest)))
    };
    iter::from_fn(move || next().transpose())
}

pub fn sort(found: &mut [Found]) {
    found.sort_by(|a, b| name_bytes(&a.below).cmp(&name_bytes(&b.below)));
}

/// What is in one folder, and the folders to go on into. It takes every core if it is listed `alone`.
fn list(folder: &Path, below: &Path, stamps: bool, alone: bool) -> io::Result<(Vec<Found>, Vec<PathBuf>)> {
    let here = folder.join(below);
    let mut entries = match fs::read_dir(&here) {
        // The run could not look inside it either.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && here != folder => {
            return Ok(Default::default());
        }
        entries => entries?,
    };
    let look = |entry: &fs::DirEntry| {
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if is_litter(&name) {
            return Ok(None);
        }
        let stamp = match kind {
            _ if kind.is_symlink() => Stamp::of(&entry.path()),
            _ if stamps && !kind.is_dir() => entry.metadata().ok().map(|meta| Stamp::from(&meta)),
            _ => None,
        };
        let is_folder = kind.is_dir() || stamp.is_some_and(|stamp| stamp.kind == Kind::Folder);
        let goes_on = is_folder && !(kind.is_symlink() && leads_back(&entry.path(), &here));
        io::Result::Ok(Some((Found { below: joined(below, &name), is_folder, stamp }, goes_on)))
    };
    let (mut found, mut deeper) = (Vec::new(), Vec::new());
    loop {
        let some: Vec<fs::DirEntry> = entries.by_ref().take(PART).collect::<io::Result<_>>()?;
        for looked in parallel::map(&some, if alone && stamps { 512 } else { PART }, look) {
            let Some((one, goes_on)) = looked? else { continue };
            deeper.extend(goes_on.then(|| one.below.clone()));
            found.push(one);
        }
        if some.len() < PART {
            // Sorted runs make the walk's own sorting cheap, and this is on every core.
            sort(&mut found);
            return Ok((found, deeper));
        }
    }
}

/// `Path::join`, in one allocation.
fn joined(folder: &Path, name: impl AsRef<Path>) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.as_ref().as_os_str().len());
    path.extend([folder, name.as_ref()]);
    path
}

fn leads_back(link: &Path, from: &Path) -> bool {
    let Ok(target) = fs::canonicalize(link) else { return true };
    from.ancestors().any(|passed| fs::canonicalize(passed).is_ok_and(|passed| passed.starts_with(&target)))
}

fn name_bytes(below: &Path) -> std::borrow::Cow<'_, [u8]> {
    let bytes = below.as_os_str().as_encoded_bytes();
    if cfg!(windows) { bytes.iter().map(|&b| if b == b'\\' { b'/' } else { b }).collect() } else { bytes.into() }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::cache::Cache;
    use std::os::unix::ffi::OsStrExt;

    #[test]
    fn loops_and_litter_do_not_count_but_odd_names_do() {
        let scratch = tempfile::tempdir().unwrap();
        let (cache, data) = (Cache::new(scratch.path().join("cache")), scratch.path().join("data"));
        fs::create_dir_all(data.join("a")).unwrap();
        fs::create_dir_all(data.join("b")).unwrap();
        std::os::unix::fs::symlink("../b", data.join("a/to-b")).unwrap();
        std::os::unix::fs::symlink("../a", data.join("b/to-a")).unwrap();
        let before = content(&cache, &data).unwrap();
        fs::write(data.join(".DS_Store"), "x").unwrap();
        assert_eq!(content(&cache, &data).unwrap(), before);
        if fs::write(data.join(OsStr::from_bytes(b"caf\xe9")), "x").is_ok() {
            assert_ne!(content(&cache, &data).unwrap(), before);
        }
    }

    #[test]
    fn parts_come_in_byte_order() {
        let scratch = tempfile::tempdir().unwrap();
        let mut names = Vec::new();
        // `7.x` sorts between `7` and `7/...`.
        for folder in 0..3 * FOLDERS_AT_ONCE {
            fs::create_dir(scratch.path().join(folder.to_string())).unwrap();
            names.extend(
                (0..PART / FOLDERS_AT_ONCE).map(|file| format!("{folder}/{file}")).chain([format!("{folder}.x")]),
            );
        }
        names.iter().for_each(|name| fs::write(scratch.path().join(name), "").unwrap());
        names.sort();
        let parts: Vec<_> = walk_in_parts(scratch.path(), &Pattern::EVERYTHING, false).map(Result::unwrap).collect();
        assert!(parts.len() > 1);
        let files = parts.iter().flatten().filter(|found| !found.is_folder);
        assert_eq!(Vec::from_iter(files.map(|found| found.below.to_str().unwrap())), names);
    }

    #[test]
    fn only_two_stars_cross_folders() {
        assert!(!Pattern::new("*.txt").matches(Path::new("a/b.txt")));
        assert!(Pattern::new("**/*.txt").matches(Path::new("b.txt")));
        assert!(Pattern::new("**/*.txt").matches(Path::new("a/b.txt")));
    }
}
