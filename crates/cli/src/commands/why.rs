use unstale_engine::explain::Explainer;
use unstale_engine::{Project, command, lookup};

use crate::error::{Exit, Result};
use crate::render::details::Details;
use crate::render::{json, verdicts};
use crate::term::{self, Page};
use crate::{progress, survey};

/// Explain a verdict with diffs, down the chain of runs to the first cause
///
/// For a run that passes although its files were edited, it says why those edits do not count.
#[derive(clap::Args)]
pub struct Args {
    /// A run, the key of a value, or a file that a run wrote
    #[arg(value_name = "RUN|KEY|FILE")]
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let judge = survey::judge(&project);
        let (_, runs) = lookup::runs(&project, &judge.records, &self.name)?;
        let explainer = Explainer::new(&project, &judge);
        let chain = progress::hashing(|| explainer.chain(&runs))?;
        let record = |run: &str| lookup::stored(&judge.records, run).map(|stored| &stored.record);
        if self.json {
            let runs = chain.iter().map(|it| json::run(it, record(&it.run), explainer.details(it))).collect();
            term::json(&json::Report {
                passed: None,
                paper: None,
                runs,
                errors: json::errors(&project, &judge.errors),
            })?;
            return Ok(Exit::Passed);
        }
        let (mut page, mut details) = (Page::default(), Details::default());
        for verdict in &chain {
            verdicts::heading(&mut page, verdict).end();
            if verdict.reasons.is_empty() {
                page.line("  its code, inputs and outputs are as it recorded them");
            }
            details.add(&mut page, &explainer.details(verdict));
            verdicts::footing(&mut page, verdict, || command::shell_line(record(&verdict.run)?));
        }
        page.print()?;
        Ok(Exit::Passed)
    }
}
