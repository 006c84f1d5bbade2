"""Times pins on a registry of 37 indicators, beside cash-lib if it is installed.

    python bench/pins.py

Each figure is the median over new processes. A first digest includes making the registry. For cash-lib it is the time
to decorate and first call the same functions, less the time of the calls themselves.
"""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent / "tests/pins/project"
FOUR = ["sma", "deep", "smooth", "dispatch"]
CASH_REFUSES = ["dynamic"]
PROCESSES = 9


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_unstale(entries, names, shared):
    from ind.registry import META

    import unstale

    make = unstale.Registry

    def registry():
        return make("indicator", entries=entries, outputs=lambda name: META[name][1], shared=shared, uses=uses)

    def uses(document):
        return [indicator["fn"] for indicator in document["indicators"]]

    first = seconds(lambda: registry().digest(names))
    kept, document = registry(), {"name": "trend", "indicators": [{"fn": name, "period": 14} for name in names]}
    return {"first digest": first, "repeated pin": min(timeit.repeat(lambda: kept.pin(document), number=500)) / 500}


def measure_cash(entries, names, _):
    import cash
    import numpy

    x = 100 + 10 * numpy.sin(numpy.arange(64.0))
    names = [name for name in names if name not in CASH_REFUSES]
    cached = seconds(lambda: [cash.cache(entries[name])(x) for name in names])
    return {"first digest": cached - seconds(lambda: [entries[name](x) for name in names])}


def probe(tool, count):
    sys.path[:1] = [os.getcwd(), os.path.abspath("site-packages")]
    importlib.import_module(tool)
    shared = [importlib.import_module(f"ind.{name}") for name in ("expression", "candles")]
    importlib.import_module("ind.core")
    entries = importlib.import_module("ind.registry").INDICATORS
    names = FOUR if count == "4" else list(entries)
    print(json.dumps({"unstale": measure_unstale, "cash": measure_cash}[tool](entries, names, shared)))


def sample(project, tool, count):
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"CASH_ANALYTICS": "0", "CASH_CACHE_DIR": cache}
        command = [sys.executable, Path(__file__).resolve(), tool, count]
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(PROJECT, Path(scratch, "project"))
        time.sleep(3)  # a file that has just been written is read again at each pin
        for tool in filter(importlib.util.find_spec, ["unstale", "cash"]):
            for count in ["4", "all"]:
                samples = [sample(project, tool, count) for _ in range(PROCESSES)]
                for what in samples[0]:
                    median = statistics.median(one[what] for one in samples)
                    print(f"{tool:8} {what:13} {count:>3} entries {median * 1e3:10.3f} ms")


if __name__ == "__main__":
    probe(*sys.argv[1:]) if sys.argv[1:] else main()
