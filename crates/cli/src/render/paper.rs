//! Findings in papers, what a build changed, and where things are cited.

use unstale_engine::Project;
use unstale_engine::verdict::Severity;
use unstale_paper::{Built, Change, Finding, Use};

use super::{count, github, verdicts};
use crate::survey::Survey;
use crate::term::{BOLD, DIM, GREEN, PLAIN, Page, RED};

pub fn report(page: &mut Page, survey: &Survey, found: &[Finding]) {
    findings(page, found);
    let errors = found.iter().filter(|finding| finding.severity == Severity::Error).count();
    let (papers, warnings) = (survey.project.config.paper.len(), count(found.len() - errors, "warning"));
    if papers > 0 {
        page.line(format_args!("{}: {}, {warnings}", count(papers, "paper"), count(errors, "error")));
    }
}

/// A single place leads its line; several follow it.
fn findings(page: &mut Page, findings: &[Finding]) {
    for Finding { severity, message, places, .. } in findings {
        page.add(verdicts::style(*severity), if *severity == Severity::Error { "error: " } else { "warning: " });
        if let [place] = &places[..] {
            page.add(BOLD, place).line(format_args!(": {message}"));
            continue;
        }
        page.line(message);
        for place in places {
            page.add(BOLD, format_args!("  {place}")).end();
        }
    }
}

pub fn annotations(page: &mut Page, project: &Project, findings: &[Finding], strict: bool) {
    for Finding { severity, message, places, .. } in findings {
        let places = places.iter().map(|place| Some((place.file.as_str(), u32::try_from(place.line).ok())));
        let nowhere = (places.len() == 0).then_some(None);
        for place in places.chain(nowhere) {
            github::annotate(page, project, strict || *severity == Severity::Error, place, "paper", message);
        }
    }
}

pub fn built(page: &mut Page, built: &Built) {
    built.changes.iter().for_each(|it| change(page, it));
    if built.refused {
        findings(page, &built.findings);
        page.line("nothing was written");
        return;
    }
    // They do not stop a draft.
    let warning = |finding: &Finding| Finding { severity: Severity::Warning, ..finding.clone() };
    findings(page, &built.findings.iter().map(warning).collect::<Vec<_>>());
    for file in &built.written {
        page.line(format_args!("wrote {file}"));
    }
    match built.changes.len() {
        0 if built.written.is_empty() => _ = page.line("nothing to write"),
        0 => {}
        changed => _ = page.line(format_args!("{} changed; read the sentences above again", count(changed, "value"))),
    }
}

fn change(page: &mut Page, Change { key, old, new, sentences }: &Change) {
    page.add(BOLD, key);
    if let ([old], [new]) = (&old[..], &new[..]) {
        page.add(PLAIN, "  ").add(RED, old).add(PLAIN, " -> ").add(GREEN, new).end();
    } else {
        page.end();
        old.iter().for_each(|row| _ = page.add(RED, format_args!("  - {row}")).end());
        new.iter().for_each(|row| _ = page.add(GREEN, format_args!("  + {row}")).end());
    }
    for sentence in sentences {
        page.add(DIM, format_args!("  {}  ", sentence.place)).line(&sentence.text);
    }
}

pub fn uses(page: &mut Page, uses: &[Use]) {
    if !uses.is_empty() {
        page.add(BOLD, "cited at").end();
    }
    for Use { place, cited, printed, .. } in uses {
        page.add(PLAIN, format_args!("  {place}  {cited}"));
        printed.iter().for_each(|printed| _ = page.add(DIM, format_args!("  {printed}")));
        page.end();
    }
}
