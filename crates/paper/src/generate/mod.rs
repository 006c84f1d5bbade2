//! What `build` writes: a package beside a LaTeX or Typst paper, and the slots in a Markdown one.

mod latex;
pub mod markdown;
mod package;
mod typst;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use self::package::TYPST_FILE;
use crate::catalog::Shown;
use crate::document::Citation;
use crate::papers::Papers;
use crate::{Language, Place, Problem};

/// A key and a format, as written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub key: String,
    pub format: String,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub shown: Shown,
    pub is_stale: bool,
}

/// A file as it is, set against what it should be.
pub struct Target {
    pub path: PathBuf,
    /// `None` if it already is that.
    pub text: Option<String>,
    /// Not raised for a missing stale mark alone, since the stale run is reported.
    pub problem: Option<(Problem, Vec<Place>)>,
    pub changes: Vec<Printing>,
}

/// How something was printed and how it will be, one line for each row.
pub struct Printing {
    pub name: Name,
    pub old: Vec<String>,
    pub new: Vec<String>,
    /// Indices of papers.
    pub papers: Vec<usize>,
}

impl Name {
    pub fn of(citation: &Citation) -> Self {
        Self { key: citation.key.clone(), format: citation.format.clone() }
    }
}

impl Entry {
    /// The word that a draft shows beside it.
    fn mark(&self) -> Option<&'static str> {
        match self.shown {
            Shown::Claim { holds: false } => Some("false"),
            _ => self.is_stale.then_some("stale"),
        }
    }
}

/// Papers in one folder share a package.
pub fn targets(papers: &Papers) -> Vec<Target> {
    let mut targets = Vec::new();
    let mut sharing: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, paper) in papers.papers.iter().enumerate() {
        match paper.document.language {
            Language::Markdown => targets.extend(markdown::targets(paper, at)),
            language => sharing.entry((paper.document.folder(), language)).or_default().push(at),
        }
    }
    targets
        .extend(sharing.into_iter().map(|((folder, language), all)| package::target(papers, folder, language, &all)));
    targets.sort_by(|a, b| a.path.cmp(&b.path));
    targets.dedup_by(|a, b| a.path == b.path);
    targets
}
