//! How the cells of a table get their keys.

use std::collections::{BTreeMap, BTreeSet};

use unstale_store::Value;

use super::{Fields, label};

/// Leading text columns that tell the rows apart name them: `resnet.accuracy`, or `resnet` alone if the one other
/// column is called `value`. Without such columns each column is a list, or a plain value if there is one row.
pub fn fields(mut rows: Vec<Fields>) -> Fields {
    let Some(naming) = naming_columns(&rows) else {
        return if rows.len() == 1 { rows.remove(0) } else { columns(rows) };
    };
    let named = rows.into_iter().flat_map(|mut row| {
        let cells = row.split_off(naming);
        let (name, alone) = (row_name(&row), cells.len() == 1);
        cells.into_iter().map(move |(column, value)| {
            (
                if alone && column.eq_ignore_ascii_case("value") { name.clone() } else { format!("{name}.{column}") },
                value,
            )
        })
    });
    named.collect()
}

fn row_name(cells: &[(String, Value)]) -> String {
    cells.iter().map(|(_, value)| label(value)).collect::<Vec<_>>().join(".")
}

fn naming_columns(rows: &[Fields]) -> Option<usize> {
    let first = rows.first()?;
    let is_text = |at: usize| {
        rows.iter().all(|row| at + 1 < row.len() && row[at].0 == first[at].0 && matches!(row[at].1, Value::Str(_)))
    };
    (1..first.len()).take_while(|count| is_text(count - 1)).find(|&count| {
        let mut seen = BTreeSet::new();
        rows.iter().all(|row| seen.insert(row_name(&row[..count])))
    })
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
