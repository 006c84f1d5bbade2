//! A record's inputs and outputs, from what was done to each file.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use unstale_store::folder::{self, Found, Pattern};
use unstale_store::handle::Handle;
use unstale_store::record::{Command, Doubt, Input, Output, Record, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_store::{Shared, Stored, parallel};
use unstale_syntax::Hash;
use unstale_trace::{FileUse, Listing, Reading, Seen, WriteMode};

use super::collapse::{Group, collapse};
use super::hasher::{self, Known};
use crate::files::{self, Own, PRESENT};
use crate::lookup::is_within;
use crate::{Project, paths};

/// A group that is a small part of its folder is listed file by file, up to this many.
const MOST_LISTED: usize = 2000;

/// What was done to one file, and its stamp now.
#[derive(Clone)]
pub struct Touched<'a> {
    pub path: &'a Path,
    pub used: FileUse,
    pub now: Option<Stamp>,
}

pub struct Data<'a> {
    pub project: &'a Project,
    pub seen: &'a Seen,
    pub known: &'a Known<'a>,
    /// By portable path.
    pub files: BTreeMap<String, Touched<'a>>,
}

impl Touched<'_> {
    pub fn is_written(&self) -> bool {
        let before = self.used.wrote.map(|it| it.before).or(self.used.named.map(|(before, _)| before));
        let replaced = self.used.wrote.is_some_and(|it| it.mode == WriteMode::Replace);
        self.used.artifact || self.now.is_some() && (replaced || before.is_some_and(|before| before != self.now))
    }

    /// The run found it there and left it alone, perhaps skipping the work that makes it.
    pub fn found(&self) -> Option<Stamp> {
        self.now.filter(|now| now.kind == Kind::File && self.used.probed == Some(true) && !self.is_written())
    }

    pub fn is_log(&self) -> bool {
        self.used.wrote.is_some_and(|it| it.mode == WriteMode::Append) || is_named_as_log(self.path)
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
            (project.paths.portable(path), Touched { path, used: used.clone(), now: Stamp::of(path) })
        });
        let mut files = BTreeMap::<String, Touched>::new();
        for (portable, it) in touched {
            let declared = it.used.artifact || it.used.input.is_some();
            if declared
                || !project.config.files.exclude.matches(&portable) && !folder::is_sidecar(Path::new(""), it.path)
            {
                // One file, reached by two spellings.
                files.entry(portable).and_modify(|known| known.used.join(&it.used)).or_insert(it);
            }
        }
        Self { project, seen, known, files }
    }

    fn largest(&self) -> u64 {
        self.project.config.files.largest()
    }

    pub fn outputs(&self) -> Vec<Output> {
        let written = || self.files.iter().filter(|(_, it)| it.is_written());
        let is_artifact = |it: &Touched| it.used.artifact || it.used.wrote.is_some_and(|it| it.figure);
        let (groups, mut single) = collapse(written().filter(|(_, it)| !it.used.artifact).map(|(path, _)| &**path));
        single.extend(written().filter(|(_, it)| it.used.artifact).map(|(path, _)| &**path));
        let output = |&path: &&str| {
            let it = &self.files[path];
            let hashed = it.used.artifact
                || !it.is_log() && it.now.is_some_and(|now| now.kind == Kind::File && now.size <= self.largest());
            let hash = hashed.then(|| folder::content(&self.project.store.cache, it.path).ok()).flatten();
            let sought = it.used.sought && hash.is_some() && !it.used.appended;
            Output { path: path.into(), hash, sought, declared: is_artifact(it), ..Output::default() }
        };
        let mut patterns = Vec::new();
        for group in groups {
            match [group.pattern.clone(), group.narrower_pattern()]
                .into_iter()
                .find(|it| self.spares_inputs(&group, it))
            {
                Some(pattern) => {
                    patterns.push(Output { path: group.folder, pattern: Some(pattern), ..Output::default() })
                }
                None => single.extend(group.paths),
            }
        }
        let mut outputs = parallel::map(&single, 16, output);
        outputs.extend(patterns);
        outputs
    }

    /// All that an output's pattern matches is taken for the run's own, so it must match no input.
    fn spares_inputs(&self, group: &Group, pattern: &str) -> bool {
        let holders = || paths::ancestors(&group.folder).map(|(folder, _)| folder).chain([&*group.folder]);
        let on_disk = self.project.paths.resolve(&group.folder);
        let is_listed = |listing: &Listing| {
            let folder = Path::new(&listing.folder);
            folder.starts_with(&on_disk) || on_disk.starts_with(folder) && listing.pattern.is_some()
        };
        let all_count = holders().any(|folder| self.files.get(folder).is_some_and(|it| it.used.input.is_some()))
            || self.seen.many.keys().any(|(folder, _)| Path::new(folder).starts_with(&on_disk))
            || self.seen.listings.values().any(is_listed);
        let is_input = |found: Found| {
            let it = self.files.get(&paths::join(&group.folder, &paths::escape(&found.below)));
            !found.is_folder
                && !it.is_some_and(Touched::is_written)
                && (all_count || it.is_some_and(|it| it.used.read.is_some()))
        };
        // A file that someone adds later would be read too.
        (!all_count || group.paths.len() > MOST_LISTED)
            && !folder::walk(&on_disk, &Pattern::new(pattern), false).unwrap_or_default().into_iter().any(is_input)
    }

    /// Adds the inputs, once the outputs are in the record.
    pub fn add_inputs(&self, record: &mut Record) {
        let own = Own::new(&record.outputs);
        let is_bare = |path: &str, it: &Touched| {
            it.used.made_folder && it.now.is_some_and(|now| now.kind == Kind::Folder) && !own.touches(path)
        };
        let made = self.files.iter().filter(|(path, it)| is_bare(path, it)).map(|(_, it)| it.path).take(MOST_LISTED);
        let mut found = Inputs {
            data: self,
            own: &own,
            command: record.command.clone(),
            made: made.collect(),
            inputs: Vec::new(),
            doubts: Vec::new(),
        };
        found.folders();
        found.reads();
        found.listings();
        found.probes();
        let Inputs { inputs, doubts, .. } = found;
        record.inputs.extend(inputs);
        record.doubts.extend(doubts);
    }

    /// The read that makes it an input, if it is one.
    pub fn reading(&self, portable: &str, it: &Touched) -> Option<Reading> {
        let named =
            || it.used.named?.0.filter(|stamp| stamp.kind == Kind::File && !it.is_written() && it.used.wrote.is_none());
        let given =
            || it.used.given.filter(|stamp| stamp.kind == Kind::File && Some(*stamp) == it.now && !it.is_written());
        let reading = it.used.read.or_else(|| Some(hasher::reading(it.path, named().or_else(given)?, true)))?;
        let is_code = reading.as_source && it.used.input.is_none() && self.seen.is_loaded(it.path.as_os_str());
        // A folder that was filled under another name and then renamed.
        let in_own_folder =
            || paths::ancestors(portable).any(|(folder, _)| self.files.get(folder).is_some_and(|it| it.used.is_own()));
        let was_scratch = it.now.is_none()
            && (it.used.named.is_some_and(|(before, _)| before.is_none()) || reading.stamp.changed >= self.seen.since);
        let made_by_child =
            it.used.named.is_some_and(|(before, _)| before != Some(reading.stamp)) && it.now == Some(reading.stamp);
        (it.used.input.is_some() || !(is_code || was_scratch || made_by_child || in_own_folder())).then_some(reading)
    }

    pub fn as_read(&self, it: &Touched, reading: &Reading) -> Option<Hash> {
        it.used
            .hash
            .or_else(|| self.known.get(it.path, &reading.stamp))
            .or_else(|| hasher::hash_if_unchanged(self.project, it.path, reading))
    }
}

struct Inputs<'a> {
    data: &'a Data<'a>,
    own: &'a Own<'a>,
    command: Option<Shared<Command>>,
    /// The folders that the run made and put no output in.
    made: Vec<&'a Path>,
    inputs: Vec<Input>,
    doubts: Vec<Doubt>,
}

impl Inputs<'_> {
    fn doubt(&mut self, path: &str, why: impl Into<String>) {
        self.doubts.push(Doubt { path: path.into(), why: why.into() });
    }

    /// Hashes a folder as it is now. Whether no file in it is newer than `since`.
    fn folder(&mut self, path: &str, pattern: Option<&str>, by: Tracking, declared: bool, since: i64) -> bool {
        let on_disk = self.data.project.paths.resolve(path);
        let found = folder::walk(&on_disk, &files::pattern(by, pattern), by != Tracking::Names);
        self.walked(
            Input { path: path.into(), pattern: pattern.map(str::to_owned), by, hash: None, declared },
            found,
            since,
        )
    }

    fn walked(&mut self, input: Input, found: io::Result<Vec<Found>>, since: i64) -> bool {
        let (known, newer) = (self.data.known, AtomicBool::new(false));
        let each = |path: &Path, stamp: &Stamp| {
            if stamp.changed > since {
                newer.store(true, Ordering::Relaxed);
            }
            known.get(path, stamp)
        };
        match files::hash_found(self.data.project, (&input.path, input.by), self.own, [found], each) {
            Ok(hash) => self.inputs.push(Input { hash: Some(hash), ..input }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.inputs.push(input),
            Err(error) => self.doubt(&input.path, format!("could not be hashed: {error}")),
        }
        !newer.into_inner()
    }

    fn folders(&mut self) {
        for (path, it) in self.data.files.iter().filter(|(_, it)| it.now.is_some_and(|now| now.kind == Kind::Folder)) {
            if let Some((by, since)) = it.used.input {
                if !self.folder(path, None, by, true, since) {
                    self.doubt(path, "changed while the run was using it");
                }
            } else if let Some((Some(_), since)) = it.used.named {
                let found = folder::walk(it.path, &Pattern::EVERYTHING, true).unwrap_or_default();
                let (by, count) = (self.affordable(&found), found.len());
                let older =
                    Vec::from_iter(found.into_iter().filter(|it| it.stamp.is_none_or(|it| it.changed <= since)));
                if older.len() == count && !it.is_written() && !self.own.touches(path) {
                    let input = Input { path: path.clone(), pattern: None, by, hash: None, declared: false };
                    self.walked(input, Ok(older), since);
                } else {
                    self.left_alone(path, by, older);
                }
            }
        }
    }

    /// A program wrote in a folder that it was given, and may have read the rest, unless that is other runs' work.
    fn left_alone(&mut self, folder: &str, by: Tracking, mut older: Vec<Found>) {
        let project = self.data.project;
        let path_of = |it: &Found| paths::join(folder, &paths::escape(&it.below));
        older.retain(|it| {
            !it.is_folder && !self.is_own(&path_of(it)) && !project.config.files.exclude.matches(&path_of(it))
        });
        let is_shared = |stored: &Stored| {
            stored.record.command != self.command && stored.record.outputs.iter().any(|it| is_within(&it.path, folder))
        };
        if older.is_empty() || older.len() > MOST_LISTED || project.store.load_all().0.iter().any(is_shared) {
            return;
        }
        for path in older.iter().map(path_of) {
            let hash = files::hash(project, (&path, None, by), &Own::default(), |_, _| None).unwrap_or_default();
            self.inputs.push(Input { path, pattern: None, by, hash, declared: false });
        }
    }

    fn affordable(&self, found: &[Found]) -> Tracking {
        let bytes: u64 = found.iter().filter_map(|it| it.stamp).map(|stamp| stamp.size).sum();
        if bytes > self.data.largest() { Tracking::Stat } else { Tracking::Content }
    }

    fn reads(&mut self) {
        let data = self.data;
        let folders: Vec<String> = self.inputs.iter().map(|input| input.path.clone()).collect();
        let (mut steady, mut single) = (Vec::new(), Vec::new());
        for (path, it) in &data.files {
            let Some(reading) = data.reading(path, it) else { continue };
            if it.used.input.is_some() || it.now != Some(reading.stamp) || reading.log.is_some() {
                single.push(&**path);
            } else if !paths::ancestors(path).any(|(folder, _)| folders.iter().any(|it| it == folder)) {
                steady.push(&**path);
            }
        }
        let (groups, rest) = collapse(steady);
        single.extend(rest);
        let mut many = self.read_in_bulk(&folders);
        for group in groups {
            self.group(group, &mut many, &mut single);
        }
        for (folder, pattern, since) in many {
            self.group_whole(&folder, &pattern, since, |_| Some(false));
        }
        let input = |&path: &&str| {
            let it = &data.files[path];
            let reading = data.reading(path, it)?;
            let by = it.used.input.map_or(
                if reading.stamp.size > data.largest() { Tracking::Stat } else { Tracking::Content },
                |(by, _)| by,
            );
            let hash = if by == Tracking::Stat {
                files::stat_hash(&reading.stamp, reading.log.as_ref())
            } else {
                data.as_read(it, &reading)?
            };
            Some(Input { path: path.into(), pattern: None, by, hash: Some(hash), declared: it.used.input.is_some() })
        };
        for (path, input) in single.iter().zip(parallel::map(&single, 16, input)) {
            match input {
                Some(input) => self.inputs.push(input),
                // The run could not read it either.
                None if data.files[*path].now == data.files[*path].used.read.map(|it| it.stamp)
                    && data.files[*path].now.is_some_and(|now| Handle::open(data.files[*path].path, &now).is_err()) => {
                }
                None => self.doubt(path, "changed while the run was using it"),
            }
        }
    }

    /// Each folder and pattern that was read in bulk, and since when, unless one of `folders` holds it.
    fn read_in_bulk(&self, folders: &[String]) -> Vec<(String, String, i64)> {
        let project = self.data.project;
        let many = self.data.seen.many.iter();
        let many = many.map(|((folder, end), &at)| (project.paths.portable(Path::new(folder)), format!("*.{end}"), at));
        let is_held = |path: &str| paths::ancestors(path).any(|(above, _)| folders.iter().any(|it| it == above));
        let counts = |path: &str| !is_held(path) && !project.config.files.exclude.matches(path);
        many.filter(|(folder, pattern, _)| counts(&paths::join(folder, pattern))).collect()
    }

    /// Takes out of `many` what the group covers.
    fn group<'g>(&mut self, group: Group<'g>, many: &mut Vec<(String, String, i64)>, single: &mut Vec<&'g str>) {
        let (pattern, mut since) = (Pattern::new(&group.pattern), i64::MAX);
        many.retain(|(folder, files, at)| {
            let path = paths::join(folder, files);
            let covered = paths::ancestors(&path)
                .any(|(above, below)| above == group.folder && pattern.matches(Path::new(below)));
            if covered {
                since = since.min(*at);
            }
            !covered
        });
        let read = group.paths.len();
        let is_sparse = |found: usize| {
            let sparse = since == i64::MAX && (found > 4 * read || found < read);
            (!sparse || read > MOST_LISTED).then_some(sparse)
        };
        if !self.group_whole(&group.folder, &group.pattern, since, is_sparse) {
            single.extend(group.paths);
        }
    }

    /// Adds all the files that match as one input, unless `is_sparse`, given their number, says `None`.
    fn group_whole(
        &mut self,
        path: &str,
        pattern: &str,
        since: i64,
        is_sparse: impl Fn(usize) -> Option<bool>,
    ) -> bool {
        let found = folder::walk(&self.data.project.paths.resolve(path), &Pattern::new(pattern), true);
        let all = found.as_deref().unwrap_or_default();
        let Some(sparse) = is_sparse(all.len()) else { return false };
        let by = if sparse { Tracking::Stat } else { self.affordable(all) };
        let input = Input { path: path.into(), pattern: Some(pattern.into()), by, hash: None, declared: false };
        if !self.walked(input, found, since) {
            self.doubt(path, "changed while the run was using it");
        }
        true
    }

    fn names_then(&self, folder: &str, listing: &Listing) -> Option<Hash> {
        let found = listing.found.as_ref()?.iter().map(|(below, is_folder)| Found {
            below: below.clone(),
            is_folder: *is_folder,
            stamp: None,
        });
        let mut found: Vec<Found> = found.collect();
        // A folder that the run made afterwards is there for every check.
        let pattern = files::pattern(Tracking::Names, listing.pattern.as_deref());
        let made = self.made.iter().filter_map(|made| made.strip_prefix(Path::new(&listing.folder)).ok());
        let mut made = made.filter(|below| below.file_name().is_some() && pattern.matches(below)).peekable();
        if made.peek().is_some() {
            found.extend(made.map(|below| Found { below: below.into(), is_folder: true, stamp: None }));
            folder::sort(&mut found);
            found.dedup_by(|a, b| a.below == b.below);
        }
        files::hash_found(self.data.project, (folder, Tracking::Names), self.own, [Ok(found)], |_, _| None).ok()
    }

    fn listings(&mut self) {
        let project = self.data.project;
        let mut listed = BTreeMap::new();
        for listing in self.data.seen.listings.values() {
            let path = project.paths.portable(Path::new(&listing.folder));
            let hash = self.names_then(&path, listing);
            let is_own = self.is_own(&path) && (hash.is_none() || !Path::new(&listing.folder).exists());
            let is_scratch =
                !paths::is_inside(&path) && listing.found.is_some() && !Path::new(&listing.folder).exists();
            if !is_own && !is_scratch && !project.config.files.exclude.matches(&path) {
                listed.insert(
                    files::subject(&path, Some(listing.pattern.as_deref().unwrap_or("*"))),
                    Input { path, pattern: listing.pattern.clone(), by: Tracking::Names, hash, declared: false },
                );
            }
        }
        let is_steady = |input: &Input| {
            files::hash(project, (&input.path, input.pattern.as_deref(), input.by), self.own, |_, _| None).ok()
                == Some(input.hash)
        };
        let (groups, _) = collapse(listed.keys().map(String::as_str));
        let groups: Vec<Group> = groups
            .into_iter()
            .filter(|group| group.pattern.starts_with("**") && group.paths.iter().all(|path| is_steady(&listed[*path])))
            .collect();
        let grouped: rustc_hash::FxHashSet<&str> = groups.iter().flat_map(|group| group.paths.clone()).collect();
        self.inputs.extend(
            listed.iter().filter(|(subject, _)| !grouped.contains(subject.as_str())).map(|(_, input)| input.clone()),
        );
        for group in groups {
            self.folder(&group.folder, Some("**"), Tracking::Names, false, i64::MAX);
        }
    }

    fn is_own(&self, path: &str) -> bool {
        self.own.touches(path)
            || self
                .data
                .files
                .get(path)
                .is_some_and(|it| it.used.made_folder || it.used.wrote.is_some() || it.is_written())
    }

    fn probes(&mut self) {
        let data = self.data;
        let counts = |path: &str, it: &Touched| {
            !self.is_own(path)
                && (it.used.named.is_none() || it.now.is_none())
                && !data.seen.is_loaded(it.path.as_os_str())
        };
        let probed: BTreeMap<&str, bool> = data
            .files
            .iter()
            .filter_map(|(path, it)| Some((&**path, it.used.probed.filter(|_| counts(path, it))?)))
            .collect();
        let (steady, moved): (Vec<&str>, Vec<&str>) =
            probed.keys().partition(|&&path| probed[path] == data.files[path].now.is_some());
        let (groups, single) = collapse(steady);
        for path in single.into_iter().chain(moved) {
            self.inputs.push(Input {
                path: path.into(),
                pattern: None,
                by: Tracking::Presence,
                hash: probed[path].then_some(PRESENT),
                declared: false,
            });
        }
        for group in groups {
            self.folder(&group.folder, Some(&group.pattern), Tracking::Names, false, i64::MAX);
        }
    }
}
