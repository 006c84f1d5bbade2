//! One file a command. Each has its `Args`, whose doc comment is its help, and a `run`.

mod accept;
mod build;
mod check;
mod completions;
mod diff;
mod forget;
mod graph;
mod hash;
mod import;
mod init;
mod ls;
mod pins;
mod report;
mod rerun;
mod resolve;
mod run;
mod status;
mod trace;
mod uses;
mod why;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Run(run::Args),
    Import(import::Args),
    Status(status::Args),
    Check(check::Args),
    Why(why::Args),
    Trace(trace::Args),
    Uses(uses::Args),
    Ls(ls::Args),
    Accept(accept::Args),
    Rerun(rerun::Args),
    Build(build::Args),
    Diff(diff::Args),
    Resolve(resolve::Args),
    Report(report::Args),
    Graph(graph::Args),
    Forget(forget::Args),
    Pins(pins::Args),
    Hash(hash::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Init(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Trace(args) => args.run(),
            Self::Uses(args) => args.run(),
            Self::Ls(args) => args.run(),
            Self::Accept(args) => args.run(),
            Self::Rerun(args) => args.run(),
            Self::Build(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Resolve(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Graph(args) => args.run(),
            Self::Forget(args) => args.run(),
            Self::Pins(args) => args.run(),
            Self::Hash(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}
