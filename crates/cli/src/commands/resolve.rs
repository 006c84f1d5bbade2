use serde_json::json;
use unstale_engine::judge::Judge;
use unstale_engine::resolve::{self, Resolved, Side};
use unstale_engine::{Project, command};

use crate::error::{Exit, Result};
use crate::progress;
use crate::term::{self, Page};

/// End merge conflicts in the store
///
/// Resolve the code first. Of a conflicted record it keeps the side that matches the merged code, and stages it.
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let (mut resolved, mut errors) = (Vec::new(), Vec::new());
        for result in progress::hashing(|| resolve::resolve(&project, &Judge::new(&project))) {
            match result {
                Ok(one) => resolved.push(one),
                Err(error) => errors.push(error.to_string()),
            }
        }
        if self.json {
            term::json(&json!({"resolved": resolved, "errors": errors}))?;
        } else {
            let mut page = Page::default();
            for one in &resolved {
                page.line(sentence(one));
            }
            if resolved.is_empty() && errors.is_empty() {
                page.line("nothing in the store is in conflict");
            }
            page.print()?;
            errors.iter().for_each(term::error);
        }
        Ok(if errors.is_empty() { Exit::Passed } else { Exit::CouldNot })
    }
}

fn sentence(Resolved { file, run, kept, matches, .. }: &Resolved) -> String {
    let side = if *kept == Side::Ours { "ours" } else { "theirs" };
    match run {
        None => format!("{file}: kept both sides"),
        Some(run) if *matches => format!("{run}: kept {side}, which matches the merged code"),
        Some(run) => {
            format!(
                "{run}: neither side matches the merged code; kept {side}. Next: unstale rerun {}",
                command::quote(run)
            )
        }
    }
}
