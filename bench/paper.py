"""Times `check` and `build` on a paper with 500 citations of 50 runs, and at ten times that.

The goal for `check` at the smaller size is 15 ms.

python bench/paper.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

UNSTALE = Path(sys.executable).with_name("unstale")
GOAL_MS, ROUNDS, VALUES = 15, 41, 10

SCRIPT = """
import random
import unstale

def evaluate(run):
    numbers = random.Random(run)
    return {{f"run{{run}}.metric{{at}}": numbers.random() for at in range({values})}}

for run in range({runs}):
    with unstale.run(f"run{{run}}"):
        unstale.record_all(evaluate(run))
        with open(f"figure{{run}}.png", "w") as figure:
            figure.write(str(run) * 20_000)
"""
PROSE = "Over 12 trials with a step of 0.35, and as earlier work on this task would lead one to expect, it reaches "
# For each language: the main file's opening, an include, a citation and a figure.
LANGUAGES = {
    "tex": ("\\usepackage{unstale}\n", "\\input{%s}\n", "\\result[.1pct]{%s}", "\\includegraphics{%s}"),
    "typ": ('#import "unstale.typ": result\n', '#include "%s"\n', '#result("%s", ".1pct")', '#image("%s")'),
    "qmd": ("", "{{< include %s >}}\n\n", '<span data-result="%s" data-format=".1pct"></span>', "![](%s)"),
}


def write_paper(root, ending, runs):
    """A section in its own file for every five runs, with a figure for each run."""
    main, include, cite, figure = LANGUAGES[ending]
    for first in range(0, runs, 5):
        paragraphs = []
        for run in range(first, first + 5):
            paragraphs += [f"{PROSE}{cite % f'run{run}.metric{at}'}." for at in range(VALUES)]
            paragraphs.append(figure % f"figure{run}.png")
        (root / f"section{first}.{ending}").write_text("\n\n".join(paragraphs))
        main += include % f"section{first}.{ending}"
    (root / f"main.{ending}").write_text(main)
    (root / "unstale.toml").write_text(f'[[paper]]\nmain = "main.{ending}"\n')


def median_ms(root, command):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run([UNSTALE, command], cwd=root, check=True, stdout=subprocess.DEVNULL)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(root, runs):
    """Prints the times, and returns the slowest `check`."""
    (root / "unstale.toml").touch()
    (root / "sweep.py").write_text(SCRIPT.format(runs=runs, values=VALUES))
    subprocess.run([sys.executable, "sweep.py"], cwd=root, check=True, capture_output=True)
    time.sleep(2.5)  # the stat cache distrusts young files
    print(f"{runs * VALUES} citations, {runs} runs and figures; check with no paper {median_ms(root, 'check'):.1f} ms")
    checks = []
    for ending in LANGUAGES:
        write_paper(root, ending, runs)
        build = median_ms(root, "build")
        checks.append(median_ms(root, "check"))
        print(f"  .{ending}: check {checks[-1]:.1f} ms, build with nothing to change {build:.1f} ms")
    return max(checks)


def main():
    os.environ.pop("UNSTALE_ROOT", None)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        slowest = measure(Path(small), 50)
        measure(Path(large), 500)
    sys.exit(int(slowest > GOAL_MS))


if __name__ == "__main__":
    main()
