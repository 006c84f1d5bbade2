//! YAML as PyYAML's `safe_load` reads it: version 1.1, where `yes` is true, `010` is 8 and `1e3` is text.

use rustc_hash::FxHashMap;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::Document;
use super::load::{MAX_BYTES, too_deep};

pub(super) fn read(text: &str) -> Result<Document, String> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: FxHashMap::default(), size: 0, line: 1 };
    let documents = reader.items(0).map_err(|cause| format!("line {}: {cause}", reader.line))?;
    if documents.len() > 1 {
        return Err("it holds several documents; give each a file".into());
    }
    Ok(documents.into_iter().next().unwrap_or(Document::Null))
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, and its size.
    anchors: FxHashMap<usize, (Document, usize)>,
    /// Roughly the bytes built so far, copies for anchors and aliases included.
    size: usize,
    line: usize,
}

impl Reader<'_> {
    /// The nodes up to the end of this sequence, mapping or stream.
    fn items(&mut self, depth: usize) -> Result<Vec<Document>, String> {
        if depth > Document::MAX_DEPTH {
            return Err(too_deep());
        }
        let mut items = Vec::new();
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| {
                self.line = error.marker().line();
                error.info().to_owned()
            })?;
            self.line = span.start.line();
            match event {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                event => items.extend(self.node(event, depth)?),
            }
        }
        Ok(items)
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Option<Document>, String> {
        let before = self.size;
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.size += text.len();
                (scalar(&text, style, tag.as_deref())?, anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                (allow(tag.as_deref(), "seq").and(self.items(depth + 1)).map(Document::List)?, anchor)
            }
            Event::MappingStart(anchor, tag) => {
                (mapping(allow(tag.as_deref(), "map").and(self.items(depth + 1))?)?, anchor)
            }
            Event::Alias(anchor) => {
                let (node, size) = self.anchors.get(&anchor).ok_or("an alias is inside the node that it names")?;
                if depth + height(node) > Document::MAX_DEPTH {
                    return Err(too_deep());
                }
                self.size += size;
                (node.clone(), 0)
            }
            _ => return Ok(None),
        };
        self.size += size_of::<Document>();
        if anchor > 0 {
            self.anchors.insert(anchor, (node.clone(), self.size - before));
        }
        if self.size > 4 * MAX_BYTES {
            return Err(format!("it expands to more than {} MiB", (4 * MAX_BYTES) >> 20));
        }
        Ok(Some(node))
    }
}

fn height(node: &Document) -> usize {
    match node {
        Document::List(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Document::Map(pairs) => 1 + pairs.iter().map(|(_, value)| height(value)).max().unwrap_or(0),
        _ => 0,
    }
}

fn allow(tag: Option<&Tag>, name: &str) -> Result<(), String> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() || tag.suffix != name => {
            Err(format!("the tag {tag} has no meaning in JSON; load the file yourself and pass the result"))
        }
        _ => Ok(()),
    }
}

/// Keys and values in turn. Under the key `<<` are mappings to merge, of which the first wins.
fn mapping(items: Vec<Document>) -> Result<Document, String> {
    let (mut merged, mut own, mut items) = (Vec::new(), Vec::new(), items.into_iter());
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        match (&key, value) {
            (Document::List(_) | Document::Map(_), _) => return Err("a key is a list or a mapping".into()),
            (Document::Text(key), Document::Map(pairs)) if key == "<<" => merged.extend(pairs),
            (Document::Text(key), Document::List(maps)) if key == "<<" => {
                for map in maps.into_iter().rev() {
                    let Document::Map(pairs) = map else { return Err("only mappings can be merged".into()) };
                    merged.extend(pairs);
                }
            }
            (_, value) => own.push((key, value)),
        }
    }
    merged.extend(own);
    Ok(Document::map(merged))
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Document, String> {
    let node = match tag.map(|tag| tag.suffix.as_str()) {
        None if style == ScalarStyle::Plain => plain(text),
        None | Some("str") => Document::Text(text.to_owned()),
        Some("float") => text.parse().map_or_else(|_| plain(text), Document::Float),
        Some(_) => plain(text),
    };
    let kind = match node {
        Document::Null => "null",
        Document::Bool(_) => "bool",
        Document::Int(_) => "int",
        Document::Float(_) => "float",
        _ => "str",
    };
    allow(tag, kind).and(Ok(node))
}

fn plain(text: &str) -> Document {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Document::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Document::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Document::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Document::Float(f64::NAN),
        _ => number(text).unwrap_or_else(|| Document::Text(text.to_owned())),
    }
}

fn number(text: &str) -> Option<Document> {
    let (body, negative) = (text.strip_prefix(['+', '-']).unwrap_or(text), text.starts_with('-'));
    if let Some(int) = integer(body) {
        return Some(Document::Int(if negative && int != "0" { format!("-{int}") } else { int }));
    }
    let float = float(body, body.len() < text.len())?;
    Some(Document::Float(if negative { -float } else { float }))
}

fn is_digits(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
}

fn integer(body: &str) -> Option<String> {
    let in_radix = |digits: &str, radix| {
        let value = u128::from_str_radix(&digits.replace('_', ""), radix).ok();
        value.filter(|_| !digits.contains('+')).map(|value| value.to_string())
    };
    match body.as_bytes() {
        [b'0', b'x', ..] => in_radix(&body[2..], 16),
        [b'0', b'b', ..] => in_radix(&body[2..], 2),
        [b'0', ..] => in_radix(body, 8),
        _ if is_digits(body) => Some(body.replace('_', "")),
        _ => base_sixty(body).map(|value| value.to_string()),
    }
}

/// `1:30` is 90.
fn base_sixty(text: &str) -> Option<u128> {
    let (first, rest) = text.split_once(':').filter(|(first, _)| is_digits(first))?;
    rest.split(':').try_fold(first.replace('_', "").parse::<u128>().ok()?, |total, place| {
        let place = place.parse::<u128>().ok().filter(|&value| value < 60 && place.len() <= 2 && is_digits(place))?;
        total.checked_mul(60)?.checked_add(place)
    })
}

fn float(body: &str, signed: bool) -> Option<f64> {
    if matches!(body, ".inf" | ".Inf" | ".INF") {
        return Some(f64::INFINITY);
    }
    let (whole, rest) = body.split_once('.')?;
    let (fraction, exponent) = rest.split_once(['e', 'E']).map_or((rest, None), |(a, b)| (a, Some(b)));
    let exponent_fits = exponent.is_none_or(|e| e.starts_with(['+', '-']) && !e.contains('_') && !whole.contains(':'));
    let whole = match whole {
        _ if !exponent_fits => return None,
        "" if !signed && is_digits(fraction) => "0".to_owned(),
        _ if is_digits(whole) => whole.to_owned(),
        _ => base_sixty(whole)?.to_string(),
    };
    format!("{whole}.{rest}").replace('_', "").parse().ok()
}
