//! From observations to a record in the store.

mod build;
mod bulk;
mod carried;
mod code;
mod collapse;
mod data;
mod hasher;
mod memos;
mod mentioned;
mod naming;
pub mod notebook;
mod own_cache;
mod programs;
mod queries;
pub mod ranks;
mod recall;
mod redirections;
pub mod remote;
mod save;
mod session;
mod shell;
mod system;
mod watch;
mod wrap;

pub use build::Launch;
pub use carried::{Boundary, ENVIRONMENT, Root, SETTINGS, Stream};
pub use memos::Hits;
pub use save::commit;
pub use session::{RunId, Session};
pub use unstale_trace as trace;
pub use watch::Caller;
pub use wrap::{Declared, Wrapped, wrap};
