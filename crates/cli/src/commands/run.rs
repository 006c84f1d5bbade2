use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use clap::builder::NonEmptyStringValueParser;
use unstale_engine::Project;
use unstale_engine::recording::{self, Declared};

use crate::error::{Exit, Result};
use crate::term;

/// Run any command and record it
///
/// A Python script or module gets full tracking with no change to its code. Another program hands values back by
/// writing JSON to the file named in UNSTALE_VALUES. Exits as the command did, or with 2 if it succeeded and could not
/// be recorded.
#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
    /// Code that the command depends on; may be repeated
    #[arg(long, value_name = "PATH")]
    dep: Vec<PathBuf>,
    /// A file or folder that it reads; may be repeated
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// A file or folder that it writes; may be repeated
    #[arg(long, value_name = "PATH")]
    out: Vec<PathBuf>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result {
        let declared = Declared { deps: self.dep, inputs: self.input, outs: self.out };
        let wrapped = recording::wrap(&Project::find()?, &self.id, &declared, &self.command)?;
        wrapped.notices.iter().for_each(term::notice);
        Ok(if wrapped.status.success() && !wrapped.stored { Exit::CouldNot } else { Exit::Code(code(wrapped.status)) })
    }
}

/// A command that was interrupted interrupts us too, so that a shell loop around us stops.
fn code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        if signal == signal_hook::consts::SIGINT {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
