//! The LaTeX commands that name files.

use std::path::{Path, PathBuf};

use super::commands::{DISTRIBUTED, EXACT, SOURCE};
use super::cursor::Cursor;
use super::{Context, Latex};
use crate::document::{Inclusion, Spot};

impl Latex<'_, '_> {
    /// A file's name without TeX's quoting, or `None` if it cannot be known.
    fn file_name(&mut self, written: &str, spot: Spot, context: Context) -> Option<String> {
        let name = self.macros.spell(written).map(|name| name.replace("\\_", "_").replace(['"', '{', '}'], ""));
        if name.is_none() && !context.is_lenient() {
            self.scan.computed_name(spot);
        }
        name.map(|name| name.trim().to_owned())
    }

    fn unclosed(&mut self, cursor: &Cursor, spot: Spot, context: Context) {
        if cursor.sees('{') && !context.is_lenient() {
            self.scan.error(spot, "this file name is not closed; add the missing }");
        }
    }

    /// `\input` and its kin. The included file also looks in its own folder if `moves`.
    pub(super) fn input(&mut self, cursor: &mut Cursor, spot: Spot, context: Context, required: bool, moves: bool) {
        cursor.option();
        let written = match cursor.group() {
            Some(written) => written,
            None if cursor.sees('{') => return self.unclosed(cursor, spot, context),
            None => {
                cursor.blanks();
                cursor.take_while(|c| !c.is_whitespace() && !"\\%}".contains(c))
            }
        };
        if let Some(name) = self.file_name(written, spot, context) {
            self.follow(name, spot, context, required, moves);
        }
    }

    pub(super) fn import(&mut self, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        cursor.eat('*');
        let (folder, file) = (cursor.group()?, cursor.group()?);
        let path = Path::new(&self.file_name(folder, spot, context)?).join(self.file_name(file, spot, context)?);
        self.follow(path.to_str()?.to_owned(), spot, context, true, true);
        Some(())
    }

    fn follow(&mut self, name: String, spot: Spot, context: Context, required: bool, moves: bool) {
        if context.in_definition || name.is_empty() || name.starts_with('|') {
            return;
        }
        let stem = name.strip_suffix(".tex").unwrap_or(&name);
        let comes_from_tex = DISTRIBUTED.contains(&stem)
            || [".bbl", ".def", ".cfg", ".sty", ".code", ".aux", ".ind"].iter().any(|end| stem.ends_with(end));
        let required = required && !context.in_package && !comes_from_tex && !self.optional.contains(stem);
        let inclusion = Inclusion { spot, name, folders: self.folders.clone(), endings: SOURCE, required };
        let Some(source) = self.scan.enter(inclusion) else { return };
        let (folders, in_body) = (self.folders.clone(), self.in_body);
        if moves {
            self.folders.insert(0, self.scan.folder_of(source));
        }
        self.file(source, context.in_package);
        (self.folders, self.in_body) = (folders, in_body || self.in_body);
        self.scan.leave();
    }

    /// A package beside the paper may hold the author's macros.
    pub(super) fn packages(&mut self, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        cursor.option();
        for name in self.macros.spell(cursor.group()?)?.split(',').map(str::trim) {
            if name.rsplit('/').next() == Some("unstale") || context.in_definition {
                continue;
            }
            let (name, folders) = (name.to_owned(), self.folders.clone());
            if let Some(source) =
                self.scan.enter(Inclusion { spot, name, folders, endings: &[".sty"], required: false })
            {
                self.file(source, true);
                self.scan.leave();
            }
        }
        Some(())
    }

    pub(super) fn asset(&mut self, cursor: &mut Cursor, spot: Spot, context: Context, endings: &'static [&str]) {
        let Some(written) = cursor.group() else { return self.unclosed(cursor, spot, context) };
        // A table can be given in place of its file.
        if endings == EXACT
            && (written.trim().contains(['\n', '\r']) || written.contains('\\') && !written.contains('.'))
        {
            return;
        }
        let Some(name) = self.file_name(written, spot, context).filter(|_| !context.in_definition) else { return };
        let further = self.graphics.iter().flat_map(|below| self.folders.iter().map(move |folder| folder.join(below)));
        let folders: Vec<PathBuf> = self.folders.iter().cloned().chain(further).collect();
        self.scan.note(Inclusion { spot, name, folders, endings, required: false });
    }

    /// `\addplot[options] table[options] {file}`.
    pub(super) fn plot(&mut self, cursor: &mut Cursor, spot: Spot, context: Context) {
        cursor.take_while(|c| matches!(c, '3' | '+' | ' '));
        cursor.option();
        cursor.blanks();
        if matches!(cursor.take_while(|c| c.is_ascii_alphabetic()), "table" | "file" | "graphics") {
            cursor.option();
            self.asset(cursor, spot, context, EXACT);
        }
    }

    pub(super) fn graphics_path(&mut self, cursor: &mut Cursor, spot: Spot, context: Context) -> Option<()> {
        let mut list = Cursor::new(cursor.group().filter(|_| !context.in_definition)?);
        // A subfile's own list must not hide the main file's, so the lists add up.
        let folders: Vec<String> =
            std::iter::from_fn(|| list.group()).filter_map(|folder| self.file_name(folder, spot, context)).collect();
        self.scan.spend(spot, 64 * self.graphics.len() * (1 + folders.len()))?;
        self.graphics.retain(|known| !folders.contains(known));
        self.graphics.splice(..0, folders);
        Some(())
    }

    /// Notes a file that the paper makes itself or does without.
    pub(super) fn allow_missing(&mut self, cursor: &mut Cursor) -> Option<()> {
        cursor.option();
        let name = self.macros.spell(cursor.group()?)?;
        self.optional.insert(name.strip_suffix(".tex").unwrap_or(&name).to_owned());
        Some(())
    }
}
