"""What watching costs a program. Run it with an interpreter that has unstale installed.

Each figure is the best of several tries, in CPU time, which a busy machine disturbs less than wall time.
"""

import argparse
import os
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

UNSTALE = Path(sysconfig.get_path("scripts"), "unstale")

TIMED = """
import sys, time
if sys.argv[1] == "import":
    import unstale
    unstale.record("-".join(sys.argv), 1)
{setup}
started = time.thread_time()
{loop}
print(time.thread_time() - started)
"""
CALLS = TIMED.format(setup="def step(n): return n * n % 7", loop="sum(step(n) for n in range(3_000_000))")
FILES = TIMED.format(
    setup="names = [f'data/{n % 100}/{n}.txt' for n in range(int(sys.argv[2]))]",
    loop="for name in names:\n    with open(name) as file:\n        file.read()",
)
HOOK = """
import os, site, sys, time
folder = sys.argv[1]
started = time.thread_time()
site.addpackage(folder, "unstale-start.pth", set())
print(time.thread_time() - started)
"""


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(root, command):
    """Seconds: the CPU time that the command reports for its loop, all its CPU time, and its wall time."""
    cpu, wall = children_cpu(), time.perf_counter()
    loop = float(subprocess.check_output(command, cwd=root))
    return loop, children_cpu() - cpu, time.perf_counter() - wall


def compare(title, root, script, tries, *arguments):
    (root / "exp.py").write_text(script)
    commands = {
        "plain": [sys.executable, "exp.py", "plain", *arguments],
        "import unstale": [sys.executable, "exp.py", "import", *arguments],
        "unstale run": [UNSTALE, "run", "wrapped", "--", sys.executable, "exp.py", "plain", *arguments],
    }
    rounds = [[measure(root, command) for command in commands.values()] for _ in range(tries)]
    best = [[min(figures) for figures in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]
    print(f"\n{title:38}{'the loop':>20}{'all CPU':>20}{'wall':>20}")
    for name, figures in zip(commands, best, strict=True):
        cells = (f"{it * 1000:.0f} ms {it / plain - 1:+7.1%}" for it, plain in zip(figures, best[0], strict=True))
        print(f"  {name:36}" + "".join(f"{cell:>20}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=7)
    parser.add_argument("--files", type=int, default=100_000)
    args = parser.parse_args()
    os.environ.pop("UNSTALE_SESSION", None)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "unstale.toml").touch()
        for folder in range(100):
            (root / f"data/{folder}").mkdir(parents=True)
        for n in range(args.files):
            (root / f"data/{n % 100}/{n}.txt").write_text(f"{n:1000}")
        command = [sys.executable, "-c", HOOK, sysconfig.get_path("platlib")]
        print(f"start-up hook: {min(measure(root, command)[0] for _ in range(30)) * 1000:.3f} ms (goal 0.2 ms)")
        compare("CPU-bound loop (goal 1%)", root, CALLS, args.tries)
        compare(f"{args.files:,} small files (goal 10%)", root, FILES, args.tries, str(args.files))


if __name__ == "__main__":
    main()
