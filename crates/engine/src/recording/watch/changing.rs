//! Writing, moving and removing files.

use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;
use unstale_store::handle;
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_trace::{Event, File, FileUse, WriteMode, Writing};

use crate::paths;
use crate::recording::hasher;
use crate::recording::session::Session;

use super::{Caller, IN_BULK, MOST_PATHS};

/// A file that is opened for update may only be read, so a larger one is not worth making the program wait.
const LARGEST_HASHED_AT_ONCE: u64 = 64 << 20;
const MOST_BACKUPS: usize = 64;

impl Session {
    pub fn write(&mut self, path: &Path, mode: WriteMode, figure: bool) {
        let mode = match mode {
            WriteMode::Create if self.absolute(path).exists() => return,
            WriteMode::Create => WriteMode::Replace,
            WriteMode::Update if self.absolute(path).exists() => {
                handle::may_be_locked(path);
                self.read(path, Caller::Anyone);
                mode
            }
            _ => mode,
        };
        let Some(path) = self.fresh_path(path, ("write", mode)).filter(|_| self.recent.len() <= MOST_PATHS) else {
            return;
        };
        let before = Stamp::of(&path);
        if before.is_some_and(|stamp| stamp.kind != Kind::File) {
            return;
        }
        if before.is_some_and(|stamp| mode != WriteMode::Update || stamp.size <= LARGEST_HASHED_AT_ONCE) {
            self.keep_what_was_read(&path);
        }
        self.observe(Event::Wrote(path.as_os_str().into(), Writing { at: stamp::now(), before, mode, figure }));
    }

    /// The program is about to lock the file that it has open as this descriptor.
    pub fn locking(&mut self, descriptor: i32) {
        self.hasher.stop();
        handle::may_be_locked(Path::new(&format!("/dev/fd/{descriptor}")));
    }

    /// The file is about to be removed, or to get another stamp.
    pub fn remove(&mut self, path: &Path) {
        let path = self.absolute(path);
        self.keep_what_was_read(&path);
    }

    pub fn rename(&mut self, from: &Path, to: &Path) {
        let (from, to) = (self.absolute(from), self.absolute(to));
        match self.reading_of_backed_up(&from, &to) {
            Some(events) => self.backups.push((to.clone(), events)),
            None => self.read(&from, Caller::Anyone),
        }
        self.remove(&from);
        self.write(&to, WriteMode::Replace, false);
    }

    /// `out.txt` moved to `out.txt.bak` is usually not being read.
    fn reading_of_backed_up(&self, from: &Path, to: &Path) -> Option<[Event; 2]> {
        let is_backup = from.parent() == to.parent()
            && to.file_name()?.as_encoded_bytes().starts_with(from.file_stem()?.as_encoded_bytes())
            && to.as_os_str().len() >= from.as_os_str().len()
            && self.backups.len() < MOST_BACKUPS
            && !self.system.owns(from);
        let is_old = |stamp: &Stamp| stamp.kind == Kind::File && stamp.changed < self.outside.since;
        let stamp =
            is_backup.then(|| Stamp::of(from))?.filter(is_old).filter(|it| it.size <= LARGEST_HASHED_AT_ONCE)?;
        let (file, reading) = (File::from(from.as_os_str()), hasher::reading(from, stamp, false));
        let hash = self.hasher.as_read(&file, &reading)?;
        Some([Event::Read(file.clone(), reading), Event::Hashed(file, stamp, hash)])
    }

    /// A second name for a file. It may be gone by the end of the run, so the first name is the input.
    pub fn link(&mut self, file: &Path, name: &Path) {
        let (file, name) = (self.absolute(file), self.absolute(name));
        if file.is_file() {
            self.read(&file, Caller::Anyone);
            self.remove(&file);
        } else if file.is_dir() && !file.starts_with(&name) {
            self.respell(name.clone(), paths::tidy(&file));
        } else {
            return;
        }
        self.write(&name, WriteMode::Create, false);
    }

    pub fn make_folder(&mut self, path: &Path) {
        if let Some(path) = self.fresh_path(path, "mkdir").filter(|_| self.recent.len() <= MOST_PATHS) {
            self.observe(Event::MadeFolder(path.as_os_str().into()));
        }
    }

    fn uses_of(&self, file: &File) -> impl Iterator<Item = &FileUse> {
        self.open.iter().map(|run| &run.seen).chain([&self.outside]).filter_map(move |seen| seen.files.get(file))
    }

    /// A file is about to change, so this is the last chance to hash it.
    fn keep_what_was_read(&mut self, path: &Path) {
        let was_in_bulk =
            self.recent.contains(&FxBuildHasher.hash_one(((path.as_os_str(), IN_BULK), false, self.memos.innermost())));
        if let Some(stamp) = was_in_bulk.then(|| Stamp::of(path)).flatten().filter(|stamp| stamp.kind == Kind::File) {
            self.read_stamped(path, stamp, Caller::SourceReader);
        }
        let file = File::from(path.as_os_str());
        // A program was given it and has left it alone, so it was that program's input.
        let named = self.uses_of(&file).filter(|it| it.read.is_none()).find_map(|it| it.named?.0);
        if let Some(stamp) = named.filter(|it| it.kind == Kind::File && Stamp::of(path) == Some(*it)) {
            self.read_stamped(path, stamp, Caller::SourceReader);
        }
        let Some(reading) = self.uses_of(&file).filter(|used| used.hash.is_none()).find_map(|used| used.read) else {
            return;
        };
        if let Some(hash) = self.hasher.as_read(&file, &reading) {
            let event = Event::Hashed(file, reading.stamp, hash);
            self.outside.apply(event.clone());
            self.observe(event);
        }
    }
}
