use serde_json::json;
use unstale_engine::Project;
use unstale_engine::gate::{live, lock};

use crate::error::{Exit, Result};
use crate::render::{count, pins};
use crate::term;

/// Lock, check and publish the pins that `[pins]` in unstale.toml names; this imports their modules
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write today's pins to .unstale/pins.lock
    Lock(Output),
    /// Fail if today's pins differ from the lock file
    Check(Output),
    /// Make each gate's view show the rows that are current under today's pins
    Publish(Output),
}

#[derive(clap::Args)]
struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        match self.action {
            Action::Lock(output) => update(&project, output),
            Action::Check(output) => check(&project, output),
            Action::Publish(output) => publish(&project, output),
        }
    }
}

fn update(project: &Project, output: Output) -> Result {
    let today = live::collect(project)?;
    let findings = lock::update(&project.store, &today)?;
    if output.json {
        term::json(&json!({"pins": findings}))?;
    } else {
        pins::changes(&findings).line(format!("locked {}", count(today.len(), "pin"))).print()?;
    }
    Ok(Exit::Passed)
}

fn check(project: &Project, output: Output) -> Result {
    let findings = lock::compare(&lock::load(&project.store)?, &live::collect(project)?);
    if output.json {
        term::json(&json!({"pins": findings}))?;
    } else {
        pins::check(&findings).print()?;
    }
    Ok(if findings.iter().any(lock::Finding::differs) { Exit::Failed } else { Exit::Passed })
}

fn publish(project: &Project, output: Output) -> Result {
    // First, so that a damaged lock file cannot leave the views serving drifted rows.
    let live = live::publish(project)?;
    live.failures.iter().for_each(term::error);
    let findings = lock::compare(&lock::load(&project.store)?, &live.pins);
    if output.json {
        term::json(&json!({"pins": findings, "published": live.published, "failures": live.failures}))?;
    } else {
        pins::published(&findings, live.pins.len(), &live.published).print()?;
    }
    Ok(if live.failures.is_empty() { Exit::Passed } else { Exit::CouldNot })
}
