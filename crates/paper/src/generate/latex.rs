//! `unstale.sty`.

use super::package::Dialect;
use super::{Entry, Name};
use crate::catalog::Shown;
use crate::format::{Piece, Printed, one_line};

pub const DIALECT: Dialect = Dialect {
    file: "unstale.sty",
    comment: "%",
    template: include_str!("template.sty"),
    entry,
    stale_file: |file| format!("\\unstale@file{{{}}}", label(file)),
};

/// Characters that results often hold and that pdfLaTeX's text fonts lack.
#[rustfmt::skip]
const SYMBOLS: [(char, &str); 41] = [
    ('α', "alpha"), ('β', "beta"), ('γ', "gamma"), ('δ', "delta"), ('ε', "varepsilon"), ('ζ', "zeta"), ('η', "eta"),
    ('θ', "theta"), ('ι', "iota"), ('κ', "kappa"), ('λ', "lambda"), ('μ', "mu"), ('ν', "nu"), ('ξ', "xi"), ('π', "pi"),
    ('ρ', "rho"), ('σ', "sigma"), ('τ', "tau"), ('υ', "upsilon"), ('φ', "varphi"), ('χ', "chi"), ('ψ', "psi"),
    ('ω', "omega"), ('Γ', "Gamma"), ('Δ', "Delta"), ('Θ', "Theta"), ('Λ', "Lambda"), ('Ξ', "Xi"), ('Π', "Pi"),
    ('Σ', "Sigma"), ('Φ', "Phi"), ('Ψ', "Psi"), ('Ω', "Omega"), ('≤', "leq"), ('≥', "geq"), ('≈', "approx"),
    ('≠', "neq"), ('∞', "infty"), ('ℓ', "ell"), ('∈', "in"), ('−', "unstaleminus"),
];

fn entry(name: &Name, entry: &Entry) -> String {
    let flagged = |body: String| match entry.mark() {
        Some(mark) => format!("\\unstaleflag{{{mark}}}{{{body}}}{{{}}}", label(&name.key)),
        None => body,
    };
    let row = |cells: &Vec<Printed>| cells.iter().map(spell).map(flagged).collect::<Vec<_>>().join(" & ");
    let body = match &entry.shown {
        Shown::Value(printed) => flagged(spell(printed)),
        Shown::Claim { .. } => flagged(String::new()),
        Shown::Table { rows, .. } => rows.iter().map(row).collect::<Vec<_>>().join(" \\\\\n  "),
    };
    format!("\\unstale@set{{{}}}{{{}}}{{{body}}}", name.key, name.format)
}

/// A name for the log.
fn label(name: &str) -> String {
    let kept = name.replace(|c: char| !c.is_alphanumeric() && !"._-/:= ".contains(c), "");
    format!("\\detokenize{{{kept}}}")
}

fn spell(printed: &Printed) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => format!("\\unstaletext{{{}}}", escape(text)),
        Piece::Digits(digits) => digits.replace(',', "{,}"),
        Piece::Minus => "\\unstaleminus ".into(),
        Piece::PlusMinus => "\\unstalepm ".into(),
        Piece::Power(power) => format!("\\unstalepower{{{power}}}").replace('-', "\\unstaleminus "),
        Piece::Infinity => "\\unstalesymbol{\\infty}{inf}".into(),
        Piece::Percent => "\\%".into(),
        Piece::Gap => "\\,".into(),
    };
    printed.0.iter().map(piece).collect()
}

/// Text that prints as it is: no command, no ligature that changes a character, and no line too long for TeX.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let text = one_line(text);
    for (count, (at, c)) in text.char_indices().enumerate() {
        let command = match c {
            '\\' => "textbackslash",
            '~' => "textasciitilde",
            '^' => "textasciicircum",
            '<' => "textless",
            '>' => "textgreater",
            '|' => "textbar",
            '`' => "textasciigrave",
            _ => "",
        };
        let is_repeat = text[..at].ends_with(c);
        match (c, SYMBOLS.iter().find(|(symbol, _)| *symbol == c)) {
            _ if !command.is_empty() => escaped.extend(["\\", command, "{}"]),
            (_, Some((_, name))) => escaped.push_str(&format!("\\unstalesymbol{{\\{name}}}{{{c}}}")),
            ('#' | '$' | '%' | '&' | '_' | '{' | '}', _) => escaped.extend(['\\', c]),
            ('"', _) => escaped.push_str("\\unstalechar{34}"),
            ('-' | '\'' | ',', _) if is_repeat => escaped.extend(["\\kern0pt", &text[at..=at]]),
            _ => escaped.push(c),
        }
        if count % 200 == 199 {
            escaped.push_str("%\n{}");
        }
    }
    escaped
}
