use serde_json::json;
use unstale_engine::{Project, moved};

use crate::error::{Exit, Result};
use crate::render::{self, count, json};
use crate::term::{self, Page};

/// List the values and outputs that have moved since a git revision
#[derive(clap::Args)]
pub struct Args {
    /// The commit, branch or tag to compare with
    #[arg(value_name = "REV", default_value = "HEAD")]
    revision: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let (moved, errors) = moved::since(&project, &self.revision)?;
        if self.json {
            term::json(&json!({"moved": moved, "errors": json::errors(&project, &errors)}))?;
        } else {
            let mut page = Page::default();
            render::moved::list(&mut page, &moved);
            let values = count(moved.iter().map(|run| run.values.len()).sum(), "value");
            page.line(format_args!("{values} moved since {}", self.revision)).print()?;
            errors.iter().for_each(term::error);
        }
        Ok(if errors.is_empty() { Exit::Passed } else { Exit::CouldNot })
    }
}
