//! What a run did to each file, beside the file as it is now. `inputs` and `outputs` make a record's entries from it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use unstale_store::folder::{self, Found, Pattern};
use unstale_store::parallel;
use unstale_store::stamp::{Kind, Stamp};
use unstale_syntax::Hash;
use unstale_trace::{FileUse, Reading, Seen, WriteMode, Writing};

use super::hasher::{self, Known};
use crate::{Project, paths};

/// A group that is a small part of its folder is listed file by file, up to this many.
pub const MOST_LISTED: usize = 2000;

/// What was done to one file, and its stamp now.
#[derive(Clone)]
pub struct Touched<'a> {
    pub path: Cow<'a, Path>,
    pub used: FileUse,
    pub now: Option<Stamp>,
}

pub struct Data<'a> {
    pub project: &'a Project,
    pub seen: &'a Seen,
    pub known: &'a Known<'a>,
    /// By portable path.
    pub files: BTreeMap<String, Touched<'a>>,
    /// What is now in each folder that a program was given.
    pub given: BTreeMap<String, Vec<Found>>,
}

impl Touched<'_> {
    /// When a program was given it, if it was a folder then.
    pub fn given_as_folder(&self) -> Option<i64> {
        self.used.named.filter(|(before, _)| before.is_some_and(|it| it.kind == Kind::Folder)).map(|(_, at)| at)
    }

    pub fn is_written(&self) -> bool {
        let before = self.used.wrote.map(|it| it.before).or(self
            .used
            .named
            .filter(|_| self.given_as_folder().is_none())
            .map(|(before, _)| before));
        let replaced = self.used.wrote.is_some_and(|it| it.mode == WriteMode::Replace);
        self.used.artifact || self.now.is_some() && (replaced || before.is_some_and(|before| before != self.now))
    }

    /// A program changed it, and may have read it first.
    pub fn may_be_edited(&self) -> bool {
        let was_file = self.used.named.is_some_and(|(before, _)| before.is_some_and(|it| it.kind == Kind::File));
        was_file && self.used.wrote.is_none() && self.is_written() && !self.is_log()
    }

    /// The run found it there and left it alone, perhaps skipping the work that makes it.
    pub fn found(&self) -> Option<Stamp> {
        self.now.filter(|now| now.kind == Kind::File && self.used.probed == Some(true) && !self.is_written())
    }

    pub fn is_log(&self) -> bool {
        self.used.wrote.is_some_and(|it| it.mode == WriteMode::Append) || is_named_as_log(&self.path)
    }
}

pub fn is_named_as_log(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "log")
        || path.file_stem().is_some_and(|rotated| rotated.as_encoded_bytes().ends_with(b".log"))
}

impl<'a> Data<'a> {
    pub fn new(project: &'a Project, seen: &'a Seen, known: &'a Known<'a>) -> Self {
        let all: Vec<_> = seen.files.iter().collect();
        let touched = parallel::map(&all, 512, |&(file, used)| {
            let path = Path::new(file);
            (project.paths.portable(path), Touched { path: path.into(), used: used.clone(), now: Stamp::of(path) })
        });
        let mut files = BTreeMap::<String, Touched>::new();
        for (portable, it) in touched {
            let declared = it.used.artifact || it.used.input.is_some();
            if declared
                || !project.config.files.exclude.matches(&portable) && !folder::is_sidecar(Path::new(""), &it.path)
            {
                // One file, reached by two spellings.
                files.entry(portable).and_modify(|known| known.used.join(&it.used)).or_insert(it);
            }
        }
        let mut data = Self { project, seen, known, files, given: BTreeMap::new() };
        data.add_what_programs_wrote();
        data
    }

    /// The files that have changed in a folder since a program was given it.
    fn add_what_programs_wrote(&mut self) {
        let given =
            self.files.iter().filter_map(|(path, it)| Some((path.clone(), it.path.clone(), it.given_as_folder()?)));
        for (folder, on_disk, since) in given.collect::<Vec<_>>() {
            let inside = folder::walk(&on_disk, &Pattern::EVERYTHING, true).unwrap_or_default();
            for found in &inside {
                let portable = paths::join(&folder, &paths::escape(&found.below));
                let is_new = !found.is_folder && found.stamp.is_some_and(|stamp| stamp.changed > since);
                if is_new && !self.project.config.files.exclude.matches(&portable) {
                    let wrote = Some(Writing { at: since, before: None, mode: WriteMode::Replace, figure: false });
                    let new = || Touched {
                        path: on_disk.join(&found.below).into(),
                        used: FileUse::default(),
                        now: found.stamp,
                    };
                    let it = self.files.entry(portable).or_insert_with(new);
                    if it.used.wrote.is_none() && !it.may_be_edited() {
                        it.used.join(&FileUse { wrote, own_since: Some(since), ..FileUse::default() });
                    }
                }
            }
            self.given.insert(folder, inside);
        }
    }

    pub fn largest(&self) -> u64 {
        self.project.config.files.largest()
    }

    /// The read that makes it an input, if it is one.
    pub fn reading(&self, portable: &str, it: &Touched) -> Option<Reading> {
        let named =
            || it.used.named?.0.filter(|stamp| stamp.kind == Kind::File && !it.is_written() && it.used.wrote.is_none());
        let given =
            || it.used.given.filter(|stamp| stamp.kind == Kind::File && Some(*stamp) == it.now && !it.is_written());
        let reading = it.used.read.or_else(|| Some(hasher::reading(&it.path, named().or_else(given)?, true)))?;
        let is_code = reading.as_source && it.used.input.is_none() && self.seen.is_loaded(it.path.as_os_str());
        // A folder that was filled under another name and then renamed, or that a program made.
        let is_own =
            |folder: &Touched| folder.used.is_own() || folder.used.named.is_some_and(|(before, _)| before.is_none());
        let in_own_folder = || paths::ancestors(portable).filter_map(|(folder, _)| self.files.get(folder)).any(is_own);
        let was_scratch = it.now.is_none()
            && (it.used.named.is_some_and(|(before, _)| before.is_none()) || reading.stamp.changed >= self.seen.since);
        let made_by_child =
            it.used.named.is_some_and(|(before, _)| before != Some(reading.stamp)) && it.now == Some(reading.stamp);
        (it.used.input.is_some() || !(is_code || was_scratch || made_by_child || in_own_folder())).then_some(reading)
    }

    pub fn as_read(&self, it: &Touched, reading: &Reading) -> Option<Hash> {
        it.used
            .hash
            .or_else(|| self.known.get(&it.path, &reading.stamp))
            .or_else(|| hasher::hash_if_unchanged(self.project, &it.path, reading))
    }
}
