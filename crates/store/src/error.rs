//! What can go wrong with the store. Each message names the file, the cause and the fix.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} has merge conflict markers; {fix}", path.display())]
    Conflicted { path: PathBuf, fix: &'static str },
    #[error("{} is damaged ({cause}); restore it from version control, or delete it and redo what it held", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} was edited by hand ({cause}); restore it from version control, or delete it and redo what it held", path.display())]
    Edited { path: PathBuf, cause: String },
    #[error("{} has format {found}, and this unstale reads up to {known}; upgrade unstale", path.display())]
    TooNew { path: PathBuf, found: u32, known: u32 },
}

impl StoreError {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Io { path, .. }
            | Self::Conflicted { path, .. }
            | Self::Damaged { path, .. }
            | Self::Edited { path, .. }
            | Self::TooNew { path, .. } => path,
        }
    }
}

pub(crate) fn has_conflict_markers(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>"))
}
