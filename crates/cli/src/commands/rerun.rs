use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use unstale_engine::Project;
use unstale_engine::rerun::{Dask, Ending, Event, Launcher, Local, Mode, Outcome, Plan, Rerun};

use crate::error::{Exit, Result};
use crate::render::{rerun as render, some_of};
use crate::term::{self, Harmless, Page};
use crate::{interrupt, progress, survey};

/// Redo what is out of date, in dependency order, with the recorded commands
///
/// Commands come from committed files, so it shows them and asks first. A run whose inputs came out the same is
/// skipped. A failure stops only the runs that read from it, and keeps the old record.
#[derive(clap::Args)]
pub struct Args {
    /// Only these runs, and those that they need
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Commands to run at once; above 1, their output goes to .unstale/cache/logs/
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run on a Dask cluster that shares the project's folder, by default one command for each of its threads
    #[arg(long, value_name = "dask:ADDRESS", value_parser = dask_address, conflicts_with = "verify")]
    on: Option<String>,
    /// Show the commands, and run none
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Redo runs that pass, too
    #[arg(long)]
    force: bool,
    /// Repeat runs that pass and say whether they reproduce, leaving their records and outputs as they were
    #[arg(long, conflicts_with_all = ["force", "jobs"])]
    verify: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let judge = survey::judge(&project);
        let mode = if self.verify {
            Mode::Verify
        } else if self.force {
            Mode::Force
        } else {
            Mode::Stale
        };
        let plan = progress::hashing(|| Plan::new(&project, &judge, &self.runs, mode))?;
        self.show(&plan)?;
        let mut outcome = Outcome::default();
        if !self.dry_run && !plan.jobs.is_empty() {
            if !self.yes && !interrupt::confirm("Run them?")? {
                return Err("nothing was run; answer y, or pass --yes".into());
            }
            let dask = self.on.as_deref().map(Dask::connect).transpose()?;
            let slots = self.jobs.map(NonZeroUsize::get).or(dask.as_ref().map(|dask| dask.slots)).unwrap_or(1);
            let (secrets, stop) = (secrets(&plan)?, &*interrupt::flag()?);
            let rerun = Rerun {
                project: &project,
                before: &judge.records,
                plan: &plan,
                launcher: dask.as_ref().map_or(&Local, |dask| dask as &dyn Launcher),
                secrets,
                slots,
                stop,
            };
            let tell = |event: Event| render::event(&project, &plan, event);
            outcome = if self.verify { rerun.verify(&tell)? } else { rerun.redo(&tell)? };
        }
        if self.json {
            term::json(&render::outcome_json(&plan, &outcome))?;
        } else {
            let mut page = Page::default();
            render::outcome(&mut page, &plan, &outcome, self.verify);
            page.print()?;
        }
        Ok(if judge.errors.is_empty() { self.exit(&plan, &outcome) } else { Exit::CouldNot })
    }

    fn show(&self, plan: &Plan) -> Result<()> {
        if !plan.stranded.is_empty() {
            term::error(format_args!("no command is recorded for {}; redo or forget by hand", some_of(&plan.stranded)));
        }
        let mut page = Page::default();
        render::plan(&mut page, plan);
        // Whoever is asked must see what they agree to, wherever standard output goes.
        let asks = !self.yes && !self.dry_run && !plan.jobs.is_empty();
        if self.json || asks {
            page.tell();
            return Ok(());
        }
        page.print()
    }

    fn exit(&self, plan: &Plan, outcome: &Outcome) -> Exit {
        let ended_well = outcome.endings.iter().all(|ending| matches!(ending, Ending::Ran | Ending::Skipped));
        let settled = outcome.unsettled.is_empty() && plan.stranded.is_empty();
        if outcome.endings.contains(&Ending::Interrupted) {
            Exit::Code(130)
        } else if ended_well && settled && (!self.verify || outcome.moved.is_empty()) {
            Exit::Passed
        } else {
            Exit::Failed
        }
    }
}

fn dask_address(place: &str) -> std::result::Result<String, &'static str> {
    let address = place.strip_prefix("dask:").filter(|address| !address.is_empty());
    address.map(str::to_owned).ok_or("write dask: and then the scheduler's address or file, as in dask:tcp://host:8786")
}

/// From the environment, or else from the person at the terminal.
fn secrets(plan: &Plan) -> Result<BTreeMap<String, OsString>> {
    let missing: Vec<_> = plan.secrets().into_iter().filter(|name| env::var_os(name).is_none()).collect();
    if !missing.is_empty() && !io::stdin().is_terminal() {
        let names = missing.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(format!("the commands need secrets, which are never stored; set {names} and try again").into());
    }
    let ask = |name: &String| rpassword::prompt_password(format!("{}: ", Harmless(name))).map(OsString::from);
    let value = |name: &String| Ok((name.clone(), env::var_os(name).map_or_else(|| ask(name), Ok)?));
    plan.secrets().into_iter().map(value).collect()
}
