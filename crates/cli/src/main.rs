//! The `unstale` command: parses arguments, calls the engine and prints.

mod commands;
mod error;
mod interrupt;
mod paper;
mod progress;
#[cfg(test)]
mod reference;
mod render;
mod survey;
mod term;

use clap::{ColorChoice, Parser};

/// Tells whether a stored result is still what today's code and data would give
#[derive(Parser)]
#[command(name = "unstale", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 100)]
    color: ColorChoice,
}

fn main() {
    let cli = Cli::parse();
    term::choose_colour(cli.color);
    let exit = cli.command.run().unwrap_or_else(|error| {
        term::error(error);
        error::Exit::CouldNot
    });
    std::process::exit(exit.code())
}
