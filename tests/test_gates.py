"""One behaviour on SQLite, PostgreSQL and MongoDB."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psycopg
import psycopg.rows
import pytest
from databases import Server

from unstale import Gate, GateError, Registry

COLUMNS = {"name": "TEXT", "day": "INTEGER", "value": "INTEGER", "note": "TEXT"}
KEY = ("name", "day")
STAMP = "unstale_stamp"


def double(x):
    return 2 * x


def triple(x):
    return 3 * x


def negate(x):
    return -x


def pin_of(name, **entries):
    return Registry("step", entries=entries, uses=lambda document: [document["fn"]]).pin({"fn": name})


@pytest.fixture(scope="module")
def pins():
    """The pin of one document before and after its entry was rewritten, and that of another document."""
    return pin_of("scale", scale=double), pin_of("scale", scale=triple), pin_of("flip", flip=negate)


def rows(name, *days):
    return [{"name": name, "day": day, "value": 10 * day} for day in days]


def keys(found):
    return sorted(f"{row['name']}{row['day']}" for row in found)


@pytest.fixture
def open_gate(db, tmp_path):
    gates = []

    def open_gate(table="signals", database=db.url, key=KEY):
        gates.append(Gate(database, table, key=key, root=tmp_path))
        return gates[-1]

    yield open_gate
    for gate in gates:
        gate.close()


@pytest.fixture
def gate(db, open_gate):
    """Over a table that already held a row."""
    db.create("signals", COLUMNS, KEY)
    db.insert("signals", {"name": "legacy", "day": 0, "value": 7, "note": "kept"})
    return open_gate().adopt()


def only(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


def test_rows_drop_out_when_they_drift_and_return_when_recomputed(db, gate, pins):
    old, new, other = pins
    gate.write(rows("a", 1, 2), old)
    gate.write(rows("b", 1), other)
    assert keys(gate.read([old, other])) == ["a1", "a2", "b1"]
    assert gate.drifted([old, other]) == gate.read([]) == gate.read(new) == []

    assert keys(gate.read([new, other])) == ["b1"]
    drifted = gate.drifted([new, other])
    assert keys(found.row for found in drifted) == ["a1", "a2"]
    assert all("scale" in subject and was != now for found in drifted for subject, was, now in found.drift)
    assert all(found.drift for found in drifted)

    gate.write(rows("a", 1), new)
    assert keys(gate.read([new, other])) == ["a1", "b1"]
    assert keys(found.row for found in gate.drifted([new, other])) == ["a2"]
    assert keys(db.rows("signals")) == ["a1", "a2", "b1", "legacy0"]


def test_rows_of_a_withdrawn_document_have_drifted(gate, pins):
    old, _, other = pins
    gate.write(rows("b", 1), other)
    assert [found.drift for found in gate.drifted(old)] == [[("document", other.version_id, "absent")]]


def test_adoption_loses_nothing_and_old_rows_are_unknown(db, gate, pins):
    gate.publish(pins)
    db.insert("signals", {"name": "foreign", "day": 1, STAMP: "no such pin"})
    assert keys(gate.unknown()) == ["foreign1", "legacy0"]
    assert gate.unknown(where={"day": 0})[0].items() >= {"value": 7, "note": "kept"}.items()
    assert gate.read(pins) == gate.drifted([]) == db.rows("signals_current") == []
    gate.write(rows("legacy", 0), pins[0])
    assert keys(gate.unknown()) == ["foreign1"]


def test_the_database_itself_refuses_a_row_without_a_stamp(db, gate, pins):
    gate.write(rows("a", 1), pins[0])
    before = db.rows("signals")
    for stamp in [{}, {STAMP: None}, {STAMP: ""}]:
        with pytest.raises(db.error):
            db.insert("signals", {"name": "x", "day": 1, **stamp})
    for column, value in [(STAMP, None), ("value", 99)]:  # the second would rewrite the row from before adoption
        with pytest.raises(db.error):
            db.set_all("signals", column, value)
    assert db.rows("signals") == before


def test_the_view_is_empty_until_published_and_then_follows(db, gate, open_gate, pins):
    old, new, other = pins
    gate.write(rows("a", 1), old)
    assert db.rows("signals_current") == []
    gate.publish([old, other, old])
    gate.write(rows("b", 1), other)
    open_gate().adopt()
    assert keys(db.rows("signals_current")) == keys(gate.published()) == ["a1", "b1"]
    gate.publish([new, other])
    assert keys(db.rows("signals_current")) == ["b1"]
    gate.publish([])
    assert db.rows("signals_current") == []


def test_a_replaced_row_keeps_nothing_from_the_drifted_one(gate, pins):
    old, new, _ = pins
    gate.write([{"name": "a", "day": 1, "value": 1, "note": "from old code"}], old)
    gate.write([{"name": "a", "day": 1, "value": 2, STAMP: old.stamp}, {"value": 3, "day": 1, "name": "a"}], new)
    assert [(row["value"], row.get("note")) for row in gate.read(new)] == [(3, None)]


def test_without_a_key_rows_accumulate(db, open_gate, pins):
    db.create("log", COLUMNS)
    gate, given = open_gate("log", key=()).adopt(), rows("a", 1)
    for pin in pins[:2]:
        gate.write(given, pin)
    assert (len(gate.read(pins[1])), len(gate.drifted(pins[1])), given) == (1, 1, rows("a", 1))


def test_queries_filter_order_and_limit_among_current_rows(gate, pins):
    old, new, _ = pins
    gate.write(rows("a", 1, 2, 3) + rows("b", 2) + [{"name": "c", "day": 0, "note": "n"}], new)
    gate.write(rows("a", 8, 9), old)

    def read(**query):
        return [f"{row['name']}{row['day']}" for row in gate.read(new, **{"order_by": KEY, **query})]

    assert read(order_by=["-day", "name"], limit=3) == ["a3", "a2", "b2"]
    assert read(where={"name": "a", "day": 2}) == ["a2"]
    assert read(where=[("day", ">", 1), ("day", "<=", 2)]) == ["a2", "b2"]
    assert read(where=[("day", ">=", 1), ("day", "<", 2)]) == ["a1"]
    assert read(where=[("name", "in", ("b", "c")), ("note", "=", None)]) == ["b2"]
    assert read(where=[("name", "in", [])]) == read(limit=0) == read(where={STAMP: old.stamp}) == []


def test_names_and_values_stay_text(db, open_gate, pins):
    table, column, value = 'it\'s "odd"; 100% ?1 é', 'a"b %s ?', "'); DROP TABLE x; -- $1"
    db.create(table, {column: "TEXT"}, [column])
    gate = open_gate(table, key=column).adopt()
    gate.write([{column: value}, {column: "other"}], pins[0])
    gate.publish(pins)
    assert [row[column] for row in gate.published(where={column: value}, order_by=column)] == [value]


def test_bad_requests_are_refused(gate, open_gate, pins):
    pin = pins[0]
    for message, request in {
        "expected a Pin": lambda: gate.read(None),
        "not str": lambda: gate.publish(pin.to_json()),
        "not dict": lambda: gate.write(rows("a", 1), {"stamp": pin.stamp}),
        "list of rows": lambda: gate.write(rows("a", 1)[0], pin),
        "part of the key": lambda: gate.write([*rows("a", 1), {"name": "a"}], pin),
        "cannot be part of the key": lambda: open_gate(key=STAMP),
        "not a comparison": lambda: gate.read(pin, where=[("day", "> 0 OR", 1)]),
        "list of values": lambda: gate.read(pin, where=[("name", "in", "ab")]),
        "only by `=`": lambda: gate.read(pin, where=[("day", "<", None)]),
        "whole number": lambda: gate.read(pin, limit=-1),
        "no table or collection": lambda: open_gate("sginals").adopt(),
        "1 to 45 bytes": lambda: open_gate("x" * 46).adopt(),
        "cannot use 'mysql'": lambda: open_gate(database="mysql://127.0.0.1/x"),
    }.items():
        with pytest.raises(GateError, match=message):
            request()
    assert gate.read(pin) == []


def test_a_table_without_a_gate_gives_no_rows_until_adopted_again(db, gate, open_gate, pins):
    db.drop("signals")
    db.create("signals", COLUMNS, KEY)
    db.insert("signals", rows("a", 1)[0])
    with pytest.raises(GateError, match="has no gate"):
        open_gate().read(pins)
    assert keys(open_gate().adopt().unknown()) == ["a1"]
    with pytest.raises(db.error):
        db.insert("signals", rows("a", 2)[0])


def test_a_failed_adoption_changes_nothing(db, open_gate):
    for table in ["signals", "signals_current"]:
        db.create(table, COLUMNS)
        db.insert(table, rows("mine", 1)[0])
    with pytest.raises(GateError, match="signals_current"):
        open_gate().adopt()
    db.insert("signals", rows("mine", 2)[0])
    assert keys(db.rows("signals_current")) == ["mine1"]
    assert STAMP not in db.rows("signals")[0]


def test_a_malformed_stored_pin_is_an_error(db, gate, pins):
    old, new, _ = pins
    gate.write(rows("a", 1), old)
    for text in ["{", new.to_json()]:
        db.set_all("unstale_pins_signals", "pin", text)
        with pytest.raises(GateError, match=f"{old.stamp}.* is malformed"):
            gate.drifted(new)
        assert gate.read(new) == []


def test_a_damaged_ledger_is_an_error(gate, pins, tmp_path):
    assert gate.read(pins) == []
    (tmp_path / ".unstale").mkdir()
    (tmp_path / ".unstale/accepted.toml").write_text("<<<<<<< ours\n")
    for _ in range(2):
        with pytest.raises(GateError, match=r"accepted\.toml"):
            gate.read(pins)


def test_workers_may_adopt_write_and_publish_at_once(db, open_gate, pins):
    db.create("signals", COLUMNS, KEY)
    shared = open_gate()

    def work(day):
        gate = (shared if day % 2 else open_gate()).adopt()
        gate.write(rows("a", day), pins[day % 2])
        gate.publish(pins[day % 2])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert keys(db.rows("signals_current")) in (["a0", "a2", "a4"], ["a1", "a3", "a5"])


def test_the_users_connection_is_used_and_left_open(db, gate, open_gate, pins):
    with open_gate(database=db.connection) as own:
        own.write(rows("a", 1), pins[0])
    assert keys(db.rows("signals")) == ["a1", "legacy0"]


@only("sqlite", "postgresql")
def test_a_write_commits_unless_the_user_has_a_transaction_open(db, gate, open_gate, pins):
    if db.kind == "sqlite":
        connection = sqlite3.connect(db.url)
        connection.row_factory = lambda cursor, row: {"not": "a tuple"}
    else:
        connection = psycopg.connect(db.url, row_factory=psycopg.rows.dict_row)
    own = open_gate(database=connection)
    assert own.read(pins) == []
    own.write(rows("a", 1), pins[0])
    connection.execute("DELETE FROM signals")
    own.write(rows("a", 2), pins[0])
    with pytest.raises(GateError):
        own.write([*rows("a", 3), {"name": "a", "day": 4, "typo": 1}], pins[0])
    assert keys(own.read(pins)) == ["a2"]
    connection.rollback()
    connection.close()
    assert keys(gate.read(pins)) == ["a1"]


@only("sqlite", "postgresql")
def test_sql_writes_and_adoption_are_atomic(db, gate, open_gate, pins):
    with pytest.raises(GateError, match="typo"):
        gate.write([*rows("a", 1), {"name": "a", "day": 2, "typo": 1}], pins[0])
    with pytest.raises(GateError, match="typo"):
        gate.read(pins, where={"typo": "typo"})
    assert keys(db.rows("signals")) == ["legacy0"]
    # A view cannot be adopted, which PostgreSQL says only after the gate's own tables are made.
    db.connection.execute("CREATE VIEW v AS SELECT 1 AS x")
    with pytest.raises(GateError):
        open_gate("v").adopt()
    with pytest.raises(db.error):
        db.rows("unstale_pins_v")


@only("sqlite", "postgresql")
def test_the_view_gains_new_columns_and_a_replaced_row_keeps_its_id(db, open_gate, pins):
    identity = "INTEGER PRIMARY KEY" if db.kind == "sqlite" else "SERIAL PRIMARY KEY"
    db.create("signals", {"id": identity, **COLUMNS, "twice": "INTEGER GENERATED ALWAYS AS (2 * day) STORED"}, KEY)
    gate = open_gate().adopt()
    gate.write(rows("a", 4), pins[0])
    db.connection.execute("ALTER TABLE signals ADD COLUMN extra INTEGER DEFAULT 5")
    gate.write(rows("a", 4), pins[1])
    gate.publish(pins[1])
    assert [(row["id"], row["twice"], row["extra"]) for row in db.rows("signals_current")] == [(1, 8, 5)]


@only("postgresql")
def test_the_gate_lives_in_the_schema_of_its_table(db, pins):
    db.connection.execute(
        'CREATE SCHEMA "My Data"; CREATE TABLE "My Data".t (x int); SET search_path = public, "My Data"'
    )
    with Gate(db.connection, "t").adopt() as found, Gate(db.url, "t", schema="My Data") as named:
        found.write([{"x": 1}], pins[0])
        named.publish(pins)
    assert db.connection.execute('SELECT x FROM "My Data".t_current').fetchall() == [(1,)]


@only("mongodb")
def test_a_collection_keeps_its_own_rules_and_takes_no_operators(db, open_gate, pins):
    rule = {"name": re.compile("^[ab]")}
    db.connection.create_collection("signals", validator=rule, collation={"locale": "en", "strength": 2})
    gate = open_gate().adopt().adopt()
    gate.write(rows("a", 1), pins[0])
    gate.publish(pins)
    with pytest.raises(GateError, match="validation"):
        gate.write(rows("z", 1), pins[0])
    with pytest.raises(db.error):
        db.insert("signals", {"name": "a", STAMP: [pins[0].stamp]})
    assert keys(gate.published(where={"name": "A"})) == ["a1"]
    assert gate.read(pins, where={"name": {"$ne": "x"}}) == []
    with pytest.raises(GateError, match="operator"):
        gate.read(pins, where={"$where": "true"})
    db.connection.create_collection("lenient", validator=rule, validationAction="warn")
    with pytest.raises(GateError, match="not fully enforced"):
        open_gate("lenient").adopt()


@pytest.mark.parametrize("kind", ["postgresql", "mongodb"])
def test_a_server_that_is_down_is_an_error_until_it_returns(kind, pins):
    with Server(kind) as server, server.database() as db:
        db.create("signals", COLUMNS, KEY)
        with Gate(db.url, "signals").adopt() as gate:
            gate.write(rows("a", 1), pins[0])
            server.stop()
            with pytest.raises(GateError, match="cannot read 'signals'"):
                gate.read(pins)
            server.start()
            assert keys(gate.read(pins)) == ["a1"]


def test_a_bad_address_is_named_without_its_password(tmp_path, pins):
    with pytest.raises(GateError, match="no SQLite database"):
        Gate(tmp_path / "typo.db", "signals").read(pins)
    assert not (tmp_path / "typo.db").exists()
    for url in ["postgresql://me:hunter2%zz@127.0.0.1/x", "mongodb://me:hunter2@127.0.0.1"]:
        with pytest.raises(GateError, match="URL") as raised:
            Gate(url, "signals").read(pins)
        assert "hunter2" not in str(raised.value)
