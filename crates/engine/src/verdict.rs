//! A run's state and the typed reasons for it. Text, JSON, HTML and acceptances all come from these.

use std::fmt;

use serde::{Deserialize, Serialize};
use unstale_store::ledger::Acceptance;
use unstale_store::record::Tracking;
use unstale_syntax::Hash;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Fresh,
    Cosmetic,
    Accepted,
    EnvDrift,
    Absent,
    UpstreamStale,
    Tampered,
    Stale,
    Incomplete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Ok,
    Info,
    Warning,
    Error,
}

impl State {
    pub fn default_severity(self) -> Severity {
        match self {
            Self::Fresh => Severity::Ok,
            Self::Cosmetic | Self::Accepted => Severity::Info,
            Self::EnvDrift | Self::Absent => Severity::Warning,
            Self::UpstreamStale | Self::Tampered | Self::Stale | Self::Incomplete => Severity::Error,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Cosmetic => "cosmetic",
            Self::Accepted => "accepted",
            Self::EnvDrift => "env-drift",
            Self::Absent => "absent",
            Self::UpstreamStale => "upstream-stale",
            Self::Tampered => "tampered",
            Self::Stale => "stale",
            Self::Incomplete => "incomplete",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub run: String,
    /// The state of its gravest reason, by configured severity first.
    pub state: State,
    pub severity: Severity,
    pub reasons: Vec<Reason>,
    /// The runs whose files or values it read.
    pub upstream: Vec<String>,
    /// The acceptance that clears its `stale` reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<Acceptance>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reason {
    /// A path, `path::unit`, a key, a run, a module or a package.
    pub subject: String,
    #[serde(flatten)]
    pub cause: Cause,
    pub was: Option<Hash>,
    pub now: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// `name` is the part of the unit, such as a constant. `note` says why it counts, if it did not simply run.
    Code {
        name: Option<String>,
        note: Option<String>,
    },
    /// The file's text changed, in nothing that the run depends on.
    Cosmetic,
    /// A code change that `[freshness] ignore` covers.
    Ignored,
    SourceMissing,
    SourceMoved {
        to: String,
    },
    Unparsable {
        line: u32,
        message: String,
    },
    /// An import of the subject would now load this file.
    Shadowed {
        by: String,
    },
    /// The record was made under rules that this release does not have.
    Scheme,
    Input {
        by: Tracking,
    },
    /// The input is an output of this run, which has since recorded other content.
    Rewritten {
        run: String,
    },
    Unreadable {
        error: String,
    },
    Value,
    /// The subject is a run that is not up to date; `through` is the file or key that was read from it.
    Upstream {
        through: String,
    },
    /// The subject is a run, and these runs each read from the next.
    Cycle {
        runs: Vec<String>,
    },
    Tampered,
    Absent,
    Incomplete {
        how: String,
    },
    /// Known when the run ended.
    Doubt {
        why: String,
    },
    Version {
        recorded: String,
        installed: Option<String>,
    },
}

impl Verdict {
    /// The state that one of its reasons gives, after any acceptance.
    pub fn state_of(&self, reason: &Reason) -> State {
        if reason.state() == State::Stale && self.acceptance.is_some() { State::Accepted } else { reason.state() }
    }
}

impl Reason {
    pub fn new(subject: impl Into<String>, cause: Cause) -> Self {
        Self { subject: subject.into(), cause, was: None, now: None }
    }

    pub fn hashes(self, was: Option<Hash>, now: Option<Hash>) -> Self {
        Self { was, now, ..self }
    }

    /// The state that this reason alone would give.
    pub fn state(&self) -> State {
        match self.cause {
            Cause::Cosmetic | Cause::Ignored => State::Cosmetic,
            Cause::Upstream { .. } => State::UpstreamStale,
            Cause::Cycle { .. } => State::Fresh,
            Cause::Tampered => State::Tampered,
            Cause::Absent => State::Absent,
            Cause::Incomplete { .. } => State::Incomplete,
            Cause::Version { .. } => State::EnvDrift,
            _ => State::Stale,
        }
    }

    fn verb(&self) -> &'static str {
        match (self.was, self.now) {
            (None, Some(_)) => "added",
            (Some(_), None) => "removed",
            _ => "changed",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subject, verb) = (&self.subject, self.verb());
        match &self.cause {
            Cause::Code { name, note } => {
                match name {
                    Some(name) if verb == "changed" => write!(f, "{subject} changed: {name}")?,
                    Some(name) => write!(f, "{subject} changed: {name} {verb}")?,
                    None => write!(f, "{subject} {verb}")?,
                }
                match note {
                    Some(note) if note.starts_with("overriding") => write!(f, ", {note}"),
                    Some(note) => write!(f, " ({note})"),
                    None => Ok(()),
                }
            }
            Cause::Cosmetic => write!(f, "{subject} was edited, in nothing that this run depends on"),
            Cause::Ignored => write!(f, "{subject} {verb}, and unstale.toml ignores it"),
            Cause::SourceMissing => write!(f, "{subject} was deleted"),
            Cause::SourceMoved { to } => write!(f, "{subject} was moved to {to}"),
            Cause::Unparsable { line, message } => write!(f, "{subject}:{line} does not parse: {message}"),
            Cause::Shadowed { by } => write!(f, "import {subject} now loads {by}"),
            Cause::Scheme => write!(f, "{subject} changed, and the record's hash scheme is not this release's"),
            Cause::Input { by } => match (by, verb) {
                (_, "added") => write!(f, "{subject} now exists; the run looked for it and did not find it"),
                (_, "removed") => write!(f, "{subject} is gone; the run looked for it and found it"),
                (Tracking::Names, _) => write!(f, "{subject} lists other names"),
                (Tracking::Stat, _) => write!(f, "{subject} changed in size or modification time"),
                (Tracking::Presence, _) => write!(f, "{subject} changed between a file and a folder"),
                (Tracking::ModifiedOrder | Tracking::ChangedOrder, _) => {
                    write!(f, "{subject} are in another order of age; the run asked for their times")
                }
                (Tracking::Permissions, _) => write!(f, "{subject} has other permissions"),
                (Tracking::Link, _) => write!(f, "{subject} leads elsewhere"),
                (Tracking::Content, _) => write!(f, "{subject} changed"),
            },
            Cause::Rewritten { run } => write!(f, "{subject} is not what run {run} last wrote"),
            Cause::Unreadable { error } => write!(f, "{subject} cannot be read: {error}"),
            Cause::Value if self.now.is_none() => write!(f, "value {subject} is no longer recorded by any run"),
            Cause::Value => write!(f, "value {subject} changed"),
            Cause::Upstream { through } => write!(f, "{through} comes from run {subject}, which is not up to date"),
            Cause::Cycle { runs } => write!(f, "these runs read from each other in a cycle: {}", runs.join(", ")),
            Cause::Tampered => write!(f, "{subject} differs from what the run wrote"),
            Cause::Absent => write!(f, "{subject} is not on disk"),
            Cause::Incomplete { how } => write!(f, "the run did not complete: {how}"),
            Cause::Doubt { why } => write!(f, "{subject} {why}"),
            Cause::Version { recorded, installed: Some(now) } => write!(f, "{subject} was {recorded} and is now {now}"),
            Cause::Version { recorded, installed: None } => write!(f, "{subject} was {recorded} and is not installed"),
        }
    }
}
