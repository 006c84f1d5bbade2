//! How a command ends.

/// Any error ends the command with its message and exit code 2.
pub type Result<T = Exit> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Passed,
    Failed,
    /// The question could not be answered.
    CouldNot,
    /// That of a command that we ran, or of an interruption.
    Code(i32),
}

impl Exit {
    pub fn code(self) -> i32 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::CouldNot => 2,
            Self::Code(code) => code,
        }
    }
}
