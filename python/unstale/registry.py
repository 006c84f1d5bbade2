"""Pins: two hashes for a result that a document drives, one of the document and one of the code that it reaches."""

from __future__ import annotations

import os
import sys
from types import ModuleType

import unstale._objects  # noqa: F401  (the native walk calls it)
from unstale._native import Pin, Table, read_document, version_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any, Self, TypeVar

    T = TypeVar("T")
    Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
    Request = tuple[str, tuple[Any] | None, list[str] | None, list[str]]

__all__ = ["Drift", "Pin", "Registry", "version_id"]

_NO_DOCUMENT = "0" * 64


class Drift(tuple[str, str, str]):
    """A row of `(subject, was, now)`. `causes` names the helpers, constants, files and packages responsible."""

    causes: list[str]

    def __new__(cls, row: Iterable[str], causes: Iterable[str] = ()) -> Self:
        self = super().__new__(cls, row)
        self.causes = list(causes)
        return self

    @property
    def subject(self) -> str:
        return self[0]

    @property
    def was(self) -> str:
        return self[1]

    @property
    def now(self) -> str:
        return self[2]

    def __repr__(self) -> str:
        return f"Drift({tuple(self)!r}, causes={self.causes!r})"


class Registry:
    """Named implementations that documents refer to, such as indicators, features or prompts.

    `entries` adopts an existing dict, which stays the truth. `outputs` gives an entry's output names from its key.
    `shared` lists the modules, packages or functions that every document passes through. `uses` gives the keys
    that a document names; without it a pin covers every entry. `inputs` are files or folders that the shared path
    reads or, as a dict, that each entry reads.
    """

    def __init__(
        self,
        kind: str,
        *,
        entries: Mapping[str, Any] | None = None,
        outputs: Callable[[str], Iterable[str]] | None = None,
        shared: Iterable[object] = (),
        uses: Callable[[Any], Iterable[str]] | None = None,
        inputs: Paths | dict[str, Paths] = (),
    ) -> None:
        self.kind = kind
        self.entries: Any = {} if entries is None else entries
        self.meta: dict[str, dict[str, Any]] = {}
        self._outputs_of = outputs
        self._uses = uses
        self._outputs: dict[str, list[str]] = {}
        self._inputs = {name: _paths(paths) for name, paths in inputs.items()} if isinstance(inputs, dict) else {}
        shared_inputs = [] if isinstance(inputs, dict) else _paths(inputs)
        self._table = Table(kind, self.entries, _listed(shared), shared_inputs, sys._getframe(1).f_globals)

    def register(
        self,
        name: str,
        *,
        outputs: Iterable[str] | None = None,
        meta: Mapping[str, Any] | None = None,
        inputs: Paths = (),
    ) -> Callable[[T], T]:
        """A decorator that adds or replaces an entry. `meta` is presentation, and moves no digest."""
        declared = None if outputs is None else _names(outputs)
        paths = _paths(inputs)

        def add(entry: T) -> T:
            self.entries[name] = entry
            self.meta[name] = dict(meta or {})
            self._outputs.pop(name, None)
            if declared is not None or self._outputs_of is None:
                self._outputs[name] = declared or []
            self._inputs[name] = paths
            return entry

        return add

    def __getitem__(self, name: str) -> Any:
        return self.entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        yield from self.entries

    def __len__(self) -> int:
        return len(self.entries)

    def outputs(self, name: str) -> list[str] | None:
        """The output names of an entry, or None if they are unknown."""
        if name in self._outputs or self._outputs_of is None:
            return self._outputs.get(name)
        try:
            return _names(self._outputs_of(name))
        except Exception:
            return None

    def digest(self, names: Iterable[str] | None = None) -> str:
        """One hash for the shared path and these entries, in any order; by default for all of them."""
        return self._pin(_NO_DOCUMENT, names).engine_digest

    def fallbacks(self, names: Iterable[str] | None = None) -> list[str]:
        """Each thing that `digest(names)` covers less exactly than by its source or value."""
        return self._pin(_NO_DOCUMENT, names).fallbacks

    def pin(self, document: Any) -> Pin:
        """The pin of a document, or of the one in a YAML, JSON or TOML file."""
        document, identity = read_document(document)
        return self._pin(identity, self._uses(document) if self._uses else None)

    def drift(self, pin: Pin | str, document: Any) -> list[Drift]:
        """What has moved since `pin`, which may be in JSON, was made. Empty if nothing has."""
        was = Pin.from_json(pin) if isinstance(pin, str) else pin
        if not isinstance(was, Pin):
            raise TypeError(f"expected a Pin or its JSON text, not {type(pin).__name__}")
        if was.kind != self.kind:
            raise ValueError(f"the pin is from a registry of the kind {was.kind!r}, and this one is {self.kind!r}")
        return [Drift(row[:3], row[3]) for row in was._drift(self.pin(document))]

    def refresh(self) -> None:
        """Read everything again at the next call. Needed only after changing a large array in place."""
        self._table.forget()

    def _pin(self, identity: str, names: Iterable[str] | None) -> Pin:
        keys = list(self.entries) if names is None else [names] if isinstance(names, str) else names
        return self._table.pin(identity, [self._request(key) for key in keys])

    def _request(self, key: str) -> Request:
        if key not in self.entries:
            return str(key), None, None, []
        return str(key), (self.entries[key],), self.outputs(key), self._inputs.get(key) or []


def _names(names: Iterable[str]) -> list[str]:
    if isinstance(names, (set, frozenset)):
        return sorted(map(str, names))
    return [names] if isinstance(names, str) else list(map(str, names))


def _paths(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, (str, os.PathLike)) else [os.fspath(path) for path in paths]


def _listed(shared: Iterable[object]) -> list[object]:
    found: list[object] = [shared] if isinstance(shared, ModuleType) else list(shared)
    if names := [item for item in found if isinstance(item, str)]:
        raise TypeError(f"shared= takes modules and functions, not names: import {names[0]} and pass the module")
    return found
