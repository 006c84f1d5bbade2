//! Turns a value into the pieces that each language then spells in its own way.

mod decimal;
mod spec;

use std::borrow::Cow;
use std::fmt;

pub use decimal::Decimal;
pub use spec::{BadFormat, Format, Formats, Style};
use unstale_engine::store::{Stat, Value};

/// The significant digits of a number that has no format.
const NATURAL_DIGITS: i64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// The user's own words, which stay text.
    Text(String),
    /// Digits, a point, commas, `+`, parentheses.
    Digits(String),
    Minus,
    PlusMinus,
    /// Times ten to this power.
    Power(i64),
    Infinity,
    Percent,
    /// The unbreakable space before a unit.
    Gap,
}

/// One value as it is printed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Printed(pub Vec<Piece>);

/// A value that is a finite number, as a person would see it printed in Python.
pub fn number(value: &Value) -> Option<Decimal> {
    match (value, value.plain()) {
        (Value::Typed(name, _), &Value::Float(float)) if name.ends_with("float32") => {
            Decimal::parse(&format!("{:e}", float as f32))
        }
        (Value::Typed(name, _), Value::Str(digits)) if name == "decimal.Decimal" || name.contains(".float") => {
            Decimal::parse(digits)
        }
        (Value::Typed(name, _), Value::Str(ratio)) if name == "fractions.Fraction" => {
            let (above, below) = ratio.split_once('/').unwrap_or((ratio, "1"));
            Decimal::of(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?)
        }
        (_, Value::Int(digits)) => Decimal::parse(digits),
        (_, &Value::Float(float)) => Decimal::of(float),
        _ => None,
    }
}

/// Whether it has digits of its own, all of which count.
fn is_exact(value: &Value) -> bool {
    matches!(value.plain(), Value::Int(_)) || matches!(value, Value::Typed(name, _) if name == "decimal.Decimal")
}

/// An item of a list. That of an array has the array's type.
pub(crate) fn element<'v>(list: &Value, item: &'v Value) -> Cow<'v, Value> {
    match list {
        Value::Typed(name, _) => Cow::Owned(Value::Typed(name.clone(), Box::new(item.clone()))),
        _ => Cow::Borrowed(item),
    }
}

impl Printed {
    /// `None` for a value that is or holds a dictionary.
    pub fn new(value: &Value, format: Format, unit: Option<&str>) -> Option<Self> {
        let mut printed = Self::default();
        printed.value(value, format)?;
        let has_unit = !format.bare && !matches!(format.style, Style::Percent(_)) && !matches!(value, Value::None);
        match unit.filter(|unit| has_unit && !unit.is_empty()) {
            Some("%") => printed.0.push(Piece::Percent),
            Some(unit @ ("°" | "×")) => printed.text(unit),
            Some(unit) => printed.0.extend([Piece::Gap, Piece::Text(unit.to_owned())]),
            None => {}
        }
        Some(printed)
    }

    fn text(&mut self, text: &str) {
        self.0.push(Piece::Text(text.to_owned()));
    }

    fn value(&mut self, value: &Value, format: Format) -> Option<()> {
        if let Some(number) = number(value) {
            let exact = format.style == Style::Natural && is_exact(value);
            self.number(
                &number,
                if exact { Format { style: Style::Fixed(number.places()), ..format } } else { format },
            );
            return Some(());
        }
        match value.plain() {
            Value::Dict(_) => return None,
            Value::None => self.text("–"),
            Value::Str(text) => self.text(text),
            &Value::Float(float) => self.float(float, format),
            Value::Stat(stat) => self.stat(stat, format),
            Value::List(items) | Value::Tuple(items) => {
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        self.text(", ");
                    }
                    self.value(&element(value, item), format)?;
                }
            }
            other => self.text(&other.to_string()),
        }
        Some(())
    }

    fn float(&mut self, float: f64, format: Format) {
        match Decimal::of(float) {
            Some(number) => self.number(&number, format),
            None if float.is_nan() => self.text("NaN"),
            None => self.0.extend((float < 0.0).then_some(Piece::Minus).into_iter().chain([Piece::Infinity])),
        }
    }

    /// With no format, the deviation gets two significant digits and the mean as many places.
    fn stat(&mut self, stat: &Stat, mut format: Format) {
        let spread = Decimal::of(stat.std).filter(|std| !std.is_zero() && format.style == Style::Natural);
        if let Some(places) = spread.map(|std| 1 - std.significant(2).exponent()).filter(|places| *places <= 8) {
            format.style = Style::Fixed(places.max(0));
        }
        self.float(stat.mean, format);
        self.0.pop_if(|last| *last == Piece::Percent);
        self.0.push(Piece::PlusMinus);
        self.float(stat.std, Format { sign: false, ..format });
    }

    fn number(&mut self, number: &Decimal, format: Format) {
        match format.style {
            Style::Fixed(places) => self.fixed(number, places, format),
            Style::Percent(places) => {
                self.fixed(&number.shifted(2), places, format);
                self.0.push(Piece::Percent);
            }
            Style::Scientific(places) => self.scientific(number, places, format),
            Style::Significant(digits) => match number.significant(digits) {
                short if (-4..digits).contains(&short.exponent()) => {
                    self.fixed(&short, digits - 1 - short.exponent(), format);
                }
                short => self.scientific(&short, digits - 1, format),
            },
            Style::Natural => match number.significant(NATURAL_DIGITS) {
                short if (NATURAL_DIGITS..15).contains(&short.exponent()) => self.fixed(number, 0, format),
                short if (-4..15).contains(&short.exponent()) => self.fixed(&short, short.places(), format),
                short => self.scientific(&short, short.shifted(-short.exponent()).places(), format),
            },
        }
    }

    fn fixed(&mut self, number: &Decimal, places: i64, format: Format) {
        let number = number.rounded(places);
        if number.negative {
            self.0.push(Piece::Minus);
        }
        let plus = if format.sign && !number.negative { "+" } else { "" };
        self.0.push(Piece::Digits(format!("{plus}{}", number.write(places, format.grouped))));
    }

    fn scientific(&mut self, number: &Decimal, places: i64, format: Format) {
        let number = number.significant(places + 1);
        self.fixed(&number.shifted(-number.exponent()), places, format);
        if !number.is_zero() {
            self.0.push(Piece::Power(number.exponent()));
        }
    }
}

/// As plain Unicode on one line.
impl fmt::Display for Printed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
        let raised = |c: char| c.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(text) | Piece::Digits(text) => f.write_str(&one_line(text)),
            Piece::Minus => f.write_str("−"),
            Piece::PlusMinus => f.write_str(" ± "),
            Piece::Power(power) => write!(f, " × 10{}", power.to_string().chars().map(raised).collect::<String>()),
            Piece::Infinity => f.write_str("∞"),
            Piece::Percent => f.write_str("%"),
            Piece::Gap => f.write_str(" "),
        })
    }
}

/// With a space for each control character and line separator.
pub fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}

#[cfg(test)]
mod tests;
