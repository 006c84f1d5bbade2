//! Observations that travel from a cluster's workers to a driver, which need not share a disk with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use unstale_footprint::finder;
use unstale_store::content;
use unstale_store::stamp::Stamp;
use unstale_syntax::Hash;
use unstale_trace::{Event, File, Function, How, Listing, Module, Reading, Seen, journal};

use super::{Session, code, hasher};
use crate::sources::Sources;

/// Some of what one worker saw, and the work that it was doing at the time.
pub struct Batch {
    pub worker: String,
    pub owners: Vec<String>,
    /// `None` from a worker that cannot observe.
    pub bytes: Option<Vec<u8>>,
}

/// All that a driver has heard from one cluster.
#[derive(Default)]
pub struct Cluster {
    workers: BTreeMap<String, Worker>,
}

#[derive(Default)]
struct Worker {
    /// Its project's root.
    root: Option<PathBuf>,
    /// The driver's name for each of its source files.
    files: BTreeMap<File, File>,
    batches: Vec<(Vec<String>, Vec<Event>)>,
    is_blind: bool,
}

impl Session {
    /// Becomes a cluster's worker. The first batch holds all that was seen so far.
    pub fn serve(&mut self) {
        self.is_worker = true;
        let mut past = self.everything();
        let mut events = vec![Event::Note(journal::EXTENSION.into()), Event::Search(vec![self.project.root().into()])];
        events.extend(past.modules.drain(..).map(Event::Loaded));
        events.extend(past.packages.into_iter().map(|(site, top)| Event::Package { site, top }));
        events.extend(past.whole.into_iter().map(|(file, why)| Event::Whole(file, why)));
        events.extend(past.doubts.into_iter().map(|(file, why)| Event::Doubt(file, why)));
        events.extend(past.code.into_iter().map(|(function, how)| Event::Code { function, how, lasting: true }));
        let mut read = Seen::default();
        read.files = past.files;
        events.push(Event::Lasting(Box::new(read)));
        self.family.outbox = Some(events);
    }

    pub fn has_batch(&self) -> bool {
        self.family.outbox.as_ref().is_some_and(|events| !events.is_empty())
    }

    /// Files are hashed here, since the driver's copies may differ.
    pub fn take_batch(&mut self) -> Vec<u8> {
        let mut events = self.family.outbox.as_mut().map(std::mem::take).unwrap_or_default();
        let hash = |file: &File, reading: &Reading| {
            let is_small = reading.stamp.size <= self.project.config.files.largest();
            is_small.then(|| hasher::hash_if_unchanged(&self.project, Path::new(file), reading)).flatten()
        };
        let mut hashed = Vec::new();
        for event in &mut events {
            match event {
                Event::Read(file, it) => {
                    hashed.extend(hash(file, it).map(|hash| Event::Hashed(file.clone(), it.stamp, hash)))
                }
                Event::Lasting(seen) => {
                    for (file, used) in &mut seen.files {
                        used.hash = used.hash.or(used.read.and_then(|it| hash(file, &it)));
                    }
                }
                _ => {}
            }
        }
        events.iter().chain(&hashed).flat_map(journal::frame).collect()
    }

    /// The driver's copy of a worker's module: the one of that name, or else the one at that place in the project.
    fn counterpart(&self, worker: &Worker, module: &Module) -> File {
        let by_name = || {
            let name = module.name.as_ref()?;
            let loaded = self.outside.modules.iter().find(|it| it.name.as_ref() == Some(name));
            loaded.map(|it| it.file.clone()).or_else(|| {
                let sources = Sources::new(&self.project, &self.memory.parsed, Default::default());
                let search: Vec<String> =
                    self.outside.search.iter().map(|it| self.project.paths.portable(it)).collect();
                Some(
                    self.project
                        .paths
                        .resolve(finder::find_dotted(&sources, &search, name)?.file()?)
                        .as_os_str()
                        .into(),
                )
            })
        };
        by_name().unwrap_or_else(|| worker.local(self.project.root(), &module.file))
    }

    /// Why the driver's copy is not what the worker ran, if it is not.
    fn difference(&self, module: &Module) -> Option<&'static str> {
        let loaded = self.outside.loads(&module.file).next().map(|it| it.text.to_vec());
        let Some(own) = loaded.or_else(|| fs::read(Path::new(&module.file)).ok()) else { return Some("is only on") };
        let is_same = content::source_text(&own) == module.raw || code::meaning(&own) == code::meaning(&module.text);
        (!is_same).then_some("is different on")
    }
}

impl Cluster {
    pub fn hear(&mut self, session: &Session, Batch { worker, owners, bytes }: Batch) {
        let worker = self.workers.entry(worker).or_default();
        let mut events = bytes.map(|bytes| journal::parse(&bytes).0).unwrap_or_default();
        if worker.root.is_none() && !worker.is_blind {
            match &events[..] {
                [Event::Note(version), Event::Search(root), ..] if version == journal::EXTENSION => {
                    worker.root = root.first().cloned();
                    events.drain(..2);
                }
                _ => worker.is_blind = true,
            }
        }
        events.retain(|_| !worker.is_blind);
        for event in &events {
            if let Event::Loaded(module) = event {
                let own = session.counterpart(worker, module);
                worker.files.insert(module.file.clone(), own);
            }
        }
        let events = events.into_iter().filter_map(|event| worker.translate(session.project.root(), event)).collect();
        worker.batches.push((owners, events));
    }

    /// Tells the session of the work of these owners, and of what else on their workers can have reached it.
    /// The products of `owners[0]` are the session's own.
    pub fn tell(&self, session: &mut Session, owners: &[String]) {
        for (name, worker) in &self.workers {
            let is_ours = |of: &Vec<String>| of.iter().any(|owner| owners.contains(owner));
            if !worker.batches.iter().any(|(of, _)| is_ours(of)) {
                continue;
            }
            if worker.is_blind {
                session.miss_remote(&format!("Dask worker {name} does not have this release of unstale"));
            }
            let mut past = Seen::default();
            for (of, events) in &worker.batches {
                let is_own = owners.first().is_some_and(|own| of.contains(own));
                for event in events.iter().filter(|event| is_ours(of) || is_here(event)).cloned() {
                    match event {
                        Event::Loaded(module) => worker_loaded(session, name, module),
                        Event::Hashed(ref file, _, hash) if is_ours(of) => {
                            compare_data(session, name, file, hash);
                            session.observe(event);
                        }
                        Event::Lasting(ref seen) => {
                            let hashed = seen.files.iter().filter_map(|(file, used)| Some((file, used.hash?)));
                            hashed.for_each(|(file, hash)| compare_data(session, name, file, hash));
                            session.observe(event);
                        }
                        Event::Value(..) | Event::Param(..) | Event::Artifact(_) | Event::Wrote(..) if !is_own => {}
                        _ if is_ours(of) || event.is_lasting() => session.observe(event),
                        _ => past.apply(event),
                    }
                }
            }
            remember(session, &past);
        }
    }
}

/// False for the code of another client's project.
fn is_here(event: &Event) -> bool {
    match event {
        Event::Loaded(Module { file, .. })
        | Event::Code { function: Function { file, .. }, .. }
        | Event::Whole(Some(file), _)
        | Event::Doubt(file, _)
        | Event::Fetched(file) => Path::new(file).exists(),
        _ => true,
    }
}

fn worker_loaded(session: &mut Session, worker: &str, module: Module) {
    if let Some(how) = session.difference(&module) {
        session.observe(Event::Doubt(module.file.clone(), format!("{how} Dask worker {worker}")));
    }
    session.observe(Event::Loaded(module));
}

/// A record keeps one hash for a file, so a copy that differs from the driver's would go unnoticed.
fn compare_data(session: &mut Session, worker: &str, file: &File, hash: Hash) {
    let path = Path::new(file);
    let is_own = |seen: &Seen| seen.files.get(file).is_some_and(|used| used.wrote.is_some());
    let is_written = is_own(&session.outside) || session.open.iter().any(|run| is_own(&run.seen));
    let own = Stamp::of(path).and_then(|stamp| content::file(&session.project.store.cache, path, &stamp).ok());
    if !is_written && own.is_some_and(|own| own != hash) {
        session.observe(Event::Doubt(file.clone(), format!("is different on Dask worker {worker}")));
    }
}

/// What a worker did for others counts if it may have left state, or answers from a cache.
fn remember(session: &mut Session, past: &Seen) {
    let mut kept = Seen::default();
    let outside = &session.outside;
    session.builder().add_worker_state(outside, &mut kept, past);
    let earlier: BTreeSet<_> = past.code.iter().map(|(it, _)| (&it.file, &it.qualified, it.line)).collect();
    for (file, qualified, line) in earlier.into_iter().filter(|(file, ..)| outside.is_loaded(file)) {
        kept.code.insert((Function { file: file.clone(), qualified: qualified.clone(), line }, How::Earlier));
    }
    session.observe(Event::Backlog(Box::new(kept)));
}

impl Session {
    /// Work was done on a cluster, unseen.
    pub fn miss_remote(&mut self, why: &str) {
        self.observe(Event::Whole(None, why.into()));
        self.observe(Event::Note(format!("{why}, so files that tasks read may be missing")));
    }
}

impl Worker {
    /// The same place in the driver's project. A path that the driver has too is left alone.
    fn local(&self, root: &Path, file: &File) -> File {
        let path = Path::new(file);
        let below = self.root.as_ref().filter(|_| !path.starts_with(root)).and_then(|own| path.strip_prefix(own).ok());
        let moved = below.map(|below| root.join(below)).filter(|moved| moved.exists() || !path.exists());
        self.files.get(file).cloned().or(moved.map(|moved| moved.as_os_str().into())).unwrap_or_else(|| file.clone())
    }

    fn files_of(&self, root: &Path, seen: Seen) -> Seen {
        let mut moved = Seen::default();
        moved.files.extend(seen.files.into_iter().map(|(file, used)| (self.local(root, &file), used)));
        let many = seen.many.into_iter().map(|((folder, ending), at)| Event::ReadMany(folder, ending, at));
        let asked = seen.asked.into_iter().map(|(file, fact)| Event::Asked(file, fact));
        let events = many.chain(asked).chain(seen.listings.into_values().map(Event::Listed));
        events.filter_map(|event| self.translate(root, event)).for_each(|event| moved.apply(event));
        moved
    }

    fn translate(&self, root: &Path, event: Event) -> Option<Event> {
        let local = |file: File| self.local(root, &file);
        Some(match event {
            Event::Loaded(module) => Event::Loaded(Module { file: local(module.file), ..module }),
            Event::Code { function, how, lasting } => {
                Event::Code { function: Function { file: local(function.file), ..function }, how, lasting }
            }
            Event::Fetched(file) => Event::Fetched(local(file)),
            Event::Whole(file, why) => Event::Whole(file.map(local), why),
            Event::Doubt(file, why) => Event::Doubt(local(file), why),
            Event::Read(file, reading) => Event::Read(local(file), reading),
            Event::ReadMany(folder, ending, at) => Event::ReadMany(local(folder), ending, at),
            Event::Sought(file) => Event::Sought(local(file)),
            Event::Asked(file, fact) => Event::Asked(local(file), fact),
            Event::Lasting(seen) => Event::Lasting(Box::new(self.files_of(root, *seen))),
            Event::Hashed(file, stamp, hash) => Event::Hashed(local(file), stamp, hash),
            Event::Wrote(file, writing) => Event::Wrote(local(file), writing),
            Event::MadeFolder(file) => Event::MadeFolder(local(file)),
            Event::Probed(file, found) => Event::Probed(local(file), found),
            Event::Listed(listing) => Event::Listed(Listing { folder: local(listing.folder), ..listing }),
            Event::Input(file, by, since) => Event::Input(local(file), by, since),
            Event::Artifact(file) => Event::Artifact(local(file)),
            Event::Named(file, stamp, at) => Event::Named(local(file), stamp, at),
            Event::Package { .. } | Event::Note(_) | Event::Word(_) | Event::Misfit(_) | Event::Spawned(_) => event,
            Event::Value(..) | Event::Param(..) | Event::ValueRead(..) => event,
            // The worker's own environment and process are not the driver's.
            _ => return None,
        })
    }
}
