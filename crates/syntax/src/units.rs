//! Splits a file into units: the module, each class and each function, with a hash apiece.

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Stmt, StmtClassDef};
use ruff_text_size::{Ranged, TextLen, TextRange};
use rustc_hash::FxHashMap;

use crate::{Encoder, Hash, Lines};

/// `<module>`, `Class`, `func` or `Class.method`. All the definitions of one name form one unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    pub hash: Hash,
    /// The first and last line of each definition, decorators included. `<module>` spans the file.
    pub lines: Vec<(u32, u32)>,
}

/// The units of a file: `<module>` first, then the rest in order of first definition.
pub fn units(source: &str, body: &[Stmt]) -> Vec<Unit> {
    let mut found =
        Found { source, lines: Lines::new(source), scope: String::new(), at: FxHashMap::default(), drafts: Vec::new() };
    own_statements(found.draft("<module>", TextRange::up_to(source.trim_end().text_len())), body);
    found.visit_body(body);
    found
        .drafts
        .into_iter()
        .map(|Draft { name, encoder, lines }| Unit { name, hash: encoder.finish(), lines })
        .collect()
}

fn own_statements(encoder: &mut Encoder, body: &[Stmt]) {
    let own = body.iter().filter(|stmt| !matches!(stmt, Stmt::FunctionDef(_) | Stmt::ClassDef(_)));
    own.fold(encoder, Encoder::scope_stmt).tag(0);
}

struct Draft<'a> {
    name: String,
    encoder: Encoder<'a>,
    lines: Vec<(u32, u32)>,
}

struct Found<'a> {
    source: &'a str,
    lines: Lines,
    /// The enclosing classes, each followed by a dot.
    scope: String,
    at: FxHashMap<String, usize>,
    drafts: Vec<Draft<'a>>,
}

impl<'a> Found<'a> {
    fn draft(&mut self, name: &str, range: TextRange) -> &mut Encoder<'a> {
        let at = *self.at.entry([&self.scope, name].concat()).or_insert_with_key(|name| {
            self.drafts.push(Draft { name: name.clone(), encoder: Encoder::new(self.source), lines: Vec::new() });
            self.drafts.len() - 1
        });
        let draft = &mut self.drafts[at];
        draft.lines.push((self.lines.line(range.start()), self.lines.line(range.end())));
        &mut draft.encoder
    }

    fn class(&mut self, class: &StmtClassDef) {
        own_statements(self.draft(&class.name, class.range).class_header(class), &class.body);
        let outer = self.scope.len();
        self.scope.extend([class.name.as_str(), "."]);
        self.visit_body(&class.body);
        self.scope.truncate(outer);
    }
}

impl StatementVisitor<'_> for Found<'_> {
    fn visit_stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::FunctionDef(function) => _ = self.draft(&function.name, function.range()).stmt(stmt),
            Stmt::ClassDef(class) => self.class(class),
            _ => walk_stmt(self, stmt),
        }
    }
}
