//! Whether the code that a run depends on is still the same.

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_footprint::finder::{self};
use unstale_footprint::{MODULE, SCHEME, Why, World};
use unstale_store::record::{Code, CodeFile, Record};
use unstale_store::{Shared, parallel};
use unstale_syntax::Hash;

use super::Judge;
use super::changes::differences;
use super::imports::{Shadows, gains_init, import_reasons, shadowed};
use crate::baseline;
use crate::code::{self};
use crate::snapshot::Snapshot;
use crate::sources::{Sources, python_files};
use crate::verdict::{Cause, Reason};
use crate::{git, paths};

const FILES_A_THREAD: usize = 400;
/// One for each way of finding modules.
#[derive(Default)]
struct Worlds<'s>(FxHashMap<Finding<'s>, World<'s>>);

/// A search path, and the modules that it does not explain.
type Finding<'s> = (&'s [String], Vec<(&'s str, &'s str)>);

impl<'s> Worlds<'s> {
    fn of(&mut self, sources: &'s Sources, code: &'s Code) -> &mut World<'s> {
        self.0.entry((&code.search, code::hooked(code).collect())).or_insert_with(|| code::world(sources, code))
    }
}

impl Judge<'_> {
    pub fn code_reasons(&self, record: &Record) -> Vec<Reason> {
        self.all_code_reasons(&self.sources(), &[record]).concat()
    }

    /// Runs with one search path share their work, and runs with one code section share the answer.
    pub(super) fn all_code_reasons<'s>(&self, sources: &'s Sources, records: &[&'s Record]) -> Vec<Vec<Reason>> {
        let distinct: FxHashMap<usize, &Code> = records.iter().map(|it| (it.code.address(), &*it.code)).collect();
        sources.hash_all(distinct.values().flat_map(|code| code.files.keys()).map(String::as_str));
        let (mut shadows, mut known, mut open) = (Shadows::default(), FxHashMap::default(), Vec::new());
        let of_notebooks: Vec<_> = records.iter().map(|record| self.notebook_reasons(sources, record)).collect();
        for (record, _) in records.iter().zip(&of_notebooks).filter(|(_, reasons)| reasons.is_none()) {
            known.entry(record.code.address()).or_insert_with(|| {
                let reasons = self.without_footprint(sources, &record.code, &mut shadows);
                open.extend(reasons.is_none().then_some(&record.code));
                reasons.unwrap_or_default()
            });
        }
        known.extend(open.iter().map(|code| code.address()).zip(self.by_footprint(sources, &open)));
        let each = records.iter().zip(of_notebooks);
        each.map(|(record, reasons)| reasons.unwrap_or_else(|| known[&record.code.address()].clone())).collect()
    }

    fn without_footprint<'s>(
        &self,
        sources: &Sources,
        code: &'s Code,
        shadows: &mut Shadows<'s>,
    ) -> Option<Vec<Reason>> {
        let (shadowed, gains_init) = (shadowed(sources, code, shadows), gains_init(sources, code));
        let edited = edited(sources, code);
        if edited.is_empty() && !gains_init || !shadowed.is_empty() {
            return Some(shadowed);
        }
        match (!gains_init).then(|| baseline::differences(self.project, sources, code)).flatten() {
            Some(reasons) => Some(self.with_cosmetic(sources, code, reasons)),
            None => Some(self.obstacles(sources, code, &edited)).filter(|obstacles| !obstacles.is_empty()),
        }
    }

    /// Each thread starts its own worlds, which is worth it only for large footprints.
    fn by_footprint(&self, sources: &Sources, sections: &[&Shared<Code>]) -> Vec<Vec<Reason>> {
        let files: usize = sections.iter().map(|code| code.files.len()).sum();
        let share = sections.len().div_ceil(if files < 2 * FILES_A_THREAD {
            1
        } else {
            parallel::cores().min(files / FILES_A_THREAD)
        });
        let snapshots = sources.snapshots();
        let judge = |sections: &&[&Shared<Code>]| {
            let sources = Sources::new(self.project, &self.parsed, snapshots.clone());
            let mut worlds = Worlds::default();
            Vec::from_iter(sections.iter().map(|code| self.compare(&sources, worlds.of(&sources, code), code)))
        };
        parallel::map(&Vec::from_iter(sections.chunks(share.max(1))), 1, judge).concat()
    }

    /// What keeps today's footprint from being worked out at all.
    fn obstacles(&self, sources: &Sources, code: &Code, edited: &[&str]) -> Vec<Reason> {
        let reason = |path: &str, cause| Reason::new(path, cause).hashes(Some(code.files[path].raw), sources.raw(path));
        // A checkout beside the project, or a generated file, need not be on every machine that checks it.
        let is_absent = |path: &str| match paths::is_inside(path) {
            true => sources.raw(path).is_none() && git::ignores(&self.project.paths, path),
            false => !self.project.paths.resolve(&finder::parent(path)).exists(),
        };
        if code.scheme != SCHEME {
            return edited.iter().map(|path| reason(path, Cause::Scheme)).collect();
        }
        if edited.iter().any(|path| is_absent(path)) {
            let cause = |path| {
                if is_absent(path) {
                    Cause::Absent
                } else {
                    Cause::Code { name: None, note: Some("other code of the run is absent".into()) }
                }
            };
            return edited.iter().map(|path| reason(path, cause(path))).collect();
        }
        sources.parse_all(code.files.keys().map(String::as_str));
        let unparsable = edited.iter().filter_map(|path| {
            let error = sources.parse(path)?.as_ref().err()?;
            Some(reason(path, Cause::Unparsable { line: error.line, message: error.message.clone() }))
        });
        unparsable.collect()
    }

    fn compare<'s>(&self, sources: &Sources, world: &mut World<'s>, code: &'s Code) -> Vec<Reason> {
        let footprint = world.footprint(&code::observations(code));
        let mut reasons = Vec::new();
        let (none, mut orders) = (CodeFile::default(), Vec::new());
        for path in code.files.keys().chain(footprint.files.keys().filter(|path| !code.files.contains_key(*path))) {
            let (file, entries) = (
                code.files.get(path).map_or(&none, |file| file),
                footprint.files.get(path).map_or(&[][..], Vec::as_slice),
            );
            let changes = differences(file, entries, code.folded);
            if sources.raw(path).is_none() && changes.iter().any(|change| change.was.is_some()) {
                reasons.push(self.missing(sources, path, file.raw));
                continue;
            }
            for change in changes {
                let list = if change.why == Some(Why::Order) { &mut orders } else { &mut reasons };
                list.push(change.into_reason(path, code, world));
            }
        }
        // A missing file comes first, since all that it imported is gone with it.
        let is_missing = |reason: &Reason| matches!(reason.cause, Cause::SourceMissing | Cause::SourceMoved { .. });
        reasons.sort_by_key(|reason| !is_missing(reason));
        reasons.extend(import_reasons(code, &footprint));
        // A moved file is one reason, and not also a new file full of new units.
        let moved: Vec<String> = reasons
            .iter()
            .filter_map(|it| if let Cause::SourceMoved { to } = &it.cause { Some(format!("{to}::")) } else { None })
            .collect();
        reasons.retain(|reason| !moved.iter().any(|to| reason.subject.starts_with(to)));
        if reasons.is_empty() {
            reasons = orders;
        }
        if reasons.is_empty() {
            baseline::keep(self.project, sources, code, &footprint);
        }
        self.with_cosmetic(sources, code, reasons)
    }

    /// Marks the changes that the settings ignore, and adds the edited files that no reason names.
    fn with_cosmetic(&self, sources: &Sources, code: &Code, mut reasons: Vec<Reason>) -> Vec<Reason> {
        let ignore = &self.project.config.freshness.ignore;
        reasons.iter_mut().filter(|it| ignore.matches(&it.subject)).for_each(|it| it.cause = Cause::Ignored);
        let named: FxHashSet<&str> = reasons.iter().filter_map(|reason| reason.subject.split("::").next()).collect();
        let cosmetic = |path| Reason::new(path, Cause::Cosmetic).hashes(Some(code.files[path].raw), sources.raw(path));
        let rest = Vec::from_iter(edited(sources, code).into_iter().filter(|path| !named.contains(path)).map(cosmetic));
        [reasons, rest].concat()
    }

    fn missing(&self, sources: &Sources, path: &str, raw: Hash) -> Reason {
        let by_text = self.by_text.get_or_init(|| {
            let files = python_files(self.project);
            sources.hash_all(files.iter().map(String::as_str));
            files.into_iter().filter_map(|path| Some((sources.raw(&path)?, path))).collect()
        });
        let cause = by_text.get(&raw).map_or(Cause::SourceMissing, |to| Cause::SourceMoved { to: to.clone() });
        Reason::new(path, cause).hashes(Some(raw), None)
    }

    pub(super) fn reach_of_changes(&self, record: &Record, stale: &[&Reason]) -> Option<Hash> {
        let changed = stale.iter().filter_map(|reason| match (reason.subject.split_once("::")?, &reason.cause) {
            ((path, MODULE), Cause::Code { name: Some(name), .. }) => Some((path, name.as_str())),
            (unit, _) => Some(unit),
        });
        let changed: Vec<(&str, &str)> = changed.collect();
        if changed.is_empty()
            && !stale.iter().any(|reason| matches!(reason.cause, Cause::SourceMoved { .. } | Cause::Shadowed { .. }))
        {
            return None;
        }
        let (sources, mut seen) = (self.sources_of(record), code::observations(&record.code));
        for file in &mut seen.files {
            file.changed.extend(changed.iter().filter(|(path, _)| *path == file.path).map(|(_, unit)| *unit));
        }
        sources.parse_all(record.code.files.keys().map(String::as_str));
        let footprint = code::world(&sources, &record.code).footprint(&seen);
        // Nothing is known of what ran in a file that the record does not hold, so all of its text counts.
        let new = footprint
            .files
            .keys()
            .filter(|path| !record.code.files.contains_key(*path))
            .filter_map(|path| sources.raw(path));
        Some(Hash::chain(new.chain([code::digest(&footprint, &self.project.config.freshness.ignore)])))
    }

    /// The record's code with every entry named, if the old text of each edited file is to be had.
    fn unfolded(&self, code: &Code, old_source: &dyn Fn(&str, Hash) -> Option<Vec<u8>>) -> Option<Code> {
        let today = self.sources();
        today.hash_all(code.files.keys().map(String::as_str));
        let edited = code.files.iter().filter(|(path, file)| today.raw(path) != Some(file.raw));
        let old = edited.map(|(path, file)| {
            Some((path.clone(), old_source(path, file.raw).map(Snapshot::new).filter(|old| old.raw == file.raw)?))
        });
        let sources = Sources::new(self.project, &self.parsed, old.collect::<Option<_>>()?);
        sources.parse_all(code.files.keys().map(String::as_str));
        let mut unfolded = Code { folded: false, ..code.clone() };
        for (path, entries) in code::world(&sources, code).footprint(&code::observations(code)).files {
            unfolded.files.get_mut(&path).into_iter().for_each(|file| code::store(file, &entries, false));
        }
        Some(unfolded)
    }

    /// The code reasons, with those of a folded record named one by one where its old source can be found.
    pub fn explained(&self, record: &Record, old_source: &dyn Fn(&str, Hash) -> Option<Vec<u8>>) -> Vec<Reason> {
        match record.code.folded.then(|| self.unfolded(&record.code, old_source)).flatten() {
            Some(code) => self.code_reasons(&Record { code: code.into(), ..Record::default() }),
            None => self.code_reasons(record),
        }
    }

    /// For each run, every `path::unit` and `path::unit::name` that it depends on.
    pub fn subjects(&self, records: &[&Record]) -> Vec<Vec<String>> {
        let (sources, mut all) = (self.sources(), Vec::new());
        let mut worlds = Worlds::default();
        for code in records.iter().map(|record| &record.code) {
            if !code.folded {
                let keys = code.files.iter().flat_map(|(path, file)| {
                    file.ran.keys().chain(file.uses.keys()).map(move |key| format!("{path}::{key}"))
                });
                all.push(keys.collect());
                continue;
            }
            sources.hash_all(code.files.keys().map(String::as_str));
            sources.parse_all(code.files.keys().map(String::as_str));
            let files = worlds.of(&sources, code).footprint(&code::observations(code)).files;
            let keys =
                files.iter().flat_map(|(path, entries)| entries.iter().map(move |it| format!("{path}::{}", it.key())));
            all.push(keys.collect());
        }
        all
    }
}

/// Whether its files are as they were, and its imports would load the same ones.
pub fn is_untouched(sources: &Sources, code: &Code) -> bool {
    edited(sources, code).is_empty()
        && !gains_init(sources, code)
        && shadowed(sources, code, &mut Shadows::default()).is_empty()
}

fn edited<'c>(sources: &Sources, code: &'c Code) -> Vec<&'c str> {
    code.files.iter().filter(|(path, file)| sources.raw(path) != Some(file.raw)).map(|(path, _)| &**path).collect()
}
