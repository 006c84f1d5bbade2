//! What can be told of a child process from its command line: the files that it names, and whether it is Python.

mod editing;

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use unstale_store::folder::{self, Pattern};
use unstale_store::record::Tracking;
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_syntax::among;
use unstale_trace::{Event, Expected, Listing, Spawn};

use self::editing::Editing;
use super::data::MOST_LISTED;
use super::launch::environment;
use super::system::System;
use super::watch::split_glob;
use super::{named_files, shell};
use crate::Project;

const DEEPEST_SCRIPT: usize = 4;
const LONGEST_PATH: usize = 1024;
/// The endings of files that another interpreter runs, and that may name more files.
const SCRIPTS: &str = "sh bash zsh r rmd jl pl awk sed rb js mjs ts lua m sql mk smk nf do gp gnuplot tcl ps1 bat";
/// Programs that read a file that their command line does not name.
const IMPLIED: [(&str, &str); 3] =
    [("make", "GNUmakefile makefile Makefile"), ("just", "justfile Justfile"), ("snakemake", "Snakefile")];
/// Programs that write a file whose name is their argument's, with or without this ending.
const PACKERS: [(&str, &str); 4] =
    [("gzip gunzip pigz bgzip", ".gz"), ("bzip2 bunzip2", ".bz2"), ("xz unxz", ".xz"), ("zstd unzstd", ".zst")];
/// Programs whose arguments are not files that they read.
const CHATTER: &str = "echo printf which command type";
/// Programs that read nothing from a folder that they are given, and those whose last argument is where things go.
const HOUSEKEEPING: &str = "cd chmod df git mkdir rm rmdir test touch";
const COPIERS: &str = "cp install ln mv rsync";

/// Without `inherits_session` the child gets an environment in which it cannot find its parent.
/// The run began at `since`.
pub fn examine(
    (project, system): (&Project, &System),
    argv: &[String],
    folder: &Path,
    since: i64,
    inherits_session: bool,
) -> Vec<Event> {
    let mut examiner = Examiner {
        folder: folder.to_owned(),
        system,
        inherits_session,
        variables: environment(),
        searched: BTreeSet::new(),
        events: Vec::new(),
        editing: Editing::default(),
        now: stamp::now(),
    };
    examiner.command(argv, 0);
    examiner.name_what_editors_may_reach();
    // What the child writes in a folder is told from the rest by its time.
    if examiner.events.iter().any(|it| matches!(it, Event::Named(_, Some(Stamp { kind: Kind::Folder, .. }), _))) {
        std::thread::sleep(Duration::from_nanos(stamp::TICK_NANOS as u64));
    }
    [examiner.read_before_editing(project, since), examiner.events].concat()
}

struct Examiner<'a> {
    folder: PathBuf,
    system: &'a System,
    inherits_session: bool,
    variables: shell::Variables,
    /// The programs and scripts whose text has been searched.
    searched: BTreeSet<PathBuf>,
    events: Vec<Event>,
    editing: Editing,
    now: i64,
}

fn file_name(word: &str) -> &str {
    word.rsplit(['/', '\\']).next().unwrap_or(word)
}

fn is_python(word: &str) -> bool {
    let name = file_name(word).trim_end_matches(".exe");
    ["python", "pypy"]
        .iter()
        .filter_map(|start| name.strip_prefix(start))
        .any(|rest| rest.chars().all(|c| "0123456789.tw".contains(c)))
}

fn is_shell(word: &str) -> bool {
    ["sh", "bash", "dash", "zsh", "ksh", "cmd.exe"].contains(&file_name(word))
}

impl Examiner<'_> {
    fn command(&mut self, argv: &[String], depth: usize) {
        let Some((first, arguments)) = argv.split_first() else { return };
        let own_program = self.find(first).filter(|it| self.system.is_in_project(it) && !self.is_installed(it));
        let is_own_python =
            own_program.as_ref().is_some_and(|program| interpreter(program).iter().any(|it| is_python(it)));
        let is_chatter = among(CHATTER, first);
        self.edits(argv);
        let earlier = self.events.len();
        let python = argv.iter().position(|word| is_python(word)).filter(|_| !is_chatter);
        match python {
            Some(at) if argv.get(at + 1).is_none_or(|word| ["-V", "--version"].contains(&&**word)) => {}
            Some(at) => self.python(&argv[at + 1..], None, depth == 0 && at == 0),
            None if is_own_python => self.python(arguments, own_program.clone(), false),
            None => {}
        }
        own_program.into_iter().for_each(|program| self.program(program, depth));
        for name in IMPLIED.iter().filter(|(program, _)| *program == file_name(first)).flat_map(|it| it.1.split(' ')) {
            self.program(self.folder.join(name), depth);
        }
        let inline = arguments
            .iter()
            .position(|word| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c') || word == "/c");
        if let Some(text) = inline.filter(|_| is_shell(first)).and_then(|at| arguments.get(at + 1)) {
            self.script(text, depth);
        } else if is_shell(first) || ["source", "."].contains(&&**first) {
            let script = arguments.iter().map(|word| self.folder.join(word)).find(|path| path.is_file());
            script.into_iter().for_each(|path| self.search(&path.components().collect::<PathBuf>(), true, depth));
        }
        // A Python child tells for itself what it reads.
        let told = python.map_or(if is_own_python { 0 } else { usize::MAX }, |at| at.saturating_sub(1));
        for (at, word) in arguments.iter().take(told).enumerate() {
            let folder = self.folder.join(word);
            if among(HOUSEKEEPING, file_name(first)) && folder.is_dir() || file_name(first) == "mkdir" {
                continue;
            }
            if among(COPIERS, file_name(first)) && at + 1 == arguments.len() && folder.is_dir() {
                self.copies(&arguments[..at], &folder);
                continue;
            }
            // `year=2020/a.csv`, `--in=a.csv` and `-fa.csv`.
            let attached = word.strip_prefix('-').filter(|rest| !rest.starts_with('-')).and_then(|rest| rest.get(1..));
            let exists = |word: &&str| !word.is_empty() && self.folder.join(word).exists();
            let whole = Some(&**word).filter(exists).or(attached.filter(|it| it.contains('.')).filter(exists));
            let name = whole.unwrap_or_else(|| word.split_once('=').map_or(word, |(_, value)| value));
            if !is_chatter || !name.contains('*') {
                self.name(name, depth);
            }
            for (_, ending) in PACKERS.iter().filter(|it| among(it.0, file_name(first)) && !word.starts_with('-')) {
                self.named(
                    self.folder.join(word.strip_suffix(ending).map_or_else(|| format!("{word}{ending}"), Into::into)),
                );
            }
        }
        if file_name(first) == "ls"
            && arguments.iter().any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains('t'))
        {
            let listed = self.named_since(earlier, &Pattern::CHILDREN);
            self.events.extend(listed.iter().map(|it| Event::Asked(it.as_os_str().into(), Tracking::ModifiedOrder)));
        }
    }

    /// The paths that have been named from that event on, and what is in those that are folders.
    fn named_since(&self, event: usize, inside: &Pattern) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for event in &self.events[event..] {
            let Event::Named(path, Some(stamp), _) = event else { continue };
            let path = Path::new(path);
            let found = (stamp.kind == Kind::Folder).then(|| folder::walk(path, inside, false).ok()).flatten();
            paths.extend(found.into_iter().flatten().take(MOST_LISTED).map(|it| path.join(it.below)));
            paths.push(path.to_owned());
        }
        paths
    }

    /// Names each file that would be copied into `to`, unless a pattern or a folder hides which those are.
    fn copies(&mut self, arguments: &[String], to: &Path) {
        let sources = Vec::from_iter(arguments.iter().filter(|word| !word.starts_with('-')));
        if sources.iter().all(|source| self.folder.join(source).is_file()) {
            sources.iter().for_each(|source| self.named(to.join(file_name(source)).components().collect()));
        } else {
            self.named(to.components().collect());
        }
    }

    /// An environment inside the project has an interpreter and scripts, which differ from clone to clone.
    fn is_installed(&self, program: &Path) -> bool {
        let prefix = program.ancestors().nth(2).filter(|prefix| self.system.is_below_root(prefix));
        self.system.owns(program) || prefix.is_some_and(crate::origin::is_environment)
    }

    /// `exact` if these are the very arguments that the child gets.
    fn python(&mut self, arguments: &[String], script: Option<PathBuf>, exact: bool) {
        let named = || Some(self.folder.join(arguments.iter().find(|word| !word.starts_with('-'))?));
        let expected = match (self.inherits_session, exact) {
            (false, _) => Expected::Nothing,
            (true, true) => Expected::Arguments,
            (true, false) => Expected::Scripts,
        };
        let script = script.or_else(named);
        let missing = script.iter().filter(|it| {
            it.extension().is_some_and(|end| end == "py") && self.system.is_in_project(it) && !it.exists()
        });
        self.events.extend(missing.map(|it| Event::Probed(it.as_os_str().into(), false)));
        let scripts = script.filter(|script| script.is_file()).into_iter().collect();
        self.events.push(Event::Spawned(Spawn {
            expected,
            arguments: arguments.to_vec(),
            scripts,
            folder: self.folder.clone(),
        }));
    }

    fn program(&mut self, path: PathBuf, depth: usize) {
        let interpreter = interpreter(&path);
        if path.is_file() && !interpreter.iter().any(|word| is_python(word)) {
            self.search(&path, interpreter.iter().any(|word| is_shell(word)), depth);
        }
        self.named(path);
    }

    /// Finds the commands in a shell script, and the files that any program's text names.
    fn search(&mut self, path: &Path, as_shell: bool, depth: usize) {
        if depth >= DEEPEST_SCRIPT || self.system.owns(path) || !self.searched.insert(path.to_owned()) {
            return;
        }
        let text = named_files::text_of(path);
        if as_shell {
            self.script(&String::from_utf8_lossy(&text), depth);
        }
        for file in named_files::files(&text, &[&self.folder, path.parent().unwrap_or(path)]) {
            self.argument(file, depth + 1);
        }
        self.events.push(Event::Note(
            "of the files that programs other than Python read, only those that their command or text names are known"
                .into(),
        ));
    }

    fn script(&mut self, text: &str, depth: usize) {
        let (text, start) = (text.replace("\\\n", " "), self.folder.clone());
        for command in shell::commands(&text).into_iter().filter(|_| depth < DEEPEST_SCRIPT) {
            let words = shell::words(command, &self.variables);
            // What double quotes held.
            let substituted = words.iter().filter_map(|word| word.split_once("$(").or(word.split_once('`')));
            substituted.for_each(|(_, inner)| self.script(inner, depth + 1));
            let assigned = words.iter().skip_while(|word| *word == "export").map_while(|word| shell::assignment(word));
            for (name, value) in assigned.filter(|(_, value)| value.len() <= LONGEST_PATH) {
                self.variables.insert(name.into(), value.into());
                if self.folder.join(value).is_file() {
                    self.name(value, depth);
                }
            }
            let redirected = words.iter().skip_while(|word| !word.starts_with(['<', '>']));
            redirected.flat_map(|word| word.split(['<', '>'])).for_each(|word| self.name(word, depth));
            let words = words.iter().flat_map(|word| word.split(['<', '>'])).filter(|word| !word.is_empty());
            let is_prelude =
                |word: &&str| shell::assignment(word).is_some() || among("do then else if exec time", word);
            match &words.skip_while(is_prelude).map(str::to_owned).collect::<Vec<_>>()[..] {
                [cd, to] if cd == "cd" && self.folder.join(to).is_dir() => {
                    self.folder = crate::paths::tidy(&self.folder.join(to))
                }
                argv => self.command(argv, depth + 1),
            }
        }
        // A `cd` may have been in a subshell.
        if std::mem::replace(&mut self.folder, start) != self.folder {
            named_files::files(text.as_bytes(), &[&self.folder])
                .into_iter()
                .for_each(|file| self.argument(file, depth + 1));
        }
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let path = env::var_os("PATH").filter(|_| !program.contains(std::path::is_separator));
        let folders = path.map_or_else(|| vec![PathBuf::new()], |path| env::split_paths(&path).collect());
        folders
            .into_iter()
            .map(|folder| self.folder.join(folder).join(program).components().collect::<PathBuf>())
            .find(|it| it.is_file())
    }

    fn name(&mut self, word: &str, depth: usize) {
        if word.is_empty() || word.starts_with('-') || word.len() > LONGEST_PATH || word.contains(['\n', '\0']) {
            return;
        }
        let path: PathBuf = self.folder.join(word).components().collect();
        let is_pattern = |(folder, _): &(PathBuf, String)| match word.contains(['/', '.']) {
            true => !word.contains(' ') && (self.system.is_in_project(folder) || self.system.may_hold_data(folder)),
            false => word == "*" && self.system.may_hold_data(folder),
        };
        match split_glob(&path).filter(is_pattern) {
            Some((folder, glob)) if !path.exists() => {
                let Ok(found) = folder::walk(&folder, &Pattern::new(&glob), false) else { return };
                found.iter().for_each(|found| self.named(folder.join(&found.below)));
                let found = Some(found.into_iter().map(|it| (it.below, it.is_folder)).collect());
                self.events.push(Event::Listed(Listing {
                    folder: folder.as_os_str().into(),
                    pattern: Some(glob),
                    found,
                }));
            }
            _ => {
                // The child may be looking for it.
                let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
                let has_ending = path
                    .extension()
                    .and_then(|end| end.to_str())
                    .is_some_and(|end| end.len() <= 7 && end.starts_with(char::is_alphabetic));
                if is_plain
                    && has_ending
                    && self.system.is_in_project(&path)
                    && !self.system.owns(&path)
                    && !path.exists()
                {
                    self.events.push(Event::Probed(path.as_os_str().into(), false));
                }
                self.argument(path, depth);
            }
        }
    }

    fn argument(&mut self, path: PathBuf, depth: usize) {
        let is_script = path.extension().is_some_and(|end| SCRIPTS.split(' ').any(|it| end.eq_ignore_ascii_case(it)));
        if self.system.is_in_project(&path) && (is_script || is_program(&path)) {
            self.program(path, depth)
        } else {
            self.named(path)
        }
    }

    fn named(&mut self, path: PathBuf) {
        let stamp = Stamp::of(&path);
        if !self.system.owns(&path)
            && stamp
                .is_none_or(|it| it.kind == Kind::File || it.kind == Kind::Folder && self.system.may_hold_data(&path))
        {
            self.events.push(Event::Named(path.as_os_str().into(), stamp, self.now));
        }
    }
}

/// How a file begins.
fn head(path: &Path) -> Vec<u8> {
    let read = || {
        let stamp = Stamp::of(path).filter(|stamp| stamp.kind == Kind::File)?;
        unstale_store::handle::read(path, &Stamp { size: stamp.size.min(256), ..stamp }).ok()
    };
    read().unwrap_or_default()
}

fn is_program(path: &Path) -> bool {
    let head = head(path);
    [&b"#!"[..], b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ\x90"].iter().any(|start| head.starts_with(start))
}

/// The words of a script's `#!` line.
fn interpreter(path: &Path) -> Vec<String> {
    let head = head(path);
    let head = String::from_utf8_lossy(&head);
    let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next());
    line.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}
