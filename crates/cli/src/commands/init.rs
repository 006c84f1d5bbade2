use std::path::PathBuf;

use serde_json::json;
use unstale_engine::{Project, init};

use crate::error::{Exit, Result};
use crate::term::{self, Page};

/// Mark a folder as a project
///
/// Writes unstale.toml, with any papers that it finds, and the store's folder. What is already there is kept, so it is safe to run twice.
#[derive(clap::Args)]
pub struct Args {
    /// The project's root; by default the project around the working folder, or else that folder
    folder: Option<PathBuf>,
    /// Also write rules for coding agents, and make Claude Code ask before `unstale accept`
    #[arg(long)]
    agents: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let root = init::root(self.folder.as_deref())?;
        let mut written = init::project(&root)?;
        if self.agents {
            written.extend(init::agents(&root)?);
        }
        let papers = unstale_paper::register(&Project::open(root.clone())?)?;
        if self.json {
            term::json(&json!({"root": root.to_string_lossy(), "written": written, "papers": papers}))?;
            return Ok(Exit::Passed);
        }
        let mut page = Page::default();
        for file in &written {
            page.line(format_args!("wrote {file}"));
        }
        for main in &papers {
            page.line(format_args!("added the paper {main} to unstale.toml"));
        }
        page.line(format_args!("{} is a project. Commit unstale.toml and .unstale/.", root.display()));
        page.line("Record a run with: unstale run NAME -- python script.py").print()?;
        Ok(Exit::Passed)
    }
}
