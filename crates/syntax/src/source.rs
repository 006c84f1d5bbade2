//! A source file's bytes as the interpreter reads them: line ends, coding cookie, line numbers.

use std::borrow::Cow;

use encoding_rs::Encoding;
use ruff_text_size::TextSize;

use crate::SyntaxError;

/// Drops a byte order mark and turns CRLF and CR into LF. Copies only when there is a CR.
pub fn normalise(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut rest = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    if memchr::memchr(b'\r', rest).is_none() {
        return Cow::Borrowed(rest);
    }
    let mut out = Vec::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\r', rest) {
        out.extend_from_slice(&rest[..at]);
        out.push(b'\n');
        rest = &rest[at + 1..];
        rest = rest.strip_prefix(b"\n").unwrap_or(rest);
    }
    out.extend_from_slice(rest);
    Cow::Owned(out)
}

/// Normalised bytes as text: UTF-8, unless a coding cookie (PEP 263) says otherwise.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SyntaxError> {
    let Some(name) = cookie(bytes).filter(|name| !name.starts_with("utf8") && !bytes.is_ascii()) else {
        return str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
            SyntaxError::at(bytes, error.valid_up_to(), "the file is not UTF-8 and declares no other encoding")
        });
    };
    if matches!(name.as_str(), "latin1" | "latin" | "l1" | "iso88591" | "isolatin1") {
        return Ok(encoding_rs::mem::decode_latin1(bytes));
    }
    let codec = codec(&name).ok_or_else(|| SyntaxError::at(bytes, 0, format!("unsupported encoding {name}")))?;
    let text = codec.decode_without_bom_handling_and_without_replacement(bytes);
    text.ok_or_else(|| SyntaxError::at(bytes, 0, format!("the file is not valid {name}")))
}

/// The declared encoding, in lower case and without `-` and `_`.
fn cookie(bytes: &[u8]) -> Option<String> {
    let lines = bytes.splitn(3, |&byte| byte == b'\n').take(2).map(<[u8]>::trim_ascii);
    lines.take_while(|line| line.is_empty() || line.starts_with(b"#")).find_map(|line| {
        let mut tails = memchr::memmem::find_iter(line, b"coding").map(|at| &line[at + b"coding".len()..]);
        let tail = tails.find(|tail| matches!(tail.first(), Some(b':' | b'=')))?[1..].trim_ascii();
        let word = tail.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte));
        let name: String = word.filter(|byte| byte.is_ascii_alphanumeric()).map(|&byte| char::from(byte)).collect();
        (!name.is_empty()).then(|| name.to_ascii_lowercase())
    })
}

/// The decoder for one of Python's codec names.
fn codec(name: &str) -> Option<&'static Encoding> {
    let label = match name {
        "cp932" | "shiftjis" => "sjis".to_owned(),
        "cp936" => "gbk".to_owned(),
        "cp949" | "euckr" => "euc-kr".to_owned(),
        "cp950" => "big5".to_owned(),
        "eucjp" => "euc-jp".to_owned(),
        "koi8r" => "koi8-r".to_owned(),
        "koi8u" => "koi8-u".to_owned(),
        "latin9" => "l9".to_owned(),
        "macroman" => "macintosh".to_owned(),
        _ => name.replace("windows", "cp"),
    };
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// Turns byte offsets into line numbers.
pub struct Lines {
    breaks: Vec<u32>,
}

impl Lines {
    pub fn new(source: &str) -> Self {
        Self { breaks: memchr::memchr_iter(b'\n', source.as_bytes()).map(|at| at as u32).collect() }
    }

    /// The line, counted from 1, that holds `offset`.
    pub fn line(&self, offset: TextSize) -> u32 {
        self.breaks.partition_point(|&at| at < offset.to_u32()) as u32 + 1
    }
}
