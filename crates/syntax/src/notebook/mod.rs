//! A notebook's cells as one script. The cells that a kernel executed and those in the saved file both come
//! through here, so that their footprints can be compared.

mod flow;
mod looks;
mod magics;

use ruff_python_ast::Stmt;
use ruff_text_size::Ranged;
use rustc_hash::FxHashSet;

use crate::{Encoder, Hash, normalise, with_tree};
use flow::Flow;

#[derive(Clone, Default)]
pub struct Cell {
    /// As Python, without the statements that only show something.
    text: String,
    /// With them, for notebooks that read what a cell showed.
    shown: String,
    flow: Flow,
    pub meaning: Hash,
}

impl Cell {
    pub fn new(source: &str) -> Self {
        let source = &*String::from_utf8_lossy(&normalise(source.as_bytes())).into_owned();
        let parse = |python: &str| with_tree(python.as_bytes(), Self::of_tree).ok();
        let cell = parse(source).or_else(|| parse(&magics::translate(source)?));
        cell.or_else(|| parse(&magics::opaque(source))).unwrap_or_else(|| Self::unparsable(source))
    }

    /// The script will not parse either, and then counts by its text.
    fn unparsable(source: &str) -> Self {
        Self { text: source.into(), shown: source.into(), flow: Flow::unknown(), meaning: Hash::of(source.as_bytes()) }
    }

    fn of_tree(source: &str, body: &[Stmt]) -> Self {
        let (mut text, mut shown, mut meaning) = (source.to_owned(), source.to_owned(), Encoder::new(source));
        for stmt in body.iter().rev() {
            let range = stmt.start().to_usize()..stmt.end().to_usize();
            if looks::only_shows(stmt) {
                text.replace_range(range.clone(), "pass");
            } else {
                meaning.stmt(stmt);
            }
            if stmt.is_expr_stmt() {
                shown.replace_range(range.clone(), &format!("display(({}))", &source[range]));
            }
        }
        Self { text, shown, flow: Flow::of(body), meaning: meaning.finish() }
    }

    /// It raised, so any part of it may not have run.
    pub fn fail(&mut self) {
        self.flow.fail();
        for text in [&mut self.text, &mut self.shown] {
            text.push_str("\nraise  # the cell failed here or above");
        }
    }

    /// Whether it is written to record a value or a figure outside every named run.
    pub fn records(&self) -> bool {
        self.flow.records && self.flow.runs.is_empty()
    }

    pub fn opens_run(&self, id: &str) -> bool {
        self.flow.runs.iter().any(|run| run == id)
    }
}

/// Leaves out each cell that can have changed nothing but names, all of which were bound again before any use.
pub fn script(cells: &[Cell]) -> String {
    let reads_outputs = cells.iter().any(|cell| cell.flow.reads_outputs);
    let flows: Vec<&Flow> = cells.iter().map(|cell| &cell.flow).collect();
    let superseded = if reads_outputs { FxHashSet::default() } else { flow::superseded(&flows) };
    let kept = cells.iter().enumerate().filter(|(at, _)| !superseded.contains(at));
    kept.flat_map(|(_, cell)| [if reads_outputs { &cell.shown } else { &cell.text }.trim_end(), "\n\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(cells: &[&str]) -> String {
        let cells: Vec<Cell> = cells.iter().map(|source| Cell::new(source)).collect();
        script(&cells).trim_end().replace("\n\n", " | ")
    }

    #[test]
    fn magics_become_python() {
        assert_eq!(of(&["%%time\n%time x = f()"]), "x = f()");
        assert_eq!(of(&["if a:\n    x = !ls \"$d\""]), "if a:\n    x = get_ipython().run_cell(\"!ls \\\"$d\\\"\")");
        assert_eq!(of(&["%%bash\necho hi"]), "get_ipython().run_cell(\"%%bash\\necho hi\")");
        assert_eq!(of(&["pip install numpy"]), "get_ipython().run_cell(\"pip install numpy\")");
        assert_eq!(of(&["s = '''\n%time\n'''\nt = (5\n% 2)\n%who"]), "s = '''\n%time\n'''\nt = (5\n% 2)\npass");
        assert_eq!(of(&["np.mean?", "?np"]), "");
    }

    #[test]
    fn showing_does_not_count_unless_the_output_is_read() {
        assert_eq!(of(&["x = f()\nx", "df['a'].head(3)", "print(f'{x.shape}', len(x))"]), "x = f()\npass");
        assert_eq!(of(&["print(next(it))", "print(*it)", "d[k]"]), "print(next(it)) | print(*it) | d[k]");
        assert_eq!(of(&["x", "y = _"]), "display((x)) | y = _");
    }

    #[test]
    fn a_harmless_cell_is_superseded() {
        let (f, record) = ("def f():\n    return x * 2", "with unstale.run('a') as r:\n    r.record('k', f())");
        let once = of(&["import unstale", f, "x = 2", record]);
        assert_eq!(of(&["import unstale", f, "x = 1", record, "x = 2", record]), once);
        assert_eq!(of(&["def f(): return fit()", "def f(): return 1"]), "def f(): return 1");
    }

    #[test]
    fn a_cell_whose_work_may_last_is_kept() {
        let kept: [&[&str]; 9] = [
            &["x = 1", "y = x", "x = 2"],
            &["x = 1", "x = x + 1"],
            &["x = 1", "if c:\n    x = 2"],
            &["x = 1", "eval('x')", "x = 2"],
            &["def f(): return x", "x = 1", "y = f()", "x = 2"],
            &["it = iter(a)", "x = sum(it)", "x = sum(it)"],
            &["it = (n for n in [1])", "x = sum(it)", "x = sum(it)"],
            &["a = []", "def f(): a.append(1)", "x = f()", "x = f()"],
            &["a = []", "a += [1]", "a = []"],
        ];
        for cells in kept {
            assert_eq!(of(cells), cells.join(" | "));
        }
    }
}
