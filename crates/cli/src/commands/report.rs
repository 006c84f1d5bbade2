use std::path::PathBuf;

use unstale_engine::Project;
use unstale_engine::store::{StoreError, atomic};

use crate::error::{Exit, Result};
use crate::render::{html, verdicts};
use crate::survey::Survey;
use crate::term::{self, Page};

/// Write one self-contained HTML page: the graph of runs, reasons, diffs, values and search
#[derive(clap::Args)]
pub struct Args {
    /// Where to write it; `-` for standard output
    #[arg(short, long, value_name = "FILE", default_value = "unstale-report.html")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let survey = Survey::take(&project, &[])?;
        survey.judge.errors.iter().for_each(term::error);
        let (html, path) = (html::report(&survey), &self.output);
        if path.as_os_str() == "-" {
            term::raw(html.as_bytes())?;
            return Ok(Exit::Passed);
        }
        // Renaming into place would replace a link or a device, such as /dev/stdout.
        let is_plain = path.symlink_metadata().map_or(true, |meta| meta.is_file());
        let written = if is_plain { atomic::write(path, html.as_bytes()) } else { std::fs::write(path, html) };
        written.map_err(StoreError::io("write", path))?;
        Page::default().line(format_args!("wrote {} ({})", path.display(), verdicts::totals(&survey))).print()?;
        Ok(Exit::Passed)
    }
}
