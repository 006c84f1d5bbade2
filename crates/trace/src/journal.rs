//! One append-only file of events for each process. A kill can cut only the last event short.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::{Event, Expected, Spawn};

/// Another release may lay events out differently. Its journals are passed over, so its process counts as unobserved.
pub const EXTENSION: &str = concat!(
    "journal-",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "-",
    env!("CARGO_PKG_VERSION_MINOR"),
    "-",
    env!("CARGO_PKG_VERSION_PATCH")
);

pub struct Writer {
    file: Option<File>,
    path: PathBuf,
    #[cfg(unix)]
    inode: u64,
}

impl Writer {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(&path)?;
        // Held for life, which tells readers that the process is alive.
        let _ = file.try_lock();
        Ok(Self {
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&file.metadata()?),
            file: Some(file),
            path,
        })
    }

    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        // Some programs close every descriptor. The number may be one of theirs by now, and is left alone.
        if !self.is_still_open() {
            std::mem::forget(self.file.take());
            *self = Self::create(self.path.clone())?;
        }
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(&frame(event)))
    }

    fn is_still_open(&self) -> bool {
        #[cfg(unix)]
        return self
            .file
            .as_ref()
            .and_then(|file| file.metadata().ok())
            .is_some_and(|meta| std::os::unix::fs::MetadataExt::ino(&meta) == self.inode);
        #[cfg(not(unix))]
        true
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_still_open() {
            std::mem::forget(self.file.take());
        }
    }
}

/// An event's length, then the event.
pub fn frame(event: &Event) -> Vec<u8> {
    let mut bytes = postcard::to_extend(event, vec![0; 4]).unwrap_or_else(|_| vec![0; 4]);
    let length = (bytes.len() - 4) as u32;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// The whole events in `bytes`, and how many bytes they take. One that cannot be read widens the run.
pub fn parse(bytes: &[u8]) -> (Vec<Event>, usize) {
    let (mut events, mut rest) = (Vec::new(), bytes);
    while let Some((length, after)) = rest.split_first_chunk() {
        let Some((body, after)) = after.split_at_checked(u32::from_le_bytes(*length) as usize) else { break };
        rest = after;
        let event = postcard::from_bytes(body);
        if event.is_err() {
            rest = &[];
        }
        events.push(event.unwrap_or_else(|_| lost("a child's journal is damaged")));
    }
    (events, bytes.len() - rest.len())
}

/// Stands for events that were lost: all the project's code then counts.
pub fn lost(why: &str) -> Event {
    Event::Spawned(Spawn { expected: Expected::Nothing, arguments: vec![format!("({why})")], ..Spawn::default() })
}

/// The events after `offset`, which is moved past them.
pub fn read_from(path: &Path, offset: &mut u64) -> Vec<Event> {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|mut file| file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)));
    if read.is_err() {
        return vec![lost("a child's journal cannot be read")];
    }
    let (events, used) = parse(&bytes);
    *offset += used as u64;
    events
}

pub fn is_being_written(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        [Event::Word("one".into()), Event::Variable("A".into(), None), Event::Task].iter().flat_map(frame).collect()
    }

    #[test]
    fn a_cut_loses_only_the_last_event() {
        let bytes = sample();
        let counts: Vec<usize> = (0..=bytes.len()).map(|end| parse(&bytes[..end]).0.len()).collect();
        assert!(counts.is_sorted() && counts[bytes.len() - 1] == 2 && counts[bytes.len()] == 3);
    }

    #[test]
    fn no_damage_to_one_byte_panics() {
        for at in 0..sample().len() {
            for byte in 0..=255 {
                let mut bytes = sample();
                bytes[at] = byte;
                assert!(parse(&bytes).1 <= bytes.len());
            }
        }
    }
}
