//! What well-known calls mean: mutation, reflection, imports and files. Library names are listed here alone.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast, Expr, InterpolatedStringElement, Operator};

use super::scan::Scan;
use super::scope::Binding;
use super::{Pass, Path, Root, Step, Usage, Write, WriteKind};

const FILLERS: &[&str] =
    &["add", "append", "appendleft", "extend", "extendleft", "fill", "insert", "setdefault", "update"];
const REMOVERS: &[&str] = &["clear", "discard", "move_to_end", "pop", "popitem", "popleft", "remove"];
const REPORTERS: &[&str] =
    &["critical", "debug", "error", "exception", "getLogger", "info", "print", "warn", "warning"];
const READERS: &[&str] =
    &["fromfile", "genfromtxt", "imread", "load", "load_file", "loadmat", "loadtxt", "memmap", "read"];
/// Calls that read files which no string need name, or whose name is a script's.
const FINDERS: &[&str] =
    &["Popen", "check_output", "get_template", "glob", "iglob", "iterdir", "listdir", "rglob", "run_path", "scandir"];
/// Methods that change a library's model, and functions that change their first argument.
const TRAINERS: &[&str] = &["fit", "fit_predict", "fit_transform", "partial_fit"];
const REORDERERS: &[&str] = &["heappop", "heappush", "heappushpop", "heapreplace", "insort"];
const WRITERS: &[&str] = &[
    "dump",
    "save",
    "savetxt",
    "savez",
    "savez_compressed",
    "to_csv",
    "to_feather",
    "to_parquet",
    "to_pickle",
    "tofile",
    "write_bytes",
    "write_csv",
    "write_parquet",
    "write_text",
];

pub(super) fn literal(expr: &Expr) -> Option<&str> {
    expr.as_string_literal_expr().map(|text| text.value.to_str())
}

/// What a computed string surely starts with.
pub(super) fn prefix(expr: &Expr) -> String {
    let before = |template: &Expr, field| literal(template)?.split(field).next().map(str::to_owned);
    let known = match expr {
        Expr::BinOp(ast::ExprBinOp { left, op: Operator::Add, .. }) => Some(prefix(left)),
        Expr::BinOp(ast::ExprBinOp { left, op: Operator::Mod, .. }) => before(left, '%'),
        Expr::Call(call) => {
            let format = call.func.as_attribute_expr().filter(|method| method.attr.as_str() == "format");
            format.and_then(|format| before(&format.value, '{'))
        }
        Expr::FString(text) => match text.as_single_part_fstring().and_then(|text| text.elements.first()) {
            Some(InterpolatedStringElement::Literal(start)) => Some(start.value.to_string()),
            _ => None,
        },
        _ => literal(expr).map(str::to_owned),
    };
    known.unwrap_or_default()
}

/// Whether a string is shaped like the name of a data file.
pub fn is_file_name(text: &str) -> bool {
    text.len() < 1024
        && !text.contains(['\n', '\0'])
        && text.rsplit_once('.').is_some_and(|(stem, end)| {
            !stem.is_empty()
                && (1..12).contains(&end.len())
                && end.bytes().all(|byte| byte.is_ascii_alphanumeric())
                && !matches!(end, "py" | "log")
        })
}

/// `name + ".csv"` or `f"{name}.csv"`.
pub(super) fn is_computed_file_name(expr: &Expr) -> bool {
    let end = match expr {
        Expr::BinOp(ast::ExprBinOp { op: Operator::Add, right, .. }) => literal(right),
        Expr::FString(text) => text.value.elements().last().and_then(|last| last.as_literal()).map(|it| &*it.value),
        _ => None,
    };
    end.is_some_and(|end| is_file_name(&format!("x{end}")))
}

/// Such as `package.module.name` or `package.module:name`.
pub fn is_dotted_name(text: &str) -> bool {
    text.len() < 256
        && text.contains(['.', ':'])
        && text.split(['.', ':']).all(ruff_python_stdlib::identifiers::is_identifier)
}

/// Whether a call's name says that it seeds or configures something, even where its result is kept.
pub fn is_setter(name: &str) -> bool {
    matches!(name, "set" | "seterr" | "setstate") || name.starts_with("set_") || name.contains("seed")
}

/// `data/w.txt`, of `folder / "data" / "w.txt"`.
pub(super) fn joined_path(mut expr: &Expr) -> Option<String> {
    let mut parts = Vec::new();
    while let Expr::BinOp(ast::ExprBinOp { left, op: Operator::Div, right, .. }) = expr
        && let Some(part) = literal(right)
    {
        parts.push(part);
        expr = left;
    }
    parts.extend(expr.as_call_expr().and_then(|call| literal(call.arguments.args.last()?)));
    parts.reverse();
    Some(parts.join("/")).filter(|path| is_file_name(path))
}

impl<'a> Scan<'a> {
    /// `discarded` tells that nothing uses the result.
    pub(super) fn call(&mut self, call: &'a ast::ExprCall, discarded: bool) {
        let (name, receiver) = match &*call.func {
            Expr::Name(name) => (name.id.as_str(), None),
            Expr::Attribute(method) => (method.attr.as_str(), Some(&*method.value)),
            _ => ("", None),
        };
        let reporting = self.reporting;
        self.reporting |= REPORTERS.contains(&name);
        self.mention(name);
        self.files(name, &call.arguments);
        self.passes(call);
        self.code
            .keys
            .extend(call.arguments.args.first().and_then(literal).filter(|_| !self.reporting).map(str::to_owned));
        if self.scopes.is_empty()
            && let Some(callee) = self.path(&call.func)
        {
            self.code.commands.extend(discarded.then(|| callee.clone()));
            self.code.calls.push(callee);
        }
        let is_given = matches!(
            self.binding(name),
            Some((_, Binding::Parameter | Binding::Value(_) | Binding::Item(_) | Binding::Other))
        );
        self.code.dispatches |=
            self.scopes.len() == 1 && (call.func.is_subscript_expr() || receiver.is_none() && is_given);
        receiver.inspect(|receiver| self.method_call(receiver, name));
        let mut arguments = &call.arguments.args[..];
        let changed = receiver.filter(|it| TRAINERS.contains(&name) && !it.is_call_expr());
        changed
            .or(arguments.first().filter(|_| REORDERERS.contains(&name)))
            .inspect(|it| self.change(it, WriteKind::Computed));
        match (name, receiver, arguments) {
            ("get", Some(table), [key, ..]) => {
                self.tested.extend(self.target(table).map(|(path, _)| path));
                self.look_in(table, key);
            }
            (_, Some(receiver), _) if FILLERS.contains(&name) || REMOVERS.contains(&name) => {
                let stored = arguments.last().or(call.arguments.keywords.last().map(|keyword| &keyword.value));
                let kind = self.write_kind(stored.filter(|_| !REMOVERS.contains(&name)));
                self.change(
                    receiver,
                    if name == "setdefault" && kind != WriteKind::Setter { WriteKind::Memo } else { kind },
                );
                self.refer(&call.func, if discarded { Usage::Fill } else { Usage::Whole });
            }
            ("getattr" | "hasattr", None, [owner, attribute, ..]) => {
                self.code.reflects |= literal(attribute).is_none();
                self.tested.extend(self.attribute(owner, attribute));
                self.refer(owner, Usage::Prefix(prefix(attribute)));
                arguments = &arguments[1..];
                self.visit_expr(&call.func);
            }
            _ => {
                self.special(name, receiver.is_none(), arguments);
                self.visit_expr(&call.func);
            }
        }
        arguments.iter().for_each(|argument| self.visit_expr(argument));
        for keyword in &call.arguments.keywords {
            if keyword.arg.as_deref() == Some("out") {
                self.change(&keyword.value, WriteKind::Memo);
            }
            self.visit_expr(&keyword.value);
        }
        self.reporting = reporting;
    }

    fn attribute(&self, owner: &Expr, name: &Expr) -> Option<Path> {
        let (mut path, _) = self.target(owner).filter(|(_, inside)| !inside)?;
        path.steps.push(Step::Attribute(literal(name)?.to_owned()));
        Some(path)
    }

    fn special(&mut self, name: &str, is_plain: bool, arguments: &[Expr]) {
        let rooted = |root| Path { root, steps: Vec::new() };
        match (name, arguments) {
            ("globals" | "eval" | "exec", _) if is_plain => _ = self.add(rooted(Root::OwnModule), Usage::Whole),
            // pandas, numexpr and DuckDB look the names in a formula up in the caller's frame.
            ("eval" | "evaluate" | "query" | "sql", [formula, ..]) if let Some(formula) = literal(formula) => {
                let words = formula.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
                words.for_each(|word| _ = self.add(rooted(Root::Outer(word.to_owned())), Usage::Whole));
            }
            ("import_module" | "__import__" | "resolve_name", [target, ..]) => {
                let start = prefix(target);
                let module = start.trim_start_matches('.');
                let level = (start.len() - module.len()) as u32;
                let usage = if literal(target).is_some() { Usage::Whole } else { Usage::ComputedImport };
                let module = module.split(':').next().unwrap_or_default().to_owned();
                self.add(rooted(Root::Import { module, level }), usage);
            }
            ("setattr" | "__setattr__", [owner, name, value]) => {
                let kind = self.write_kind(Some(value));
                self.code.writes.extend(self.attribute(owner, name).map(|path| Write { path, inside: false, kind }));
            }
            ("join" | "joinpath" | "Path", [_, _, ..]) => {
                let path = arguments.iter().filter_map(literal).collect::<Vec<_>>().join("/");
                self.code.file_names.extend(Some(path).filter(|path| is_file_name(path)));
            }
            _ => {}
        }
    }

    fn files(&mut self, name: &str, arguments: &ast::Arguments) {
        let named = match (name, &Vec::from_iter(arguments.args.iter().filter_map(literal))[..]) {
            ("get_data", [package, file]) => vec![format!("{}/{file}", package.replace('.', "/"))],
            ("execute" | "query" | "sql", [query, ..]) => {
                query.split('\'').skip(1).step_by(2).filter(|it| is_file_name(it)).map(str::to_owned).collect()
            }
            _ => Vec::new(),
        };
        self.code.finds_files |= FINDERS.contains(&name);
        self.code.reads_files |= FINDERS.contains(&name) || !named.is_empty();
        self.code.file_names.extend(named);
        let opens = matches!(name, "open" | "File");
        let is_write_mode = |mode: &str| mode.len() <= 3 && mode.contains(['w', 'a', 'x', '+']) && !mode.contains('.');
        let modes = arguments.args.iter().chain(arguments.find_keyword("mode").map(|mode| &mode.value));
        if WRITERS.contains(&name) || opens && modes.filter_map(literal).any(is_write_mode) {
            self.code.writes_files = true;
        } else if opens || READERS.contains(&name) || name.starts_with("read_") || name.starts_with("scan_") {
            self.code.reads_files = true;
        }
    }

    fn passes(&mut self, call: &ast::ExprCall) {
        let Some(callee) = self.path(&call.func) else { return };
        let keywords = call.arguments.keywords.iter().map(|keyword| (keyword.arg.as_deref(), &keyword.value));
        for (position, (keyword, value)) in
            call.arguments.args.iter().map(|value| (None, value)).chain(keywords).enumerate()
        {
            let is_state = |path: &Path| !path.steps.is_empty() || path.outer_name().is_some();
            if let Some((argument, false)) = self.target(value).filter(|(path, _)| is_state(path)) {
                let keyword = keyword.map(str::to_owned);
                self.code.passes.push(Pass { callee: callee.clone(), position, keyword, argument });
            }
        }
    }
}
