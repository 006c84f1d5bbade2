//! JSON and JSON Lines, with the numbers that Python's `json` adds to them.

use std::collections::BTreeSet;

use serde_json::{Deserializer, Value as Json};
use unstale_store::Value;

use super::{Fields, label, number, table};

/// Starts a string that stands for a number.
const MARK: &str = "\0number ";

/// Objects with no key in common are one set of values; otherwise each is a row of a table.
pub fn fields(text: &str) -> Result<Fields, String> {
    let documents: Result<Vec<Json>, _> = Deserializer::from_str(&with_numbers_quoted(text)).into_iter().collect();
    let documents = documents.map_err(|error| {
        let message = error.to_string();
        format!("line {}: not valid JSON: {}", error.line(), message.split(" at line ").next().unwrap_or_default())
    })?;
    let objects = documents.into_iter().flat_map(|document| match document {
        Json::Array(items) => items,
        other => vec![other],
    });
    let rows = objects.map(|object| match value(object) {
        Value::Dict(pairs) => Ok(pairs.into_iter().map(|(key, value)| (label(&key), value)).collect()),
        _ => Err("holds a value with no name; write an object, such as {\"accuracy\": 0.9}".to_owned()),
    });
    let rows: Vec<Fields> = rows.collect::<Result<_, _>>()?;
    let mut seen = BTreeSet::new();
    if rows.iter().flatten().all(|(key, _)| seen.insert(key)) { Ok(rows.concat()) } else { Ok(table::fields(rows)) }
}

/// serde_json reads neither `NaN` nor a long integer, so each number is handed to it as a marked string.
pub fn with_numbers_quoted(mut text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() * 2);
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.');
    while let Some(first) = text.chars().next() {
        let length = match first {
            '"' => string_length(text),
            _ if in_word(first) => text.find(|c| !in_word(c)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        let (token, rest) = text.split_at(length);
        if in_word(first) && number(token).is_some() {
            quoted.extend(["\"\\u0000", &MARK[1..], token, "\""]);
        } else {
            quoted.push_str(token);
        }
        text = rest;
    }
    quoted
}

fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let closing = text.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    closing.map_or(text.len(), |at| at + 2)
}

fn value(json: Json) -> Value {
    let key = |key: String| Value::Str(key.trim_start_matches(MARK).to_owned());
    match json {
        Json::String(text) => text.strip_prefix(MARK).and_then(number).unwrap_or(Value::Str(text)),
        Json::Array(items) => Value::List(items.into_iter().map(value).collect()),
        Json::Object(fields) => Value::Dict(fields.into_iter().map(|(name, json)| (key(name), value(json))).collect()),
        plain => Value::from_json(&plain).unwrap_or(Value::None),
    }
}
