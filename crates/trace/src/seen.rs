//! The observations of one stretch of time, with repeats dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use unstale_store::Value;
use unstale_store::record::{Tracking, ValueRead};
use unstale_store::stamp::Stamp;
use unstale_syntax::Hash;

use crate::{Event, Expected, File, Function, How, Interpreter, Listing, Module, Reading, Spawn, WriteMode, Writing};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    /// When the process began, in nanoseconds since 1970.
    pub since: i64,
    pub interpreter: Option<Interpreter>,
    pub search: Vec<PathBuf>,
    /// In order of loading. A file is here twice only if its text or its name differed.
    pub modules: Vec<Module>,
    loads: FxHashMap<File, Vec<usize>>,
    pub packages: BTreeSet<(PathBuf, String)>,
    pub code: FxHashSet<(Function, How)>,
    pub misfits: BTreeSet<String>,
    pub fetched: FxHashSet<File>,
    pub whole: BTreeSet<(Option<File>, String)>,
    pub doubts: BTreeSet<(File, String)>,
    pub notes: BTreeSet<String>,
    pub words: BTreeSet<String>,
    pub variables: BTreeMap<String, Option<String>>,
    pub files: FxHashMap<File, FileUse>,
    pub many: BTreeMap<(File, String), i64>,
    pub asked: BTreeSet<(File, Tracking)>,
    pub listings: BTreeMap<(File, Option<String>), Listing>,
    pub spawns: BTreeSet<Spawn>,
    /// The arguments of the children that kept a journal.
    pub joined: BTreeSet<Vec<String>>,
    pub values: BTreeMap<String, String>,
    pub params: BTreeMap<String, Value>,
    pub reads: BTreeMap<String, ValueRead>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileUse {
    /// The first read, unless the run had made the file by then.
    pub read: Option<Reading>,
    pub hash: Option<Hash>,
    pub wrote: Option<Writing>,
    /// When the run first emptied or created it.
    pub own_since: Option<i64>,
    pub appended: bool,
    pub made_folder: bool,
    pub sought: bool,
    /// Whether it was there when first looked for, unless the run had made it by then.
    pub probed: Option<bool>,
    pub input: Option<(Tracking, i64)>,
    pub artifact: bool,
    pub named: Option<(Option<Stamp>, i64)>,
    /// Its stamp when a command of another run named it.
    pub given: Option<Stamp>,
}

impl FileUse {
    /// Whether all that it holds was put there by the run.
    pub fn is_own(&self) -> bool {
        self.own_since.is_some()
    }

    /// Adds what was done to the same file under another spelling.
    pub fn join(&mut self, other: &Self) {
        self.then(other, true);
    }

    fn then(&mut self, later: &Self, with_outputs: bool) {
        if !self.is_own() {
            self.probed = self.probed.or(later.probed);
            self.sought |= later.sought;
            self.input = self.input.or(later.input);
        }
        if with_outputs {
            self.wrote = match (self.wrote, later.wrote) {
                (Some(one), Some(other)) => Some(Writing {
                    mode: one.mode.max(other.mode),
                    figure: one.figure || other.figure,
                    ..if other.at < one.at { other } else { one }
                }),
                (one, other) => one.or(other),
            };
            self.own_since = self.own_since.into_iter().chain(later.own_since).min();
            self.named = self.named.or(later.named);
            self.appended |= later.appended;
            self.artifact |= later.artifact;
        }
        self.given =
            self.given.or(later.given).or(later.named.and_then(|(before, _)| before).filter(|_| !with_outputs));
        self.made_folder |= later.made_folder || !with_outputs && later.is_own();
        self.keep_first_read(later);
    }

    fn keep_first_read(&mut self, other: &Self) {
        let mut reads = [(self.read, self.hash), (other.read, other.hash)]
            .map(|(read, hash)| Some((read.filter(|it| self.own_since.is_none_or(|own| it.at <= own))?, hash)));
        reads.sort_by_key(|it| it.map_or(i64::MAX, |(read, _)| read.at));
        (self.read, self.hash) = match reads {
            [Some((first, hash)), Some((next, same))] => (
                Some(Reading { as_source: first.as_source && next.as_source, ..first }),
                hash.or(same.filter(|_| first.stamp == next.stamp)),
            ),
            [first, _] => (first.map(|(read, _)| read), first.and_then(|(_, hash)| hash)),
        };
    }
}

impl Event {
    /// Whether it holds for every later run in the process, whichever run was open at the time.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::Joined { .. }
                | Self::Interpreter(_)
                | Self::Search(_)
                | Self::Loaded(_)
                | Self::Package { .. }
                | Self::Code { lasting: true, .. }
                | Self::Fetched(_)
                | Self::Whole(..)
                | Self::Doubt(..)
                | Self::Note(_)
                | Self::Lasting(_)
        )
    }
}

impl Seen {
    pub fn from_now() -> Self {
        Self { since: unstale_store::stamp::now(), ..Self::default() }
    }

    pub fn apply(&mut self, event: Event) {
        let mut file = |path: File, later: FileUse| self.files.entry(path).or_default().then(&later, true);
        let none = FileUse::default;
        match event {
            Event::Read(path, reading) => file(path, FileUse { read: Some(reading), ..none() }),
            Event::Wrote(path, writing) => {
                let own_since = (writing.mode == WriteMode::Replace || writing.before.is_none()).then_some(writing.at);
                let appended = writing.mode == WriteMode::Append;
                file(path, FileUse { wrote: Some(writing), own_since, appended, ..none() });
            }
            Event::Sought(path) => file(path, FileUse { sought: true, ..none() }),
            Event::MadeFolder(path) => file(path, FileUse { made_folder: true, ..none() }),
            Event::Probed(path, found) => file(path, FileUse { probed: Some(found), ..none() }),
            Event::Input(path, by, since) => file(path, FileUse { input: Some((by, since)), ..none() }),
            Event::Artifact(path) => file(path, FileUse { artifact: true, ..none() }),
            Event::Named(path, stamp, at) => file(path, FileUse { named: Some((stamp, at)), ..none() }),
            Event::Asked(path, fact) => drop(self.asked.insert((path, fact))),
            Event::ReadMany(folder, ending, at) => drop(self.many.entry((folder, ending)).or_insert(at)),
            Event::Hashed(path, stamp, hash) => {
                let read = self.files.get_mut(&path).filter(|it| it.read.is_some_and(|read| read.stamp == stamp));
                read.into_iter().for_each(|it| it.hash = Some(hash));
            }
            Event::Joined { arguments, .. } => drop(self.joined.insert(arguments.unwrap_or_default())),
            Event::Interpreter(interpreter) => self.add_interpreter(&interpreter),
            Event::Search(folders) => self.add_search(&folders),
            Event::Loaded(module) => self.add_module(&module),
            Event::Package { site, top } => drop(self.packages.insert((site, top))),
            Event::Code { function, how, .. } => drop(self.code.insert((function, how))),
            Event::Misfit(name) => drop(self.misfits.insert(name)),
            Event::Fetched(path) => drop(self.fetched.insert(path)),
            Event::Whole(path, why) => drop(self.whole.insert((path, why))),
            Event::Doubt(path, why) => drop(self.doubts.insert((path, why))),
            Event::Note(note) => drop(self.notes.insert(note)),
            Event::Word(word) => drop(self.words.insert(word)),
            Event::Variable(name, value) => drop(self.variables.entry(name).or_insert(value)),
            Event::Listed(listing) => {
                self.listings.entry((listing.folder.clone(), listing.pattern.clone())).or_insert(listing);
            }
            Event::Spawned(spawn) => drop(self.spawns.insert(spawn)),
            Event::Value(key, json) => drop(self.values.insert(key, json)),
            Event::Param(key, value) => drop(self.params.insert(key, value)),
            Event::ValueRead(key, read) => drop(self.reads.entry(key).or_insert(read)),
            Event::Backlog(seen) | Event::Lasting(seen) => self.inherit(&seen),
            Event::Pooled | Event::Task => {}
        }
    }

    /// Adds all of a later stretch of the same run.
    pub fn extend(&mut self, later: &Self) {
        self.add(later, true);
        self.values.extend(later.values.clone());
        self.params.extend(later.params.clone());
    }

    /// Adds what another run depended on, but not what it produced.
    pub fn inherit(&mut self, other: &Self) {
        self.add(other, false);
    }

    fn add(&mut self, other: &Self, with_outputs: bool) {
        other.interpreter.iter().for_each(|interpreter| self.add_interpreter(interpreter));
        self.add_search(&other.search);
        other.modules.iter().for_each(|module| self.add_module(module));
        self.spawns.extend(other.spawns.iter().cloned());
        self.packages.extend(other.packages.iter().cloned());
        self.code.extend(other.code.iter().cloned());
        self.misfits.extend(other.misfits.iter().cloned());
        self.fetched.extend(other.fetched.iter().cloned());
        self.whole.extend(other.whole.iter().cloned());
        self.doubts.extend(other.doubts.iter().cloned());
        self.notes.extend(other.notes.iter().cloned());
        self.words.extend(other.words.iter().cloned());
        self.asked.extend(other.asked.iter().cloned());
        self.joined.extend(other.joined.iter().cloned());
        for (path, later) in &other.files {
            self.files.entry(path.clone()).or_default().then(later, with_outputs);
        }
        keep_first(&mut self.variables, &other.variables);
        keep_first(&mut self.many, &other.many);
        keep_first(&mut self.listings, &other.listings);
        keep_first(&mut self.reads, &other.reads);
    }

    pub fn is_loaded(&self, file: &std::ffi::OsStr) -> bool {
        self.loads.contains_key(file)
    }

    /// Each distinct way in which a file was loaded, in order.
    pub fn loads(&self, file: &std::ffi::OsStr) -> impl Iterator<Item = &Module> {
        self.loads.get(file).into_iter().flatten().map(|&at| &self.modules[at])
    }

    fn add_module(&mut self, module: &Module) {
        if !self.loads(&module.file).any(|known| known.name == module.name && known.raw == module.raw) {
            self.loads.entry(module.file.clone()).or_default().push(self.modules.len());
            self.modules.push(module.clone());
        }
    }

    fn add_interpreter(&mut self, interpreter: &Interpreter) {
        let known = self.interpreter.get_or_insert_with(|| interpreter.clone());
        let new: Vec<PathBuf> =
            interpreter.standard.iter().filter(|folder| !known.standard.contains(folder)).cloned().collect();
        known.standard.extend(new);
    }

    /// A folder that was put in front later goes in front.
    fn add_search(&mut self, folders: &[PathBuf]) {
        let mut place = 0;
        for folder in folders {
            match self.search.iter().position(|known| known == folder) {
                Some(at) => place = at + 1,
                None => {
                    self.search.insert(place, folder.clone());
                    place += 1;
                }
            }
        }
    }

    /// The children that were expected to keep a journal and did not.
    pub fn unobserved(&self) -> impl Iterator<Item = &Spawn> {
        let has_script = |arguments: &[String], script: &Path| {
            arguments.iter().any(|word| Path::new(word).file_name() == script.file_name())
        };
        self.spawns.iter().filter(move |spawn| match spawn.expected {
            Expected::Arguments => !self.joined.contains(&spawn.arguments),
            Expected::Scripts => {
                !self.joined.iter().any(|arguments| spawn.scripts.iter().all(|script| has_script(arguments, script)))
            }
            Expected::Nothing => true,
        })
    }
}

fn keep_first<K: Ord + Clone, V: Clone>(into: &mut BTreeMap<K, V>, later: &BTreeMap<K, V>) {
    later.iter().for_each(|(key, value)| _ = into.entry(key.clone()).or_insert_with(|| value.clone()));
}
