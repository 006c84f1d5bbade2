"""Reports the files that well-known native libraries read and write, where the native open hook cannot be set."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Observer = Callable[[tuple[Any, ...], dict[str, Any]], None]

# For each module: what its callables do, the names that their path parameter has, and the callables, each with the
# position of that parameter if it is not the first. "mode" reads or writes by its next argument; "sql" takes a query.
_TABLE = {
    "duckdb": [
        ("connect", "database", "connect"),
        ("sql", "query", "sql query from_query execute executemany"),
        ("sql", "query", "DuckDBPyConnection.{sql,query,from_query,execute,executemany}:1 DuckDBPyRelation.query:2"),
        ("read", "path_or_buffer file_glob file_globs", "{read,from}_parquet read_{csv,json} from_csv_auto"),
        ("read", "path_or_buffer file_glob file_globs", "DuckDBPyConnection.{read,from}_{parquet,csv,json,csv_auto}:1"),
        ("write", "file_name", "DuckDBPyRelation.{to,write}_{csv,parquet}:1"),
    ],
    "h5py": [("mode", "name", "File.__init__:1")],
    "cv2": [("read", "filename", "imread imreadmulti"), ("write", "filename", "imwrite")],
    "polars": [
        ("read", "source", "{read,scan}_{avro,csv,excel,ipc,ipc_stream,json,lines,ndjson,ods,parquet}"),
        ("read", "source", "read_{ipc,parquet}_{schema,metadata} read_csv_batched"),
        ("write", "file", "DataFrame.write_{avro,csv,ipc,ipc_stream,json,ndjson,parquet}:1"),
        ("write", "path", "LazyFrame.sink_{csv,ipc,ndjson,parquet}:1"),
    ],
    "pyarrow": [
        ("mode", "path", "memory_map OSFile"),
        ("read", "source", "input_stream ipc.open_{file,stream}"),
        ("write", "source path sink", "output_stream create_memory_map ipc.new_{file,stream}"),
    ],
    "pyarrow.csv": [("read", "input_file", "{read,open}_csv"), ("write", "output_file", "write_csv:1")],
    "pyarrow.dataset": [("read", "source", "dataset"), ("write", "base_dir", "write_dataset:1")],
    "pyarrow.feather": [("read", "source", "read_table"), ("write", "dest", "write_feather:1")],
    "pyarrow.json": [("read", "input_file", "{read,open}_json")],
    "pyarrow.orc": [("read", "source", "ORCFile.__init__:1"), ("write", "where", "ORCWriter.__init__:1")],
    "pyarrow.parquet": [
        ("read", "source path_or_paths", "read_table Parquet{File,Dataset}.__init__:1"),
        ("write", "where", "ParquetWriter.__init__:1"),
    ],
    "safetensors": [("read", "filename", "safe_open"), ("write", "filename", "serialize_file:1")],
    "torch": [("write", "f", "save:1")],
}

# safetensors moves a saved file into place without the C library.
_RAW_SYSTEM_CALLS = ["safetensors"]

MODULES = frozenset(_TABLE)
"""The modules, some of them submodules, that `imported` must be told of."""

# A file name in SQL: the word before it, and the name as a string, as a quoted identifier, or bare.
_SQL_NAME = r"""(?isx) --[^\n]* | /\*.*?\*/
    | (?: \b(from|join|to|copy|attach|database|read_\w+|\w+_scan) [\s(\[]* )? (?: '((?:[^']|'')*)' | "((?:[^"]|"")*)" )
    | \b(?:from|join) \s+ (\w+(?:\.\w+)+)"""

_CAN_BE_SUBCLASSED = 1 << 10  # Py_TPFLAGS_BASETYPE
_CALL = compile("_unstale_[0](*_unstale_[1], **_unstale_[2])", __file__, "eval")

_note: Callable[[str | bytes, bool], None] | None = None
_wanted: set[str] = set()
_wrapped: set[str] = set()


def install(note: Callable[[str | bytes, bool], None], *, beside_hook: bool = False) -> None:
    """Call `note(path, is_write)` before each access. The path may be a folder or a glob pattern.

    With `beside_hook`, wrap only the libraries that the native hook does not see in full.
    """
    global _note
    _note = note
    _wanted.update(_RAW_SYSTEM_CALLS if beside_hook else _TABLE)
    for name in _TABLE:
        imported(name)


def imported(name: str) -> None:
    """Wrap the readers of a module that has finished importing. Any other name is ignored."""
    if name not in _wanted or name in _wrapped or name not in sys.modules:
        return
    _wrapped.add(name)
    replaced = {}
    for kind, keywords, targets in _TABLE[name]:
        for target in _expand(targets):
            dotted, _, position = target.partition(":")
            *parents, attribute = dotted.split(".")
            owner: Any = sys.modules[name]
            for parent in parents:
                owner = getattr(owner, parent, None)
            # Versions of a library differ in what they offer.
            if original := getattr(owner, "__dict__", {}).get(attribute) and getattr(owner, attribute):
                wrapper = _wrap(original, _observer(kind, keywords.split(), int(position or 0)), kind == "sql")
                setattr(owner, attribute, wrapper)
                replaced[id(original)] = (original, wrapper)
    _rebind(replaced)


def _expand(patterns: str) -> Iterator[str]:
    """Words, with braces expanded as a shell does."""
    for pattern in patterns.split():
        head, brace, rest = pattern.partition("{")
        choices, _, tail = rest.partition("}")
        yield from _expand(" ".join(head + choice + tail for choice in choices.split(","))) if brace else [pattern]


def _rebind(replaced: dict[int, tuple[object, object]]) -> None:
    """Update the names that `from ... import` has bound. This also lets pickle find a wrapper under its own name."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), type(sys)):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            for name, value in list(names.items()):
                if id(value) in replaced:
                    names[name] = replaced[id(value)][1]


def _wrap(original: Any, observe: Observer, reads_caller: bool) -> Any:
    import functools

    if isinstance(original, type):
        return _stand_in(original, observe)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        observe(args, kwargs)
        if not reads_caller:
            return original(*args, **kwargs)
        # DuckDB looks for tables among its caller's variables, so call it from a frame that has the same ones.
        caller = sys._getframe(1)
        return eval(_CALL, caller.f_globals, {**caller.f_locals, "_unstale_": (original, args, kwargs)})

    return wrapper


def _stand_in(original: type, observe: Observer) -> type:
    """For a native class, which cannot be patched: a class that makes the original's instances and passes for it."""

    class StandIn(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            observe(args, kwargs)
            return original(*args, **kwargs) if cls is stand_in else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original) if cls is stand_in else super().__instancecheck__(instance)

    bases = (original,) if original.__flags__ & _CAN_BE_SUBCLASSED else ()
    stand_in = StandIn(original.__name__, bases, {"__module__": original.__module__, "__doc__": original.__doc__})
    return stand_in


def _observer(kind: str, keywords: list[str], position: int) -> Observer:
    def argument(args: tuple[Any, ...], kwargs: dict[str, Any], index: int, names: list[str]) -> Any:
        return args[index] if index < len(args) else next((kwargs[name] for name in names if name in kwargs), None)

    def observe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        subject = argument(args, kwargs, position, keywords)
        detail = argument(args, kwargs, position + 1, ["mode", "read_only", "parameters", "params"])
        for path, is_write in _accesses(kind, subject, detail):
            if _note is not None:
                _note(path, is_write)

    return observe


def _accesses(kind: str, subject: object, detail: object) -> Iterator[tuple[str | bytes, bool]]:
    if kind == "sql":
        yield from _sql_accesses(subject, detail) if isinstance(subject, str) else ()
        return
    if kind == "connect":
        kind, detail = "mode", "r" if detail is True else "r+"
    mode = kind[0] if kind != "mode" else detail if isinstance(detail, str) else "r"
    for path in _paths(subject):
        if not mode.startswith(("w", "x")):
            yield path, False
        if not mode.startswith("r") or "+" in mode:
            yield path, True


def _paths(subject: object) -> Iterator[str]:
    """The local paths in an argument. Bytes are left out: these libraries take them for content."""
    for item in subject if isinstance(subject, list | tuple) else [subject]:
        if isinstance(item, str | os.PathLike):
            path = os.fsdecode(item).removeprefix("file://")
            if path and "://" not in path and "\0" not in path and not path.startswith(":"):
                yield os.path.expanduser(path)


def _sql_accesses(query: str, parameters: object) -> Iterator[tuple[str, bool]]:
    """Any string in a query or among its parameters counts if it names a file: the SQL grammar is not ours to know."""
    import re

    writes = re.search(r"(?i)\b(copy|export)\b", query)
    for keyword, string, identifier, bare in re.findall(_SQL_NAME, query):
        for path in _paths(string.replace("''", "'") or identifier.replace('""', '"') or bare):
            if writes and keyword.lower() in ("to", "database"):
                yield path, True
            elif _names_files(path) or (keyword and string and os.path.isdir(path)):
                yield path, False
    if re.search(r"(?i)\b(read_\w+|\w+_scan|glob)\s*\(", query):
        values = list(parameters.values()) if isinstance(parameters, dict) else parameters
        for value in values if isinstance(values, list | tuple) else ():
            yield from ((path, False) for path in _paths(value) if _names_files(path))


def _names_files(text: str) -> bool:
    import re

    return bool(re.search(r"[*?\[].*\.\w+$|\w/\*+$", text[-256:])) or os.path.isfile(text)
