use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use serde_json::json;
use unstale_engine::{Project, import, recording};

use crate::error::{Exit, Result};
use crate::render::{count, some_of};
use crate::term::{self, Page};

/// Record the values in an existing JSON, JSON Lines or CSV file
///
/// The run is marked as declared, not observed: it goes stale when the file changes, and knows of no code.
#[derive(clap::Args)]
pub struct Args {
    /// The result file
    file: PathBuf,
    /// The run's id
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    run: String,
    /// Start every key with this and a dot
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let record = import::record(&project, &self.file, &self.run, self.prefix.as_deref())?;
        let values = record.values.clone();
        let notices = recording::commit(&project, record);
        notices.map_err(|error| format!("{error}; nothing was imported"))?.iter().for_each(term::notice);
        if self.json {
            term::json(&json!({"run": self.run, "values": values}))?;
        } else {
            let keys = some_of(&Vec::from_iter(values.keys()));
            Page::default()
                .line(format!("imported {} as {}: {keys}", count(values.len(), "value"), self.run))
                .print()?;
        }
        Ok(Exit::Passed)
    }
}
