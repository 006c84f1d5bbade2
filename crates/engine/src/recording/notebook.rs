//! A kernel's runs. Their script is the cells that were executed, in that order, under the notebook's name.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use unstale_store::content;
use unstale_store::record::{Record, Status};
use unstale_syntax::Hash;
use unstale_syntax::notebook::{Cell, script};
use unstale_syntax::summary::Summary;
use unstale_trace::{Event, File, Function, Module, Seen};

use super::Launch;
use super::build::{Builder, Name};
use super::{Caller, Session};
use crate::notebook::Saved;

/// The file of every function defined in a cell. Which notebook that is may be known only later.
pub const CELLS: &str = "<cells>";

const UNKNOWN: &str = "the kernel's notebook could not be told; save it, or set UNSTALE_NOTEBOOK to its path";

/// The executed cells, as a record needs them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Executed {
    text: String,
    last: Hash,
    /// Its own functions may have run before they could be watched.
    began_unseen: bool,
    is_found: bool,
}

/// What the kernel knows of where its notebook is.
#[derive(Default)]
pub struct Hints {
    /// Paths that the front end or the user gave.
    pub named: Vec<PathBuf>,
    /// The command line of the process that started the kernel, and its folder.
    pub parent: Vec<String>,
    pub parent_folder: PathBuf,
}

pub struct Kernel {
    folder: PathBuf,
    candidates: Vec<PathBuf>,
    /// The candidates were named, and are in order of trust.
    is_named: bool,
    /// papermill's arguments and folder.
    papermill: Option<(Vec<String>, PathBuf)>,
    found: Option<PathBuf>,
    sources: Vec<String>,
    cells: Vec<Cell>,
    began_unseen: bool,
    /// Of what the implicit run had produced when it was last stored.
    stored: usize,
    started: Instant,
}

fn stem(word: &str) -> &str {
    Path::new(word).file_stem().and_then(|it| it.to_str()).unwrap_or_default()
}

impl Kernel {
    pub fn new(session: &mut Session, Hints { named, parent, parent_folder }: Hints) -> Self {
        // A kernel that was watched from its start has read its connection file.
        for pair in session.launch.argv.windows(2).filter(|pair| pair[0] == "-f") {
            session.outside.files.remove(std::ffi::OsStr::new(&pair[1]));
        }
        let program = |names: &[&str]| parent.iter().take(4).position(|word| names.contains(&stem(word)));
        let papermill = program(&["papermill"]).map(|at| (parent[at + 1..].to_vec(), parent_folder.clone()));
        let is_batch = program(&["papermill", "nbconvert", "jupyter-nbconvert", "execute", "jupyter-execute"]);
        let arguments = parent.windows(2).filter(|pair| is_batch.is_some() && pair[0] != "--output");
        let given = arguments.map(|pair| parent_folder.join(&pair[1])).filter(|path| path.is_file());
        let (mut candidates, others): (Vec<_>, Vec<_>) = given.partition(|path| is_notebook(path));
        if papermill.is_some() {
            candidates.truncate(1);
            // Its files of parameters.
            let skipped = parent.iter().take(program(&["papermill"]).unwrap_or(0) + 1).map(|it| parent_folder.join(it));
            let skipped: Vec<PathBuf> = skipped.collect();
            others.iter().filter(|it| !skipped.contains(it)).for_each(|path| session.read(path, Caller::Anyone));
        }
        if candidates.is_empty() {
            candidates.extend(named.iter().map(|path| session.absolute(path)).filter(|path| path.is_file()));
        }
        Self {
            folder: session.launch.folder.clone(),
            is_named: !candidates.is_empty(),
            candidates,
            papermill,
            found: None,
            sources: Vec::new(),
            cells: Vec::new(),
            began_unseen: false,
            stored: 0,
            started: Instant::now(),
        }
    }

    /// Accounts for the cells that ran before anything was watched, and for `current` as far as the import.
    pub fn catch_up(&mut self, session: &mut Session, earlier: &[String], current: &str) {
        earlier.iter().for_each(|source| self.push(source));
        let before_import: String = current.split_inclusive('\n').take_while(|it| !it.contains("unstale")).collect();
        let unseen = script(&[&self.cells[..], &[Cell::new(&before_import)]].concat());
        self.began_unseen = Summary::of(unseen.as_bytes()).is_ok_and(|it| it.runs_own_code_before(u32::MAX));
        session.assume_read(unseen.as_bytes(), u32::MAX, &self.folder);
        self.cell_starting(session, current);
    }

    /// papermill's cell of parameters is part of the command, not of the notebook.
    fn is_injected(&self, source: &str) -> bool {
        let is_saved = |saved: Saved| saved.code().any(|it| it.trim() == source.trim());
        self.papermill.is_some()
            && source.starts_with("# Parameters\n")
            && !self.candidates.first().and_then(|path| Saved::read(path).ok()).is_some_and(is_saved)
    }

    fn push(&mut self, source: &str) {
        self.cells.push(if self.is_injected(source) { Cell::new("") } else { Cell::new(source) });
        self.sources.push(source.trim().to_owned());
    }

    pub fn cell_starting(&mut self, session: &mut Session, source: &str) {
        self.push(source);
        self.describe(session);
    }

    /// Stores the implicit run if the cell added to it.
    pub fn cell_ended(&mut self, session: &mut Session, ran: bool, failed: bool) {
        if !ran {
            self.cells.pop();
            self.sources.pop();
            return;
        }
        let records = self.cells.last().is_some_and(Cell::records);
        self.cells.last_mut().filter(|_| failed).into_iter().for_each(Cell::fail);
        session.gather_children();
        let written = session.outside.files.values().filter(|it| it.artifact || it.wrote.is_some()).count();
        let declares = session.outside.files.values().any(|it| it.artifact);
        let produced = session.products + written;
        let is_news = std::mem::replace(&mut self.stored, produced) != produced || records;
        if is_news && (declares || !session.outside.values.is_empty()) && session.wrapper.is_none() {
            self.describe(session);
            session.hasher.stop();
            let status = if failed { Status::Failed("a cell raised".into()) } else { Status::Complete };
            let notices = session.builder().finish(Name::Implicit, &session.outside, status, self.started.elapsed());
            session.notices.extend(notices);
        }
    }

    /// The candidate that holds the most of what was executed.
    fn find(&self) -> Option<PathBuf> {
        if let [only] = &self.candidates[..] {
            return Some(only.clone());
        }
        let beside = || fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths =
            if self.is_named { self.candidates.clone() } else { beside().filter(|it| is_notebook(it)).collect() };
        let score = |path: PathBuf| {
            let saved = Saved::read(&path).ok().filter(|saved| self.is_named || !saved.is_copy())?;
            Some((saved.code().filter(|it| self.sources.iter().any(|source| source == it.trim())).count(), path))
        };
        let mut scored: Vec<(usize, PathBuf)> = paths.into_iter().filter_map(score).collect();
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let (best, path) = scored.first()?;
        (self.is_named || *best > scored.get(1).map_or(0, |(next, _)| *next)).then(|| path.clone())
    }

    /// Makes the session's launch say what has been executed, and how to do it again.
    fn describe(&mut self, session: &mut Session) {
        self.found = self.find();
        let path = self.found.clone().unwrap_or_else(|| self.folder.join("notebook.ipynb"));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let launch = &mut session.launch;
        (launch.argv, launch.folder) = match &self.papermill {
            _ if self.found.is_none() => (Vec::new(), self.folder.clone()),
            Some((arguments, folder)) => ([vec!["papermill".into()], arguments.clone()].concat(), folder.clone()),
            None => (vec!["jupyter".into(), "execute".into(), name], path.parent().unwrap_or(&path).to_owned()),
        };
        launch.script = Some(path);
        launch.executed = Some(Executed {
            text: script(&self.cells),
            last: self.cells.last().map(|cell| cell.meaning).unwrap_or_default(),
            began_unseen: self.began_unseen,
            is_found: self.found.is_some(),
        });
    }
}

fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "ipynb")
}

impl Session {
    /// A reloader patches functions in place, unseen. So any edit to a loaded file counts as loaded too.
    pub fn assume_reloaded(&mut self) {
        let edited = |module: &Module| {
            let text = fs::read(Path::new(&module.file)).ok()?;
            let raw = content::source_text(&text);
            (raw != module.raw).then(|| Module { raw, text: text.into(), ..module.clone() })
        };
        let edited: Vec<Module> = self.outside.modules.iter().filter_map(edited).collect();
        edited.into_iter().for_each(|module| self.observe(Event::Loaded(module)));
    }
}

/// What was seen, with the executed cells as its script. A process that has no cells has their notebook as an input.
pub(super) fn with_cells<'s>(launch: &Launch, seen: &'s Seen) -> Cow<'s, Seen> {
    let is_cells = |function: &Function| *function.file == *CELLS;
    let notebook = launch.executed.as_ref().zip(launch.script.as_ref());
    if notebook.is_none() && !seen.code.iter().any(|(function, _)| is_cells(function)) {
        return Cow::Borrowed(seen);
    }
    let mut placed = Seen::default();
    placed.since = seen.since;
    if let Some((executed, path)) = notebook {
        let (file, text) = (File::from(path.as_os_str()), executed.text.as_bytes());
        let module = Module { file: file.clone(), name: None, text: text.into(), raw: content::source_text(text) };
        placed.apply(Event::Loaded(module));
        // Lines count from the top of a cell, so functions are placed by name.
        for (function, how) in seen.code.iter().filter(|(function, _)| is_cells(function)) {
            placed.code.insert((Function { file: file.clone(), line: 0, ..function.clone() }, how.clone()));
        }
        let why = "it could have called its own code before it imported unstale";
        placed.whole.extend(executed.began_unseen.then(|| (Some(file.clone()), why.into())));
        placed.doubts.extend((!executed.is_found).then(|| (file, UNKNOWN.into())));
    }
    placed.extend(seen);
    placed.code.retain(|(function, _)| !is_cells(function));
    Cow::Owned(placed)
}

/// Notes in the record which cell it ends with.
pub(super) fn mark_last_cell(builder: &Builder, record: &mut Record) {
    if let Some((executed, path)) = builder.launch.executed.as_ref().zip(builder.launch.script.as_ref()) {
        let file = record.code.files.get_mut(&builder.project.paths.portable(path));
        file.into_iter().for_each(|file| file.through = Some(executed.last));
    }
}
