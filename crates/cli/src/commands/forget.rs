use serde_json::json;
use unstale_engine::{Project, forget};

use crate::error::{Exit, Result};
use crate::render::count;
use crate::term::{self, Page};

/// Delete the records of runs, and none of the files that they wrote
#[derive(clap::Args)]
pub struct Args {
    /// Runs to forget; a damaged record can be forgotten too
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let forgotten = forget::forget(&Project::find()?, &self.runs)?;
        if self.json {
            term::json(&json!({"forgotten": forgotten}))?;
        } else {
            Page::default()
                .line(format!("forgot {}: {}", count(forgotten.len(), "run"), forgotten.join(", ")))
                .print()?;
        }
        Ok(Exit::Passed)
    }
}
