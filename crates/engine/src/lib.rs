//! Records runs and judges them. Never prints.

pub mod accept;
mod baseline;
mod code;
pub mod command;
pub mod config;
mod error;
pub mod explain;
pub mod files;
pub mod forget;
pub mod gate;
pub mod git;
pub mod graph;
pub mod import;
pub mod init;
pub mod judge;
pub mod lookup;
pub mod moved;
mod notebook;
pub mod origin;
pub mod paths;
pub mod pin;
mod project;
pub mod recording;
pub mod rerun;
pub mod resolve;
pub mod secrets;
pub mod sources;
pub mod suggest;
pub mod uses;
pub mod verdict;

pub use error::Error;
pub use project::Project;
pub use unstale_footprint as footprint;
pub use unstale_store as store;
pub use unstale_syntax as syntax;
pub use unstale_syntax::Hash;
