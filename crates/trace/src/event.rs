//! One observation.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unstale_store::Value;
use unstale_store::record::{Tracking, ValueRead};
use unstale_store::stamp::Stamp;
use unstale_syntax::Hash;

use crate::{Seen, Text};

pub type File = Arc<OsStr>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A journal's first event: the observed ancestors of its process, and its arguments unless it was forked.
    Joined {
        ancestors: Vec<String>,
        arguments: Option<Vec<String>>,
    },
    Interpreter(Interpreter),
    /// First-party folders on the import path.
    Search(Vec<PathBuf>),
    Loaded(Module),
    /// A module of an installed distribution was loaded.
    Package {
        site: PathBuf,
        top: String,
    },
    /// `lasting` is set for code that ran while a module was imported, and so counts for every later run.
    Code {
        function: Function,
        how: How,
        lasting: bool,
    },
    /// A call failed on its arguments, so the function of this qualified name never started.
    Misfit(String),
    /// A module object was fetched by a computed name.
    Fetched(File),
    /// Function starts were not observed, in one file or in any, and why.
    Whole(Option<File>, String),
    /// Why the record cannot vouch for this file.
    Doubt(File, String),
    /// Something could not be observed.
    Note(String),
    Word(String),
    Variable(String, Option<String>),

    Read(File, Reading),
    /// From this time on, reads of the files with this ending in this folder are not reported one by one.
    ReadMany(File, String, i64),
    /// What a file held when it was read, taken just before the run changed it.
    Hashed(File, Stamp, Hash),
    Wrote(File, Writing),
    MadeFolder(File),
    Probed(File, bool),
    /// First-party code wanted this file, and it was missing.
    Sought(File),
    /// First-party code asked for this fact about it, which its content does not settle.
    Asked(File, Tracking),
    Listed(Listing),
    /// A declared input, and when it was declared.
    Input(File, Tracking, i64),
    Artifact(File),
    /// A command named this path, which then had this stamp, at this time.
    Named(File, Option<Stamp>, i64),
    Spawned(Spawn),

    /// A key, and what was recorded under it, as JSON.
    Value(String, String),
    Param(String, Value),
    ValueRead(String, ValueRead),

    /// The process is a pool's worker: it does nothing for a run without first announcing a task.
    Pooled,
    Task,
    /// All that a process saw before its journal began.
    Backlog(Box<Seen>),
    /// What was read while a module was imported, and so counts for every later run.
    Lasting(Box<Seen>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interpreter {
    /// Major and minor.
    pub version: String,
    pub prefix: PathBuf,
    /// The standard library, the environment's programs and unstale itself.
    pub standard: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub file: File,
    /// `None` for a file that was run, not imported.
    pub name: Option<String>,
    pub text: Text,
    pub raw: Hash,
}

/// A code object of a first-party file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub file: File,
    pub qualified: Arc<str>,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum How {
    Ran,
    /// Its code was read, by this package.
    Read(Arc<str>),
    Inspected,
    /// It ran for an earlier run, so a cache may now answer for it.
    Earlier,
    /// It ran for an earlier run that had the same data.
    Beside,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// When, in nanoseconds since 1970. Journals arrive in no order, so this orders a file's reads and writes.
    pub at: i64,
    pub stamp: Stamp,
    /// That of a database's write-ahead log.
    pub log: Option<Stamp>,
    /// A library read Python source: no input if the file is also loaded as code.
    pub as_source: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Writing {
    pub at: i64,
    pub before: Option<Stamp>,
    pub mode: WriteMode,
    pub figure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WriteMode {
    /// Opened for both reading and writing, which databases do just to read.
    Update,
    Append,
    /// Fails if the file exists.
    Create,
    Replace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub folder: File,
    pub pattern: Option<String>,
    /// Each path found, with whether it is a folder; `None` if the folder was missing.
    pub found: Option<Arc<[(PathBuf, bool)]>>,
}

/// A child that is expected to be Python, and so to keep a journal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spawn {
    pub expected: Expected,
    /// Its arguments, as far as they are known.
    pub arguments: Vec<String>,
    /// The scripts that it was given.
    pub scripts: Vec<PathBuf>,
    pub folder: PathBuf,
}

/// How to tell a child's journal from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Expected {
    /// It has exactly these arguments.
    Arguments,
    /// Its arguments name its scripts, if it has any.
    #[default]
    Scripts,
    /// It is known to have none.
    Nothing,
}
