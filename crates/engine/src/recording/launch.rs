//! How a process was started, and the command that repeats it.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use unstale_store::record::Command;

use super::redirections::Redirections;
use super::{notebook, ranks};
use crate::{Project, secrets};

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
