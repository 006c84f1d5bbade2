use unstale_engine::{Project, uses};

use crate::error::{Exit, Result};
use crate::render::{count, duration, some_of};
use crate::term::{self, BOLD, DIM, Page};
use crate::{progress, survey};

/// Show which runs and values an edit would make stale, and how long they took
#[derive(clap::Args)]
pub struct Args {
    /// A source or data file, a folder, or a function, class or constant such as `lib.py::Model.fit`
    #[arg(value_name = "PATH[::UNIT]")]
    subject: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let judge = survey::judge(&project);
        let uses = progress::hashing(|| uses::uses(&project, &judge, &self.subject))?;
        if self.json {
            term::json(&uses)?;
            return Ok(Exit::Passed);
        }
        let mut page = Page::default();
        for user in &uses.runs {
            let through = user.through.as_ref().map(|run| format!(", through {run}")).unwrap_or_default();
            page.add(BOLD, &user.run).add(DIM, format_args!(" ({}{through})", duration(user.seconds))).end();
            if !user.values.is_empty() {
                page.line(format_args!("  {}", some_of(&user.values)));
            }
        }
        let (subject, values) = (&uses.subject, count(uses.runs.iter().map(|user| user.values.len()).sum(), "value"));
        page.line(match uses.runs.len() {
            0 => format!("no run depends on {subject}"),
            runs => format!(
                "an edit to {subject} reaches {} and {values}: {} to redo",
                count(runs, "run"),
                duration(uses.seconds)
            ),
        });
        page.print()?;
        Ok(Exit::Passed)
    }
}
