//! Assembles a whole record and saves it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use unstale_store::handle;
use unstale_store::record::{Code, Command, Doubt, Origin, Python, Record, Recorded, Status, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_syntax::summary::{Flags, Root, Summary, Sym};
use unstale_trace::{Function, Seen};

use super::carried::Mentions;
use super::code::Assembly;
use super::data::Data;
use super::hasher::Hasher;
use super::redirections::Redirections;
use super::{mentioned, naming, notebook, own_cache, ranks, recall, save};
use crate::judge::Nearby;
use crate::origin::{Distribution, Origins};
use crate::sources::{Parsed, Snapshot};
use crate::{Error, Project, paths, secrets};

/// Inputs up to this size are read for words, until this much has been read in all.
const SMALL_TEXT: u64 = 256 << 10;
const MOST_TEXT: u64 = 4 << 20;

/// Variables that describe the machine or the login, and are not kept with a command.
const AMBIENT: &str = "HOME PATH PWD OLDPWD USER USERNAME LOGNAME SHELL TERM HOSTNAME TMPDIR DISPLAY COLUMNS VIRTUAL_ENV \
    CONDA_PREFIX SLURM_JOB_ID";
/// Variables that the interpreter reads, and that a command needs.
const STEERING: &str = "PYTHONPATH PYTHONHASHSEED";

/// How a process was started.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Launch {
    #[serde(skip)]
    pub variables: BTreeMap<String, String>,
    pub argv: Vec<String>,
    pub folder: PathBuf,
    pub script: Option<PathBuf>,
    pub redirections: Redirections,
    /// In a kernel, where `script` is the notebook.
    pub executed: Option<notebook::Executed>,
    #[serde(skip)]
    pub rank: Option<ranks::Rank>,
}

/// What a process that records many runs works out only once.
#[derive(Default)]
pub struct Memory {
    pub parsed: Parsed,
    /// The source texts that the cache is known to hold.
    pub kept: RefCell<rustc_hash::FxHashSet<unstale_syntax::Hash>>,
    pub nearby: RefCell<Nearby>,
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

/// The variables that are text.
pub fn environment() -> BTreeMap<String, String> {
    env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
}

impl Launch {
    pub fn here(argv: Vec<String>, script: Option<PathBuf>) -> Self {
        Self {
            variables: environment(),
            argv,
            folder: env::current_dir().unwrap_or_default(),
            script,
            ..Self::default()
        }
    }

    /// With the values that these variables had at the start, whatever the program has set since.
    pub fn command<'n>(&self, project: &Project, names: impl Iterator<Item = &'n String>) -> Command {
        let steering = STEERING.split(' ').filter(|name| self.variables.contains_key(*name));
        let names = names
            .map(String::as_str)
            .filter(|name| !name.starts_with("UNSTALE_") && !unstale_syntax::among(AMBIENT, name));
        let variables =
            &names.chain(steering).map(|name| (name.to_owned(), self.variables.get(name).cloned())).collect();
        let folder = Some(project.paths.portable(&self.folder)).filter(|folder| folder != ".");
        let Redirections { input, output } = &self.redirections;
        let [stdin, stdout] = [input, output].map(|file| file.as_ref().map(|file| project.paths.portable(file)));
        Command { stdin, stdout, ..secrets::command(&self.argv, folder.unwrap_or_default(), variables, &project.paths) }
    }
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

    fn outline(&self, seen: &Seen, status: Status) -> Record {
        let value = |(key, json): (&String, &String)| Some((key.clone(), serde_json::from_str::<Recorded>(json).ok()?));
        let doubt = |(file, why): &(_, String)| Doubt {
            path: self.project.paths.portable(Path::new::<unstale_trace::File>(file)),
            why: why.clone(),
        };
        Record {
            status,
            command: Some(self.launch.command(self.project, seen.variables.keys()).into()),
            params: seen.params.iter().map(|(key, value)| (key.clone(), secrets::scrub_value(key, value))).collect(),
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
            let has_read = data.files.values().any(|it| it.used.read.is_some() || it.found().is_some());
            let run =
                || base.as_ref().map_or_else(|| record.run.clone(), |base| naming::choose(project, base, &record).name);
            let previous = has_read.then(|| project.store.load(&run()).ok()?).flatten();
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
        mentioned::add_for_unobserved(project, seen, &mut record);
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
        let (project, texts, doubts) = (self.project, self.texts(seen, record), record.doubts.len());
        let name = recall::name(project, seen, &texts).filter(|_| inherited.is_none());
        if let Some(code) = name.as_ref().and_then(|name| recall::recall(project, name)) {
            record.code = code;
            return;
        }
        record.code = Assembly::new(project, self.memory, seen, inherited, record).finish(&texts).into();
        if let Some(name) = name.filter(|_| record.doubts.len() == doubts) {
            recall::keep(project, &name, &record.code);
        }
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

    /// The command line, variables, parameters and small text inputs: any of them may name a definition.
    fn texts(&self, seen: &Seen, record: &Record) -> Vec<String> {
        let arguments =
            self.launch.argv.iter().chain(seen.joined.iter().flatten()).filter(|word| !word.ends_with(".py"));
        let mut texts: Vec<String> = arguments.chain(seen.variables.values().flatten()).cloned().collect();
        let mut left = MOST_TEXT;
        for input in record.inputs.iter().filter(|input| input.by == Tracking::Content) {
            let path = self.project.paths.resolve(&input.path);
            let inside = seen
                .files
                .iter()
                .filter(|(file, used)| used.read.is_some() && Path::new(file).starts_with(&path))
                .map(|(file, _)| PathBuf::from(file));
            let mut files: Vec<PathBuf> =
                if path.is_dir() && input.declared { inside.collect() } else { vec![path.clone()] };
            files.sort_unstable();
            for file in files {
                if let Some(stamp) =
                    Stamp::of(&file).filter(|it| it.kind == Kind::File && it.size <= SMALL_TEXT.min(left))
                {
                    left = left.saturating_sub(stamp.size.max(4096));
                    texts.extend(handle::read(&file, &stamp).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
                }
            }
        }
        texts
    }

    fn summary(&self, loaded: &Seen, function: &Function) -> Option<&Summary> {
        let module = loaded.loads(&function.file).next()?;
        self.memory.parsed.of_snapshot(self.project, &Snapshot { raw: module.raw, text: module.text.clone() })
    }

    fn bodies(
        &self,
        loaded: &Seen,
        function: &Function,
    ) -> Vec<(&unstale_syntax::summary::Item, &unstale_syntax::summary::Function)> {
        let Some(summary) = self.summary(loaded, function) else { return Vec::new() };
        let unit = summary.unit_of(&function.qualified, function.line).ok().flatten().unwrap_or_default();
        summary
            .definitions(unit)
            .into_iter()
            .map(|at| summary.item(at))
            .filter_map(|item| Some((item, item.function()?)))
            .collect()
    }

    pub fn mentions(&self, loaded: &Seen, functions: &mut dyn Iterator<Item = &Function>) -> Mentions {
        let mut found = Mentions::default();
        for function in functions {
            let in_file = |name| (function.file.clone(), name);
            found.own.extend(function.qualified.split('.').map(Sym::of).map(in_file));
            for code in
                self.bodies(loaded, function).iter().flat_map(|(item, it)| item.evaluated().chain([it.body.get()]))
            {
                let globals = code
                    .mentions
                    .iter()
                    .filter_map(|it| if let Root::Global(name) = it.root { Some(name) } else { None });
                found.own.extend(globals.chain(code.words.iter().copied()).map(in_file));
                found.foreign.extend(&code.attributes);
                found.foreign.extend(code.imports.iter().filter_map(|import| import.member.as_deref().map(Sym::of)));
                found.stateful.extend(code.flags.contains(Flags::KEEPS_STATE).then(|| function.file.clone()));
            }
        }
        found
    }

    pub fn is_cached(&self, loaded: &Seen, function: &Function) -> bool {
        self.bodies(loaded, function).iter().any(|(_, it)| it.cached)
    }

    /// A worker's memory cannot be looked at from here, so its past counts if any of that code can keep state.
    pub fn add_worker_state(&self, loaded: &Seen, seen: &mut Seen, pooled: &Seen) {
        let keeps_state = |function| {
            self.bodies(loaded, function)
                .iter()
                .any(|(_, it)| it.cached || it.body.get().flags.contains(Flags::KEEPS_STATE))
        };
        if pooled.code.iter().any(|(function, _)| keeps_state(function)) {
            seen.inherit(pooled);
        }
    }
}

fn tidy(record: &mut Record) {
    record.inputs.sort_unstable();
    record.inputs.dedup();
    record.outputs.sort_unstable();
    record.doubts.sort_unstable();
    record.doubts.dedup();
}
