//! Values and outputs that differ, old and new.

use unstale_engine::moved::{Moved, MovedValue};
use unstale_engine::store::Value;

use super::brief;
use crate::term::{BOLD, DIM, GREEN, PLAIN, Page, RED};

pub fn list(page: &mut Page, moved: &[Moved]) {
    for Moved { run, values, files } in moved {
        page.add(BOLD, run).end();
        for MovedValue { key, old, new } in values {
            page.add(PLAIN, format_args!("  {key}: "));
            match (old, new) {
                (Some(old), Some(new)) => change(page, old, new),
                (Some(old), None) => _ = page.add(RED, brief(old)).add(DIM, " (no longer recorded)"),
                (None, Some(new)) => _ = page.add(GREEN, brief(new)).add(DIM, " (new)"),
                (None, None) => {}
            }
            page.end();
        }
        for file in files {
            page.add(PLAIN, format_args!("  {file}")).add(DIM, " has other content").end();
        }
    }
}

fn change(page: &mut Page, old: &Value, new: &Value) {
    let (was, now) = (brief(old), brief(new));
    page.add(RED, &was).add(PLAIN, " -> ").add(GREEN, &now);
    if was == now {
        let whole = old.to_string() == new.to_string();
        page.add(DIM, if whole { " (its type changed)" } else { " (--json has the whole values)" });
    }
}
