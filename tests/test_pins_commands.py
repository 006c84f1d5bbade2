"""`unstale pins lock | check | publish`, and `unstale accept` on a pin."""

import json

import pytest

CONFIG = """
[pins]
gates = ["app:gate"]

[pins.documents]
"steps:registry" = ["docs/*.json"]
"""
STEPS = """
import unstale

print("importing steps")
registry = unstale.Registry("step", uses=lambda document: [document["fn"]])

def factor():
    return 2

@registry.register("scale")
def scale(x):
    return factor() * x

@registry.register("flip")
def flip(x):
    return -x
"""
APP = """
import os, sys, unstale
from steps import registry

gate = unstale.Gate(os.environ["DATABASE_URL"], "results", key="name")

if __name__ == "__main__":
    pins = {name: registry.pin({"fn": name}) for name in ["flip", "scale"]}
    for name in sys.argv[1:]:
        gate.adopt().write([{"name": name}], pins[name])
    print(*[row["name"] for row in gate.read(pins.values(), order_by="name")])
"""
LOCK = ".unstale/pins.lock"


@pytest.fixture
def locked(project):
    project.write("unstale.toml", CONFIG)
    project.write("steps.py", STEPS)
    project.write("app.py", APP)
    for name in ["flip", "scale"]:
        project.write(f"docs/{name}.json", json.dumps({"fn": name}))
    project.unstale("pins", "lock")
    return project


def states(project, code):
    report = json.loads(project.unstale("pins", "check", "--json", code=code).stdout)
    return {pin["pin"].removeprefix("step:docs/"): pin["state"] for pin in report["pins"]}


def test_check_fails_on_drift_and_names_the_cause_until_locked_again(locked):
    before = locked.read(LOCK)
    locked.edit("steps.py", "return 2", "return 2  # twice")
    assert states(locked, 0) == {"flip.json": "current", "scale.json": "current"}
    locked.unstale("pins", "lock", cwd="docs")
    assert locked.read(LOCK) == before

    locked.edit("steps.py", "return 2", "return 3")
    assert states(locked, 1) == {"flip.json": "current", "scale.json": "drifted"}
    report = locked.unstale("pins", "check", code=1).stdout
    assert "step:scale" in report and "factor" in report and "flip" not in report
    locked.unstale("pins", "lock")
    locked.unstale("pins", "check")


def test_check_fails_on_an_added_removed_or_edited_document(locked):
    (locked.root / "docs/flip.json").rename(locked.root / "docs/other.json")
    locked.write("docs/scale.json", '{"fn": "scale", "period": 2}')
    assert states(locked, 1) == {"flip.json": "removed", "other.json": "new", "scale.json": "drifted"}


def test_documents_may_come_from_a_function(locked):
    locked.write("catalogue.py", "def load(): return {'docs/flip.json': {'fn': 'flip'}}")
    locked.edit("unstale.toml", '["docs/*.json"]', '"catalogue:load"')
    assert states(locked, 1) == {"flip.json": "current", "scale.json": "removed"}


def test_an_acceptance_brings_rows_back_for_those_exact_digests(locked, db):
    db.create("results", {"name": "TEXT"}, ["name"])
    locked.env["DATABASE_URL"] = db.url

    def current(*computed):
        read = locked.python("app.py", *computed).stdout.splitlines()[-1].split()
        locked.unstale("pins", "publish")
        assert sorted(row["name"] for row in db.rows("results_current")) == read
        return read

    assert current("flip", "scale") == ["flip", "scale"]
    locked.edit("steps.py", "return 2", "return 1 + 1")
    locked.edit("steps.py", "return -x", "return x")
    assert current() == []
    assert "step:scale" in locked.unstale("accept", "docs/scale.json", "--why", "the same number").stdout
    assert current() == ["scale"]
    assert states(locked, 1) == {"flip.json": "drifted", "scale.json": "current"}

    locked.edit("steps.py", "1 + 1", "4 // 2")
    assert current() == []
    locked.unstale("accept", "step:docs/scale.json", "--why", "still the same number")
    assert current() == ["scale"]
    assert "still the same number" in locked.read(".unstale/accepted.toml")
    (locked.root / ".unstale/accepted.toml").unlink()
    assert current() == []


def test_a_refused_or_dry_acceptance_writes_nothing(locked):
    assert "not drifted" in locked.unstale("accept", "docs/flip.json", "--why", "x", code=2).stderr
    assert "docs/flip.json" in locked.unstale("accept", "docs/flap.json", "--why", "x", code=2).stderr
    locked.edit("steps.py", "return 2", "return 3")
    assert "--why" in locked.unstale("accept", "docs/scale.json", "--why", " ", code=2).stderr
    assert "would accept 1 pin" in locked.unstale("accept", "scale.json", "--why", "x", "--dry-run", cwd="docs").stdout
    assert states(locked, 1)["scale.json"] == "drifted"
    assert not (locked.root / ".unstale/accepted.toml").exists()


def test_one_unreachable_gate_does_not_hold_back_the_others(locked, servers):
    locked.edit("unstale.toml", '["app:gate"]', '["down:gate", "app:gate"]')
    locked.write("down.py", "import unstale\ngate = unstale.Gate('missing.db', 'results')")
    with servers("sqlite").database() as db:
        db.create("results", {"name": "TEXT"}, ["name"])
        locked.env["DATABASE_URL"] = db.url
        locked.python("app.py", "flip")
        assert "missing.db" in locked.unstale("pins", "publish", code=2).stderr
        assert len(db.rows("results_current")) == 1


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        (LOCK, '"pins": {', '<<<<<<< ours\n"pins": {', "pins.lock"),
        (LOCK, '"scale": {', '"other": {', "edited by hand"),
        (LOCK, '"format": 1', '"format": 99', "upgrade unstale"),
        ("unstale.toml", "docs/*.json", "docs/*.yaml", "no file matches"),
        ("unstale.toml", "steps:registry", "steps:regsitry", "cannot load"),
        ("unstale.toml", "steps:registry", "steps:factor", "must be a Registry"),
        ("unstale.toml", '["docs/*.json"]', "3", "list of file patterns"),
        ("unstale.toml", "gates =", "gate =", 'did you mean "gates"'),
        ("unstale.toml", "[pins]", "[pins]\npython = 'no/python'", "cannot start"),
        ("unstale.toml", '"steps:registry"', "#", "nothing to pin"),
        ("steps.py", "return 2", "return (", "cannot load"),
        ("steps.py", 'print("importing steps")', "raise SystemExit(0)", "could not load"),
        ("docs/flip.json", "}", "", "docs/flip.json"),
        ("docs/flip.json", "fn", "other", "docs/flip.json"),
    ],
)
def test_bad_input_is_named_and_the_lock_file_is_kept(locked, file, old, new, message):
    locked.edit(file, old, new)
    before = locked.read(LOCK)
    for action in ["check", "lock"]:
        assert message in locked.unstale("pins", action, code=2).stderr
    assert locked.read(LOCK) == before


def test_a_lock_file_saved_on_windows_reads_the_same(locked):
    locked.write(LOCK, b"\xef\xbb\xbf" + locked.read(LOCK).replace("\n", "\r\n").encode())
    locked.unstale("pins", "check")
