//! Finds `<span data-result="key">`, images and Quarto's includes in Markdown.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::Scan;
use crate::document::{Citation, Inclusion, Slot, Spot};

const KEY: &str = "data-result";
const FORMAT: &str = "data-format";

pub(super) fn scan(scan: &mut Scan, source: usize) {
    // The parser does not end a code fence at a lone carriage return. Offsets stay as they are.
    let lines: Vec<String> = scan.text(source).split("\r\n").map(|line| line.replace('\r', "\n")).collect();
    let text = lines.join("\r\n");
    let mut markdown = Markdown { scan, source, text: &text };
    let (code, prose) = markdown.structure();
    let mut slots = markdown.tags(&code).into_iter().peekable();
    for range in prose {
        while slots.next_if(|slot| slot.end <= range.start).is_some() {}
        if slots.peek().is_none_or(|slot| range.end <= slot.start) {
            scan.prose(source, range);
        }
    }
}

struct Markdown<'s, 'a> {
    scan: &'s mut Scan<'a>,
    source: usize,
    text: &'s str,
}

/// An opening HTML tag.
struct Opening<'t> {
    name: &'t str,
    attributes: Vec<(&'t str, &'t str)>,
    /// Zero if it does not end.
    length: usize,
    /// It does not end, and what could not be read of it names a key.
    is_broken_citation: bool,
}

impl Markdown<'_, '_> {
    fn spot(&self, offset: usize) -> Spot {
        Spot { source: self.source, offset }
    }

    /// Notes the images, and gives the ranges of code and of running text.
    fn structure(&mut self) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
        let body = self.text.trim_start_matches('\u{feff}');
        let skipped = self.text.len() - body.len();
        let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
        let (mut code, mut prose, mut quiet_until) = (Vec::new(), Vec::new(), 0);
        for (event, range) in Parser::new_ext(body, options).into_offset_iter() {
            let range = range.start + skipped..range.end + skipped;
            match event {
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => {
                    quiet_until = range.end;
                    code.push(range);
                }
                Event::Start(Tag::MetadataBlock(_)) => quiet_until = range.end,
                Event::Start(Tag::Image { dest_url, .. }) => self.image(range.start, &dest_url),
                Event::Text(_) if range.start >= quiet_until => prose.push(range),
                _ => {}
            }
        }
        (code, prose)
    }

    fn image(&mut self, offset: usize, url: &str) {
        let path = url.split(['?', '#']).next().unwrap_or_default().replace("%20", " ");
        if !path.contains(':') && !path.is_empty() {
            let (mut folders, name) = self.scan.anchor(self.source, &path);
            folders.insert(0, self.scan.folder_of(0));
            let spot = self.spot(offset);
            self.scan.note(Inclusion { spot, name: name.to_owned(), folders, endings: &[""], required: false });
        }
    }

    /// Reads the HTML outside `code`, and gives the ranges that citations fill.
    fn tags(&mut self, code: &[Range<usize>]) -> Vec<Range<usize>> {
        let (mut slots, mut done) = (Vec::new(), 0);
        for at in memchr::memchr_iter(b'<', self.text.as_bytes()) {
            let (before, rest) = self.text.split_at(at);
            let in_code = code.get(code.partition_point(|code| code.end <= at)).is_some_and(|code| code.contains(&at));
            if at < done || in_code || before.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
                continue;
            }
            if rest.starts_with("<!--") {
                let end = rest.find("-->");
                done = at + end.unwrap_or(0);
                if self.scan.spend(self.spot(at), end.unwrap_or(rest.len())).is_none() {
                    break;
                }
            } else if before.ends_with("{{") && !before.ends_with("{{{") {
                self.shortcode(at);
            } else if let Some(range) = self.tag(at) {
                done = range.end;
                slots.push(range);
            }
        }
        slots
    }

    /// Quarto's `{{< include file >}}`.
    fn shortcode(&mut self, at: usize) -> Option<()> {
        let words = self.text[at + 1..].split(['<', '\n']).next()?.split_once(">}}")?.0;
        let path = words.trim().strip_prefix("include ")?.trim().trim_matches('"');
        let (mut folders, name) = self.scan.anchor(self.source, path);
        folders.insert(0, self.scan.folder_of(0));
        let inclusion =
            Inclusion { spot: self.spot(at), name: name.to_owned(), folders, endings: &[""], required: true };
        let source = self.scan.enter(inclusion)?;
        scan(self.scan, source);
        self.scan.leave();
        Some(())
    }

    fn tag(&mut self, at: usize) -> Option<Range<usize>> {
        let opening = Opening::read(&self.text[at..]);
        let attribute = |wanted: &str| {
            opening.attributes.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| *value)
        };
        if let Some(url) = attribute("src").filter(|_| opening.name.eq_ignore_ascii_case("img")) {
            self.image(at, url);
        }
        let key = attribute(KEY).or(opening.is_broken_citation.then_some(""))?.to_owned();
        let format = attribute(FORMAT).unwrap_or_default().to_owned();
        let spot = self.spot(at);
        let slot = self.slot(&opening, at).map_err(|message| self.scan.error(spot, message)).ok()?;
        self.scan.cite(Citation { spot, key, format, slot: Some(slot.clone()) });
        Some(slot.range)
    }

    /// Strict, since `build` replaces all that is in it.
    fn slot(&self, opening: &Opening, at: usize) -> Result<Slot, String> {
        let name = opening.name.to_ascii_lowercase();
        if opening.length == 0 || !matches!(name.as_str(), "span" | "div") {
            return Err(format!("this citation is malformed; write <span {KEY}=\"key\"></span>"));
        }
        let start = at + opening.length;
        let (inside, after) = self.text[start..].split_at(self.text[start..].find('<').unwrap_or(0));
        let closing = format!("</{name}>");
        let is_block = name == "div";
        let mut lines = inside.split('\n').map(str::trim);
        let holds_only_ours =
            if is_block { lines.all(|line| line.is_empty() || line.starts_with('|')) } else { lines.count() <= 2 };
        if !after.get(..closing.len()).is_some_and(|end| end.eq_ignore_ascii_case(&closing)) || !holds_only_ours {
            return Err(format!(
                "this citation is not closed, or holds more than its value; add the missing {closing}"
            ));
        }
        Ok(Slot { range: start..start + inside.len(), is_block })
    }
}

impl<'t> Opening<'t> {
    /// `text` starts with `<`.
    fn read(text: &'t str) -> Self {
        let whole = &text[..text[1..].find('<').map_or(text.len(), |length| length + 1)];
        let split = |text: &'t str, end: &dyn Fn(char) -> bool| text.split_at(text.find(end).unwrap_or(text.len()));
        let (name, mut rest) = split(&whole[1..], &|c| !c.is_ascii_alphanumeric());
        let mut opening = Self { name, attributes: Vec::new(), length: 0, is_broken_citation: false };
        while !name.is_empty() && rest.starts_with(char::is_whitespace) {
            let (attribute, after) = split(rest.trim_start(), &|c| !c.is_ascii_alphanumeric() && !"-_:".contains(c));
            let assigned = after.trim_start().strip_prefix('=').map(str::trim_start);
            let value;
            (value, rest) = match assigned.map(|text| (text, text.chars().next())) {
                Some((text, Some(quote @ ('"' | '\'')))) => text[1..].split_once(quote).unwrap_or_default(),
                Some((text, Some('“' | '”' | '‘' | '’'))) => (text, ""),
                Some((text, _)) => split(text, &|c| c.is_whitespace() || c == '>'),
                None => ("", after),
            };
            opening.attributes.push((attribute, value));
        }
        if rest.starts_with('>') {
            opening.length = whole.len() - rest.len() + 1;
        } else {
            opening.is_broken_citation = matches!(name, "span" | "div") && whole.contains(KEY);
        }
        opening
    }
}
