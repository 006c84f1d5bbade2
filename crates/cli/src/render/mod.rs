//! Turns the engine's answers into text, and knows nothing of arguments.

pub mod details;
pub mod github;
pub mod graph;
pub mod html;
pub mod json;
pub mod moved;
pub mod paper;
pub mod pins;
pub mod record;
pub mod rerun;
pub mod verdicts;

use unstale_engine::store::Value;

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{seconds:.1} s"),
        10..120 => format!("{whole} s"),
        120..7200 => format!("{} min", (whole + 30) / 60),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 6;
    let first = names.iter().take(MOST).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > MOST { format!("{first} and {} more", names.len() - MOST) } else { first }
}

/// A value cut to fit on a line.
pub fn brief(value: &Value) -> String {
    const MOST: usize = 100;
    let text = value.to_string();
    text.char_indices().nth(MOST).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}
