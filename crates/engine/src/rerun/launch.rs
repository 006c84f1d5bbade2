//! How a command is started and waited for: the one part of a rerun that depends on where it runs.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use crate::command::Invocation;

/// How often a waiting launcher looks at `stop`, and how long a command then has to end by itself.
const POLL: Duration = Duration::from_millis(25);
const GRACE: Duration = Duration::from_secs(3);

pub trait Launcher: Sync {
    /// Runs the command to its end, or says how it failed. Its output goes to `log`, or else to standard error.
    /// Once `stop` is set it ends the command, with all that the command started. Called from several threads.
    fn run(&self, invocation: &Invocation, log: Option<&Path>, stop: &AtomicBool) -> Result<(), String>;
}

/// On this machine.
pub struct Local;

impl Launcher for Local {
    fn run(&self, invocation: &Invocation, log: Option<&Path>, stop: &AtomicBool) -> Result<(), String> {
        let program = invocation.argv.first().cloned().unwrap_or_default();
        let child = command(invocation, log).and_then(|mut command| command.spawn());
        let mut child = child.map_err(|error| format!("cannot start {}: {error}", program.display()))?;
        let (group, (send, ended)) = (child.id(), mpsc::channel());
        thread::spawn(move || send.send(child.wait()));
        let status = loop {
            match ended.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) if !stop.load(Ordering::Relaxed) => {}
                Err(_) => {
                    end_group(group, false);
                    let graceful = ended.recv_timeout(GRACE);
                    end_group(group, true);
                    let _ = graceful.or_else(|_| ended.recv_timeout(GRACE));
                    return Err("interrupted".into());
                }
                Ok(status) => break status.map_err(|error| error.to_string())?,
            }
        };
        match status.code() {
            Some(0) => Ok(()),
            code => {
                end_group(group, true);
                Err(code.map_or_else(|| status.to_string(), |code| format!("exit code {code}")))
            }
        }
    }
}

fn command(Invocation { argv, folder, env }: &Invocation, log: Option<&Path>) -> io::Result<Command> {
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = if program == "unstale" { Command::new(env::current_exe()?) } else { Command::new(program) };
    command.args(args).current_dir(folder).env("PWD", folder).stdin(Stdio::null());
    for (name, value) in env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    match log.map(File::create).transpose()? {
        Some(file) => command.stdout(file.try_clone()?).stderr(file),
        None => command.stdout(io::stderr()),
    };
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok(command)
}

#[cfg(unix)]
fn end_group(leader: u32, force: bool) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(group) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        let _ = kill_process_group(group, if force { Signal::KILL } else { Signal::INT });
    }
}

/// The console has already sent Ctrl-C to every process.
#[cfg(not(unix))]
fn end_group(leader: u32, force: bool) {
    if force {
        let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()]).output();
    }
}
