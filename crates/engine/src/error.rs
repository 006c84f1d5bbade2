//! Why the engine could not do what was asked.

use std::path::PathBuf;

use unstale_store::StoreError;

use crate::suggest::Suggestion;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}: {cause}", path.display())]
    BadFile { path: PathBuf, cause: String },
    #[error("no run is named {name:?}{suggestion}")]
    UnknownRun { name: String, suggestion: Suggestion },
    #[error("no run records {key:?}{suggestion}")]
    UnknownKey { key: String, suggestion: Suggestion },
    /// A request that cannot be met; the text says why and what to do.
    #[error("{0}")]
    Refused(String),
}
