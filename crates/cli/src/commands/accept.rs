use serde_json::json;
use unstale_engine::accept::{self, Request, Review};
use unstale_engine::explain::{Detail, Explainer};
use unstale_engine::verdict::{State, Verdict};
use unstale_engine::{Project, gate};

use crate::error::{Exit, Result};
use crate::render::details::Details;
use crate::render::{count, pins};
use crate::term::{self, BOLD, Page, YELLOW};
use crate::{progress, survey};

/// Record that you have reviewed a change, and that it leaves a result as it is
///
/// Shows the diff. The acceptance holds for exactly the present code and inputs: the next edit reopens the run.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["runs", "all", "change"]).required(true).multiple(true))]
pub struct Args {
    /// The runs to accept; or the drifted pins, each by its name or its document's
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Why the change does not matter; kept in .unstale/accepted.toml
    #[arg(long, value_name = "TEXT")]
    why: String,
    /// Every stale run
    #[arg(long, conflicts_with = "runs")]
    all: bool,
    /// Every run that is stale through this file or unit and nothing else; may be repeated
    #[arg(long, value_name = "PATH[::UNIT]")]
    change: Vec<String>,
    /// Show what would be accepted, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let project = Project::find()?;
        let judge = survey::judge(&project);
        if self.change.is_empty() && gate::accept::names_pins(&project, &judge.records, &self.runs)? {
            return self.accept_pins(&project);
        }
        let explainer = Explainer::new(&project, &judge);
        let request = Request { runs: self.runs, changes: self.change, why: self.why };
        let review = progress::hashing(|| accept::review(&project, &judge, &explainer, &request))?;
        if !self.dry_run {
            accept::save(&project, &review)?;
        }
        if self.json {
            let accepted: Vec<_> = review.accepted.iter().map(|(_, acceptance)| acceptance).collect();
            term::json(&json!({"accepted": accepted, "left": review.left, "dry_run": self.dry_run}))?;
        } else {
            page(&review, &explainer, verb(self.dry_run)).print()?;
        }
        Ok(if review.left.iter().all(|left| left.passes) { Exit::Passed } else { Exit::Failed })
    }

    fn accept_pins(&self, project: &Project) -> Result {
        let accepted = gate::accept::accept(project, &self.runs, &self.why, self.dry_run)?;
        if self.json {
            term::json(&json!({"pins": accepted, "dry_run": self.dry_run}))?;
        } else {
            let summary = format!("{} {}", verb(self.dry_run), count(accepted.len(), "pin"));
            pins::changes(&accepted).line(summary + "; views follow at the next `unstale pins publish`").print()?;
        }
        Ok(Exit::Passed)
    }
}

fn verb(dry_run: bool) -> &'static str {
    if dry_run { "would accept" } else { "accepted" }
}

fn page(review: &Review, explainer: &Explainer, verb: &str) -> Page {
    let (mut page, mut details) = (Page::default(), Details::default());
    let changes = |verdict: &Verdict| -> Vec<Detail> {
        explainer.details(verdict).into_iter().filter(|detail| detail.reason.state() == State::Stale).collect()
    };
    for (verdict, _) in &review.accepted {
        details.add(page.add(BOLD, &verdict.run).end(), &changes(verdict));
    }
    for left in &review.left {
        page.add(YELLOW, format_args!("not accepted: {}: ", left.run)).line(&left.why);
    }
    page.line(format_args!("{verb} {}", count(review.accepted.len(), "run")));
    page
}
