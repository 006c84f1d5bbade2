//! Python source to hashes and summaries. The only user of the parser; does no I/O.

mod encode;
pub mod flow;
mod hash;
pub mod notebook;
mod parse;
pub mod reach;
mod source;
mod strings;
pub mod summary;
mod units;

pub use encode::Encoder;
pub use hash::Hash;
pub use parse::{SyntaxError, with_tree};
pub use source::{Lines, normalise};
pub use strings::strings_before;
pub use units::{Unit, units};

/// Whether `name` is one of the words of `list`.
pub fn among(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|word| word == name)
}
