//! Records runs and judges them. Never prints.

mod code;
pub mod command;
pub mod config;
mod error;
pub mod files;
pub mod forget;
pub mod gate;
pub mod import;
pub mod init;
pub mod judge;
pub mod origin;
pub mod paths;
pub mod pin;
mod project;
pub mod secrets;
pub mod sources;
pub mod suggest;
pub mod verdict;

pub use error::Error;
pub use project::Project;
pub use unstale_store as store;
pub use unstale_syntax as syntax;
pub use unstale_syntax::Hash;
