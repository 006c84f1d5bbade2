//! All that reaches the terminal. Text goes through [`Page`], which makes control characters visible and harmless.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::error::Result;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn choose_colour(choice: clap::ColorChoice) {
    match choice {
        clap::ColorChoice::Auto => {}
        clap::ColorChoice::Always => ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => ColorChoice::Never.write_global(),
    }
}

/// Text that is put together first and written at once.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn add(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", Harmless(text));
        self
    }

    /// Adds plain text and ends the line.
    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.add(PLAIN, text).end()
    }

    pub fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    pub fn print(&self) -> Result<()> {
        checked(self.write_to(io::stdout().lock()))
    }

    /// To standard error, where a failure has nowhere to be reported.
    pub fn tell(&self) {
        let _ = self.write_to(io::stderr().lock());
    }

    fn write_to<S: RawStream + AsLockedWrite>(&self, mut stream: S) -> io::Result<()> {
        // Stripping as it writes would cost a system call for each styled word.
        if AutoStream::choice(&stream) == ColorChoice::Never {
            return stream.write_all(anstream::adapter::strip_str(&self.0).to_string().as_bytes());
        }
        AutoStream::always(stream).write_all(self.0.as_bytes())
    }
}

/// Prints with control characters, and those that reorder text, spelt out.
pub struct Harmless<T>(pub T);

impl<T: Display> Display for Harmless<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(f), "{}", self.0)
    }
}

struct Escaping<'a, 'b>(&'a mut fmt::Formatter<'b>);

impl fmt::Write for Escaping<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let harmful =
            |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if !text.contains(harmful) {
            return self.0.write_str(text);
        }
        text.chars()
            .try_for_each(|c| if harmful(c) { write!(self.0, "{}", c.escape_default()) } else { self.0.write_char(c) })
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value)?;
    text.push(b'\n');
    raw(&text)
}

/// Prints text that its maker has already made safe.
pub fn raw(text: &[u8]) -> Result<()> {
    checked(io::stdout().lock().write_all(text))
}

/// A reader that has left, as `head` does, changes no exit code.
fn checked(written: io::Result<()>) -> Result<()> {
    match written.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write output: {error}").into()),
        _ => Ok(()),
    }
}

pub fn error(message: impl Display) {
    Page::default().add(RED.bold(), "error: ").line(message).tell();
}

pub fn notice(message: impl Display) {
    Page::default().add(YELLOW, "unstale: ").line(message).tell();
}
