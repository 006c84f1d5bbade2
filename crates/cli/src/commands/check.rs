use unstale_engine::verdict::Severity;
use unstale_engine::{Project, config};

use crate::error::{Exit, Result};
use crate::paper;
use crate::render::{self, github, json, verdicts};
use crate::survey::Survey;
use crate::term::{self, Page};

/// Fail if a result is out of date
///
/// Exits with 0 if all is well, 1 if a run or a paper fails, and 2 if it could not check, as when a record is damaged.
#[derive(clap::Args)]
pub struct Args {
    /// Only these runs
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Fail on warnings too: `env-drift`, `absent`, and a paper's, such as a number typed by hand
    #[arg(long)]
    strict: bool,
    /// How to report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        // A gate that is started in the wrong folder must not pass.
        if !project.store.folder().exists() && !project.root().join(config::FILE_NAME).exists() {
            return Err(
                format!("{} is not a project; go to one, or run `unstale init`", project.root().display()).into()
            );
        }
        let survey = Survey::take(&project, &self.runs)?;
        let findings = paper::findings(&survey, &self.runs);
        let (exit, mut page) = (survey.exit(self.strict).max(paper::exit(&findings, self.strict)), Page::default());
        match if self.json { Format::Json } else { self.format } {
            Format::Text => {
                verdicts::report(&mut page, &survey, Severity::Warning);
                render::paper::report(&mut page, &survey, &findings);
            }
            Format::Github => {
                github::report(&mut page, &survey, self.strict);
                render::paper::annotations(&mut page, &project, &findings, self.strict);
            }
            Format::Json => {
                let (passed, paper) = (Some(exit == Exit::Passed), Some(&findings[..]));
                term::json(&json::Report { passed, paper, ..json::report(&survey) })?;
            }
        }
        page.print()?;
        Ok(exit)
    }
}
