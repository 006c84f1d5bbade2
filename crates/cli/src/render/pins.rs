//! How today's pins stand against the lock file.

use unstale_engine::gate::lock::{Finding, Standing};

use super::count;
use crate::term::{DIM, GREEN, Page, RED, YELLOW};

/// The pins that differ, each with its drift.
pub fn changes(findings: &[Finding]) -> Page {
    let mut page = Page::default();
    for finding in findings {
        let (style, word) = match finding.state {
            Standing::Current => continue,
            Standing::Drifted => (RED, "drifted  "),
            Standing::New => (YELLOW, "new      "),
            Standing::Removed => (YELLOW, "removed  "),
        };
        page.add(style, word).line(&finding.pin);
        for drift in &finding.drift {
            page.line(format_args!("           {drift}"));
        }
    }
    page
}

pub fn check(findings: &[Finding]) -> Page {
    let mut page = changes(findings);
    let all = count(findings.len(), "pin");
    match findings.iter().filter(|finding| finding.differs()).count() {
        0 => page.add(GREEN, format_args!("{all}, as locked")).end(),
        differing => page
            .line(format_args!("not as locked: {differing} of {all}"))
            .add(DIM, "Run `unstale pins lock`, and recompute the rows that have drifted.")
            .end(),
    };
    if findings.iter().any(|finding| finding.state == Standing::Drifted) {
        page.add(DIM, "If a drift changes no result, first keep its rows: `unstale accept PIN --why REASON`.").end();
    }
    page
}

pub fn published(findings: &[Finding], pins: usize, tables: &[String]) -> Page {
    let mut page = changes(findings);
    if findings.iter().any(Finding::differs) {
        page.add(YELLOW, "The lock file is out of date; the views follow the code that is here.").end();
    }
    for table in tables {
        page.line(format_args!("published {} to {table}", count(pins, "pin")));
    }
    page
}
