//! A file's text as a run saw it and as it is now.

use std::cell::RefCell;
use std::fs;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use unstale_footprint::MODULE;
use unstale_store::content;
use unstale_store::record::Record;
use unstale_syntax::{Hash, Unit, normalise, units, with_tree};

use crate::snapshot;
use crate::{Project, git};

/// A larger input gets no diff.
const LARGEST_INPUT: u64 = 256 << 10;

#[derive(Default)]
pub struct Text {
    pub bytes: Vec<u8>,
    text: String,
    /// Empty unless it is Python that parses.
    pub units: Vec<Unit>,
}

impl Text {
    fn plain(bytes: Vec<u8>) -> Self {
        Self { text: String::from_utf8_lossy(&normalise(&bytes)).into_owned(), bytes, units: Vec::new() }
    }

    fn python(bytes: Vec<u8>) -> Self {
        match with_tree(&bytes, |source, body| (source.to_owned(), units(source, body))) {
            Ok((text, units)) => Self { bytes, text, units },
            Err(_) => Self::plain(bytes),
        }
    }

    pub fn unit(&self, name: &str) -> Option<&Unit> {
        self.units.iter().find(|unit| unit.name == name)
    }

    pub fn is_function(&self, name: &str) -> bool {
        let keyword = |(_, line): (u32, &str)| match line.split_whitespace().next()? {
            "def" | "async" => Some(true),
            "class" => Some(false),
            _ => None,
        };
        name != MODULE && self.own_lines(name).into_iter().find_map(keyword) == Some(true)
    }

    /// Whether `word` stands anywhere in the file as a name.
    pub fn mentions(&self, word: &str) -> bool {
        words(&self.text).any(|found| found == word)
    }

    pub fn lines(&self) -> Vec<(u32, &str)> {
        (1..).zip(self.text.lines()).collect()
    }

    /// The lines of a unit, without those of the units inside it.
    pub fn own_lines(&self, name: &str) -> Vec<(u32, &str)> {
        let (mut lines, prefix) = (self.lines(), format!("{name}."));
        let mut own = vec![false; lines.len() + 1];
        let inner =
            self.units.iter().filter(|it| it.name != MODULE && (name == MODULE || it.name.starts_with(&prefix)));
        for unit in self.unit(name).into_iter().chain(inner) {
            for &(first, last) in &unit.lines {
                own.iter_mut().take(last as usize + 1).skip(first as usize).for_each(|it| *it = unit.name == name);
            }
        }
        lines.retain(|(number, line)| own[*number as usize] && !(name == MODULE && line.trim().is_empty()));
        lines
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// A path, with the hash of an old version or `None` for the present one.
type Version = (String, Option<Hash>);

/// Finds each version once.
pub struct Texts<'a> {
    project: &'a Project,
    known: RefCell<FxHashMap<Version, Option<Rc<Text>>>>,
}

impl<'a> Texts<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, known: RefCell::default() }
    }

    fn once(&self, path: &str, hash: Option<Hash>, find: impl FnOnce() -> Option<Text>) -> Option<Rc<Text>> {
        self.known.borrow_mut().entry((path.to_owned(), hash)).or_insert_with(|| find().map(Rc::new)).clone()
    }

    pub fn source(&self, path: &str) -> Option<Rc<Text>> {
        self.once(path, None, || fs::read(self.project.paths.resolve(path)).ok().map(Text::python))
    }

    /// Of a notebook, the cells that the run rests on.
    pub fn source_of(&self, record: &Record, path: &str) -> Option<Rc<Text>> {
        match crate::notebook::today(self.project, record).filter(|(notebook, _)| *notebook == path) {
            Some((_, cells)) => Some(Rc::new(Text::python(cells.ok()?.text.to_vec()))),
            None => self.source(path),
        }
    }

    /// From the local snapshots, else from git.
    pub fn old_source(&self, record: &Record, path: &str, raw: Hash) -> Option<Rc<Text>> {
        self.once(path, Some(raw), || {
            let snapshot = snapshot::kept(&self.project.store.cache, raw);
            snapshot.or_else(|| self.in_git(record, path, |text| content::source_text(text) == raw)).map(Text::python)
        })
    }

    /// A small text file that was an input: as git has it with the recorded hash, and as it is.
    pub fn input(&self, record: &Record, path: &str, was: Hash) -> Option<(Rc<Text>, Rc<Text>)> {
        let file = self.project.paths.resolve(path);
        fs::metadata(&file).ok().filter(|meta| meta.is_file() && meta.len() <= LARGEST_INPUT)?;
        let text = |bytes: Vec<u8>| (!bytes.contains(&0)).then(|| Text::plain(bytes));
        let now = Rc::new(text(fs::read(file).ok()?)?);
        Some((self.once(path, Some(was), || text(self.in_git(record, path, |old| content::bytes(old) == was)?))?, now))
    }

    fn in_git(&self, record: &Record, path: &str, wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        git::find_version(&self.project.paths.resolve(path), record.meta.commit.as_deref(), wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_has_no_lines_of_the_units_in_it() {
        let text = Text::python(b"K = 1\n\nclass A:\n    x = 1\n    @d\n    def f(s): ...\nJ = 2\n".to_vec());
        let numbers = |name| text.own_lines(name).iter().map(|line| line.0).collect::<Vec<_>>();
        assert_eq!([numbers(MODULE), numbers("A"), numbers("A.f")], [[1, 7], [3, 4], [5, 6]]);
        assert_eq!(numbers("gone"), [0; 0]);
    }
}
