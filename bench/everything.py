"""Times every command and public Python call, with peak memory, on a made-up project of each size.

    python bench/everything.py [small] [large] [huge]

`huge` is ten times `large`: 10,000 runs, 5,000 source files, 500,000 data files and 100,000 values. It needs GNU time,
since a child of Python inherits Python's peak memory.
"""

import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import SETTINGS, SIZES, lay_out

BIN = Path(sys.executable).parent
TIME = shutil.which("gtime") or shutil.which("time") or sys.exit("install GNU time")
COMMIT = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.org commit -qm start"


def once(root, command):
    """Milliseconds, peak megabytes, and what it printed."""
    program, *arguments = shlex.split(command)
    start = time.perf_counter()
    done = subprocess.run([TIME, "-f", "\n%M", BIN / program, *arguments], cwd=root, capture_output=True)
    took = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command} failed: {done.stdout[-1000:].decode()}{done.stderr.decode()}")
    return took * 1000, int(done.stderr.split()[-1]) / 1024, done.stdout


def measure(root, size):
    def row(command, repeats=3, label=None):
        times, peaks, _ = zip(*(once(root, command) for _ in range(repeats)), strict=True)
        return label or f"`{command}`", statistics.median(times), max(peaks)

    yield row("unstale init", 1)
    (root / "unstale.toml").write_text(SETTINGS)
    recorded = [once(root, f"python s{script}.py") for script in range(size.scripts)]
    yield "record every run", sum(it[0] for it in recorded), max(it[1] for it in recorded)
    yield row("python reader.py", 1, "a run that reads every data file")
    yield row("python plain_reader.py", 1, "the same without unstale")
    yield row("unstale import result.json --run imported")
    yield row("unstale run wrapped -- true")
    subprocess.run(COMMIT, shell=True, cwd=root, check=True)
    time.sleep(2)  # younger files are hashed again each time
    shutil.rmtree(root / ".unstale/cache")
    yield row("unstale status", 1, "`unstale status`, with no cache")
    for command in ["status", "build", "check", "ls", "trace s0.r0.0", "uses p0/m0.py::f0", "hash p0/m0.py"]:
        yield row(f"unstale {command}")
    for command in ["hash data", "graph", "report --output page.html", "diff", "resolve", "completions bash"]:
        yield row(f"unstale {command}")
    edited = root / "p0/m0.py"
    edited.write_text(edited.read_text().replace("x * RATE", "abs(x) * RATE"))
    yield row("unstale status", label="`unstale status`, after an edit")
    yield row("unstale why s0.r0")
    yield row("unstale accept s0.r0 --why reviewed", 1)
    edited.write_text(edited.read_text().replace("abs(x)", "x * 1"))
    yield row("unstale rerun --yes", 1)
    yield row("unstale rerun --yes --verify s0.r0", 1)
    yield row("unstale forget wrapped", 1)
    yield row(f"python sweep.py {size.runs}", 1, "as many runs again from one process, each with its own files")
    yield row(f"python sweep.py {size.runs}", 1, "the same sweep, all skipped by `fresh`")
    _, peak, calls = once(root, f"python calls.py {size.runs}")
    for command in ["lock", "check", "publish"]:
        yield row(f"unstale pins {command}")
    yield from ((call, ms, None) for call, ms in json.loads(calls).items())
    yield "the process that made these calls", None, peak


def cell(ms, peak):
    took = [] if ms is None else [f"{ms * 1000:.0f} µs" if ms < 1 else f"{ms:,.0f} ms"]
    return ", ".join(took + ([f"{peak:.0f} MB"] if peak else []))


def main():
    sizes, rows = sys.argv[1:] or list(SIZES), {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            lay_out(Path(scratch), SIZES[size])
            for what, ms, peak in measure(Path(scratch), SIZES[size]):
                print(size, what, cell(ms, peak), file=sys.stderr)
                rows.setdefault(what, []).append(cell(ms, peak))
    print("| |", " | ".join(sizes), "|\n|---|" + "---|" * len(sizes))
    for what, cells in rows.items():
        print(f"| {what} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
