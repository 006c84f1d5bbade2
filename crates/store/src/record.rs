//! One run's record. `docs/store.md` describes each field.
//!
//! Paths are strings in the project's portable form: relative to its root, `~/...`, or absolute.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};
use unstale_syntax::Hash;

use crate::{Shared, Value};

/// The layout of a record.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format: u32,
    pub run: String,
    pub status: Status,
    pub origin: Origin,
    /// The script whose implicit run this is.
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<Shared<Command>>,
    #[serde(skip_serializing_if = "is_default")]
    pub params: Shared<BTreeMap<String, Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub values: BTreeMap<String, Recorded>,
    /// Values of other runs that this one read, by key.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: BTreeMap<String, ValueRead>,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Input>,
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Vec<Output>,
    #[serde(skip_serializing_if = "is_default")]
    pub python: Option<Shared<Python>>,
    #[serde(skip_serializing_if = "is_default")]
    pub code: Shared<Code>,
    /// Why the run was stale from the moment that it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub doubts: Vec<Doubt>,
    /// What could not be observed.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: BTreeSet<String>,
    /// No part of the record's identity: an identical re-run keeps the first.
    #[serde(skip_serializing)]
    pub meta: Meta,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Complete,
    /// How it ended, such as `exit code 1`.
    Failed(String),
    #[default]
    Unfinished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Written by the process that `command` starts.
    #[default]
    Python,
    /// Written by `unstale run`; `command` is what followed the `--`.
    Command,
    /// Written by `unstale import`: declared, not observed.
    Imported,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Command {
    /// Secrets stand as `${NAME}`, and the home folder as `${HOME}`.
    pub argv: Vec<String>,
    /// The working folder; empty for the project's root.
    #[serde(skip_serializing_if = "is_default")]
    pub folder: String,
    /// The file that standard input came from.
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    /// The file that standard output filled.
    #[serde(skip_serializing_if = "is_default")]
    pub stdout: Option<String>,
    /// Variables that first-party code read. `None` means that it was not set.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Option<String>>,
    /// Variables that must be set to repeat the run, and whose values are not stored.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub value: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: ValueKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub desc: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fmt: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<String>,
}

impl From<Value> for Recorded {
    fn from(value: Value) -> Self {
        Self { value, kind: ValueKind::Value, desc: None, fmt: None, unit: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueKind {
    #[default]
    Value,
    Table,
    Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueRead {
    pub run: String,
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    /// Narrows a folder to the paths below it that match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
    pub by: Tracking,
    /// `None` for a path that was looked for and missing.
    pub hash: Option<Hash>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub declared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tracking {
    Content,
    /// Size and modification time.
    Stat,
    /// The names in a folder.
    Names,
    /// Only whether it exists, and as a file or a folder.
    Presence,
    /// Which of the names in a folder were modified before which.
    ModifiedOrder,
    /// The same by `ctime`.
    ChangedOrder,
    /// What its owner may do with it.
    Permissions,
    /// The text of a link.
    Link,
}

impl Tracking {
    /// Whether writing to a file moves its hash.
    pub fn sees_content(self) -> bool {
        matches!(self, Self::Content | Self::Stat)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    pub path: String,
    /// Set when one entry stands for many files below a folder.
    #[serde(skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
    /// `None` where the content is not the run's alone, as with a log, or is too large to read.
    #[serde(skip_serializing_if = "is_default")]
    pub hash: Option<Hash>,
    /// An earlier execution of the run wrote it, and this one read it.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: bool,
    /// The run looked for it before making it, or a program changed what was there, so the next execution may read it.
    #[serde(skip_serializing_if = "is_default")]
    pub sought: bool,
    /// An artifact: declared, or a saved figure.
    #[serde(skip_serializing_if = "is_default")]
    pub declared: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Python {
    /// Major and minor.
    pub version: String,
    /// The environment's folder, when it lies inside the project.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: Option<String>,
    /// Folders outside the environment that packages came from.
    #[serde(skip_serializing_if = "is_default")]
    pub sites: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub packages: BTreeMap<String, String>,
}

/// What was observed of first-party code, and the footprint that followed from it.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// The version of the encoding and the rules that made the hashes.
    pub scheme: u32,
    /// First-party folders on the import path, in order.
    pub search: Vec<String>,
    /// Files that were loaded other than by an import statement in another, in order.
    pub roots: Vec<String>,
    /// Why every file counts whole.
    #[serde(skip_serializing_if = "is_default")]
    pub whole_run: BTreeSet<String>,
    /// Files that count whole, each with its reason.
    #[serde(skip_serializing_if = "is_default")]
    pub whole_files: BTreeMap<String, String>,
    /// Modules that first-party code imports, or tried to, and that are not first-party.
    #[serde(skip_serializing_if = "is_default")]
    pub imports: BTreeSet<String>,
    /// Top-level installed packages that were loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub loaded: BTreeSet<String>,
    /// First-party names that stood as words in the command line or an input.
    #[serde(skip_serializing_if = "is_default")]
    pub words: BTreeSet<String>,
    /// A large footprint keeps one hash for each file in place of `uses`.
    #[serde(skip_serializing_if = "is_default")]
    pub folded: bool,
    #[serde(deserialize_with = "packed")]
    pub files: BTreeMap<String, Shared<CodeFile>>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeFile {
    /// Of the text, but for its line ends.
    pub raw: Hash,
    /// Its name, where that does not follow from the search path.
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// For a notebook: the meaning of the last cell that the run rests on.
    #[serde(skip_serializing_if = "is_default")]
    pub through: Option<Hash>,
    /// Functions that started, with their unit hashes.
    #[serde(skip_serializing_if = "is_default")]
    pub ran: BTreeMap<String, Hash>,
    /// Units whose code was read, or that an earlier run left in a cache, each with its reader.
    #[serde(skip_serializing_if = "is_default")]
    pub read: BTreeMap<String, String>,
    /// Functions whose signature was read.
    #[serde(skip_serializing_if = "is_default")]
    pub inspected: BTreeSet<String>,
    /// Functions that an earlier run executed with the same data, which it left alone.
    #[serde(skip_serializing_if = "is_default")]
    pub beside: BTreeSet<String>,
    /// The module object was fetched by a computed name.
    #[serde(skip_serializing_if = "is_default")]
    pub fetched: bool,
    /// The rest of the footprint in this file.
    #[serde(skip_serializing_if = "is_default")]
    pub uses: BTreeMap<String, Hash>,
    /// `uses`, folded.
    #[serde(skip_serializing_if = "is_default")]
    pub rest: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Doubt {
    pub path: String,
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub at: String,
    pub seconds: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub commit: Option<String>,
}

/// A map that is filled in order leaves its nodes half empty, and one that is collected does not.
fn packed<'de, D: Deserializer<'de>, V: Deserialize<'de>>(from: D) -> Result<BTreeMap<String, V>, D::Error> {
    BTreeMap::deserialize(from).map(|map: BTreeMap<String, V>| map.into_iter().collect())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
