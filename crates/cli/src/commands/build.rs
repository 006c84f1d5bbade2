use unstale_engine::{Project, config};
use unstale_paper::Papers;

use crate::error::{Exit, Result};
use crate::render;
use crate::survey::Survey;
use crate::term::{self, Page};

/// Write the cited values into the project's papers
///
/// Makes unstale.sty beside a LaTeX paper and unstale.typ beside a Typst one, and fills Markdown in place. What is
/// stale, false or unknown is marked. A number that changed is shown with the sentences that cite it.
#[derive(clap::Args)]
pub struct Args {
    /// Fail, and write nothing, if anything would be marked
    #[arg(long = "final")]
    is_final: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        if project.config.paper.is_empty() {
            let file = config::FILE_NAME;
            return Err(
                format!("{file} names no paper; run `unstale init`, or add [[paper]] with main = \"FILE\"").into()
            );
        }
        let Survey { judge, verdicts, .. } = Survey::take(&project, &[])?;
        // The values of a damaged record would be written as unknown.
        if let Some(error) = judge.errors.first() {
            return Err(error.to_string().into());
        }
        let built = Papers::open(&project, &judge.records, &verdicts).build(self.is_final)?;
        if self.json {
            term::json(&built)?;
        } else {
            let mut page = Page::default();
            render::paper::built(&mut page, &built);
            page.print()?;
        }
        Ok(if built.refused { Exit::Failed } else { Exit::Passed })
    }
}
