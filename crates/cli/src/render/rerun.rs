//! A rerun's plan, progress and outcome.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::{Value as Json, json};
use unstale_engine::Project;
use unstale_engine::rerun::{Ending, Event, Outcome, Plan};

use super::{count, duration, moved, some_of};
use crate::term::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED};

pub fn plan(page: &mut Page, plan: &Plan) {
    for job in &plan.jobs {
        let condition = if job.certain { "" } else { ", if what it reads changes" };
        page.add(BOLD, some_of(&job.runs)).add(DIM, format_args!(" ({}{condition})", duration(job.seconds))).end();
        page.line(format_args!("  {}", job.line));
    }
    let total = duration(plan.jobs.iter().map(|job| job.seconds).sum());
    match plan.jobs.len() {
        0 => page.line("nothing to rerun"),
        jobs => page.line(format_args!("{}, which last took {total}", count(jobs, "command"))),
    };
}

pub fn event(project: &Project, plan: &Plan, event: Event) {
    let mut page = Page::default();
    match event {
        Event::Started { job, number, seconds_left } => {
            page.add(CYAN, format_args!("[{number}/{}] ", plan.jobs.len())).add(BOLD, some_of(&job.runs));
            page.add(DIM, format_args!(" (about {} left)", duration(seconds_left))).end();
        }
        Event::Ended { job, ending: Ending::Failed { how, log } } => {
            page.add(RED.bold(), "failed: ").line(format_args!("{}: {how}", some_of(&job.runs)));
            for line in log.iter().flat_map(|log| last_lines(&project.paths.resolve(log))) {
                page.line(format_args!("  {line}"));
            }
        }
        Event::Ended { .. } => {}
    }
    page.tell();
}

fn last_lines(log: &Path) -> Vec<String> {
    const MOST_BYTES: u64 = 4096;
    const MOST_LINES: usize = 15;
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let mut lines: Vec<String> = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
    lines.split_off(lines.len().saturating_sub(MOST_LINES))
}

pub fn outcome(page: &mut Page, plan: &Plan, outcome: &Outcome, verifying: bool) {
    if !outcome.moved.is_empty() {
        page.line(if verifying { "did not reproduce:" } else { "moved:" });
        moved::list(page, &outcome.moved);
    }
    let with = |wanted: Ending| {
        let jobs = plan.jobs.iter().zip(&outcome.endings).filter(|(_, ending)| **ending == wanted);
        jobs.flat_map(|(job, _)| job.runs.clone()).collect::<Vec<_>>()
    };
    for (style, title, names) in [
        (GREEN, "reproduced exactly", &outcome.reproduced),
        (GREEN, "skipped, as what they read came out the same", &with(Ending::Skipped)),
        (PLAIN, "new files, left in place", &outcome.left_behind),
        (RED, "not started, as what they read failed", &with(Ending::Blocked)),
        (RED, "interrupted", &with(Ending::Interrupted)),
    ] {
        if !names.is_empty() {
            page.add(style, format_args!("{title}: ")).line(some_of(names));
        }
    }
    for (job, ending) in plan.jobs.iter().zip(&outcome.endings) {
        if let Ending::Failed { how, log } = ending {
            let log = log.as_ref().map(|log| format!("; its output is in {log}")).unwrap_or_default();
            page.add(RED, "failed: ").line(format_args!("{} ({how}{log})", some_of(&job.runs)));
        }
    }
    for (run, why) in &outcome.unsettled {
        page.add(RED, format_args!("{run}: ")).line(why);
    }
}

pub fn outcome_json(plan: &Plan, outcome: &Outcome) -> Json {
    let Outcome { endings, moved, reproduced, unsettled, left_behind } = outcome;
    let mut report = json!({
        "jobs": plan.jobs, "stranded": plan.stranded,
        "moved": moved, "reproduced": reproduced, "unsettled": unsettled, "left_behind": left_behind,
    });
    for (at, ending) in endings.iter().enumerate() {
        if let (Json::Object(job), Json::Object(ending)) = (&mut report["jobs"][at], json!(ending)) {
            job.extend(ending);
        }
    }
    report
}
