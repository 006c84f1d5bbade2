"""Many processes and one store: independent jobs, the ranks of one job, and engines whose workers are not observed."""

import json

import pytest

LIB = """
    def lead():
        return 1

    def follow():
        return int(open("shard.txt").read())

    def unused():
        return 0
"""
START = """
    import unstale
    import os
    import lib
    rank = int(os.environ.get("RANK") or os.environ["PMI_RANK"])
"""
STYLES = {
    "every rank opens the run": """
    with unstale.run("job"):
        unstale.record("loss", lib.follow() if rank else lib.lead())
    """,
    "rank 0 alone opens the run": """
    loss = lib.follow() if rank else lib.lead()
    if rank == 0:
        with unstale.run("job"):
            unstale.record("loss", loss)
    """,
    "no named run": """
    loss = lib.follow() if rank else lib.lead()
    if rank == 0:
        unstale.record("loss", loss)
    """,
}


def stale_after(project, name, old, new):
    before = project.read(name)
    project.edit(name, old, new)
    states = project.states()
    project.write(name, before.encode())
    return states["job"] == "stale"


def prepare(project, style):
    project.write("lib.py", LIB)
    project.write("shard.txt", "5")
    project.write("job.py", START + style)


def check_one_record(project):
    assert project.states() == {"job": "fresh"}
    record = json.loads(project.read(".unstale/runs/job.json"))
    assert record["values"]["loss"]["value"] == 1 and "env" not in record["command"]
    assert stale_after(project, "lib.py", "return 1", "return 2")
    assert stale_after(project, "lib.py", "int(open", "float(open")
    assert stale_after(project, "shard.txt", "5", "6")
    assert not stale_after(project, "lib.py", "return 0", "return 2")
    assert not list(project.root.glob(".unstale/cache/ranks/*/*"))


def test_many_jobs_lose_nothing(project):
    project.write("job.py", "import unstale, sys\nunstale.record('k' + sys.argv[1], 1)\n")
    project.write("named.py", "import unstale, sys\nwith unstale.run('n' + sys.argv[1]): unstale.record('n', 1)\n")
    project.bash("for n in $(seq 24); do python job.py $n & python named.py $n & done; wait")
    assert list(project.states().values()) == ["fresh"] * 48


@pytest.mark.parametrize("style", STYLES)
def test_mpi_ranks_give_one_record(project, inside, tool, style):
    mpiexec = tool("mpi")
    path = {"PATH": f"{project.interpreter.parent}:{mpiexec.parent}:/usr/bin:/bin"}
    prepare(project, STYLES[style])
    project.run(*inside, "mpiexec", "-n", "3", "python", "job.py", env=path)
    check_one_record(project)
    project.write("shard.txt", "7")
    project.run(*inside, "unstale", "rerun", "--yes", env=path)
    assert project.states() == {"job": "fresh"}
    assert stale_after(project, "shard.txt", "7", "6")


@pytest.mark.parametrize("style", STYLES)
def test_a_record_is_stale_until_every_rank_has_reported(project, style):
    prepare(project, STYLES[style])
    variables = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_PORT": "1"}
    project.python("job.py", env={"RANK": "0", **variables})
    assert project.states() == {"job": "stale"}
    assert "no report from rank 1 of 2" in project.unstale("status", code=None).stdout
    project.python("job.py", env={"RANK": "1", **variables})
    check_one_record(project)


def test_a_crashed_launch_lends_nothing_to_the_next(project):
    prepare(project, STYLES["no named run"])
    for rank in (1, 0):
        project.bash(f"RANK={rank} WORLD_SIZE=2 MASTER_PORT=1 python job.py; true")
    assert project.states() == {"job": "stale"}


def test_a_rank_that_fails_fails_the_run(project):
    prepare(project, STYLES["no named run"])
    (project.root / "shard.txt").unlink()
    project.bash("for n in 1 0; do RANK=$n WORLD_SIZE=2 MASTER_PORT=1 python job.py || true; done")
    assert "exit code 1 in rank 1" in project.unstale("status", code=None).stdout


@pytest.mark.slow
def test_torchrun(project, inside):
    prepare(project, STYLES["rank 0 alone opens the run"])
    local = {"PET_LOCAL_ADDR": "127.0.0.1"}
    project.run(*inside, "torchrun", "--standalone", "--nproc-per-node=2", "job.py", env=local)
    check_one_record(project)
    project.write("shard.txt", "7")
    project.run(*inside, "unstale", "rerun", "--yes", env=local)
    assert project.states() == {"job": "fresh"}


SHIPPED = """
    def work(n):
        return helper(n) + int(open("shard.txt").read())

    def helper(n):
        return n * 2

    class Model:
        def __call__(self):
            return 3

        def step(self):
            return 4

    def unused():
        return 0
"""


def check_shipped(project, *edits):
    assert project.states() == {"job": "fresh"}
    for old in ("helper(n) +", "n * 2", *edits):
        assert stale_after(project, "lib.py", old, old + " 1 +" if old.endswith("+") else old + "0"), old
    assert stale_after(project, "shard.txt", "5", "6")


def test_submitit(project):
    project.write("lib.py", SHIPPED)
    project.write("shard.txt", "5")
    job = """
        import unstale
        import os
        import submitit
        import lib

        # As on another machine, the job does not find this process.
        del os.environ["UNSTALE_SESSION"]
        executor = submitit.LocalExecutor("logs")
        jobs = [executor.submit(lib.work, 1), executor.submit(lib.Model())]
        unstale.record("k", [job.result() for job in jobs])
    """
    project.write("job.py", job)
    project.python("job.py")
    check_shipped(project, "return 3")


def test_what_is_pickled_for_elsewhere_counts_with_all_that_it_reaches(project):
    project.write("lib.py", SHIPPED)
    job = "import unstale, cloudpickle, lib\nunstale.record('k', len(cloudpickle.dumps([lib.work, lib.Model()])))\n"
    project.write("job.py", job)
    project.python("job.py")
    for old in ("n * 2", "return 3", "return 4"):
        assert stale_after(project, "lib.py", old, old + "0"), old
    assert not stale_after(project, "lib.py", "return 0", "return 1")


@pytest.mark.slow
def test_ray(project, inside):
    project.write("lib.py", SHIPPED)
    project.write("shard.txt", "5")
    job = """
        import unstale
        import os
        import ray
        import lib

        del os.environ["UNSTALE_SESSION"]
        ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
        model = ray.remote(lib.Model).remote()
        unstale.record("k", ray.get([ray.remote(lib.work).remote(1), model.step.remote()]))
    """
    project.write("job.py", job)
    project.run(*inside, "python", "job.py", env={"RAY_USAGE_STATS_ENABLED": "0"})
    check_shipped(project, "return 4")
