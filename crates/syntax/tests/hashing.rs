//! The encoding that `docs/hashing.md` specifies.

use std::collections::HashSet;

use unstale_syntax::reach::Outline;
use unstale_syntax::{Hash, SyntaxError, Unit, normalise, units, with_tree};

fn parse(source: impl AsRef<[u8]>) -> Result<Vec<Unit>, SyntaxError> {
    with_tree(source.as_ref(), units)
}

fn hashes(source: impl AsRef<[u8]>) -> Vec<(String, Hash)> {
    let units = parse(&source).unwrap_or_else(|error| panic!("{error}: {}", source.as_ref().escape_ascii()));
    let mut hashes: Vec<_> = units.into_iter().map(|unit| (unit.name, unit.hash)).collect();
    hashes.sort();
    hashes
}

#[test]
fn the_documented_example_is_right() {
    let bytes = [0x06, 0x01, 0x20, 0x01, b'x', 0x43, 0xac, 0x02, 0x00];
    assert_eq!(hashes("x = 300"), [("<module>".to_owned(), Hash::of(&bytes))]);
}

/// Stored records hold these hashes. A change here is a new hash scheme.
#[test]
fn golden_vectors() {
    let units = parse(include_str!("golden.txt")).unwrap();
    let found: String = units.iter().map(|unit| format!("{} {} {:?}\n", unit.hash, unit.name, unit.lines)).collect();
    assert_eq!(found.as_bytes(), &*normalise(include_bytes!("golden.hashes")), "\n{found}");
}

/// The spellings in a row mean the same, and no two rows do.
const SPELLINGS: &[&[&str]] = &[
    &["x = 255", "x = 0xFF", "x = 0o377", "x = (2_5_5)", "x = \\\n 0b11111111 # note"],
    &["x = 18446744073709551616", "x = 0x1_0000_0000_0000_0000", "x = 0O2000000000000000000000"],
    &["x = 18446744073709551617"],
    &["x = 255.0", "x = 2.55e2", "x = 255."],
    &["x = 255j", "x = 255.0J"],
    &["x = 'a\\nb'", "x = \"a\" '\\x0ab'", "x = '''a\nb'''", "x = '''a\r\nb'''", "x = u'a\\N{LINE FEED}b'"],
    &["x = b'a\\nb'", "x = B'a' b'\\012b'"],
    &["x = '\\ud800'", "x = '' '\\U0000D800'"],
    &["x = '\\ud801'"],
    &["x = '\\ufffd'", "x = '\u{fffd}'", "x = '\\N{replacement character}'", "x = r'\u{fffd}'"],
    &["x = '\\\\ud800\\ufffd'", "x = r'\\ud800\u{fffd}'"],
    &["x = f'\\ud800{y}'", "x = '\\ud800' f'{y}'"],
    &["x = f'\\ud801{y}'"],
    &["x = f'{y = }'", "x = f'y = {y!r}'", "x = 'y' f' = { y !r}'"],
    &["x = f'{y=}'"],
    &["x = f'''a{y= # note\n}'''", "x = f'ay= \\n{y!r}'"],
    &["x = f'{y=:>{w}}'", "x = f'y={y:>{ w }}'"],
    &["x = t'{y+1}'", "x = t\"{y+1 }\" t''"],
    &["x = t'{y + 1}'"],
    &["x = f'{y + 1}'"],
    &["x = 1, 2", "x = (1, 2,)"],
    &["x = [1, 2]"],
    &["del x, y", "del (x, y)"],
    &["\u{fb01} = 1", "fi = 1"],
    &["x = lambda: 1", "x = (lambda : (1))"],
    &["if a: b\nelif c: d\nelse: e", "if a: b\nelse:\n 'note'\n if c: d\n else: e"],
    &["if a: b\nelse:\n if c: d\n e"],
    &["if a: b\nif c: d\nelse: e"],
    &["with a as b, c: d", "with (a as b, c,): d; pass"],
    &["class C: pass", "class C():\n '''Text.'''"],
    &["class C: ..."],
    &["def g(a, /, b): pass", "def g(a,/,b,):\n\t'Text.'"],
    &["def g(a, *, b): pass"],
    &["def g(a, b): pass"],
];

#[test]
fn spellings_hash_by_meaning() {
    let mut seen = HashSet::new();
    for row in SPELLINGS {
        row.iter().for_each(|spelling| assert_eq!(hashes(spelling), hashes(row[0]), "{spelling}"));
        assert!(seen.insert(hashes(row[0])), "{}", row[0]);
    }
}

/// A small seeded generator.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }
}

/// Functions made of the given rows, in a random order, spelling and layout.
fn render(functions: &[Vec<usize>], dice: &mut Dice) -> String {
    let (mut text, first) = (["", "\u{feff}", "'''Text.'''\n"][dice.roll(3)].to_owned(), dice.roll(functions.len()));
    for at in (first..functions.len()).chain(0..first) {
        let indent = ["  ", "    ", "        "][dice.roll(3)];
        text += &format!("def f{at}():\n");
        for &row in &functions[at] {
            let spelling = SPELLINGS[row][dice.roll(SPELLINGS[row].len())];
            let spelling = if spelling.contains("'''a") {
                spelling.into()
            } else {
                spelling.replace('\n', &format!("\n{indent}"))
            };
            text += &format!("{indent}{}\n{indent}{spelling}\n", ["", "# note", "pass", "'note'"][dice.roll(4)]);
        }
    }
    text.replace("\r\n", "\n").replace('\n', ["\n", "\r\n", "\r"][dice.roll(3)])
}

#[test]
fn cosmetic_rewrites_move_no_hash_and_an_edit_moves_one() {
    let mut dice = Dice(1);
    for _ in 0..300 {
        let mut functions = vec![Vec::new(); 4];
        functions.iter_mut().for_each(|rows| rows.extend((0..3).map(|_| dice.roll(SPELLINGS.len()))));
        let before = hashes(render(&functions, &mut dice));
        assert_eq!(hashes(render(&functions, &mut dice)), before);
        functions[2][1] = (functions[2][1] + 1) % SPELLINGS.len();
        let after = hashes(render(&functions, &mut dice));
        let moved: Vec<_> = after.iter().filter(|unit| !before.contains(unit)).map(|(name, _)| name).collect();
        assert_eq!(moved, ["f2"]);
    }
}

#[test]
fn coding_cookies_are_honoured() {
    assert_eq!(hashes(b"# -*- coding: latin-1 -*-\nx = '\xe9\x80'"), hashes("x = '\u{e9}\u{80}'"));
    assert_eq!(hashes(b"#!/bin/python\n# vim: fileencoding=cp1252\nx = '\x80'"), hashes("x = '\u{20ac}'"));
    assert_eq!(hashes(b"# coding=Shift_JIS\nx = '\x82\xa0'"), hashes("x = '\u{3042}'"));
    assert_eq!(parse(b"y = 1\n# coding: latin-1\nx = '\xe9'").unwrap_err().line, 3);
    assert!(parse(b"# coding: klingon\nx = '\xe9'").unwrap_err().message.contains("klingon"));
}

#[test]
fn an_error_has_its_line() {
    assert_eq!(parse("x = 1\r\n\r\ndef (").unwrap_err().line, 3);
}

#[test]
fn deep_code_never_overflows_a_small_stack() {
    let shapes = [
        ("", "+1"),
        ("-", ""),
        ("(", ",)"),
        ("[", "]"),
        ("", ".a"),
        ("", "()"),
        ("lambda a, b: ", ""),
        ("1 if a else ", ""),
    ];
    let work = move || {
        for (open, close) in shapes {
            let nested = |times: usize| format!("x = {}a{}", open.repeat(times), close.repeat(times));
            assert!(parse(nested(3000)).is_ok(), "{open}a{close}");
            assert!(Outline::of(nested(if open.contains("lambda") { 100 } else { 3000 }).as_bytes()).is_ok());
            for times in [30_000, 200_000] {
                assert!(parse(nested(times)).unwrap_err().message.contains("more than"), "{open}a{close}");
            }
        }
        assert!(parse("[".repeat(60_000)).is_err());
        assert!(parse(format!("x = [{}]", "-1 + 2, ".repeat(100_000))).is_ok());
        assert!(parse(format!("if a: b\n{}", "elif a: b\n".repeat(20_000))).is_ok());
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(work).unwrap().join().unwrap();
    assert!(parse(vec![b'\n'; (64 << 20) + 1]).unwrap_err().message.contains("64 MiB"));
}
