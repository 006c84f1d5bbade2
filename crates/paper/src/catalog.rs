//! From a cited key and format to what is printed.

use std::cell::Cell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use unstale_engine::store::record::{Recorded, ValueKind};
use unstale_engine::store::{Stored, Value};
use unstale_engine::suggest;

use crate::Problem;
use crate::format::{BadFormat, Format, Formats, Printed, element};

/// Each suggestion compares with every key, so only the first unknown keys get one.
const MOST_COMPARISONS: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    Value(Printed),
    Table { columns: Vec<Printed>, rows: Vec<Vec<Printed>> },
    Claim { holds: bool },
}

#[derive(Clone, Copy)]
pub struct Owned<'a> {
    pub run: &'a str,
    pub key: &'a str,
    pub recorded: &'a Recorded,
}

pub struct Catalog<'a> {
    by_key: FxHashMap<&'a str, Vec<Owned<'a>>>,
    longest_key: usize,
    comparisons: Cell<usize>,
}

/// A part of a recorded value.
struct Part {
    value: Value,
    /// The column or dictionary key that it stands under.
    name: String,
    /// The size of a sample takes neither its format nor its unit.
    is_count: bool,
}

impl<'a> Catalog<'a> {
    pub fn new(records: &'a [Stored]) -> Self {
        let mut by_key: FxHashMap<&str, Vec<Owned>> = FxHashMap::default();
        for owned in every_value(records) {
            by_key.entry(owned.key).or_default().push(owned);
        }
        let longest_key = by_key.keys().map(|key| key.len()).max().unwrap_or(0);
        Self { by_key, longest_key, comparisons: Cell::new(0) }
    }

    pub fn show(&self, key: &str, format: &str) -> Result<(Owned<'a>, Shown), Problem> {
        let unprintable = |cause: String| Problem::Unprintable { key: key.to_owned(), cause };
        let (owned, path) = self.find(key)?;
        let recorded = owned.recorded;
        let cited: Formats = format.parse().map_err(|bad: BadFormat| unprintable(bad.to_string()))?;
        let own = match recorded.fmt.as_deref().unwrap_or_default().parse() {
            Err(bad) if format.is_empty() => return Err(unprintable(format!("its recorded fmt {bad}"))),
            own => own.unwrap_or_default(),
        };
        let shown = match (recorded.kind, path) {
            (ValueKind::Claim, None) => Shown::Claim { holds: holds(recorded) },
            (ValueKind::Table, None) => table(&recorded.value, &cited, &own).map_err(unprintable)?,
            _ => {
                let part = part(recorded, path).ok_or_else(|| self.unknown(key, Some(owned)))?;
                if let Some((column, _)) = cited.named.first() {
                    return Err(unprintable(format!("it is not a table, so it has no column {column:?}")));
                }
                let own = if part.is_count { Format::default() } else { own.named(&part.name).unwrap_or(own.all) };
                let unit = recorded.unit.as_deref().filter(|_| !part.is_count);
                let printed = Printed::new(&part.value, cited.all.over(own), unit);
                Shown::Value(printed.ok_or_else(|| unprintable(format!("it has parts; cite one, as in {key}.NAME")))?)
            }
        };
        Ok((owned, shown))
    }

    /// The longest recorded key that `cited` starts with, and the path after it. `RUN:` before it picks one run.
    pub fn find<'k>(&self, cited: &'k str) -> Result<(Owned<'a>, Option<&'k str>), Problem> {
        let qualified = cited.match_indices(':').take(16).map(|(at, _)| (Some(&cited[..at]), &cited[at + 1..]));
        for (run, key) in [(None, cited)].into_iter().chain(qualified) {
            let splits = key.rmatch_indices('.').map(|(at, _)| (&key[..at], Some(&key[at + 1..])));
            for (key, path) in [(key, None)].into_iter().chain(splits).filter(|(key, _)| key.len() <= self.longest_key)
            {
                let all = self.by_key.get(key).into_iter().flatten();
                let mut owners = all.filter(|owned| run.is_none_or(|run| run == owned.run));
                match (owners.next(), owners.next()) {
                    (Some(&owned), None) => return Ok((owned, path)),
                    (Some(Owned { run: one, .. }), Some(Owned { run: other, .. })) => {
                        let cause = format!("runs {one} and {other} both record it; cite {one}:{cited} or forget one");
                        return Err(Problem::Unprintable { key: cited.to_owned(), cause });
                    }
                    _ => {}
                }
            }
        }
        Err(self.unknown(cited, None))
    }

    fn unknown(&self, key: &str, near: Option<Owned>) -> Problem {
        let mut suggestion = None;
        if self.comparisons.get() < MOST_COMPARISONS && key.len() < 256 {
            let mut parts = Vec::new();
            near.inspect(|owned| each_part(*owned, &mut |name, _| parts.push(name.to_owned())));
            self.comparisons.set(self.comparisons.get() + self.by_key.len() + parts.len());
            let mut known: Vec<&str> = self.by_key.keys().copied().chain(parts.iter().map(String::as_str)).collect();
            known.sort_unstable();
            suggestion = suggest::nearest(key, known.into_iter().filter(|known| *known != key)).0;
        }
        Problem::UnknownKey { key: key.to_owned(), suggestion }
    }
}

pub fn every_value(records: &[Stored]) -> impl Iterator<Item = Owned<'_>> {
    records.iter().flat_map(|Stored { record, .. }| {
        record.values.iter().map(|(key, recorded)| Owned { run: &record.run, key, recorded })
    })
}

pub fn holds(claim: &Recorded) -> bool {
    matches!(claim.value.plain(), Value::Bool(true))
}

/// How a dictionary key or a row's label is spelt in a key.
fn label(value: &Value) -> String {
    if let Value::Str(text) = value.plain() { text.clone() } else { value.to_string() }
}

/// A table is a list of rows, each a dictionary with the same keys in the same order.
fn rows(table: &Value) -> Vec<&[(Value, Value)]> {
    let Value::List(rows) = table else { return Vec::new() };
    rows.iter().filter_map(|row| if let Value::Dict(cells) = row { Some(&cells[..]) } else { None }).collect()
}

fn table(value: &Value, cited: &Formats, own: &Formats) -> Result<Shown, String> {
    let rows = rows(value);
    let names: Vec<String> = rows.first().into_iter().flat_map(|row| row.iter()).map(|(name, _)| label(name)).collect();
    if let Some((column, _)) = cited.named.iter().find(|(column, _)| !names.contains(column)) {
        return Err(format!(
            "it has no column {column:?}{}",
            suggest::nearest(column, names.iter().map(String::as_str))
        ));
    }
    // The first column holds labels, which only a format of their own changes.
    let pick = |formats: &Formats, at: usize| {
        formats.named(&names[at]).or((at > 0).then_some(formats.all)).unwrap_or_default()
    };
    let formats: Vec<Format> = (0..names.len()).map(|at| pick(cited, at).over(pick(own, at))).collect();
    let print = |row: &&[(Value, Value)]| -> Option<Vec<Printed>> {
        row.iter().zip(&formats).map(|((_, cell), format)| Printed::new(cell, *format, None)).collect()
    };
    let rows = rows.iter().map(print).collect::<Option<_>>().ok_or("one of its cells is a dictionary")?;
    let columns = names.into_iter().filter_map(|name| Printed::new(&Value::Str(name), Format::default(), None));
    Ok(Shown::Table { columns: columns.collect(), rows })
}

/// What is left of `path` after its first step `name`, which may itself hold dots.
fn after<'p>(path: &'p str, name: &str) -> Option<Option<&'p str>> {
    let rest = path.strip_prefix(name)?;
    if rest.is_empty() { Some(None) } else { rest.strip_prefix('.').map(Some) }
}

fn part(recorded: &Recorded, path: Option<&str>) -> Option<Part> {
    match path {
        Some(path) if recorded.kind == ValueKind::Table => {
            let mut cells = rows(&recorded.value).into_iter().filter_map(|row| cell(row, path));
            cells.next().filter(|_| cells.next().is_none())
        }
        _ => descend(&recorded.value, "", path),
    }
}

/// `path` is the labels in one or more leading columns, then a column's name.
fn cell(row: &[(Value, Value)], mut path: &str) -> Option<Part> {
    for (_, value) in row {
        path = after(path, &label(value))??;
        if let Some(part) = member(row, path) {
            return Some(part);
        }
    }
    None
}

fn member(pairs: &[(Value, Value)], path: &str) -> Option<Part> {
    let steps = pairs.iter().filter_map(|(name, value)| {
        let name = label(name);
        Some((name.len(), descend(value, &name, after(path, &name)?)?))
    });
    steps.max_by_key(|(length, _)| *length).map(|(_, part)| part)
}

fn descend(value: &Value, name: &str, path: Option<&str>) -> Option<Part> {
    let found = |value: Value| Some(Part { value, name: name.to_owned(), is_count: path == Some("n") });
    let Some(path) = path else { return found(value.clone()) };
    match (value.plain(), path) {
        (Value::Stat(stat), "mean") => found(Value::Float(stat.mean)),
        (Value::Stat(stat), "std") => found(Value::Float(stat.std)),
        (Value::Stat(stat), "ci95") => found(Value::Float(stat.ci95())),
        (Value::Stat(stat), "n") => found(Value::Int(stat.n.to_string())),
        (Value::Dict(pairs), _) => member(pairs, path),
        (Value::List(items) | Value::Tuple(items), _) => {
            let (index, rest) = path.split_once('.').map_or((path, None), |(index, rest)| (index, Some(rest)));
            descend(&element(value, items.get(index.parse::<usize>().ok()?)?), name, rest)
        }
        _ => None,
    }
}

/// Visits the single values in a recorded one, each with the key that cites it. Lists are series, and are left out.
pub fn each_part(owned: Owned, visit: &mut dyn FnMut(&str, &Value)) {
    fn walk(key: &str, value: &Value, visit: &mut dyn FnMut(&str, &Value)) {
        match value.plain() {
            Value::Dict(pairs) => {
                pairs.iter().for_each(|(name, value)| walk(&format!("{key}.{}", label(name)), value, visit))
            }
            Value::Stat(_) => {
                let parts = ["mean", "std", "n", "ci95"].map(|name| Some((name, descend(value, "", Some(name))?)));
                parts.iter().flatten().for_each(|(name, part)| visit(&format!("{key}.{name}"), &part.value));
            }
            _ => visit(key, value),
        }
    }
    if owned.recorded.kind != ValueKind::Table {
        return walk(owned.key, &owned.recorded.value, visit);
    }
    let rows = rows(&owned.recorded.value);
    let name = |row: &[(Value, Value)], width| Vec::from_iter(row.iter().take(width).map(|it| label(&it.1))).join(".");
    let tells_apart = |&width: &usize| BTreeSet::from_iter(rows.iter().map(|row| name(row, width))).len() == rows.len();
    let Some(width) = (1..rows.first().map_or(0, |row| row.len())).find(tells_apart) else { return };
    for row in &rows {
        for (column, value) in row.iter().skip(width) {
            walk(&format!("{}.{}.{}", owned.key, name(row, width), label(column)), value, visit);
        }
    }
}

impl Shown {
    /// As plain text, one line for each row.
    pub fn lines(&self) -> Vec<String> {
        let row = |cells: &Vec<Printed>| cells.iter().map(Printed::to_string).collect::<Vec<_>>().join(" | ");
        match self {
            Self::Value(printed) => vec![printed.to_string()],
            Self::Table { rows, .. } => rows.iter().map(row).collect(),
            Self::Claim { holds } => vec![if *holds { "holds" } else { "does not hold" }.into()],
        }
    }
}
