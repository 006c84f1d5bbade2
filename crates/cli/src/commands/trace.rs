use serde_json::{Value as Json, json};
use unstale_engine::lookup;
use unstale_engine::{Project, command};

use crate::error::{Exit, Result};
use crate::paper::{self, Traced};
use crate::render::{self, record, verdicts};
use crate::term::{self, Page};
use crate::{progress, survey};

/// Show where a result came from: its command, code, inputs and environment, and how each file was tracked
#[derive(clap::Args)]
pub struct Args {
    /// The key of a value, a run, a file that a run wrote or used, or a paper's `FILE:LINE`
    #[arg(value_name = "KEY|RUN|FILE")]
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let (judge, ignore) = (survey::judge(&project), &project.config.freshness.ignore);
        let Traced { runs, key, uses } = paper::trace(&project, &judge.records, &self.name)?;
        let verdicts = progress::hashing(|| judge.verdicts(&runs))?;
        let traced = verdicts.iter().filter_map(|it| Some((it, &lookup::stored(&judge.records, &it.run)?.record)));
        if self.json {
            let runs = traced.map(|(verdict, record)| {
                json!({
                    "run": verdict.run, "state": verdict.state, "upstream": verdict.upstream,
                    "command": command::shell_line(record), "tracking": record::tracking(&record.code, ignore),
                    "meta": record.meta, "record": record,
                })
            });
            term::json(&json!({"runs": runs.collect::<Json>(), "cited": uses}))?;
            return Ok(Exit::Passed);
        }
        let mut page = Page::default();
        for (verdict, record) in traced {
            verdicts::heading(&mut page, verdict).end();
            for reason in verdicts::telling(verdict) {
                page.line(format_args!("  {reason}"));
            }
            verdicts::footing(&mut page, verdict, || None);
            if !verdict.upstream.is_empty() {
                page.line(format_args!("  reads from {}", verdict.upstream.join(", ")));
            }
            record::provenance(&mut page, record, key.as_deref(), ignore);
        }
        render::paper::uses(&mut page, &uses);
        page.print()?;
        Ok(Exit::Passed)
    }
}
