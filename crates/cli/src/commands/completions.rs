use clap::CommandFactory;
use clap_complete::Shell;

use crate::error::{Exit, Result};
use crate::term;

/// Print a completion script for a shell
///
/// For bash, add `source <(unstale completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "unstale", &mut script);
        term::raw(&script)?;
        Ok(Exit::Passed)
    }
}
