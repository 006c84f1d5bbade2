"""What a pin needs to know about first-party classes, instances and functions that the source does not show."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType

from ._objects import STATEFUL, _cached_names, _data, _package, _type_name, slots_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

IMMUTABLE = 1 << 8


def instance_parts(thing: Any) -> tuple[list[tuple[str, Any]], list[str], Any, bool]:
    """Its slots, the attributes to leave out, what a native base class holds, and whether that changes with use."""
    kind = type(thing)
    derived = [*_cached_names(kind), "__doc__", "__module__", "__name__", "__qualname__", "__annotations__"]
    derived += ["__type_params__", "__annotate__", "__orig_class__", "__objclass__", "_sort_order_", "_inverted_"]
    bases = [base for base in kind.__mro__ if base.__flags__ & IMMUTABLE or base.__module__ == "_random"]
    is_state = any(_package(base.__module__) in STATEFUL | {"thread"} for base in bases)
    return list(slots_of(thing)), derived, None if hasattr(kind, "_member_map_") else _native(thing), is_state


def _native(thing: Any) -> Any:
    for base, read in ((str, str.__str__), (int, int.__int__), (float, float.__float__), (bytes, bytes.__bytes__)):
        if issubclass(type(thing), base):
            return read(thing)
    if issubclass(type(thing), (property, BaseException)):
        return (thing.fget, thing.fset) if isinstance(thing, property) else thing.args
    bases: tuple[Any, ...] = type(thing).__mro__
    for library_base in bases:
        if _type_name(library_base) == "functools.partial":
            return thing.func, thing.args, thing.keywords
        if _package(library_base.__module__) in ("datetime", "decimal") and library_base.__name__ != "tzinfo":
            return library_base.__reduce__(thing)[1]
    data = _data(thing)
    return data[0] if data else None


def declared_members(kind: type, has_no_source: bool) -> list[tuple[str, Any]]:
    """The members of an enum, and the fields of a record class made by a call. Each version stores them its own way."""
    own = vars(kind)
    if "_member_map_" in own:
        return [*own["_member_map_"].items(), ("<order>", tuple(own["_member_map_"]))]
    if not has_no_source and "<locals>" not in kind.__qualname__:
        return []
    if "__pydantic_fields__" in own:
        return [("<fields>", _fields(own["__pydantic_fields__"], "annotation default default_factory alias metadata"))]
    if "__attrs_attrs__" in own:
        return [("<fields>", _fields({it.name: it for it in own["__attrs_attrs__"]}, "default converter validator"))]
    if "__dataclass_fields__" not in own:
        return []
    missing = sys.modules["dataclasses"].MISSING
    fields = ((field.name, field.default, field.default_factory) for field in own["__dataclass_fields__"].values())
    options = own["__dataclass_params__"]
    unusual = [] if options.eq and not options.order else [("<options>", (options.eq, options.order))]
    return [("<fields>", tuple(tuple(part for part in field if part is not missing) for field in fields)), *unusual]


def _fields(fields: dict[str, object], parts: str) -> tuple[object, ...]:
    return tuple((name, *(getattr(field, part) for part in parts.split())) for name, field in fields.items())


def field_classes(model: Any) -> list[type]:
    """The classes that a pydantic model's annotations came to, quoted ones too."""
    found = [field.annotation for field in model.__pydantic_fields__.values()]
    for annotation in found:
        found += sys.modules["typing"].get_args(annotation)
    return [kind for kind in found if isinstance(kind, type)]


def dict_extras(table: Any) -> tuple[Any, list[Any]]:
    """The default factory of a dict subclass, and its keys in order, less those that a mere look-up may have added."""
    is_defaulting = any(_type_name(base) == "collections.defaultdict" for base in type(table).__mro__)
    factory = table.default_factory if is_defaulting else None
    if factory in (bool, dict, float, int, list, set, str):
        return factory, [key for key, value in table.items() if type(value) is not factory or value]
    is_ordered = _type_name(type(table)) == "collections.OrderedDict"
    return factory, list(table if is_ordered else dict.keys(table))


def default_of(function: FunctionType, parameter: str) -> list[Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount]
    given = dict(zip(reversed(names), reversed(defaults), strict=False)) | (function.__kwdefaults__ or {})
    return [given[parameter]] if parameter in given else []


def factory_name(entry: Any) -> str:
    """The function or class that was called to make an entry."""
    entry = entry.__self__ if type(entry) is MethodType else entry
    if type(entry) is FunctionType:
        return entry.__code__.co_qualname.partition(".")[0]
    return type(entry).__name__
