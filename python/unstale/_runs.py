"""The public API for recording runs."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Mapping
    from types import TracebackType
    from typing import Any, Literal, TypeVar

    T = TypeVar("T")
    P = TypeVar("P", bound=str | os.PathLike[str])


def record(key: str, value: T, *, desc: str | None = None, fmt: str | None = None, unit: str | None = None) -> T:
    """Store `value` under `key` in the current run, and return it."""
    _native.record(key, value, "value", desc, fmt, unit)
    return value


def record_all(
    values: Mapping[Any, Any] | object,
    *,
    prefix: str = "",
    desc: str | None = None,
    fmt: str | None = None,
    unit: str | None = None,
) -> None:
    """Record each item of a mapping or dataclass. Nested dicts give dotted keys, which start with `prefix`."""
    for name, item in _fields(values).items():
        key = f"{prefix.removesuffix('.')}.{name}" if prefix else str(name)
        if isinstance(item, dict) and item:
            record_all(item, prefix=key, desc=desc, fmt=fmt, unit=unit)
        else:
            record(key, item, desc=desc, fmt=fmt, unit=unit)


def params(values: object = None, /, **more: object) -> None:
    """Note the current run's settings: a mapping, an argparse namespace, a dataclass, or keywords."""
    _native.params(_fields(values) | more)


def input(path: P, *, mode: Literal["content", "stat"] = "content") -> P:
    """Declare a file or folder that the run reads, and return its path. With `mode="stat"` it is never read."""
    _native.declare_input(path, mode)
    return path


def artifact(path: P) -> P:
    """Declare a file or folder that the run writes, and return its path. It is hashed when the run ends."""
    _native.declare_artifact(path)
    return path


def value(key: str) -> Any:
    """A recorded value. The current run then depends on it."""
    return _native.value(key)


def fresh(id: str, params: object = None) -> bool:
    """Whether run `id` is stored, with these parameters, and doing it again would give the same."""
    return _native.fresh(id, _fields(params))


class run:
    """A named run: `with unstale.run("train", params=config): ...`. Its record is written when the block ends."""

    def __init__(self, id: str, params: object = None) -> None:
        self.id = id
        self._params = _fields(params)

    def __enter__(self) -> run:
        self._number, self._outer = _native.begin(self.id)
        try:
            _native.params(self._params)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # The message is left out: it may hold anything.
        failure = None if kind is None else f"it raised {kind.__name__}"
        if self._number is not None:
            _native.end(
                self._number, self._outer, None if isinstance(error, SystemExit) and not error.code else failure
            )

    def _repr_html_(self) -> str:
        from ._notebook import table

        return table(self.id)

    record = staticmethod(record)
    record_all = staticmethod(record_all)
    params = staticmethod(params)
    input = staticmethod(input)
    artifact = staticmethod(artifact)


def _fields(values: object) -> dict[Any, Any]:
    if values is None or isinstance(values, dict):
        return dict(values or {})
    from ._values import fields

    if (found := fields(values)) is None:
        raise TypeError(f"expected a mapping, a namespace or a dataclass, not a {type(values).__name__}")
    return found
