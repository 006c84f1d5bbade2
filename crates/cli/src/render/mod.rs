//! Turns the engine's answers into text, and knows nothing of arguments.

pub mod pins;

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
