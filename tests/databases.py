"""Real database servers on loopback, and plain clients that know nothing of gates. The benchmark uses them too."""

import contextlib
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pymongo

KINDS = ["sqlite", "postgresql", "mongodb"]
SETUP = Path(__file__).resolve().parent.parent / "scripts/setup.sh"


def _program(tool):
    return Path(subprocess.check_output([SETUP, tool], text=True).strip()).resolve()


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Server:
    """A server of its own in a scratch folder. It can be stopped, and started again on the same port."""

    def __init__(self, kind):
        self.kind = kind
        self.folder = Path(tempfile.mkdtemp(prefix=f"unstale-{kind}-"))
        self.process = None
        # PostgreSQL will not run as root.
        self.user = "nobody" if kind == "postgresql" and os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        if kind == "postgresql":
            initdb = [
                _program(kind),
                "-D",
                "data",
                "-U",
                "test",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ]
            subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def _command(self):
        if self.kind == "postgresql":
            return [_program(self.kind).with_name("postgres"), *f"-D data -F -k . -h 127.0.0.1 -p {self.port}".split()]
        return [_program(self.kind), *f"--dbpath . --bind_ip 127.0.0.1 --port {self.port} --nounixsocket".split()]

    def start(self):
        if self.kind == "sqlite":
            return
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(self._command(), cwd=self.folder, user=self.user, stdout=log, stderr=log)
        ready = "ready to accept connections" if self.kind == "postgresql" else "Waiting for connections"
        deadline = time.monotonic() + 120
        while ready not in (said := (self.folder / "log").read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{self.kind} did not start:\n{said}")
            time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()

    @contextlib.contextmanager
    def database(self):
        """A client of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        if self.kind == "mongodb":
            url = f"mongodb://127.0.0.1:{self.port}/{name}?serverSelectionTimeoutMS=3000"
            with pymongo.MongoClient(url) as client:
                yield MongoClient(url, client[name])
            return
        if self.kind == "sqlite":
            url = str(self.folder / f"{name}.db")
            connection = sqlite3.connect(url, isolation_level=None)
        else:
            server = f"postgresql://test@127.0.0.1:{self.port}"
            with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
                admin.execute(f"CREATE DATABASE {name}")
            url = f"{server}/{name}"
            connection = psycopg.connect(url, autocommit=True, cursor_factory=psycopg.RawCursor)
        with contextlib.closing(connection):
            yield SqlClient(self.kind, url, connection)


class SqlClient:
    error = (sqlite3.Error, psycopg.Error)

    def __init__(self, kind, url, connection):
        self.kind, self.url, self.connection = kind, url, connection

    def _parameter(self, number):
        return f"?{number}" if self.kind == "sqlite" else f"${number}"

    def create(self, table, columns, key=()):
        parts = [f"{_quoted(name)} {kind}" for name, kind in columns.items()]
        parts += [f"UNIQUE ({', '.join(map(_quoted, key))})"] if key else []
        self.connection.execute(f"CREATE TABLE {_quoted(table)} ({', '.join(parts)})")

    def drop(self, table):
        self.connection.execute(f"DROP TABLE {_quoted(table)}" + " CASCADE" * (self.kind == "postgresql"))

    def insert(self, table, row):
        values = ", ".join(self._parameter(number + 1) for number in range(len(row)))
        statement = f"INSERT INTO {_quoted(table)} ({', '.join(map(_quoted, row))}) VALUES ({values})"
        self.connection.execute(statement, list(row.values()))

    def set_all(self, table, column, value):
        self.connection.execute(f"UPDATE {_quoted(table)} SET {_quoted(column)} = {self._parameter(1)}", [value])

    def rows(self, table):
        cursor = self.connection.execute(f"SELECT * FROM {_quoted(table)}")
        return [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]


class MongoClient:
    kind = "mongodb"
    error = pymongo.errors.PyMongoError

    def __init__(self, url, database):
        self.url, self.connection = url, database

    def create(self, table, columns, key=()):
        collection = self.connection.create_collection(table)
        if key:
            collection.create_index(list(key), unique=True)

    def drop(self, table):
        self.connection.drop_collection(table)

    def insert(self, table, row):
        self.connection[table].insert_one(dict(row))

    def set_all(self, table, column, value):
        self.connection[table].update_many({}, {"$set": {column: value}})

    def rows(self, table):
        return list(self.connection[table].find({}, {"_id": False}))
