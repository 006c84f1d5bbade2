"""What a gate needs from a database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

Row = dict[str, Any]


class GateError(Exception):
    """A gate could not do what was asked. It returns no rows in that case."""


class Query(NamedTuple):
    conditions: list[tuple[str, str, Any]]
    order: list[tuple[str, bool]]  # each column, and whether it descends
    limit: int | None


class Driver(Protocol):
    errors: tuple[type[Exception], ...]

    def is_adopted(self) -> bool: ...

    def adopt(self) -> None: ...

    def write(self, rows: Sequence[Row], key: Sequence[str], stamp: str, pin: str) -> None: ...

    def select(self, stamps: list[str] | None, outside: bool, query: Query) -> list[Row]:
        """The rows whose stamps are among, or outside, `stamps`. With None, the rows of the view."""

    def stored_pins(self) -> dict[str, str]: ...

    def publish(self, stamps: list[str], pins: Mapping[str, str]) -> None: ...

    def close(self) -> None: ...
