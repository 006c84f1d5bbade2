//! What a scan finds in a paper, whatever its language.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;
use unstale_engine::paths;

/// On a line, silences its warnings and what could not be read on it.
const WAIVER: &str = "unstale: ignore";
/// The most of a sentence that is shown on either side of a citation, in bytes.
const REACH: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    Latex,
    Typst,
    Markdown,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "tex" | "ltx" => Some(Self::Latex),
            "typ" => Some(Self::Typst),
            "md" | "markdown" | "qmd" | "rmd" => Some(Self::Markdown),
            _ => None,
        }
    }

    /// A key or format without what the language makes people add.
    pub(crate) fn plain(self, text: &str) -> String {
        match self {
            Self::Latex => text.trim().replace("\\_", "_").replace("\\%", "%").replace("\\&", "&"),
            _ => text.trim().to_owned(),
        }
    }
}

#[derive(Debug)]
pub struct Document {
    pub language: Language,
    /// The main file first.
    pub sources: Vec<Source>,
    pub citations: Vec<Citation>,
    pub inclusions: Vec<Inclusion>,
    pub faults: Vec<Fault>,
}

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// Its portable path.
    pub name: String,
    pub text: Rc<str>,
    /// The parts that a reader sees as running text.
    pub prose: Vec<Range<usize>>,
    line_starts: Vec<usize>,
}

/// A byte in one of a document's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub source: usize,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Citation {
    pub spot: Spot,
    /// As the typesetter will look it up.
    pub key: String,
    /// Empty if it has none.
    pub format: String,
    /// In Markdown, the text that `build` replaces.
    pub slot: Option<Slot>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub range: Range<usize>,
    pub is_block: bool,
}

/// A file that the paper takes in: a figure, data, or more source.
#[derive(Clone, Debug)]
pub struct Inclusion {
    pub spot: Spot,
    pub name: String,
    pub folders: Vec<PathBuf>,
    /// What the typesetter adds to the name, in the order that it tries them.
    pub endings: &'static [&'static str],
    /// Whether the paper cannot be checked without it.
    pub required: bool,
}

/// Something that stops the scan from seeing all of the paper.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub spot: Spot,
    pub message: String,
    pub gravity: Gravity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    Warning,
    Error,
    /// The rest of the file went unread, which no one can waive.
    Fatal,
}

impl Inclusion {
    pub fn candidates(&self) -> impl Iterator<Item = PathBuf> {
        self.endings.iter().flat_map(move |ending| {
            self.folders.iter().map(move |folder| paths::tidy(&folder.join(format!("{}{ending}", self.name))))
        })
    }
}

impl Source {
    pub fn new(path: PathBuf, name: String, text: Rc<str>) -> Self {
        let bytes = text.as_bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        let line_starts = [0].into_iter().chain(ends.map(|at| at + 1)).collect();
        Self { path, name, text, prose: Vec::new(), line_starts }
    }

    /// Counted from 1.
    pub fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The lines whose author asked for no warnings.
    pub fn waived_lines(&self) -> Vec<usize> {
        memchr::memmem::find_iter(self.text.as_bytes(), WAIVER).map(|at| self.line(at)).collect()
    }

    /// The sentence around `offset`, on one line.
    pub fn sentence(&self, offset: usize) -> String {
        let text = &*self.text;
        let (from, to) =
            (text.floor_char_boundary(offset.saturating_sub(REACH)), text.ceil_char_boundary(offset + REACH));
        let start = (from..offset).rev().find(|&at| self.ends_sentence(at)).map_or(from, |at| at + 1);
        let end = (offset..to).find(|&at| self.ends_sentence(at)).map_or(to, |at| at + 1);
        text[start..end].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn ends_sentence(&self, at: usize) -> bool {
        const BLOCKS: [&str; 9] = ["\\begin", "\\end", "\\section", "\\subsection", "\\item", "%", "# ", "= ", "|"];
        let is_break = |line: usize| {
            let rest =
                self.line_starts.get(line).map_or("", |&start| self.text[start..].trim_start_matches([' ', '\t']));
            rest.starts_with(['\n', '\r']) || BLOCKS.iter().any(|block| rest.starts_with(block))
        };
        match self.text.as_bytes()[at] {
            b'.' | b'!' | b'?' => {
                let after = &self.text[at + 1..];
                after.starts_with(char::is_whitespace) && !after.trim_start().starts_with(char::is_lowercase)
            }
            b'\n' => is_break(self.line(at)) || is_break(self.line(at) - 1),
            _ => false,
        }
    }
}

impl Document {
    /// Where the main file is, and so where generated files go.
    pub fn folder(&self) -> &Path {
        self.sources[0].path.parent().unwrap_or(Path::new(""))
    }

    pub fn place(&self, spot: Spot) -> Place {
        let source = &self.sources[spot.source];
        Place { file: source.name.clone(), line: source.line(spot.offset) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
