"""What the fingerprints of a program's state need to know of Python's and libraries' types."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Parts = tuple[bytes | memoryview, list[object]]

# Nothing in these holds state that a result is computed from, or they never change.
_INERT_PACKAGES = {"_io", "_thread", "logging", "loguru", "pathlib", "polars", "pyarrow", "re", "rich", "threading"}
_INERT_PACKAGES |= {"tqdm", "typing", "unstale", "weakref", "_abc", "enum", "numba", "os", "__future__"}
_INERT_BUILTINS = {"module", "builtin_function_or_method", "code", "frame", "traceback", "range", "ellipsis", "ufunc"}
# What a pool's workers remember is worked out from their journals.
_INERT_BASES = {"multiprocessing.Pool", "concurrent.ProcessPoolExecutor", "concurrent.ThreadPoolExecutor"}
_INERT_BASES |= {"enum.Enum", "functools._lru_list_elem", "pandas.ExtensionDtype", "pandas.Index"}
_CONTAINERS = {"object", "dict", "list", "tuple", "set", "frozenset", "deque", "defaultdict", "OrderedDict", "cell"}
_CONTAINERS |= {"SimpleNamespace", "partial", "method", "property", "staticmethod", "classmethod", "mappingproxy"}

# For each library: a name that it has once it has loaded, and how to read its settings.
_SETTINGS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "decimal": ("getcontext", lambda it: (it.getcontext().prec, it.getcontext().rounding)),
    "matplotlib": ("rcParams", lambda it: repr([item for item in dict.items(it.rcParams) if item[0] != "backend"])),
    "mpmath": ("mp", lambda it: it.mp.prec),
    "os": ("getcwd", lambda it: it.getcwd()),
    "sklearn": ("get_config", lambda it: repr(it.get_config())),
    "torch": ("get_default_dtype", lambda it: repr((it.get_default_dtype(), it.is_grad_enabled()))),
}


def kind(cls: type) -> str:
    """How to look at instances: `inert`, `value`, `referents`, `parts`, `function`, `cache` or `opaque`."""
    names = _names(cls)
    if "functools._lru_cache_wrapper" in names:
        return "cache"
    if cls is type(kind):
        return "function"
    if names & _PARTS.keys():
        return "parts"
    if hasattr(cls, "__next__"):
        return "opaque"
    if "_thread._local" in names or (cls.__module__ == "weakref" and cls.__name__.endswith("Dictionary")):
        return "referents"
    inert = cls.__name__ in _INERT_BUILTINS or cls.__name__.endswith("_descriptor")
    if names & _INERT_BASES or _package(cls) in _INERT_PACKAGES or (inert and _package(cls) in ("builtins", "numpy")):
        return "inert"
    native = [base for base in cls.__mro__ if _is_native(base) and base.__name__ not in _CONTAINERS]
    if not native:
        return "referents"
    return "value" if "__hash__" in vars(native[0]) and native[0].__hash__ is not None else "opaque"


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _names(cls: type) -> set[str]:
    return {f"{_package(base)}.{base.__name__}" for base in cls.__mro__}


def _is_native(cls: type) -> bool:
    """Whether it adds fields that are not Python attributes."""
    own = vars(cls)
    is_python = "__dict__" in own or "__slots__" in own or "__weakref__" in own
    return not is_python and cls.__basicsize__ > getattr(cls.__base__, "__basicsize__", 0)


def parts(value: Any) -> Parts:
    """The bytes and the objects that make up the state of a value of kind `parts`."""
    names = _names(type(value))
    return next(read for name, read in _PARTS.items() if name in names)(value)


def _of_array(value: Any) -> Parts:
    flat = value.view(sys.modules["numpy"].ndarray).ravel("K")
    mask = getattr(value, "__dict__", {}).get("_mask")
    return (
        (b"", [*flat.tolist(), mask]) if value.dtype.hasobject else (memoryview(flat.view("u1")), [value.shape, mask])
    )


def _of_frame(value: Any) -> Parts:
    arrays = [getattr(block.values, "_ndarray", block.values) for block in value._mgr.blocks]
    labels = [name for axis in value.axes for name in axis.names]
    return b"", [*arrays, *map(id, value.axes), *labels, vars(value).get("_name"), vars(value).get("_attrs") or None]


# The first that a value's class derives from. One that raises, as `tell` does in a loop over lines, makes it opaque.
_PARTS: dict[str, Callable[[Any], Parts]] = {
    "builtins.type": lambda it: (
        b"",
        [item for name, item in vars(it).items() if not name.startswith(("__", "_abc_"))],
    ),
    "numpy.ndarray": _of_array,
    "pandas.NDFrame": _of_frame,
    "scipy._spbase": lambda it: (b"", [item for name, item in vars(it).items() if "has_" not in name]),
    "torch.Tensor": lambda it: (b"", [it._version, id(it.grad) if it.is_leaf else 0]),
    "builtins.bytearray": lambda it: (memoryview(it), []),
    "array.array": lambda it: (memoryview(it).cast("B"), []),
    "_contextvars.ContextVar": lambda it: (b"", [it.get(None)]),
    "_io.TextIOWrapper": lambda it: (b"", [] if it.closed or it.writable() else [it.tell()]),
}


def settings() -> dict[str, dict[str, object]]:
    """For each loaded library that has them, the global settings that change what it computes or draws."""
    found: dict[str, dict[str, object]] = {}
    for name, (attribute, read) in _SETTINGS.items():
        if hasattr(module := sys.modules.get(name), attribute):
            found[name] = {"settings": read(module)}
    return found


def streams() -> dict[str, tuple[Callable[[], object], list[object]]]:
    """The random streams, and pyplot's figures, that all code shares: how to read each, and what resets it."""
    found: dict[str, tuple[Callable[[], object], list[object]]] = {}
    if random := sys.modules.get("random"):
        found["random"] = (random.getstate, [random.seed, random.setstate])
    if (numpy := sys.modules.get("numpy.random")) and hasattr(numpy, "get_state"):
        found["numpy"] = (lambda: numpy.get_state(legacy=False), [numpy.seed, numpy.set_state])
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_rng_state"):
        setters = [torch.manual_seed, torch.set_rng_state]
        found["torch"] = (lambda: _torch_states(torch), setters)
    if hasattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf"):
        found["figures"] = (_drawings, [])
    return found


_open_axes: list[tuple[Any, int]] = []
_drawn = 0


def _drawings() -> int:
    """A number that moves when something is added to axes that pyplot had open at the last look."""
    global _drawn
    _drawn += any(len(axes._children) > count for axes, count in _open_axes)
    managers = sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers()
    _open_axes[:] = [(axes, len(axes._children)) for it in managers for axes in it.canvas.figure.axes]
    return _drawn


def _torch_states(torch: Any) -> list[bytes]:
    on_devices = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [bytes(state.tolist()) for state in (torch.get_rng_state(), *on_devices)]
