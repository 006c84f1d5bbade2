"""Runs a gate's statements on an SQL connection."""

from __future__ import annotations

import abc
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from unstale._native import SqlTable
from unstale.gate._driver import Query, Row


class SqlDriver(abc.ABC):
    dialect: str
    errors: tuple[type[Exception], ...]

    def __init__(self, table: str, schema: str | None) -> None:
        self._name = table
        self._schema = schema
        self._lock = threading.Lock()  # a connection has one transaction, whichever thread began it

    @abc.abstractmethod
    def _transaction(self, writes: bool) -> AbstractContextManager[Any]:
        """A cursor that gives tuples, whose work is atomic. Inside the user's own transaction it commits nothing."""

    @abc.abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def _session(self, *, writes: bool = False) -> Iterator[tuple[Any, SqlTable]]:
        with self._lock, self._transaction(writes) as cursor:
            if self._schema is None:
                found = cursor.execute(SqlTable.find_schema(self.dialect), [self._name]).fetchall()
                self._schema = found[0][0] if found else None
            yield cursor, SqlTable(self.dialect, self._name, self._schema)

    @contextmanager
    def _sole_session(self) -> Iterator[tuple[Any, SqlTable]]:
        with self._session(writes=True) as (cursor, table):
            if lock := table.exclude_others():
                cursor.execute(*lock)
            yield cursor, table

    def is_adopted(self) -> bool:
        with self._session() as (cursor, table):
            return table.is_adopted(_facts(cursor, table))

    def adopt(self) -> None:
        with self._sole_session() as (cursor, table):
            for statement in table.adopt(_facts(cursor, table)):
                cursor.execute(statement)

    def write(self, rows: Sequence[Row], key: Sequence[str], stamp: str, pin: str) -> None:
        with self._session(writes=True) as (cursor, table):
            facts = _facts(cursor, table)
            cursor.execute(table.store_pin(), [stamp, pin])
            for columns, alike in itertools.groupby(rows, list):
                cursor.executemany(table.write(facts, columns, key), [list(row.values()) for row in alike])

    def select(self, stamps: list[str] | None, outside: bool, query: Query) -> list[Row]:
        values = [value if test == "in" else [] if value is None else [value] for _, test, value in query.conditions]
        shapes = [(column, test, len(own)) for (column, test, _), own in zip(query.conditions, values, strict=True)]
        with self._session() as (cursor, table):
            statement, parameters = table.select(stamps, outside, shapes, query.order, query.limit)
            cursor.execute(statement, [*parameters, *itertools.chain(*values)])
            columns = [column[0] for column in cursor.description]
            return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]

    def stored_pins(self) -> dict[str, str]:
        with self._session() as (cursor, table):
            return dict(cursor.execute(table.stored_pins()).fetchall())

    def publish(self, stamps: list[str], pins: Mapping[str, str]) -> None:
        with self._sole_session() as (cursor, table):
            for statement in table.adopt(_facts(cursor, table)):  # gives the view any new columns
                cursor.execute(statement)
            cursor.executemany(table.store_pin(), sorted(pins.items()))
            for statement, parameters in table.publish(stamps):
                cursor.execute(statement, parameters)


def _facts(cursor: Any, table: SqlTable) -> list[tuple[str, str]]:
    return list(cursor.execute(*table.inspect()).fetchall())
