//! Whether the code that a run depends on is still the same.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use unstale_footprint::finder::{self, Found};
use unstale_footprint::{Entry, Footprint, INIT, MODULE, SCHEME, Why, World, fold, known};
use unstale_store::content;
use unstale_store::record::{Code, CodeFile, Record};
use unstale_syntax::Hash;
use unstale_syntax::summary::{Sym, is_standard, may_be_missing};

use super::Judge;
use crate::baseline;
use crate::code::{self, MAIN};
use crate::sources::{SNAPSHOTS, Snapshot, Sources, python_files};
use crate::verdict::{Cause, Reason};
use crate::{git, paths};

const FOLDED: &str = "a constant, import or class that the run uses";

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

type Shadows<'r> = FxHashMap<(&'r [String], &'r str, Option<&'r str>), Option<Reason>>;

impl Judge<'_> {
    pub fn code_reasons(&self, record: &Record) -> Vec<Reason> {
        self.all_code_reasons(&self.sources(), &[record]).concat()
    }

    /// Runs with one search path share their work, and runs with one code section share the answer.
    pub(super) fn all_code_reasons<'s>(&self, sources: &'s Sources, records: &[&'s Record]) -> Vec<Vec<Reason>> {
        let distinct: FxHashMap<usize, &Code> = records.iter().map(|it| (it.code.address(), &*it.code)).collect();
        sources.hash_all(distinct.values().flat_map(|code| code.files.keys()).map(String::as_str));
        let (mut worlds, mut shadows, mut known) = (Worlds::default(), Shadows::default(), FxHashMap::default());
        let judge = |record: &&'s Record| {
            self.notebook_reasons(sources, record).unwrap_or_else(|| {
                let work = || self.section_reasons(sources, &record.code, &mut worlds, &mut shadows);
                known.entry(record.code.address()).or_insert_with(work).clone()
            })
        };
        records.iter().map(judge).collect()
    }

    fn section_reasons<'s>(
        &self,
        sources: &'s Sources,
        code: &'s Code,
        worlds: &mut Worlds<'s>,
        shadows: &mut Shadows<'s>,
    ) -> Vec<Reason> {
        let (shadowed, gains_init) = (shadowed(sources, code, shadows), gains_init(sources, code));
        let edited: Vec<&str> = code
            .files
            .iter()
            .filter(|(path, file)| sources.raw(path) != Some(file.raw))
            .map(|(path, _)| &**path)
            .collect();
        if edited.is_empty() && !gains_init || !shadowed.is_empty() {
            return shadowed;
        }
        if !gains_init && baseline::holds(self.project, sources, code) {
            return edited.iter().map(|path| cosmetic(sources, code, path)).collect();
        }
        let obstacles = self.obstacles(sources, code, &edited);
        if obstacles.is_empty() { self.compare(sources, worlds.of(sources, code), code, &edited) } else { obstacles }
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

    fn compare<'s>(&self, sources: &Sources, world: &mut World<'s>, code: &'s Code, edited: &[&str]) -> Vec<Reason> {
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
        let ignore = &self.project.config.freshness.ignore;
        reasons
            .iter_mut()
            .filter(|reason| ignore.matches(&reason.subject))
            .for_each(|reason| reason.cause = Cause::Ignored);
        let is_named = |path: &str| reasons.iter().any(|reason| reason.subject.split("::").next() == Some(path));
        let rest: Vec<_> =
            edited.iter().filter(|path| !is_named(path)).map(|path| cosmetic(sources, code, path)).collect();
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
            let text = old_source(path, file.raw).filter(|text| content::source_text(text) == file.raw)?;
            Some((path.clone(), Snapshot { raw: file.raw, text: text.into() }))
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

    /// The text that a file had when it bore this raw hash, if the cache has it.
    pub fn snapshot(&self, raw: Hash) -> Option<Vec<u8>> {
        self.project.store.cache.get(SNAPSHOTS, &raw.to_string())
    }
}

fn cosmetic(sources: &Sources, code: &Code, path: &str) -> Reason {
    Reason::new(path, Cause::Cosmetic).hashes(Some(code.files[path].raw), sources.raw(path))
}

/// Imports that would now load another file, although no recorded file need have changed.
fn shadowed<'r>(sources: &Sources, code: &'r Code, known: &mut Shadows<'r>) -> Vec<Reason> {
    let search = &code.search[..];
    let reason = |name: &str, found: Found| {
        let by = found.file()?;
        Some(Reason::new(name, Cause::Shadowed { by: by.to_owned() }).hashes(None, sources.raw(by)))
    };
    let mut reasons = Vec::new();
    for (path, file) in code.files.iter().filter(|(_, file)| !matches!(file.module.as_deref(), Some("" | MAIN))) {
        let check = || {
            let name = file.module.clone().or_else(|| finder::module_name(search, path))?;
            reason(
                &name,
                finder::find_dotted(sources, search, &name)
                    .filter(|found| found.file() != Some(path) && sources.raw(path).is_some())?,
            )
        };
        reasons.extend(known.entry((search, path, file.module.as_deref())).or_insert_with(check).clone());
    }
    for name in code.imports.iter().filter(|name| !name.ends_with(INIT)) {
        let check = || {
            let found = match name.rsplit_once('/') {
                Some((folder, inner)) => finder::find(sources, &[folder], Sym::of(inner)),
                None => name.match_indices('.').map(|(at, _)| &name[..at]).chain([&**name]).find_map(|start| {
                    finder::find_dotted(sources, search, start).filter(|found| found.file().is_some())
                }),
            };
            reason(&name.replace('/', "."), found.filter(|found| matches!(found, Found::Source(_)))?)
        };
        reasons.extend(known.entry((search, name, Some(""))).or_insert_with(check).clone());
    }
    reasons
}

/// Whether a bare folder that the run imported from has become a package, which may run code of its own.
fn gains_init(sources: &Sources, code: &Code) -> bool {
    code.imports.iter().any(|name| name.ends_with(INIT) && sources.raw(&format!("{name}.py")).is_some())
}

/// Importing an installed package may do anything, and so may ceasing to.
fn import_reasons(code: &Code, now: &Footprint) -> Vec<Reason> {
    let may_act = |top: &str| (!is_standard(top) || may_be_missing(top)) && !known::is_inert(top);
    let is_installed = |name: &&String| !name.contains('/') && may_act(name.split('.').next().unwrap_or(name));
    let reason = |name| Reason::new(format!("import {name}"), Cause::Code { name: None, note: None });
    let added =
        now.imports.difference(&code.imports).filter(is_installed).map(|name| reason(name).hashes(None, Some(Hash(1))));
    let removed =
        code.imports.difference(&now.imports).filter(is_installed).map(|name| reason(name).hashes(Some(Hash(1)), None));
    added.chain(removed).collect()
}

struct Change<'s> {
    key: String,
    was: Option<Hash>,
    now: Option<Hash>,
    /// Why today's entry is in the footprint.
    why: Option<Why<'s>>,
}

fn differences<'s>(file: &CodeFile, entries: &[Entry<'s>], folded: bool) -> Vec<Change<'s>> {
    let listed = entries.iter().filter(|entry| !folded || entry.why == Why::Ran);
    let mut now: BTreeMap<String, &Entry> = listed.map(|entry| (entry.key(), entry)).collect();
    let change =
        |key, was, now: Option<&Entry<'s>>| Change { key, was, now: now.map(|it| it.hash), why: now.map(|it| it.why) };
    let mut changes = Vec::new();
    for (key, &was) in file.ran.iter().chain(&file.uses) {
        match now.remove(key) {
            Some(entry) if entry.hash == was => {}
            None if key.contains("::the order of") => {
                changes.push(Change { why: Some(Why::Order), ..change(key.clone(), Some(was), None) })
            }
            entry => changes.push(change(key.clone(), Some(was), entry)),
        }
    }
    changes.extend(now.into_iter().map(|(key, entry)| change(key, None, Some(entry))));
    let rest = fold(code::rest(entries));
    if folded && rest != file.rest {
        let (was, now) = (Some(file.rest.unwrap_or_default()), Some(rest.unwrap_or_default()));
        changes.push(Change { key: format!("{MODULE}::{FOLDED}"), was, now, why: None });
    }
    changes
}

impl Change<'_> {
    fn into_reason(self, path: &str, code: &Code, world: &mut World) -> Reason {
        let (unit, name) =
            self.key.split_once("::").map_or((&*self.key, None), |(unit, name)| (unit, Some(name.to_owned())));
        let overridden = (self.was.is_none() && name.is_none()).then(|| world.overridden(path, unit)).flatten();
        let whole = || code.whole_files.get(path).or(code.whole_run.first()).map(|why| format!("tracked whole: {why}"));
        let note = overridden.map(|hidden| format!("overriding {hidden}")).or_else(|| match self.why? {
            Why::Consumed(reader) => Some(known::consumed_by(reader)),
            Why::Whole => whole(),
            Why::Effect if unit != MODULE => Some("defining it has an effect".into()),
            Why::Reflected => Some("read by reflection".into()),
            Why::Beside => Some("an earlier run gave it the same data".into()),
            Why::Broken => Some("it would now fail".into()),
            _ => None,
        });
        Reason::new(format!("{path}::{unit}"), Cause::Code { name, note }).hashes(self.was, self.now)
    }
}
