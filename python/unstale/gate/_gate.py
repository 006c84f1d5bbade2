"""The gate's public behaviour, which is the same on every database."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from unstale._native import Currency
from unstale.gate._connect import driver_for
from unstale.gate._driver import Driver, GateError, Query, Row
from unstale.registry import Drift, Pin

STAMP = Currency.STAMP

Pins = Pin | Iterable[Pin]
Where = Mapping[str, Any] | Iterable[tuple[str, str, Any]]
Order = str | Sequence[str]


class Drifted(NamedTuple):
    """A row that is no longer current, and why: rows of (subject, was, now)."""

    row: Row
    drift: list[Drift]


class Gate:
    """Guards an existing table or collection.

    `database` is an SQLite file's path, a `postgresql://` or `mongodb://` URL, an sqlite3 or psycopg connection, or
    a pymongo database. `key` names the columns by which a written row replaces an earlier one. `root` is the
    project whose acceptances count; by default it is found as for a run.

    Every read takes `where`, either `{column: value}` or a list of `(column, comparison, value)`; `order_by`, one or
    more columns, each with a leading `-` to descend; and `limit`.
    """

    def __init__(
        self,
        database: object,
        table: str,
        *,
        key: str | Sequence[str] = (),
        schema: str | None = None,
        root: str | os.PathLike[str] | None = None,
    ) -> None:
        self.table = table
        self._key = _names(key)
        if STAMP in self._key:
            raise GateError(f"{STAMP} cannot be part of the key: a recomputed row must replace the drifted one")
        self._errors: tuple[type[Exception], ...] = (ValueError, OverflowError)
        self._is_adopted = False
        with self._explained("open"):
            self._currency = Currency(root, getattr(sys.modules.get("__main__"), "__file__", None))
            self._driver = driver_for(database, table, schema)
        self._errors += self._driver.errors

    def adopt(self) -> Self:
        """Add the stamp, the rule that requires it, and an empty view. No row changes. Safe to repeat."""
        with self._explained("adopt"):
            self._driver.adopt()
        self._is_adopted = True
        return self

    def write(self, rows: Iterable[Mapping[str, Any]], pin: Pin) -> None:
        """Store rows that were computed under `pin`."""
        stamp = _checked(pin).stamp
        stamped = [self._stamped(row, stamp) for row in rows]
        with self._using("write to") as driver:
            if stamped:
                driver.write(stamped, self._key, stamp, pin.to_json())

    def read(self, pins: Pins, *, where: Where = (), order_by: Order = (), limit: int | None = None) -> list[Row]:
        """The rows that are current under today's `pins`: made under one of them, or since accepted as equal."""
        stamps = [pin.stamp for pin in _pins(pins)]
        query = _query(where, order_by, limit)
        with self._using("read") as driver:
            return driver.select(self._currency.stamps(stamps), False, query)

    def drifted(
        self, pins: Pins, *, where: Where = (), order_by: Order = (), limit: int | None = None
    ) -> list[Drifted]:
        """The rows that were made under some other pin than today's `pins`, each with what has moved since."""
        current = [pin.to_json() for pin in _pins(pins)]
        query = _query(where, order_by, limit)
        with self._using("read") as driver:
            moved = self._currency.drift(driver.stored_pins(), current)
            drift = {stamp: [Drift(*row) for row in rows] for stamp, rows in moved.items()}
            return [Drifted(row, drift[row[STAMP]]) for row in driver.select(list(drift), False, query)]

    def unknown(self, *, where: Where = (), order_by: Order = (), limit: int | None = None) -> list[Row]:
        """The rows whose pin nobody knows, such as those from before adoption."""
        query = _query(where, order_by, limit)
        with self._using("read") as driver:
            return driver.select(list(driver.stored_pins()), True, query)

    def publish(self, pins: Pins) -> None:
        """Make the view `<table>_current` show the rows that are current under `pins`, and no others."""
        current = {pin.stamp: pin.to_json() for pin in _pins(pins)}
        with self._using("publish") as driver:
            driver.publish(self._currency.stamps(list(current)), current)

    def published(self, *, where: Where = (), order_by: Order = (), limit: int | None = None) -> list[Row]:
        """The rows of the view, for a reader that does not load the registry."""
        query = _query(where, order_by, limit)
        with self._using("read") as driver:
            return driver.select(None, False, query)

    def close(self) -> None:
        """Close the connection, if the gate opened it."""
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stamped(self, row: Mapping[str, Any], stamp: str) -> Row:
        if not isinstance(row, Mapping):
            raise GateError(f"a row is a mapping, not {type(row).__name__}; `write` takes a list of rows")
        for column in self._key:
            # SQL never finds a null equal to another, so such a row could not be replaced.
            if row.get(column) is None:
                raise GateError(f"a row for {self.table!r} has no value for {column!r}, which is part of the key")
        return {**row, STAMP: stamp}

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise GateError(f"cannot {action} {self.table!r}: {error}") from error

    @contextmanager
    def _using(self, action: str) -> Iterator[Driver]:
        with self._explained(action):
            self._is_adopted = self._is_adopted or self._driver.is_adopted()
            if not self._is_adopted:
                raise GateError(f"cannot {action} {self.table!r}: it has no gate; call `adopt()` once")
            yield self._driver


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _checked(pin: object) -> Pin:
    if not isinstance(pin, Pin):
        raise GateError(f"expected a Pin from `Registry.pin` or `Pin.from_json`, not {type(pin).__name__}")
    return pin


def _pins(pins: Pins) -> list[Pin]:
    return [_checked(pin) for pin in (pins if isinstance(pins, Iterable) else [pins])]


def _query(where: Where, order_by: Order, limit: int | None) -> Query:
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise GateError(f"a limit is a whole number from 0, not {limit!r}")
    conditions = [(column, "=", value) for column, value in where.items()] if isinstance(where, Mapping) else where
    order = [(column.removeprefix("-"), column.startswith("-")) for column in _names(order_by)]
    return Query([_condition(*condition) for condition in conditions], order, limit)


def _condition(column: str, comparison: str, value: Any) -> tuple[str, str, Any]:
    if comparison == "in":
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise GateError(f"`in` takes a list of values for {column!r}, not {value!r}")
        value = list(value)
    # Databases disagree on what any other comparison with null means.
    if comparison not in ("=", "==") and any(item is None for item in (value if comparison == "in" else [value])):
        raise GateError(f"{column!r} can be compared with None only by `=`")
    return column, comparison, value
