//! What flows from one cell to the next, and so which cells left no trace. When in doubt, a cell left one.

use std::mem::take;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Comprehension, Expr, ExprCall, Parameters, Stmt};
use rustc_hash::FxHashSet;

use super::looks::only_shows;

type Names = FxHashSet<String>;

/// Builtins that change nothing and make no iterator.
const PURE: &str = "abs all any bool dict divmod float frozenset int isinstance len list max min pow print range round \
    set sorted str sum tuple";
/// Modules whose recording calls and functions are understood.
const KNOWN: [&str; 2] = ["unstale", "math"];
const RECORDING: [&str; 6] = ["record", "record_all", "artifact", "savefig", "claim", "table"];

#[derive(Clone, Default)]
pub struct Flow {
    /// All that it may bind. A recorded key and a run's id count as names.
    binds: Names,
    /// What it surely binds, and the part of that which it binds before it reads anything.
    rebinds: Names,
    rebinds_first: Names,
    reads: Names,
    /// What its functions read, whenever they are called.
    reads_later: Names,
    imported: Names,
    imports: bool,
    /// Running it, or calling what it defines, may do more than bind names.
    acts: bool,
    acts_later: bool,
    pub reads_outputs: bool,
    pub records: bool,
    pub runs: Vec<String>,
}

impl Flow {
    pub fn unknown() -> Self {
        Self { acts: true, ..Self::default() }
    }

    pub fn of(body: &[Stmt]) -> Self {
        let mut reader = Reader::default();
        reader.certain_block(body);
        reader.flow
    }

    pub fn fail(&mut self) {
        (self.rebinds, self.rebinds_first) = Default::default();
    }
}

#[derive(Default)]
struct Scope {
    reads: Names,
    binds: Names,
    numbers: Names,
}

#[derive(Default)]
struct Reader {
    flow: Flow,
    /// The functions and comprehensions around the present node.
    scopes: Vec<Scope>,
    functions: usize,
    /// Inside `with unstale.run(...)`: the name that it binds, if any.
    run: Option<String>,
}

fn is_name(expr: &Expr, name: &str) -> bool {
    expr.as_name_expr().is_some_and(|it| it.id == name)
}

/// The receiver and the name of a method call, and its first argument if that is a string.
fn method(call: &ExprCall) -> Option<(&Expr, &str, Option<&str>)> {
    let (callee, first) = (call.func.as_attribute_expr()?, call.arguments.args.first());
    Some((&callee.value, callee.attr.as_str(), first.and_then(|it| Some(it.as_string_literal_expr()?.value.to_str()))))
}

fn opened_run(expr: &Expr) -> Option<&str> {
    method(expr.as_call_expr()?).filter(|(on, name, _)| is_name(on, "unstale") && *name == "run")?.2
}

impl Reader {
    /// Statements that all run unless the cell fails.
    fn certain_block(&mut self, body: &[Stmt]) {
        for stmt in body {
            if only_shows(stmt) {
                continue;
            }
            let with = stmt.as_with_stmt().filter(|it| it.items.len() == 1 && self.run.is_none());
            match with.and_then(|it| Some((it, opened_run(&it.items[0].context_expr)?))) {
                Some((with, id)) => {
                    let (item, call) = (&with.items[0], with.items[0].context_expr.as_call_expr());
                    call.iter().for_each(|call| self.visit_arguments(&call.arguments));
                    let name = item.optional_vars.as_ref().and_then(|it| Some(it.as_name_expr()?.id.to_string()));
                    self.flow.acts |= name.is_some() != item.optional_vars.is_some();
                    self.flow.runs.push(id.into());
                    name.iter().cloned().chain([format!("run {id}")]).for_each(|name| self.rebind(name));
                    self.run = Some(name.unwrap_or_default());
                    self.certain_block(&with.body);
                    self.run = None;
                }
                None => {
                    self.visit_stmt(stmt);
                    self.surely_bound(stmt).into_iter().for_each(|name| self.rebind(name));
                }
            }
        }
    }

    fn surely_bound(&self, stmt: &Stmt) -> Vec<String> {
        match stmt {
            Stmt::Assign(it) => it.targets.iter().filter_map(|it| Some(it.as_name_expr()?.id.to_string())).collect(),
            Stmt::FunctionDef(it) => vec![it.name.to_string()],
            Stmt::Expr(it) => it.value.as_call_expr().and_then(|call| self.recorded_key(call)).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    fn recorded_key(&self, call: &ExprCall) -> Option<String> {
        let (on, name, key) = method(call)?;
        (is_name(on, "unstale") && name == "record" && self.run.is_none()).then(|| Some(format!("key {}", key?)))?
    }

    fn rebind(&mut self, name: String) {
        if self.flow.reads.is_empty() && !self.flow.acts {
            self.flow.rebinds_first.insert(name.clone());
        }
        self.flow.binds.insert(name.clone());
        self.flow.rebinds.insert(name);
    }

    fn act(&mut self) {
        *if self.functions > 0 { &mut self.flow.acts_later } else { &mut self.flow.acts } = true;
    }

    fn bind(&mut self, name: &str) {
        self.scopes.last_mut().map_or(&mut self.flow.binds, |scope| &mut scope.binds).insert(name.into());
    }

    fn read(&mut self, name: String) {
        let digits = |start: &str| name.strip_prefix(start).is_some_and(|rest| rest.parse::<u32>().is_ok());
        self.flow.reads_outputs |= matches!(&*name, "_" | "__" | "___" | "Out" | "_oh") || digits("_");
        match self.scopes.last_mut() {
            Some(scope) => drop(scope.reads.insert(name)),
            // What the cell has just bound may be a function, which reads later.
            None if self.flow.rebinds.contains(&name) => drop(self.flow.reads.insert(format!("own {name}"))),
            None => drop(self.flow.reads.insert(name)),
        }
    }

    /// The names that a scope reads from outside itself.
    fn scope(&mut self, visit: impl FnOnce(&mut Self)) -> Vec<String> {
        self.scopes.push(Scope::default());
        visit(self);
        let Scope { reads, binds, .. } = self.scopes.pop().unwrap_or_default();
        reads.into_iter().filter(|name| !binds.contains(name)).collect()
    }

    fn function(&mut self, parameters: Option<&Parameters>, visit: impl FnOnce(&mut Self)) {
        parameters.into_iter().for_each(|it| self.visit_parameters(it));
        self.functions += 1;
        let free = self.scope(|this| {
            parameters.into_iter().flatten().for_each(|it| this.bind(it.name()));
            visit(this);
        });
        self.functions -= 1;
        self.flow.reads_later.extend(free);
    }

    fn comprehension(&mut self, expr: &Expr, loops: &[Comprehension]) {
        loops.iter().take(1).for_each(|first| self.visit_expr(&first.iter));
        self.scope(|this| walk_expr(this, expr)).into_iter().for_each(|name| self.read(name));
    }

    fn call(&mut self, call: &ExprCall) {
        let called = call.func.as_name_expr().map(|it| it.id.as_str()).or(method(call).map(|(_, name, _)| name));
        self.flow.records |= self.functions == 0 && called.is_some_and(|name| RECORDING.contains(&name));
        let into_run = |on| self.run.as_ref().is_some_and(|run| is_name(on, run) || is_name(on, "unstale"));
        match (method(call), self.recorded_key(call).filter(|_| self.functions == 0)) {
            (_, Some(key)) => drop(self.flow.binds.insert(key)),
            (Some((on, "record", _)), _) if into_run(on) && self.functions == 0 => {}
            (Some((on, ..)), _) if is_name(on, "math") => {}
            (None, _) if call.func.is_name_expr() => self.visit_expr(&call.func),
            (other, _) => {
                let opens = other.filter(|(on, name, _)| is_name(on, "unstale") && *name == "run");
                self.flow.runs.extend(opens.map(|(_, _, id)| id.unwrap_or_default().to_owned()));
                self.act();
                self.visit_expr(&call.func);
            }
        }
        match &call.arguments.args[..] {
            [all @ Expr::Generator(it)] if call.arguments.keywords.is_empty() && called.is_some_and(is_pure) => {
                self.comprehension(all, &it.generators)
            }
            _ => self.visit_arguments(&call.arguments),
        }
    }

    fn import<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.flow.imports = true;
        self.flow.imported.extend(names.filter(|name| !KNOWN.contains(name)).map(str::to_owned));
        self.flow.acts_later |= self.functions > 0;
    }

    /// Adding to a local that began as a number changes no object.
    fn is_counter(&self, target: &Expr) -> bool {
        let scope = self.scopes.last();
        target.as_name_expr().zip(scope).is_some_and(|(name, scope)| scope.numbers.contains(name.id.as_str()))
    }
}

impl<'a> Visitor<'a> for Reader {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        let bound = |alias: &'a ruff_python_ast::Alias| alias.asname.as_ref().unwrap_or(&alias.name).as_str();
        match stmt {
            Stmt::FunctionDef(it) => {
                if it.is_async || !it.decorator_list.is_empty() {
                    self.act();
                }
                self.bind(&it.name);
                return self.function(Some(&it.parameters), |this| this.visit_body(&it.body));
            }
            Stmt::Import(it) => self.import(it.names.iter().map(bound)),
            Stmt::ImportFrom(it) => self.import(it.names.iter().map(bound)),
            Stmt::ClassDef(it) => {
                self.bind(&it.name);
                self.act();
            }
            Stmt::Assign(it) if it.value.is_number_literal_expr() => {
                let names = it.targets.iter().filter_map(|it| Some(it.as_name_expr()?.id.to_string()));
                self.scopes.last_mut().into_iter().for_each(|scope| scope.numbers.extend(names.clone()));
            }
            Stmt::AugAssign(it) if self.is_counter(&it.target) => {}
            Stmt::Assign(_) | Stmt::Expr(_) | Stmt::For(_) | Stmt::If(_) | Stmt::Return(_) | Stmt::While(_) => {}
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Pass(_) => {}
            _ => self.act(),
        }
        walk_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(it) if it.ctx.is_load() => return self.read(it.id.to_string()),
            Expr::Name(it) => return self.bind(&it.id),
            Expr::Call(call) => return self.call(call),
            Expr::Lambda(it) => return self.function(it.parameters.as_deref(), |this| this.visit_expr(&it.body)),
            Expr::ListComp(it) => return self.comprehension(expr, &it.generators),
            Expr::SetComp(it) => return self.comprehension(expr, &it.generators),
            Expr::DictComp(it) => return self.comprehension(expr, &it.generators),
            Expr::Attribute(it) if it.ctx.is_load() && is_name(&it.value, "math") => return,
            Expr::Subscript(it) if it.ctx.is_load() => {}
            Expr::Attribute(_) | Expr::Subscript(_) | Expr::Generator(_) | Expr::Named(_) => self.act(),
            Expr::Await(_) | Expr::Yield(_) | Expr::YieldFrom(_) => self.act(),
            _ => {}
        }
        walk_expr(self, expr);
    }
}

fn is_pure(name: &str) -> bool {
    crate::among(PURE, name)
}

fn plain(name: &impl AsRef<str>) -> &str {
    name.as_ref().trim_start_matches("own ")
}

/// For each cell, whether running it can have done more than bind its names.
fn acting(flows: &[&Flow]) -> Vec<bool> {
    let bound: FxHashSet<&str> = flows.iter().flat_map(|flow| &flow.binds).map(plain).collect();
    // Names whose values may be anything, so that even reading or iterating them may act.
    let mut wild: FxHashSet<&str> = flows.iter().flat_map(|flow| &flow.imported).map(plain).collect();
    let is_wild = |wild: &FxHashSet<&str>, name: &String| {
        wild.contains(plain(name)) || wild.contains("*") || !bound.contains(plain(name)) && !is_pure(plain(name))
    };
    let acts = |wild: &FxHashSet<&str>, flow: &Flow| flow.acts || flow.reads.iter().any(|name| is_wild(wild, name));
    loop {
        let before = wild.len();
        for flow in flows {
            if acts(&wild, flow) || flow.acts_later || flow.reads_later.iter().any(|name| is_wild(&wild, name)) {
                let touched = flow.reads.iter().chain(&flow.reads_later).map(plain).filter(|it| bound.contains(it));
                wild.extend(flow.binds.iter().map(plain).chain(touched));
            }
        }
        if wild.len() == before {
            return flows.iter().map(|flow| acts(&wild, flow)).collect();
        }
    }
}

pub fn superseded(flows: &[&Flow]) -> FxHashSet<usize> {
    let read_later: FxHashSet<&String> = flows.iter().flat_map(|flow| &flow.reads_later).collect();
    // Going backwards: the names that are bound again before anything reads them.
    let (mut dead, mut gone) = (FxHashSet::<&String>::default(), FxHashSet::default());
    for (at, (flow, acts)) in flows.iter().zip(acting(flows)).enumerate().rev() {
        if !acts && !flow.imports && flow.binds.iter().all(|name| dead.contains(name)) {
            gone.insert(at);
            continue;
        }
        let is_read =
            |name: &String| acts || flow.reads.contains(name) || !flow.reads.is_empty() && read_later.contains(name);
        let unread = take(&mut dead).into_iter().chain(&flow.rebinds).filter(|name| !is_read(name));
        dead = unread.chain(&flow.rebinds_first).collect();
    }
    gone
}
