//! IPython's syntax as Python. What is not understood stays as a string, whose words then count as mentions.

use ruff_python_ast::PySourceType;
use ruff_python_ast::token::TokenKind;
use ruff_python_parser::parse_unchecked_source;
use ruff_text_size::Ranged;

/// A longer cell that is not plain Python counts by its text.
const LONGEST: usize = 64 << 10;
const STACK: usize = 64 << 20;

/// Magics that run their code once, in the notebook's namespace, when given no options.
const TRANSPARENT: [&str; 2] = ["time", "capture"];
const INFORMATIVE: [&str; 8] = ["who", "whos", "pwd", "ls", "history", "lsmagic", "pinfo", "pinfo2"];

pub fn opaque(source: &str) -> String {
    let escaped = source.trim().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\0', r"\0");
    format!("get_ipython().run_cell(\"{escaped}\")")
}

pub fn translate(mut source: &str) -> Option<String> {
    while let Some(rest) = source.trim_start().strip_prefix("%%") {
        source = rest.split_once('\n').filter(|(magic, _)| TRANSPARENT.contains(&magic.trim()))?.1;
    }
    (source.len() <= LONGEST).then(|| stacker::grow(STACK, || replace_lines(source)))?
}

fn replace_lines(source: &str) -> Option<String> {
    let parsed = parse_unchecked_source(source, PySourceType::Ipynb);
    let mut python = source.to_owned();
    for token in parsed.tokens().iter().rev() {
        let range = token.start().to_usize()..token.end().to_usize();
        match token.kind() {
            TokenKind::IpyEscapeCommand => python.replace_range(range.clone(), &line(&source[range])),
            // `name?` asks for help, and what is left only shows the name.
            TokenKind::Question => python.replace_range(range, ""),
            _ => {}
        }
    }
    parsed.errors().is_empty().then_some(python)
}

fn line(command: &str) -> String {
    let magic = command.trim().strip_prefix('%').map(|rest| rest.split_once(' ').unwrap_or((rest, "")));
    match magic {
        Some(("time", code)) if !code.trim_start().starts_with('-') => code.trim().into(),
        Some((name, "")) if INFORMATIVE.contains(&name) => "pass".into(),
        None if command.starts_with('?') => "pass".into(),
        _ => opaque(command),
    }
}
