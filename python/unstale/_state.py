"""What the fingerprints of a program's state need to know of Python's and libraries' types."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Nothing in these holds state that a result is computed from, or they never change.
_INERT_PACKAGES = {"_io", "_thread", "logging", "loguru", "pathlib", "polars", "pyarrow", "re", "rich", "threading"}
_INERT_PACKAGES |= {"tqdm", "typing", "unstale", "weakref", "_abc", "enum", "numba", "os", "__future__"}
_INERT_BUILTINS = {"module", "builtin_function_or_method", "code", "frame", "traceback", "range", "ellipsis", "ufunc"}
# What a pool's workers remember is worked out from their journals.
_POOLS = {("multiprocessing.pool", "Pool"), ("concurrent.futures.process", "ProcessPoolExecutor")}
_CONTAINERS = {"object", "dict", "list", "tuple", "set", "frozenset", "deque", "defaultdict", "OrderedDict", "cell"}
_CONTAINERS |= {"SimpleNamespace", "partial", "method", "property", "staticmethod", "classmethod", "mappingproxy"}

# For each library: a name that it has once it has loaded, and how to read its settings.
_SETTINGS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "decimal": ("getcontext", lambda it: (it.getcontext().prec, it.getcontext().rounding)),
    "matplotlib": ("rcParams", lambda it: repr([item for item in dict.items(it.rcParams) if item[0] != "backend"])),
    "mpmath": ("mp", lambda it: it.mp.prec),
    "sklearn": ("get_config", lambda it: repr(it.get_config())),
    "torch": ("get_default_dtype", lambda it: repr((it.get_default_dtype(), it.is_grad_enabled()))),
}


def kind(cls: type) -> str:
    """How to look at instances: `inert`, `value`, `referents`, `parts`, `function`, `cache` or `opaque`."""
    packages = {str(base.__module__).partition(".")[0] for base in cls.__mro__}
    names = {base.__name__ for base in cls.__mro__}
    if "_lru_cache_wrapper" in names:
        return "cache"
    if cls is type(kind):
        return "function"
    if names & {"ndarray", "Tensor", "NDFrame", "bytearray", "array", "type"}:
        return "parts"
    if hasattr(cls, "__next__") and "TextIOWrapper" not in names:
        return "opaque"
    if (cls.__module__, cls.__name__) in _POOLS:
        return "inert"
    inert = cls.__name__ in _INERT_BUILTINS or cls.__name__.endswith("_descriptor") or "Index" in names
    if inert or str(cls.__module__).partition(".")[0] in _INERT_PACKAGES or "enum" in packages:
        return "inert"
    native = [base for base in cls.__mro__ if _is_native(base) and base.__name__ not in _CONTAINERS]
    if not native:
        return "referents"
    return "value" if "__hash__" in vars(native[0]) and native[0].__hash__ is not None else "opaque"


def _is_native(cls: type) -> bool:
    """Whether it adds fields that are not Python attributes."""
    own = vars(cls)
    is_python = "__dict__" in own or "__slots__" in own or "__weakref__" in own
    return not is_python and cls.__basicsize__ > getattr(cls.__base__, "__basicsize__", 0)


def parts(value: Any) -> tuple[bytes | memoryview, list[object]]:
    """The bytes and the objects that make up the state of a value of kind `parts`."""
    names = {base.__name__ for base in type(value).__mro__}
    if "type" in names:
        return b"", [item for name, item in vars(value).items() if not name.startswith(("__", "_abc_"))]
    if "NDFrame" in names:
        arrays = [getattr(block.values, "_ndarray", block.values) for block in value._mgr.blocks]
        return b"", [*arrays, *map(id, value.axes)]
    if "Tensor" in names:
        return b"", [value._version, id(value.grad) if value.is_leaf else 0]
    if "ndarray" not in names:
        return memoryview(value).cast("B"), []
    flat = value.view(sys.modules["numpy"].ndarray).ravel("K")
    return (b"", flat.tolist()) if value.dtype.hasobject else (memoryview(flat.view("u1")), [value.shape])


def settings() -> dict[str, dict[str, object]]:
    """For each loaded library that has them, the global settings that change what it computes or draws."""
    found: dict[str, dict[str, object]] = {}
    for name, (attribute, read) in _SETTINGS.items():
        if hasattr(module := sys.modules.get(name), attribute):
            found[name] = {"settings": read(module)}
    return found


def streams() -> dict[str, tuple[Callable[[], object], list[object]]]:
    """The random streams that are shared by all code: how to read the state of each, and the functions that set it."""
    found: dict[str, tuple[Callable[[], object], list[object]]] = {}
    if random := sys.modules.get("random"):
        found["random"] = (random.getstate, [random.seed, random.setstate])
    if (numpy := sys.modules.get("numpy.random")) and hasattr(numpy, "get_state"):
        found["numpy"] = (lambda: numpy.get_state(legacy=False), [numpy.seed, numpy.set_state])
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_rng_state"):
        setters = [torch.manual_seed, torch.set_rng_state]
        found["torch"] = (lambda: _torch_states(torch), setters)
    return found


def _torch_states(torch: Any) -> list[bytes]:
    on_devices = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [bytes(state.tolist()) for state in (torch.get_rng_state(), *on_devices)]
