//! A record's inputs: the folders, files, listings and probes that the run rests on.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use unstale_store::folder::{self, Found, Pattern};
use unstale_store::handle::Handle;
use unstale_store::parallel;
use unstale_store::record::{Doubt, Input, Record, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_syntax::Hash;
use unstale_trace::Listing;

use super::collapse::{Group, collapse};
use super::data::{Data, MOST_LISTED, Touched};
use crate::files::{self, Own, PRESENT};
use crate::lookup::is_within;
use crate::paths;

impl Data<'_> {
    /// A guess at the inputs, which hashes nothing.
    pub fn likely_inputs(&self) -> Vec<Input> {
        let input = |path: &str, by, declared| Input { path: path.into(), pattern: None, by, hash: None, declared };
        let declared = self.files.iter().filter_map(|(path, it)| Some(input(path, it.used.input?.0, true)));
        let read = self.files.iter().filter(|(path, it)| it.used.input.is_none() && self.reading(path, it).is_some());
        let (_, single) = collapse(read.map(|(path, _)| &**path));
        single.into_iter().map(|path| input(path, Tracking::Content, false)).chain(declared).collect()
    }

    /// Adds the inputs, once the outputs are in the record.
    pub fn add_inputs(mut self, record: &mut Record) {
        let (own, given) = (Own::new(&record.outputs), std::mem::take(&mut self.given));
        let is_bare = |path: &str, it: &Touched| {
            it.used.made_folder && it.now.is_some_and(|now| now.kind == Kind::Folder) && !own.touches(path)
        };
        let made = self.files.iter().filter(|(path, it)| is_bare(path, it)).map(|(_, it)| &*it.path).take(MOST_LISTED);
        let mut found = Inputs { data: &self, own: &own, made: made.collect(), inputs: Vec::new(), doubts: Vec::new() };
        found.folders(given);
        found.reads();
        found.listings();
        found.probes();
        let Inputs { inputs, doubts, .. } = found;
        record.inputs.extend(inputs);
        record.inputs.extend(self.facts(&own));
        record.doubts.extend(doubts);
    }
}

struct Inputs<'a> {
    data: &'a Data<'a>,
    own: &'a Own<'a>,
    /// The folders that the run made and put no output in.
    made: Vec<&'a Path>,
    inputs: Vec<Input>,
    doubts: Vec<Doubt>,
}

impl Inputs<'_> {
    fn doubt(&mut self, path: &str, why: impl Into<String>) {
        self.doubts.push(Doubt { path: path.into(), why: why.into() });
    }

    /// Hashes a folder as it is now.
    fn folder(&mut self, path: &str, pattern: Option<&str>, by: Tracking, declared: bool, since: i64) {
        let on_disk = self.data.project.paths.resolve(path);
        let found = folder::walk(&on_disk, &files::pattern(by, pattern), by != Tracking::Names);
        self.walked(
            Input { path: path.into(), pattern: pattern.map(str::to_owned), by, hash: None, declared },
            found,
            since,
        );
    }

    /// No file in it may be newer than `since`.
    fn walked(&mut self, input: Input, found: io::Result<Vec<Found>>, since: i64) {
        let (known, newer) = (self.data.known, AtomicBool::new(false));
        let each = |path: &Path, stamp: &Stamp| {
            if stamp.changed > since {
                newer.store(true, Ordering::Relaxed);
            }
            known.get(path, stamp)
        };
        let hash = files::hash_found(self.data.project, (&input.path, input.by), self.own, [found], each);
        if newer.into_inner() {
            self.doubt(&input.path, "changed while the run was using it");
        }
        match hash {
            Ok(hash) => self.inputs.push(Input { hash: Some(hash), ..input }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.inputs.push(input),
            Err(error) => self.doubt(&input.path, format!("could not be hashed: {error}")),
        }
    }

    fn folders(&mut self, mut given: BTreeMap<String, Vec<Found>>) {
        for (path, it) in self.data.files.iter().filter(|(_, it)| it.now.is_some_and(|now| now.kind == Kind::Folder)) {
            if let Some((by, since)) = it.used.input {
                self.folder(path, None, by, true, since);
            } else if let Some(found) = given.remove(path) {
                let by = self.affordable(&found);
                if self.own.touches(path) {
                    self.left_alone(path, by, &found);
                } else {
                    let input = Input { path: path.clone(), pattern: None, by, hash: None, declared: false };
                    self.walked(input, Ok(found), i64::MAX);
                }
            }
        }
    }

    /// A program was given a folder that holds outputs. It may have read the files there that no run wrote.
    fn left_alone(&mut self, folder: &str, by: Tracking, found: &[Found]) {
        let project = self.data.project;
        let files = found.iter().filter(|it| !it.is_folder).map(|it| paths::join(folder, &paths::escape(&it.below)));
        let mut rest =
            Vec::from_iter(files.filter(|path| !self.is_own(path) && !project.config.files.exclude.matches(path)));
        if rest.is_empty() {
            return;
        }
        let records = project.store.load_all().0;
        let outputs = records.iter().flat_map(|it| &it.record.outputs).filter(|it| is_within(&it.path, folder));
        let outputs = Vec::from_iter(outputs.cloned());
        let written = Own::new(&outputs);
        rest.retain(|path| !written.covers("", path, false));
        let rest = Vec::from_iter(rest.iter().map(String::as_str));
        let (groups, single) = if rest.len() > MOST_LISTED { collapse(rest) } else { (Vec::new(), rest) };
        for group in groups {
            self.folder(&group.folder, Some(&group.narrower_pattern()), by, false, i64::MAX);
        }
        for path in single {
            let hash = files::hash(project, (path, None, by), &Own::default(), |_, _| None).unwrap_or_default();
            self.inputs.push(Input { path: path.into(), pattern: None, by, hash, declared: false });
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
                    && data.files[*path]
                        .now
                        .is_some_and(|now| Handle::open(&data.files[*path].path, &now).is_err()) => {}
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
        self.walked(input, found, since);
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
                hash: probed[path].then(|| data.files[path].now.map_or(PRESENT, |now| files::presence(&now))),
                declared: false,
            });
        }
        for group in groups {
            self.folder(&group.folder, Some(&group.pattern), Tracking::Names, false, i64::MAX);
        }
    }
}
