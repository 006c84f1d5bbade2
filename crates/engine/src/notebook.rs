//! A saved notebook as source: the script of the cells that a run rests on.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use unstale_store::record::Record;
use unstale_syntax::normalise;
use unstale_syntax::notebook::{Cell, script};

use crate::Project;
use crate::import::with_numbers_quoted;
use crate::snapshot::Snapshot;

const LARGEST: u64 = 1 << 30;

#[derive(Deserialize)]
pub struct Saved {
    cells: Vec<SavedCell>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct SavedCell {
    cell_type: String,
    source: Source,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    Text(String),
    Lines(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    tags: Vec<String>,
    papermill: Papermill,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Papermill {
    input_path: Option<String>,
    output_path: Option<String>,
}

impl Saved {
    pub fn read(path: &Path) -> Result<Self, String> {
        if fs::metadata(path).is_ok_and(|meta| meta.len() > LARGEST) {
            return Err(format!("it is larger than {} GiB; clear its outputs", LARGEST >> 30));
        }
        let bytes = fs::read(path).map_err(|error| error.to_string())?;
        let bytes = normalise(&bytes);
        let text = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8; save it as UTF-8")?;
        // Jupyter writes `NaN` into a cell's JSON output.
        let has_odd_numbers = text.contains("NaN") || text.contains("Infinity");
        let text = if has_odd_numbers { &with_numbers_quoted(text) } else { text };
        serde_json::from_str(text).map_err(|error| format!("it is no version 4 notebook: {error}"))
    }

    /// The code cells that executing the notebook runs.
    pub fn code(&self) -> impl Iterator<Item = String> {
        let runs = |cell: &&SavedCell| {
            cell.cell_type == "code" && !cell.metadata.tags.iter().any(|tag| tag == "skip-execution")
        };
        let sources = self.cells.iter().filter(runs).map(|cell| match &cell.source {
            Source::Text(text) => text.clone(),
            Source::Lines(lines) => lines.concat(),
        });
        sources.filter(|source| !source.trim().is_empty())
    }

    /// Whether papermill wrote it as the executed copy of another notebook.
    pub fn is_copy(&self) -> bool {
        self.metadata.papermill.input_path != self.metadata.papermill.output_path
    }
}

/// The run's notebook, if it has one, and today's text of it. The error says why there is no text.
pub fn today<'r>(project: &Project, record: &'r Record) -> Option<(&'r str, Result<Snapshot, String>)> {
    let (path, last) = record.code.files.iter().find_map(|(path, file)| Some((path, file.through?)))?;
    let file = Some(project.paths.resolve(path)).filter(|file| file.is_file())?;
    let snapshot = Saved::read(&file).map(|saved| {
        let cells: Vec<Cell> = saved.code().map(|source| Cell::new(&source)).collect();
        // A later cell that would record the run again is part of it.
        let records = |cell: &Cell| if record.script.is_some() { cell.records() } else { cell.opens_run(&record.run) };
        let end = cells.iter().rposition(|cell| cell.meaning == last || records(cell));
        let text = script(&cells[..end.map_or(cells.len(), |end| end + 1)]).into_bytes();
        Snapshot::new(text)
    });
    Some((path, snapshot))
}
