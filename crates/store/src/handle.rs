//! Opens the user's data files without disturbing the user's program.
//!
//! Closing any descriptor of a file releases all the POSIX locks that the process holds on it, SQLite's among them.
//! So a file that the program may have locked is opened once and kept open.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::parallel::lock;
use crate::stamp::Stamp;

/// Past this many, the one that was used longest ago is closed.
const MOST_KEPT: usize = 64;
const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// By device and inode. An entry has no file until one is needed.
type Kept = VecDeque<(Identity, Option<Arc<File>>)>;
type Identity = (u64, u64);

static KEPT: Mutex<Kept> = Mutex::new(VecDeque::new());

fn kept() -> MutexGuard<'static, Kept> {
    lock(&KEPT)
}

pub struct Handle(Arc<File>);

/// Says that the program has this file open for writing, and so may lock it.
pub fn may_be_locked(path: &Path) {
    path.metadata().ok().as_ref().and_then(identity).into_iter().for_each(|file| keep(&mut kept(), file, None));
}

fn keep(kept: &mut Kept, identity: Identity, file: Option<Arc<File>>) {
    let known = kept.iter().position(|(it, _)| *it == identity).and_then(|at| kept.remove(at)?.1);
    kept.push_front((identity, known.or(file)));
    if kept.len() > MOST_KEPT {
        // Many lock files must not push out a database.
        let unopened = kept.iter().rposition(|(_, file)| file.is_none()).filter(|&at| at > MOST_KEPT / 2);
        kept.remove(unopened.unwrap_or(MOST_KEPT));
    }
}

fn identity(meta: &std::fs::Metadata) -> Option<Identity> {
    #[cfg(unix)]
    return Some((std::os::unix::fs::MetadataExt::dev(meta), std::os::unix::fs::MetadataExt::ino(meta)));
    #[cfg(not(unix))]
    return None.filter(|_| meta.is_file());
}

impl Handle {
    pub fn open(path: &Path, stamp: &Stamp) -> io::Result<Self> {
        let is_known = kept().iter().any(|((_, inode), _)| *inode == stamp.inode);
        if let Some(identity) = is_known.then(|| identity(&path.metadata().ok()?)).flatten() {
            let mut kept = kept();
            let known = kept.iter().find(|(it, _)| *it == identity).and_then(|(_, file)| file.clone());
            let file = known.map_or_else(|| File::open(path).map(Arc::new), Ok)?;
            keep(&mut kept, identity, Some(file.clone()));
            return Ok(Self(file));
        }
        let handle = Self(Arc::new(File::open(path)?));
        // A database that is only read is locked too.
        if stamp.size.is_multiple_of(512) && handle.is_sqlite() {
            identity(&handle.0.metadata()?).into_iter().for_each(|it| keep(&mut kept(), it, Some(handle.0.clone())));
        }
        Ok(handle)
    }

    pub fn is_sqlite(&self) -> bool {
        let mut magic = [0; 16];
        self.read_at(&mut magic, 0).is_ok() && magic == *SQLITE_MAGIC
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_exact_at(&*self.0, buffer, offset);
        #[cfg(not(unix))]
        io::Seek::seek(&mut &*self.0, io::SeekFrom::Start(offset))
            .and_then(|_| io::Read::read_exact(&mut &*self.0, buffer))
    }
}

/// All of a file whose stamp this is.
pub fn read(path: &Path, stamp: &Stamp) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stamp.size as usize];
    Handle::open(path, stamp)?.read_at(&mut bytes, 0).map(|()| bytes)
}
