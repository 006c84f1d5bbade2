//! The ranks of one parallel job give one record. Each leaves its part in the cache, and none waits for another:
//! whoever brings the last part writes the record. Until then the record is stale and says who is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstale_store::atomic::{self, Lock};
use unstale_store::record::{Origin, Status};
use unstale_store::stamp;
use unstale_syntax::Hash;
use unstale_trace::{Event, Seen, journal};

use super::Launch;
use super::Session;
use super::build::{Builder, Name};

/// Set by a rank for its children, which inherit its other variables and are no ranks.
pub const CLAIMED: &str = "UNSTALE_RANK";

struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// Variables that tell its jobs apart, and whether they always do.
    job: &'static str,
    is_unique: bool,
    /// What starts that many ranks again.
    command: &'static str,
}

const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        rank: "RANK",
        size: "WORLD_SIZE",
        job: "TORCHELASTIC_RUN_ID TORCHELASTIC_RESTART_COUNT MASTER_ADDR MASTER_PORT",
        is_unique: false,
        command: "torchrun --standalone --nproc-per-node",
    },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        job: "PMIX_NAMESPACE",
        is_unique: false,
        command: "mpiexec -n",
    },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        job: "PMI_KVSNAME PMI_JOBID",
        is_unique: false,
        command: "mpiexec -n",
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        job: "SLURM_JOB_ID SLURM_STEP_ID SLURM_RESTART_COUNT",
        is_unique: true,
        command: "srun -n",
    },
];

/// Variables that differ between ranks or launches, and so are no part of the command.
const PER_RANK: &str =
    "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_ ROLE_ MASTER_ TORCHELASTIC_ OMPI_ PMI MPI_ SLURM_";

/// Parts are named by their run, or this for all that a rank did.
const EXIT: &str = "exit";

#[derive(Clone)]
pub struct Rank {
    number: u32,
    size: u32,
    job: String,
    /// Shared by the ranks of one launch on one machine.
    parent: u32,
    since: i64,
    /// Empty where one command cannot start the job.
    argv: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    /// `None` for the part of a rank that has ended.
    run: Option<String>,
    /// It has ended, and has an implicit run.
    implicit: bool,
    status: Status,
    took: Duration,
    parent: u32,
    at: i64,
}

/// By run, then by rank.
type Parts = BTreeMap<String, BTreeMap<u32, PathBuf>>;

impl Rank {
    pub(super) fn of(launch: &Launch) -> Option<Self> {
        let get = |name: &str| launch.variables.get(name);
        let (launcher, number, size) = LAUNCHERS.iter().find_map(|it| {
            let (number, size): (u32, u32) = (get(it.rank)?.parse().ok()?, get(it.size)?.parse().ok()?);
            (size > 1 && number < size).then_some((it, number, size))
        })?;
        if get(CLAIMED).is_some_and(|claimed| *claimed == format!("{number}/{size}")) {
            return None;
        }
        let ids: Vec<_> = launcher.job.split(' ').filter_map(get).collect();
        let arguments = if ids.is_empty() { &launch.argv[..] } else { &[] };
        let job = Hash::of(format!("{ids:?}{size}{:?}{arguments:?}", launch.script).as_bytes()).to_string();
        let mut argv: Vec<String> = launcher.command.split(' ').map(Into::into).chain([size.to_string()]).collect();
        match launcher.rank {
            "RANK" if get("LOCAL_WORLD_SIZE") != get(launcher.size) => argv.clear(),
            "RANK" => argv.extend(launch.argv.iter().skip(1).skip_while(|word| *word == "-u").cloned()),
            _ => argv.extend(launch.argv.iter().cloned()),
        }
        Some(Self {
            number,
            size,
            job,
            parent: if launcher.is_unique { 0 } else { parent() },
            since: stamp::now(),
            argv,
        })
    }

    /// The value of [`CLAIMED`].
    pub fn claim(&self) -> String {
        format!("{}/{}", self.number, self.size)
    }

    pub(super) fn end_run(
        &self,
        builder: &Builder,
        run: String,
        seen: &Seen,
        status: Status,
        took: Duration,
    ) -> Vec<String> {
        self.report(
            builder,
            Part { run: Some(run), implicit: false, status, took, parent: self.parent, at: stamp::now() },
            seen,
        )
    }

    fn report(&self, builder: &Builder, part: Part, seen: &Seen) -> Vec<String> {
        let cache = &builder.project.store.cache;
        let (all, folder) = (cache.folder().join("ranks"), cache.folder().join("ranks").join(&self.job));
        let key = part.run.as_ref().map_or(EXIT.into(), |run| Hash::of(run.as_bytes()).to_string());
        let work = || {
            cache.create().and_then(|()| fs::create_dir_all(&all))?;
            let _lock = Lock::take(&all.join("lock"))?;
            fs::create_dir_all(&folder)?;
            let header = Event::Note(serde_json::json!(part).to_string());
            let bytes =
                [header, Event::Backlog(Box::new(seen.clone()))].iter().flat_map(journal::frame).collect::<Vec<_>>();
            atomic::write(&folder.join(format!("{key}-{}.{}", self.number, journal::EXTENSION)), &bytes)?;
            Ok::<_, std::io::Error>(self.settle(builder, &folder, &key))
        };
        work().unwrap_or_else(|error| {
            let mut seen = seen.clone();
            seen.apply(doubt(builder, format!("rank {} could not share what it saw: {error}", self.number)));
            let name = part
                .run
                .clone()
                .map(|run| Name::Given(run, Origin::Python))
                .or(part.implicit.then_some(Name::Implicit));
            name.map(|name| builder.store(name, &seen, part.status.clone(), part.took)).unwrap_or_default()
        })
    }

    /// The parts of this launch. An earlier one with the same ids may have left some.
    fn parts(&self, folder: &Path) -> Parts {
        let mut parts = Parts::new();
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = path.file_stem().and_then(|stem| stem.to_str()?.split_once('-'));
            let is_current = |part: Part| part.parent == self.parent || part.at >= self.since;
            if let Some((key, Ok(rank))) = name.map(|(key, rank)| (key.to_owned(), rank.parse()))
                && path.extension().is_some_and(|end| end == journal::EXTENSION)
                && header(&path).is_some_and(is_current)
            {
                parts.entry(key).or_default().insert(rank, path);
            }
        }
        parts
    }

    /// Writes the records that a new part, of the run `key`, begins or completes.
    fn settle(&self, builder: &Builder, folder: &Path, key: &str) -> Vec<String> {
        let mut parts = self.parts(folder);
        let exits = parts.remove(EXIT).unwrap_or_default();
        let mut notices = Vec::new();
        for (run, own) in &parts {
            let mut all = exits.clone();
            all.extend(own.clone());
            let adds = run == key || key == EXIT && !own.contains_key(&self.number);
            if adds && (all.len() == self.size as usize || run == key && own.len() == 1) {
                let name = own.values().find_map(|path| header(path)?.run).unwrap_or_default();
                notices.extend(self.merge(builder, Name::Given(name, Origin::Python), &all));
            }
        }
        let implicit: BTreeSet<u32> =
            exits.iter().filter(|(_, path)| header(path).is_some_and(|it| it.implicit)).map(|it| *it.0).collect();
        let is_over = exits.len() == self.size as usize;
        if key == EXIT && (is_over && !implicit.is_empty() || implicit == BTreeSet::from([self.number])) {
            notices.extend(self.merge(builder, Name::Implicit, &exits));
        }
        if is_over {
            let _ = fs::remove_dir_all(folder);
        }
        notices
    }

    /// Where ranks record the same key, the lowest one's value is kept.
    fn merge(&self, builder: &Builder, name: Name, parts: &BTreeMap<u32, PathBuf>) -> Vec<String> {
        let (mut all, mut status, mut took) = (Seen::default(), Status::Complete, Duration::ZERO);
        all.since = self.since;
        let mut missing: BTreeSet<u32> = (0..self.size).collect();
        for (rank, path) in parts {
            let Some((part, mut seen)) = read(path) else { continue };
            missing.remove(rank);
            let has_products = part.run.is_some() || matches!(name, Name::Implicit);
            seen.values.retain(|key, _| has_products && !all.values.contains_key(key));
            seen.params.retain(|key, _| has_products && !all.params.contains_key(key));
            all.extend(&seen);
            took = took.max(part.took);
            status = match part.status {
                Status::Failed(how) => Status::Failed(format!("{how} in rank {rank}")),
                Status::Unfinished => Status::Unfinished,
                Status::Complete => status,
            };
        }
        if let Some(first) = missing.first() {
            let others = if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
            all.apply(doubt(builder, format!("has no report from rank {first}{others} of {}", self.size)));
        }
        all.variables.retain(|name, _| !PER_RANK.split(' ').any(|start| name.starts_with(start)));
        let launch = &Launch { argv: self.argv.clone(), ..builder.launch.clone() };
        Builder { launch, ..*builder }.store(name, &all, status, took)
    }
}

fn doubt(builder: &Builder, why: String) -> Event {
    Event::Doubt(builder.launch.script.as_deref().unwrap_or(&builder.launch.folder).as_os_str().into(), why)
}

fn header(path: &Path) -> Option<Part> {
    use std::io::Read;
    let mut start = Vec::new();
    fs::File::open(path).ok()?.take(8 << 10).read_to_end(&mut start).ok()?;
    let Event::Note(json) = journal::parse(&start).0.into_iter().next()? else { return None };
    serde_json::from_str(&json).ok()
}

fn read(path: &Path) -> Option<(Part, Seen)> {
    let Event::Backlog(seen) = journal::read_from(path, &mut 0).pop()? else { return None };
    Some((header(path)?, *seen))
}

fn parent() -> u32 {
    #[cfg(unix)]
    return std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    std::process::id()
}

impl Session {
    pub fn rank(&self) -> Option<&Rank> {
        self.launch.rank.as_ref()
    }

    /// All that this rank did counts for the runs that it took no part in.
    pub(super) fn end_rank(&mut self, implicit: bool, status: Status, took: Duration) {
        let Some(rank) = self.launch.rank.as_ref() else { return };
        let part = Part { run: None, implicit, status, took, parent: rank.parent, at: stamp::now() };

        let notices = rank.report(&self.builder(), part, &self.everything());
        self.notices.extend(notices);
    }
}
