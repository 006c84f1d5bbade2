use unstale_engine::Project;

use crate::error::{Exit, Result};
use crate::render::graph;
use crate::survey::Survey;
use crate::term::{self, Page};

/// Print the graph of runs, coloured by state
#[derive(clap::Args)]
pub struct Args {
    /// The language to print it in
    #[arg(long, value_enum, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let (survey, mut page) = (Survey::take(&project, &[])?, Page::default());
        survey.judge.errors.iter().for_each(term::error);
        match self.format {
            Format::Mermaid => graph::mermaid(&mut page, &survey.verdicts),
            Format::Dot => graph::dot(&mut page, &survey.verdicts),
        }
        page.print()?;
        Ok(Exit::Passed)
    }
}
