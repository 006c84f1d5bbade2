//! How a record is laid out as JSON: one fact a line, so that it diffs well, and little else, so that it stays small.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::record::Record;

/// The record's text up to, and without, its closing lines.
pub fn body(record: &Record) -> String {
    let mut text = String::from("{\n");
    if let Ok(Json::Object(fields)) = serde_json::to_value(record) {
        for (key, value) in &fields {
            let _ = write!(text, "\"{key}\": ");
            let depth = match key.as_str() {
                "code" => 4,
                "python" => 2,
                _ => 1,
            };
            spread(&mut text, value, depth, 1);
            text.push_str(",\n");
        }
    }
    text
}

/// Gives each member its own line, `depth` levels deep. Lists of words and objects of two plain members keep one.
fn spread(text: &mut String, value: &Json, depth: usize, indent: usize) {
    let members: Vec<(Option<&String>, &Json)> = match value {
        Json::Object(fields) => fields.iter().map(|(key, value)| (Some(key), value)).collect(),
        Json::Array(items) if items.iter().any(Json::is_object) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    };
    let short = members.len() <= 2 && members.iter().all(|(_, member)| !member.is_object() && !member.is_array());
    if depth == 0 || short {
        let _ = write!(text, "{value}");
        return;
    }
    let (open, close) = if value.is_object() { ('{', '}') } else { ('[', ']') };
    text.push(open);
    for (at, (key, member)) in members.into_iter().enumerate() {
        text.push_str(if at == 0 { "\n" } else { ",\n" });
        text.extend(std::iter::repeat_n(' ', indent));
        if let Some(key) = key {
            let _ = write!(text, "{}:", Json::from(key.as_str()));
        }
        spread(text, member, depth - 1, indent + 1);
    }
    text.push(close);
}
