//! Values from a result file that some other program wrote.

mod json;
mod sheet;
mod table;

pub(crate) use json::with_numbers_quoted;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use unstale_store::record::{Command, FORMAT, Input, Origin, Record, Recorded, Status, Tracking};
use unstale_store::{StoreError, Value, folder};

use crate::command::{escaped, path_argument};
use crate::{Error, Project, secrets};

const LARGEST_MB: u64 = 64;

/// Named values, in the file's order.
type Fields = Vec<(String, Value)>;

/// The record of a result that was declared, not observed: its values, with the file as its one input.
pub fn record(project: &Project, file: &Path, run: &str, prefix: Option<&str>) -> Result<Record, Error> {
    // Hashed first, so that a write between the two leaves the run stale rather than wrongly fresh.
    let hash = folder::content(&project.store.cache, file).map_err(StoreError::io("read", file))?;
    let values = read_values(file)?;
    if values.is_empty() {
        return Err(Error::BadFile { path: file.to_owned(), cause: "holds no values".into() });
    }
    let path = project.paths.portable(file);
    let mut argv = vec!["unstale".into(), "import".into(), path_argument(&path, ""), format!("--run={}", escaped(run))];
    argv.extend(prefix.map(|prefix| format!("--prefix={}", escaped(prefix))));
    let prefix = prefix.map(|prefix| format!("{}.", prefix.trim_end_matches('.'))).unwrap_or_default();
    Ok(Record {
        format: FORMAT,
        run: run.to_owned(),
        status: Status::Complete,
        origin: Origin::Imported,
        command: Some(Command { argv, ..Command::default() }.into()),
        values: values.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)).collect(),
        inputs: vec![Input { path, pattern: None, by: Tracking::Content, hash: Some(hash), declared: true }],
        ..Record::default()
    })
}

/// Reads JSON, JSON Lines or CSV, by extension; a file with none is JSON or JSON Lines.
pub fn read_values(path: &Path) -> Result<BTreeMap<String, Recorded>, Error> {
    read(path).map_err(|cause| Error::BadFile { path: path.to_owned(), cause })
}

fn read(path: &Path) -> Result<BTreeMap<String, Recorded>, String> {
    let parse = match path.extension().map(|end| end.to_string_lossy().to_lowercase()).as_deref() {
        None | Some("json" | "jsonl" | "ndjson") => json::fields,
        Some("csv" | "tsv") => sheet::fields,
        Some(other) => return Err(format!("cannot read .{other} files; save it as .json, .jsonl or .csv")),
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((LARGEST_MB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > LARGEST_MB << 20 {
        return Err(format!("larger than {LARGEST_MB} MB; import a summary, and track this file as an input"));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).ok_or("not UTF-8; save it as UTF-8")?;
    let mut values = BTreeMap::new();
    for (key, value) in parse(text.trim_start_matches('\u{feff}'))? {
        flatten(key, value, &mut values)?;
    }
    Ok(values)
}

fn flatten(key: String, value: Value, into: &mut BTreeMap<String, Recorded>) -> Result<(), String> {
    let mut recorded = match value {
        Value::Dict(pairs) if !pairs.is_empty() => match described(&pairs) {
            Some(recorded) => recorded,
            None => {
                let mut inner = pairs.into_iter();
                return inner.try_for_each(|(name, value)| flatten(format!("{key}.{}", label(&name)), value, into));
            }
        },
        value => value.into(),
    };
    recorded.value = secrets::scrub_value(&key, &recorded.value);
    let key = secrets::scrub_text(&key).into_owned();
    match into.insert(key.clone(), recorded) {
        Some(_) => Err(format!("two values would be named {key:?}; rename one")),
        None => Ok(()),
    }
}

/// `{"value": 0.9, "desc": "..."}`, with any of `desc`, `fmt` and `unit`.
fn described(pairs: &[(Value, Value)]) -> Option<Recorded> {
    let field = |name: &str| pairs.iter().find(|(key, _)| label(key) == name).map(|(_, value)| value);
    let [desc, fmt, unit] = ["desc", "fmt", "unit"].map(|name| field(name).map(label));
    let extras = [&desc, &fmt, &unit].into_iter().flatten().count();
    let value = field("value").filter(|_| extras > 0 && pairs.len() == extras + 1)?;
    Some(Recorded { desc, fmt, unit, ..value.clone().into() })
}

/// A value as part of a key.
fn label(value: &Value) -> String {
    if let Value::Str(text) = value { text.clone() } else { value.to_string() }
}

/// A number as Python or a spreadsheet writes it. Digits with a leading zero are a code, not a number.
fn number(text: &str) -> Option<Value> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().map(Value::Float);
    }
    let sign = if text.starts_with('-') && digits != "0" { "-" } else { "" };
    (digits == "0" || !digits.starts_with('0')).then(|| Value::Int([sign, digits].concat()))
}
