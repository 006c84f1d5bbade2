//! Reads a document from a JSON, TOML or YAML file, as Python's own loaders would.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::{Document, yaml};

pub(super) const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the document {}: {cause}", path.display())]
pub struct DocumentError {
    pub path: PathBuf,
    pub cause: String,
}

type Reader = fn(&str) -> Result<Document, String>;

impl Document {
    /// Whether the name ends as a document's does.
    pub fn is_file_name(path: &Path) -> bool {
        reader(path).is_some()
    }

    pub fn load(path: &Path) -> Result<Self, DocumentError> {
        load(path).map_err(|cause| DocumentError { path: path.to_owned(), cause })
    }
}

fn reader(path: &Path) -> Option<Reader> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "json" => Some(|text| json(parse_json(text)?, 0)),
        "toml" => Some(|text| Ok(from_toml(toml::Value::Table(toml::from_str(text).map_err(|e| e.to_string())?)))),
        "yaml" | "yml" => Some(yaml::read),
        _ => None,
    }
}

fn load(path: &Path) -> Result<Document, String> {
    let read = reader(path).ok_or("its name must end in .json, .toml, .yaml or .yml")?;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|e| e.to_string())?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    read(str::from_utf8(&unstale_syntax::normalise(&bytes)).map_err(|_| "it is not UTF-8; save it as UTF-8")?)
}

pub(super) fn too_deep() -> String {
    format!("it is nested more than {} levels deep", Document::MAX_DEPTH)
}

fn parse_json<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Goes by the raw text, which alone keeps the digits of a large integer.
fn json(raw: &RawValue, depth: usize) -> Result<Document, String> {
    let text = raw.get();
    Ok(match text.as_bytes()[0] {
        _ if depth > Document::MAX_DEPTH => return Err(too_deep()),
        b'{' => {
            let pairs = parse_json::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            let pairs = pairs.map(|(key, value)| Ok((Document::Text(key), json(value, depth + 1)?)));
            Document::map(pairs.collect::<Result<_, String>>()?)
        }
        b'[' => {
            let items = parse_json::<Vec<&RawValue>>(text)?.into_iter();
            Document::List(items.map(|item| json(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        b'"' => Document::Text(parse_json(text)?),
        b't' | b'f' => Document::Bool(text == "true"),
        b'n' => Document::Null,
        _ if text.contains(['.', 'e', 'E']) => Document::Float(text.parse().map_err(|_| "a number is malformed")?),
        _ => Document::Int(if text == "-0" { "0" } else { text }.to_owned()),
    })
}

fn from_toml(value: toml::Value) -> Document {
    match value {
        toml::Value::String(text) => Document::Text(text),
        toml::Value::Integer(int) => Document::Int(int.to_string()),
        toml::Value::Float(float) => Document::Float(float),
        toml::Value::Boolean(flag) => Document::Bool(flag),
        toml::Value::Datetime(moment) => Document::Text(moment.to_string()),
        toml::Value::Array(items) => Document::List(items.into_iter().map(from_toml).collect()),
        toml::Value::Table(table) => {
            Document::map(table.into_iter().map(|(key, value)| (Document::Text(key), from_toml(value))).collect())
        }
    }
}
