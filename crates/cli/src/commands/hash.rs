use std::fs;
use std::path::PathBuf;

use serde_json::json;
use unstale_engine::Project;
use unstale_engine::store::{content, folder};
use unstale_engine::syntax::{units, with_tree};

use crate::error::{Exit, Result};
use crate::progress;
use crate::term::{self, DIM, PLAIN, Page};

/// Print the hash of each unit of a Python file, or the content hash of any other file or folder
#[derive(clap::Args)]
pub struct Args {
    /// The file or folder
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let path = project.paths.portable(&self.file);
        let unreadable = |error| format!("cannot read {}: {error}", self.file.display());
        let (hash, units) = if self.file.extension().is_some_and(|end| end == "py" || end == "pyw") {
            let text = fs::read(&self.file).map_err(unreadable)?;
            let units = with_tree(&text, units).map_err(|error| format!("{path} does not parse: {error}"))?;
            (content::source_text(&text), units)
        } else {
            (
                progress::hashing(|| folder::content(&project.store.cache, &project.paths.resolve(&path)))
                    .map_err(unreadable)?,
                Vec::new(),
            )
        };
        if self.json {
            let units = units.iter().map(|unit| (format!("{path}::{}", unit.name), json!(unit.hash)));
            term::json(&json!({"path": path, "hash": hash, "units": serde_json::Map::from_iter(units)}))?;
            return Ok(Exit::Passed);
        }
        let mut page = Page::default();
        if units.is_empty() {
            page.line(format_args!("{hash}  {path}"));
        }
        for unit in &units {
            page.add(PLAIN, format_args!("{}  {path}::{}", unit.hash, unit.name));
            page.add(DIM, format_args!("  line {}", unit.lines[0].0)).end();
        }
        page.print()?;
        Ok(Exit::Passed)
    }
}
