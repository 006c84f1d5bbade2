//! A record's code section, from the modules that were loaded and the functions that started.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_footprint::{Observations, SCHEME, finder, known};
use unstale_store::record::{Code, CodeFile, Doubt, Record};
use unstale_store::{Shared, parallel};
use unstale_syntax::Hash;
use unstale_syntax::summary::{Sym, words};
use unstale_trace::{How, Seen};

use super::build::Memory;
use crate::Project;
use crate::code::{self, MAIN};
use crate::config::Granularity;
use crate::snapshot::Snapshot;
use crate::sources::{Sources, python_files};

/// A footprint with more entries than this, besides the functions that ran, is folded.
const MOST_ENTRIES: usize = 2000;

pub struct Assembly<'a> {
    project: &'a Project,
    seen: &'a Seen,
    sources: Sources<'a>,
    portable: FxHashMap<&'a OsStr, String>,
    code: Code,
}

/// The disk, with each module that was loaded as it first was. Keeps a copy of each text for `why`.
pub fn sources<'a>(project: &'a Project, memory: &'a Memory, seen: &Seen) -> Sources<'a> {
    let new: Vec<_> = seen.modules.iter().filter(|module| memory.kept.borrow_mut().insert(module.raw)).collect();
    parallel::map(&new, 256, |&module| Snapshot::from(module).keep(&project.store.cache));
    let loaded = seen.modules.iter().rev().map(|it| (project.paths.portable(Path::new(&it.file)), it.into()));
    Sources::new(project, &memory.parsed, loaded.collect())
}

impl<'a> Assembly<'a> {
    /// `inherited` holds the observations of an earlier execution that still count.
    pub fn new(
        project: &'a Project,
        sources: Sources<'a>,
        seen: &'a Seen,
        inherited: Option<&Code>,
        record: &mut Record,
    ) -> Self {
        let (mut code, mut portable) = (Code { scheme: SCHEME, ..Code::default() }, FxHashMap::default());
        for module in &seen.modules {
            let path = project.paths.portable(Path::new(&module.file));
            if !code.files.contains_key(&path) {
                code.roots.push(path.clone());
            }
            let first = &sources.snapshots()[&path];
            if first.raw != module.raw && meaning(&first.text) != meaning(&module.text) {
                record.doubts.push(Doubt { path: path.clone(), why: "was loaded in two different versions".into() });
            }
            let file = code.files.entry(path.clone()).or_default();
            file.module = module.name.clone().filter(|_| file.module.as_deref() != Some(MAIN)).or(Some(MAIN.into()));
            portable.insert(&*module.file, path);
        }
        code.search = seen.search.iter().map(|folder| project.paths.portable(folder)).collect();
        inherited.into_iter().for_each(|earlier| inherit(&mut code, earlier));
        let mut listed = FxHashSet::default();
        code.search.retain(|folder| listed.insert(folder.clone()));
        sources.parse_all(code.files.keys().map(String::as_str));
        Self { project, seen, sources, portable, code }
    }

    /// `texts` are the command line and the small inputs.
    pub fn finish(mut self, texts: &[String]) -> Code {
        self.name_modules();
        self.place_functions();
        self.widen();
        self.find_words(texts);
        let mut code = self.code.clone();
        let footprint = code::world(&self.sources, &self.code)
            .footprint(&Observations { imported: None, ..code::observations(&self.code) });
        code.roots = footprint.roots.iter().map(|root| (*root).to_owned()).collect();
        code.imports.clone_from(&footprint.imports);
        code.folded = footprint.files.values().map(|entries| code::rest(entries).count()).sum::<usize>() > MOST_ENTRIES;
        for (path, entries) in &footprint.files {
            let file = code.files.entry(path.clone()).or_default();
            file.raw = self.sources.raw(path).unwrap_or_default();
            code::store(file, entries, code.folded);
            // Observations that did not count are left out. If an edit makes them count, the run is stale anyway.
            let counts = |unit: &String| entries.iter().any(|entry| entry.unit == unit);
            file.read.retain(|unit, _| counts(unit));
            file.inspected.retain(counts);
            file.beside = file.beside.iter().filter(|unit| !file.ran.contains_key(*unit)).cloned().collect();
        }
        crate::baseline::keep(self.project, &self.sources, &code, &footprint);
        code
    }

    fn file(&mut self, file: &'a OsStr) -> String {
        let path = self.portable.entry(file).or_insert_with(|| self.project.paths.portable(Path::new(file))).clone();
        self.root(&path);
        path
    }

    fn root(&mut self, path: &str) -> &mut CodeFile {
        if !self.code.files.contains_key(path) {
            self.code.roots.push(path.to_owned());
            self.code.files.insert(path.to_owned(), named(Some(String::new())));
        }
        self.code.files.get_mut(path).expect("just inserted")
    }

    /// Keeps a module's name only where the search path does not give it.
    fn name_modules(&mut self) {
        for (path, file) in &mut self.code.files {
            let Some(name) = file.module.as_deref().filter(|name| !matches!(*name, "" | MAIN)) else { continue };
            match finder::find_dotted(&self.sources, &self.code.search, name).as_ref().and_then(|found| found.file()) {
                Some(found) if found != path => file.module = Some(String::new()),
                Some(_) if finder::module_name(&self.code.search, path).as_deref() == Some(name) => file.module = None,
                // Its package's own name says where it is.
                None if name.contains('.') => file.module = Some(String::new()),
                _ => {}
            }
        }
    }

    fn place_functions(&mut self) {
        for (function, how) in &self.seen.code {
            let path = self.file(&function.file);
            let Some(Ok(summary)) = self.sources.parse(&path) else { continue };
            let unit = match summary.unit_of(&function.qualified, function.line) {
                Ok(Some(unit)) => unit,
                Ok(None) if matches!(how, How::Read(_)) && !summary.definitions(&function.qualified).is_empty() => {
                    &function.qualified
                }
                Ok(None) => continue,
                Err(_) => {
                    self.code.whole_files.insert(path, "code ran that is not in its source".into());
                    continue;
                }
            };
            let is_cached =
                || summary.definitions(unit).iter().any(|&at| summary.item(at).function().is_some_and(|it| it.cached));
            let file = self.root(&path);
            match how {
                How::Ran => drop(file.ran.insert(unit.into(), Hash::default())),
                How::Inspected => drop(file.inspected.insert(unit.into())),
                How::Read(reader) => {
                    let known = file.read.entry(unit.into()).or_insert_with(|| reader.to_string());
                    *known = known.as_str().max(reader).to_owned();
                }
                How::Earlier if is_cached() => {
                    file.read.entry(unit.into()).or_insert_with(|| known::CACHE.into());
                }
                How::Earlier => {}
                How::Beside => drop(file.beside.insert(unit.into())),
            }
        }
        for (path, file) in self.code.files.iter_mut().filter(|_| !self.seen.misfits.is_empty()) {
            let Some(Ok(summary)) = self.sources.parse(path) else { continue };
            let units = self.seen.misfits.iter().map(|name| name.split(".<locals>").next().unwrap_or(name));
            file.inspected.extend(units.filter(|unit| !summary.definitions(unit).is_empty()).map(str::to_owned));
        }
        for file in &self.seen.fetched {
            let path = self.file(file);
            self.root(&path).fetched = true;
        }
    }

    fn widen(&mut self) {
        for (file, why) in &self.seen.whole {
            match file.as_ref().map(|file| self.file(file)) {
                Some(path) => drop(self.code.whole_files.insert(path, why.clone())),
                None => drop(self.code.whole_run.insert(why.clone())),
            }
        }
        if self.project.config.freshness.granularity == Granularity::Module {
            self.code.whole_run.insert("unstale.toml sets granularity = \"module\"".into());
        }
        if let Some(path) = self.code.files.keys().find(|path| matches!(self.sources.parse(path), Some(Err(_)))) {
            self.code.whole_run.insert(format!("{path} could not be analysed"));
        }
        for spawn in self.seen.unobserved() {
            let scripts: Vec<String> = spawn.scripts.iter().map(|script| self.project.paths.portable(script)).collect();
            let why = format!(
                "a Python child process could not be observed{}",
                scripts.iter().map(|it| format!(": {it}")).collect::<String>()
            );
            let reached = self.reach_of(&scripts).unwrap_or_else(|| {
                self.code.whole_run.insert(why.clone());
                python_files(self.project)
            });
            for path in reached {
                self.root(&path);
                self.code.whole_files.entry(path).or_insert_with(|| why.clone());
            }
            scripts.iter().for_each(|script| self.root(script).module = Some(MAIN.into()));
        }
        for (path, file) in &mut self.code.files {
            if !self.code.whole_run.is_empty() || self.code.whole_files.contains_key(path) {
                file.ran.clear();
            }
        }
    }

    /// All the files that these scripts can import; `None` if that cannot be told.
    fn reach_of(&mut self, scripts: &[String]) -> Option<Vec<String>> {
        let first = finder::parent(scripts.first()?);
        if !self.code.search.contains(&first) {
            self.code.search.push(first);
        }
        let mut trial = Code { search: self.code.search.clone(), roots: scripts.to_vec(), ..Code::default() };
        trial.whole_run.insert(String::new());
        trial.files.extend(scripts.iter().map(|script| (script.clone(), named(Some(MAIN.into())))));
        loop {
            let footprint = code::world(&self.sources, &trial).footprint(&code::observations(&trial));
            let (dynamic, reached): (_, Vec<String>) =
                (footprint.imports_dynamically, footprint.files.into_keys().collect());
            if dynamic || reached.len() == trial.files.len() {
                return (!dynamic).then_some(reached);
            }
            reached.into_iter().for_each(|path| _ = trial.files.entry(path).or_default());
        }
    }

    /// Only words that are also first-party names are kept, so no text of an input reaches the store.
    fn find_words(&mut self, texts: &[String]) {
        let heard: FxHashMap<Sym, &str> = texts
            .iter()
            .chain(&self.seen.words)
            .flat_map(|text| words(text))
            .map(|word| (Sym::of(word), word))
            .collect();
        let summaries = self.code.files.keys().filter_map(|path| self.sources.parse(path)?.as_ref().ok());
        let items = summaries
            .flat_map(|summary| &summary.items)
            .filter(|item| item.parent.is_none() || item.name().starts_with('_'));
        let named = items.flat_map(|item| {
            item.binds.iter().filter_map(|name| heard.get(name).filter(|word| item.label.contains(**word)))
        });
        self.code.words.extend(named.map(|word| (*word).to_owned()).collect::<BTreeSet<_>>());
        let tops = self.seen.packages.iter().map(|(_, top)| top.split('.').next().unwrap_or(top).to_owned());
        self.code.loaded.extend(tops);
    }
}

pub(super) fn meaning(text: &[u8]) -> Option<Vec<(String, Hash)>> {
    let units = unstale_syntax::with_tree(text, unstale_syntax::units).ok()?;
    Some(units.into_iter().map(|unit| (unit.name, unit.hash)).collect())
}

fn named(module: Option<String>) -> Shared<CodeFile> {
    CodeFile { module, ..CodeFile::default() }.into()
}

fn inherit(code: &mut Code, earlier: &Code) {
    code.search.extend(earlier.search.iter().cloned());
    code.roots.extend(earlier.roots.iter().cloned());
    code.whole_run.extend(earlier.whole_run.iter().cloned());
    code.whole_files.extend(earlier.whole_files.clone());
    code.loaded.extend(earlier.loaded.iter().cloned());
    code.words.extend(earlier.words.iter().cloned());
    for (path, was) in &earlier.files {
        let file = code.files.entry(path.clone()).or_insert_with(|| named(was.module.clone()));
        file.ran.extend(was.ran.clone());
        file.read.extend(was.read.clone());
        file.inspected.extend(was.inspected.iter().cloned());
        file.beside.extend(was.beside.iter().cloned());
        file.fetched |= was.fetched;
    }
}
