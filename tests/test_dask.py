"""Dask, on a real scheduler with worker processes."""

import json
import signal
import subprocess
import time

import pytest
from loopback import ADDRESS, Cluster

LIB = """
    BASE = int(open("base.txt").read())

    def square(n):
        return negative(n) if n < 0 else n * n + int(open("offset.txt").read())

    def negative(n):
        return 0

    def cube(n):
        return n**3 + int(open("other.txt").read())
"""
START = f"""
    import unstale
    import sys
    from distributed import Client
    import lib
    client = Client({ADDRESS!r})
"""


@pytest.fixture
def cluster(project, inside, tmp_path):
    project.write("lib.py", LIB)
    project.write("base.txt", "0")
    project.write("offset.txt", "1")
    project.write("other.txt", "2")
    with Cluster(inside, tmp_path / "cluster", project.root) as cluster:
        yield cluster


def drive(project, cluster, body, name="job.py", start=START):
    project.write(name, start + body)
    return project.run(*cluster.inside, "python", name)


def stale_after(project, name, old, new):
    """The runs that an edit makes stale. It is then undone."""
    before = project.read(name)
    project.edit(name, old, new)
    stale = {run for run, state in project.states().items() if state == "stale"}
    project.write(name, before.encode())
    return stale


def test_code_and_files_come_back_to_each_client(project, cluster):
    cluster.distant_worker("far", project.root)
    body = """
    total = sum(client.gather(client.map(lib.FUNCTION, range(4))))
    client.close()
    unstale.record("FUNCTION", total)
    """
    for function in ("square", "cube"):
        drive(project, cluster, body.replace("FUNCTION", function), f"{function}.py")
    assert project.states() == {"square": "fresh", "cube": "fresh"}
    assert stale_after(project, "lib.py", "n * n", "n + n") == {"square"}
    assert stale_after(project, "lib.py", "n**3", "n**4") == {"cube"}
    assert stale_after(project, "lib.py", "return 0", "return 1") == set()
    assert stale_after(project, "offset.txt", "1", "5") == {"square"}
    assert stale_after(project, "other.txt", "2", "5") == {"cube"}


@pytest.mark.parametrize(
    "change, said",
    [
        ("sed -i 's/n \\* n/n * 7/' lib.py; echo 9 > other.txt", "different on Dask worker behind"),
        pytest.param("printf 9 > offset.txt", "offset.txt is different on Dask worker behind", marks=pytest.mark.slow),
        pytest.param("printf 9 > base.txt", "base.txt", marks=pytest.mark.slow),
    ],
)
def test_a_worker_with_other_code_or_data_is_named(project, cluster, change, said):
    cluster.distant_worker("behind", project.root, change)
    drive(project, cluster, '\n    unstale.record("k", client.submit(lib.square, 2).result())\n')
    assert project.states() == {"job": "stale"}
    assert said in project.unstale("status", code=None).stdout


def test_workers_that_die_and_join_late(project, cluster):
    first = cluster.worker("first", project.root)
    body = """
    a = client.submit(lib.square, 2).result()
    print("done", flush=True)
    input()
    unstale.record("k", a + client.submit(lib.cube, 2, workers="late").result())
    """
    project.write("job.py", START + body)
    command = [*cluster.inside, project.interpreter, "job.py"]
    with subprocess.Popen(command, cwd=project.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        assert driver.stdout.readline() == b"done\n"
        first.kill()
        cluster.worker("late", project.root)
        driver.communicate(b"\n")
    assert project.states() == {"job": "fresh"}
    for name, old, new in [("offset.txt", "1", "5"), ("other.txt", "2", "5"), ("lib.py", "n**3", "n**4")]:
        assert stale_after(project, name, old, new) == {"job"}
    assert stale_after(project, "lib.py", "return 0", "return 1") == set()


@pytest.mark.slow
def test_runs_of_one_client_and_results_that_are_shared(project, cluster):
    cluster.worker("near", project.root, threads=2)
    body = """
    for name in ("square", "cube"):
        with unstale.run(name):
            unstale.record(name, client.submit(getattr(lib, name), 2).result())
    client.publish_dataset(kept=client.submit(lib.square, 3))
    """
    drive(project, cluster, body)
    drive(project, cluster, '\n    unstale.record("same", client.submit(lib.square, 3).result())\n', "same.py")
    drive(project, cluster, '\n    unstale.record("got", client.get_dataset("kept").result())\n', "got.py")
    assert set(project.states().values()) == {"fresh"}
    assert stale_after(project, "other.txt", "2", "5") == {"cube"}
    assert stale_after(project, "offset.txt", "1", "5") >= {"square", "same", "got"}


@pytest.mark.slow
def test_tasks_from_tasks_main_functions_and_worker_memory(project, cluster):
    nested = """
        import functools, distributed, lib

        def outer():
            with distributed.worker_client() as client:
                return client.submit(lib.cube, 2, workers="two").result()

        @functools.cache
        def slow():
            return 41

        def cached(n):
            return slow() + n
    """
    project.write("nested.py", nested)
    cluster.worker("one", project.root)
    cluster.worker("two", project.root)
    body = """
    import nested
    def own(n):
        return nested.cached(n) + 1000
    a = client.submit(nested.outer, workers="one").result() if __file__.endswith("job.py") else 0
    unstale.record(__file__, a + client.submit(own, 1, workers="one", pure=False).result())
    """
    drive(project, cluster, body)
    drive(project, cluster, body, "again.py")
    assert set(project.states().values()) == {"fresh"}
    assert "job" in stale_after(project, "other.txt", "2", "5")
    assert stale_after(project, "again.py", "1000", "1001") == {"again"}
    assert stale_after(project, "nested.py", "41", "42") == {"job", "again"}


@pytest.mark.slow
def test_what_cannot_be_observed_counts_whole(project, cluster):
    project.write("without/unstale.py", "raise ImportError")
    cluster.worker("bare", project.root, PYTHONPATH=str(project.root / "without"))
    drive(project, cluster, '\n    unstale.record("k", client.submit(lib.square, 2).result())\n')
    assert project.states() == {"job": "fresh"}
    assert stale_after(project, "lib.py", "n * n", "n + n") == {"job"}
    assert "Dask worker bare" in project.read(".unstale/runs/job.json")


@pytest.mark.slow
@pytest.mark.parametrize("processes", [True, False])
def test_a_local_cluster(project, cluster, processes):
    body = f"""
        import unstale
        import dask.bag
        from distributed import Client, LocalCluster
        import lib

        if __name__ == "__main__":
            options = dict(host="127.0.0.1", protocol="tcp://", dashboard_address=None)
            with LocalCluster(n_workers=2, processes={processes}, **options) as cluster:
                client = Client(cluster)
                total = dask.bag.from_sequence(range(8)).map(lib.square).sum().compute()
            unstale.record("total", total)
    """
    drive(project, cluster, body, start="")
    assert project.states() == {"job": "fresh"}
    assert stale_after(project, "lib.py", "n * n", "n + n") == {"job"}
    assert stale_after(project, "offset.txt", "1", "5") == {"job"}
    assert stale_after(project, "lib.py", "n**3", "n**4") == set()


def test_rerun_on_dask(project, cluster):
    project.write("make.py", "import unstale\nopen(unstale.artifact('n.txt'), 'w').write(str(abs(3)))\n")
    project.write("use.py", "import unstale\nunstale.record('n', int(open('n.txt').read()))\n")
    project.write("other.py", "import unstale, os\nunstale.record('parent', os.getppid() + 0)\n")
    worker = cluster.worker("near", cluster.scratch, threads=2)
    for script in ("make.py", "use.py", "other.py"):
        project.python(script)

    def rerun(*more, code=0):
        return project.run(*cluster.inside, "unstale", "rerun", "-y", "--on", f"dask:{ADDRESS}", *more, code=code)

    project.edit("make.py", "abs(3)", "abs(-3)")
    project.edit("other.py", " + 0", "")
    outcomes = rerun("--json").stdout
    assert outcomes.count('"ran"') == 2 and outcomes.count('"skipped"') == 1
    assert json.loads(project.python("-c", "import unstale; print(unstale.value('parent'))").stdout) == worker.pid

    project.edit("make.py", "abs(-3)", "4")
    rerun()
    assert set(project.states().values()) == {"fresh"}
    project.edit("make.py", "import unstale", "import unstale\nraise ZeroDivisionError")
    failed = rerun("-j1", code=1)
    assert "ZeroDivisionError" in failed.stderr and "exit code 1" in failed.stdout + failed.stderr


@pytest.mark.slow
def test_rerun_on_dask_is_interrupted_and_refuses_bad_addresses(project, cluster):
    cluster.worker("near", cluster.scratch)
    project.write("job.py", "import unstale, os, time\nunstale.record('k', 1)\n")
    project.python("job.py")
    wait = "try:\n    open('began', 'w')\n    time.sleep(300)\nfinally:\n    open('stopped', 'w')"
    project.edit("job.py", "unstale.record('k', 1)", wait)
    command = [*cluster.inside, project.interpreter.with_name("unstale"), "rerun", "-y", "--on"]

    def appears(name):
        deadline = time.monotonic() + 60
        while not (project.root / name).exists():
            assert time.monotonic() < deadline, cluster.log()
            time.sleep(0.05)

    with subprocess.Popen([*command, f"dask:{cluster.scratch / 'scheduler.json'}"], cwd=project.root) as rerun:
        appears("began")
        rerun.send_signal(signal.SIGINT)
        assert rerun.wait(30) == 130
    appears("stopped")
    assert "dask:tcp://host:8786" in project.run(*command, "slurm", code=2).stderr
    assert "cannot use the Dask cluster" in project.run(*command, "dask:tcp://127.0.0.1:9", code=2).stderr
