"""For pins: what a code object does, and where in a source text it comes from."""

from __future__ import annotations

from types import CodeType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _spelling(constant: object) -> object:
    if type(constant) is CodeType:
        code = constant
        shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 0x2AC
        names = code.co_names, code.co_varnames, code.co_freevars
        return code.co_code, code.co_exceptiontable, shape, names, _spelling(code.co_consts)
    if type(constant) is tuple:
        return tuple(map(_spelling, constant))
    return sorted(map(ascii, constant)) if type(constant) is frozenset else ascii(constant)


def bytecode(code: CodeType) -> tuple[str, list[str]]:
    """A text that tells what code does wherever it stands in its file, and the names that it may look up."""
    names = [*code.co_freevars, *(name for inner in _nested(code) for name in inner.co_names)]
    return ascii(_spelling(code)), list(dict.fromkeys(names))


_compiled: dict[bytes, dict[str, list[CodeType]]] = {}


def twin(code: CodeType, source: bytes) -> CodeType | None:
    """The code object in `source` that does what `code` does."""
    if source not in _compiled:
        _compiled[source] = {}
        for other in _compile(source):
            _compiled[source].setdefault(other.co_qualname, []).append(other)
    named = _compiled[source].get(code.co_qualname, [])
    if code in named:
        return code
    return next((other for other in named if _spelling(other) == _spelling(code)), None)


def _compile(source: bytes) -> list[CodeType]:
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_nested(compile(source, "<unstale>", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def positions(code: CodeType, source: bytes) -> list[tuple[int, int]]:
    """The line and column at which the source of each of a lambda's instructions starts."""
    found = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    if found:
        return found
    # Python 3.12 keeps no position for a body that is a constant.
    import ast

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            inner = _nested(compile(ast.Expression(node), "<unstale>", "eval"))
            if any(_spelling(other) == _spelling(code) for other in inner):
                return [(node.body.lineno, node.body.col_offset)]
    return []
