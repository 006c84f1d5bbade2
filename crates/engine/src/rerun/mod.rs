//! Redoing runs with their recorded commands.

mod backup;
mod dask;
mod launch;
mod plan;
mod schedule;
mod verify;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::{env, fs};

use serde::Serialize;
use unstale_store::Stored;

use crate::command::{self, Invocation};
use crate::moved::Moved;
use crate::{Hash, Project, lookup};
pub use dask::Dask;
pub use launch::{Launcher, Local};
pub use plan::{Job, Mode, Plan};

/// Holds a hash of the id of each run that is to be done even if it is fresh.
const DEMANDED: &str = "UNSTALE_REDO";

/// Whether the rerun that started this process wants `run` done, so that `fresh()` must not skip it.
pub(crate) fn is_demanded(run: &str) -> bool {
    env::var(DEMANDED).is_ok_and(|runs| runs == "all" || runs.split(' ').any(|it| it == demand(run)))
}

fn demand(run: &str) -> String {
    Hash::of(run.as_bytes()).to_string()
}

pub struct Rerun<'a> {
    pub project: &'a Project,
    /// The records that the plan was made from.
    pub before: &'a [Stored],
    pub plan: &'a Plan,
    pub launcher: &'a dyn Launcher,
    pub secrets: BTreeMap<String, OsString>,
    /// How many commands may run at once. With more than one, their output goes to log files.
    pub slots: usize,
    pub stop: &'a AtomicBool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Ending {
    Ran,
    /// What it reads came out the same.
    Skipped,
    Failed {
        how: String,
        log: Option<String>,
    },
    /// A command that it waits for failed.
    Blocked,
    Interrupted,
}

pub enum Event<'a> {
    /// With an estimate of the time that the whole plan still needs.
    Started {
        job: &'a Job,
        number: usize,
        seconds_left: f64,
    },
    Ended {
        job: &'a Job,
        ending: &'a Ending,
    },
}

#[derive(Default)]
pub struct Outcome {
    /// One for each job of the plan.
    pub endings: Vec<Ending>,
    pub moved: Vec<Moved>,
    /// Runs whose values and outputs came out exactly as before.
    pub reproduced: Vec<String>,
    /// Runs whose commands succeeded without settling them, each with the reason.
    pub unsettled: BTreeMap<String, String>,
    /// New files that a verification wrote and could not safely remove.
    pub left_behind: Vec<String>,
}

impl Rerun<'_> {
    fn invocation(&self, job: &Job) -> Invocation {
        let mut invocation = command::expand(&job.command, &self.project.paths, &self.secrets);
        if env::var_os("UNSTALE_ROOT").is_some() {
            invocation.env.insert("UNSTALE_ROOT".into(), Some(self.project.root().into()));
        }
        if self.plan.mode != Mode::Stale && job.certain {
            // A variable's length is limited.
            let runs = if job.runs.len() > 1000 {
                vec!["all".into()]
            } else {
                Vec::from_iter(job.runs.iter().map(|run| demand(run)))
            };
            invocation.env.insert(DEMANDED.into(), Some(runs.join(" ").into()));
        }
        if let Some(program) =
            invocation.argv.first_mut().filter(|program| is_lost_python(&invocation.folder, Path::new(program)))
        {
            *program = "python".into();
        }
        invocation.env.entry("PATH".into()).or_insert_with(|| self.search_path(job));
        invocation.redirected(&job.command, &self.project.paths)
    }

    /// `python` is the run's own environment's if that is in the project, and as a last resort the one beside us.
    fn search_path(&self, job: &Job) -> Option<OsString> {
        let programs = if cfg!(windows) { "Scripts" } else { "bin" };
        let own = job.prefix.as_ref().map(|prefix| self.project.paths.resolve(prefix).join(programs));
        let beside = env::current_exe().ok().and_then(|program| program.parent().map(Path::to_owned));
        let path = env::var_os("PATH").unwrap_or_default();
        env::join_paths(own.into_iter().chain(env::split_paths(&path)).chain(beside)).ok().or(Some(path))
    }

    fn log_path(&self, job: &Job) -> Option<PathBuf> {
        let (store, folder) = (&self.project.store, self.project.store.cache.folder().join("logs"));
        store.cache.create().and_then(|()| fs::create_dir_all(&folder)).ok()?;
        Some(folder.join(store.record_path(job.runs.first()?).file_name()?).with_extension("log"))
    }

    fn launch(&self, invocation: &Invocation, log: Option<PathBuf>) -> Ending {
        match self.launcher.run(invocation, log.as_deref(), self.stop) {
            Ok(()) => Ending::Ran,
            Err(_) if self.is_stopped() => Ending::Interrupted,
            Err(how) => Ending::Failed { how, log: log.map(|log| self.project.paths.portable(&log)) },
        }
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn compare(&self, run: &str, new: Option<&Stored>, outcome: &mut Outcome) {
        let old = lookup::stored(self.before, run);
        let moved = Moved::between(run, old.map(|it| &it.record), new.map(|it| &it.record));
        if moved.is_empty() { outcome.reproduced.push(moved.run) } else { outcome.moved.push(moved) }
    }
}

/// An interpreter that was named by its path, on another machine or in an environment since deleted.
fn is_lost_python(folder: &Path, program: &Path) -> bool {
    let is_python = program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    is_python && program.components().count() > 1 && !folder.join(program).exists()
}
