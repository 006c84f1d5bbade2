//! Hashes inputs soon after they are read, off the user's thread.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustc_hash::FxHashMap;
use unstale_store::content;
use unstale_store::parallel::lock;
use unstale_store::stamp::{self, Stamp};
use unstale_syntax::Hash;
use unstale_trace::{File, Reading};

use crate::Project;

/// The thread looks for work this often, so that adding some costs no system call, and ends when it finds none.
const PAUSE: Duration = Duration::from_millis(10);

pub struct Hasher {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    project: Arc<Project>,
    queue: Mutex<Queue>,
    done: Mutex<FxHashMap<File, (Reading, Hash)>>,
    stop: AtomicBool,
}

#[derive(Default)]
struct Queue {
    files: Vec<(File, Reading)>,
    served: bool,
}

pub fn reading(path: &Path, stamp: Stamp, as_source: bool) -> Reading {
    Reading { at: stamp::now(), stamp, log: content::write_ahead_log(path, &stamp).map(|(_, log)| log), as_source }
}

pub fn is_unchanged(path: &Path, was: &Reading) -> bool {
    Stamp::of(path) == Some(was.stamp) && reading(path, was.stamp, false).log == was.log
}

impl Hasher {
    pub fn new(project: Arc<Project>) -> Self {
        Self {
            shared: Arc::new(Shared {
                project,
                queue: Mutex::default(),
                done: Mutex::default(),
                stop: AtomicBool::new(false),
            }),
            thread: None,
        }
    }

    pub fn add(&mut self, file: File, reading: Reading) {
        let mut queue = lock(&self.shared.queue);
        queue.files.push((file, reading));
        if !std::mem::replace(&mut queue.served, true) {
            drop(queue);
            let shared = self.shared.clone();
            self.thread.take().map(JoinHandle::join);
            self.thread = thread::Builder::new().name("unstale".into()).spawn(move || shared.serve()).ok();
        }
    }

    /// Ends the thread, as before a fork. What is left is hashed when it is asked for.
    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.shared.stop.store(true, Ordering::Relaxed);
            thread.thread().unpark();
            let _ = thread.join();
            self.shared.stop.store(false, Ordering::Relaxed);
            *lock(&self.shared.queue) = Queue::default();
        }
    }

    /// Asks about finished work without locking for each file.
    pub fn with_known<T>(&self, work: impl FnOnce(&Known) -> T) -> T {
        work(&Known(&lock(&self.shared.done)))
    }

    /// What the file held when it was read, if that can still be told.
    pub fn as_read(&self, file: &File, reading: &Reading) -> Option<Hash> {
        self.with_known(|known| known.get(Path::new(file), &reading.stamp))
            .or_else(|| hash_if_unchanged(&self.shared.project, Path::new(file), reading))
    }
}

pub struct Known<'a>(&'a FxHashMap<File, (Reading, Hash)>);

impl Known<'_> {
    pub fn get(&self, path: &Path, stamp: &Stamp) -> Option<Hash> {
        self.0.get(path.as_os_str()).filter(|(reading, _)| reading.stamp == *stamp).map(|(_, hash)| *hash)
    }
}

pub fn hash_if_unchanged(project: &Project, path: &Path, reading: &Reading) -> Option<Hash> {
    let stamp = Stamp::of(path).filter(|stamp| *stamp == reading.stamp)?;
    content::file(&project.store.cache, path, &stamp).ok().filter(|_| is_unchanged(path, reading))
}

impl Shared {
    fn serve(&self) {
        loop {
            let mut queue = lock(&self.queue);
            let files = std::mem::take(&mut queue.files);
            queue.served = !files.is_empty();
            drop(queue);
            if files.is_empty() {
                return;
            }
            for (file, reading) in files {
                if self.stop.load(Ordering::Relaxed) {
                    return;
                }
                let path = Path::new(&file);
                let hash = content::file(&self.project.store.cache, path, &reading.stamp)
                    .ok()
                    .filter(|_| is_unchanged(path, &reading));
                hash.into_iter().for_each(|hash| _ = lock(&self.done).insert(file.clone(), (reading, hash)));
            }
            thread::park_timeout(PAUSE);
        }
    }
}
