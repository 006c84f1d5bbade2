"""Times a top-200 query on 200,000 rows, with and without its gate. The goal is a ratio under 2.

python bench/gates.py [sqlite] [postgresql] [mongodb]
"""

import random
import statistics
import sys
import time
from pathlib import Path

import unstale

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from databases import KINDS, Server

ROWS, DOCUMENTS, DRIFTED, TOP, ROUNDS = 200_000, 50, 10, 200, 300


def entry(x):
    return x


def fill(db):
    """Returns the gate and the current pins. A fifth of the rows have drifted, spread evenly through the order."""
    registry = unstale.Registry("entry", entries={"entry": entry}, uses=lambda document: ["entry"])
    pins = [registry.pin({"number": number}) for number in range(DOCUMENTS)]
    db.create("results", {"strategy": "TEXT", "run_at": "INTEGER", "sharpe": "DOUBLE PRECISION"}, key=["run_at"])
    gate, numbers = unstale.Gate(db.connection, "results").adopt(), random.Random(0)
    for number, pin in enumerate(pins):
        times = range(number, ROWS, DOCUMENTS)
        gate.write(({"strategy": f"s{number}", "run_at": at, "sharpe": numbers.random()} for at in times), pin)
    gate.publish(pins[DRIFTED:])
    if db.kind != "mongodb":
        db.connection.execute("ANALYZE")
    return gate, pins[DRIFTED:]


def top(db, table):
    """As a reader without unstale would ask, with each row as a dict."""
    if db.kind == "mongodb":
        return list(db.connection[table].find(sort=[("run_at", -1)], limit=TOP, batch_size=TOP))
    cursor = db.connection.execute(f"SELECT * FROM {table} ORDER BY run_at DESC LIMIT {TOP}")
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]


def medians(queries):
    """In milliseconds. The queries take turns, so that other load on the machine falls on all alike."""
    times = {name: [] for name in queries}
    for _ in range(ROUNDS):
        for name, query in queries.items():
            start = time.perf_counter()
            rows = query()
            times[name].append(1000 * (time.perf_counter() - start))
            assert len(rows) == TOP
    return {name: statistics.median(taken) for name, taken in times.items()}


def measure(kind):
    with Server(kind) as server, server.database() as db:
        gate, pins = fill(db)
        queries = {
            "unguarded": lambda: top(db, "results"),
            "view": lambda: top(db, "results_current"),
            "Gate.read": lambda: gate.read(pins, order_by="-run_at", limit=TOP),
        }
        assert queries["view"]() == queries["Gate.read"]() != queries["unguarded"]()
        times = medians(queries)
    print(
        f"{kind:11}", "   ".join(f"{name} {ms:.2f} ms ({ms / times['unguarded']:.2f}x)" for name, ms in times.items())
    )


if __name__ == "__main__":
    for kind in sys.argv[1:] or KINDS:
        measure(kind)
