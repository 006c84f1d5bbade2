//! Reasons with their diffs.

use std::collections::HashSet;

use unstale_engine::explain::{Detail, Hunk};

use crate::term::{DIM, GREEN, PLAIN, Page, RED};

/// Prints each diff once, however many runs and reasons share it.
#[derive(Default)]
pub struct Details {
    shown: HashSet<Vec<Hunk>>,
}

impl Details {
    pub fn add(&mut self, page: &mut Page, details: &[Detail]) {
        for detail in details {
            page.add(PLAIN, format_args!("  {}", detail.message));
            if detail.diff.is_empty() {
                page.end();
            } else if self.shown.insert(detail.diff.clone()) {
                diff(page.end(), &detail.diff);
            } else {
                page.add(DIM, " (diff above)").end();
            }
            for remark in &detail.remarks {
                page.add(DIM, format_args!("    {remark}")).end();
            }
        }
    }
}

fn diff(page: &mut Page, hunks: &[Hunk]) {
    for (at, hunk) in hunks.iter().enumerate() {
        if at > 0 {
            page.add(DIM, "     ...").end();
        }
        for line in hunk {
            let style = match line.sign {
                '-' => RED,
                '+' => GREEN,
                _ => PLAIN,
            };
            let text = format!("{} {}", line.sign, line.text);
            page.add(DIM, format_args!("  {:>6} ", line.number)).add(style, text.trim_end()).end();
        }
    }
}
