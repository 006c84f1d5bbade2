//! Finds `result("key", "format")` and included files in Typst, whose markup, code and maths each read quotes and
//! slashes in their own way.

use super::Scan;
use crate::document::{Citation, Inclusion, Spot};
use crate::generate::TYPST_FILE;

/// Of brackets within each other, across all open files.
const DEEPEST_BRACKET: usize = 256;

pub(super) fn scan(scan: &mut Scan, main: usize) {
    read_file(scan, main, 0);
}

fn read_file(scan: &mut Scan, source: usize, depth: usize) {
    let text = scan.text(source);
    Typst { scan, source, text: &text, at: 0, depth }.markup(false);
}

struct Typst<'s, 'a> {
    scan: &'s mut Scan<'a>,
    source: usize,
    text: &'s str,
    at: usize,
    depth: usize,
}

/// What ends a stretch of code.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    Bracket,
    /// `#let`, `#set` and the like.
    LineEnd,
    /// `#if` and loops.
    Body,
}

impl<'s> Typst<'s, '_> {
    fn rest(&self) -> &'s str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }

    fn eat(&mut self, mark: &str) -> bool {
        let found = self.rest().starts_with(mark);
        self.at += if found { mark.len() } else { 0 };
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'s str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn spot(&self, offset: usize) -> Spot {
        Spot { source: self.source, offset }
    }

    fn comment(&mut self) -> bool {
        if self.eat("//") {
            self.take_while(|c| !matches!(c, '\n' | '\r'));
            return true;
        }
        let mut open = usize::from(self.eat("/*"));
        let found = open > 0;
        while open > 0 {
            if self.eat("*/") {
                open -= 1;
            } else if self.eat("/*") {
                open += 1;
            } else if self.bump().is_none() {
                break;
            }
        }
        found
    }

    fn blanks(&mut self) {
        while !self.take_while(char::is_whitespace).is_empty() || self.comment() {}
    }

    fn raw(&mut self) {
        let start = self.at;
        let fence = self.take_while(|c| c == '`');
        match self.rest().find(fence) {
            _ if fence.len() == 2 => {}
            Some(length) => self.at += length + fence.len(),
            None => self.abandon(start, "this raw text is not closed; add the missing `"),
        }
    }

    fn abandon(&mut self, start: usize, message: &str) {
        self.scan.fatal(self.spot(start), message);
        self.at = self.text.len();
    }

    /// The value of the string that comes next, if one does and it closes.
    fn string(&mut self) -> Option<String> {
        self.eat("\"").then_some(())?;
        let mut value = String::new();
        loop {
            value.push(match self.bump()? {
                '"' => return Some(value),
                '\\' if self.eat("u{") => {
                    let code = u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16);
                    self.eat("}");
                    code.ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER)
                }
                '\\' => match self.bump()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    other => other,
                },
                other => other,
            });
        }
    }

    fn skip_string(&mut self) {
        let start = self.at;
        if self.string().is_none() {
            self.abandon(start, "this string is not closed; add the missing \"");
        }
    }

    /// Reads what the opening bracket or dollar sign that comes next encloses.
    fn enclosed(&mut self) {
        if self.depth >= DEEPEST_BRACKET {
            return self.abandon(self.at, &format!("brackets are nested over the limit of {DEEPEST_BRACKET} deep"));
        }
        self.depth += 1;
        match self.bump() {
            Some('[') => self.markup(true),
            Some('$') => self.maths(),
            _ => self.code(Until::Bracket),
        }
        self.depth -= 1;
    }

    fn markup(&mut self, is_block: bool) {
        let mut brackets = 0usize;
        loop {
            let start = self.at;
            self.take_while(|c| !"\\/`$#[]:".contains(c));
            self.scan.prose(self.source, start..self.at);
            match self.peek() {
                None => return,
                Some('/') if self.comment() => {}
                Some(':') if self.rest().starts_with("://") && self.follows_web_scheme() => {
                    self.take_while(|c| c.is_ascii_alphanumeric() || "!#$%&*+,-./:;=?@_~'".contains(c));
                }
                Some('`') => self.raw(),
                Some('$') => self.enclosed(),
                Some('#') => self.embedded(),
                Some(_) => match self.bump() {
                    Some('\\') => drop(self.bump()),
                    Some('[') => brackets += 1,
                    Some(']') if brackets == 0 && is_block => return,
                    Some(']') => brackets = brackets.saturating_sub(1),
                    _ => {}
                },
            }
        }
    }

    fn follows_web_scheme(&self) -> bool {
        ["http", "https"].iter().any(|scheme| self.text[..self.at].ends_with(scheme))
    }

    fn maths(&mut self) {
        loop {
            let start = self.at;
            self.take_while(|c| !c.is_alphabetic() && !"\\/$#\"".contains(c));
            self.scan.prose(self.source, start..self.at);
            match self.peek() {
                None => return,
                Some('/') if self.comment() => {}
                Some('"') => self.skip_string(),
                Some('#') => self.embedded(),
                Some(c) if c.is_alphabetic() => {
                    let start = self.at;
                    if self.take_while(char::is_alphanumeric) == "result" && self.peek() == Some('(') {
                        self.result(start);
                    }
                }
                Some(_) => match self.bump() {
                    Some('\\') => drop(self.bump()),
                    Some('$') => return,
                    _ => {}
                },
            }
        }
    }

    /// Reads a `#` and the expression after it.
    fn embedded(&mut self) {
        self.bump();
        if self.eat("context ") {
            self.take_while(|c| c == ' ');
        }
        match self.peek() {
            Some('"') => self.skip_string(),
            Some('{') => self.enclosed(),
            _ => match self.word() {
                "let" | "set" | "show" | "import" | "include" | "return" => return self.code(Until::LineEnd),
                "if" | "for" | "while" => return self.code(Until::Body),
                _ => {}
            },
        }
        loop {
            match self.peek() {
                Some('(' | '[') => self.enclosed(),
                Some('.') if self.rest()[1..].starts_with(char::is_alphabetic) => {
                    self.bump();
                    self.word();
                }
                _ => return,
            }
        }
    }

    fn code(&mut self, until: Until) {
        while let Some(c) = self.peek() {
            match c {
                '/' if self.comment() => {}
                '"' => self.skip_string(),
                '`' => self.raw(),
                '(' | '$' => self.enclosed(),
                '[' | '{' => {
                    self.enclosed();
                    if until == Until::Body && !self.rest().trim_start_matches(' ').starts_with("else") {
                        return;
                    }
                }
                ')' | '}' if until == Until::Bracket => return self.at += 1,
                ']' => return,
                '\n' | '\r' | ';' if until != Until::Bracket => return,
                _ if c.is_alphanumeric() || c == '_' => drop(self.word()),
                _ => drop(self.bump()),
            }
        }
    }

    /// Reads a name, and looks ahead at the arguments of those that cite or include.
    fn word(&mut self) -> &'s str {
        let start = self.at;
        let word = self.take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
        let before = &self.text[..start];
        let is_field = before.ends_with('.') && !before.ends_with("..");
        let is_declared = ["let ", "set ", "show "].iter().any(|keyword| before.ends_with(keyword));
        let is_call = self.peek() == Some('(') && !is_declared;
        match word {
            "result" if is_call && (!is_field || self.rest().starts_with("(\"")) => self.result(start),
            _ if is_field => {}
            "image" | "read" | "csv" | "json" | "yaml" | "toml" | "xml" | "cbor" if is_call => self.asset(start, word),
            "include" | "import" => self.include(start, word),
            _ => {}
        }
        word
    }

    /// Runs `look` and comes back.
    fn ahead<T>(&mut self, look: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let seen = look(self);
        let affordable = self.scan.spend(self.spot(start), self.at - start).is_some();
        self.at = if affordable { start } else { self.text.len() };
        seen
    }

    /// An argument that is one string, with the comma after it.
    fn literal(&mut self) -> Option<String> {
        self.blanks();
        let value = self.string()?;
        self.blanks();
        (self.eat(",") || self.peek() == Some(')')).then_some(value)
    }

    fn result(&mut self, start: usize) {
        let arguments = self.ahead(|this| {
            this.bump();
            let key = this.literal().filter(|key| !key.contains('\n'))?;
            this.blanks();
            let format = if this.eat("fmt:") || this.peek() == Some('"') { this.literal()? } else { String::new() };
            this.blanks();
            this.eat(")").then_some((key, format))
        });
        let spot = self.spot(start);
        match arguments {
            Some((key, format)) => self.scan.cite(Citation { spot, key, format, slot: None }),
            None => self.scan.error(spot, "this citation is computed or not closed; write result(\"key\", \"format\")"),
        }
    }

    fn inclusion(&self, start: usize, name: &str, required: bool) -> Inclusion {
        let (folders, name) = self.scan.anchor(self.source, name);
        Inclusion { spot: self.spot(start), name: name.to_owned(), folders, endings: &[""], required }
    }

    fn asset(&mut self, start: usize, function: &str) {
        let name = self.ahead(|this| {
            this.bump();
            this.blanks();
            // Named arguments may come before the path.
            while this.peek()? != '"' {
                this.take_while(|c| !",\"()".contains(c)).contains(':').then_some(())?;
                this.string();
                this.eat(",").then_some(())?;
                this.blanks();
            }
            this.literal()
        });
        match name {
            Some(name) => drop(self.scan.note(self.inclusion(start, &name, false))),
            None if function == "image" => self.scan.computed_name(self.spot(start)),
            None => {}
        }
    }

    fn include(&mut self, start: usize, keyword: &str) {
        let name = self.ahead(|this| {
            this.take_while(|c| matches!(c, ' ' | '('));
            this.string().filter(|_| !this.rest().trim_start_matches(' ').starts_with('+'))
        });
        match name {
            Some(name) if name.starts_with('@') || name.rsplit('/').next() == Some(TYPST_FILE) => {}
            Some(name) => {
                if let Some(source) = self.scan.enter(self.inclusion(start, &name, true)) {
                    read_file(self.scan, source, self.depth);
                    self.scan.leave();
                }
            }
            None if keyword == "include" => self.scan.computed_name(self.spot(start)),
            None => {}
        }
    }
}
