"""Runs a gate's commands on MongoDB, through pymongo."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pymongo
from bson import json_util
from bson.errors import BSONError
from pymongo.database import Database
from pymongo.errors import PyMongoError

from unstale._native import MongoCollection
from unstale.gate._driver import GateError, Query, Row


class MongodbDriver:
    errors: tuple[type[Exception], ...] = (PyMongoError, BSONError)

    def __init__(self, database: Database[Row] | str, table: str) -> None:
        self._given = database
        self._opened: Database[Row] | None = None
        self._collection = MongoCollection(table)

    @property
    def _database(self) -> Database[Row]:
        if not isinstance(self._given, str):
            return self._given
        if self._opened is None:
            self._opened = _open(self._given)
        return self._opened

    def _listing(self) -> str:
        wanted = {"name": {"$in": [self._collection.table, self._collection.view]}}
        return json_util.dumps(list(self._database.list_collections(filter=wanted)))

    def is_adopted(self) -> bool:
        return self._collection.is_adopted(self._listing())

    def adopt(self) -> None:
        for command in self._collection.adopt(self._listing()):
            self._database.command(json_util.loads(command))

    def _store_pins(self, pins: Mapping[str, str]) -> None:
        for stamp, pin in pins.items():
            self._database[self._collection.pins].update_one({"_id": stamp}, {"$setOnInsert": {"pin": pin}}, True)

    def write(self, rows: Sequence[Row], key: Sequence[str], stamp: str, pin: str) -> None:
        self._store_pins({stamp: pin})
        requests = [
            pymongo.ReplaceOne({field: {"$eq": row[field]} for field in key}, row, upsert=True)
            if key
            else pymongo.InsertOne(row)
            for row in rows
        ]
        self._database[self._collection.table].bulk_write(requests)

    def select(self, stamps: list[str] | None, outside: bool, query: Query) -> list[Row]:
        source, guard = self._collection.select(stamps, outside)
        tests = [{field: {MongoCollection.operator(field, test): value}} for field, test, value in query.conditions]
        order = [(field, -1 if descends else 1) for field, descends in query.order]
        # To MongoDB a limit of 0 is no limit.
        limit = 0 if query.limit is None else max(query.limit, 1)
        found = self._database[source].find({"$and": [json.loads(guard), *tests]}, sort=order or None, limit=limit)
        return list(found.batch_size(limit))[: query.limit]

    def stored_pins(self) -> dict[str, str]:
        return {str(stored["_id"]): str(stored.get("pin")) for stored in self._database[self._collection.pins].find()}

    def publish(self, stamps: list[str], pins: Mapping[str, str]) -> None:
        self._store_pins(pins)
        self._database.command(json.loads(self._collection.publish(stamps)))

    def close(self) -> None:
        if self._opened is not None:
            self._opened.client.close()
            self._opened = None


def _open(url: str) -> Database[Row]:
    client: pymongo.MongoClient[Any] = pymongo.MongoClient(url, connect=False)
    try:
        return client.get_default_database()
    except PyMongoError:
        client.close()
        raise GateError("the MongoDB URL names no database; write mongodb://HOST:PORT/NAME") from None
