//! A document and its id: SHA-256 of `json.dumps(document, sort_keys=True, separators=(",", ":"))`.

use std::cmp::Ordering;
use std::fmt::{self, Write};

use sha2::{Digest, Sha256};

/// What JSON can hold, as Python sees it. It displays as the text that the id is taken over.
#[derive(Clone, Debug, PartialEq)]
pub enum Document {
    Null,
    Bool(bool),
    /// In decimal, of any size.
    Int(String),
    Float(f64),
    Text(String),
    List(Vec<Document>),
    /// Made by [`Document::map`].
    Map(Vec<(Document, Document)>),
}

impl Document {
    pub const MAX_DEPTH: usize = 200;

    /// Sorts by key. Of two equal keys the later wins.
    pub fn map(mut pairs: Vec<(Self, Self)>) -> Self {
        pairs.reverse();
        pairs.sort_by(|(a, _), (b, _)| a.key_order(b));
        pairs.dedup_by(|(a, _), (b, _)| a == b);
        Self::Map(pairs)
    }

    pub fn version_id(&self) -> String {
        Self::id_of_text(&self.to_string())
    }

    /// The id of a document that is already in its canonical text.
    pub fn id_of_text(text: &str) -> String {
        format!("{:x}", Sha256::digest(text))
    }

    /// Python sorts keys before it turns them into text, so 2 comes before 10.
    fn key_order(&self, other: &Self) -> Ordering {
        let number = |key: &Self| match key {
            Self::Bool(flag) => f64::from(*flag),
            Self::Int(digits) => digits.parse().unwrap_or(f64::NAN),
            Self::Float(float) => *float,
            _ => f64::NAN,
        };
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Text(_), _) => Ordering::Greater,
            (_, Self::Text(_)) => Ordering::Less,
            _ => number(self).total_cmp(&number(other)).then_with(|| self.to_string().cmp(&other.to_string())),
        }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(digits) => f.write_str(digits),
            Self::Float(float) => write_float(f, *float),
            Self::Text(text) => write_text(f, text),
            Self::List(items) => write_all(f, ['[', ']'], items, |f, item| item.fmt(f)),
            Self::Map(pairs) => write_all(f, ['{', '}'], pairs, |f, (key, value)| match key {
                Self::Text(_) => write!(f, "{key}:{value}"),
                _ => write!(f, "\"{key}\":{value}"),
            }),
        }
    }
}

fn write_all<W: Write, T>(
    to: &mut W,
    ends: [char; 2],
    items: &[T],
    each: fn(&mut W, &T) -> fmt::Result,
) -> fmt::Result {
    to.write_char(ends[0])?;
    for (at, item) in items.iter().enumerate() {
        if at > 0 {
            to.write_char(',')?;
        }
        each(to, item)?;
    }
    to.write_char(ends[1])
}

fn write_text(to: &mut impl Write, mut text: &str) -> fmt::Result {
    to.write_char('"')?;
    while let Some((at, odd)) = text.char_indices().find(|(_, c)| matches!(c, '"' | '\\' | ..' ' | '\x7f'..)) {
        to.write_str(&text[..at])?;
        match "\"\\\x08\x0c\n\r\t".find(odd) {
            Some(short) => write!(to, "\\{}", &"\"\\bfnrt"[short..=short])?,
            None => odd.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(to, "\\u{unit:04x}"))?,
        }
        text = &text[at + odd.len_utf8()..];
    }
    to.write_str(text)?;
    to.write_char('"')
}

/// As Python's `repr` does.
fn write_float(to: &mut impl Write, float: f64) -> fmt::Result {
    if float.is_nan() {
        return to.write_str("NaN");
    }
    if float.is_sign_negative() {
        to.write_char('-')?;
    }
    let text = shortest(float.abs());
    let Some((mantissa, exponent)) = text.split_once('e') else { return to.write_str("Infinity") };
    let (digits, exponent) = (mantissa.replace('.', ""), exponent.parse::<i32>().map_err(|_| fmt::Error)?);
    let places = exponent.unsigned_abs() as usize;
    match exponent {
        -4..0 => write!(to, "0.{}{digits}", "0".repeat(places - 1)),
        0..16 => match digits.split_at_checked(places + 1) {
            Some((whole, fraction)) if !fraction.is_empty() => write!(to, "{whole}.{fraction}"),
            _ => write!(to, "{digits:0<width$}.0", width = places + 1),
        },
        _ => write!(to, "{mantissa}e{exponent:+03}"),
    }
}

/// The fewest digits that read back as `float`. Between two equally near, Python takes the even and Rust the greater.
fn shortest(float: f64) -> String {
    let text = format!("{float:e}");
    let even = format!("{float:.*e}", text.find('e').unwrap_or(0).saturating_sub(2));
    if even.parse() == Ok(float) { even } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelt_as_python_spells_them() {
        let spellings = "0.0 -0.0 1.0 0.1 123.456 0.0001 1e-05 1000000000000000.0 1e+16 1.5e+300 5e-324 \
            2.9802322387695312e-08 NaN -Infinity";
        for spelling in spellings.split(' ') {
            assert_eq!(Document::Float(spelling.parse().unwrap()).to_string(), spelling);
        }
    }
}
