//! What is wrong with a paper. Text, JSON and annotations all come from these.

use std::fmt;

use serde::Serialize;
use unstale_engine::suggest::Suggestion;
use unstale_engine::verdict::{Severity, State};

use crate::Place;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(flatten)]
    pub problem: Problem,
    pub message: String,
    pub places: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Problem {
    /// Part of the paper could not be read, so nothing is built.
    Unreadable {
        cause: String,
    },
    UnknownKey {
        key: String,
        suggestion: Option<String>,
    },
    /// The key is known, but cannot be printed as it is cited.
    Unprintable {
        key: String,
        cause: String,
    },
    StaleValue {
        key: String,
        run: String,
        state: State,
    },
    FalseClaim {
        key: String,
        run: String,
        desc: Option<String>,
    },
    StaleFile {
        file: String,
        run: String,
        state: State,
    },
    TamperedFile {
        file: String,
        run: String,
    },
    AbsentFile {
        file: String,
        run: String,
    },
    /// An included file has the name of a run's output and other content.
    OldCopy {
        file: String,
        output: String,
        run: String,
    },
    OutOfDate {
        file: String,
    },
    Edited {
        file: String,
    },
    /// A file that unstale did not make has the name of a generated one.
    InTheWay {
        file: String,
    },
    HandTyped {
        number: String,
        key: String,
        run: String,
    },
}

impl Finding {
    pub fn new(severity: Severity, problem: Problem, places: Vec<Place>) -> Self {
        Self { severity, message: problem.to_string(), problem, places }
    }
}

impl Problem {
    /// The run that it is about.
    pub fn run(&self) -> Option<&str> {
        match self {
            Self::StaleValue { run, .. }
            | Self::FalseClaim { run, .. }
            | Self::StaleFile { run, .. }
            | Self::TamperedFile { run, .. }
            | Self::AbsentFile { run, .. }
            | Self::OldCopy { run, .. }
            | Self::HandTyped { run, .. } => Some(run),
            _ => None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable { cause } => f.write_str(cause),
            Self::UnknownKey { key, suggestion } => {
                write!(f, "no run records {key:?}{}", Suggestion(suggestion.clone()))
            }
            Self::Unprintable { key, cause } => write!(f, "cannot print {key:?}: {cause}"),
            Self::StaleValue { key: subject, run, state } | Self::StaleFile { file: subject, run, state } => {
                write!(f, "{subject} comes from run {run}, which is {}", state.name())
            }
            Self::FalseClaim { key, run, desc } => {
                write!(f, "claim {key} of run {run} does not hold")?;
                desc.iter().try_for_each(|desc| write!(f, ": {desc}"))
            }
            Self::TamperedFile { file, run } => write!(f, "{file} differs from what run {run} wrote; run it again"),
            Self::AbsentFile { file, run } => write!(f, "{file}, which run {run} wrote, is not on disk"),
            Self::OldCopy { file, output, run } => {
                write!(f, "{file} may be an old copy of {output}, which run {run} wrote; include that file itself")
            }
            Self::OutOfDate { file } => write!(f, "{file} is out of date; run `unstale build`"),
            Self::Edited { file } => {
                write!(f, "{file} was changed by hand or by a merge; run `unstale build` to make it again")
            }
            Self::InTheWay { file } => write!(f, "{file} was not made by unstale; rename it, then run `unstale build`"),
            Self::HandTyped { number, key, .. } => {
                write!(f, "{number} is typed by hand and equals {key}; cite the key")
            }
        }
    }
}
