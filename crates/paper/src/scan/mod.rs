//! Reads a paper and all that it includes. This module follows files and keeps the limits; one module reads each
//! language.

mod latex;
mod markdown;
mod typst;

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use unstale_engine::paths::{self, Paths};

use crate::document::{Citation, Document, Fault, Gravity, Inclusion, Language, Source, Spot};

pub const LARGEST_FILE: u64 = 16 << 20;
/// Bytes that one scan may look at, counting a file or a macro each time that it is used.
const BUDGET: usize = 128 << 20;
/// What following a name costs, so that a paper cannot do so without end.
const COST_OF_FILE: usize = 4096;
/// Of files and macros within each other.
const DEEPEST: usize = 64;

/// Gives a file's bytes.
pub type Reader<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

pub fn read_from_disk(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path)? {
        meta if !meta.is_file() => Err(io::ErrorKind::NotFound.into()),
        meta if meta.len() > LARGEST_FILE => Err(io::Error::other("it is over the limit of 16 MiB; split it")),
        _ => fs::read(path),
    }
}

/// Fails only if the main file cannot be read.
pub fn scan(paths: &Paths, main: &Path, language: Language, read: Reader) -> io::Result<Document> {
    let document =
        Document { language, sources: Vec::new(), citations: Vec::new(), inclusions: Vec::new(), faults: Vec::new() };
    let mut scan = Scan { document, paths, read, known: FxHashMap::default(), open: Vec::new(), budget: Some(BUDGET) };
    let main = scan.load(&paths::tidy(main))?;
    scan.open.push(main);
    match language {
        Language::Latex => latex::scan(&mut scan, main),
        Language::Typst => typst::scan(&mut scan, main),
        Language::Markdown => markdown::scan(&mut scan, main),
    }
    Ok(scan.finish())
}

struct Scan<'a> {
    document: Document,
    paths: &'a Paths,
    read: Reader<'a>,
    known: FxHashMap<PathBuf, usize>,
    /// The sources that are being read, outermost first.
    open: Vec<usize>,
    /// `None` once it is spent.
    budget: Option<usize>,
}

impl Scan<'_> {
    fn load(&mut self, path: &Path) -> io::Result<usize> {
        if let Some(&source) = self.known.get(path) {
            return Ok(source);
        }
        let bytes = (self.read)(path)?;
        // TeX reads any 8-bit encoding, and its files are never written back.
        let text = match self.document.language {
            Language::Latex => Some(String::from_utf8_lossy(&bytes)),
            _ => str::from_utf8(&bytes).ok().map(Into::into),
        };
        let text = text.filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| io::Error::other("it is not UTF-8; save it as UTF-8"))?;
        self.known.insert(path.to_owned(), self.document.sources.len());
        self.document.sources.push(Source::new(path.to_owned(), self.paths.portable(path), text.into()));
        Ok(self.document.sources.len() - 1)
    }

    /// Notes an included source and opens it, if it can be read. The caller then calls `leave`.
    fn enter(&mut self, inclusion: Inclusion) -> Option<usize> {
        let (spot, name) = (inclusion.spot, inclusion.name.clone());
        self.note(inclusion.clone())?;
        let missing =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
        let loaded =
            inclusion.candidates().map(|path| self.load(&path)).find(|got| !got.as_ref().is_err_and(missing))?;
        let message = match loaded {
            Err(error) => format!("cannot read {name}: {error}"),
            Ok(source) if self.open.contains(&source) && !inclusion.required => return None,
            Ok(source) if self.open.contains(&source) => {
                let cycle = self.open.iter().skip_while(|&&open| open != source).chain([&source]);
                let names: Vec<&str> = cycle.map(|&at| self.document.sources[at].name.as_str()).collect();
                format!("these files include each other in a cycle: {}", names.join(" -> "))
            }
            Ok(_) if self.open.len() >= DEEPEST => format!("includes are nested over the limit of {DEEPEST} deep"),
            Ok(source) => {
                self.spend(spot, self.document.sources[source].text.len())?;
                self.open.push(source);
                return Some(source);
            }
        };
        self.error(spot, message);
        None
    }

    fn leave(&mut self) {
        self.open.pop();
    }

    fn note(&mut self, inclusion: Inclusion) -> Option<()> {
        let folders: usize = inclusion.folders.iter().map(|folder| 64 + folder.as_os_str().len()).sum();
        self.spend(inclusion.spot, COST_OF_FILE + folders)?;
        self.document.inclusions.push(inclusion);
        Some(())
    }

    /// `None` once the scan has done all the work that it may.
    fn spend(&mut self, spot: Spot, bytes: usize) -> Option<()> {
        let left = self.budget?.checked_sub(bytes);
        if left.is_none() {
            self.fatal(spot, "with its includes and macros, the paper is over the limit of 128 MiB; split it");
        }
        self.budget = left;
        left.map(drop)
    }

    fn text(&self, source: usize) -> Rc<str> {
        self.document.sources[source].text.clone()
    }

    fn folder_of(&self, source: usize) -> PathBuf {
        self.document.sources[source].path.parent().unwrap_or(Path::new("")).to_owned()
    }

    /// The folders that a path in Typst or Markdown is taken from, and the path without its leading slash.
    fn anchor<'n>(&self, source: usize, name: &'n str) -> (Vec<PathBuf>, &'n str) {
        match name.strip_prefix('/') {
            Some(name) => (vec![self.folder_of(0), self.paths.root().to_owned()], name),
            None => (vec![self.folder_of(source)], name),
        }
    }

    fn cite(&mut self, citation: Citation) {
        if citation.key.trim().is_empty() {
            self.error(citation.spot, "this citation has no key");
        } else {
            self.document.citations.push(citation);
        }
    }

    fn prose(&mut self, source: usize, range: Range<usize>) {
        let source = &mut self.document.sources[source];
        let is_new = source.prose.last().is_none_or(|last| last.end <= range.start);
        if is_new && source.text.as_bytes()[range.clone()].iter().any(u8::is_ascii_digit) {
            source.prose.push(range);
        }
    }

    fn error(&mut self, spot: Spot, message: impl Into<String>) {
        self.document.faults.push(Fault { spot, message: message.into(), gravity: Gravity::Error });
    }

    fn fatal(&mut self, spot: Spot, message: &str) {
        self.document.faults.push(Fault { spot, message: message.into(), gravity: Gravity::Fatal });
    }

    /// For a file whose name only the typesetter can work out.
    fn computed_name(&mut self, spot: Spot) {
        let message = "this file's name is computed, so it is not checked; write the name out".into();
        self.document.faults.push(Fault { spot, message, gravity: Gravity::Warning });
    }

    /// Drops what was seen again in a file that is included twice.
    fn finish(self) -> Document {
        let mut document = self.document;
        document.citations.sort_by(|a, b| (a.spot, &a.key, &a.format).cmp(&(b.spot, &b.key, &b.format)));
        document.citations.dedup();
        document.faults.sort();
        document.faults.dedup();
        document
    }
}

#[cfg(test)]
mod tests;
