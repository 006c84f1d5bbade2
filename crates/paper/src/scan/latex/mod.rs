//! Finds `\result[format]{key}` and included files in LaTeX, in the order that TeX would meet them.

mod commands;
mod cursor;
mod files;
mod macros;

use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use self::commands::{Command, NOT_PROSE, VERBATIM};
use self::cursor::Cursor;
use self::macros::{Macro, Macros};
use super::{DEEPEST, Scan};
use crate::document::{Citation, Spot};

/// What expanding a macro costs beyond its text.
const COST_OF_MACRO: usize = 256;

pub(super) fn scan(scan: &mut Scan, main: usize) {
    let mut macros = Macros::default();
    let job = scan.document.sources[main].path.file_stem().unwrap_or_default().to_string_lossy();
    macros.set("jobname", Rc::new(Macro::plain(&job)));
    let mut transparent = Cursor::new(r"\subfix#1{#1}\detokenize#1{#1}");
    while let Some((name, meaning)) = Macro::read("def", &mut transparent) {
        macros.set(name, Rc::new(meaning));
    }
    let mut folders = vec![scan.folder_of(main), scan.paths.root().to_owned()];
    folders.dedup();
    let in_body = !scan.text(main).contains("\\documentclass");
    let (graphics, optional, verbatim, expanding) = Default::default();
    Latex { scan, macros, folders, graphics, optional, verbatim, expanding, in_body, drawings: 0 }.file(main, false);
}

struct Latex<'s, 'a> {
    scan: &'s mut Scan<'a>,
    macros: Macros,
    /// Where relative names are looked for.
    folders: Vec<PathBuf>,
    /// From `\graphicspath`.
    graphics: Vec<String>,
    /// Files that may be missing.
    optional: FxHashSet<String>,
    /// The paper's own verbatim environments.
    verbatim: FxHashSet<String>,
    /// The macros whose bodies are being read, outermost first.
    expanding: Vec<String>,
    in_body: bool,
    /// How many environments that hold no prose are open.
    drawings: usize,
}

/// Where a piece of text comes from.
#[derive(Clone, Copy)]
struct Context {
    source: usize,
    /// For a macro's body, the offset of the use or definition.
    pinned: Option<usize>,
    in_definition: bool,
    in_package: bool,
}

impl Context {
    /// Definitions and packages hold much that only TeX can make sense of.
    fn is_lenient(self) -> bool {
        self.in_definition || self.in_package
    }
}

impl Latex<'_, '_> {
    fn file(&mut self, source: usize, in_package: bool) {
        self.read(&self.scan.text(source), Context { source, pinned: None, in_definition: false, in_package });
    }

    fn read(&mut self, text: &str, context: Context) {
        let mut cursor = Cursor::new(text);
        while !cursor.rest().is_empty() {
            let start = cursor.at;
            cursor.plain();
            if self.in_body && self.drawings == 0 && context.pinned.is_none() && !context.in_package {
                self.scan.prose(context.source, start..cursor.at);
            }
            let spot = Spot { source: context.source, offset: context.pinned.unwrap_or(cursor.at) };
            if cursor.comment() {
                continue;
            }
            let Some(name) = cursor.command() else { return };
            match Command::named(name) {
                Some(command) if !self.is_wrapper(name, command) => {
                    self.obey(command, name, &mut cursor, spot, context)
                }
                _ => self.expand(name, &mut cursor, spot, context),
            };
            if self.scan.spend(spot, cursor.take_wasted()).is_none() {
                return;
            }
        }
    }

    /// Whether the author gave a name such as `\citeresult` a meaning of their own.
    fn is_wrapper(&self, name: &str, command: Command) -> bool {
        matches!(command, Command::Setting(_)) && self.macros.get(name).is_some_and(|meaning| meaning.matters)
    }

    fn obey(&mut self, command: Command, name: &str, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        match command {
            Command::Result => self.result(cursor, spot, context),
            Command::Input => self.input(cursor, spot, context, true, false),
            Command::InputIfPresent => self.input(cursor, spot, context, false, false),
            Command::Subfile => self.input(cursor, spot, context, true, true),
            Command::Import => self.import(cursor, spot, context)?,
            Command::Package => self.packages(cursor, spot, context)?,
            Command::Asset(others, endings) => {
                skip_arguments(cursor, others)?;
                self.asset(cursor, spot, context, endings);
            }
            Command::Plot => self.plot(cursor, spot, context),
            Command::GraphicsPath => self.graphics_path(cursor, spot, context)?,
            Command::IfFileExists => self.allow_missing(cursor)?,
            Command::Define => self.define(name, cursor, spot, context)?,
            Command::Let => self.alias(cursor, context)?,
            Command::NewVerbatim => drop(self.verbatim.insert(cursor.group()?.to_owned())),
            Command::Begin if context.pinned.is_none() => self.begin(cursor)?,
            Command::End if context.pinned.is_none() => self.end(cursor)?,
            Command::EndInput if context.pinned.is_none() && cursor.follows_line_end(spot.offset) => cursor.finish(),
            Command::Begin | Command::End | Command::EndInput => {}
            Command::IfFalse => cursor.false_branch(),
            Command::Verb => {
                cursor.eat('*');
                cursor.verbatim();
            }
            Command::Verbatim(others) => {
                skip_arguments(cursor, others)?;
                cursor.verbatim();
            }
            Command::Quote => drop(cursor.command()),
            Command::Setting(count) => self.setting(count, cursor, spot, context),
        }
        Some(())
    }

    /// Reads arguments that are not prose, and yet may cite.
    fn setting(&mut self, count: usize, cursor: &mut Cursor, spot: Spot, context: Context) {
        let start = cursor.at;
        skip_arguments(cursor, count);
        if cursor.since(start).contains('\\') {
            self.read_body("", cursor.since(start), spot, context);
        }
    }

    fn result(&mut self, cursor: &mut Cursor, spot: Spot, context: Context) {
        if !cursor.sees('[') && !cursor.sees('{') {
            return;
        }
        let format = cursor.option().unwrap_or_default();
        let (format_is_open, has_key) = (cursor.sees('['), cursor.sees('{'));
        let key = cursor.group().filter(|key| !key.contains("\\result") && !has_blank_line(key));
        let message = match key.map(|key| self.macros.spell(key).zip(self.macros.spell(format))) {
            // The macros in it may mean something else by the time that it is used.
            _ if context.in_definition && key.is_some_and(has_macro) => return,
            Some(Some((key, format))) => return self.scan.cite(Citation { spot, key, format, slot: None }),
            _ if context.is_lenient() => return,
            Some(None) => "this key or format is computed; write it out, or use a macro made by \\newcommand",
            None if format_is_open => "this citation's format is not closed; add the missing ], and write pct for %",
            None if has_key => "this citation is not closed; add the missing }",
            None => "this citation has no key; write \\result[format]{key}",
        };
        self.scan.error(spot, message);
    }

    fn begin(&mut self, cursor: &mut Cursor) -> Option<()> {
        let name = cursor.group()?;
        let kind = name.trim_end_matches('*');
        if kind == "filecontents" {
            self.allow_missing(cursor);
        } else if VERBATIM.contains(&kind) || self.verbatim.contains(name) {
            cursor.at += cursor.find(&format!("\\end{{{name}}}"))?;
        }
        self.in_body |= name == "document";
        self.drawings += usize::from(NOT_PROSE.contains(&name));
        Some(())
    }

    fn end(&mut self, cursor: &mut Cursor) -> Option<()> {
        let name = cursor.group()?;
        self.drawings = self.drawings.saturating_sub(usize::from(NOT_PROSE.contains(&name)));
        // An earlier one may stand in a conditional.
        if name == "document" && cursor.find("\\end{document}").is_none() {
            cursor.finish();
        }
        Some(())
    }

    fn define(&mut self, definer: &str, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        let (name, mut meaning) = Macro::read(definer, cursor)?;
        let mut body = Cursor::new(&meaning.body);
        meaning.matters = std::iter::from_fn(|| body.next_command()).any(|used| self.matters(used));
        meaning.from_package = context.in_package;
        if meaning.matters {
            // It may be used in a way that the scan cannot see.
            self.read_body(name, &meaning.body, spot, Context { in_definition: true, ..context });
        }
        if !context.in_definition && (definer != "providecommand" || self.macros.get(name).is_none()) {
            self.macros.set(name, Rc::new(meaning));
        }
        Some(())
    }

    fn matters(&self, name: &str) -> bool {
        Command::named(name).is_some_and(Command::cites_or_includes) || self.macros.get(name).is_some_and(|m| m.matters)
    }

    fn alias(&mut self, cursor: &mut Cursor, context: Context) -> Option<()> {
        let name = cursor.command()?;
        cursor.eat('=');
        let meaning = match cursor.command().filter(|_| !context.in_definition)? {
            old @ ("result" | "includegraphics") => {
                let definition = format!("\\new[2][]{{\\{old}[#1]{{#2}}}}");
                let (_, meaning) = Macro::read("newcommand", &mut Cursor::new(&definition))?;
                Rc::new(Macro { matters: true, from_package: context.in_package, ..meaning })
            }
            old => self.macros.get(old)?,
        };
        self.macros.set(name, meaning);
        Some(())
    }

    fn expand(&mut self, name: &str, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        let meaning = self.macros.get(name).filter(|meaning| meaning.matters && !context.in_definition)?;
        if self.expanding.iter().filter(|open| *open == name).count() > 1 {
            return None;
        }
        let arguments = meaning.arguments(cursor)?;
        self.scan.spend(spot, meaning.filled(&arguments).map(|part| 1 + part.len()).sum())?;
        let body: String = meaning.filled(&arguments).collect();
        self.read_body(
            name,
            &body,
            spot,
            Context { in_package: context.in_package || meaning.from_package, ..context },
        );
        Some(())
    }

    fn read_body(&mut self, name: &str, body: &str, spot: Spot, context: Context) {
        if self.expanding.len() >= DEEPEST {
            self.scan.error(spot, format!("macros are nested over the limit of {DEEPEST} deep"));
        } else if self.scan.spend(spot, COST_OF_MACRO + body.len()).is_some() {
            self.expanding.push(name.to_owned());
            self.read(body, Context { pinned: Some(spot.offset), ..context });
            self.expanding.pop();
        }
    }
}

/// Skips a star, a Beamer overlay, options, and `count` arguments with their options.
fn skip_arguments(cursor: &mut Cursor, count: usize) -> Option<()> {
    cursor.eat('*');
    if cursor.rest().starts_with('<') {
        cursor.take_while(|c| !matches!(c, '>' | '\n'));
        cursor.eat('>');
    }
    while cursor.option().is_some() {}
    (0..count).try_for_each(|_| cursor.group().map(drop))
}

fn has_blank_line(text: &str) -> bool {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    text.split_inclusive(end).skip(1).any(|line| line.ends_with(end) && line.trim().is_empty())
}

fn has_macro(text: &str) -> bool {
    text.split('\\').skip(1).any(|after| after.starts_with(char::is_alphabetic))
}
