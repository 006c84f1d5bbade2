//! A tree of observed processes. They share one private folder, which children find through the environment.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

use crate::{Event, Seen, journal};

/// The folder, then the name of each observed ancestor, with `|` between.
pub const VARIABLE: &str = "UNSTALE_SESSION";

const PREFIX: &str = "unstale-";
/// How long the folder of a founder that was killed is left alone.
const GRACE: Duration = Duration::from_secs(3600);

pub struct Family {
    folder: PathBuf,
    ancestors: Vec<String>,
    name: String,
    journal: Option<journal::Writer>,
    /// By journal; `None` for a process that is no descendant.
    children: BTreeMap<PathBuf, Option<Child>>,
    epoch: u64,
    /// In a cluster's worker: what is yet to be sent to the driver.
    pub outbox: Option<Vec<Event>>,
}

#[derive(Default)]
struct Child {
    offset: u64,
    history: Seen,
    pooled: bool,
    gone: bool,
    /// No other process reads its journal.
    is_ours_alone: bool,
}

/// What descendants did since the last look.
#[derive(Default)]
pub struct News {
    pub events: Vec<Event>,
    /// What long-lived children did before, which they may still be using.
    pub standing: Vec<Seen>,
    /// The same, of pool workers that took a task. It matters only if any of it kept state.
    pub pooled: Vec<Seen>,
}

impl Family {
    /// Joins the family that the environment names, or else founds one. Touches no file.
    pub fn from_environment() -> Self {
        let inherited = env::var(VARIABLE).unwrap_or_default();
        let mut parts = inherited.split('|').filter(|part| !part.is_empty());
        let name = new_name();
        let folder = parts.next().map_or_else(|| env::temp_dir().join(format!("{PREFIX}{name}")), PathBuf::from);
        let mut ancestors: Vec<String> = parts.map(str::to_owned).collect();
        // The founder has replaced its own program, and is still the founder.
        if matches!(&ancestors[..], [founder] if process_of(founder) == Some(process::id())) {
            ancestors.clear();
        }
        Self { folder, ancestors, name, journal: None, children: BTreeMap::new(), epoch: 0, outbox: None }
    }

    /// The value of [`VARIABLE`] for children.
    pub fn variable(&self) -> String {
        [self.folder.to_string_lossy().into_owned()]
            .into_iter()
            .chain(self.ancestors.clone())
            .chain([self.name.clone()])
            .collect::<Vec<_>>()
            .join("|")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn is_child(&self) -> bool {
        !self.ancestors.is_empty()
    }

    pub fn is_journalling(&self) -> bool {
        self.journal.is_some()
    }

    /// Becomes the child of a fork.
    pub fn forked(&mut self) {
        self.ancestors.push(std::mem::replace(&mut self.name, new_name()));
        (self.journal, self.children) = Default::default();
    }

    pub fn create_folder(&self) -> io::Result<()> {
        // Nobody would read the folder, or remove it.
        if self.ancestors.first().is_some_and(|founder| !is_alive(founder)) && !self.folder.exists() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)
    }

    /// If this fails, the parent finds no journal and widens its record.
    pub fn start_journal(&mut self, arguments: Option<Vec<String>>) {
        self.journal = self.create_folder().and_then(|()| journal::Writer::create(self.journal_of(&self.name))).ok();
        self.epoch = self.read_epoch();
        self.tell(&Event::Joined { ancestors: self.ancestors.clone(), arguments });
    }

    pub fn tell(&mut self, event: &Event) {
        self.outbox.iter_mut().for_each(|outbox| outbox.push(event.clone()));
        if self.journal.as_mut().is_some_and(|journal| journal.append(event).is_err()) {
            // With a full disk, a rename is about all that still works.
            let _ = fs::rename(self.journal_of(&self.name), self.folder.join(format!("{}.lost", self.name)));
            self.journal = None;
        }
    }

    fn journal_of(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension(journal::EXTENSION)
    }

    /// Tells workers that a run has begun or ended, so that they report again what they have reported before.
    pub fn next_epoch(&self) {
        let _ = File::options()
            .append(true)
            .create(true)
            .open(self.folder.join("epoch"))
            .and_then(|mut file| file.write_all(b"."));
    }

    fn read_epoch(&self) -> u64 {
        fs::metadata(self.folder.join("epoch")).map_or(0, |meta| meta.len())
    }

    pub fn epoch_moved(&mut self) -> bool {
        let epoch = self.read_epoch();
        std::mem::replace(&mut self.epoch, epoch) != epoch
    }

    pub fn news(&mut self) -> News {
        let mut news = News::default();
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match path.extension().and_then(|end| end.to_str()) {
                Some(journal::EXTENSION) => drop(self.children.entry(path).or_insert_with(|| Some(Child::default()))),
                Some("lost") => news.events.push(journal::lost("a child could not write its journal")),
                _ => {}
            }
        }
        for (path, slot) in &mut self.children {
            let Some(child) = slot.as_mut().filter(|child| !child.gone) else { continue };
            let is_new = child.offset == 0;
            child.gone = !is_new && !journal::is_being_written(path);
            let events = journal::read_from(path, &mut child.offset);
            if matches!(events.first(), Some(Event::Joined { ancestors, .. }) if !ancestors.contains(&self.name)) {
                *slot = None;
                continue;
            }
            match child.pooled {
                _ if is_new => {}
                true if events.is_empty() => {}
                true => news.pooled.push(child.history.clone()),
                false => news.standing.push(child.history.clone()),
            }
            for event in events.into_iter().filter(|event| !matches!(event, Event::Backlog(_))) {
                child.pooled |= matches!(event, Event::Pooled);
                child.is_ours_alone |= matches!(&event, Event::Joined { ancestors, .. } if ancestors.len() == 1);
                if !event.is_lasting() {
                    child.history.apply(event.clone());
                }
                news.events.push(event);
            }
            child.gone |= child.offset > 0
                && is_new
                && !journal::is_being_written(path)
                && fs::metadata(path).is_ok_and(|meta| meta.len() == child.offset);
            if child.gone {
                child.history = Seen::default();
            }
        }
        let is_spent = |child: &Child| child.gone && child.is_ours_alone;
        self.children.retain(|path, child| !(child.as_ref().is_some_and(is_spent) && fs::remove_file(path).is_ok()));
        news
    }

    /// Leaves bytes for children to read as they start.
    pub fn leave_note(&self, note: &[u8]) {
        let path = self.folder.join(format!("{}.note", self.name));
        if !path.exists() {
            let _ = self.create_folder().and_then(|()| fs::write(path, note));
        }
    }

    pub fn parents_note(&self) -> Option<Vec<u8>> {
        fs::read(self.folder.join(format!("{}.note", self.ancestors.last()?))).ok()
    }

    /// What its ancestors have seen so far: a worker's arguments came from there.
    pub fn parents_past(&self) -> Seen {
        let mut seen = Seen::default();
        let paths = self.ancestors.iter().map(|parent| self.journal_of(parent)).filter(|path| path.exists());
        paths.flat_map(|path| journal::read_from(&path, &mut 0)).for_each(|event| seen.apply(event));
        seen
    }

    /// The founder removes the folder as it ends.
    pub fn dissolve(&mut self) {
        self.journal = None;
        if !self.is_child() && fs::remove_dir_all(&self.folder).is_ok() {
            self.folder.parent().into_iter().for_each(remove_abandoned);
        }
    }
}

fn remove_abandoned(temporary: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_old = |entry: &fs::DirEntry| {
        entry.metadata().and_then(|meta| meta.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|age| age > GRACE))
    };
    for entry in entries(temporary) {
        if entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)).is_some_and(|name| !is_alive(name))
            && is_old(&entry)
            && !entries(&entry.path()).any(|journal| journal::is_being_written(&journal.path()))
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// `None` for a name that [`new_name`] did not make.
fn process_of(name: &str) -> Option<u32> {
    let (process, random) = name.split_once('-')?;
    process.parse().ok().filter(|_| random.len() == 16 && u64::from_str_radix(random, 16).is_ok())
}

/// True when in doubt.
#[cfg(unix)]
fn is_alive(name: &str) -> bool {
    let process = process_of(name).and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?));
    let is_zombie = |id: u32| {
        let status = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
        status.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('Z'))
    };
    process.is_none_or(|process| rustix::process::test_kill_process(process) != Err(rustix::io::Errno::SRCH))
        && !process_of(name).is_some_and(is_zombie)
}

#[cfg(not(unix))]
fn is_alive(_: &str) -> bool {
    true
}

fn new_name() -> String {
    format!("{}-{:016x}", process::id(), RandomState::new().hash_one((process::id(), unstale_store::stamp::now())))
}
