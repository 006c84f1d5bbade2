//! The encoding of numbers and strings: by value, however they are spelt.

use num_bigint::BigUint;
use ruff_python_ast::{
    ConversionFlag, FStringPart, FStringValue, InterpolatedElement, InterpolatedStringElement, Number, StringLiteral,
    StringLiteralValue, TStringValue,
};
use ruff_text_size::{Ranged, TextRange};

use super::{END, Encoder};

/// CPython refuses longer decimal literals by default, and converting them takes quadratic time.
const MAX_DECIMAL_DIGITS: usize = 4300;

/// An f-string or t-string being written. Neighbouring pieces of text are gathered into one.
#[derive(Default)]
struct Pieces {
    text: Vec<u8>,
    raw: bool,
    template: bool,
}

impl Encoder<'_> {
    pub(super) fn number_literal(&mut self, number: &Number) -> &mut Self {
        match number {
            Number::Int(int) => match int.as_u64() {
                Some(small) => self.tag(0x43).number(small),
                None => self.tag(0x44).text(&hexadecimal(&int.to_string())),
            },
            Number::Float(float) => self.tag(0x45).blob(&float.to_be_bytes()),
            Number::Complex { real: _, imag } => self.tag(0x46).blob(&imag.to_be_bytes()),
        }
    }

    pub(super) fn string(&mut self, value: &StringLiteralValue) -> &mut Self {
        if !value.to_str().contains(char::REPLACEMENT_CHARACTER) {
            return self.tag(0x47).text(value.to_str());
        }
        let mut pieces = Pieces::default();
        value.iter().for_each(|part| self.plain_part(part, &mut pieces));
        self.tag(0x47).blob(&pieces.text)
    }

    pub(super) fn f_string(&mut self, value: &FStringValue) -> &mut Self {
        self.tag(0x49);
        let mut pieces = Pieces::default();
        for part in value {
            match part {
                FStringPart::Literal(part) => self.plain_part(part, &mut pieces),
                FStringPart::FString(part) => {
                    pieces.raw = part.flags.prefix().is_raw();
                    self.elements(&part.elements, &mut pieces);
                }
            }
        }
        self.flush(&mut pieces).tag(END)
    }

    pub(super) fn t_string(&mut self, value: &TStringValue) -> &mut Self {
        self.tag(0x4a);
        let mut pieces = Pieces { template: true, ..Pieces::default() };
        for part in value {
            pieces.raw = part.flags.prefix().is_raw();
            self.elements(&part.elements, &mut pieces);
        }
        self.flush(&mut pieces).tag(END)
    }

    fn plain_part(&self, part: &StringLiteral, pieces: &mut Pieces) {
        pieces.raw = part.flags.prefix().is_raw();
        self.gather(&part.value, part.range, pieces);
    }

    fn elements(&mut self, elements: &[InterpolatedStringElement], pieces: &mut Pieces) {
        for element in elements {
            match element {
                InterpolatedStringElement::Literal(text) => self.gather(&text.value, text.range, pieces),
                InterpolatedStringElement::Interpolation(field) => self.field(field, pieces),
            }
        }
    }

    /// `{x = }` is written as what it means: the text `x = `, then `{x!r}`.
    fn field(&mut self, field: &InterpolatedElement, pieces: &mut Pieces) {
        let InterpolatedElement { expression, debug_text, conversion, format_spec, range: _, node_index: _ } = field;
        if let Some(debug) = debug_text {
            let parts = [&without_comments(debug.leading()), debug.expression(), &without_comments(debug.trailing())];
            pieces.text.extend(parts.concat().bytes());
        }
        self.flush(pieces).tag(0x4c).expr(expression).tag(match conversion {
            ConversionFlag::None if debug_text.is_some() && format_spec.is_none() => b'r',
            ConversionFlag::None => 0,
            ConversionFlag::Str => b's',
            ConversionFlag::Ascii => b'a',
            ConversionFlag::Repr => b'r',
        });
        if pieces.template {
            self.text(expression_text(self.source, field));
        }
        self.maybe(format_spec.as_deref(), |to, spec| {
            let mut inner = Pieces { raw: pieces.raw, ..Pieces::default() };
            to.elements(&spec.elements, &mut inner);
            to.flush(&mut inner).tag(END)
        });
    }

    fn flush(&mut self, pieces: &mut Pieces) -> &mut Self {
        if !pieces.text.is_empty() {
            self.tag(0x4b).blob(&pieces.text);
            pieces.text.clear();
        }
        self
    }

    /// Adds `value` as WTF-8. The parser turns each lone surrogate into U+FFFD, so those are read from the source.
    fn gather(&self, value: &str, range: TextRange, pieces: &mut Pieces) {
        if pieces.raw || !value.contains(char::REPLACEMENT_CHARACTER) {
            return pieces.text.extend_from_slice(value.as_bytes());
        }
        let mut points = replaced_points(&self.source[range]).into_iter();
        for (at, run) in value.split(char::REPLACEMENT_CHARACTER).enumerate() {
            if at > 0 {
                let point = points.next().unwrap_or(0xfffd);
                let tail = |bits: u32| 0x80 | (bits & 0x3f) as u8;
                pieces.text.extend([0xe0 | (point >> 12) as u8, tail(point >> 6), tail(point)]);
            }
            pieces.text.extend_from_slice(run.as_bytes());
        }
    }
}

/// For text that holds no string.
fn without_comments(text: &str) -> String {
    Vec::from_iter(text.split('\n').filter_map(|line| line.split('#').next())).join("\n")
}

/// The code point behind each U+FFFD in the value of the literal spelt `spelling`.
fn replaced_points(spelling: &str) -> Vec<u32> {
    let (mut points, mut chars) = (Vec::new(), spelling.chars());
    while let Some(next) = chars.next() {
        let escaped = if next == '\\' { chars.next() } else { None };
        let rest = chars.as_str();
        let hex = |digits| u32::from_str_radix(rest.get(..digits)?, 16).ok();
        let named = |name: &str| rest.get(..name.len()).is_some_and(|found| found.eq_ignore_ascii_case(name));
        let point = match escaped {
            Some('u') => hex(4),
            Some('U') => hex(8),
            Some('N') => named("{REPLACEMENT CHARACTER}").then_some(0xfffd),
            other => Some(other.unwrap_or(next).into()),
        };
        points.extend(point.filter(|point| matches!(point, 0xd800..=0xdfff | 0xfffd)));
    }
    points
}

/// The text that a t-string keeps of a field's expression, with any brackets round it.
fn expression_text<'s>(source: &'s str, field: &InterpolatedElement) -> &'s str {
    let (start, end) = (usize::from(field.start()) + 1, usize::from(field.expression.end()));
    let closing = source[end..].find(['=', '!', ':', '}']).unwrap_or(0);
    source[start..end + closing].trim_end()
}

/// An integer literal of 2^64 or more, in lower-case hexadecimal.
fn hexadecimal(spelling: &str) -> String {
    let spelling = spelling.replace('_', "").to_ascii_lowercase();
    let value = match spelling.split_at_checked(2) {
        Some(("0x", digits)) => BigUint::parse_bytes(digits.as_bytes(), 16),
        Some(("0o", digits)) => BigUint::parse_bytes(digits.as_bytes(), 8),
        Some(("0b", digits)) => BigUint::parse_bytes(digits.as_bytes(), 2),
        _ if spelling.len() <= MAX_DECIMAL_DIGITS => BigUint::parse_bytes(spelling.as_bytes(), 10),
        _ => None,
    };
    value.map_or(spelling, |value| format!("{value:#x}"))
}
