//! What can be told of a child process from its command line: the files that it names, and whether it is Python.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use unstale_store::folder::{self, Pattern};
use unstale_store::stamp::{self, Kind, Stamp};
use unstale_trace::{Event, Listing, Spawn};

use super::system::System;
use super::watch::split_glob;

const LARGEST_SCRIPT: u64 = 256 << 10;
const DEEPEST_SCRIPT: usize = 4;

pub fn examine(argv: &[String], folder: &Path, system: &System) -> Vec<Event> {
    let mut examiner = Examiner { folder, system, events: Vec::new(), now: stamp::now() };
    examiner.command(argv, 0);
    examiner.events
}

struct Examiner<'a> {
    folder: &'a Path,
    system: &'a System,
    events: Vec<Event>,
    now: i64,
}

fn is_python(word: &str) -> bool {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).trim_end_matches(".exe");
    ["python", "pypy"]
        .iter()
        .filter_map(|start| name.strip_prefix(start))
        .any(|rest| rest.chars().all(|c| "0123456789.tw".contains(c)))
}

fn is_shell(word: &str) -> bool {
    ["sh", "bash", "dash", "zsh", "ksh", "cmd.exe"].contains(&word.rsplit(['/', '\\']).next().unwrap_or(word))
}

impl Examiner<'_> {
    fn command(&mut self, argv: &[String], depth: usize) {
        let Some(first) = argv.first() else { return };
        let program = self.find(first);
        let text = program.as_deref().and_then(script_text).unwrap_or_default();
        let interpreter: Vec<&str> =
            text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default().split(' ').collect();
        let own_program = program.filter(|program| self.system.is_in_project(program) && !self.system.owns(program));
        let python = argv.iter().position(|word| is_python(word));

        if let Some(at) = python.filter(|&at| at + 1 < argv.len() && !["-V", "--version"].contains(&&*argv[at + 1])) {
            self.python(&argv[at + 1..], depth == 0 && at == 0);
        } else if own_program.is_some() && interpreter.iter().any(|word| is_python(word)) {
            self.events
                .push(Event::Spawned(Spawn { arguments: Vec::new(), scripts: own_program.iter().cloned().collect() }));
        }
        // A Python child tells for itself what it reads.
        let arguments = argv.iter().skip(1).take(python.map_or(usize::MAX, |at| at.saturating_sub(1)));
        for word in arguments.clone() {
            self.name(word.split_once('=').map_or(word, |(_, value)| value));
        }
        own_program.iter().for_each(|program| self.named(program.clone()));

        if own_program.is_some() && interpreter.iter().any(|word| is_shell(word)) {
            self.script(&text, depth);
        }
        if is_shell(first) || ["source", "."].contains(&&**first) {
            let inline = argv.iter().any(|word| word.starts_with('-') && word.ends_with('c') || word == "/c");
            for word in arguments.filter(|word| !word.starts_with('-')).take(1) {
                self.script(
                    &if inline { word.clone() } else { script_text(&self.folder.join(word)).unwrap_or_default() },
                    depth,
                );
            }
        }
    }

    /// `exact` if these are the very arguments that the child gets.
    fn python(&mut self, arguments: &[String], exact: bool) {
        let script =
            arguments.iter().find(|word| !word.starts_with('-')).filter(|word| self.folder.join(word).is_file());
        let expected = if exact { arguments.to_vec() } else { script.cloned().into_iter().collect() };
        self.events.push(Event::Spawned(Spawn {
            arguments: expected,
            scripts: script.map(|it| self.folder.join(it)).into_iter().collect(),
        }));
    }

    /// Not a shell's parse: only enough to find the words that are paths or programs.
    fn script(&mut self, text: &str, depth: usize) {
        let lines = text.lines().filter(|line| depth < DEEPEST_SCRIPT && !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '|', '&', '(', ')', '`'])) {
            let words =
                shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(str::to_owned).collect());
            let words = words.iter().flat_map(|word| word.split(['<', '>'])).filter(|word| !word.is_empty());
            let is_prelude =
                |word: &&str| word.contains('=') || ["do", "then", "else", "if", "exec", "time"].contains(word);
            self.command(&words.skip_while(is_prelude).map(str::to_owned).collect::<Vec<_>>(), depth + 1);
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

    fn name(&mut self, word: &str) {
        if word.is_empty() || word.starts_with('-') || word.len() > 1024 || word.contains(['\n', '\0']) {
            return;
        }
        let path: PathBuf = self.folder.join(word).components().collect();
        match split_glob(&path)
            .filter(|(folder, _)| self.system.is_in_project(folder) && word.contains(['/', '.']) && !word.contains(' '))
        {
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
            _ => self.named(path),
        }
    }

    fn named(&mut self, path: PathBuf) {
        let stamp = Stamp::of(&path);
        let is_data_folder =
            || self.system.is_in_project(&path) && path.file_name().is_some() && !self.folder.starts_with(&path);
        if !self.system.owns(&path)
            && stamp.is_none_or(|it| it.kind == Kind::File || it.kind == Kind::Folder && is_data_folder())
        {
            self.events.push(Event::Named(path.as_os_str().into(), stamp, self.now));
        }
    }
}

fn script_text(path: &Path) -> Option<String> {
    Stamp::of(path).filter(|stamp| stamp.kind == Kind::File && stamp.size <= LARGEST_SCRIPT)?;
    let mut text = String::new();
    File::open(path).ok()?.read_to_string(&mut text).ok().map(|_| text)
}
