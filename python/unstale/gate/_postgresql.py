"""PostgreSQL connections, through psycopg."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row

from unstale.gate._driver import GateError
from unstale.gate._sql import SqlDriver


class PostgresqlDriver(SqlDriver):
    dialect = "postgresql"
    errors: tuple[type[Exception], ...] = (psycopg.Error,)

    def __init__(self, database: psycopg.Connection[Any] | str, table: str, schema: str | None) -> None:
        super().__init__(table, schema)
        self._connection = None if isinstance(database, str) else database
        self._options = _options(database) if isinstance(database, str) else None

    def _connect(self) -> psycopg.Connection[Any]:
        if self._options is not None and (self._connection is None or self._connection.closed):
            # A prepared `SELECT *` would fail once the table gains a column.
            self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        assert self._connection is not None
        return self._connection

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[psycopg.RawCursor[Any]]:
        connection = self._connect()
        # Without autocommit a bare read would leave a transaction open, and the next write would never be committed.
        with nullcontext() if connection.autocommit and not writes else connection.transaction():
            with psycopg.RawCursor(connection, row_factory=tuple_row) as cursor:
                yield cursor

    def close(self) -> None:
        if self._options is not None and self._connection is not None:
            self._connection.close()


def _options(url: str) -> dict[str, Any]:
    try:
        return {"connect_timeout": 10, **conninfo_to_dict(url)}
    except psycopg.Error:
        # The library's message quotes the URL, password and all.
        raise GateError("the PostgreSQL URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/NAME") from None
