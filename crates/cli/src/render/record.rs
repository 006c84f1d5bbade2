//! All that a record says of where a result came from.

use std::collections::BTreeMap;

use unstale_engine::config::Patterns;
use unstale_engine::store::record::{Code, Input, Origin, Record, Recorded, Tracking};
use unstale_engine::{command, paths};

use super::{brief, duration, some_of};
use crate::term::{BOLD, DIM, PLAIN, Page};

/// Each row is a name and a remark on it.
fn section(page: &mut Page, title: &str, rows: impl Iterator<Item = (String, String)>) {
    for (at, (name, remark)) in rows.enumerate() {
        if at == 0 {
            page.add(BOLD, format_args!("  {title}")).end();
        }
        page.add(PLAIN, format_args!("    {name}"));
        if !remark.is_empty() {
            page.add(DIM, format_args!("  {remark}"));
        }
        page.end();
    }
}

/// `accuracy = 0.9 %`, and its description.
pub fn value(key: &str, recorded: &Recorded) -> (String, String) {
    let unit = recorded.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
    (format!("{key} = {}{unit}", brief(&recorded.value)), recorded.desc.clone().unwrap_or_default())
}

/// `key` narrows the values to one.
pub fn provenance(page: &mut Page, record: &Record, key: Option<&str>, ignore: &Patterns) {
    let (meta, plain) = (&record.meta, |name: String| (name, String::new()));
    let commit = meta.commit.as_ref().map(|id| format!(", at commit {id:.10}")).unwrap_or_default();
    page.line(format_args!("  recorded {}, in {}{commit}", meta.at, duration(meta.seconds)));
    if record.origin == Origin::Imported {
        page.line("  declared, not observed: unstale did not see the code that made it");
    }
    section(page, "command", command::shell_line(record).into_iter().map(plain));
    let values = record.values.iter().filter(|(name, _)| key.is_none_or(|key| key == *name));
    section(page, "values", values.map(|(key, recorded)| value(key, recorded)));
    section(page, "parameters", record.params.iter().map(|(name, value)| plain(format!("{name} = {}", brief(value)))));
    section(page, "code", tracking(&record.code, ignore).into_iter().map(|(path, how)| (path.to_owned(), how)));
    section(page, "inputs", record.inputs.iter().map(input));
    section(page, "values read", record.reads.iter().map(|(key, read)| (key.clone(), format!("from {}", read.run))));
    let outputs = record.outputs.iter();
    let artifact = |declared| String::from(if declared { "artifact" } else { "" });
    section(page, "outputs", outputs.map(|it| (narrowed(&it.path, &it.pattern), artifact(it.declared))));
    let python =
        record.python.iter().flat_map(|it| [("python", &it.version)].into_iter().chain(packages(&it.packages)));
    section(page, "environment", python.map(|(name, version)| (name.to_owned(), version.clone())));
    section(page, "not observed", record.notes.iter().cloned().map(plain));
}

fn packages(versions: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &String)> {
    versions.iter().map(|(name, version)| (name.as_str(), version))
}

/// How each source file was tracked.
pub fn tracking<'a>(code: &'a Code, ignore: &Patterns) -> BTreeMap<&'a str, String> {
    let files = code.files.iter().map(|(path, file)| {
        let units: Vec<&String> = file.ran.keys().collect();
        let mut how = match code.whole_files.get(path).or(code.whole_run.first()) {
            _ if ignore.matches(path) => return (path.as_str(), "ignored by unstale.toml".into()),
            Some(reason) => format!("tracked whole -- {reason}"),
            None if units.is_empty() => "tracked by function".into(),
            None => format!("tracked by function: {}", some_of(&units)),
        };
        let ignored: Vec<_> = units.into_iter().filter(|unit| ignore.matches(&format!("{path}::{unit}"))).collect();
        if !ignored.is_empty() {
            how += &format!("; ignored by unstale.toml: {}", some_of(&ignored));
        }
        (path.as_str(), how)
    });
    files.collect()
}

fn narrowed(path: &str, pattern: &Option<String>) -> String {
    pattern.as_ref().map_or_else(|| path.to_owned(), |pattern| paths::join(path, pattern))
}

fn input(input: &Input) -> (String, String) {
    let how = match input.by {
        _ if input.hash.is_none() => "looked for and missing",
        Tracking::Content => "by content",
        Tracking::Stat => "by size and modification time",
        Tracking::Names => "by the names in it",
        Tracking::Presence => "by whether it exists",
        Tracking::ModifiedOrder | Tracking::ChangedOrder => "by their order of age",
        Tracking::Permissions => "by its permissions",
        Tracking::Link => "by where it leads",
    };
    (narrowed(&input.path, &input.pattern), format!("{how}{}", if input.declared { ", declared" } else { "" }))
}
