//! One file a command. Each has its `Args`, whose doc comment is its help, and a `run`.

mod completions;
mod forget;
mod hash;
mod init;
mod pins;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Forget(forget::Args),
    Pins(pins::Args),
    Hash(hash::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Init(args) => args.run(),
            Self::Forget(args) => args.run(),
            Self::Pins(args) => args.run(),
            Self::Hash(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}
