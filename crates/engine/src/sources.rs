//! First-party source for the footprint: from disk or from snapshots, summarised once for each text.

use std::cell::RefCell;
use std::fs;

use elsa::FrozenMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unstale_footprint::finder::{Folders, Listing};
use unstale_store::{content, parallel};
use unstale_syntax::summary::{self, Summary};
use unstale_syntax::{Hash, SyntaxError};

use crate::Project;
use crate::snapshot::Snapshot;

/// Summaries by raw hash. A process that records many runs keeps one.
#[derive(Default)]
pub struct Parsed(elsa::sync::FrozenMap<Hash, Box<Result<Summary, SyntaxError>>>);

impl Parsed {
    pub fn of_snapshot(&self, project: &Project, snapshot: &Snapshot) -> Option<&Summary> {
        let parse = || self.0.insert(snapshot.raw, Box::new(summarise(project, "", snapshot.raw, Some(snapshot)).1));
        self.0.get(&snapshot.raw).unwrap_or_else(parse).as_ref().ok()
    }
}

pub struct Sources<'a> {
    project: &'a Project,
    parsed: &'a Parsed,
    /// These take the place of what is on disk.
    snapshots: FxHashMap<String, Snapshot>,
    raws: RefCell<FxHashMap<String, Option<Hash>>>,
    listings: FrozenMap<String, Box<Listing>>,
}

impl<'a> Sources<'a> {
    pub fn new(project: &'a Project, parsed: &'a Parsed, snapshots: FxHashMap<String, Snapshot>) -> Self {
        let raws = snapshots.iter().map(|(path, snapshot)| (path.clone(), Some(snapshot.raw))).collect();
        Self { project, parsed, snapshots, raws: RefCell::new(raws), listings: FrozenMap::new() }
    }

    pub fn snapshots(&self) -> &FxHashMap<String, Snapshot> {
        &self.snapshots
    }

    /// `None` for a file that is not there.
    pub fn raw(&self, path: &str) -> Option<Hash> {
        if let Some(&known) = self.raws.borrow().get(path) {
            return known;
        }
        self.hash_all([path]);
        self.raws.borrow()[path]
    }

    pub fn hash_all<'p>(&self, paths: impl IntoIterator<Item = &'p str>) {
        let (mut raws, project) = (self.raws.borrow_mut(), self.project);
        let new: FxHashSet<&str> = paths.into_iter().filter(|path| !raws.contains_key(*path)).collect();
        let new = Vec::from_iter(new);
        let hashes =
            parallel::map(&new, 64, |path| content::source(&project.store.cache, &project.paths.resolve(path)).ok());
        raws.extend(new.into_iter().map(str::to_owned).zip(hashes));
    }

    /// Summarises these files on every core.
    pub fn parse_all<'p>(&self, paths: impl IntoIterator<Item = &'p str>) {
        let files = paths.into_iter().filter_map(|path| Some((path, self.raw(path)?)));
        let new: Vec<(&str, Hash)> = files.filter(|(_, raw)| self.parsed.0.get(raw).is_none()).collect();
        let (project, snapshots) = (self.project, &self.snapshots);
        let summaries = parallel::map(&new, 8, |&(path, raw)| summarise(project, path, raw, snapshots.get(path)));
        for (&(path, _), (raw, summary)) in new.iter().zip(summaries) {
            self.raws.borrow_mut().insert(path.to_owned(), Some(raw));
            self.parsed.0.insert(raw, Box::new(summary));
        }
    }

    /// The summary of a text that is no longer on disk, if the cache has it.
    pub fn earlier(&self, raw: Hash) -> Option<&'a Summary> {
        let known = self
            .parsed
            .0
            .get(&raw)
            .or_else(|| Some(self.parsed.0.insert(raw, Box::new(Ok(cached(self.project, raw)?)))));
        known?.as_ref().ok()
    }

    pub fn parse(&self, path: &str) -> Option<&'a Result<Summary, SyntaxError>> {
        self.parse_all([path]);
        self.parsed.0.get(&self.raw(path)?)
    }
}

/// A folder of the cache for what another release would work out differently.
pub fn shelf(kind: &str) -> String {
    format!("{kind}-{}-{}", env!("CARGO_PKG_VERSION"), summary::VERSION)
}

fn cached(project: &Project, raw: Hash) -> Option<Summary> {
    Summary::from_bytes(&project.store.cache.get(&shelf("summaries"), &raw.to_string())?)
}

/// Also gives the hash of the text that it read, in case the file has changed since it was hashed.
fn summarise(
    project: &Project,
    path: &str,
    raw: Hash,
    snapshot: Option<&Snapshot>,
) -> (Hash, Result<Summary, SyntaxError>) {
    let (cache, shelf) = (&project.store.cache, shelf("summaries"));
    if let Some(summary) = cached(project, raw) {
        return (raw, Ok(summary));
    }
    let text =
        snapshot.map_or_else(|| fs::read(project.paths.resolve(path)).unwrap_or_default().into(), |it| it.text.clone());
    let (raw, summary) = (content::source_text(&text), Summary::of(&text));
    if let Ok(summary) = &summary {
        cache.put(&shelf, &raw.to_string(), &summary.to_bytes());
    }
    (raw, summary)
}

impl unstale_footprint::Sources for Sources<'_> {
    fn summary(&self, path: &str) -> Result<&Summary, Hash> {
        match self.parse(path) {
            Some(Ok(summary)) => Ok(summary),
            _ => Err(self.raw(path).unwrap_or_default()),
        }
    }
}

impl Folders for Sources<'_> {
    fn listing(&self, folder: &str) -> &Listing {
        self.listings.get(folder).unwrap_or_else(|| {
            let mut listing = Listing::default();
            for entry in fs::read_dir(self.project.paths.resolve(folder)).into_iter().flatten().flatten() {
                let is_folder =
                    entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
                listing.add(&entry.file_name().to_string_lossy(), is_folder);
            }
            self.listings.insert(folder.to_owned(), Box::new(listing))
        })
    }
}

/// The project's Python files, leaving out environments and what git ignores.
pub fn python_files(project: &Project) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(project.root());
    walk.require_git(false).parents(false).filter_entry(|entry| {
        !entry.file_type().is_some_and(|kind| kind.is_dir())
            || entry.depth() == 0
            || !(crate::origin::is_environment(entry.path()) || crate::origin::is_site_name(entry.file_name()))
    });
    let files = walk.build().flatten().filter(|entry| entry.path().extension().is_some_and(|end| end == "py"));
    let mut files: Vec<String> = files.map(|entry| project.paths.portable(entry.path())).collect();
    files.sort_unstable();
    files
}
