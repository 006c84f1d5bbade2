use unstale_engine::Project;
use unstale_engine::verdict::Severity;

use crate::error::{Exit, Result};
use crate::render::{json, verdicts};
use crate::survey::Survey;
use crate::term::{self, Page};

/// Show the state of each run, and what changed
///
/// Runs no code of yours. It exits with 0 whatever the states; `check` is the gate.
#[derive(clap::Args)]
pub struct Args {
    /// Only these runs
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let survey = Survey::take(&project, &self.runs)?;
        if self.json {
            term::json(&json::report(&survey))?;
        } else {
            let mut page = Page::default();
            verdicts::report(&mut page, &survey, Severity::Ok);
            page.print()?;
        }
        // The process is about to end, and freeing every record would take a tenth of its time.
        std::mem::forget(survey);
        Ok(Exit::Passed)
    }
}
