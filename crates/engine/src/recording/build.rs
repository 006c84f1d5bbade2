//! Assembles a whole record and saves it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use unstale_store::Shared;
use unstale_store::record::{Code, Command, Doubt, Origin, Python, Record, Recorded, Status};
use unstale_trace::Seen;

use super::Launch;
use super::code::{self, Assembly};
use super::data::Data;
use super::hasher::Hasher;
use super::{named_files, naming, notebook, own_cache, recall, save};
use crate::judge::Nearby;
use crate::origin::{Distribution, Origins};
use crate::sources::Parsed;
use crate::{Error, Project, paths, secrets};

/// What a process that records many runs works out only once.
#[derive(Default)]
pub struct Memory {
    pub parsed: Parsed,
    /// The source texts that the cache is known to hold.
    pub kept: RefCell<rustc_hash::FxHashSet<unstale_syntax::Hash>>,
    pub nearby: RefCell<Nearby>,
    sections: RefCell<recall::Sections>,
    command: RefCell<Option<(u64, Shared<Command>)>>,
    origins: RefCell<Origins>,
    distributions: RefCell<BTreeMap<(PathBuf, String), Vec<Distribution>>>,
}

pub enum Name {
    Given(String, Origin),
    Implicit,
}

pub struct Builder<'a> {
    pub project: &'a Project,
    pub memory: &'a Memory,
    pub hasher: &'a Hasher,
    pub launch: &'a Launch,
}

impl Builder<'_> {
    /// Saves the run. Returns what to tell the user, which is all of its results if they could not be stored.
    pub fn finish(&self, name: Name, seen: &Seen, status: Status, took: Duration) -> Vec<String> {
        let seen = &notebook::with_cells(self.launch, seen);
        match (&self.launch.rank, name) {
            (Some(rank), Name::Given(run, _)) => rank.end_run(self, run, seen, status, took),
            (_, name) => self.store(name, seen, status, took),
        }
    }

    pub(super) fn store(&self, name: Name, seen: &Seen, status: Status, took: Duration) -> Vec<String> {
        let mut record = self.outline(seen, status);
        record.meta.seconds = took.as_millis() as f64 / 1000.0;
        let values = record.values.clone();
        self.complete_and_save(name, seen, record).unwrap_or_else(|error| {
            let results = values.iter().map(|(key, recorded)| format!("\n  {key} = {}", recorded.value));
            vec![format!("ERROR: the run was NOT recorded: {error}\nits results:{}", results.collect::<String>())]
        })
    }

    /// Works out the parts of a record that do not wait for its files to be flushed, so that memory has them.
    pub(super) fn foresee(&self, seen: &Seen) {
        let inputs = self.hasher.with_known(|known| Data::new(self.project, seen, known).likely_inputs());
        self.add_code(seen, None, &mut Record { inputs, ..Record::default() });
        self.python(seen);
    }

    fn outline(&self, seen: &Seen, status: Status) -> Record {
        let value = |(key, json): (&String, &String)| Some((key.clone(), serde_json::from_str::<Recorded>(json).ok()?));
        let doubt = |(file, why): &(_, String)| Doubt {
            path: self.project.paths.portable(Path::new::<unstale_trace::File>(file)),
            why: why.clone(),
        };
        Record {
            status,
            command: Some(self.command(seen)),
            params: BTreeMap::from_iter(
                seen.params.iter().map(|(key, it)| (key.clone(), secrets::scrub_value(key, it))),
            )
            .into(),
            values: seen.values.iter().filter_map(value).collect(),
            reads: seen
                .reads
                .iter()
                .filter(|(key, _)| !seen.values.contains_key(*key))
                .map(|(key, read)| (key.clone(), read.clone()))
                .collect(),
            python: self.python(seen).map(Into::into),
            doubts: seen.doubts.iter().map(doubt).collect(),
            notes: seen.notes.clone(),
            ..Record::default()
        }
    }

    fn complete_and_save(&self, name: Name, seen: &Seen, mut record: Record) -> Result<Vec<String>, Error> {
        let project = self.project;
        let base = match name {
            Name::Given(run, origin) => {
                (record.run, record.origin) = (run, origin);
                None
            }
            Name::Implicit => {
                record.script =
                    Some(self.launch.script.as_ref().map_or("python".into(), |script| project.paths.portable(script)));
                record.script.as_deref().map(naming::of_script)
            }
        };
        self.hasher.with_known(|known| {
            let mut data = Data::new(project, seen, known);
            record.outputs = data.outputs();
            let has_read =
                data.files.values().any(|it| it.used.read.is_some() || it.found().is_some() || it.may_be_edited());
            let previous = has_read.then(|| match &base {
                Some(base) => naming::choose(project, base, &record).previous,
                None => project.store.load(&record.run).ok()?,
            });
            let previous = previous.flatten();
            data.watch_edited(&mut record.outputs, previous.as_ref().map_or(&[], |it| &it.record.outputs));
            let previous = previous
                .filter(|previous| {
                    own_cache::adopt(&mut data, &mut self.memory.nearby.borrow_mut(), previous, &mut record)
                })
                .map(|stored| stored.record);
            data.add_inputs(&mut record);
            previous.iter().for_each(|earlier| own_cache::inherit_reads(&mut record, earlier));
            if !seen.modules.is_empty()
                || previous.is_some()
                || seen.unobserved().next().is_some()
                || !seen.whole.is_empty()
            {
                self.add_code(seen, previous.as_ref().map(|it| &*it.code), &mut record);
            }
        });
        named_files::add_for_unobserved(project, seen, &mut record);
        self.drop_secrets_tried_as_paths(&mut record);
        notebook::mark_last_cell(self, &mut record);
        tidy(&mut record);
        save::with_store(project, |store, lock| {
            let choice = base.map(|base| naming::choose(project, &base, &record));
            choice.iter().for_each(|choice| record.run.clone_from(&choice.name));
            let (run, complete) = (record.run.clone(), record.status == Status::Complete);
            let mut notices = save::save(project, store, lock, record)?;
            for old in choice.iter().flat_map(|choice| &choice.replaced).filter(|_| complete) {
                if old.record.run != run {
                    store.remove(lock, &old.record.run)?;
                }
                notices.extend((old.record.status == Status::Complete).then(|| naming::notice(&old.record)));
            }
            Ok(notices)
        })
    }

    fn drop_secrets_tried_as_paths(&self, record: &mut Record) {
        if record.inputs.iter().any(|input| input.hash.is_none()) {
            let words =
                self.launch.argv.windows(2).filter(|pair| pair[0].starts_with("--")).map(|pair| (&pair[0], &pair[1]));
            let named = self.launch.variables.iter().chain(words);
            let is_secret = |(name, value): &(&String, &String)| value.len() >= 8 && secrets::is_secret_name(name);
            let values: Vec<&str> = named.filter(is_secret).map(|(_, value)| value.as_str()).collect();
            record.inputs.retain(|input| input.hash.is_some() || !values.iter().any(|it| input.path.contains(*it)));
        }
    }

    fn add_code(&self, seen: &Seen, inherited: Option<&Code>, record: &mut Record) {
        let (project, texts, doubts) = (self.project, self.texts(seen, &record.inputs), record.doubts.len());
        let (sources, mut sections) = (code::sources(project, self.memory, seen), self.memory.sections.borrow_mut());
        let name = recall::name(project, seen, &texts).filter(|_| inherited.is_none());
        if let Some(code) = name.and_then(|name| sections.recall(project, &sources, name)) {
            record.code = code;
            return;
        }
        record.code = Assembly::new(project, sources, seen, inherited, record).finish(&texts).into();
        if let Some(name) = name.filter(|_| record.doubts.len() == doubts) {
            sections.keep(project, name, &record.code);
        }
    }

    /// Looking through the environment for secrets takes long, so the last answer is kept.
    fn command(&self, seen: &Seen) -> Shared<Command> {
        let Launch { argv, folder, redirections, variables, .. } = self.launch;
        let (names, environment) = (Vec::from_iter(seen.variables.keys()), Vec::from_iter(env::vars_os()));
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((
            argv,
            folder,
            redirections,
            variables,
            &names,
            environment,
        ));
        let mut last = self.memory.command.borrow_mut();
        last.take_if(|(known, _)| *known != key);
        last.get_or_insert_with(|| (key, self.launch.command(self.project, names.into_iter()).into())).1.clone()
    }

    fn python(&self, seen: &Seen) -> Option<Python> {
        let interpreter = seen.interpreter.as_ref()?;
        let portable = |path: &Path| self.project.paths.portable(path);
        let prefix = Some(portable(&interpreter.prefix)).filter(|prefix| paths::is_inside(prefix));
        let mut python = Python { version: interpreter.version.clone(), prefix, ..Python::default() };
        let (mut known, mut origins) = (self.memory.distributions.borrow_mut(), self.memory.origins.borrow_mut());
        for package @ (site, top) in &seen.packages {
            let distributions =
                known.entry(package.clone()).or_insert_with(|| origins.distributions(site, top)).clone();
            python
                .sites
                .extend((!distributions.is_empty() && !site.starts_with(&interpreter.prefix)).then(|| portable(site)));
            python.packages.extend(distributions.into_iter().map(|it| (it.name, it.version)));
        }
        Some(python)
    }
}

fn tidy(record: &mut Record) {
    record.inputs.sort_unstable();
    record.inputs.dedup();
    record.outputs.sort_unstable();
    record.doubts.sort_unstable();
    record.doubts.dedup();
}
