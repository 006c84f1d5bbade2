"""Registries, pins and drift, as a program uses them."""

import copy
import functools
import json
import math
import pickle
import threading

import numpy as np
import pandas as pd
import pytest

import unstale

LIBRARY = """
    import unstale, rules
    from util import helper
    indicators = unstale.Registry("indicator", shared=[rules], uses=lambda doc: doc["fns"])
    @indicators.register("rsi", outputs=("value",), meta={"pane": "low"})
    def _rsi(x):
        return helper(x)
    @indicators.register("ema", inputs="tables")
    def _ema(x):
        return x
"""
DOCUMENT = {"fns": ["rsi", "ema"]}
PRINT = f"from lib import indicators\nprint(indicators.pin({DOCUMENT}).to_json())"
SCALE = 2
TABLE = {"a": [1]}
ARRAY = np.zeros(3)
LARGE = np.zeros(1 << 18)
FRAME = pd.DataFrame({"a": [1.0, 2.0]})


class Thing:
    gain = 1

    def __init__(self):
        self.k = 1

    def run(self):
        return self.k * self.gain


THING = Thing()


def helper(x, shift=0):
    return x + shift


def entry(x):
    return helper(x) * SCALE, TABLE, ARRAY, LARGE, FRAME, THING.run(), math.floor(x)


@pytest.fixture
def library(project):
    project.write("lib.py", LIBRARY)
    project.write("util.py", "EPS = 1\ndef helper(x):\n    return x + EPS\n")
    project.write("rules.py", "def above(a, b):\n    return a > b\n")
    project.write("tables/a.csv", "1\n")
    project.write("pin.json", project.python("-c", PRINT).stdout)
    return project


def drift(project, document=DOCUMENT):
    rows = f"indicators.drift(open('pin.json').read(), {document})"
    script = f"import json\nfrom lib import indicators\nprint(json.dumps([(*row, row.causes) for row in {rows}]))"
    return json.loads(project.python("-c", script).stdout)


def registry(**entries):
    return unstale.Registry("thing", entries=entries, outputs=lambda _: ["value"], uses=list)


@pytest.mark.parametrize(
    ("file", "old", "new", "subject", "causes"),
    [
        ("util.py", "EPS = 1", "EPS = 2", "indicator:rsi", ["util.EPS changed"]),
        ("util.py", "x + EPS", "x - EPS", "indicator:rsi", ["util.helper changed"]),
        ("lib.py", '"value"', '"level"', "indicator:rsi", ["outputs changed"]),
        ("tables/a.csv", "1", "2", "indicator:ema", ["file tables changed"]),
        ("rules.py", ">", ">=", "evaluator", ["rules.above changed"]),
    ],
)
def test_drift_names_what_is_responsible(library, file, old, new, subject, causes):
    library.edit(file, old, new)
    [row] = drift(library)
    assert (row[0], row[3]) == (subject, causes)
    assert row[1] != row[2]


def test_drift_of_presentation_entries_and_documents(library):
    library.edit("lib.py", '"low"', '"high"')
    assert drift(library) == []
    assert [(row[0], row[2]) for row in drift(library, {"fns": ["rsi"]})] == [
        ("indicator:ema", "absent"),
        ("document", unstale.version_id({"fns": ["rsi"]})),
    ]
    library.edit("lib.py", '"ema"', '"sma"')
    assert [(row[0], row[2]) for row in drift(library)] == [("indicator:ema", "missing")]


def test_a_package_is_named_and_need_not_be_loaded(library):
    library.write("site-packages/vendor/__init__.py", "raise RuntimeError('not to be imported')")
    library.write("site-packages/vendor-1.dist-info/RECORD", "vendor/__init__.py,,\n")
    library.write("site-packages/vendor-1.dist-info/METADATA", "Name: vendor\nVersion: 1\n")
    library.env["PYTHONPATH"] = str(library.root / "site-packages")
    library.edit("util.py", "return x", "import vendor\n    return vendor.f(x)")
    library.write("pin.json", library.python("-c", PRINT).stdout)
    library.edit("site-packages/vendor-1.dist-info/METADATA", "Version: 1", "Version: 2")
    assert [row[3] for row in drift(library)] == [["package vendor changed"]]


def test_the_working_folder_does_not_matter(library):
    library.write("elsewhere/script.py", PRINT)
    done = library.python("script.py", cwd="elsewhere", env={"PYTHONPATH": str(library.root)})
    assert done.stdout == library.read("pin.json")


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("first", ["import unstale", "import util"])
@pytest.mark.parametrize("text", ["EPS = 1\ndef helper(x):\n    return x - EPS\n", "def broken("])
def test_a_deploy_changes_nothing_until_the_code_is_loaded(library, pythons, version, first, text):
    library.interpreter = pythons[version]
    script = f"{first}\nimport lib\nopen('util.py', 'w').write({text!r})\n{PRINT}"
    assert library.python("-c", script).stdout == library.read("pin.json")


def test_a_deploy_before_unstale_is_imported_is_not_taken_for_the_loaded_code(library):
    deploy = "import util\nopen('util.py', 'w').write('EPS = 1\\ndef helper(x):\\n    return EPS\\n')\n"
    old = unstale.Pin.from_json(library.python("-B", "-c", deploy + PRINT).stdout)
    assert old != unstale.Pin.from_json(library.python("-c", PRINT).stdout)
    assert "indicator:rsi: util.helper has no source" in old.fallbacks[0]


def test_a_reloaded_module_counts_as_it_is_now(library):
    deploy = "import lib, util, importlib\nopen('util.py', 'w').write('def helper(x):\\n    return x * 3\\n')\n"
    reloaded = library.python("-B", "-c", f"{deploy}lib.helper = importlib.reload(util).helper\n{PRINT}").stdout
    assert reloaded == library.python("-B", "-c", PRINT).stdout != library.read("pin.json")


def test_a_digest_is_narrow_and_ignores_order():
    things = registry(a=entry, b=helper)
    narrow, whole = things.digest(["a", "b"]), things.digest()
    assert narrow == whole == things.digest(["b", "a", "b"]) != things.digest("a")
    things.register("c")(abs)
    assert (things.digest(["a", "b"]), things.digest() == whole) == (narrow, False)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch, things: patch.setitem(things.entries, "e", helper),
        lambda patch, _: patch.setitem(globals(), "SCALE", 3),
        lambda patch, _: patch.setitem(globals(), "helper", lambda x: x),
        lambda patch, _: patch.setattr(helper, "__defaults__", (1,)),
        lambda patch, _: patch.setattr(helper, "__code__", (lambda x, shift: x).__code__),
        lambda patch, _: patch.setitem(TABLE, "b", 1),
        lambda patch, _: patch.setattr(THING, "k", 2),
        lambda patch, _: patch.setattr(Thing, "gain", 2),
        lambda patch, _: patch.setattr(Thing, "run", lambda self: 0),
        lambda patch, _: patch.setattr(math, "floor", lambda x: 0),
    ],
)
def test_a_change_in_a_live_process_is_noticed(change):
    things = registry(e=entry)
    before = things.pin(["e"])
    with pytest.MonkeyPatch.context() as patch:
        change(patch, things)
        assert [row.subject for row in things.drift(before, ["e"])] == ["thing:e"]
    assert things.pin(["e"]) == before


def test_data_changed_in_place_is_noticed():
    things = registry(e=entry)
    digests = [things.digest()]
    TABLE["a"].append(2)
    digests.append(things.digest())
    ARRAY[0] += 1
    digests.append(things.digest())
    FRAME.loc[0, "a"] += 1
    digests.append(things.digest())
    FRAME["b"] = 1
    digests.append(things.digest())
    LARGE[-1] += 1
    assert len({*digests, things.digest()}) == 6


def test_odd_entries_never_raise_and_are_listed():
    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    class Endless(list):
        def __iter__(self):
            raise SystemExit

    space, deep = {}, ()
    exec("def made(x): return x + 1\ndef other(x): return x + 2", space)
    for _ in range(50_000):
        deep = (deep,)
    odd = {"builtin": abs, "other builtin": len, "ufunc": np.sin, "made": space["made"], "other": space["other"]}
    odd |= {"hostile": Hostile(), "endless": Endless(), "deep": deep, "none": None, "prompt": "Be brief.", "class": int}
    odd |= {"generator": (x for x in ()), "partial": functools.partial(round, ndigits=2), "module": json}
    things = unstale.Registry("thing", entries=odd, outputs={"ufunc": "y"}.__getitem__, uses=list)
    pin = things.pin([*odd, "unknown"])
    assert pin.entries["unknown"] == "missing"
    assert len({registry(e=thing).digest() for thing in odd.values()}) == len(odd)
    for listed in [
        "thing:unknown: is missing",
        "thing:builtin: entry builtin is builtins.abs, which is pinned by its name",
        "thing:builtin: its outputs are unknown, and count as ?",
        "has no source, and is pinned by its bytecode",
        "thing:endless: entry endless cannot be read (SystemExit)",
    ]:
        assert any(listed in fallback for fallback in pin.fallbacks), listed
    assert "package numpy" in json.loads(pin.to_json())["entries"]["ufunc"]["parts"]


def test_pins_and_rows_round_trip():
    things = registry(e=entry)
    pin = things.pin(["e"])
    assert {unstale.Pin.from_json(pin.to_json()), pickle.loads(pickle.dumps(pin))} == {pin}
    assert pin.stamp == f"{pin.version_id[:16]}-{pin.engine_digest}"
    assert (pin.kind, pin.engine_digest) == ("thing", things.digest(["e"]))
    [row] = registry(e=helper).drift(pin, ["e"])
    assert (copy.deepcopy(row), copy.deepcopy(row).causes) == (("thing:e", pin.entries["e"], row.now), row.causes)
    for text in ["", "[]", pin.to_json()[:-5], pin.to_json().replace(pin.engine_digest, "0" * 16)]:
        with pytest.raises(ValueError, match="malformed pin"):
            unstale.Pin.from_json(text)
    with pytest.raises(ValueError, match="of the kind 'thing'"):
        unstale.Registry("other").drift(pin, {})


def test_threads_agree():
    things, digests = registry(e=entry), set()

    def work():
        for _ in range(10):
            things.refresh()
            digests.add(things.digest())

    threads = [threading.Thread(target=work) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert digests == {things.digest()}


def test_each_run_depends_on_the_files_behind_a_pin_that_it_reuses(library):
    runs = f"for name in 'ab':\n    with unstale.run(name):\n        indicators.pin({DOCUMENT})\n"
    library.write("table.txt", "1")
    library.edit("lib.py", 'inputs="tables"', 'inputs="table.txt"')
    library.write("exp.py", f"import time, unstale\nfrom lib import indicators\ntime.sleep(2)\n{runs}")
    library.python("exp.py")
    library.write("table.txt", "2")
    assert library.states() == {"a": "stale", "b": "stale"}
