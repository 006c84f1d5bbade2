//! One hash for what a walk found.

use std::path::Path;
use std::{fs, io};

use unstale_syntax::Hash;

use super::{Found, PART, Pattern, joined, name_bytes, walk_in_parts};
use crate::cache::Cache;
use crate::stamp::{Kind, Stamp};
use crate::{content, parallel};

/// One hash for names, each with a hash of its own.
#[derive(Default)]
pub struct Digest(blake3::Hasher);

impl Digest {
    pub fn add<'a>(&mut self, entries: impl IntoIterator<Item = (&'a Path, Hash)>) {
        let mut text = Vec::new();
        for (below, hash) in entries {
            text.extend_from_slice(&name_bytes(below));
            text.push(0);
            text.extend_from_slice(&hash.0.to_be_bytes());
        }
        self.0.update(&text);
    }

    /// Adds the contents of the files that a stamped walk found. `known` may stand in for reading one.
    pub fn add_files(
        &mut self,
        cache: &Cache,
        folder: &Path,
        found: &[Found],
        known: impl Fn(&Path, &Stamp) -> Option<Hash> + Sync,
    ) -> io::Result<()> {
        for found in found.chunks(4 * PART) {
            let files: Vec<&Found> =
                found.iter().filter(|found| !found.is_folder && !is_sidecar(folder, &found.below)).collect();
            let large = files.iter().any(|found| found.stamp.is_some_and(|stamp| stamp.size > 1 << 20));
            let hashes = parallel::map(&files, if large { 4 } else { 256 }, |found| match &found.stamp {
                Some(stamp) => {
                    let path = joined(folder, &found.below);
                    known(&path, stamp).map_or_else(|| content::file(cache, &path, stamp), Ok)
                }
                None => Ok(Hash::default()),
            });
            let hashes: Vec<Hash> = hashes.into_iter().collect::<io::Result<_>>()?;
            self.add(files.iter().map(|found| found.below.as_path()).zip(hashes));
        }
        Ok(())
    }

    pub fn finish(&self) -> Hash {
        Hash::cut(self.0.finalize().as_bytes())
    }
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
        Kind::Folder => {
            let mut digest = Digest::default();
            walk_in_parts(path, &Pattern::EVERYTHING, true)
                .try_for_each(|part| digest.add_files(cache, path, &part?, |_, _| None))
                .map(|()| digest.finish())
        }
        _ => content::file(cache, path, &stamp),
    }
}
