//! How a command ends.

use std::process::ExitCode;

/// Any error ends the command with its message and exit code 2.
pub type Result<T = Exit> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Passed,
    Failed,
    /// The question could not be answered.
    CouldNot,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
