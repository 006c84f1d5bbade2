use serde_json::{Map, Value as Json, json};
use unstale_engine::Project;
use unstale_engine::store::record::{Record, Recorded};

use crate::error::{Exit, Result};
use crate::render::{duration, json, record, verdicts};
use crate::survey::Survey;
use crate::term::{self, DIM, PLAIN, Page};

/// List the runs and their values
#[derive(clap::Args)]
pub struct Args {
    /// Only runs and keys that contain this text
    text: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let survey = Survey::take(&project, &[])?;
        let listed = survey.verdicts.iter().filter_map(|verdict| {
            let record = survey.record(&verdict.run)?;
            Some((verdict, &record.meta, self.values(record)?))
        });
        if self.json {
            let runs = listed.map(|(verdict, meta, values)| {
                let values = Map::from_iter(values.into_iter().map(|(key, recorded)| (key.clone(), json!(recorded))));
                json!({"run": verdict.run, "state": verdict.state, "at": meta.at, "seconds": meta.seconds, "values": values})
            });
            term::json(
                &json!({"runs": runs.collect::<Json>(), "errors": json::errors(&project, &survey.judge.errors)}),
            )?;
            return Ok(Exit::Passed);
        }
        let mut page = Page::default();
        for (verdict, meta, values) in listed {
            verdicts::heading(&mut page, verdict)
                .add(DIM, format_args!(" ({}, {})", meta.at, duration(meta.seconds)))
                .end();
            for (value, desc) in values.into_iter().map(|(key, recorded)| record::value(key, recorded)) {
                page.add(PLAIN, format_args!("  {value}")).add(DIM, format!("  {desc}").trim_end()).end();
            }
        }
        page.print()?;
        survey.judge.errors.iter().for_each(term::error);
        Ok(Exit::Passed)
    }

    /// The values to list, if the run is to be listed.
    fn values<'a>(&self, record: &'a Record) -> Option<Vec<(&'a String, &'a Recorded)>> {
        let matches = |name: &str| name.contains(self.text.as_deref().unwrap_or_default());
        let whole = matches(&record.run);
        let values: Vec<_> = record.values.iter().filter(|(key, _)| whole || matches(key)).collect();
        (whole || !values.is_empty()).then_some(values)
    }
}
