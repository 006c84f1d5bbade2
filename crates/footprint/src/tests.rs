//! Each rule alone, on sources held in memory.

use std::collections::{BTreeMap, BTreeSet};

use unstale_syntax::Hash;
use unstale_syntax::summary::Summary;

use crate::finder::{self, Folders, Listing};
use crate::{Observations, Observed, Sources, World};

#[derive(Default)]
struct Memory {
    summaries: BTreeMap<String, Summary>,
    listings: BTreeMap<String, Listing>,
    empty: Listing,
}

impl Memory {
    /// `text` is `exp.py`, and then other files, each after a line `-- path`.
    fn new(text: &str) -> Self {
        let mut memory = Self::default();
        for part in format!("exp.py\n{text}").split("\n-- ") {
            let (path, source) = part.split_once('\n').unwrap_or((part, ""));
            memory.summaries.insert(path.into(), Summary::of(source.as_bytes()).unwrap());
            let mut child = path.to_owned();
            while child != "." {
                let folder = finder::parent(&child);
                memory
                    .listings
                    .entry(folder.clone())
                    .or_default()
                    .add(child.rsplit('/').next().unwrap(), child != path);
                child = folder;
            }
        }
        memory
    }
}

impl Folders for Memory {
    fn listing(&self, folder: &str) -> &Listing {
        self.listings.get(folder).unwrap_or(&self.empty)
    }
}

impl Sources for Memory {
    fn summary(&self, path: &str) -> Result<&Summary, Hash> {
        Ok(&self.summaries[path])
    }
}

/// A project whose `exp.py` was run, and what was observed of that file.
struct Run(&'static str, Observed<'static>);

fn run(text: &'static str, ran: &[&'static str]) -> Run {
    Run(text, Observed { path: "exp.py", main: true, ran: ran.to_vec(), ..Observed::default() })
}

impl Run {
    fn with(mut self, observe: impl FnOnce(&mut Observed<'static>)) -> Self {
        observe(&mut self.1);
        self
    }

    fn entries(&self, text: &str) -> BTreeSet<(String, Hash)> {
        let (memory, search) = (Memory::new(text), [".".to_owned()]);
        let seen = Observations { roots: vec!["exp.py"], files: vec![self.1.clone()], ..Observations::default() };
        let files = World::new(&memory, &search, []).footprint(&seen).files;
        let named =
            files.iter().flat_map(|(path, all)| all.iter().map(move |it| (format!("{path}::{}", it.key()), it.hash)));
        named.collect()
    }

    #[track_caller]
    fn moved(&self, old: &str, new: &str) -> Vec<String> {
        assert!(self.0.contains(old), "{old:?} is not in the project");
        let (before, after) = (self.entries(self.0), self.entries(&self.0.replacen(old, new, 1)));
        before.symmetric_difference(&after).map(|(key, _)| key.clone()).collect()
    }

    /// Replacing `old` by `new` moves the entry `key`.
    #[track_caller]
    fn feels(&self, old: &str, new: &str, key: &str) {
        let moved = self.moved(old, new);
        assert!(moved.iter().any(|it| it.ends_with(key)), "{key} is not among {moved:?}");
    }

    #[track_caller]
    fn ignores(&self, old: &str, new: &str) {
        assert_eq!(self.moved(old, new), [""; 0]);
    }
}

#[test]
fn executed_is_the_bodies_that_started() {
    let it = run("def a(): return 1\ndef b(): return 2\nprint(a, b)", &["a"]);
    it.feels("1", "3", "exp.py::a");
    it.ignores("2", "3");
}

#[test]
fn executed_is_every_body_where_starts_were_not_observed() {
    run("def a(): return 1", &[]).with(|file| file.whole = true).feels("1", "3", "exp.py::a");
}

#[test]
fn resolved_follows_constants_through_re_exports() {
    let it = run("import pkg\nprint(pkg.K)\n-- pkg/__init__.py\nfrom .a import *\n-- pkg/a.py\nK = 1\nL = 2", &[]);
    it.feels("K = 1", "K = 3", "pkg/a.py::<module>::K");
    it.ignores("L = 2", "L = 3");
    it.ignores("import *", "import K");
}

#[test]
fn resolved_sees_a_new_binding_of_a_builtin() {
    let it = run("def a(): return round(1)\npass", &["a"]);
    it.feels("pass", "def round(x): return x", "exp.py::round");
    it.feels("pass", "from math import floor as round", "::round");
    it.ignores("pass", "from math import floor");
}

#[test]
fn resolved_counts_later_changes_to_a_container() {
    let it = run("A = []\nB = []\nA.append(1)\nB.append(2)\nprint(A)", &[]);
    it.feels("1", "3", "::A");
    it.ignores("2", "3");
}

#[test]
fn resolved_takes_a_word_in_a_string_as_a_mention() {
    let it = run("import lib\nprint('x > @K')\n-- lib.py\nK = 1\nL = 2", &[]);
    it.feels("K = 1", "K = 3", "lib.py::<module>::K");
    it.ignores("L = 2", "L = 3");
}

#[test]
fn resolved_leaves_out_the_defaults_of_what_never_ran() {
    let it = run("K = 1\nL = 2\ndef a(x=K): pass\ndef b(x=L): pass\nprint(b)", &["a"]);
    it.feels("1", "3", "::K");
    it.ignores("2", "3");
}

#[test]
fn effects_count_in_their_order() {
    let it = run("import random\nrandom.seed(1)\nX = random.random()\nY = len('ab')", &[]);
    it.feels("1", "2", "::random.seed(...)");
    it.feels("random.seed(1)\nX = random.random()", "X = random.random()\nrandom.seed(1)", "the order of statements");
    it.ignores("ab", "abc");
}

#[test]
fn effects_tell_a_registry_from_a_wrapper() {
    let it = run("R = []\ndef keep(f): R.append(f)\ndef wrap(f): return lambda: f()\npass", &[]);
    it.feels("pass", "@keep\ndef new(): return", "exp.py::new");
    it.ignores("pass", "@wrap\ndef new(): return");
}

#[test]
fn effects_skip_blocks_that_cannot_run() {
    let it = run("import lib\n-- lib.py\nif __name__ == '__main__': print(1)\nif TYPE_CHECKING: print(2)", &[]);
    it.ignores("1", "3");
    it.ignores("2", "3");
}

#[test]
fn a_statement_that_would_now_fail_counts() {
    let it = run("import lib\n-- lib.py\nfrom a import K\nclass A: pass\nclass B(A): pass\n-- a.py\nK = 1", &[]);
    it.feels("K = 1", "L = 1", "lib.py::<module>::K");
    it.feels("class A: pass", "", "lib.py::<module>::B");
}

#[test]
fn used_classes_are_their_attributes_and_method_names() {
    let it = run("class A:\n k = 1\n def f(self): return 2\n pass\nclass B:\n k = 4\nprint(A()._g)", &[]);
    it.feels("1", "3", "exp.py::A");
    it.feels("pass", "def __len__(self): return 0", "A.__len__");
    it.feels("pass", "def _g(self): return 0", "A._g");
    it.ignores("pass", "def _h(self): return 0");
    it.ignores("2", "3");
    it.ignores("4", "3");
}

#[test]
fn a_library_may_call_the_private_methods_of_its_subclasses() {
    run("import lib\nclass A(lib.Base):\n pass\nprint(A)", &[]).feels("pass", "def _hook(self): return", "A._hook");
}

#[test]
fn consumed_is_all_that_the_function_reaches() {
    let it = run("def a(): return b()\ndef b(): return 1\ndef c(): return 2\nprint(a)", &[]);
    let it = it.with(|file| file.read = vec![("a", "numba"), ("c", "numba")]);
    it.feels("1", "3", "exp.py::b");
    it.ignores("2", "3");
}

#[test]
fn an_inspected_function_is_its_signature() {
    let it = run("def a(x=1): return 2\nprint(a)", &[]).with(|file| file.inspected = vec!["a"]);
    it.feels("1", "3", "exp.py::a");
    it.ignores("2", "3");
}

#[test]
fn reflected_is_every_name_of_a_listed_module() {
    let it = run("import a, b\nprint(vars(a), b.K)\n-- a.py\nK = 1\nL = 2\n-- b.py\nK = 4", &[]);
    it.feels("L = 2", "L = 2\ndef new(): pass", "a.py::new");
    it.feels("K = 1\nL = 2", "L = 2\nK = 1", "the order of statements");
    it.ignores("K = 4", "K = 4\ndef new(): pass");
}

#[test]
fn a_computed_name_sees_no_order() {
    let it = run("import a\nprint(getattr(a, input()))\n-- a.py\nK = 1\nL = 2", &[]);
    it.feels("L = 2", "L = 3", "a.py::<module>::L");
    it.ignores("K = 1\nL = 2", "L = 2\nK = 1");
}

#[test]
fn reflected_is_a_docstring_read_as_data() {
    let it = run("def a(): 'one'\ndef b(): 'two'\nask(a.__doc__)\nprint(b.__doc__)", &[]);
    it.feels("one", "six", "a::its docstring");
    it.ignores("two", "six");
}
