//! Setting a project up. Every step keeps what is there, and returns the names of the files that it changed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::{Value as Json, json};
use unstale_store::{Store, StoreError, atomic};

use crate::project::real;
use crate::{Error, Project, config};

const CONFIG: &str = r#"# This file marks the project's root. Every setting is optional.

# [freshness]
# ignore = ["src/log.py", "src/train.py::show_progress"]  # code whose changes never count

# [files]
# exclude = ["logs"]  # paths that count only when declared

# [severity]
# env-drift = "error"  # ok, info, warning or error
"#;

const BEGIN: &str = "<!-- unstale:begin -->";
const END: &str = "<!-- unstale:end -->";
const RULES: &str = "
## Stored results

unstale tracks whether this project's results still follow from its code and data.

- Before editing, `unstale uses PATH[::UNIT]` tells which results an edit there makes stale, and how long they took.
- After editing, run `unstale check`. If it fails, `unstale why RUN` gives the cause and `unstale rerun RUN` redoes it.
- Whether a change leaves a result the same is for a person to judge. Run `unstale accept` only with their approval.
- Never edit `.unstale/`, forget a run or loosen `unstale.toml` to make the check pass.
";

const SETTINGS: &str = ".claude/settings.json";
/// The second also covers `uv run unstale accept` and `.venv/bin/unstale accept`.
const ASK: [&str; 3] = ["Bash(unstale accept:*)", "Bash(*unstale *accept*)", "Edit(**/.unstale/**)"];

/// `folder`; else the project that is already in use here; else the working folder.
pub fn root(folder: Option<&Path>) -> Result<PathBuf, Error> {
    let found = Project::find_root(None);
    let named = env::var_os("UNSTALE_ROOT").is_some();
    let in_use = named || [config::FILE_NAME, ".unstale/runs"].iter().any(|name| found.join(name).exists());
    let root = folder.unwrap_or(if in_use { &found } else { Path::new(".") });
    fs::create_dir_all(root).map_err(StoreError::io("make", root))?;
    Ok(real(root))
}

pub fn project(root: &Path) -> Result<Vec<String>, Error> {
    let path = root.join(config::FILE_NAME);
    config::Config::load(&path)?;
    let _lock = Store::new(root).lock()?;
    if path.exists() {
        return Ok(Vec::new());
    }
    atomic::write(&path, CONFIG.as_bytes()).map_err(StoreError::io("write", &path))?;
    Ok(vec![config::FILE_NAME.into()])
}

/// Rules for coding agents, and a Claude Code permission rule that leaves accepting to a person.
pub fn agents(root: &Path) -> Result<Vec<String>, Error> {
    let steps = [(SETTINGS, with_permissions as Edit), ("AGENTS.md", with_rules), ("CLAUDE.md", with_rules)];
    let mut written = Vec::new();
    for (name, edit) in steps {
        if update(&root.join(name), edit)? {
            written.push(name.to_owned());
        }
    }
    Ok(written)
}

/// The new text for the old, or why there can be none.
type Edit = fn(&str) -> Result<String, String>;

fn update(path: &Path, edit: Edit) -> Result<bool, Error> {
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(StoreError::io("read", path))?,
    };
    let new = edit(&old).map_err(|cause| Error::BadFile { path: path.to_owned(), cause })?;
    if new != old {
        // One of these files is often a link to another.
        atomic::write(&real(path), new.as_bytes()).map_err(StoreError::io("write", path))?;
    }
    Ok(new != old)
}

fn with_rules(text: &str) -> Result<String, String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let block = [BEGIN, RULES, END].concat().replace('\n', newline);
    match text.split_once(BEGIN).map(|(before, rest)| (before, rest.split_once(END))) {
        Some((before, Some((_, after)))) => Ok([before, &block, after].concat()),
        Some((_, None)) => Err(format!("{BEGIN} has no {END} after it; add one, or delete the block")),
        None if text.trim().is_empty() => Ok(block + newline),
        None => Ok([text.trim_end(), newline, newline, &block, newline].concat()),
    }
}

fn with_permissions(text: &str) -> Result<String, String> {
    let body = Some(text.trim_start_matches('\u{feff}').trim()).filter(|body| !body.is_empty()).unwrap_or("{}");
    let mut settings: Json = body.parse().map_err(|error| format!("not valid JSON ({error}); mend it first"))?;
    let ask = (settings.as_object_mut())
        .and_then(|settings| settings.entry("permissions").or_insert(json!({})).as_object_mut())
        .and_then(|permissions| permissions.entry("ask").or_insert(json!([])).as_array_mut())
        .ok_or("permissions.ask is not a list; mend it first")?;
    let missing: Vec<Json> = ASK.into_iter().map(Json::from).filter(|rule| !ask.contains(rule)).collect();
    if missing.is_empty() {
        return Ok(text.to_owned());
    }
    ask.extend(missing);
    Ok(format!("{settings:#}\n"))
}
