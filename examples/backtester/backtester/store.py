"""The signal store. `DATABASE_URL` is a postgresql:// or mongodb:// URL, or by default an SQLite file."""

import os
import sqlite3
from contextlib import closing

import unstale

URL = os.environ.get("DATABASE_URL", "signals.db")
TABLE = """
    CREATE TABLE IF NOT EXISTS signals (
        strategy TEXT, day INTEGER, position INTEGER, equity DOUBLE PRECISION, PRIMARY KEY (strategy, day)
    )"""

signals = unstale.Gate(URL, "signals", key=("strategy", "day"))


def create():
    """The table is the application's own. The gate adopts it."""
    if URL.startswith("mongodb"):
        import pymongo

        with pymongo.MongoClient(URL) as client:
            client.get_default_database().signals.create_index(["strategy", "day"], unique=True)
    elif URL.startswith("postgres"):
        import psycopg

        with psycopg.connect(URL) as connection:
            connection.execute(TABLE)
    else:
        with closing(sqlite3.connect(URL)) as connection:
            connection.execute(TABLE)
    signals.adopt()
