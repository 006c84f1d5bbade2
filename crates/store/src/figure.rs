//! Matplotlib stamps vector figures with the date, and SVG ones with random ids. Neither is the figure.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex_lite::{Captures, Regex};
use rustc_hash::FxHashMap;

/// Larger files are hashed as they are.
pub const LARGEST: u64 = 256 << 20;

static RANDOM_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r##"(id="|href="#|url\(#)((?:[pmh]|image|Im_image|C[0-9a-f]+_[0-9a-f]+_|GR|GT)[0-9a-f]{10})"##)
        .expect("a valid pattern")
});

pub fn is_vector(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["pdf", "svg", "eps", "ps"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

pub fn without_noise(bytes: &[u8]) -> Cow<'_, [u8]> {
    if memmem::find(bytes, b"https://matplotlib.org").is_none() {
        return bytes.into();
    }
    let mut bytes = bytes.to_vec();
    for (start, end) in [(&b"/CreationDate ("[..], b')'), (b"%%CreationDate:", b'\n'), (b"<dc:date>", b'<')] {
        if let Some(from) = memmem::find(&bytes, start).map(|at| at + start.len()) {
            bytes.drain(from..from + memchr::memchr(end, &bytes[from..]).unwrap_or(0));
        }
    }
    let Ok(text) = str::from_utf8(&bytes) else { return bytes.into() };
    let mut numbers = FxHashMap::default();
    let numbered = RANDOM_ID.replace_all(text, |found: &Captures| {
        let next = numbers.len();
        format!("{}{}", &found[1], numbers.entry(found[2].to_owned()).or_insert(next))
    });
    numbered.into_owned().into_bytes().into()
}
