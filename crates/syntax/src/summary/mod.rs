//! What one parse of a file yields: for each definition and each module- or class-level statement, what it binds,
//! what it mentions, and what running it would do. Nothing here looks beyond the file.

mod changes;
mod code;
mod docs;
mod in_place;
mod items;
mod locals;
mod mentions;
mod reader;
mod reflection;
mod sealed;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use code::{Acts, Code, Flags, Import, Lazy, Mention, Root, Sym, Use, is_reading_method, words};
pub(crate) use locals::{last_name, literal};

use crate::{Hash, SyntaxError, with_tree};

/// Changes whenever a summary of the same text would, so that cached ones are not reused.
pub const VERSION: u32 = 7;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// In source order, each class before its members. Blocks that can never run are left out.
    pub items: Vec<Item>,
    /// Each name that a module-level item binds, with that item, sorted.
    names: Vec<(Sym, u32)>,
    /// The `from ... import *` items.
    pub stars: Vec<u32>,
    pub exports: Exports,
    pub doc: Hash,
    /// It has `from __future__ import annotations`.
    pub lazy_annotations: bool,
}

/// What `__all__` says.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exports {
    pub declared: bool,
    pub listed: Vec<Sym>,
    /// It may hold more, or fewer, than `listed`.
    pub computed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    /// A definition's unit name, such as `Net.forward`; else the names bound, or what is called.
    pub label: String,
    pub kind: Kind,
    pub binds: SmallVec<[Sym; 2]>,
    /// The class whose body holds it.
    pub parent: Option<u32>,
    /// The `if`, `try` or loop that holds it.
    pub guard: Option<u32>,
    /// It stands under `if __name__ == "__main__"`.
    pub main_only: bool,
    /// Of the statement, or of a definition's name, kind and decorators; and of the branches that lead to it.
    pub hash: Hash,
    pub line: u32,
    /// What is evaluated when the statement runs: for a definition, its decorators and bases.
    pub header: Lazy,
    /// It stands in the body of a `try` or of `with suppress`, so it is allowed to fail.
    pub caught: bool,
    /// Global names that it reads as it runs, and that neither a builtin nor an earlier line provides.
    pub unbound: SmallVec<[Sym; 2]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Kind {
    Function(Function),
    Class(Class),
    /// One name of an import statement.
    Import(Box<Import>),
    Statement {
        /// It changes a container or definition of this file in place, and binds no new object to its name.
        amends: bool,
        annotated: bool,
    },
    /// The test of an `if`, or the body of a `try`: whatever decides which of the items inside it run.
    Guard {
        catches: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    pub unit: Hash,
    pub signature: Hash,
    pub doc: Hash,
    /// Of its lines as they are written.
    pub text: Hash,
    /// Of the arguments and globals that it changes in place; zero if there are none.
    pub in_place: Hash,
    pub body: Lazy,
    pub defaults: Lazy,
    pub annotations: Lazy,
    pub last_line: u32,
    /// Calling it binds its arguments and starts no frame: it is a generator or a coroutine.
    pub deferred: bool,
    /// A decorator's name speaks of caching or memoising.
    pub cached: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Class {
    pub unit: Hash,
    pub doc: Hash,
    /// One past its last member.
    pub end: u32,
}

impl Summary {
    pub fn of(source: &[u8]) -> Result<Self, SyntaxError> {
        with_tree(source, items::summarise)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn item(&self, at: u32) -> &Item {
        &self.items[at as usize]
    }

    pub fn numbered(&self) -> impl Iterator<Item = (u32, &Item)> {
        (0..).zip(&self.items)
    }

    pub fn names(&self) -> &[(Sym, u32)] {
        &self.names
    }

    /// The module-level items that bind `name`, in order, star imports aside.
    pub fn binders(&self, name: Sym) -> impl Iterator<Item = u32> {
        let from = self.names.partition_point(|(bound, _)| *bound < name);
        self.names[from..].iter().take_while(move |(bound, _)| *bound == name).map(|(_, at)| *at)
    }

    /// What stands directly in the body of a class.
    pub fn members(&self, class: u32) -> impl Iterator<Item = (u32, &Item)> {
        let end = if let Kind::Class(it) = &self.item(class).kind { it.end } else { class };
        (class + 1..end).map(|at| (at, self.item(at))).filter(move |(_, item)| item.parent == Some(class))
    }

    /// The definitions that make up a unit.
    pub fn definitions(&self, unit: &str) -> SmallVec<[u32; 2]> {
        let outermost = self.binders(Sym::of(unit.split('.').next().unwrap_or(unit)));
        let spans =
            outermost.map(|at| at..if let Kind::Class(class) = &self.item(at).kind { class.end } else { at + 1 });
        spans.flatten().filter(|&at| self.item(at).is_definition() && self.item(at).label == unit).collect()
    }

    /// The function that a code object belongs to, by its qualified name, else by its first line.
    /// `Ok(None)` is code that is part of a module- or class-level statement.
    pub fn unit_of(&self, qualified: &str, line: u32) -> Result<Option<&str>, Unplaced> {
        let outer = qualified.split(".<locals>").next().unwrap_or(qualified);
        let spans =
            |item: &&Item| item.function().is_some_and(|function| (item.line..=function.last_line).contains(&line));
        let named = self.definitions(outer);
        let by_name = named.iter().map(|&at| self.item(at));
        // A lambda among a function's defaults has no name of that function's, but it has its lines.
        let function = by_name.clone().find(spans).or_else(|| self.items.iter().find(spans));
        match function.or_else(|| by_name.clone().find(|item| item.function().is_some())) {
            Some(function) => Ok(Some(&function.label)),
            None if !named.is_empty() || outer.contains('<') => Ok(None),
            None => Err(Unplaced),
        }
    }

    /// Whether statements above `line` could have run a function of this file.
    pub fn runs_own_code_before(&self, line: u32) -> bool {
        let is_own = |name| self.binders(name).any(|at| self.item(at).is_definition());
        let runs = |mention: &Mention| matches!(mention.root, Root::Global(name) if mention.depth == 0 && is_own(name));
        self.items
            .iter()
            .take_while(|item| item.line < line)
            .flat_map(Item::evaluated)
            .any(|code| code.mentions.iter().any(runs))
    }
}

/// Whether a top-level module belongs to the standard library of a supported Python.
pub fn is_standard(module: &str) -> bool {
    [11, 15].into_iter().any(|minor| ruff_python_stdlib::sys::is_known_standard_library(minor, module))
}

/// Whether a standard module is missing from some supported Python, or from every system but Windows.
pub fn may_be_missing(module: &str) -> bool {
    ![11, 15].into_iter().all(|minor| ruff_python_stdlib::sys::is_known_standard_library(minor, module))
        || crate::among("_winapi msvcrt nt winreg winsound", module)
}

/// The source has no such code.
#[derive(Debug, PartialEq)]
pub struct Unplaced;

impl Item {
    pub fn is_definition(&self) -> bool {
        matches!(self.kind, Kind::Function(_) | Kind::Class(_))
    }

    pub fn function(&self) -> Option<&Function> {
        if let Kind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// All that is evaluated when the statement runs: the header, and a function's defaults.
    pub fn evaluated(&self) -> impl Iterator<Item = &Code> {
        let defaults = self.function().map(|function| &function.defaults);
        [&self.header].into_iter().chain(defaults).filter(|code| !code.is_empty()).map(Lazy::get)
    }

    pub fn decorators(&self) -> impl Iterator<Item = &Mention> {
        self.header.get().mentions.iter().filter(|mention| mention.usage.decorates())
    }

    /// A definition's own name, without its classes.
    pub fn name(&self) -> &str {
        self.label.rsplit('.').next().unwrap_or(&self.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_code_objects() {
        let source = "class A:\n    key = lambda: 1\n    def f(self):\n        def inner(): pass\n";
        let summary = Summary::of(source.as_bytes()).unwrap();
        assert_eq!(summary.unit_of("A.f.<locals>.inner", 4), Ok(Some("A.f")));
        assert_eq!(summary.unit_of("resumed_in_f", 4), Ok(Some("A.f")));
        assert_eq!(summary.unit_of("A.<lambda>", 2), Ok(None));
        assert_eq!(summary.unit_of("A", 1), Ok(None));
        assert_eq!(summary.unit_of("ghost", 9), Err(Unplaced));
    }

    #[test]
    fn survives_the_cache() {
        let summary = Summary::of(b"import os\ndef f(x=os.sep): return g(x)").unwrap();
        let back = Summary::from_bytes(&summary.to_bytes()).unwrap();
        assert_eq!(back.item(1).function().unwrap().body.get().mentions[0].root, Root::Global(Sym::of("g")));
    }
}
