//! One observed process: which run each observation belongs to, and when records are written.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_store::record::{Origin, Recorded, Status};
use unstale_store::stamp::Stamp;
use unstale_trace::family::Family;
use unstale_trace::{Event, File, Function, How, Interpreter, Seen};

use super::Launch;
use super::build::{Builder, Memory, Name};
use super::bulk::Bulk;
use super::carried::{Boundary, Carrier};
use super::data::MOST_LISTED;
use super::hasher::Hasher;
use super::memos::Memos;
use super::queries::Values;
use super::system::System;
use crate::Project;
use crate::baseline::FEWEST_FILES;
use crate::config::{self, Config};
use crate::snapshot::Snapshot;

/// Names the run of `unstale run` to the processes under it.
pub const WRAPPED: &str = "UNSTALE_RUN";

/// What the command lines of `multiprocessing` and joblib workers hold.
const WORKER_MARKS: [&str; 3] = ["--multiprocessing-fork", "multiprocessing.forkserver", "popen_loky_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunId(pub u64);

pub(super) struct Open {
    pub id: RunId,
    name: String,
    pub seen: Seen,
    /// What pool workers did before this run, and may remember.
    pooled: Seen,
    started: Instant,
}

pub struct Session {
    pub(super) project: Arc<Project>,
    pub(super) launch: Launch,
    pub(super) system: System,
    pub(super) family: Family,
    pub(super) hasher: Hasher,
    pub(super) memory: Memory,
    /// What happened outside every run, and what lasts.
    pub(super) outside: Seen,
    /// What the finished runs depended on, for the implicit one.
    finished: Seen,
    pub(super) open: Vec<Open>,
    pub(super) carrier: Carrier,
    pub(super) memos: Memos,
    /// The files that had been written when the first run began, if they held anything.
    pub(super) settled: FxHashMap<File, Stamp>,
    pub(super) values: Values,
    /// Fingerprints of what has been reported since the last run boundary.
    pub(super) recent: FxHashSet<u64>,
    pub(super) folder: Option<PathBuf>,
    /// Links that the program has resolved, each after its target.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    pub(super) open_folders: Vec<PathBuf>,
    /// For each backup that the run has made: the reading of its original, told only if the backup is read.
    pub(super) backups: Vec<(PathBuf, [Event; 2])>,
    pub(super) importing: bool,
    pub(super) bulk: Bulk,
    /// Its values belong to its parent's run.
    pub(super) is_worker: bool,
    /// How many values, parameters and artifacts the implicit run has been given.
    pub(super) products: usize,
    pub(super) wrapper: Option<String>,
    pub(super) runs: u64,
    started: Instant,
    /// For the user, on standard error.
    pub notices: Vec<String>,
}

impl Session {
    /// Writes nothing, unless an observed parent is waiting for a journal.
    pub fn start(mut launch: Launch, interpreter: Interpreter) -> Self {
        let mut family = Family::from_environment();
        if family.is_child() {
            family.start_journal(Some(launch.argv.iter().skip(1).cloned().collect()));
        }
        // A worker's own command line says nothing of how to repeat its work.
        let is_worker =
            family.is_child() && launch.argv.iter().any(|word| WORKER_MARKS.iter().any(|mark| word.contains(mark)));
        if let Some(parents) = is_worker.then(|| serde_json::from_slice(&family.parents_note()?).ok()).flatten() {
            launch = Launch { variables: launch.variables, ..parents };
        }
        launch.rank = super::ranks::Rank::of(&launch).filter(|_| !is_worker);
        // An installed program, such as a kernel, says nothing of where the project is.
        let is_own = |script: &&std::path::Path| !script.iter().any(crate::origin::is_site_name);
        let root = Project::find_root(launch.script.as_deref().filter(is_own));
        let (config, notices) = match Config::load(&root.join(config::FILE_NAME)) {
            Ok(config) => (config, Vec::new()),
            Err(error) => (Config::default(), vec![format!("{error}\nrecording with the default settings")]),
        };
        let project = Arc::new(Project::with_config(root, config));
        let mut session = Self {
            system: System::new(&project, Some(&interpreter)),
            hasher: Hasher::new(project.clone()),
            wrapper: std::env::var(WRAPPED).ok().filter(|_| family.is_child()),
            project,
            launch,
            family,
            memory: Memory::default(),
            outside: Seen::from_now(),
            finished: Seen::default(),
            open: Vec::new(),
            carrier: Carrier::default(),
            memos: Memos::default(),
            settled: FxHashMap::default(),
            values: Values::default(),
            recent: FxHashSet::default(),
            folder: None,
            links: Vec::new(),
            open_folders: Vec::new(),
            backups: Vec::new(),
            importing: false,
            bulk: Bulk::default(),
            is_worker,
            products: 0,
            runs: 0,
            started: Instant::now(),
            notices,
        };
        session.observe(Event::Interpreter(interpreter));
        if !is_worker {
            let (own, events) = super::redirections::find(&session.system);
            session.launch.redirections = own;
            events.into_iter().for_each(|event| session.observe(event));
        }
        session
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    pub fn family(&self) -> &Family {
        &self.family
    }

    pub fn forget_recent(&mut self) {
        self.recent.clear();
        self.bulk = Bulk::default();
    }

    pub fn is_worker(&self) -> bool {
        self.is_worker
    }

    pub fn lasting(&self) -> &Seen {
        &self.outside
    }

    /// Whether what happens now may be kept from some later run.
    pub fn is_dividing(&self) -> bool {
        !self.open.is_empty() || self.family.is_child() || self.is_worker
    }

    pub fn observe(&mut self, event: Event) {
        self.family.tell(&event);
        self.memos.note(&event);
        self.file_away(event);
    }

    /// A first-party function starts, whose code has this address. `Some` if a cache may keep what it returns, with
    /// whether to be told of its next start.
    pub fn function_starting(&mut self, code: usize, function: Function, lasting: bool) -> Option<bool> {
        let is_cached = !self.open.is_empty()
            && (self.memos.is_known(code, &function) || self.builder().is_cached(&self.outside, &function));
        let again = is_cached.then(|| self.memos.enter(code, &function));
        if !function.qualified.ends_with("<module>") && self.is_news((&function, lasting)) {
            self.observe(Event::Code { function, how: How::Ran, lasting });
        }
        again
    }

    /// The source of a module that is being loaded from bytecode. With few modules, reading each is quicker than
    /// loading the stat cache.
    pub fn cached_source(&self, path: &Path, stamp: &Stamp) -> Option<Snapshot> {
        (self.outside.modules.len() >= FEWEST_FILES).then(|| Snapshot::of_file(&self.project, path, stamp))
    }

    pub fn function_returning(&mut self, code: usize) {
        self.memos.leave(code);
    }

    /// Runs that overlap in time, in threads or one inside another, all get it.
    fn file_away(&mut self, event: Event) {
        let is_product = matches!(event, Event::Value(..) | Event::Param(..) | Event::Artifact(_));
        if let (Event::Code { function, how: How::Ran, .. }, []) = (&event, &self.open[..]) {
            self.carrier.ran_outside(function);
        }
        match &mut self.open[..] {
            [.., last] if is_product => last.seen.apply(event),
            open @ [_, ..] if !event.is_lasting() => open.iter_mut().for_each(|run| run.seen.apply(event.clone())),
            _ => self.outside.apply(event),
        }
    }

    /// A value, a parameter or an artifact, for `run` or else for the implicit run.
    pub fn produce(&mut self, run: Option<RunId>, event: Event) {
        let only = (self.open.len() == 1).then_some(0);
        match self.open.iter().position(|open| Some(open.id) == run).or(only) {
            Some(at) => self.open[at].seen.apply(event),
            None if self.is_worker || self.wrapper.is_some() => {
                self.family.tell(&event);
                self.outside.apply(event);
            }
            None => {
                self.products += 1;
                self.outside.apply(event);
            }
        }
    }

    pub fn record(&mut self, run: Option<RunId>, key: String, recorded: &Recorded) {
        self.produce(run, Event::Value(key, serde_json::json!(recorded).to_string()));
    }

    /// Before a child starts, so that runs recorded there can depend on what was done here.
    pub fn expect_worker(&mut self) {
        self.family.leave_note(&serde_json::to_vec(&self.launch).unwrap_or_default());
        if !self.family.is_journalling() {
            self.family.start_journal(None);
            let mut past = self.everything();
            self.open.iter().for_each(|run| past.inherit(&run.seen));
            self.family.tell(&Event::Backlog(Box::new(past)));
        }
    }

    pub fn before_fork(&mut self) {
        self.hasher.stop();
    }

    /// The file that Python is running, once it is known.
    pub fn set_script(&mut self, script: PathBuf) {
        self.launch.script.get_or_insert(script);
    }

    pub fn after_fork_in_child(&mut self) {
        self.family.forked();
        self.family.start_journal(None);
        self.outside = self.everything();
        (self.outside.values, self.outside.params) = Default::default();
        std::mem::take(&mut self.open).iter().for_each(|run| self.outside.inherit(&run.seen));
        (self.is_worker, self.launch.rank) = (true, None);
        self.forget_recent();
        self.notices.clear();
    }

    /// A worker is about to take a task. Whether a run has begun or ended since its last.
    pub fn new_epoch(&mut self) -> bool {
        let moved = self.family.is_child() && self.family.epoch_moved();
        if moved {
            self.forget_recent();
            self.family.tell(&Event::Task);
        }
        moved
    }

    pub(super) fn gather_children(&mut self) {
        let news = self.family.news();
        for past in &news.standing {
            self.file_away(Event::Backlog(Box::new(past.clone())));
        }
        for past in &news.pooled {
            self.open.iter_mut().for_each(|run| run.pooled.inherit(past));
        }
        for event in news.events {
            self.memos.note_from_child(&event);
            self.file_away(event);
        }
        self.family.next_epoch();
        self.forget_recent();
    }

    /// `None` for the run that `unstale run` is already recording.
    pub fn begin(&mut self, name: String, mut boundary: Boundary) -> Option<RunId> {
        if self.wrapper.as_ref() == Some(&name) {
            return None;
        }
        self.gather_children();
        self.memos.boundary(std::mem::take(&mut boundary.hits), !self.open.is_empty());
        self.settle();
        self.runs += 1;
        let (id, mut seen) = (RunId(self.runs), Seen::default());
        self.open.iter().for_each(|outer| seen.inherit(&outer.seen));
        let mut carrier = std::mem::take(&mut self.carrier);
        carrier.begin(id, boundary, &|functions| self.builder().mentions(&self.outside, functions));
        self.carrier = carrier;
        self.open.push(Open { id, name, seen, pooled: Seen::default(), started: Instant::now() });
        Some(id)
    }

    pub fn end(&mut self, id: RunId, status: Status, mut boundary: Boundary) {
        self.gather_children();
        let Some(at) = self.open.iter().position(|open| open.id == id) else { return };
        let mut run = self.open.remove(at);
        self.hasher.stop();
        self.memos.boundary(std::mem::take(&mut boundary.hits), true);
        let builder = self.builder();
        builder.add_worker_state(&self.outside, &mut run.seen, &run.pooled);
        let used = builder.mentions(&self.outside, &mut run.seen.code.iter().map(|(function, _)| function));
        let cached: Vec<_> =
            self.carrier.earlier().filter(|function| builder.is_cached(&self.outside, function)).cloned().collect();
        run.seen.inherit(&self.memos.carried(&used));
        // A temporary file will not be there to tie this run to the earlier one that wrote it.
        let is_scratch = |file: &File| {
            self.finished.files.get(file).is_some_and(|it| it.made_folder) && self.system.is_temporary(Path::new(file))
        };
        if run.seen.files.extract_if(|file, it| it.read.is_some() && is_scratch(file)).count() > 0 {
            run.seen.inherit(&self.finished);
        }
        let carried = self.carrier.end(id, &run.seen, used, boundary, &self.outside);

        let mut seen = self.outside.clone();
        seen.values.clear();
        if self.has_implicit_run() {
            seen.files
                .retain(|file, it| it.read.is_some() || run.seen.files.contains_key(file) || !self.is_late(file, it));
        }
        if self.is_worker {
            seen.inherit(&self.family.parents_past());
        }
        seen.inherit(&carried);
        seen.extend(&run.seen);
        seen.code.extend(cached.into_iter().map(|function| (function, How::Earlier)));
        self.store(Name::Given(run.name.clone(), Origin::Python), &seen, status, run.started);
        self.values.stored(&run.name, run.seen.values.keys());
        // Every later cell can reach what the run left in the kernel.
        if self.launch.executed.is_some() { &mut self.outside } else { &mut self.finished }.inherit(&run.seen);
    }

    pub(super) fn builder(&self) -> Builder<'_> {
        Builder { project: &self.project, memory: &self.memory, hasher: &self.hasher, launch: &self.launch }
    }

    fn store(&mut self, name: Name, seen: &Seen, status: Status, started: Instant) {
        let notices = self.builder().finish(name, seen, status, started.elapsed());
        self.notices.extend(notices);
    }

    pub(super) fn everything(&self) -> Seen {
        let mut seen = self.outside.clone();
        seen.inherit(&self.finished);
        seen
    }

    /// Whether `foresee` would save more than it costs.
    pub fn is_worth_foreseeing(&self) -> bool {
        let is_brief = self.outside.files.len() + self.finished.files.len() <= MOST_LISTED;
        is_brief && self.launch.rank.is_none() && self.has_implicit_run() && self.has_implicit_results()
    }

    /// Gets ahead with the implicit run's record, on another core while Python shuts down. No verdict turns on it.
    pub fn foresee(&mut self) {
        self.gather_children();
        let seen = self.everything();
        if !seen.modules.is_empty() && seen.unobserved().next().is_none() {
            self.builder().foresee(&seen);
        }
    }

    /// As the process ends. Writes the implicit run if it recorded anything.
    pub fn finish(&mut self, status: Status) {
        for id in self.open.iter().rev().map(|open| open.id).collect::<Vec<_>>() {
            self.end(id, Status::Unfinished, Boundary::default());
        }
        self.gather_children();
        self.hasher.stop();
        let implicit = self.has_implicit_run() && self.has_implicit_results();
        if self.launch.rank.is_some() {
            self.end_rank(implicit, status, self.started.elapsed());
        } else if implicit {
            let mut seen = std::mem::take(&mut self.outside);
            seen.inherit(&self.finished);
            self.store(Name::Implicit, &seen, status, self.started);
        }
        if !self.is_worker && self.project.store.cache.folder().exists() {
            self.project.store.cache.save();
        }
        self.family.dissolve();
    }
}
