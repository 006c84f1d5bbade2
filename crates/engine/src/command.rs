//! A record's command made runnable again: as a line for a POSIX shell, or as a process to start.
//!
//! In a recorded argument `${NAME}` stands for a variable, and `${$}` for a dollar sign before a literal brace.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use unstale_store::record::{Command, Origin, Record};

use crate::paths::{self, Paths};
use crate::secrets::is_variable_name;

pub(crate) const ROOT: &str = "UNSTALE_ROOT";
pub(crate) const HOME: &str = "HOME";

pub(crate) fn escaped(literal: &str) -> String {
    literal.replace("${", "${$}{")
}

enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
}

fn parts(mut argument: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = argument.split_once("${") {
        parts.push(Part::Text(before));
        let (part, rest) = match rest.split_once('}') {
            Some(("$", rest)) => (Part::Text("$"), rest),
            Some((name, rest)) if is_variable_name(name) => (Part::Variable(name), rest),
            _ => (Part::Text("${"), rest),
        };
        parts.push(part);
        argument = rest;
    }
    parts.push(Part::Text(argument));
    parts
}

/// What repeats a run, in the recorded form: wrapped in `unstale run` if that is how it was made.
pub fn recipe(record: &Record) -> Option<Command> {
    let mut command = record.command.as_deref().cloned().filter(|command| !command.argv.is_empty());
    let run = escaped(&record.run);
    match record.origin {
        Origin::Python | Origin::Imported => {}
        Origin::Command => {
            let command = command.as_mut()?;
            let mut wrapper = vec!["unstale".into(), "run".into(), run];
            wrapper.extend(declarations(record, &command.folder));
            wrapper.push("--".into());
            command.argv.splice(..0, wrapper);
        }
    }
    command
}

fn declarations(record: &Record, folder: &str) -> Vec<String> {
    let inputs = record.inputs.iter().filter(|input| input.declared).map(|input| ("--input", &input.path));
    let outs = record.outputs.iter().filter(|output| output.declared).map(|output| ("--out", &output.path));
    inputs.chain(outs).flat_map(|(option, path)| [option.to_owned(), path_argument(path, folder)]).collect()
}

/// A portable path as an argument of a command that runs in `folder`.
pub(crate) fn path_argument(portable: &str, folder: &str) -> String {
    let plain = |path: &str| escaped(&paths::unescape(path).to_string_lossy());
    let below = if matches!(folder, "" | ".") { Some(portable) } else { portable.strip_prefix(&format!("{folder}/")) };
    match (portable.strip_prefix("~/"), below) {
        (Some(below), _) => format!("${{{HOME}}}/{}", plain(below)),
        _ if paths::unescape(portable).has_root() => plain(portable),
        (_, Some(below)) if below.starts_with('-') => format!("./{}", plain(below)),
        (_, Some(below)) => plain(below),
        _ => format!("${{{ROOT}}}/{}", plain(portable)),
    }
}

/// The line that repeats a run, to be pasted in the project's root.
pub fn shell_line(record: &Record) -> Option<String> {
    recipe(record).as_ref().map(line)
}

pub fn line(command: &Command) -> String {
    let moves = !matches!(command.folder.as_str(), "" | ".");
    let word = |argument: &str| shell_word(argument, if moves { "OLDPWD" } else { "PWD" });
    let set = command.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let mut words = Vec::new();
    if set.clone().any(|(name, _)| !is_variable_name(name)) || command.argv.first().is_some_and(|it| it.contains('=')) {
        words.push("env".into());
    }
    words.extend(set.map(|(name, value)| format!("{}={}", quote(name), word(value))));
    words.extend(command.argv.iter().map(|argument| word(argument)));
    for (sign, file) in [("<", &command.stdin), (">", &command.stdout)] {
        words.extend(file.iter().map(|file| format!("{sign} {}", word(&path_argument(file, &command.folder)))));
    }
    let line = words.join(" ");
    if moves { format!("(cd {} && {line})", word(&path_argument(&command.folder, ""))) } else { line }
}

fn shell_word(argument: &str, root: &str) -> String {
    let quoted = parts(argument).into_iter().map(|part| match part {
        Part::Text("") => String::new(),
        Part::Text(text) => quote(text),
        Part::Variable(name) => format!("\"${}\"", if name == ROOT { root } else { name }),
    });
    if argument.is_empty() { quote("") } else { quoted.collect() }
}

/// `text` as one word of a shell command, on one line.
pub fn quote(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-+./:,@%=".contains(c);
    if text.chars().all(plain) && !text.is_empty() && !text.starts_with('=') {
        return text.to_owned();
    }
    if !text.contains(char::is_control) {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    let escape = |c: char| match c {
        '\n' => r"\n".to_owned(),
        '\'' | '\\' => format!("\\{c}"),
        _ if c.is_control() => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
        _ => c.to_string(),
    };
    format!("$'{}'", text.chars().map(escape).collect::<String>())
}

/// A process to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub argv: Vec<OsString>,
    pub folder: PathBuf,
    /// Changes to the environment. `None` removes a variable.
    pub env: BTreeMap<String, Option<OsString>>,
}

/// Fills in the folders, and the values of `command.secrets` from `secrets`.
pub fn expand(command: &Command, paths: &Paths, secrets: &BTreeMap<String, OsString>) -> Invocation {
    let fill = |argument: &String| {
        let filled = parts(argument).into_iter().map(|part| match part {
            Part::Text(text) => text.into(),
            Part::Variable(ROOT) => paths.root().into(),
            Part::Variable(HOME) => paths.home().map(OsString::from).unwrap_or_default(),
            Part::Variable(name) => secrets.get(name).cloned().unwrap_or_default(),
        });
        filled.collect::<OsString>()
    };
    let recorded = command.env.iter().map(|(name, value)| (name.clone(), value.as_ref().map(fill)));
    let secret = command.secrets.iter().map(|name| (name.clone(), secrets.get(name).cloned()));
    Invocation {
        argv: command.argv.iter().map(fill).collect(),
        folder: paths.resolve(if command.folder.is_empty() { "." } else { &command.folder }),
        env: recorded.chain(secret).collect(),
    }
}

impl Invocation {
    /// Goes through a shell if the command has redirections, so that it opens the files wherever it is started.
    pub fn redirected(mut self, command: &Command, paths: &Paths) -> Self {
        for (sign, file) in [("<", &command.stdin), (">", &command.stdout)] {
            if let Some(file) = file {
                let shell =
                    ["sh".into(), "-c".into(), format!("exec \"$@\" {sign} \"$0\"").into(), paths.resolve(file).into()];
                self.argv.splice(..0, shell);
            }
        }
        self
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_line_and_an_expansion_give_the_same_arguments() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("a b")).unwrap();
        let (paths, inside) = (Paths::new(root.clone()), format!("--in={}/x", root.display()));
        let argv = ["printf", "[%s]", "it's", "", "${x} $y `z` *", "two\nlines\x1b'", "~", "--token", "s 3", &inside];
        let argv = argv.map(str::to_owned);
        let command = crate::secrets::command(&argv, "a b".into(), &BTreeMap::new(), &paths);
        let name = command.secrets.first().unwrap().clone();
        let mut shell = std::process::Command::new("bash");
        let pasted = shell.args(["-c", &line(&command)]).current_dir(&root).env(&name, "s 3").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&pasted.stdout), format!("[{}]", argv[2..].join("][")));
        assert_eq!(expand(&command, &paths, &[(name, "s 3".into())].into()).argv, argv.map(OsString::from));
    }
}
