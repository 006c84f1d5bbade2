"""Chooses the driver for a database. Each is imported only when needed, since two are optional."""

from __future__ import annotations

import os
from typing import Any

from unstale.gate._driver import Driver, GateError

# By a URL's scheme, or by the package and name of a connection's class.
_KINDS = {
    "postgres": "postgresql",
    "postgresql": "postgresql",
    "mongodb": "mongodb",
    "mongodb+srv": "mongodb",
    "psycopg.Connection": "postgresql",
    "pymongo.Database": "mongodb",
    "sqlite3.Connection": "sqlite",
}


def _kind(database: object) -> str:
    if isinstance(database, str) and "://" in database:
        names = [database.partition("://")[0]]
    elif isinstance(database, str | os.PathLike):
        return "sqlite"
    else:
        names = [f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(database).__mro__]
    for name in names:
        if name in _KINDS:
            return _KINDS[name]
    raise GateError(
        f"a gate cannot use {names[0]!r}; give it an SQLite file's path, a postgresql:// or mongodb:// URL, "
        "an sqlite3 or psycopg connection, or a pymongo database"
    )


def driver_for(database: Any, table: str, schema: str | None) -> Driver:
    kind = _kind(database)
    if schema is not None and kind != "postgresql":
        raise GateError("only PostgreSQL has schemas; leave out `schema`")
    try:
        if kind == "postgresql":
            from unstale.gate._postgresql import PostgresqlDriver

            return PostgresqlDriver(database, table, schema)
        if kind == "mongodb":
            from unstale.gate._mongodb import MongodbDriver

            return MongodbDriver(database, table)
    except ImportError as error:
        raise GateError(f"{error}; install it with: pip install 'unstale[{kind}]'") from error
    from unstale.gate._sqlite import SqliteDriver

    return SqliteDriver(database, table)
