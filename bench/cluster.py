"""What unstale adds to 10,000 small Dask tasks, and the time to rerun 200 runs locally and through Dask. Linux only."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from conftest import Project
from loopback import ADDRESS, Cluster, network

TASKS, RUNS, WORKERS, ROUNDS = 10_000, 200, 2, 3
DRIVER = f"""
    import sys, time
    if observed := sys.argv[1] == "observed":
        import unstale
    from contextlib import nullcontext
    from distributed import Client
    import lib

    with Client({ADDRESS!r}) as client:
        client.wait_for_workers({WORKERS})
        client.gather(client.map(lib.step, range(-200, 0)))
        start = time.perf_counter()
        with unstale.run("tasks") if observed else nullcontext():
            client.gather(client.map(lib.step, range({TASKS})))
        print(time.perf_counter() - start)
"""


def start_cluster(project, inside):
    cluster = Cluster(inside, tempfile.mkdtemp(dir=project.root.parent), project.root)
    for number in range(WORKERS):
        cluster.worker(f"w{number}", project.root)
    return cluster


def tasks(project, inside):
    """Each round has a new cluster, since a worker that has met unstale keeps it."""
    project.write("lib.py", "def step(n):\n    return n + 1\n")
    project.write("driver.py", DRIVER)
    times = {"plain": [], "observed": []}
    for kind in [*times] * ROUNDS:
        with start_cluster(project, inside):
            times[kind].append(float(project.run(*inside, "python", "driver.py", kind).stdout))
    for kind, seconds in times.items():
        print(f"{TASKS} tasks, {kind}: " + " ".join(f"{it:.2f}" for it in seconds) + " s")
    plain, observed = map(statistics.median, times.values())
    print(f"overhead, by medians: {observed / plain - 1:+.1%}")


def reruns(project, inside):
    project.write("job.py", "import sys, unstale\nunstale.record(sys.argv[1], 0)\n")
    project.bash(f"seq {RUNS} | xargs -n1 -P{WORKERS} python job.py")
    with start_cluster(project, inside):
        for value, options in enumerate([["-j1"], [f"-j{WORKERS}"], [f"-j{WORKERS}", "--on", f"dask:{ADDRESS}"]]):
            project.edit("job.py", f", {value})", f", {value + 1})")
            start = time.perf_counter()
            project.run(*inside, "unstale", "rerun", "--yes", *options)
            print(f"rerun {' '.join(options)}, {RUNS} runs: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, network() as inside:
        for measure in (tasks, reruns):
            measure(Project(Path(scratch, measure.__name__)), inside)
