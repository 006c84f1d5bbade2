//! `.unstale/cache/`: things that can be worked out again. A damaged or unwritable cache is only slower.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use crate::parallel::lock;
use rustc_hash::FxHashMap;
use unstale_syntax::Hash;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::atomic;

/// Past this many stat entries, the older ones are dropped.
const MOST_ENTRIES: usize = 4_000_000;

/// What a remembered hash is about. One path can have one of each.
#[derive(Clone, Copy)]
pub enum Fact {
    Data = 1,
    Source = 2,
    /// The source's bytecode file was compared with it.
    Bytecode = 3,
}

/// Path key, stamp key and hash, as the file holds them.
type Entry = [[u8; 8]; 3];

fn entries(bytes: &[u8]) -> &[Entry] {
    bytes.as_chunks().0.as_chunks().0
}

fn key_of(entry: &Entry) -> u64 {
    u64::from_le_bytes(entry[0])
}

pub struct Cache {
    folder: PathBuf,
    /// Sorted by path key.
    known: OnceLock<Vec<u8>>,
    learned: Mutex<FxHashMap<u64, (u64, Hash)>>,
    unsaved: AtomicBool,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, known: OnceLock::new(), learned: Mutex::default(), unsaved: AtomicBool::new(false) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes the folder, which ignores itself in git.
    pub fn create(&self) -> io::Result<()> {
        let ignore = self.folder.join(".gitignore");
        if ignore.exists() { Ok(()) } else { atomic::write(&ignore, b"*\n") }
    }

    pub fn get(&self, shelf: &str, name: &str) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.folder.join(shelf).join(name)).ok()?;
        let (body, check) = bytes.split_last_chunk::<8>()?;
        let length =
            (xxh3_64_with_seed(body, xxh3_64(name.as_bytes())).to_le_bytes() == *check).then_some(body.len())?;
        bytes.truncate(length);
        Some(bytes)
    }

    pub fn has(&self, shelf: &str, name: &str) -> bool {
        self.folder.join(shelf).join(name).exists()
    }

    pub fn put(&self, shelf: &str, name: &str, body: &[u8]) {
        let bytes = [body, &xxh3_64_with_seed(body, xxh3_64(name.as_bytes())).to_le_bytes()].concat();
        let _ = self.create().and_then(|()| atomic::write_unsynced(&self.folder.join(shelf).join(name), &bytes));
    }

    /// The hash that `path` had when it last bore this stamp key.
    pub fn recall(&self, fact: Fact, path: &Path, stamp: u64) -> Option<Hash> {
        let (known, key) = (self.known(), path_key(fact, path));
        let saved =
            find(known, key).map(|at| known[at].map(u64::from_le_bytes)).map(|[_, stamp, hash]| (stamp, Hash(hash)));
        let matching = |entry: Option<(u64, Hash)>| entry.filter(|entry| entry.0 == stamp).map(|entry| entry.1);
        matching(saved).or_else(|| matching(self.learned().get(&key).copied()))
    }

    pub fn remember(&self, fact: Fact, path: &Path, stamp: u64, hash: Hash) {
        let mut learned = self.learned();
        if learned.len() < MOST_ENTRIES {
            learned.insert(path_key(fact, path), (stamp, hash));
            self.unsaved.store(true, Ordering::Relaxed);
        }
    }

    /// Writes the stat cache if it has learned something.
    pub fn save(&self) {
        if !self.unsaved.swap(false, Ordering::Relaxed) {
            return;
        }
        let (learned, mut all) = (self.learned(), entries(&self.load()).to_vec());
        all.retain(|entry| !learned.contains_key(&key_of(entry)));
        all.truncate(MOST_ENTRIES - learned.len());
        all.extend(learned.iter().map(|(&key, &(stamp, hash))| [key, stamp, hash.0].map(u64::to_le_bytes)));
        all.sort_unstable_by_key(key_of);
        self.put("", "stat", all.as_flattened().as_flattened());
    }

    fn load(&self) -> Vec<u8> {
        self.get("", "stat").unwrap_or_default()
    }

    fn known(&self) -> &[Entry] {
        entries(self.known.get_or_init(|| self.load()))
    }

    fn learned(&self) -> std::sync::MutexGuard<'_, FxHashMap<u64, (u64, Hash)>> {
        lock(&self.learned)
    }
}

/// Keys are spread evenly, so a few guesses land beside the entry, where a binary search would miss the CPU's cache
/// at each of its steps.
fn find(known: &[Entry], key: u64) -> Option<usize> {
    let (count, mut at) = (known.len() as i128, 0);
    for _ in 0..4 {
        let gap = i128::from(key) - i128::from(key_of(known.get(at)?));
        at = (at as i128 + ((gap * count) >> 64)).clamp(0, count - 1) as usize;
    }
    let near = at.saturating_sub(8)..known.len().min(at + 8);
    let mut beside = known[near.clone()].iter().position(|entry| key_of(entry) == key).map(|found| near.start + found);
    if !(key_of(&known[near.start])..=key_of(&known[near.end - 1])).contains(&key) {
        beside = known.binary_search_by_key(&key, key_of).ok();
    }
    beside
}

fn path_key(fact: Fact, path: &Path) -> u64 {
    xxh3_64_with_seed(path.as_os_str().as_encoded_bytes(), fact as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_key_and_no_other() {
        let mut known: Vec<Entry> =
            (0..5000_u64).map(|n| [(xxh3_64(&n.to_le_bytes()) >> (n % 3)) & !1, 0, 0].map(u64::to_le_bytes)).collect();
        known.sort_unstable_by_key(key_of);
        for (at, entry) in known.iter().enumerate() {
            assert_eq!((find(&known, key_of(entry)), find(&known, key_of(entry) + 1)), (Some(at), None));
        }
    }

    #[test]
    fn remembers_across_processes_and_ignores_damage() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cache::new(folder.path().to_owned());
        let cache = open();
        cache.remember(Fact::Data, Path::new("a"), 1, Hash(7));
        cache.save();
        assert_eq!(cache.recall(Fact::Data, Path::new("a"), 1), Some(Hash(7)));
        assert_eq!(open().recall(Fact::Data, Path::new("a"), 1), Some(Hash(7)));
        assert_eq!(open().recall(Fact::Data, Path::new("a"), 2), None);
        assert_eq!(open().recall(Fact::Source, Path::new("a"), 1), None);
        let mut bytes = fs::read(folder.path().join("stat")).unwrap();
        bytes[17] ^= 1;
        fs::write(folder.path().join("stat"), bytes).unwrap();
        assert_eq!(open().recall(Fact::Data, Path::new("a"), 1), None);
    }
}
