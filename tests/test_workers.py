"""Child processes, and doing no harm to the program that is watched."""

import os
import re
import tempfile

import pytest
from conftest import VERSIONS

LIB = "def used(x): return x + int(open('x.txt').read())\ndef unused(): return 2\n"


@pytest.fixture
def small(project):
    project.write("lib.py", LIB)
    project.write("x.txt", "1")
    # A fork server's socket goes in here, and pytest's own folders have too long a name for one.
    with tempfile.TemporaryDirectory() as project.env["TMPDIR"]:
        yield project


def leftovers(project):
    return [name for name in os.listdir(project.env["TMPDIR"]) if name.startswith("unstale")]


def assert_precise(project, runs):
    assert project.states() == dict.fromkeys(runs, "fresh")
    for name, old, new, state in [
        ("lib.py", "2", "3", "cosmetic"),
        ("lib.py", "+", "-", "stale"),
        ("x.txt", "1", "2", "stale"),
    ]:
        project.edit(name, old, new)
        assert project.states() == dict.fromkeys(runs, state)
        project.edit(name, new, old)
    assert leftovers(project) == []


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_are_followed_when_reused_and_when_killed(small, pythons, version, method):
    small.interpreter = pythons[version]
    small.write(
        "exp.py",
        f"""
        import unstale
        import concurrent.futures, multiprocessing
        def work(x):
            import lib
            return lib.used(x)
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                for name in "ab":
                    with unstale.run(name):
                        unstale.record(name, pool.submit(work, 1).result())
            with unstale.run("c"):
                pool = context.Pool(1)
                unstale.record("c", pool.apply(work, [1]))
                pool.terminate()
        """,
    )
    assert small.python("-W", "error::DeprecationWarning", "exp.py").stderr == ""
    assert_precise(small, "abc")


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-I', 'worker.py'])",
        "subprocess.run(['python', '../worker.py'], cwd='sub')",
        "os.system('python worker.py')",
        "os.waitpid(os.posix_spawn(sys.executable, ['python', 'worker.py'], os.environ), 0)",
        "os.wait() if os.fork() else os._exit(__import__('worker') and 0)",
        "subprocess.run([sys.executable, '-c', 'import os; os.closerange(3, 99); import worker'])",
        "subprocess.run([sys.executable, '-c', 'import os, worker; os.kill(os.getpid(), 9)'])",
        "import joblib; joblib.Parallel(2)([joblib.delayed(exec)('import worker')])",
    ],
)
def test_every_way_of_starting_python_is_followed(small, start):
    small.write("sub/empty", "")
    small.write(
        "worker.py",
        "import os, sys\nhere = os.path.dirname(os.path.abspath(__file__))\n"
        "os.chdir(here), sys.path.append(here)\nimport lib\nlib.used(1)",
    )
    small.write("exp.py", f"import unstale\nimport os, subprocess, sys\n{start}\nunstale.record('y', 1)")
    assert small.python("exp.py").stderr == ""
    assert_precise(small, ["exp"])


@pytest.mark.parametrize(
    "before",
    [
        "import multiprocessing; pool = multiprocessing.get_context('fork').Pool(1); import unstale",
        "import unstale, os, multiprocessing; del os.environ['UNSTALE_SESSION']\n"
        "    pool = multiprocessing.get_context('spawn').Pool(1)",
        "import unstale, os, multiprocessing; os.environ['UNSTALE_SESSION'] = '/dev/null/x|1'\n"
        "    pool = multiprocessing.get_context('spawn').Pool(1)",
    ],
    ids=["started-earlier", "variable-removed", "journal-unwritable"],
)
def test_unobserved_workers_widen_the_run(small, before):
    body = "unstale.record('y', pool.apply(eval, ['__import__(\"lib\").used(1)']))"
    small.write("exp.py", f"if __name__ == '__main__':\n    {before}\n    {body}")
    small.python("exp.py")
    assert "could not be observed" in small.unstale("trace", "y").stdout
    for name, old, new in [("lib.py", "+", "-"), ("x.txt", "1", "2")]:
        assert small.states() == {"exp": "fresh"}
        small.edit(name, old, new)
        assert small.states() == {"exp": "stale"}
        small.edit(name, new, old)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_can_record_values_and_runs(small, method):
    small.write(
        "exp.py",
        f"""
        import unstale
        import multiprocessing, lib
        def work(name):
            unstale.record("outer." + name, 1)
            with unstale.run(name):
                unstale.record(name, lib.used(1))
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.map(work, "ab")
        """,
    )
    small.python("exp.py")
    assert set(small.record("exp")["values"]) == {"outer.a", "outer.b"}
    assert small.record("a")["command"] == small.record("exp")["command"]
    assert_precise(small, ["a", "b", "exp"])


def test_a_fork_straight_after_a_read_gives_no_warning(small):
    small.write(
        "exp.py",
        """
        import unstale, os
        for n in range(200):
            open(f"data/{n}").close()
            os.wait() if os.fork() else os._exit(0)
        """,
    )
    for n in range(200):
        small.write(f"data/{n}", "1")
    assert small.python("-W", "always", "exp.py").stderr == ""


def test_nothing_is_left_in_the_temporary_folder(small):
    child = "import unstale, os, subprocess, sys\nsubprocess.run([sys.executable, '-c', ''])\n"
    small.python("-c", child + "os.kill(os.getpid(), 9)", code=-9)
    [abandoned] = leftovers(small)
    os.utime(f"{small.env['TMPDIR']}/{abandoned}", (0, 0))
    for ending in ["1 / 0", "raise KeyboardInterrupt", "os._exit(0)", "os.execv(sys.executable, ['python', '-c', ''])"]:
        small.python("-c", child + ending, code=None)
        assert leftovers(small) == []
    small.python("-c", child + "os.system('(sleep 0.3; python -c pass) &')")
    assert leftovers(small) == []


def test_journals_of_finished_children_do_not_pile_up(small):
    small.write(
        "exp.py",
        """
        import unstale, os, subprocess, sys
        for n in range(5):
            with unstale.run("a"):
                subprocess.run([sys.executable, "-c", "import lib; lib.used(1)"])
        print(sum("journal" in name for name in os.listdir(os.environ["UNSTALE_SESSION"].split("|")[0])))
        """,
    )
    assert small.python("exp.py").stdout == "0\n"
    assert_precise(small, "a")


@pytest.mark.parametrize("core", ["sysmon", "ctrace"])
def test_coverage_measures_the_same(small, core):
    small.write("exp.py", "import lib\nlib.used(1)")
    measure = ["python", "-m", "coverage", "run", "exp.py"]
    reports = []
    for wrapper in ([], ["unstale", "run", "exp", "--"]):
        small.run(*wrapper, *measure, env={"COVERAGE_CORE": core})
        reports.append(small.python("-m", "coverage", "report", "--show-missing").stdout)
    assert reports[0] == reports[1] and "lib.py" in reports[0]
    assert_precise(small, ["exp"])


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_debugger_steps_the_same(small, pythons, version):
    small.interpreter = pythons[version]
    small.write("exp.py", "import lib\nbreakpoint()\ny = lib.used(1)\nprint(y)")
    commands = "break lib.used\ncontinue\nnext\nwhere\ncontinue\n"
    plain = small.python("exp.py", input=commands).stdout
    assert small.unstale("run", "exp", "--", "python", "exp.py", input=commands).stdout == plain
    assert "used()" in plain
    small.edit("lib.py", "+", "-")
    assert small.states() == {"exp": "stale"}


def test_errors_look_the_same(small):
    small.write(
        "exp.py",
        """
        import os, pickle, sys
        class Odd:
            def __fspath__(self): raise ValueError("no")
        def deep(): return os.path.exists("x") or deep()
        for call in (
            lambda: open(Odd()), lambda: open("a\\0"), lambda: os.stat(1.5), lambda: os.listdir(99), lambda: os.stat(),
            lambda: os.environ["NOT_SET"], lambda: os.environ[1], lambda: os.readlink("x.txt"), lambda: os._exit("a"),
            lambda: os.chmod(Odd(), 0), lambda: os.symlink("a", "x.txt"), deep,
        ):
            try:
                call()
            except Exception as error:
                print(repr(error)[:45])
        """,
    )
    assert small.unstale("run", "exp", "--", "python", "exp.py").stdout == small.python("exp.py").stdout


@pytest.mark.slow
@pytest.mark.parametrize("options", ["'fork'", "'spawn', persistent_workers=True"])
def test_data_loader_workers_are_followed(small, options):
    small.write(
        "exp.py",
        f"""
        import unstale
        import torch, lib
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, n): return lib.used(n)
        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(Rows(), 2, num_workers=2, multiprocessing_context={options})
            for name in "ab":
                with unstale.run(name):
                    total = unstale.record(name, sum(batch.sum() for batch in loader))
                assert repr(unstale.value(name)) == repr(total)
        """,
    )
    small.python("exp.py")
    assert small.inputs("b") == {"x.txt"}
    assert_precise(small, "ab")


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite",
    [
        "joblib.test.test_memory joblib.test.test_hashing",
        "sklearn.neighbors.tests.test_kd_tree sklearn.cluster.tests.test_bisect_k_means sklearn.tests.test_base",
        "h5py.tests.test_file h5py.tests.test_dataset",
    ],
    ids=["joblib", "scikit-learn", "h5py"],
)
def test_a_librarys_own_tests_end_the_same(project, suite):
    command = ["python", "-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", "--pyargs", *suite.split()]
    outcomes = [
        re.findall(r"(?m)^(?:PASSED|FAILED|ERROR|XFAIL|XPASS) \S+", project.run(*wrapper, *command, code=None).stdout)
        for wrapper in ([], ["unstale", "run", "suite", "--"])
    ]
    assert outcomes[0] == outcomes[1] and sum(line.startswith("PASSED") for line in outcomes[0]) > 50
