//! How the cells of a table get their keys.

use std::collections::{BTreeMap, BTreeSet};

use unstale_store::Value;

use super::Fields;

/// The first text columns that tell the rows apart name them: `resnet.accuracy`, or `resnet` alone if the one other
/// column is called `value`. Without such columns each column is a list, or a plain value if there is one row.
pub fn fields(mut rows: Vec<Fields>) -> Fields {
    let Some(naming) = naming_columns(&rows) else {
        return if rows.len() == 1 { rows.remove(0) } else { columns(rows) };
    };
    let named = rows.into_iter().flat_map(|mut row| {
        let name = row_name(&row, &naming);
        row.retain(|(column, _)| !naming.contains(column));
        let is_alone = row.len() == 1 && row[0].0.eq_ignore_ascii_case("value");
        row.into_iter()
            .map(move |(column, value)| (if is_alone { name.clone() } else { format!("{name}.{column}") }, value))
    });
    named.collect()
}

fn text<'a>(row: &'a Fields, column: &str) -> Option<&'a str> {
    row.iter().find_map(|(name, value)| match value {
        Value::Str(text) if name == column => Some(text.as_str()),
        _ => None,
    })
}

fn row_name(row: &Fields, naming: &[String]) -> String {
    naming.iter().filter_map(|column| text(row, column)).collect::<Vec<_>>().join(".")
}

fn naming_columns(rows: &[Fields]) -> Option<Vec<String>> {
    // In a single row, text that does not come first is a value like any other.
    let columns = rows.first()?.iter().map(|(column, _)| column).take(if rows.len() == 1 { 1 } else { usize::MAX });
    let texts: Vec<String> = columns.filter(|it| rows.iter().all(|row| text(row, it).is_some())).cloned().collect();
    let tells_apart = |naming: &&[String]| {
        let mut seen = BTreeSet::new();
        rows.iter().all(|row| row.len() > naming.len() && seen.insert(row_name(row, naming)))
    };
    (1..=texts.len()).map(|count| &texts[..count]).find(tells_apart).map(<[String]>::to_vec)
}

/// A row that lacks a column gives it `None`, so that the lists stay in step.
fn columns(rows: Vec<Fields>) -> Fields {
    let (count, mut columns) = (rows.len(), BTreeMap::<String, Vec<Value>>::new());
    for (at, row) in rows.into_iter().enumerate() {
        for (name, value) in row {
            columns.entry(name).or_insert_with(|| vec![Value::None; count])[at] = value;
        }
    }
    columns.into_iter().map(|(name, cells)| (name, Value::List(cells))).collect()
}
