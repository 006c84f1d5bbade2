//! CSV as programs and spreadsheets save it.

use std::collections::{BTreeMap, BTreeSet};

use unstale_store::Value;

use super::{Fields, number, table};

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

pub fn fields(text: &str) -> Result<Fields, String> {
    let readings = [b'|', b',', b';', b'\t'].map(|delimiter| (delimiter, split(text, delimiter)));
    let Some((delimiter, mut rows)) = readings.into_iter().max_by_key(|(delimiter, rows)| fit(*delimiter, rows)) else {
        return Ok(Fields::new());
    };
    // Titles above the table and notes below it fill one cell.
    if let Some(header) = header_row(&rows) {
        rows.drain(..header);
        let width = rows[0].cells.len();
        while rows.last().is_some_and(|row| row.cells.len() == 1 && width > 1 && row.cells[0].contains(' ')) {
            rows.pop();
        }
    }
    let Some((header, body)) = rows.split_first().filter(|(_, body)| !body.is_empty()) else {
        return Err("needs a row of column names and at least one row of values".into());
    };
    let body = if body.len() > 1 && is_units(&body[0]) { &body[1..] } else { body };
    let columns = columns(header, body)?;
    let is_decimal = |cell: &String| cell.contains(',') && number(&cell.replace('.', "").replace(',', ".")).is_some();
    let decimal_comma = delimiter != b',' && body.iter().flat_map(|row| &row.cells).any(is_decimal);
    if let Some(row) = body.first().filter(|_| header.cells.len() == 1 && body.iter().all(|row| is_spaced(header, row)))
    {
        return Err(format!("line {} seems to have spaces between its columns; save it with commas or tabs", row.line));
    }
    // Among tickers or countries, `NA` and `INF` are names too.
    let is_name = |text: &String| matches!(cell(text, delimiter, decimal_comma), Ok(Value::Str(_)));
    let first = columns.first().map(|(at, _)| *at).filter(|_| columns.len() > 1);
    let labels = first.filter(|&at| {
        body.iter().filter(|row| row.cells != header.cells).any(|row| row.cells.get(at).is_some_and(is_name))
    });
    let body = body.iter().filter(|row| row.cells != header.cells).map(|row| {
        if row.cells.len() <= columns.last().map_or(0, |(at, _)| *at) {
            return Err(format!("line {} has fewer cells than the header; complete or delete it", row.line));
        }
        let cell = |at: usize| match &row.cells[at] {
            name if Some(at) == labels && !name.is_empty() => Ok(Value::Str(name.clone())),
            text => cell(text, delimiter, decimal_comma).map_err(|cause| format!("line {}: {cause}", row.line)),
        };
        columns.iter().map(|&(at, name)| Ok((name.to_owned(), cell(at)?))).collect()
    });
    Ok(table::fields(body.collect::<Result<_, _>>()?))
}

/// Rows that hold anything, but for comments.
fn split(text: &str, delimiter: u8) -> Vec<Row> {
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let rows = format.from_reader(text.as_bytes()).into_records().flatten().map(|record| Row {
        line: record.position().map_or(0, csv::Position::line),
        cells: record.iter().map(str::to_owned).collect(),
    });
    rows.filter(|row| row.filled() > 0 && !row.cells[0].starts_with("# ") && !row.cells[0].starts_with("sep="))
        .collect()
}

/// How many rows share one width of two or more. A tie goes against the comma, which may be a decimal one.
fn fit(delimiter: u8, rows: &[Row]) -> (usize, bool) {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.iter().filter(|row| row.cells.len() > 1).for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    let most = counts.into_values().max().unwrap_or(0);
    (most, (delimiter == b',') == (most == 0))
}

fn header_row(rows: &[Row]) -> Option<usize> {
    let widest = rows.iter().map(Row::filled).max()?;
    // pandas leaves the name of its index empty.
    let is_header =
        |row: &Row| row.filled() > 1 || row.filled() + 1 >= widest && row.cells[0].is_empty() || widest == 1;
    let first = rows.iter().position(is_header)?;
    // A title may hold the delimiter too. It is then narrower than a row of names below it.
    let width = rows.last()?.cells.len();
    let wider = rows.iter().position(|row| row.cells.len() >= width && is_header(row));
    Some(wider.filter(|&at| rows[at].cells.iter().all(|cell| number(cell).is_none())).unwrap_or(first))
}

/// Whether a row of one cell holds as many words as the header, and a number among them.
fn is_spaced(header: &Row, row: &Row) -> bool {
    let [names, words] = [header, row].map(|it| Vec::from_iter(it.cells[0].split_whitespace()));
    names.len() > 1 && names.len() == words.len() && words.iter().any(|word| number(word).is_some())
}

/// A row such as `,(ms),[%]` under the header.
fn is_units(row: &Row) -> bool {
    let is_unit =
        |cell: &String| cell.starts_with(['(', '[']) && cell.ends_with([')', ']']) && !cell.contains(char::is_numeric);
    row.cells.iter().all(|cell| cell.is_empty() || cell == "-" || is_unit(cell))
}

/// The place and name of each column that holds values.
fn columns<'a>(header: &'a Row, body: &[Row]) -> Result<Vec<(usize, &'a str)>, String> {
    let (mut columns, mut seen, line) = (Vec::new(), BTreeSet::new(), header.line);
    if header
        .cells
        .iter()
        .filter(|name| !name.is_empty())
        .skip(1)
        .any(|name| name.contains('.') && number(name).is_some())
    {
        return Err(format!("line {line} holds numbers, not column names; add a header, such as name,value"));
    }
    for at in 0..body.iter().chain([header]).map(|row| row.cells.len()).max().unwrap_or(0) {
        let name = header.cells.get(at).map_or("", String::as_str);
        let mut cells = body.iter().filter_map(|row| Some((row.line, row.cells.get(at).filter(|it| !it.is_empty())?)));
        let counts_rows = |from| (from..).zip(cells.clone()).all(|(n, (_, cell)): (usize, _)| *cell == n.to_string());
        if name.is_empty() && (counts_rows(0) || counts_rows(1)) {
            continue;
        }
        if name.is_empty() && !columns.is_empty() {
            let line = cells.next().map_or(line, |(line, _)| line);
            return Err(format!("line {line} has a value in column {}, which has no name; name it", at + 1));
        }
        if !seen.insert(name) {
            return Err(format!("line {line} names two columns {name:?}; rename one"));
        }
        columns.push((at, if name.is_empty() { "index" } else { name }));
    }
    Ok(columns)
}

fn cell(text: &str, delimiter: u8, decimal_comma: bool) -> Result<Value, String> {
    let signed = text.replace('\u{2212}', "-");
    let bookkept = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).or(text.strip_suffix('-'));
    if bookkept.and_then(number).is_some() {
        return Err(format!("{text:?} may be a negative number or text; put a minus sign in front"));
    }
    if let Some(digits) = ungrouped(&signed, &['.']).filter(|_| decimal_comma) {
        return Err(format!("{text:?} may be {digits}, as the file has decimal commas; save numbers without grouping"));
    }
    if unstale_syntax::among("#DIV/0! #NAME? #NULL! #NUM! #REF! #VALUE!", text) {
        return Err(format!("{text} is a spreadsheet's error, not a value; mend the formula, or empty the cell"));
    }
    if !text.is_ascii() && text.chars().all(|c| matches!(c, '０'..='９' | '．' | '.' | '-' | '－')) {
        return Err(format!("{text:?} is written in full-width digits; save it with plain ones"));
    }
    Ok(match text {
        "" | "NA" | "N/A" | "#N/A" | "n/a" | "null" | "NULL" => Value::None,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ => match number(&signed) {
            Some(number) => number,
            None => local_number(&signed, delimiter)?.unwrap_or_else(|| Value::Str(text.to_owned())),
        },
    })
}

/// A number with a decimal comma, or with its thousands set apart.
fn local_number(text: &str, delimiter: u8) -> Result<Option<Value>, String> {
    let Some((whole, fraction)) = text.rsplit_once([',', '.']).filter(|_| text.contains(',')) else {
        return Ok(ungrouped(text, &[' ', '\u{a0}', '\u{202f}', '\'', '.']).and_then(|digits| number(&digits)));
    };
    let as_thousands = ungrouped(text, &[',']).and_then(|digits| number(&digits));
    let groups: &[char] = if text[whole.len()..].starts_with(',') { &['.', ' ', '\u{a0}', '\u{202f}'] } else { &[','] };
    let whole = ungrouped(whole, groups).unwrap_or_else(|| whole.to_owned());
    match (as_thousands, number(&format!("{whole}.{fraction}")).filter(|_| !fraction.is_empty())) {
        (Some(one), Some(other)) => Err(format!("{text:?} may be {one} or {other}; save numbers without a comma")),
        (None, Some(_)) if delimiter == b',' && !text.contains('.') && !whole.ends_with('0') && fraction.len() < 2 => {
            Err(format!("{text:?} may be a number or a list; save numbers with a decimal point"))
        }
        (one, other) => Ok(one.or(other)),
    }
}

/// The digits of an integer written in groups of three.
fn ungrouped(text: &str, marks: &[char]) -> Option<String> {
    let groups: Vec<&str> = text.trim_start_matches('-').split(marks).collect();
    let digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
    let [first, rest @ ..] = groups.as_slice() else { return None };
    let grouped =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3);
    (grouped && !rest.is_empty() && groups.iter().all(digits)).then(|| text.replace(marks, ""))
}
