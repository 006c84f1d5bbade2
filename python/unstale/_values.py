"""Values of types that JSON lacks, to plain ones and back."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import fractions
import importlib
import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any


def _duration(text: str) -> datetime.timedelta:
    """From `-1 day, 2:03:04.5`."""
    days, _, clock = text.rpartition(", ")
    hours, minutes, seconds = map(float, clock.split(":"))
    return datetime.timedelta(int(days.partition(" ")[0] or 0), seconds, hours=hours, minutes=minutes)


# A stored type name only ever picks from this table, or names a dtype.
_FROM_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {
    "datetime.datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "datetime.date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime.timedelta": (datetime.timedelta, datetime.timedelta.__str__, _duration),
    "decimal.Decimal": (decimal.Decimal, str, decimal.Decimal),
    "fractions.Fraction": (fractions.Fraction, str, fractions.Fraction),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def plain(key: str, value: Any, describe: bool) -> tuple[str | None, object]:
    """The name of the type to make again, if any, and a plainer value."""
    packages = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    if "numpy" in packages and hasattr(value, "tolist"):
        return _from_numpy(value)
    if "torch" in packages and hasattr(value, "tolist"):
        return str(value.dtype), value.tolist()
    if "pandas" in packages and type(value).__name__ in ("NaTType", "NAType"):
        return None, None
    if isinstance(value, enum.Enum):
        return None, value.value
    for name, (kind, to_text, _) in _FROM_TEXT.items():
        if isinstance(value, kind):
            return name, to_text(value)
    for base, exact in ((int, int.__index__), (float, float.__float__), (str, str.__str__)):
        if isinstance(value, base):
            return None, exact(value)  # type: ignore[arg-type]
    if isinstance(value, os.PathLike):
        return None, os.fsdecode(value)
    if isinstance(value, Set):
        return None, sorted(value, key=repr)
    if isinstance(value, Sequence):
        return None, list(value)
    if (found := fields(value)) is not None:
        return None, found
    if hasattr(value, "tolist"):
        return None, value.tolist()
    if describe:
        return None, re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    raise TypeError(f"cannot record {key!r}, a {type(value).__name__}: use numbers, text, a Stat, lists or dicts")


def _from_numpy(value: Any) -> tuple[str, object]:
    kind = "numpy.array" if type(value).__name__ == "ndarray" or value.ndim else "numpy"
    # These have no Python type that holds them exactly.
    as_text = value.dtype.kind in "Mm" or value.dtype.char in "gG"
    if value.dtype.kind == "m":
        return f"{kind}.{value.dtype}", value.astype("int64").tolist()
    return f"{kind}.{value.dtype}", (value.astype(str) if as_text else value).tolist()


def fields(value: Any) -> dict[Any, Any] | None:
    """The names and values of a mapping, namespace, dataclass, named tuple, pydantic model or pandas object."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_dict", "_asdict"):
        if hasattr(value, method):
            return dict(getattr(value, method)())
    return dict(vars(value)) if type(value).__name__.endswith("Namespace") else None


def revive(name: str, value: Any) -> object:
    """The value in its own type; or as it is, where that type's package is not installed."""
    if name in _FROM_TEXT:
        return _FROM_TEXT[name][2](value)
    package, _, dtype = name.partition(".")
    try:
        if package == "numpy":
            array = importlib.import_module("numpy").array(value, dtype=dtype.removeprefix("array."))
            return array if dtype.startswith("array.") else array[()]
        if package == "torch":
            torch = importlib.import_module("torch")
            return torch.tensor(value, dtype=getattr(torch, dtype))
    except ImportError:
        return value
    return value
