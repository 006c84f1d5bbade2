//! Which earlier statements of a function or module can hand a value to a given one: a backward slice.

mod echoes;

use ruff_python_ast::statement_visitor::{self, StatementVisitor};
use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{ExceptHandler, Expr, ExprCall, ExprContext, Stmt};
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::summary::{Sym, last_name, literal, words};
use crate::{Lines, among, with_tree};

pub type Names = FxHashSet<Sym>;

/// Methods that take a value in and give nothing back, and functions that only show or compare values.
const SINKS: &str = "add add_scalar append debug extend info insert log update warning write writerow";
const IDLE: &str = "abs float format int len max min print repr round str sum";
/// Functions that look up their caller's variables by the words of a string.
const EVALUATING: &str = "dmatrices dmatrix eval evaluate exec execute from_formula glm logit ols query sql";

pub struct Question<'a> {
    /// A line of the statement: the `with` that opens a run, or the call that leads to one.
    pub line: u32,
    /// The lines at which earlier runs began, each with the variables whose objects they changed.
    pub sites: &'a [(u32, Names)],
    /// Variables whose objects were changed between runs.
    pub changed_between: &'a Names,
    /// Whatever is passed to a call between runs may come back, as through another module's globals.
    pub leaky: bool,
    /// The run went on from a random stream, so whatever seeded that feeds it.
    pub draws: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The sites whose runs reach the statement.
    pub sources: Vec<u32>,
    /// The first line of the function or module.
    pub scope: u32,
    /// The statement hands what one call returns to another.
    pub chains_calls: bool,
    /// The names that it needs from outside the scope.
    pub outer: Names,
    /// Every name and attribute of it, and of the statements that feed it.
    pub names: Names,
    pub attributes: Names,
}

/// `None` if the statement cannot be found.
pub fn slice(text: &[u8], question: &Question) -> Option<Slice> {
    let found = with_tree(text, |source, body| {
        let mut slicer = Slicer {
            question,
            lines: Lines::new(source),
            closures: FxHashMap::default(),
            slice: Slice::default(),
            own: false,
            in_earlier: false,
            variables: Names::default(),
            matters: Jumps::default(),
            collectors: FxHashMap::default(),
            echoes: FxHashSet::default(),
        };
        let scope = slicer.scope(body);
        slicer.slice.scope = slicer.lines.line(scope.first()?.start());
        slicer.visit_body(scope);
        slicer.slice.outer = slicer.back_from_site(scope)?;
        Some(slicer.slice)
    });
    found.ok().flatten()
}

struct Slicer<'a> {
    question: &'a Question<'a>,
    lines: Lines,
    /// What each function or lambda of the scope reads when it is called.
    closures: FxHashMap<Sym, Names>,
    slice: Slice,
    /// The statements being read are those of the run itself, so any call may be what records a value.
    own: bool,
    /// They are those of an earlier run.
    in_earlier: bool,
    /// All that the scope assigns.
    variables: Names,
    matters: Jumps,
    /// For each name, whether it is only ever given an empty dict or list.
    collectors: FxHashMap<Sym, bool>,
    /// The statements that store an item, and the reads that only take that item back.
    echoes: FxHashSet<TextRange>,
}

/// The ways of leaving a block early that would skip something that feeds the run.
#[derive(Clone, Copy, Default)]
struct Jumps {
    breaks: bool,
    continues: bool,
    raises: bool,
}

/// What one statement, or the head of a compound one, does with names.
#[derive(Default)]
struct Usage {
    reads: Names,
    assigns: Names,
    /// Objects that it only puts something into.
    fills: Names,
    attributes: Names,
    calls: usize,
    /// It seeds a random stream, or may read any variable.
    seeds: bool,
    reads_all: bool,
    echoes: FxHashSet<TextRange>,
}

fn blocks(stmt: &Stmt) -> Vec<&[Stmt]> {
    match stmt {
        Stmt::If(it) => {
            [&it.body[..]].into_iter().chain(it.elif_else_clauses.iter().map(|clause| &clause.body[..])).collect()
        }
        Stmt::For(it) => vec![&it.body, &it.orelse],
        Stmt::While(it) => vec![&it.body, &it.orelse],
        Stmt::With(it) => vec![&it.body],
        Stmt::Match(it) => it.cases.iter().map(|case| &case.body[..]).collect(),
        Stmt::Try(it) => {
            let handlers = it.handlers.iter().map(|ExceptHandler::ExceptHandler(handler)| &handler.body[..]);
            [&it.body[..], &it.orelse].into_iter().chain(handlers).chain([&it.finalbody[..]]).collect()
        }
        _ => Vec::new(),
    }
}

impl Slicer<'_> {
    fn holds(&self, stmt: &Stmt, line: u32) -> bool {
        (self.lines.line(stmt.start())..=self.lines.line(stmt.end())).contains(&line)
    }

    /// Whether the line is the statement's own, and not that of one inside it.
    fn is_at(&self, stmt: &Stmt, line: u32) -> bool {
        let inside =
            |inner: &Stmt| self.holds(inner, line) && !(stmt.is_with_stmt() && self.lines.line(stmt.start()) == line);
        let is_definition = stmt.is_function_def_stmt() || stmt.is_class_def_stmt();
        !is_definition && self.holds(stmt, line) && !blocks(stmt).into_iter().flatten().any(inside)
    }

    /// The body of the innermost function that holds the line.
    fn scope<'s>(&self, body: &'s [Stmt]) -> &'s [Stmt] {
        self.inner_scope(body).unwrap_or(body)
    }

    fn inner_scope<'s>(&self, body: &'s [Stmt]) -> Option<&'s [Stmt]> {
        match body.iter().find(|stmt| self.holds(stmt, self.question.line))? {
            Stmt::FunctionDef(it) => Some(self.scope(&it.body)),
            Stmt::ClassDef(it) => self.inner_scope(&it.body),
            stmt => blocks(stmt).into_iter().find_map(|block| self.inner_scope(block)),
        }
    }

    /// What is needed at the start of `body`, which holds the statement.
    fn back_from_site(&mut self, body: &[Stmt]) -> Option<Names> {
        let line = self.question.line;
        let at = body.iter().position(|stmt| self.holds(stmt, line))?;
        let (stmt, mut needed) = (&body[at], Names::default());
        if self.is_at(stmt, line) {
            let mut usage = Usage::default();
            usage.head(stmt);
            (self.own, self.slice.chains_calls) = (true, usage.calls > 1);
            self.statement(stmt, &mut needed);
            self.own = false;
        } else {
            let all = blocks(stmt);
            let branch = all.iter().position(|block| block.iter().any(|inner| self.holds(inner, line)))?;
            needed = self.back_from_site(all[branch])?;
            match stmt {
                Stmt::For(_) | Stmt::While(_) => _ = self.go_round(stmt, &mut needed, branch == 0, branch > 0),
                Stmt::Try(_) => all[..branch].iter().rev().for_each(|block| _ = self.optional(block, &mut needed)),
                _ => _ = self.head(stmt, &mut needed, false),
            }
        }
        self.matters.continues = true;
        self.block(&body[..at], &mut needed);
        Some(needed)
    }

    /// From the start of a loop's body, or from after the loop, through any number of earlier turns.
    /// `breaks` if its `else` feeds the run. Whether the loop does.
    fn go_round(&mut self, stmt: &Stmt, needed: &mut Names, from_inside: bool, breaks: bool) -> bool {
        let (outer, mut feeds) = (self.matters, false);
        self.matters.breaks = breaks;
        if from_inside {
            self.head(stmt, needed, false);
        }
        loop {
            let mut turn = needed.clone();
            self.matters.continues = false;
            let fed = self.block(blocks(stmt)[0], &mut turn);
            // A turn that holds the run is the same however many follow it.
            let breaks = self.head(stmt, &mut turn, fed) && !from_inside;
            feeds |= fed || breaks;
            if turn.is_subset(needed) && breaks <= self.matters.breaks {
                self.matters = outer;
                return feeds;
            }
            self.matters.breaks |= breaks;
            needed.extend(turn);
        }
    }

    /// Whether any of it feeds the run.
    fn block(&mut self, body: &[Stmt], needed: &mut Names) -> bool {
        if self.own {
            self.echoes.extend(echoes::find(body, |name| self.collectors.get(&Sym::of(name)) == Some(&true)));
        }
        body.iter().rev().filter(|stmt| self.statement(stmt, needed)).count() > 0
    }

    /// A block that may not run, and so overwrites nothing for certain.
    fn optional(&mut self, body: &[Stmt], needed: &mut Names) -> bool {
        let mut inside = needed.clone();
        let fed = self.block(body, &mut inside);
        needed.extend(inside);
        fed
    }

    fn statement(&mut self, stmt: &Stmt, needed: &mut Names) -> bool {
        let site = self.question.sites.iter().find(|(line, _)| !self.own && self.is_at(stmt, *line));
        let changes_needed = site.is_some_and(|(_, changed)| !changed.is_disjoint(needed));
        let (all, outer) = (blocks(stmt), self.in_earlier);
        self.in_earlier |= site.is_some();
        let fed = match stmt {
            Stmt::For(_) | Stmt::While(_) => {
                let otherwise = self.optional(all[1], needed);
                self.go_round(stmt, needed, false, otherwise) | otherwise
            }
            Stmt::Break(_) => self.matters.breaks,
            Stmt::Continue(_) => self.matters.continues,
            Stmt::Try(it) if !it.handlers.is_empty() => {
                let mut each =
                    |blocks: &[&[Stmt]]| blocks.iter().rev().filter(|it| self.optional(it, needed)).count() > 0;
                let (last, fed) = (each(&all[all.len() - 1..]), each(&all[..all.len() - 1]));
                if fed {
                    let outer = std::mem::replace(&mut self.matters.raises, true);
                    self.optional(all[0], needed);
                    self.matters.raises = outer;
                }
                fed || last
            }
            Stmt::With(_) => {
                let fed = self.block(all[0], needed);
                self.head(stmt, needed, fed)
            }
            Stmt::If(it) if it.elif_else_clauses.last().is_some_and(|clause| clause.test.is_none()) => {
                let after = std::mem::take(needed);
                let mut branch = |block: &&[Stmt]| {
                    let mut inside = after.clone();
                    (self.block(block, &mut inside), needed.extend(inside)).0
                };
                let fed = all.iter().filter(|block| branch(block)).count() > 0;
                self.head(stmt, needed, fed)
            }
            _ => {
                let fed = all.iter().rev().filter(|block| self.optional(block, needed)).count() > 0;
                self.head(stmt, needed, fed)
            }
        };
        self.in_earlier = outer;
        self.matters.continues |= fed || changes_needed;
        self.slice.sources.extend(site.filter(|_| fed || changes_needed).map(|(line, _)| *line));
        fed || changes_needed
    }

    /// A simple statement, or what a compound one evaluates itself. `controls` if it decides whether a feeder runs.
    fn head(&mut self, stmt: &Stmt, needed: &mut Names, controls: bool) -> bool {
        let mut usage =
            Usage { echoes: if self.own { self.echoes.clone() } else { FxHashSet::default() }, ..Usage::default() };
        usage.head(stmt);
        let in_run = self.own || self.in_earlier;
        let touches_changed =
            usage.reads.iter().any(|name| needed.contains(name) && self.question.changed_between.contains(name));
        let hands_on = usage.calls > 0 && (self.own || self.question.leaky && !in_run)
            || self.question.leaky && !in_run && !usage.fills.is_empty();
        let feeds = controls
            || usage.echoes.contains(&stmt.range())
            || self.matters.raises
            || hands_on
            || touches_changed && usage.calls > 0
            || !usage.assigns.is_disjoint(needed)
            || !usage.fills.is_disjoint(needed);
        if feeds || usage.seeds && !in_run && self.question.draws {
            needed.retain(|name| !usage.assigns.contains(name));
            let mut pending: Vec<Sym> = usage.reads.into_iter().collect();
            pending.extend(self.variables.iter().filter(|_| usage.reads_all));
            while let Some(name) = pending.pop() {
                self.slice.names.insert(name);
                if needed.insert(name) {
                    pending.extend(self.closures.get(&name).into_iter().flatten());
                }
            }
            self.slice.attributes.extend(usage.attributes);
        }
        feeds
    }
}

impl StatementVisitor<'_> for Slicer<'_> {
    fn visit_stmt(&mut self, stmt: &Stmt) {
        let mut usage = Usage::default();
        usage.head(stmt);
        self.variables.extend(&usage.assigns);
        usage
            .assigns
            .iter()
            .for_each(|&name| *self.collectors.entry(name).or_insert(true) &= echoes::starts_empty(stmt));
        if stmt.is_function_def_stmt()
            || stmt.is_class_def_stmt()
            || stmt.as_assign_stmt().is_some_and(|it| it.value.is_lambda_expr())
        {
            let mut inside = Usage::default();
            walk_stmt(&mut inside, stmt);
            let free: Names = inside.reads.difference(&inside.assigns).copied().collect();
            usage.assigns.into_iter().for_each(|name| self.closures.entry(name).or_default().extend(&free));
        } else {
            statement_visitor::walk_stmt(self, stmt);
        }
    }
}

impl Usage {
    fn head(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::FunctionDef(it) => drop(self.assigns.insert(Sym::of(&it.name))),
            Stmt::ClassDef(it) => drop(self.assigns.insert(Sym::of(&it.name))),
            Stmt::If(it) => [&*it.test]
                .into_iter()
                .chain(it.elif_else_clauses.iter().flat_map(|it| &it.test))
                .for_each(|test| self.visit_expr(test)),
            Stmt::While(it) => self.visit_expr(&it.test),
            Stmt::For(it) => [&it.target, &it.iter].into_iter().for_each(|expr| self.visit_expr(expr)),
            Stmt::With(it) => it.items.iter().for_each(|item| self.visit_with_item(item)),
            Stmt::Match(it) => {
                self.visit_expr(&it.subject);
                // Its patterns may bind any name.
                self.calls += 1;
            }
            Stmt::Try(_) => {}
            _ => self.visit_stmt(stmt),
        }
    }

    fn call(&mut self, call: &ExprCall) {
        let name = last_name(&call.func).unwrap_or_default();
        self.seeds |= name.ends_with("seed") || name.starts_with("seed");
        self.reads_all |= call.func.is_name_expr() && among("eval exec globals locals", name);
        for argument in call.arguments.args.iter().take(1).filter(|_| among(EVALUATING, name)) {
            let pieces = argument.as_f_string_expr().into_iter().flat_map(|it| it.value.elements());
            let texts = pieces.filter_map(|it| Some(&*it.as_literal()?.value)).chain(literal(argument));
            self.reads.extend(texts.flat_map(words).map(Sym::of));
        }
    }

    /// Something is put into `owner`, which is not otherwise read.
    fn fill(&mut self, owner: &Expr) {
        match owner {
            Expr::Name(name) => drop(self.fills.insert(Sym::of(&name.id))),
            Expr::Attribute(it) => self.fill(&it.value),
            Expr::Subscript(it) => {
                self.fill(&it.value);
                self.visit_expr(&it.slice);
            }
            _ => self.visit_expr(owner),
        }
    }
}

impl Visitor<'_> for Usage {
    fn visit_stmt(&mut self, stmt: &Stmt) {
        let call = stmt.as_expr_stmt().and_then(|it| it.value.as_call_expr());
        match (stmt, call.and_then(|call| Some((call, call.func.as_attribute_expr()?)))) {
            (_, Some((call, method))) if among(SINKS, &method.attr) => {
                self.fill(&method.value);
                self.visit_arguments(&call.arguments);
            }
            (Stmt::AugAssign(it), _) => {
                self.reads.extend(it.target.as_name_expr().map(|name| Sym::of(&name.id)));
                walk_stmt(self, stmt);
            }
            _ => walk_stmt(self, stmt),
        }
    }

    fn visit_parameter(&mut self, parameter: &ruff_python_ast::Parameter) {
        self.assigns.insert(Sym::of(&parameter.name));
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Name(name) if name.ctx == ExprContext::Load => drop(self.reads.insert(Sym::of(&name.id))),
            Expr::Name(name) => drop(self.assigns.insert(Sym::of(&name.id))),
            Expr::Attribute(it) if it.ctx != ExprContext::Load => self.fill(expr),
            Expr::Subscript(it) if it.ctx != ExprContext::Load => self.fill(expr),
            Expr::Subscript(it) if self.echoes.contains(&it.range) => {}
            // Its variables are its own.
            Expr::ListComp(_) | Expr::SetComp(_) | Expr::DictComp(_) | Expr::Generator(_) | Expr::Lambda(_) => {
                let outer = std::mem::take(&mut self.assigns);
                walk_expr(self, expr);
                self.assigns = outer;
            }
            _ => {
                self.attributes.extend(expr.as_attribute_expr().map(|it| Sym::of(&it.attr)));
                expr.as_call_expr().into_iter().for_each(|call| self.call(call));
                let is_idle = |callee: &Expr| callee.as_name_expr().is_some_and(|name| among(IDLE, &name.id));
                self.calls += usize::from(
                    expr.as_call_expr().is_some_and(|call| !is_idle(&call.func))
                        || matches!(expr, Expr::Yield(_) | Expr::Await(_)),
                );
                walk_expr(self, expr);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sites that reach the `with` on `line`, when each changed the object named `changed`.
    fn sources(text: &str, line: u32, sites: &[u32], changed: &str) -> Vec<u32> {
        let sites: Vec<_> = sites.iter().map(|&line| (line, [Sym::of(changed)].into_iter().collect())).collect();
        let question = Question { line, sites: &sites, changed_between: &Names::default(), leaky: false, draws: false };
        let mut sources = slice(text.as_bytes(), &question).unwrap().sources;
        sources.dedup();
        sources
    }

    #[test]
    fn a_variable_carries_directly_or_through_another() {
        assert_eq!(sources("with a:\n m = f()\nw = m.w\nwith b:\n g(w)", 4, &[1], ""), [1]);
        assert_eq!(sources("with a:\n m = f()\nm = h()\nwith b:\n g(m)", 4, &[1], ""), [0; 0]);
    }

    #[test]
    fn collecting_results_carries_nothing_round_a_loop() {
        let text =
            "for n in ns:\n with run(n):\n  s = f(n)\n  all.append(s)\n  best = max(best, s)\n  g(s)\nwith z:\n g(all)";
        assert_eq!(sources(text, 2, &[2], "all"), [0; 0]);
        assert_eq!(sources(text, 7, &[2], "all"), [2]);
    }

    #[test]
    fn a_changed_object_carries_unless_it_is_made_anew() {
        assert_eq!(sources("m = Net()\nfor n in ns:\n with run(n):\n  m.fit()", 3, &[3], "m"), [3]);
        assert_eq!(sources("for n in ns:\n m = Net()\n with run(n):\n  m.fit()", 3, &[3], "m"), [0; 0]);
    }

    #[test]
    fn leaving_a_loop_early_carries_only_to_what_it_skips() {
        let text = "for n in ns:\n with run(n):\n  s = f(n)\n if s > 1: break\n if s: continue\nwith z:\n g(n)";
        assert_eq!(sources(text, 2, &[2], ""), [0; 0]);
        assert_eq!(sources(text, 6, &[2], ""), [2]);
        let text = "for n in ns:\n try:\n  with run(n):\n   s = f(n)\n except E:\n  continue\n all.append(s)";
        assert_eq!(sources(text, 3, &[3], ""), [0; 0]);
    }

    #[test]
    fn a_test_on_an_earlier_result_carries() {
        assert_eq!(sources("with a:\n s = f()\nk = 1\nif s > 0:\n k = 2\nwith b:\n g(k)", 6, &[1], ""), [1]);
    }
}
