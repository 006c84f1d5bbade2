//! Turns a process's file operations into events. This runs on the user's thread, so it does as little as it can.

mod changing;
mod searching;

use std::hash::{BuildHasher, Hash};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use rustc_hash::FxBuildHasher;
use unstale_store::folder;
use unstale_store::record::Tracking;
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_trace::{Event, File, Seen};

pub(super) use searching::split_glob;

use super::session::{RunId, Session};
use super::{hasher, programs};
use crate::{Error, secrets};

/// Past this many paths between run boundaries, a file that is read stands for its whole folder.
const MOST_PATHS: usize = 1_000_000;

const IN_BULK: &str = "read in bulk";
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
                self.observe_read(Event::ReadMany(folder.into(), ending.into(), stamp::now() - stamp::TICK_NANOS));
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
            let events =
                programs::examine((&self.project, &self.system), argv, &folder, self.outside.since, inherits_session);
            events.into_iter().for_each(|event| self.observe(event));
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
