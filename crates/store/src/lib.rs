//! Records, acceptances, caches and content hashes: all that lives under `.unstale/`.

pub mod atomic;
pub mod cache;
pub mod content;
mod error;
mod figure;
pub mod folder;
pub mod handle;
mod layout;
pub mod ledger;
pub mod parallel;
pub mod record;
mod runs;
mod shared;
pub mod stamp;
mod value;

pub use error::StoreError;
pub use runs::{Draft, Store, Stored};
pub use shared::Shared;
pub use value::{Stat, Value};
