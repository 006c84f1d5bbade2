//! Fills the slots of a Markdown file, and leaves every other byte alone.

use std::collections::BTreeMap;

use super::{Entry, Name, Printing, Target};
use crate::catalog::Shown;
use crate::document::{Citation, Document, Slot};
use crate::format::{Piece, Printed};
use crate::papers::Paper;
use crate::{Place, Problem};

const STALE: &str = " (stale)";
const UNKNOWN: &str = "?? (unknown)";

/// Tables in a `span`, and single values in a `div`.
pub fn misfits(document: &Document, entries: &BTreeMap<Name, Entry>) -> impl Iterator<Item = (Problem, Place)> {
    document.citations.iter().filter_map(|citation| {
        let is_table = matches!(entries.get(&Name::of(citation))?.shown, Shown::Table { .. });
        let cause =
            if is_table { "it is a table; cite it in a <div>" } else { "it is not a table; cite it in a <span>" };
        let problem = Problem::Unprintable { key: citation.key.clone(), cause: cause.into() };
        (citation.slot.as_ref()?.is_block != is_table).then(|| (problem, document.place(citation.spot)))
    })
}

/// One for each file that cites anything. `index` is the paper's own.
pub fn targets(paper: &Paper, index: usize) -> impl Iterator<Item = Target> {
    paper.document.citations.chunk_by(|a, b| a.spot.source == b.spot.source).map(move |all| target(paper, index, all))
}

fn target(paper: &Paper, index: usize, citations: &[Citation]) -> Target {
    let source = &paper.document.sources[citations[0].spot.source];
    let line_end = if source.text.contains("\r\n") { "\r\n" } else { "\n" };
    let (mut text, mut copied, mut places, mut changes) = (String::new(), 0, Vec::new(), Vec::new());
    for (citation, slot) in citations.iter().filter_map(|citation| Some((citation, citation.slot.as_ref()?))) {
        let (name, old) = (Name::of(citation), &source.text[slot.range.clone()]);
        let entry = paper.entries.get(&name);
        let new = fill(entry, slot);
        if gist(old) == gist(&new) {
            continue;
        }
        text.extend([&source.text[copied..slot.range.start], &new.replace('\n', line_end)]);
        copied = slot.range.end;
        let Some(entry) = entry else { continue };
        let unmarked = gist(&fill(Some(&Entry { is_stale: false, shown: entry.shown.clone() }), slot));
        places.extend((gist(old) != unmarked).then(|| paper.document.place(citation.spot)));
        let was = gist(&old.replace(STALE, ""));
        if was != unmarked && !old.contains(UNKNOWN) && (!was.is_empty() || matches!(entry.shown, Shown::Claim { .. }))
        {
            changes.push(Printing { name, old: was, new: unmarked, papers: vec![index] });
        }
    }
    let text = (copied > 0).then(|| text + &source.text[copied..]);
    let problem = (!places.is_empty()).then(|| (Problem::OutOfDate { file: source.name.clone() }, places));
    Target { path: source.path.clone(), text, problem, changes }
}

/// A slot's lines without what a formatter may change: wrapping, padding, and the rule under a table's head.
fn gist(text: &str) -> Vec<String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = if text.trim_start().starts_with('|') {
        let row = |line: &str| line.trim().trim_matches('|').split('|').map(squeezed).collect::<Vec<_>>().join(" | ");
        text.trim().lines().enumerate().filter(|(at, _)| *at != 1).map(|(_, line)| row(line)).collect()
    } else {
        vec![squeezed(text)]
    };
    lines.retain(|line| !line.is_empty());
    lines
}

fn fill(entry: Option<&Entry>, slot: &Slot) -> String {
    let mark = entry.and_then(Entry::mark).map_or(String::new(), |mark| format!(" ({mark})"));
    let row = |cells: &[Printed], mark: &str| {
        format!("|{}\n", cells.iter().map(|cell| format!(" {}{mark} |", spell(cell))).collect::<String>())
    };
    match (entry.map(|entry| &entry.shown), slot.is_block) {
        (Some(Shown::Value(printed)), false) => spell(printed) + &mark,
        (Some(Shown::Claim { .. }), false) => mark,
        (Some(Shown::Table { columns, rows }), true) => {
            let is_number = |cell: &Printed| cell.0.iter().any(|piece| matches!(piece, Piece::Digits(_)));
            let has_numbers = |at: usize| rows.iter().filter_map(|row| row.get(at)).any(is_number);
            let rule: String =
                (0..columns.len()).map(|at| if has_numbers(at) { " ---: |" } else { " --- |" }).collect();
            let body: String = rows.iter().map(|cells| row(cells, &mark)).collect();
            format!("\n\n{}|{rule}\n{body}\n", row(columns, ""))
        }
        (_, true) => format!("\n\n| {UNKNOWN} |\n| --- |\n\n"),
        (_, false) => UNKNOWN.into(),
    }
}

/// Character references keep text as text in Markdown and in the HTML within it alike.
fn spell(printed: &Printed) -> String {
    let text = printed.to_string();
    let is_within_word =
        |at: usize| text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
    let escaped = text.char_indices().map(|(at, c)| match c {
        '_' if is_within_word(at) => c.into(),
        _ if "\\`*_[]<>&|~$@^{}#".contains(c) => format!("&#{};", u32::from(c)),
        _ => c.into(),
    });
    escaped.collect()
}
