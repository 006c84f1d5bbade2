//! Which run an included file came from.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use rustc_hash::FxHashMap;
use unstale_engine::files::{self, Own};
use unstale_engine::store::Stored;
use unstale_engine::store::folder::{self, Pattern};
use unstale_engine::store::record::{Output, Tracking};
use unstale_engine::{Hash, Project, paths};

use crate::document::Inclusion;

pub enum Provenance<'a> {
    /// On disk, and no run's.
    Foreign,
    Missing,
    Written {
        file: String,
        run: &'a str,
        condition: Condition,
    },
    /// It has the name of `output` and not its content.
    Lookalike {
        file: String,
        output: &'a str,
        run: &'a str,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Intact,
    Differs,
    Absent,
}

type Written<'a> = (&'a str, &'a Output);
/// A path and a pattern.
type Subject<'a> = (&'a str, Option<&'a str>);

pub struct Outputs<'a> {
    project: &'a Project,
    by_path: FxHashMap<&'a str, Vec<Written<'a>>>,
    by_hash: FxHashMap<Hash, &'a str>,
    by_name: FxHashMap<&'a str, Written<'a>>,
    /// One output may be a folder of many figures.
    hashed: RefCell<FxHashMap<Subject<'a>, Option<Hash>>>,
}

impl<'a> Outputs<'a> {
    pub fn new(project: &'a Project, records: &'a [Stored]) -> Self {
        let (by_path, by_hash, by_name, hashed) = Default::default();
        let mut outputs = Self { project, by_path, by_hash, by_name, hashed };
        for Stored { record, .. } in records {
            for output in &record.outputs {
                outputs.by_path.entry(&output.path).or_default().push((&record.run, output));
                if let (Some(hash), None) = (output.hash, &output.pattern) {
                    outputs.by_hash.insert(hash, &record.run);
                    outputs.by_name.insert(file_name(&output.path), (&record.run, output));
                }
            }
        }
        outputs
    }

    /// Of the first candidate that is on disk or that a run wrote.
    pub fn provenance(&self, inclusion: &Inclusion) -> Provenance<'a> {
        if let Some(path) = inclusion.candidates().find(|path| path.is_file()) {
            return self.of_present(&path, inclusion.required);
        }
        let recorded = inclusion.candidates().find_map(|path| {
            let file = self.project.paths.portable(&path);
            let run = self.writers(&file).first()?.0;
            Some(Provenance::Written { file, run, condition: Condition::Absent })
        });
        recorded.unwrap_or(Provenance::Missing)
    }

    fn of_present(&self, path: &Path, is_source: bool) -> Provenance<'a> {
        if self.by_path.is_empty() {
            return Provenance::Foreign;
        }
        let file = self.project.paths.portable(path);
        let mut writers = self.writers(&file);
        if let (true, Ok(real)) = (writers.is_empty(), fs::canonicalize(path)) {
            writers = self.writers(&self.project.paths.portable(&real));
        }
        if let Some(&(first, _)) = writers.first() {
            let (run, condition) = match writers.iter().find(|(_, output)| self.is_intact(output)) {
                Some(&(run, _)) => (run, Condition::Intact),
                None => (first, Condition::Differs),
            };
            return Provenance::Written { file, run, condition };
        }
        let has_content = fs::metadata(path).is_ok_and(|meta| meta.len() > 0);
        match (self.hash(path).and_then(|hash| self.by_hash.get(&hash)), self.by_name.get(file_name(&file))) {
            (Some(run), _) if has_content => Provenance::Written { file, run, condition: Condition::Intact },
            (_, Some((run, output))) if !is_source => Provenance::Lookalike { file, output: &output.path, run },
            _ => Provenance::Foreign,
        }
    }

    /// The outputs that are this file, or else the nearest folders of outputs that hold it.
    fn writers(&self, file: &str) -> Vec<Written<'a>> {
        let holding = paths::ancestors(file).filter_map(|(folder, below)| {
            let holds = |pattern: &String| Pattern::new(pattern).matches(&paths::unescape(below));
            let all = self.by_path.get(folder)?.iter().filter(|(_, output)| output.pattern.as_ref().is_none_or(holds));
            Some(all.copied().collect::<Vec<_>>())
        });
        self.by_path.get(file).cloned().into_iter().chain(holding).find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn is_intact(&self, output: &'a Output) -> bool {
        let (path, pattern) = (output.path.as_str(), output.pattern.as_deref());
        let hash =
            || files::hash(self.project, (path, pattern, Tracking::Content), &Own::default(), |_, _| None).ok()?;
        output.hash.is_none() || output.hash == *self.hashed.borrow_mut().entry((path, pattern)).or_insert_with(hash)
    }

    fn hash(&self, path: &Path) -> Option<Hash> {
        folder::content(&self.project.store.cache, path).ok()
    }
}

fn file_name(portable: &str) -> &str {
    portable.rsplit('/').next().unwrap_or(portable)
}
