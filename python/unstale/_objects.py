"""What a pin needs to know about the objects of the interpreter and of libraries. The walk itself is native."""

from __future__ import annotations

import os
import sys
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Parts = tuple[Any, ...]
    Check = Callable[[], bool] | None
    # The kind is "name" (nothing but identity), "value", "state" (changes with use) or "opaque".
    Description = tuple[str, str, str, Parts, Check]

__all__ = ["FunctionType"]

STANDARD_FOLDERS = [os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"), os.path.dirname(__file__)]

# No copy is kept of a larger array: its checksum is compared at each call.
COPIED_BYTES = 1 << 20

# By top-level package: objects that decide no result, and objects whose value changes with use.
INERT = {"__future__", "abc", "logging", "loguru", "structlog", "thread", "tqdm", "unstale"}
STATEFUL = {"asyncio", "cachetools", "concurrent", "contextvars", "io", "itertools", "multiprocessing", "queue"}
STATEFUL |= {"random", "socket", "sqlite3", "threading", "unittest", "weakref"}
# By type name, the same. What polars pickles of a plan only names its functions and files.
STATEFUL_TYPES = {"decimal.Context", "jinja2.Environment", "pandas.DataFrameGroupBy", "pandas.SeriesGroupBy"}
STATEFUL_TYPES |= {"polars.LazyFrame", "thread._local"}
# By type name: the attributes that say all there is to say.
FIELDS = {
    "functools.partial": ("func", "args", "keywords"),
    "functools.partialmethod": ("func", "args", "keywords"),
    "functools.cached_property": ("func",),
    "functools.singledispatchmethod": ("dispatcher",),
    "builtins.property": ("fget", "fset", "fdel"),
    "builtins.staticmethod": ("__func__",),
    "builtins.classmethod": ("__func__",),
    "builtins.member_descriptor": (),
    "builtins.getset_descriptor": (),
    "builtins.object": (),
    "collections._tuplegetter": (),
    "contextlib._GeneratorContextManager": ("func", "args", "kwds"),
    "enum.property": ("fget",),
    "os._Environ": (),
    "types.SimpleNamespace": ("__dict__",),
    "argparse.Namespace": ("__dict__",),
    "pydantic.TypeAdapter": ("_type", "_config"),
    "numpy.vectorize": ("pyfunc", "otypes", "excluded", "signature"),
}


def _package(module: object) -> str:
    return str(module).partition(".")[0].lstrip("_")


def _type_name(kind: type) -> str:
    """Without the submodule, which libraries change between versions."""
    return f"{_package(kind.__module__)}.{kind.__qualname__}"


def _own(thing: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except AttributeError:
        return {}


def _is_project_file(file: str) -> bool:
    return not ("site-packages" in file or "dist-packages" in file or file.startswith(("<", STANDARD_FOLDERS[0])))


def describe(thing: Any) -> Description:
    """The kind, module, name and parts of a library's object, and a check that it is unchanged."""
    if isinstance(thing, type):
        return "name", str(thing.__module__), _type_name(thing), (), None
    if type(thing) is FunctionType:
        return _function(thing)
    module, name = str(type(thing).__module__), _type_name(type(thing))
    package = _package(module)
    if package in ("typing", "typing_extensions") or name in ("types.GenericAlias", "types.UnionType"):
        return _annotation(thing)
    if (fields := FIELDS.get(name)) is not None:
        return "value", module, name, tuple(getattr(thing, field) for field in fields), None
    if name in STATEFUL_TYPES or (name == "polars.Expr" and "python_udf" in str(thing)):
        return "state", module, name, (), None
    if package in INERT and name not in ("unstale.Stat", "unstale.Pin"):
        return "name", "builtins", package, (), None
    if package in STATEFUL or module.startswith("numpy.random") or name == "torch.Generator" or _is_iterator(thing):
        return "state", module, name, _seed(thing), None
    if callable(thing) and (found := _callable(thing)):
        return found
    try:
        parts, check = _data(thing) or (_reduced(thing), _same_attributes(thing))
    except Exception:
        return "opaque", module, name, _held_functions(thing), None
    return "value", module, package if package == "pathlib" else name, parts, check


def _annotation(thing: Any) -> Description:
    """Python 3.14 made `Union` a class, and one with `int | str`."""
    origin, arguments = getattr(thing, "__origin__", None), getattr(thing, "__args__", ())
    if type(thing).__name__ == "TypeAliasType":
        return "name", "typing", "typing", (thing.__value__,), None
    if not arguments:
        return "name", "typing", f"typing.{getattr(thing, '__name__', '')}", (), None
    return (
        "name",
        "typing",
        "typing",
        (
            None if repr(origin).endswith(("Union", "Union'>")) else origin,
            arguments,
            *_own(thing).get("__metadata__", ()),
        ),
        None,
    )


def _is_iterator(thing: object) -> bool:
    return hasattr(type(thing), "__next__")


def _seed(generator: Any) -> Parts:
    entropy = getattr(getattr(getattr(generator, "bit_generator", None), "seed_seq", None), "entropy", None)
    return (entropy,) if type(entropy) is int and entropy < 1 << 64 else ()


def _is_exported(thing: Any) -> bool:
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    return module is not None and vars(module).get(getattr(thing, "__name__", "")) is thing


def _function(function: FunctionType) -> Description:
    """A library's function. If the library made it round something of the user's, that counts too."""
    own, module = vars(function), str(function.__globals__.get("__name__"))
    inner = function
    while type(getattr(inner, "__wrapped__", None)) is FunctionType and inner is not inner.__wrapped__:  # type: ignore[attr-defined]
        inner = inner.__wrapped__  # type: ignore[attr-defined]
    is_local = "<locals>" in function.__code__.co_qualname
    if not is_local or (_package(inner.__module__) == _package(module) and _is_exported(function)):
        return "name", module, f"{_package(module)}.{function.__qualname__}", (), None
    name = f"{_package(module)}.{function.__code__.co_qualname.partition('.')[0]}"
    if type(own.get("registry")) is MappingProxyType:
        return "value", module, name, (own["registry"],), None
    cells = tuple(_cell_values(function))
    if "__wrapped__" not in own:
        return "value", module, name, (*cells, function.__defaults__), None
    settings = () if _package(module) in sys.stdlib_module_names else tuple(filter(_is_setting, cells))
    if name == "contextlib.ContextDecorator":
        settings = cells
    return "value", module, name, (own["__wrapped__"], *settings), None


def _cell_values(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield None


def _is_setting(value: object) -> bool:
    return type(value) in (bool, int, float, str, tuple, FunctionType)


def _callable(thing: Any) -> Description | None:
    kind, own = type(thing), _own(thing)
    if kind is MethodType:
        return "value", "builtins", "method", (thing.__func__, thing.__self__), None
    wrapped = own.get("__wrapped__") or own.get("py_func") or getattr(own.get("_dispatcher"), "py_func", None)
    is_reexported = _package(getattr(wrapped, "__module__", "")) == _package(kind.__module__)
    if wrapped is not None and not is_reexported:
        return "value", kind.__module__, _package(kind.__module__), (wrapped, _options(own)), None
    name = getattr(thing, "__name__", None)
    if isinstance(name, str) and not hasattr(kind, "__self__") and (held := _held_callables(thing)):
        return "value", kind.__module__, _type_name(kind), held, None
    if not isinstance(name, str) or not name.isidentifier() or (own and not (_is_exported(thing) or is_reexported)):
        return None
    owner = getattr(thing, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        return "value", "builtins", f"method {name}", (owner,), None
    if hasattr(thing, "__objclass__"):
        return "name", "builtins", f"method {name}", (thing.__objclass__,), None
    module = getattr(thing, "__module__", None) or _exporter(thing, name)
    return "name", module, f"{_package(module)}.{name}", (), None


def _held_callables(thing: object) -> Parts:
    """What a library's callable holds, as `toolz.compose` does, if any of that is the project's."""
    import gc

    def is_mine(held: Any, depth: int) -> bool:
        if type(held) is FunctionType:
            return _is_project_file(held.__code__.co_filename)
        is_holder = type(held) is tuple or _type_name(type(held)) == "functools.partial"
        return is_holder and depth > 0 and any(is_mine(inner, depth - 1) for inner in gc.get_referents(held))

    fields = _own(thing) | dict(slots_of(thing))
    held = tuple(value for _, value in sorted(fields.items()) if callable(value) or type(value) is tuple)
    return held if is_mine(held, 3) else ()


def slots_of(thing: object) -> Iterator[tuple[str, Any]]:
    for base in type(thing).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is MemberDescriptorType:
                try:
                    yield name, member.__get__(thing)
                except AttributeError:
                    continue


def _options(wrapper: dict[str, Any]) -> Parts:
    """Of a compiled function: numba's options, such as `fastmath`."""
    return tuple(sorted((k, v) for k, v in wrapper.get("targetoptions", {}).items() if _is_setting(v)))


def _exporter(thing: object, name: str) -> str:
    """The extension module that holds something with no `__module__`, such as a ufunc."""
    for module_name, module in sorted(sys.modules.copy().items()):
        space = _own(module) if "._" in module_name else {}
        if space.get(name) is thing and not str(space.get("__file__")).endswith(".py"):
            return module_name
    return type(thing).__module__


def _data(thing: Any) -> tuple[Parts, Check] | None:
    """The contents of arrays, frames and the like, free of their layout in memory and of their caches."""
    bases = {_type_name(base) for base in type(thing).__mro__}
    if "pathlib.PurePath" in bases:
        return (thing.as_posix(),), None
    if "builtins.mappingproxy" in bases:
        return (dict(thing),), _same(lambda: [*map(id, thing), *map(id, thing.values())])
    if "collections.deque" in bases:
        return (list(thing), thing.maxlen), _same(lambda: list(map(id, thing)))
    if bases & {"builtins.bytearray", "builtins.memoryview", "array.array"}:
        return (getattr(thing, "typecode", ""), bytes(thing)), _same(lambda: bytes(thing))
    if "enum.Enum" in bases:
        return (thing._value_,), None
    if "numpy.MaskedArray" in bases:
        return (thing.data, thing.mask, thing.fill_value), None
    if bases & {"numpy.ndarray", "numpy.generic"}:
        contents = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        return (str(thing.dtype), thing.shape, contents), _same_array(thing)
    if "torch.Tensor" in bases:
        data = thing.detach().cpu()
        exact = data.float() if "bfloat" in str(data.dtype) else data
        return (str(data.dtype), exact.numpy()), _same(lambda: thing._version)
    return _frame(thing, bases)


def _frame(thing: Any, bases: set[str]) -> tuple[Parts, Check] | None:
    if "pandas.DataFrame" in bases:
        columns = [column.array for _, column in thing.items()]
        return (thing.columns, thing.index, columns, *_given(thing.attrs)), _same_blocks(thing)
    if "pandas.Series" in bases:
        return (thing.name, thing.index, thing.array, *_given(thing.attrs)), _same_blocks(thing)
    if "pandas.Index" in bases:
        more = _given(getattr(thing, "freqstr", None), hasattr(thing, "categories") and [thing.array])
        return (list(thing.names), str(thing.dtype), thing.to_numpy(), *more), None
    if "pandas.ExtensionArray" in bases:
        is_plain = type(thing).__name__ in ("NumpyExtensionArray", "PandasArray")
        values = thing.to_numpy() if is_plain else list(map(repr, thing.tolist()))
        ordered = _given(getattr(thing.dtype, "ordered", None))
        return (str(thing.dtype), getattr(thing.dtype, "categories", None), values, *ordered), None
    if "polars.DataFrame" in bases:
        exact = _given(*map(_nanoseconds, thing))
        return (str(thing.schema), thing.rows(), *exact), _same_rows(thing)
    if "polars.Series" in bases:
        return (thing.name, str(thing.dtype), thing.to_list(), *_given(_nanoseconds(thing))), None
    return None


def _given(*parts: object) -> Parts:
    return tuple(filter(None, parts))


def _nanoseconds(column: Any) -> object:
    """Python's own times stop at microseconds."""
    return getattr(column.dtype, "time_unit", None) == "ns" and column.to_physical().to_list()


def _same(read: Callable[[], object]) -> Check:
    before = read()
    return lambda: read() == before


def _same_array(array: Any) -> Check:
    if array.nbytes <= COPIED_BYTES or array.dtype.hasobject:
        return _same(lambda: (array.shape, array.tobytes()))
    if not array.flags.writeable and not hasattr(array.base, "flags"):
        return None
    import zlib

    return _same(lambda: zlib.crc32(array.ravel("K").view("u1")))


def _same_objects(read: Callable[[], list[Any]]) -> Check:
    before = read()
    return lambda: list(map(id, read())) == list(map(id, before))


def _same_blocks(frame: Any) -> Check:
    return _same_objects(
        lambda: [_own(frame).get("_name"), *frame._mgr.axes, *(block.values for block in frame._mgr.blocks)]
    )


def _same_rows(frame: Any) -> Check:
    before = frame.clone()
    return lambda: bool(frame.equals(before))


def _same_attributes(thing: object) -> Check:
    return _same_objects(lambda: list(_own(thing).values())) if _own(thing) else None


def _reduced(thing: Any) -> Parts:
    """What pickle would store."""
    import copyreg

    reduce = copyreg.dispatch_table.get(type(thing))
    found = reduce(thing) if reduce else thing.__reduce_ex__(4)
    if isinstance(found, str):
        if callable(thing) and not found.isidentifier():
            raise TypeError("a made-up name")
        return (found,)
    _, arguments, state, items, pairs = (*found, None, None, None)[:5]
    if type(state) is dict:
        state = {key: value for key, value in state.items() if key not in _cached_names(type(thing))}
    return arguments, state, list(items or ()), list(pairs or ())


def _held_functions(thing: object) -> Parts:
    import gc

    return tuple(held for held in gc.get_referents(thing) if type(held) is FunctionType)


def _cached_names(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, member in members if _is_cached_property(type(member))]


def _is_cached_property(kind: Any) -> bool:
    name = kind.__name__.lower()
    if hasattr(kind, "__set__"):
        return "cached" in name and "propert" in name
    get = getattr(kind, "__get__", None)
    return "cached" in name or (
        type(get) is FunctionType and not {"__dict__", "setattr"}.isdisjoint(get.__code__.co_names)
    )
