//! The format language: `[+][,][.N][f|e|g|d|pct|s][ bare]`, and for a table `column=FORMAT; ...`.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    /// Integers in full, other numbers to four significant digits.
    #[default]
    Natural,
    Fixed(i64),
    Scientific(i64),
    Significant(i64),
    Percent(i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Format {
    pub sign: bool,
    pub grouped: bool,
    pub style: Style,
    /// Leaves out the recorded unit.
    pub bare: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a format; write one such as .2f, .1e, .3g, ,d, +.1pct or bare")]
pub struct BadFormat(String);

impl FromStr for Format {
    type Err = BadFormat;

    fn from_str(text: &str) -> Result<Self, BadFormat> {
        let bad = || BadFormat(text.to_owned());
        let bare = text.trim().strip_suffix("bare");
        let mut rest = bare.unwrap_or(text).trim();
        let mut take = |flag: char| rest.strip_prefix(flag).inspect(|after| rest = after).is_some();
        let (sign, grouped, dot) = (take('+'), take(','), take('.'));
        let (digits, kind) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let precision = match (dot, digits.len()) {
            (false, 0) => None,
            (true, 1..=2) => digits.parse().ok(),
            _ => return Err(bad()),
        };
        let style = match (kind, precision) {
            ("" | "s", None) => Style::Natural,
            ("d", None) => Style::Fixed(0),
            ("f", _) => Style::Fixed(precision.unwrap_or(6)),
            ("e", _) => Style::Scientific(precision.unwrap_or(6)),
            ("g" | "", _) => Style::Significant(precision.unwrap_or(6).max(1)),
            ("pct" | "%", _) => Style::Percent(precision.unwrap_or(0)),
            _ => return Err(bad()),
        };
        Ok(Self { sign, grouped, style, bare: bare.is_some() })
    }
}

impl Format {
    /// What a citation leaves unsaid comes from the recorded format: `+` alone keeps its digits.
    pub fn over(self, recorded: Self) -> Self {
        if self.style != Style::Natural {
            return self;
        }
        Self {
            sign: self.sign || recorded.sign,
            grouped: self.grouped || recorded.grouped,
            style: recorded.style,
            bare: self.bare || recorded.bare,
        }
    }
}

/// A format for every column, and others for named ones.
#[derive(Clone, Debug, Default)]
pub struct Formats {
    pub all: Format,
    pub named: Vec<(String, Format)>,
}

impl FromStr for Formats {
    type Err = BadFormat;

    fn from_str(text: &str) -> Result<Self, BadFormat> {
        let mut formats = Self::default();
        for part in text.split(';').filter(|part| !part.trim().is_empty()) {
            match part.rsplit_once('=') {
                Some((column, format)) => formats.named.push((column.trim().to_owned(), format.parse()?)),
                None => formats.all = part.parse()?,
            }
        }
        Ok(formats)
    }
}

impl Formats {
    pub fn named(&self, column: &str) -> Option<Format> {
        self.named.iter().rfind(|(name, _)| name == column).map(|&(_, format)| format)
    }
}
