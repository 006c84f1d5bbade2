"""Times every command and public Python call, with peak memory, on a made-up project of each size.

    python bench/everything.py [small] [large] [huge]

`huge` is ten times `large`: 10,000 runs, 5,000 source files, 500,000 data files and 100,000 values. Papers, pins and
gates have their own benchmarks beside this one; `make bench` runs them all.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
# Scripts, the modules that each imports, the runs that each records, and data files.
SIZES = {"small": (1, 5, 10, 500), "large": (10, 50, 100, 50_000), "huge": (100, 50, 100, 500_000)}

SCRIPT = """import unstale
{imports}
STEPS = [{steps}]
for n in range({runs}):
    with unstale.run(f"s{script}.r{{n}}", params={{"n": n}}):
        unstale.record_all({{k: STEPS[n % len(STEPS)](n + k) for k in range(10)}}, prefix=f"s{script}.r{{n}}")
"""
READER = """import unstale
from pathlib import Path
unstale.record("bytes", sum(len(path.read_bytes()) for path in Path("data").rglob("*.bin")))
"""
CALLS = """import json, time, unstale
def timed(call, repeats=200):
    start = time.perf_counter()
    for n in range(repeats):
        call(n)
    return (time.perf_counter() - start) / repeats * 1000
def empty_run(n):
    with unstale.run("calls.empty"):
        pass
print(json.dumps({
    "unstale.value, first": timed(lambda n: unstale.value("s0.r0.0"), 1),
    "unstale.value": timed(lambda n: unstale.value("s0.r0.1")),
    "unstale.fresh": timed(lambda n: unstale.fresh("s0.r1", {"n": 1}), 20),
    "unstale.run": timed(empty_run, 20),
    "unstale.record": timed(lambda n: unstale.record(f"calls.{n}", 0.5)),
    "unstale.record_all": timed(lambda n: unstale.record_all({"a": 1, "b": 2}, prefix="calls")),
    "unstale.params": timed(lambda n: unstale.params(rate=0.1)),
    "unstale.input": timed(lambda n: unstale.input("result.json")),
    "unstale.artifact": timed(lambda n: unstale.artifact("page.html")),
    "unstale.Stat": timed(lambda n: unstale.Stat(range(100))),
    "unstale.table": timed(lambda n: unstale.table("calls.table", [{"name": "a", "x": 1}, {"name": "b", "x": 2}])),
    "unstale.claim": timed(lambda n: unstale.claim("calls.claim", True)),
    "unstale.version_id": timed(lambda n: unstale.version_id({"fn": "rsi", "period": n})),
}))
"""


def lay_out(root, scripts, modules, runs, data_files):
    numbers = random.Random(0)
    for script in range(scripts):
        names = [f"p{script}.m{module}" for module in range(modules)]
        (root / f"p{script}").mkdir()
        for name in names:
            functions = (f"def f{k}(x):\n    return x * RATE + {numbers.random()}\n" for k in range(30))
            (root / f"{name.replace('.', '/')}.py").write_text("RATE = 0.5\n" + "".join(functions))
        imports, steps = "\n".join(f"import {name}" for name in names), ", ".join(f"{name}.f0" for name in names)
        (root / f"s{script}.py").write_text(SCRIPT.format(imports=imports, steps=steps, runs=runs, script=script))
    for n in range(data_files):
        folder = root / "data" / str(n % 200)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.bin").write_bytes(numbers.randbytes(100))
    (root / "reader.py").write_text(READER)
    (root / "calls.py").write_text(CALLS)
    (root / "result.json").write_text(json.dumps({f"imported{n}": n for n in range(runs * scripts)}))
    (root / ".gitignore").write_text("data\n")


def once(root, command):
    """Milliseconds, and peak megabytes."""
    start = time.perf_counter()
    program, *arguments = command.split()
    child = subprocess.Popen([BIN / program, *arguments], cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed: {errors.decode()}")
    return (time.perf_counter() - start) * 1000, usage.ru_maxrss / 1024


def measure(root, scripts):
    def row(command, repeats=3, label=None):
        times, peaks = zip(*(once(root, command) for _ in range(repeats)), strict=True)
        return label or command, statistics.median(times), max(peaks)

    yield row("unstale init", 1)
    recorded = [once(root, f"python s{script}.py") for script in range(scripts)]
    yield "record every run", sum(ms for ms, _ in recorded), max(peak for _, peak in recorded)
    yield row("python reader.py", 1, "read every data file")
    yield row("unstale import result.json --run imported")
    yield row("unstale run wrapped -- true")
    git = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.org commit -qm start"
    subprocess.run(git, shell=True, cwd=root, check=True)
    time.sleep(2)  # younger files are hashed again each time
    once(root, "unstale status")
    for command in ["status", "check", "ls", "trace s0.r0.0", "uses p0/m0.py::f0", "hash p0/m0.py", "hash data"]:
        yield row(f"unstale {command}")
    for command in ["graph", "report --output page.html", "diff", "resolve", "completions bash"]:
        yield row(f"unstale {command}")
    edited = root / "p0/m0.py"
    edited.write_text(edited.read_text().replace("x * RATE", "RATE * x"))
    yield row("unstale status", label="unstale status, after an edit")
    yield row("unstale why s0.r0")
    yield row("unstale accept s0.r0 --why reviewed", 1)
    edited.write_text(edited.read_text().replace("RATE * x", "x * RATE * 1"))
    yield row("unstale rerun --yes", 1)
    yield row("unstale forget wrapped", 1)
    calls = subprocess.run([sys.executable, "calls.py"], cwd=root, check=True, stdout=subprocess.PIPE)
    yield from ((call, ms, None) for call, ms in json.loads(calls.stdout).items())


def main():
    sizes, rows = sys.argv[1:] or list(SIZES), {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            lay_out(Path(scratch), *SIZES[size])
            for what, ms, peak in measure(Path(scratch), SIZES[size][0]):
                rows.setdefault(what, []).append(
                    f"{ms:,.{3 if ms < 1 else 0}f} ms" + (f", {peak:.0f} MB" if peak else "")
                )
    print("| |", " | ".join(sizes), "|\n|---|" + "---|" * len(sizes))
    for what, cells in rows.items():
        print(f"| `{what}` |" if what.startswith("unstale") else f"| {what} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
