//! `unstale.typ`.

use super::package::{Dialect, TYPST_FILE};
use super::{Entry, Name};
use crate::catalog::Shown;
use crate::format::{Piece, Printed};

pub const DIALECT: Dialect = Dialect {
    file: TYPST_FILE,
    comment: "//",
    template: include_str!("template.typ"),
    entry,
    stale_file: |file| format!("{},", quote(file)),
};

fn entry(name: &Name, entry: &Entry) -> String {
    let row = |cells: &Vec<Printed>| cells.iter().map(|cell| spell(cell) + ",").collect::<Vec<_>>().join(" ");
    let value = match &entry.shown {
        Shown::Value(printed) => spell(printed),
        Shown::Claim { .. } => quote(""),
        Shown::Table { rows, .. } => format!("(\n  {}\n)", rows.iter().map(row).collect::<Vec<_>>().join("\n  ")),
    };
    let mark = entry.mark().map_or("none".into(), quote);
    format!("{}: ({mark}, {value}),", quote(&format!("{}|{}", name.key, name.format)))
}

/// A string, or with a power of ten, content.
fn spell(printed: &Printed) -> String {
    let is_power = |piece: &Piece| matches!(piece, Piece::Power(_));
    let part = |pieces: &[Piece]| match pieces {
        [Piece::Power(power)] => {
            let power = power.to_string().replace('-', "−");
            format!("\"\\u{{a0}}×\\u{{a0}}10\" + super(typographic: false, {})", quote(&power))
        }
        _ => quote(&pieces.iter().map(unbreakable).collect::<String>()),
    };
    let parts: Vec<String> = printed.0.chunk_by(|a, b| !is_power(a) && !is_power(b)).map(part).collect();
    if parts.is_empty() { quote("") } else { parts.join(" + ") }
}

fn unbreakable(piece: &Piece) -> String {
    let text = Printed(vec![piece.clone()]).to_string();
    if matches!(piece, Piece::Text(_)) { text } else { text.replace(' ', "\u{a0}") }
}

fn quote(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || c.is_whitespace() && c != ' ' => c.escape_unicode().to_string(),
        _ => c.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
