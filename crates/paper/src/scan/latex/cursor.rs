//! TeX's tokens and arguments, under the usual category codes.

use std::mem;

#[derive(Clone)]
pub struct Cursor<'t> {
    text: &'t str,
    pub at: usize,
    /// Bytes searched for a closing mark that was not there.
    wasted: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, wasted: 0 }
    }

    pub fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> &'t str {
        &self.text[start..self.at]
    }

    pub fn finish(&mut self) {
        self.at = self.text.len();
    }

    pub fn take_wasted(&mut self) -> usize {
        mem::take(&mut self.wasted)
    }

    pub fn follows_line_end(&self, offset: usize) -> bool {
        offset == 0 || self.text[..offset].ends_with(['\n', '\r'])
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn take_char(&mut self) -> &'t str {
        let taken = &self.rest()[..self.rest().ceil_char_boundary(1)];
        self.at += taken.len();
        taken
    }

    /// Takes the text up to the next command or comment.
    pub fn plain(&mut self) -> &'t str {
        let rest = self.rest();
        let taken = &rest[..memchr::memchr2(b'\\', b'%', rest.as_bytes()).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// Skips a comment, its line end and the next line's indentation.
    pub fn comment(&mut self) -> bool {
        if !self.rest().starts_with('%') {
            return false;
        }
        self.take_while(|c| !matches!(c, '\n' | '\r'));
        self.at += usize::from(self.rest().starts_with("\r\n"));
        self.take_char();
        self.take_while(|c| matches!(c, ' ' | '\t'));
        true
    }

    pub fn blanks(&mut self) {
        while !self.take_while(|c| c.is_ascii_whitespace()).is_empty() || self.comment() {}
    }

    /// Takes `mark` if it comes next, blanks apart.
    pub fn eat(&mut self, mark: char) -> bool {
        let start = self.at;
        self.blanks();
        let found = self.rest().starts_with(mark);
        self.at = if found { self.at + mark.len_utf8() } else { start };
        found
    }

    pub fn sees(&self, mark: char) -> bool {
        self.clone().eat(mark)
    }

    /// The name of the command that comes next, without its backslash.
    pub fn command(&mut self) -> Option<&'t str> {
        self.eat('\\').then(|| match self.take_while(|c| c.is_ascii_alphabetic() || c == '@') {
            "" => self.take_char(),
            word => word,
        })
    }

    /// The next command outside comments, however far.
    pub fn next_command(&mut self) -> Option<&'t str> {
        loop {
            self.plain();
            if !self.comment() {
                return self.command();
            }
        }
    }

    /// What is in the braces that come next. Moves only if they are there and close.
    pub fn group(&mut self) -> Option<&'t str> {
        self.delimited('{', b'}')
    }

    pub fn option(&mut self) -> Option<&'t str> {
        self.delimited('[', b']')
    }

    /// A group, a command or a character.
    pub fn argument(&mut self) -> Option<&'t str> {
        self.blanks();
        let start = self.at;
        match self.rest().chars().next()? {
            '{' | '}' => self.group(),
            '\\' => self.command().map(|_| &self.text[start..self.at]),
            _ => Some(self.take_char()),
        }
    }

    fn delimited(&mut self, open: char, close: u8) -> Option<&'t str> {
        let start = self.at;
        if !self.eat(open) {
            return None;
        }
        let (inside, mut depth) = (self.at, 0usize);
        while let Some(&byte) = self.text.as_bytes().get(self.at) {
            match byte {
                _ if byte == close && depth == 0 => {
                    self.at += 1;
                    return Some(&self.text[inside..self.at - 1]);
                }
                b'%' => {
                    self.comment();
                    continue;
                }
                b'\\' => self.at += 1,
                b'{' => depth += 1,
                b'}' if depth == 0 => break,
                b'}' => depth -= 1,
                _ => {}
            }
            self.take_char();
        }
        self.give_up(start);
        None
    }

    fn give_up(&mut self, start: usize) {
        self.wasted += self.at - start;
        self.at = start;
    }

    /// Skips the argument of `\verb` or `\url`, in which `%` is a character. It ends on its own line.
    pub fn verbatim(&mut self) {
        let start = self.at;
        let open = self.take_char().chars().next().filter(|c| !c.is_whitespace());
        let mut depth = 0usize;
        while let Some((open, c)) = open.zip(self.take_char().chars().next()) {
            match (open, c) {
                (_, '\n' | '\r') => break,
                ('{', '{') => depth += 1,
                ('{', '}') if depth > 0 => depth -= 1,
                ('{', '}') => return,
                _ if c == open => return,
                _ => {}
            }
        }
        self.give_up(start);
    }

    /// How far ahead `mark` is.
    pub fn find(&mut self, mark: &str) -> Option<usize> {
        let found = memchr::memmem::find(self.rest().as_bytes(), mark.as_bytes());
        self.wasted += found.unwrap_or(self.rest().len());
        found
    }

    /// Skips what `\iffalse` hides. A nested conditional ends it early, which errs towards reading more.
    pub fn false_branch(&mut self) {
        let start = self.at;
        while let Some(name) = self.next_command() {
            if matches!(name, "fi" | "else") {
                return;
            }
        }
        self.give_up(start);
    }
}
