"""SQLite connections."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from unstale.gate._driver import GateError
from unstale.gate._sql import SqlDriver


class SqliteDriver(SqlDriver):
    dialect = "sqlite"
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, database: sqlite3.Connection | str | os.PathLike[str], table: str) -> None:
        super().__init__(table, None)
        self._connection = database if isinstance(database, sqlite3.Connection) else None
        self._path = None if isinstance(database, sqlite3.Connection) else Path(database).absolute()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._path is None or not self._path.is_file():
                raise GateError(f"there is no SQLite database at {self._path}; create it and its table first")
            self._connection = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
        return self._connection

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sqlite3.Cursor]:
        connection = self._connect()
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            if not writes:
                yield cursor
                return
            # `IMMEDIATE` waits for other writers, where a transaction that had read first would fail at once.
            nested = connection.in_transaction
            cursor.execute("SAVEPOINT unstale" if nested else "BEGIN IMMEDIATE")
            try:
                yield cursor
                cursor.execute("RELEASE unstale" if nested else "COMMIT")
            except BaseException:
                if connection.in_transaction:  # some errors end it by themselves
                    for statement in ["ROLLBACK TO unstale", "RELEASE unstale"] if nested else ["ROLLBACK"]:
                        cursor.execute(statement)
                raise

    def close(self) -> None:
        if self._path is not None and self._connection is not None:
            self._connection.close()
            self._connection = None
