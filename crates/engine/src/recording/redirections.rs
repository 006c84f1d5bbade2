//! This process's `< input` and `> output`, where the system tells of them.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_trace::{Event, WriteMode, Writing};

use super::hasher;
use super::system::System;

/// Those that belong to its own command line. Repeating one that a whole script shares would overwrite others' work.
#[derive(Clone, Default, Hash, Serialize, Deserialize)]
pub struct Redirections {
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
}

pub fn find(system: &System) -> (Redirections, Vec<Event>) {
    let open = |process: &str| [0, 1, 2].map(|number| fs::read_link(format!("/proc/{process}/fd/{number}")).ok());
    let [input, output, errors] = open("self");
    let file = |path: Option<PathBuf>| {
        let path = path.filter(|path| path.is_absolute() && !system.owns(path))?;
        Some((Stamp::of(&path).filter(|stamp| stamp.kind == Kind::File)?, path))
    };
    let is_data = |path: &PathBuf| {
        system.is_in_project(path)
            && Some(path) != errors.as_ref()
            && path.extension().is_none_or(|end| end != "log" && end != "out")
    };
    let is_own = |path: &PathBuf| !open(&parent()).into_iter().flatten().any(|shared| shared == *path);
    let (mut own, mut events) = (Redirections::default(), Vec::new());
    if let Some((stamp, path)) = file(input) {
        events.push(Event::Read(path.as_os_str().into(), hasher::reading(&path, stamp, true)));
        own.input = Some(path).filter(is_own);
    }
    if let Some((stamp, path)) = file(output.filter(is_data)) {
        let before = Some(stamp).filter(|stamp| stamp.size > 0);
        let writing = Writing { at: stamp::now(), before, mode: WriteMode::Append, figure: false };
        events.push(Event::Wrote(path.as_os_str().into(), writing));
        own.output = Some(path).filter(|path| before.is_none() && !is_appended() && is_own(path));
    }
    (own, events)
}

fn parent() -> String {
    #[cfg(unix)]
    return std::os::unix::process::parent_id().to_string();
    #[cfg(not(unix))]
    return String::new();
}

/// As with `>>`.
fn is_appended() -> bool {
    #[cfg(unix)]
    return rustix::fs::fcntl_getfl(std::io::stdout()).is_ok_and(|it| it.contains(rustix::fs::OFlags::APPEND));
    #[cfg(not(unix))]
    return true;
}
