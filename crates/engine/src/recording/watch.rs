//! Turns a process's file operations into events. This runs on the user's thread, so it does as little as it can.

use std::hash::{BuildHasher, Hash};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use rustc_hash::FxBuildHasher;
use unstale_store::record::Tracking;
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_store::{folder, handle};
use unstale_trace::{Event, File, Listing, Seen, WriteMode, Writing};

use super::session::{RunId, Session};
use super::{hasher, programs};
use crate::{Error, files, paths, secrets};

/// Past this many paths between run boundaries, a file that is read stands for its whole folder.
const MOST_PATHS: usize = 1_000_000;

const IN_BULK: &str = "read in bulk";
/// A file that is opened for update may only be read, so a larger one is not worth making the program wait.
const LARGEST_HASHED_AT_ONCE: u64 = 64 << 20;
const MOST_BACKUPS: usize = 64;
const MOST_LINKS: usize = 64;
const MOST_OPEN_FOLDERS: usize = 8;

/// Who asked for a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Caller {
    Anyone,
    /// A library that may be reading Python source in order to run or show it.
    SourceReader,
}

impl Session {
    /// Whether this has not been reported since the last run boundary.
    pub fn is_news(&mut self, what: impl Hash) -> bool {
        let key = FxBuildHasher.hash_one((what, self.importing, self.memos.innermost()));
        if self.recent.len() < 2 * MOST_PATHS { self.recent.insert(key) } else { !self.recent.contains(&key) }
    }

    /// What `work` reads counts for every later run if a module is being imported, since the module keeps it.
    pub fn while_importing<T>(&mut self, importing: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.importing = importing;
        let result = work(self);
        self.importing = false;
        result
    }

    pub fn observe_read(&mut self, event: Event) {
        if self.importing {
            let mut seen = Box::<Seen>::default();
            seen.apply(event.clone());
            self.observe(Event::Lasting(seen));
        }
        self.observe(event);
    }

    pub fn changed_folder(&mut self) {
        self.folder = None;
    }

    pub fn absolute(&mut self, path: &Path) -> PathBuf {
        let path = match path.is_absolute() {
            true => path.to_owned(),
            false => self.folder.get_or_insert_with(|| env::current_dir().unwrap_or_default()).join(path),
        };
        // `..` is kept: it says that the path was written relative to the project.
        let bytes = path.as_os_str().as_encoded_bytes();
        let untidy = cfg!(windows)
            || bytes.ends_with(b"/")
            || bytes.ends_with(b"/.")
            || bytes.windows(2).any(|pair| pair == b"./" || pair == b"//");
        if untidy { path.components().filter(|part| *part != Component::CurDir).collect() } else { path }
    }

    /// The absolute path, if it is one that can count and this is news of it.
    fn fresh_path(&mut self, path: &Path, kind: impl Hash) -> Option<PathBuf> {
        let path = self.absolute(path);
        (!self.system.owns(&path) && self.is_news((path.as_os_str(), kind)) && !path.starts_with(self.family.folder()))
            .then_some(path)
    }

    pub fn read(&mut self, path: &Path, caller: Caller) {
        let path = self.absolute(path);
        if let Some(at) = self.backups.iter().position(|(backup, _)| *backup == path) {
            self.backups.swap_remove(at).1.into_iter().for_each(|event| self.observe(event));
        }
        if let Some(kind @ (folder, ending)) = self.bulk.covers(&path) {
            if self.is_news((path.as_os_str(), IN_BULK)) && self.is_news(kind) {
                self.observe_read(Event::ReadMany(folder.into(), ending.into(), stamp::now()));
            }
            return;
        }
        let Some(path) = self.fresh_path(&path, caller) else { return };
        match Stamp::of(&path) {
            None => self.missing(&path, true, false),
            Some(stamp) if stamp.kind == Kind::Folder => {}
            Some(stamp) if stamp.kind == Kind::Special => {
                self.observe(Event::Note(format!(
                    "{} is a pipe or a device; what came through it is not known",
                    self.project.paths.portable(&path)
                )));
            }
            Some(_) if self.recent.len() > MOST_PATHS => {
                if let Some(folder) = path.parent().filter(|folder| self.is_news((folder.as_os_str(), "whole"))) {
                    self.observe(Event::Input(folder.as_os_str().into(), Tracking::Stat, stamp::now()));
                }
            }
            Some(stamp) => {
                self.read_stamped(&path, stamp, caller);
                if stamp.changed < self.outside.since {
                    let spellings = self.through_links(&path);
                    spellings.iter().for_each(|path| self.read(path, caller));
                    if spellings.is_empty() && caller == Caller::Anyone {
                        self.bulk.count(&path);
                    }
                }
            }
        }
    }

    /// A name that is not in the working folder is looked for in the folders that were last opened.
    pub fn opened_by_descriptor(&mut self, name: &Path) -> PathBuf {
        let here = self.absolute(name);
        let others = self.open_folders.iter().map(|folder| folder.join(name));
        let path = [here.clone()].into_iter().chain(others).find(|path| path.exists()).unwrap_or(here);
        if path.is_dir() {
            self.open_folders.truncate(MOST_OPEN_FOLDERS - 1);
            self.open_folders.insert(0, path.clone());
        }
        path
    }

    pub fn library_loaded(&mut self, path: &Path) {
        if path.is_relative() || self.system.is_in_project(path) {
            let path = self.absolute(path);
            if !self.system.owns(&path) && path.is_file() {
                self.while_importing(true, |session| session.read(&path, Caller::Anyone));
            }
        }
    }

    /// The program has asked where a link leads, and will use that path. The link may later lead elsewhere.
    pub fn resolved_link(&mut self, link: &Path) {
        let link = self.absolute(link);
        if self.system.is_in_project(&link) && !self.system.owns(&link) && link.is_symlink() {
            self.respell(crate::project::real(&link), link);
        }
    }

    /// What is read below `folder` is also read below `other`.
    fn respell(&mut self, folder: PathBuf, other: PathBuf) {
        let pair = (folder, other);
        if !pair.1.starts_with(&pair.0) && !self.links.contains(&pair) {
            self.links.truncate(MOST_LINKS - 1);
            self.links.insert(0, pair);
        }
    }

    fn through_links(&self, path: &Path) -> Vec<PathBuf> {
        let respelt = |(target, link): &(PathBuf, PathBuf)| {
            Some(link.components().chain(path.strip_prefix(target).ok()?.components()).collect::<PathBuf>())
        };
        self.links.iter().filter_map(respelt).filter(|it: &PathBuf| it.as_os_str().len() < 1024).collect()
    }

    fn read_stamped(&mut self, path: &Path, stamp: Stamp, caller: Caller) {
        let (file, reading) =
            (File::from(path.as_os_str()), hasher::reading(path, stamp, caller == Caller::SourceReader));
        let is_small = stamp.size <= self.project.config.files.largest();
        // A child's parent does its hashing.
        if is_small && !self.family.is_child() && !reading.as_source && !folder::is_sidecar(Path::new(""), path) {
            self.hasher.add(file.clone(), reading);
        }
        self.observe_read(Event::Read(file, reading));
    }

    /// Whether it counts that this path is missing. Libraries also try URLs, tokens and whole documents as paths.
    fn is_missed(&self, path: &Path, by_user: bool) -> bool {
        let text = path.strip_prefix(self.project.root()).unwrap_or(path).to_string_lossy();
        (by_user || self.system.is_near(path))
            && text.len() < 1024
            && !text.contains(['\n', '{', '"', '<'])
            && !text.contains(":/")
            && secrets::scrub_text(&text) == text
    }

    fn missing(&mut self, path: &Path, sought: bool, by_user: bool) {
        if self.recent.len() <= MOST_PATHS && self.is_missed(path, by_user) {
            self.observe_read(Event::Probed(path.as_os_str().into(), false));
            if sought {
                self.observe(Event::Sought(path.as_os_str().into()));
            }
        }
    }

    /// Someone asked whether the path exists. That it does counts only if `by_user` says so.
    pub fn probe(&mut self, path: &Path, by_user: bool) {
        match self.fresh_path(path, ("probe", by_user)) {
            Some(path) if !path.exists() => self.missing(&path, by_user, by_user),
            Some(path) if by_user && self.recent.len() <= MOST_PATHS => {
                self.observe_read(Event::Probed(path.as_os_str().into(), true))
            }
            _ => {}
        }
    }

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

    /// A file is about to change, so this is the last chance to hash it.
    fn keep_what_was_read(&mut self, path: &Path) {
        let was_in_bulk =
            self.recent.contains(&FxBuildHasher.hash_one(((path.as_os_str(), IN_BULK), false, self.memos.innermost())));
        if let Some(stamp) = was_in_bulk.then(|| Stamp::of(path)).flatten().filter(|stamp| stamp.kind == Kind::File) {
            self.read_stamped(path, stamp, Caller::SourceReader);
        }
        let file = File::from(path.as_os_str());
        let uses =
            self.open.iter().map(|run| &run.seen).chain([&self.outside]).filter_map(|seen| seen.files.get(&file));
        let Some(reading) = uses.filter(|used| used.hash.is_none()).find_map(|used| used.read) else { return };
        if let Some(hash) = self.hasher.as_read(&file, &reading) {
            let event = Event::Hashed(file, reading.stamp, hash);
            self.outside.apply(event.clone());
            self.observe(event);
        }
    }

    /// That a folder far from the project is missing counts only if `by_user` says so.
    pub fn list(&mut self, folder: &Path, pattern: Option<&str>, by_user: bool) {
        let Some(folder) = self.fresh_path(folder, ("list", pattern)) else { return };
        let found = folder::walk(&folder, &files::pattern(Tracking::Names, pattern), false).ok();
        if found.is_some() || self.is_missed(&folder, by_user) {
            let found = found.map(|found| found.into_iter().map(|it| (it.below, it.is_folder)).collect());
            self.observe_read(Event::Listed(Listing {
                folder: folder.as_os_str().into(),
                pattern: pattern.map(str::to_owned),
                found,
            }));
            self.through_links(&folder).iter().for_each(|folder| self.list(folder, pattern, by_user));
        }
    }

    /// Python's `glob`, whose `**` crosses folders only if `recursive`.
    pub fn glob(&mut self, pattern: &Path, recursive: bool, by_user: bool) {
        match split_glob(pattern) {
            Some((folder, glob)) => {
                self.list(&folder, Some(&if recursive { glob } else { glob.replace("**", "*") }), by_user)
            }
            None => self.probe(pattern, by_user || pattern.is_relative()),
        }
    }

    /// `pathlib`'s, where wildcards in the folder's own name are plain characters.
    pub fn glob_in(&mut self, folder: &Path, pattern: &Path, any_case: bool, by_user: bool) {
        match split_glob(pattern) {
            _ if any_case => {
                let any_name = |part: Component| if part.as_os_str() == "**" { "**" } else { "*" };
                self.list(folder, Some(&Vec::from_iter(pattern.components().map(any_name)).join("/")), by_user)
            }
            Some((plain, glob)) => self.list(&folder.join(plain), Some(&glob), by_user),
            None => self.probe(&folder.join(pattern), by_user || folder.is_relative()),
        }
    }

    /// A library was given this, which may be a file, a folder or a pattern.
    pub fn read_all(&mut self, path: &Path) {
        let path = self.absolute(path);
        let (folder, glob) =
            split_glob(&path).filter(|_| !path.exists()).map_or((path, None), |(folder, glob)| (folder, Some(glob)));
        if glob.is_none() && !folder.is_dir() {
            return self.read(&folder, Caller::Anyone);
        }
        let glob = glob.unwrap_or_else(|| "**".into());
        self.list(&folder, Some(&glob), true);
        for found in folder::walk(&folder, &folder::Pattern::new(&glob), false).unwrap_or_default() {
            self.read(&folder.join(found.below), Caller::Anyone);
        }
    }

    pub fn declare_input(&mut self, path: &Path, by: Tracking) -> Result<(), Error> {
        let path = self.absolute(path);
        let missing = |error| Error::BadFile {
            path: path.clone(),
            cause: format!("{error}; an input must exist when it is declared"),
        };
        let stamp = Stamp::from(&fs::metadata(&path).map_err(missing)?);
        if stamp.kind != Kind::Folder {
            self.read_stamped(&path, stamp, if by == Tracking::Stat { Caller::SourceReader } else { Caller::Anyone });
        }
        self.observe(Event::Input(path.as_os_str().into(), by, stamp::now()));
        Ok(())
    }

    pub fn declare_artifact(&mut self, run: Option<RunId>, path: &Path) {
        let path = self.absolute(path);
        self.produce(run, Event::Artifact(path.as_os_str().into()));
    }

    /// A program is about to start, in `folder` if that is given.
    pub fn spawn(&mut self, argv: &[String], folder: Option<&Path>, inherits_session: bool) {
        let folder = self.absolute(folder.unwrap_or(Path::new(".")));
        if self.is_news((argv, &folder, inherits_session)) && self.recent.len() <= MOST_PATHS {
            programs::examine(argv, &folder, &self.system, inherits_session)
                .into_iter()
                .for_each(|event| self.observe(event));
        }
    }

    /// Code that ran before it could be watched may have read the files that its strings name.
    pub fn assume_read(&mut self, text: &[u8], before_line: u32, beside: &Path) {
        for name in unstale_syntax::strings_before(text, before_line) {
            let places = [self.absolute(Path::new(&name)), beside.join(&name)];
            places.iter().filter(|path| path.is_file()).for_each(|path| self.read(path, Caller::SourceReader));
            if name.contains('*') && name.contains('/') && !name.starts_with(['*', '/']) && !name.contains(' ') {
                self.read_all(Path::new(&name));
            }
        }
        let before = text.split(|&byte| byte == b'\n').take(before_line as usize).map(String::from_utf8_lossy);
        for line in before.filter(|line| line.contains("environ") || line.contains("getenv")) {
            let quoted = line.split(['"', '\'']).skip(1).step_by(2).take(1);
            quoted.filter(|name| secrets::is_variable_name(name)).for_each(|name| {
                self.observe(Event::Variable(name.into(), self.launch.variables.get(name).cloned()));
            });
        }
    }
}

/// The folder above a pattern's first wildcard, and the rest in the form that records use.
pub(super) fn split_glob(pattern: &Path) -> Option<(PathBuf, String)> {
    let is_wild = |part: Component| part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte));
    let plain = pattern.components().position(is_wild)?;
    let rest = paths::escape(&pattern.components().skip(plain).collect::<PathBuf>());
    let folder: PathBuf = [Component::CurDir].into_iter().chain(pattern.components().take(plain)).collect();
    Some((folder, rest.replace('{', "[{]").replace('}', "[}]")))
}
