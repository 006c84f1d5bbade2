//! Finds numbers that were typed where they could have been cited.

use std::cell::OnceCell;

use unstale_engine::store::Value;

use crate::catalog;
use crate::document::Source;
use crate::format::{self, Decimal};
use crate::papers::Papers;
use crate::{Place, Problem};

/// With fewer significant digits, a number equals a recorded one by chance too often.
const FEWEST_DIGITS: usize = 2;
/// With this many, it also counts when it is a recorded one rounded.
const DIGITS_FOR_ROUNDING: usize = 3;

struct Typed<'t> {
    text: &'t str,
    offset: usize,
    places: i64,
    digits: usize,
    is_percent: bool,
}

struct Known<'a> {
    size: f64,
    number: Decimal,
    is_integer: bool,
    key: String,
    run: &'a str,
}

pub fn find(papers: &Papers) -> Vec<(Problem, Place)> {
    let (known, mut found) = (OnceCell::new(), Vec::new());
    for paper in &papers.papers {
        for source in paper.document.sources.iter().filter(|source| !paper.generated.contains(&source.name)) {
            let waived = source.waived_lines();
            for typed in numbers(source) {
                let line = source.line(typed.offset);
                let Some(equal) = typed.equal(known.get_or_init(|| recorded(papers))) else { continue };
                if waived.binary_search(&line).is_err() {
                    let number = format!("{}{}", typed.text, if typed.is_percent { "%" } else { "" });
                    let problem = Problem::HandTyped { number, key: equal.key.clone(), run: equal.run.into() };
                    found.push((problem, Place { file: source.name.clone(), line }));
                }
            }
        }
    }
    found
}

/// Sorted by size, signs apart.
fn recorded<'a>(papers: &Papers<'a>) -> Vec<Known<'a>> {
    let mut known = Vec::new();
    for owned in catalog::every_value(papers.records) {
        catalog::each_part(owned, &mut |key, value| {
            let Some(number) = format::number(value).filter(|number| number.exponent().abs() < 30) else { return };
            let size = number.write(number.places(), false).parse().unwrap_or(f64::NAN);
            let is_integer = matches!(value.plain(), Value::Int(_));
            known.push(Known { size, number, is_integer, key: key.to_owned(), run: owned.run });
        });
    }
    known.sort_by(|a, b| a.size.total_cmp(&b.size));
    known
}

fn numbers(source: &Source) -> impl Iterator<Item = Typed<'_>> {
    let text = &*source.text;
    let starts = source.prose.iter().cloned().flatten().filter(|&at| text.as_bytes()[at].is_ascii_digit());
    starts.filter_map(|at| Typed::read(text, at))
}

impl<'t> Typed<'t> {
    /// The number that starts at `offset`, unless it is part of a name, a version, a setting or a length.
    fn read(source: &'t str, offset: usize) -> Option<Self> {
        let (before, rest) = source.split_at(offset);
        let joins = |c: char| c.is_alphanumeric() || ".,_/:#@".contains(c);
        let is_hyphenated = before.strip_suffix('-').is_some_and(|word| word.ends_with(char::is_alphabetic));
        if before.ends_with(joins) || before.ends_with("{,}") || is_hyphenated {
            return None;
        }
        let mut length = 0;
        loop {
            length += rest[length..].bytes().take_while(u8::is_ascii_digit).count();
            let goes_on = |mark: &&str| {
                rest[length..].strip_prefix(mark).is_some_and(|more| more.starts_with(|c: char| c.is_ascii_digit()))
            };
            let Some(mark) = [".", ",", "{,}"].into_iter().find(goes_on) else { break };
            length += mark.len();
        }
        let (text, after) = rest.split_at(length);
        let command =
            after.strip_prefix('\\').map(|name| name.split(|c: char| !c.is_alphabetic()).next().unwrap_or(name));
        let is_length =
            command.is_some_and(|name| ["width", "height", "skip", "sep"].iter().any(|end| name.ends_with(end)));
        let is_percent = ["%", "\\%", "\\,\\%", "~\\%", " \\%", " percent"].iter().any(|sign| after.starts_with(sign));
        let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as i64;
        let digits = text.replace(|c: char| !c.is_ascii_digit(), "").trim_start_matches('0').to_owned();
        let is_round = digits.trim_end_matches('0').len() < FEWEST_DIGITS;
        let is_padded = text.starts_with('0') && !text.starts_with("0.");
        let is_plain = places == 0 && !is_percent;
        let is_ordinary =
            is_plain && (text.len() < 3 || text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year)));
        let is_result = !is_length
            && !is_ordinary
            && !is_round
            && !is_padded
            && !after.starts_with(char::is_alphabetic)
            && length < 40;
        is_result.then_some(Self { text, offset, places, digits: digits.len(), is_percent })
    }

    fn equal<'k, 'a>(&self, known: &'k [Known<'a>]) -> Option<&'k Known<'a>> {
        let plain = self.text.replace("{,}", "").replace(',', "");
        let (typed, size) = (Decimal::parse(&plain)?, plain.parse::<f64>().ok()?);
        let may_round = self.digits >= DIGITS_FOR_ROUNDING && self.places > 0;
        [0, 2].into_iter().filter(|&shift| shift == 0 || self.is_percent).find_map(|shift| {
            let scale = 10f64.powi(shift);
            let reach = if may_round { 0.501 * 10f64.powi(-self.places as i32) } else { size * 1e-12 };
            let near = &known[known.partition_point(|known| known.size * scale < size - reach)..];
            near.iter().take_while(|known| known.size * scale <= size + reach).take(64).find(|known| {
                let mut number = known.number.shifted(shift.into());
                number.negative = false;
                let same_kind = !known.is_integer || self.places == 0 && !self.is_percent;
                same_kind && (number == typed || may_round && number.rounded(self.places) == typed)
            })
        })
    }
}
