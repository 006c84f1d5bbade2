//! Python source to hashes and summaries. The only user of the parser; does no I/O.

mod hash;

pub use hash::Hash;
