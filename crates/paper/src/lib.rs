//! Citations, number formats and generated files. Never prints.

mod build;
mod catalog;
mod check;
mod discover;
mod document;
mod finding;
pub mod format;
mod generate;
mod outputs;
mod papers;
pub mod scan;
mod typed;

pub use build::{Built, Change, Sentence};
pub use discover::register;
pub use document::{Document, Language, Place};
pub use finding::{Finding, Problem};
pub use papers::{Papers, Use};

/// Gives the same numbers below a bound on every run.
#[cfg(test)]
fn seeded(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    }
}
