"""The made-up project that `everything.py` times, at any size."""

import json
import random
from typing import NamedTuple


class Size(NamedTuple):
    scripts: int
    modules_each: int
    runs_each: int
    data_files: int

    @property
    def runs(self):
        return self.scripts * self.runs_each


SIZES = {"small": Size(1, 5, 10, 500), "large": Size(10, 50, 100, 50_000), "huge": Size(100, 50, 100, 500_000)}

SCRIPT = """import unstale
{imports}
STEPS = [{steps}]
for n in range({runs}):
    with unstale.run(f"s{script}.r{{n}}", params={{"n": n}}):
        unstale.record_all({{k: STEPS[n % len(STEPS)](n + k) for k in range(10)}}, prefix=f"s{script}.r{{n}}")
"""
PLAIN_READER = """from pathlib import Path
total = sum(len(path.read_bytes()) for path in Path("data").rglob("*.bin"))
"""
READER = f'import unstale\n{PLAIN_READER}unstale.record("bytes", total)\n'
SWEEP = """import sys, unstale
for n in range(int(sys.argv[1])):
    if not unstale.fresh(f"w{n}"):
        with unstale.run(f"w{n}"), open(f"data/{n % 200}/{n}.bin", "rb") as data, open(f"out/{n}", "wb") as out:
            out.write(data.read())
"""
REGISTRY = """import unstale
{imports}
steps = unstale.Registry("step", entries={{{entries}}}, uses=lambda document: document["steps"])
rows = unstale.Gate("rows.db", "results", key=("at",))
DOCUMENTS = {{str(at): {{"steps": [key]}} for at, key in enumerate([{keys}])}}
"""
SETTINGS = """
[[paper]]
main = "paper.tex"
[pins]
gates = ["steps:rows"]
[pins.documents]
"steps:steps" = "steps:DOCUMENTS"
"""
CALLS = """import json, sqlite3, sys, time, unstale
from steps import DOCUMENTS, rows, steps
RUNS, times = int(sys.argv[1]), {}
def timed(name, call, repeats=200):
    start = time.perf_counter()
    for n in range(repeats):
        call(n)
    times[name] = (time.perf_counter() - start) / repeats * 1000
def empty_run(n):
    with unstale.run("calls.empty"):
        pass
timed("`unstale.value`, the first time", lambda n: unstale.value("s0.r0.0"), 1)
timed("`unstale.value`", lambda n: unstale.value("s0.r0.1"))
timed("`unstale.fresh`, the first time", lambda n: unstale.fresh("s0.r1", {"n": 1}), 1)
timed("`unstale.fresh`", lambda n: unstale.fresh("s0.r1", {"n": 1}), 20)
timed("`unstale.run`, with every module loaded", empty_run, 5)
timed("`unstale.record`", lambda n: unstale.record(f"calls.{n}", 0.5))
timed("`unstale.record_all`", lambda n: unstale.record_all({"a": 1, "b": 2}, prefix="calls"))
timed("`unstale.params`", lambda n: unstale.params(rate=0.1))
timed("`unstale.input`", lambda n: unstale.input("result.json"))
timed("`unstale.artifact`", lambda n: unstale.artifact("page.html"))
timed("`unstale.Stat`", lambda n: unstale.Stat(range(100)))
timed("`unstale.table`", lambda n: unstale.table("calls.table", [{"name": "a", "x": 1}, {"name": "b", "x": 2}]))
timed("`unstale.claim`", lambda n: unstale.claim("calls.claim", True))
timed("`unstale.version_id`", lambda n: unstale.version_id({"fn": "rsi", "period": n}))
timed("`Registry.digest` of every entry, the first time", lambda n: steps.digest(), 1)
timed("`Registry.pin`", lambda n: steps.pin(DOCUMENTS["0"]))
pin, other = steps.pin(DOCUMENTS["0"]), steps.pin(DOCUMENTS["1"])
timed("`Registry.drift`", lambda n: steps.drift(pin, DOCUMENTS["0"]))
timed("`Registry.fallbacks`", lambda n: steps.fallbacks(DOCUMENTS["0"]["steps"]))
timed("`Registry.register`", lambda n: steps.register("extra")(empty_run))
timed("`Pin.to_json` and `from_json`", lambda n: unstale.Pin.from_json(pin.to_json()))
sqlite3.connect("rows.db").execute("CREATE TABLE results (at INTEGER PRIMARY KEY, score REAL)")
timed("`Gate.adopt`", lambda n: rows.adopt(), 1)
new = ({"at": at, "score": 0.5} for at in range(10 * RUNS))
timed("`Gate.write`, ten rows a run", lambda n: rows.write(new, pin), 1)
timed("`Gate.publish`", lambda n: rows.publish(pin), 5)
timed("`Gate.read`, 100 rows", lambda n: rows.read(pin, order_by="-at", limit=100))
timed("`Gate.published`, 100 rows", lambda n: rows.published(order_by="-at", limit=100))
timed("`Gate.drifted`, 100 rows", lambda n: rows.drifted(other, order_by="-at", limit=100))
timed("`Gate.unknown`, finding none", lambda n: rows.unknown(), 5)
timed("`Registry.refresh`", lambda n: steps.refresh(), 1)
print(json.dumps(times))
"""


def lay_out(root, size):
    numbers, modules = random.Random(0), []
    for script in range(size.scripts):
        names = [f"p{script}.m{module}" for module in range(size.modules_each)]
        (root / f"p{script}").mkdir()
        for name in names:
            functions = (f"def f{k}(x):\n    return x * RATE + {numbers.random()}\n" for k in range(30))
            (root / f"{name.replace('.', '/')}.py").write_text("RATE = 0.5\n" + "".join(functions))
        steps = ", ".join(f"{name}.f0" for name in names)
        text = SCRIPT.format(imports=imports(names), steps=steps, runs=size.runs_each, script=script)
        (root / f"s{script}.py").write_text(text)
        modules += names
    for n in range(size.data_files):
        folder = root / "data" / str(n % 200)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.bin").write_bytes(numbers.randbytes(100))
    entries, keys = ", ".join(f"{it!r}: {it}.f1" for it in modules), ", ".join(map(repr, modules))
    cited = (f"It reaches \\result{{s{n // size.runs_each}.r{n % size.runs_each}.0}}.\n" for n in range(size.runs))
    files = {
        "reader.py": READER,
        "plain_reader.py": PLAIN_READER,
        "sweep.py": SWEEP,
        "calls.py": CALLS,
        "steps.py": REGISTRY.format(imports=imports(modules), entries=entries, keys=keys),
        "paper.tex": "\\usepackage{unstale}\n" + "".join(cited),
        "result.json": json.dumps({f"imported{n}": n for n in range(size.runs)}),
        ".gitignore": "data\n__pycache__\n",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "out").mkdir()


def imports(modules):
    return "\n".join(f"import {name}" for name in modules)
