//! Today's pins. A registry exists only in a running program, so this starts Python and imports the project's.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::lock::Pins;
use crate::{Error, Project, config};

/// `[pins]` in `unstale.toml`. Python objects are named as `module:attribute`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// For each registry, the documents to pin.
    documents: BTreeMap<String, Documents>,
    /// Gates, or functions that return one.
    gates: Vec<String>,
    /// By default, the interpreter that this program was installed beside.
    python: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of file patterns, or \"module:function\"")]
enum Documents {
    Files(Vec<String>),
    /// A mapping from names to documents, or a function that returns one.
    Object(String),
}

impl Settings {
    pub fn pins_nothing(&self) -> bool {
        self.documents.is_empty()
    }
}

#[derive(Deserialize)]
pub struct Live {
    pub pins: Pins,
    /// The tables whose views were updated.
    pub published: Vec<String>,
    /// Why each of the others was not.
    pub failures: Vec<String>,
}

pub fn collect(project: &Project) -> Result<Pins, Error> {
    Ok(ask(project, "collect")?.pins)
}

/// Updates the view of every gate that can be reached.
pub fn publish(project: &Project) -> Result<Live, Error> {
    if project.config.pins.gates.is_empty() {
        return Err(unconfigured(project, "no gates to publish to; under [pins], add gates = [\"module:gate\"]"));
    }
    ask(project, "publish")
}

fn unconfigured(project: &Project, cause: &str) -> Error {
    Error::BadFile { path: project.root().join(config::FILE_NAME), cause: cause.into() }
}

fn ask(project: &Project, action: &str) -> Result<Live, Error> {
    let settings = &project.config.pins;
    if settings.pins_nothing() {
        let cause = "nothing to pin; under [pins.documents], add \"module:registry\" = [\"folder/*.yaml\"]";
        return Err(unconfigured(project, cause));
    }
    let python = interpreter(project);
    let mut command = Command::new(&python);
    command.args(["-m", "unstale.gate._project", action, &serde_json::json!(settings).to_string()]);
    command.current_dir(project.root()).env("UNSTALE_ROOT", project.root()).stderr(Stdio::inherit());
    let output = command.output().map_err(|error| {
        Error::Refused(format!("cannot start {}: {error}; set `python` under [pins]", python.display()))
    })?;
    match serde_json::from_slice::<Result<Live, String>>(&output.stdout) {
        Ok(answer) => answer.map_err(Error::Refused),
        Err(_) => Err(Error::Refused(format!("{} could not load the pins ({})", python.display(), output.status))),
    }
}

fn interpreter(project: &Project) -> PathBuf {
    match &project.config.pins.python {
        Some(path) if path.components().count() > 1 => project.root().join(path),
        Some(name) => name.clone(),
        None => {
            let name = if cfg!(windows) { "python.exe" } else { "python3" };
            let beside = env::current_exe().map(|program| program.with_file_name(name));
            beside.ok().filter(|python| python.exists()).unwrap_or_else(|| name.into())
        }
    }
}
