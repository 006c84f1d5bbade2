//! Walking and hashing folders.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use unstale_syntax::Hash;

use crate::cache::Cache;
use crate::stamp::{Kind, Stamp};
use crate::{content, parallel};

/// What file browsers, editors, Python, git, SQLite and unstale itself drop into folders.
pub fn is_litter(name: &OsStr) -> bool {
    const NAMES: [&[u8]; 10] = [
        b"__pycache__",
        b".DS_Store",
        b"Thumbs.db",
        b"desktop.ini",
        b".ipynb_checkpoints",
        b".git",
        b".unstale",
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
    let mut all = Vec::new();
    let mut level = vec![PathBuf::new()];
    for _ in 0..pattern.depth {
        let listings = parallel::map(&level, 2, |below| list(folder, below, stamps));
        level.clear();
        for listing in listings {
            let (found, deeper) = listing?;
            all.extend(found.into_iter().filter(|found| pattern.matches(&found.below)));
            level.extend(deeper);
        }
        if level.is_empty() {
            break;
        }
    }
    sort(&mut all);
    Ok(all)
}

pub fn sort(found: &mut [Found]) {
    found.sort_unstable_by(|a, b| name_bytes(&a.below).cmp(&name_bytes(&b.below)));
}

fn list(folder: &Path, below: &Path, stamps: bool) -> io::Result<(Vec<Found>, Vec<PathBuf>)> {
    let here = folder.join(below);
    let entries = match fs::read_dir(&here) {
        // The run could not look inside it either.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && here != folder => {
            return Ok(Default::default());
        }
        entries => entries?,
    };
    let (mut found, mut deeper) = (Vec::new(), Vec::new());
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        if is_litter(&name) {
            continue;
        }
        let kind = entry.file_type()?;
        let stamp = match kind {
            _ if kind.is_symlink() => Stamp::of(&entry.path()),
            _ if stamps && !kind.is_dir() => entry.metadata().ok().map(|meta| Stamp::from(&meta)),
            _ => None,
        };
        let is_folder = kind.is_dir() || stamp.is_some_and(|stamp| stamp.kind == Kind::Folder);
        let below = below.join(name);
        if is_folder && !(kind.is_symlink() && leads_back(&entry.path(), &here)) {
            deeper.push(below.clone());
        }
        found.push(Found { below, is_folder, stamp });
    }
    Ok((found, deeper))
}

fn leads_back(link: &Path, from: &Path) -> bool {
    let Ok(target) = fs::canonicalize(link) else { return true };
    from.ancestors().any(|passed| fs::canonicalize(passed).is_ok_and(|passed| passed.starts_with(&target)))
}

fn name_bytes(below: &Path) -> std::borrow::Cow<'_, [u8]> {
    let bytes = below.as_os_str().as_encoded_bytes();
    if cfg!(windows) { bytes.iter().map(|&b| if b == b'\\' { b'/' } else { b }).collect() } else { bytes.into() }
}

/// One hash for names, each with a hash of its own.
pub fn digest<'a>(entries: impl IntoIterator<Item = (&'a Path, Hash)>) -> Hash {
    let mut text = Vec::new();
    for (below, hash) in entries {
        text.extend_from_slice(&name_bytes(below));
        text.push(0);
        text.extend_from_slice(&hash.0.to_be_bytes());
    }
    content::bytes(&text)
}

/// Hashes the names and contents of the files that a stamped walk found. `known` may stand in for reading one.
pub fn hash(
    cache: &Cache,
    folder: &Path,
    found: &[Found],
    known: impl Fn(&Path, &Stamp) -> Option<Hash> + Sync,
) -> io::Result<Hash> {
    let files: Vec<&Found> =
        found.iter().filter(|found| !found.is_folder && !is_sidecar(folder, &found.below)).collect();
    let large = files.iter().any(|found| found.stamp.is_some_and(|stamp| stamp.size > 1 << 20));
    let hashes = parallel::map(&files, if large { 4 } else { 256 }, |found| match &found.stamp {
        Some(stamp) => {
            let path = folder.join(&found.below);
            known(&path, stamp).map_or_else(|| content::file(cache, &path, stamp), Ok)
        }
        None => Ok(Hash::default()),
    });
    let hashes: Vec<Hash> = hashes.into_iter().collect::<io::Result<_>>()?;
    Ok(digest(files.iter().map(|found| found.below.as_path()).zip(hashes)))
}

/// Whether this is a file that SQLite keeps beside a database, whose own hash covers it.
pub fn is_sidecar(folder: &Path, below: &Path) -> bool {
    let ends = ["-wal", "-shm", "-journal"];
    let name = below.as_os_str().as_encoded_bytes();
    let database =
        ends.iter().find_map(|end| name.strip_suffix(end.as_bytes())).and_then(|name| str::from_utf8(name).ok());
    database.is_some_and(|database| folder.join(database).is_file())
}

/// The content hash of a file or a whole folder.
pub fn content(cache: &Cache, path: &Path) -> io::Result<Hash> {
    let stamp = Stamp::from(&fs::metadata(path)?);
    match stamp.kind {
        Kind::Folder => hash(cache, path, &walk(path, &Pattern::EVERYTHING, true)?, |_, _| None),
        _ => content::file(cache, path, &stamp),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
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
    fn only_two_stars_cross_folders() {
        assert!(!Pattern::new("*.txt").matches(Path::new("a/b.txt")));
        assert!(Pattern::new("**/*.txt").matches(Path::new("b.txt")));
        assert!(Pattern::new("**/*.txt").matches(Path::new("a/b.txt")));
    }
}
