//! What `stat` says of a file: enough to tell that it has not been written since.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use unstale_syntax::Hash;

/// File systems round times, FAT to two seconds, so a write this soon after another may keep the stamp.
const YOUNG_NANOS: i64 = 2_000_000_000;
/// The kernel stamps files by a clock that lags by up to this much.
pub const TICK_NANOS: i64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    /// A pipe, socket or device. Never opened.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    pub size: u64,
    /// Nanoseconds since 1970, as is `changed`.
    pub modified: i64,
    pub changed: i64,
    pub inode: u64,
}

impl Stamp {
    /// Follows links.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|meta| Self::from(&meta))
    }

    pub fn is_young(&self) -> bool {
        now() - self.changed < YOUNG_NANOS
    }

    /// Size and modification time alone: what `mode="stat"` records.
    pub fn portable(&self) -> Hash {
        Hash::chain([Hash(self.size), Hash(self.modified as u64)])
    }

    pub fn key(&self) -> u64 {
        let words = [self.size, self.modified as u64, self.changed as u64, self.inode].map(u64::to_le_bytes);
        xxhash_rust::xxh3::xxh3_64(words.as_flattened())
    }
}

impl From<&Metadata> for Stamp {
    fn from(meta: &Metadata) -> Self {
        let kind = match meta.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::Special,
        };
        let modified = meta.modified().map_or(0, nanos);
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            (meta.ctime().saturating_mul(1_000_000_000).saturating_add(meta.ctime_nsec()), meta.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified.max(meta.created().map_or(0, nanos)), 0);
        Self { kind, size: meta.len(), modified, changed, inode }
    }
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    nanos(SystemTime::now())
}

/// The time to the second, as records and acceptances write it.
pub fn timestamp() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

fn nanos(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_nanos() as i64,
        Err(before) => -(before.duration().as_nanos() as i64),
    }
}
