"""The kinds of edit that mutate.py makes. Each yields all its edits to one file, as lists of (start, end, new text)."""

import ast
import builtins
import itertools

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
KINDS = {}


class Source:
    def __init__(self, text):
        self.text, self.tree = text.encode(), ast.parse(text)
        self.starts = [0, 0, *itertools.accumulate(map(len, self.text.splitlines(keepends=True)))]
        self.top = self.tree.body
        self.classes = [node for node in self.top if isinstance(node, ast.ClassDef)]
        self.members = [node for holder in self.classes for node in holder.body]
        self.functions = [node for node in self.top + self.members if isinstance(node, FUNCTIONS)]
        self.inside = [node for it in self.functions for statement in code_of(it) for node in ast.walk(statement)]

    def replace(self, node, text):
        start, end = self.starts[node.lineno] + node.col_offset, self.starts[node.end_lineno] + node.end_col_offset
        return start, end, text

    def lines(self, node):
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return self.starts[first], self.starts[node.end_lineno + 1]

    def whole(self, node):
        return self.text[slice(*self.lines(node))].decode()

    def before(self, node, line):
        start, _ = self.lines(node)
        return start, start, f"{' ' * node.col_offset}{line}\n"

    def after(self, node, line):
        _, end = self.lines(node)
        return end, end, f"{' ' * node.col_offset}{line}\n"

    def delete(self, node):
        return *self.lines(node), f"{' ' * node.col_offset}pass\n"

    def apply(self, splices):
        text = self.text
        for start, end, new in sorted(splices, reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text.decode()


def kind(edits):
    KINDS[edits.__name__.replace("_", " ")] = edits


def code_of(holder):
    return holder.body[ast.get_docstring(holder, clean=False) is not None :]


def of_type(nodes, types):
    return [node for node in nodes if isinstance(node, types)]


def literals(source, nodes):
    for node in of_type(nodes, ast.Constant):
        match node.value:
            case bool(value):
                yield [source.replace(node, repr(not value))]
            case int(value) | float(value):
                yield [source.replace(node, repr(value + 1))]
            case str(value):
                yield [source.replace(node, repr(value + "x"))]
            case None:
                yield [source.replace(node, "1")]


def literals_under(source, nodes):
    return literals(source, [inner for node in nodes if node for inner in ast.walk(node)])


def assignments(nodes):
    return [node for node in of_type(nodes, (ast.Assign, ast.AnnAssign)) if node.value]


def swaps(source, body):
    for first, second in itertools.pairwise(body):
        yield [(*source.lines(first), source.whole(second)), (*source.lines(second), source.whole(first))]


@kind
def body_literal(source):
    return literals(source, source.inside)


@kind
def body_test_negated(source):
    return ([source.replace(it.test, f"not ({ast.unparse(it.test)})")] for it in of_type(source.inside, ast.If))


@kind
def body_statement_deleted(source):
    return ([source.replace(it, "pass")] for it in of_type(source.inside, (ast.Assign, ast.Expr, ast.AugAssign)))


@kind
def made_a_generator(source):
    return ([source.after(it.body[-1], "yield")] for it in source.functions)


@kind
def default_changed(source):
    return literals_under(
        source, [value for it in source.functions for value in it.args.defaults + it.args.kw_defaults]
    )


@kind
def parameter_renamed(source):
    return ([source.replace(name, "renamed")] for it in source.functions for name in it.args.args)


@kind
def annotation_changed(source):
    return ([source.replace(it.returns, "object")] for it in source.functions if it.returns)


@kind
def docstring_changed(source):
    documented = [it for it in [source.tree, *source.classes, *source.functions] if ast.get_docstring(it)]
    return ([source.replace(it.body[0], '"Other words."')] for it in documented)


@kind
def constant_changed(source):
    return literals_under(source, [it.value for it in assignments(source.top)])


@kind
def constant_rebound(source):
    for statement in of_type(source.top, ast.Assign):
        yield [source.after(source.top[-1], f"{ast.unparse(statement.targets[0])} = ()")]


@kind
def attribute_changed(source):
    return literals_under(source, [it.value for it in assignments(source.members)])


@kind
def statement_deleted(source):
    others = (*DEFINITIONS, ast.Import, ast.ImportFrom)
    return ([source.delete(it)] for it in code_of(source.tree) if not isinstance(it, others))


@kind
def definition_deleted(source):
    return ([source.delete(it)] for it in of_type(source.top, DEFINITIONS))


@kind
def member_deleted(source):
    return ([source.delete(it)] for holder in source.classes for it in code_of(holder))


@kind
def definition_moved_to_end(source):
    for node in of_type(source.top[:-1], DEFINITIONS):
        yield [(*source.lines(node), ""), source.after(source.top[-1], source.whole(node))]


@kind
def statements_swapped(source):
    return swaps(source, code_of(source.tree))


@kind
def members_swapped(source):
    return (swap for holder in source.classes for swap in swaps(source, code_of(holder)))


@kind
def definition_added(source):
    added = ["def brand_new(x): return x", "BRAND_NEW = 3", "class BrandNew: size = 3"]
    return ([source.after(it, line)] for it in of_type(source.top, DEFINITIONS) for line in added)


@kind
def name_shadowed(source):
    called = {it.func.id for it in of_type(source.inside, ast.Call) if isinstance(it.func, ast.Name)}
    for name in sorted(called):
        result = "0" if hasattr(builtins, name) else "args[0]"
        yield [source.after(source.top[-1], f"def {name}(*args, **options): return {result}")]


@kind
def subclass_added(source):
    return ([source.after(it, f"class BrandNew({it.name}): pass")] for it in source.classes)


@kind
def override_added(source):
    methods = {holder.name: {it.name for it in of_type(holder.body, FUNCTIONS)} for holder in source.classes}
    for holder in source.classes:
        inherited = {name for base in holder.bases for name in methods.get(ast.unparse(base), ())}
        for name in sorted(inherited - methods[holder.name]):
            yield [source.after(holder.body[-1], f"def {name}(self, *args, **options): return args[0] if args else 0")]


@kind
def method_added(source):
    added = ["__bool__(self): return False", "__eq__(self, other): return True", "_new(self): pass", "new(self): pass"]
    return ([source.after(holder.body[-1], f"def {it}")] for holder in source.classes for it in added)


@kind
def base_changed(source):
    for earlier, holder in itertools.pairwise(source.classes):
        yield from ([source.replace(base, new)] for base in holder.bases for new in ("object", earlier.name))


@kind
def decorator_removed(source):
    return ([(*source.lines(it), "")] for holder in source.functions + source.classes for it in holder.decorator_list)


@kind
def decorator_added(source):
    added = ["@staticmethod", "@(lambda f: lambda *args, **options: f(*args))", "@property"]
    return ([source.before(it, line)] for it in source.functions for line in added)


@kind
def patched_from_outside(source):
    for holder in source.classes:
        for method in of_type(holder.body, FUNCTIONS):
            yield [source.after(source.top[-1], f"{holder.name}.{method.name} = lambda *args, **options: 0")]


@kind
def import_added(source):
    added = ["import bisect", "from math import *", "from operator import *", "from os.path import join as repr"]
    return ([source.after(it, line)] for it in of_type(source.top, (ast.Import, ast.ImportFrom)) for line in added)


@kind
def import_deleted(source):
    return ([source.delete(it)] for it in of_type(source.top, (ast.Import, ast.ImportFrom)))


@kind
def import_redirected(source):
    for statement in of_type(source.top, ast.ImportFrom):
        for one, other in itertools.pairwise(statement.names):
            yield [source.replace(one, f"{other.name} as {one.asname or one.name}")]


@kind
def export_dropped(source):
    for statement in of_type(source.top, ast.Assign):
        if ast.unparse(statement.targets[0]) == "__all__":
            names = getattr(statement.value, "elts", [])
            yield from ([source.replace(one, ast.unparse(other))] for one, other in itertools.pairwise(names))
