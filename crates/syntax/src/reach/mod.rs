//! A file as pins see it: each piece of code with its outside names taken out, and the list of those names.
//!
//! A pin looks the names up in the live process and hashes what it finds. So renaming or moving a helper moves no
//! hash, and rebinding a name does.

mod calls;
mod outline;
mod scan;
mod scope;

use std::sync::Arc;

use crate::Hash;

pub use calls::{is_dotted_name, is_file_name, is_setter};

/// Every function, class and top-level statement of one file.
#[derive(Debug, Default)]
pub struct Outline {
    /// At any depth, lambdas included.
    pub functions: Vec<Function>,
    pub classes: Vec<Class>,
    /// All but the `__main__` guard.
    pub statements: Vec<Statement>,
    /// What its top level imports, with the number of leading dots. `from a import b` gives `a.b`.
    pub imports: Vec<(String, u32)>,
}

#[derive(Debug)]
pub struct Function {
    /// `<lambda>` for a lambda.
    pub name: String,
    /// The line of the first decorator.
    pub line: u32,
    /// For a lambda, where its body starts and ends: lines, and columns in bytes.
    pub span: [(u32, u32); 2],
    /// The function that it is defined in, as an index.
    pub parent: Option<usize>,
    /// For a method, its class's qualified name.
    pub class: Option<String>,
    /// Positional ones first.
    pub parameters: Vec<String>,
    /// Variables set once, from nothing local: each call starts them alike.
    pub fixed_locals: Vec<String>,
    /// Parameter names and the body.
    pub code: Arc<Code>,
    pub defaults: Arc<Code>,
    pub annotations: Arc<Code>,
    pub decorators: Vec<Arc<Code>>,
}

#[derive(Debug)]
pub struct Class {
    pub qualified_name: String,
    /// The names that its body binds.
    pub members: Vec<String>,
    /// Its statements other than definitions.
    pub code: Arc<Code>,
    pub decorators: Vec<Arc<Code>>,
}

#[derive(Debug)]
pub struct Statement {
    pub binds: Vec<String>,
    pub kind: StatementKind,
    /// Of a definition, only the decorators.
    pub code: Arc<Code>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Definition,
    Import,
    /// An expression, run for its effect.
    Effect,
    Other,
}

#[derive(Debug, Default)]
pub struct Code {
    /// Of the code with a numbered hole for each reference.
    pub hash: Hash,
    pub references: Vec<Reference>,
    /// Private attribute names outside any path. They are holes too, numbered by their place here.
    pub private_names: Vec<String>,
    pub writes: Vec<Write>,
    pub passes: Vec<Pass>,
    pub method_calls: Vec<MethodCall>,
    /// What a top-level statement calls, and what it calls for the effect alone.
    pub calls: Vec<Path>,
    pub commands: Vec<Path>,
    /// What it calls and then changes the result of, as in `settings().period = 3`.
    pub getters: Vec<Path>,
    /// Its short strings, but for those that are only compared or shown. `a_*` stands for `f"a_{x}"`.
    pub strings: Vec<String>,
    /// The strings that are a call's first argument, as in `context.get("rsi")`.
    pub keys: Vec<String>,
    /// Attribute names, names of called functions, and strings that could be either. Sorted.
    pub mentions: Vec<String>,
    /// Strings that could name a file.
    pub file_names: Vec<String>,
    pub reads_files: bool,
    /// Whether it lists a folder, runs a file, or puts a file's name together.
    pub finds_files: bool,
    pub writes_files: bool,
    /// Whether it reads an attribute by a computed name.
    pub reflects: bool,
    /// Whether it calls a function that it is given or looks up, as an evaluator does.
    pub dispatches: bool,
}

impl Code {
    pub fn mentions(&self, name: &str) -> bool {
        self.mentions.binary_search_by(|mention| mention.as_str().cmp(name)).is_ok()
    }
}

/// Whether a name is private by convention.
pub fn is_private(name: &str) -> bool {
    name.starts_with('_') && !name.ends_with('_')
}

/// Such as `settings.LIMITS["rsi"]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub root: Root,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn outer_name(&self) -> Option<&str> {
        if let Root::Outer(name) = &self.root { Some(name) } else { None }
    }

    pub fn last_name(&self) -> Option<&str> {
        self.steps.last().map(Step::name).or(self.outer_name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// A variable of an enclosing function, a global or a builtin.
    Outer(String),
    /// A module that the code imports itself. `level` counts leading dots.
    Import { module: String, level: u32 },
    /// The code's own module, as `globals()` gives it.
    OwnModule,
    /// Only in a write or a pass.
    Parameter(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Attribute(String),
    Key(String),
    /// Each item that a loop takes. Only in a write or a call.
    Each,
}

impl Step {
    pub fn name(&self) -> &str {
        if let Self::Attribute(name) | Self::Key(name) = self { name } else { "" }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub path: Path,
    pub usage: Usage,
}

/// How much of what a path leads to can matter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Whole,
    /// Items are looked up, so their order does not matter.
    Lookup,
    /// `.get("key")`.
    Key(String),
    /// An attribute is read by a computed name that starts so.
    Prefix(String),
    /// A module is imported by a computed name, which starts as the path's does.
    ComputedImport,
    /// Assigned and not read.
    Rebind,
    /// Items are put in and not read.
    Fill,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub path: Path,
    /// Whether the object at the path is changed, and not replaced.
    pub inside: bool,
    pub kind: WriteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    /// Stores what the caller hands over, as a registration or a setting does.
    Setter,
    /// Fills in what a test found missing, or counts.
    Memo,
    /// Stores something made from local variables.
    Computed,
    /// Removes, or stores what any call would.
    Reset,
}

/// A call of a method, or of `__setitem__`, on an object that outlives the call.
#[derive(Clone, Debug)]
pub struct MethodCall {
    pub receiver: Path,
    /// Whether the object is an item of what the path leads to.
    pub inside: bool,
    pub name: String,
}

/// An object handed to a function, which may write to it.
#[derive(Clone, Debug)]
pub struct Pass {
    pub callee: Path,
    pub position: usize,
    pub keyword: Option<String>,
    pub argument: Path,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(source: &str) -> Arc<Code> {
        Outline::of(source.as_bytes()).unwrap().functions[0].code.clone()
    }

    fn names(source: &str) -> Vec<String> {
        code(source).references.iter().filter_map(|found| found.path.outer_name().map(str::to_owned)).collect()
    }

    #[test]
    fn outside_names_do_not_count_but_their_pattern_does() {
        let plain = code("def f(x): return a(x) + b + a(b)").hash;
        assert_eq!(plain, code("def g(x):\n from m import c\n return c(x) + n.K['k'] + c(n.K['k'])").hash);
        assert_ne!(plain, code("def f(x): return a(x) + b + b(a)").hash);
    }

    #[test]
    fn an_inner_scope_hides_no_global() {
        assert_eq!(names("def f(): return [k for k in k], lambda j=j: j"), ["k", "j"]);
        assert_eq!(names("def f():\n def g(a): b = a\n class C: c = 1\n return a, b, c, g"), ["a", "b", "c"]);
        assert_eq!(names("def f(xs):\n [y := x for x in xs]\n try: y\n except E as e: e"), ["E"]);
    }

    #[test]
    fn writes_are_told_apart() {
        let kind = |source| code(source).writes[0].kind;
        assert_eq!(kind("def f(n, fn):\n if n in R: raise E\n R[n] = fn"), WriteKind::Setter);
        assert_eq!(kind("def f(n):\n c = C\n if n not in c: c[n] = g(n)"), WriteKind::Memo);
        assert_eq!(kind("def f(n): P.update(load(n))"), WriteKind::Computed);
    }
}
