//! Makes `docs/commands.md` from the argument definitions, and tests that the file is current.

use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
const HEADER: &str = "# Commands

<!-- Generated: UPDATE_DOCS=1 cargo test -p unstale-cli -->

A command exits with 0 on success, 1 when what it checked or ran failed, and 2 when it could not do its job.
Every command takes `--color auto|always|never`; `auto` honours `NO_COLOR`.
";

fn section(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let mut text = format!("\n## {}\n\n{about}\n\n```\n{usage}\n```\n", command.get_bin_name().unwrap());
    let own = command.get_arguments().filter(|it| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help");
    let rows: String = own.map(row).collect();
    if !rows.is_empty() {
        text += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    text + &sections(command)
}

fn sections(command: &Command) -> String {
    command.get_subcommands().filter(|inner| inner.get_name() != "help" && !inner.is_hide_set()).map(section).collect()
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        if !choices.is_empty() {
            help += &format!(": {}", choices.join(", "));
        }
        help.extend(argument.get_default_values().iter().map(|value| format!(" (default `{}`)", value.display())));
    }
    format!("| `{short}{}` | {} |\n", argument.to_string().replace('|', "\\|"), help.replace('|', "\\|"))
}

#[test]
fn the_command_reference_is_current() {
    let mut command = crate::Cli::command();
    command.build();
    let text = HEADER.to_owned() + &sections(&command);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, &text).unwrap();
    }
    let saved = fs::read_to_string(PATH).unwrap_or_default().replace("\r\n", "\n");
    assert!(saved == text, "docs/commands.md is out of date; run `UPDATE_DOCS=1 cargo test -p unstale-cli`");
}
