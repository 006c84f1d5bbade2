//! `unstale run`: records any command, from outside.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Instant;

use unstale_store::record::{Origin, Status, Tracking};
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_trace::family::{self, Family};
use unstale_trace::{Event, Seen};

use super::Launch;
use super::build::{Builder, Memory, Name};
use super::hasher::{self, Hasher};
use super::session::WRAPPED;
use super::system::System;
use super::{programs, redirections};
use crate::{Error, Project, import};

/// Names the file in which a program that is not Python can hand back values.
const VALUES: &str = "UNSTALE_VALUES";

#[derive(Default)]
pub struct Declared {
    /// Code that unstale cannot analyse. Like an input, it counts by content.
    pub deps: Vec<PathBuf>,
    pub inputs: Vec<PathBuf>,
    pub outs: Vec<PathBuf>,
}

pub struct Wrapped {
    pub status: ExitStatus,
    pub notices: Vec<String>,
    /// False if the command ran and its record could not be written.
    pub stored: bool,
}

pub fn wrap(project: &Project, id: &str, declared: &Declared, argv: &[OsString]) -> Result<Wrapped, Error> {
    let mut launch = Launch::here(argv.iter().map(|word| word.to_string_lossy().into_owned()).collect(), None);
    let mut seen = declarations(project, declared, &launch.folder)?;
    let system = System::new(project, None);
    let (own, redirected) = redirections::find(&system);
    launch.redirections = own;
    let before =
        [programs::examine((project, &system), &launch.argv, &launch.folder, i64::MAX, true), redirected].concat();

    let mut family = Family::from_environment();
    let unwritable = |error| Error::BadFile {
        path: family.folder().to_owned(),
        cause: format!("{error}; set TMPDIR to a folder that can be written"),
    };
    family.create_folder().map_err(unwritable)?;
    let values = family.folder().join(format!("values-{}", std::process::id()));
    let mut command = Command::new(argv.first().ok_or_else(|| Error::Refused("give a command after `--`".into()))?);
    command.args(&argv[1..]).env(family::VARIABLE, family.variable()).env(WRAPPED, id).env(VALUES, &values);
    command.env("UNSTALE_ROOT", project.root());
    let started = Instant::now();
    let exit = wait(&mut command);
    let (took, news) = (started.elapsed(), family.news());
    let handed = fs::metadata(&values).is_ok_and(|meta| meta.len() > 0).then(|| import::read_values(&values));
    family.dissolve();
    let exit = exit.map_err(|error| Error::Refused(format!("cannot start {}: {error}", launch.argv[0])))?;

    before.into_iter().chain(news.events).for_each(|event| seen.apply(event));
    let mut status = if exit.success() { Status::Complete } else { Status::Failed(exit.to_string()) };
    let mut notices = Vec::new();
    match handed.transpose() {
        Ok(values) => {
            seen.values.extend(values.into_iter().flatten().map(|(key, it)| (key, serde_json::json!(it).to_string())))
        }
        Err(error) => {
            notices.push(format!("ERROR: the values in ${VALUES} could not be read: {error}"));
            status = Status::Failed(format!("its values in ${VALUES} could not be read"));
        }
    }
    let hasher = Hasher::new(Arc::new(Project::with_config(project.root().to_owned(), project.config.clone())));
    notices.extend(Builder { project, memory: &Memory::default(), hasher: &hasher, launch: &launch }.finish(
        Name::Given(id.into(), Origin::Command),
        &seen,
        status,
        took,
    ));
    project.store.cache.save();
    Ok(Wrapped { status: exit, stored: !notices.iter().any(|notice| notice.starts_with("ERROR")), notices })
}

fn declarations(project: &Project, declared: &Declared, folder: &Path) -> Result<Seen, Error> {
    let mut seen = Seen::from_now();
    let absolute = |path: &PathBuf| folder.join(path).components().collect::<PathBuf>();
    for path in declared.deps.iter().chain(&declared.inputs).map(absolute) {
        let missing = || Error::BadFile {
            path: path.clone(),
            cause: "there is no such file; an input must exist before the run".into(),
        };
        let (stamp, file) = (Stamp::of(&path).ok_or_else(missing)?, unstale_trace::File::from(path.as_os_str()));
        if stamp.kind != Kind::Folder {
            let reading = hasher::reading(&path, stamp, false);
            seen.apply(Event::Read(file.clone(), reading));
            hasher::hash_if_unchanged(project, &path, &reading)
                .into_iter()
                .for_each(|hash| seen.apply(Event::Hashed(file.clone(), stamp, hash)));
        }
        seen.apply(Event::Input(file, Tracking::Content, stamp::now()));
    }
    declared.outs.iter().for_each(|path| seen.apply(Event::Artifact(absolute(path).as_os_str().into())));
    Ok(seen)
}

/// The terminal sends Ctrl-C to the child itself. Other requests to stop are passed on, and its end is awaited.
#[cfg(unix)]
fn wait(command: &mut Command) -> std::io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};

    let mut signals = SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let sent = signals.wait().filter(|it| it.signal != SIGCHLD && (it.signal != SIGINT || it.process.is_some()));
        sent.filter_map(|it| Signal::from_named_raw(it.signal))
            .for_each(|signal| _ = kill_process(Pid::from_child(&child), signal));
    }
}

#[cfg(not(unix))]
fn wait(command: &mut Command) -> std::io::Result<ExitStatus> {
    command.status()
}
