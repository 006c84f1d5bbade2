//! Starts commands on the workers of a Dask cluster that shares the project's folder.
//!
//! One Python helper holds the client. It takes a command a line, and answers each with a line when it has ended.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use serde::Deserialize;
use serde_json::json;
use unstale_store::parallel::lock;
use unstale_trace::family;

use super::Launcher;
use crate::Error;
use crate::command::Invocation;

const POLL: Duration = Duration::from_millis(25);
const GONE: &str = "the connection to Dask was lost";
/// For a cluster that has no workers yet, and will start some when there are tasks.
const SLOTS_WHEN_EMPTY: usize = 64;

/// Who waits for each command; `None` once the helper has ended.
type Waiting = Arc<Mutex<Option<BTreeMap<u64, Sender<Option<String>>>>>>;

pub struct Dask {
    helper: Child,
    requests: Mutex<Option<ChildStdin>>,
    waiting: Waiting,
    sent: AtomicU64,
    /// How many commands the cluster can run at once.
    pub slots: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    id: u64,
    threads: usize,
    failure: Option<String>,
}

/// The interpreter that this program was installed for.
fn python() -> PathBuf {
    let name = format!("python{}", env::consts::EXE_SUFFIX);
    env::current_exe().map(|it| it.with_file_name(&name)).ok().filter(|it| it.exists()).unwrap_or(name.into())
}

impl Dask {
    pub fn connect(address: &str) -> Result<Self, Error> {
        let refused = |why: String| Error::Refused(format!("cannot use the Dask cluster at {address}: {why}"));
        let mut command = Command::new(python());
        command.args(["-P", "-m", "unstale._dask_rerun", address]).env_remove(family::VARIABLE);
        // Ctrl-C is ours to handle: the helper must live to stop the commands.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let helper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut helper = helper.map_err(|error| refused(format!("cannot start Python: {error}")))?;
        let lines = helper.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines());
        let mut answers = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str::<Answer>(&line).ok());
        let first = answers.next().unwrap_or(Answer { failure: Some(GONE.into()), ..Answer::default() });
        let dask = Self {
            requests: Mutex::new(helper.stdin.take()),
            helper,
            waiting: Arc::new(Mutex::new(Some(BTreeMap::new()))),
            sent: AtomicU64::new(0),
            slots: if first.threads == 0 { SLOTS_WHEN_EMPTY } else { first.threads },
        };
        let waiting = dask.waiting.clone();
        thread::spawn(move || {
            for answer in answers {
                let waiter = lock(&waiting).as_mut().and_then(|all| all.remove(&answer.id));
                waiter.into_iter().for_each(|waiter| _ = waiter.send(answer.failure.clone()));
            }
            *lock(&waiting) = None;
        });
        first.failure.map_or(Ok(dask), |why| Err(refused(why)))
    }

    fn send(&self, request: &serde_json::Value) -> Result<(), String> {
        let sent = lock(&self.requests).as_mut().map(|helper| helper.write_all(format!("{request}\n").as_bytes()));
        sent.and_then(Result::ok).ok_or_else(|| GONE.into())
    }
}

impl Launcher for Dask {
    fn run(
        &self,
        Invocation { argv, folder, env }: &Invocation,
        log: Option<&Path>,
        stop: &AtomicBool,
    ) -> Result<(), String> {
        let text = |word: &std::ffi::OsStr| word.to_str().map(str::to_owned).ok_or("its command is not UTF-8 text");
        let argv = argv.iter().map(|word| text(word)).collect::<Result<Vec<_>, _>>()?;
        let env = env.iter().map(|(name, value)| Ok((name, value.as_deref().map(text).transpose()?)));
        let env = env.collect::<Result<BTreeMap<_, _>, &str>>()?;
        let (folder, log) = (text(folder.as_os_str())?, log.map(|log| text(log.as_os_str())).transpose()?);
        let (id, (sender, ended)) = (self.sent.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        lock(&self.waiting).as_mut().ok_or(GONE)?.insert(id, sender);
        self.send(&json!({"id": id, "argv": argv, "folder": folder, "env": env, "log": log}))?;
        let mut stopping = false;
        loop {
            match ended.recv_timeout(POLL) {
                Ok(failure) => return failure.map_or(Ok(()), Err),
                Err(RecvTimeoutError::Disconnected) => return Err(GONE.into()),
                Err(_) if stop.load(Ordering::Relaxed) && !std::mem::replace(&mut stopping, true) => {
                    self.send(&json!({"id": id}))?;
                }
                Err(_) => {}
            }
        }
    }
}

impl Drop for Dask {
    fn drop(&mut self) {
        lock(&self.requests).take();
        let _ = self.helper.wait();
    }
}
