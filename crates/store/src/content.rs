//! Hashes of what files hold, through the stat cache.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use unstale_syntax::{Hash, normalise};

use crate::cache::{Cache, Fact};
use crate::handle::Handle;
use crate::stamp::{Kind, Stamp};
use crate::{figure, parallel};

/// A longer file is hashed as the hashes of pieces this long, so that every core can help.
const PIECE: u64 = 8 << 20;
const BUFFER: usize = 256 << 10;

/// Bytes of data read so far, and bytes that this process has set out to read: for a progress bar.
pub static BYTES_HASHED: AtomicU64 = AtomicU64::new(0);
pub static BYTES_TO_HASH: AtomicU64 = AtomicU64::new(0);

pub fn bytes(bytes: &[u8]) -> Hash {
    Hash::cut(blake3::hash(bytes).as_bytes())
}

/// The raw hash of source text: a byte-order mark and the kind of line end do not count.
pub fn source_text(text: &[u8]) -> Hash {
    bytes(&normalise(text))
}

pub fn source(cache: &Cache, path: &Path) -> io::Result<Hash> {
    let stamp = Stamp::from(&fs::metadata(path)?);
    if stamp.kind != Kind::File {
        return Err(io::ErrorKind::NotFound.into());
    }
    cached(cache, Fact::Source, path, &stamp, || Ok(source_text(&fs::read(path)?)))
}

/// The hash of a data file. A SQLite database includes rows that are still in its write-ahead log.
pub fn file(cache: &Cache, path: &Path, stamp: &Stamp) -> io::Result<Hash> {
    let own = |path: &Path, stamp: &Stamp| cached(cache, Fact::Data, path, stamp, || read(path, stamp));
    let hash = own(path, stamp)?;
    match write_ahead_log(path, stamp) {
        Some((log, stamp)) => Ok(Hash::chain([hash, own(&log, &stamp)?])),
        None => Ok(hash),
    }
}

/// A database's `-wal` file, if it has one that holds anything.
pub fn write_ahead_log(path: &Path, stamp: &Stamp) -> Option<(PathBuf, Stamp)> {
    if stamp.kind != Kind::File || stamp.size == 0 || !stamp.size.is_multiple_of(512) {
        return None;
    }
    let real = if path.is_symlink() { fs::canonicalize(path).ok()? } else { path.to_owned() };
    let mut log = real.into_os_string();
    log.push("-wal");
    let logged = Stamp::of(log.as_ref()).filter(|stamp| stamp.size > 0)?;
    Handle::open(path, stamp).ok()?.is_sqlite().then(|| (log.into(), logged))
}

fn cached(
    cache: &Cache,
    fact: Fact,
    path: &Path,
    stamp: &Stamp,
    work: impl FnOnce() -> io::Result<Hash>,
) -> io::Result<Hash> {
    if let Some(hash) = cache.recall(fact, path, stamp.key()) {
        return Ok(hash);
    }
    // Judged before the read: a write during it then cannot keep this stamp.
    let trusted = !stamp.is_young();
    let hash = work()?;
    if trusted {
        cache.remember(fact, path, stamp.key(), hash);
    }
    Ok(hash)
}

fn read(path: &Path, stamp: &Stamp) -> io::Result<Hash> {
    if stamp.kind != Kind::File {
        return Ok(bytes(b"not a regular file"));
    }
    if stamp.size <= figure::LARGEST && figure::is_vector(path) {
        return Ok(bytes(&figure::without_noise(&fs::read(path)?)));
    }
    BYTES_TO_HASH.fetch_add(stamp.size, Ordering::Relaxed);
    if stamp.size <= PIECE {
        return piece(path, stamp, 0).map(|digest| Hash::cut(&digest));
    }
    let starts: Vec<u64> = (0..stamp.size).step_by(PIECE as usize).collect();
    let mut whole = blake3::Hasher::new_derive_key("unstale pieces");
    for digest in parallel::map(&starts, 1, |&start| piece(path, stamp, start)) {
        whole.update(&digest?);
    }
    Ok(Hash::cut(whole.finalize().as_bytes()))
}

/// Reads rather than maps: a mapped file that someone truncates would kill the user's process.
fn piece(path: &Path, stamp: &Stamp, start: u64) -> io::Result<[u8; 32]> {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER]));
    let (file, length) = (Handle::open(path, stamp)?, PIECE.min(stamp.size - start));
    let mut hasher = blake3::Hasher::new();
    let mut left = length;
    SCRATCH.with_borrow_mut(|buffer| {
        while left > 0 {
            let part = &mut buffer[..left.min(BUFFER as u64) as usize];
            file.read_at(part, start + length - left)?;
            hasher.update(part);
            left -= part.len() as u64;
        }
        io::Result::Ok(())
    })?;
    BYTES_HASHED.fetch_add(length, Ordering::Relaxed);
    Ok(hasher.finalize().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_one_byte_in_the_last_piece() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, path) = (Cache::new(folder.path().join("cache")), folder.path().join("big"));
        let mut data = vec![0; PIECE as usize + 3];
        let mut hashes = Vec::new();
        for last in [0, 1, 0] {
            data[PIECE as usize + 2] = last;
            fs::write(&path, &data).unwrap();
            hashes.push(file(&cache, &path, &Stamp::of(&path).unwrap()).unwrap());
        }
        assert!(hashes[0] != hashes[1] && hashes[0] == hashes[2]);
    }

    #[test]
    fn line_ends_do_not_count_in_source() {
        assert_eq!(source_text(b"\xef\xbb\xbfx = 1\r\n"), source_text(b"x = 1\n"));
    }
}
