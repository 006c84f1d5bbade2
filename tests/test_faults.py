"""Kills, full disks, damage and contention: nothing is lost, hung or wrongly fresh."""

import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

EXP = "import unstale, lib\nunstale.record('y', [lib.used(), open('x.txt').read()])\n"


@pytest.fixture
def small(project, tmp_path):
    project.write("lib.py", "def used(): return 0\n")
    project.write("x.txt", "1")
    project.write("exp.py", EXP)
    project.env["TMPDIR"] = str(tmp_path)
    return project


def run_for(project, command, seconds):
    """Kills the command and its children after this long. Returns how long it ran."""
    started = time.monotonic()
    program, env = project.interpreter.parent / command[0], {"PATH": str(project.interpreter.parent), **project.env}
    child = subprocess.Popen([program, *command[1:]], cwd=project.root, env=env, process_group=0)
    while child.poll() is None and time.monotonic() - started < seconds:
        time.sleep(0.0001)
    if child.returncode is None:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return time.monotonic() - started


@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("command", ["python exp.py", "unstale run exp -- python exp.py"])
def test_a_kill_while_recording_leaves_the_old_record_or_the_new(small, command, kills):
    chance, usual = random.Random(1), min(run_for(small, command.split(), 60) for _ in range(3))
    for n in range(1, kills + 1):
        small.write("lib.py", f"def used(): return {n}\n")
        run_for(small, command.split(), usual * chance.uniform(0.5, 1.3))
        is_new = small.record("exp")["values"]["y"]["value"][0] == n
        small.unstale("check", code=0 if is_new else 1)
    small.bash(f"{command}; unstale check --strict")
    assert os.listdir(small.root / ".unstale/runs") == ["exp.json"]


@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_a_kill_while_accepting_loses_no_acceptance(small, kills):
    small.write("kept.py", "import unstale\nunstale.record('k', 1)\n")
    small.bash("python exp.py; python kept.py; echo 'print()' >> kept.py; echo 0 > x.txt; unstale accept kept --why ok")
    chance, usual = random.Random(1), run_for(small, "unstale accept exp --why first".split(), 60)
    for n in range(1, kills + 1):
        small.write("lib.py", f"def used(): return {n}\n")
        run_for(small, f"unstale accept exp --why edit-{n}.".split(), usual * chance.uniform(0, 1.3))
        is_new = f"edit-{n}." in small.read(".unstale/accepted.toml")
        assert small.states() == {"kept": "accepted", "exp": "accepted" if is_new else "stale"}


def in_own_mounts(project, script):
    """Linux lets any user mount in a namespace of their own."""
    return project.run("unshare", "--map-root-user", "--mount", "bash", "-euc", script)


READ_ONLY = "mount --bind .unstale .unstale; mount -o remount,ro,bind .unstale"
FULL = """cp -r .unstale ../copy; mount -t tmpfs -o size=256k none .unstale; cp -r ../copy/. .unstale
    cat /dev/zero > .unstale/filler 2> /dev/null || true"""


@pytest.mark.parametrize("fault", [READ_ONLY, FULL], ids=["read-only", "full"])
def test_a_store_that_cannot_be_written_is_reported_and_the_results_are_printed(small, fault):
    small.python("exp.py")
    small.write("lib.py", "def used(): return 12345\n")
    done = in_own_mounts(
        small,
        f"""{fault}
        cp .unstale/runs/exp.json ../before
        for command in 'python exp.py' 'unstale run exp -- python exp.py' 'unstale accept exp --why x' 'unstale check'
        do $command > /dev/null && echo 0 || echo $?; done
        cmp .unstale/runs/exp.json ../before; ls -A .unstale/runs""",
    )
    assert done.stdout.split() == ["0", "2", "2", "1", "exp.json"]
    assert done.stderr.count("NOT recorded") == done.stderr.count("y = [12345") == 2


@pytest.mark.parametrize("room", ["4k", "64k"])
def test_a_full_temporary_folder_widens_the_run(small, room):
    small.write("lib.py", "#" * 100_000 + "\ndef used(): return 0\n")
    small.write("exp.py", "import unstale, os\nunstale.record('y', os.system('python -c \"import lib; lib.used()\"'))")
    in_own_mounts(small, f"mkdir ../t; mount -t tmpfs -o size={room} none ../t; TMPDIR=$PWD/../t python exp.py")
    assert small.record("exp")["values"]["y"]["value"] == 0
    small.edit("lib.py", "return 0", "return 1")
    assert small.states() == {"exp": "stale"}


def test_a_verdict_is_the_same_with_a_warm_a_damaged_and_no_cache(small):
    small.write("lib.py", "K = 1\nJ = 1\ndef used(): return K\ndef unused(): return 0\nclass A: n = 1\n")
    small.python("exp.py")
    chance, cache = random.Random(2), small.root / ".unstale/cache"
    time.sleep(2)  # The stat cache distrusts younger files.
    edits = [("lib.py", "J = 1"), ("lib.py", "return 0"), ("lib.py", "n = 1"), ("lib.py", "K = 1"), ("x.txt", "1")]
    states = []
    for name, old in [("unstale.toml", ""), *edits]:
        small.status()
        times = os.stat(small.root / name)
        small.edit(name, old, old and old[:-1] + "7")
        os.utime(small.root / name, ns=(times.st_atime_ns, times.st_mtime_ns))
        warm = small.status()
        for damage in (
            lambda b: b[: len(b) // 2],
            lambda b: chance.randbytes(len(b)),
            lambda b: b[:-9] + b"?" + b[-8:],
        ):
            for path in sorted(path for path in cache.rglob("*") if path.is_file()):
                path.write_bytes(damage(path.read_bytes()))
            assert small.status() == warm
        shutil.rmtree(cache)
        assert small.status() == warm
        states.append(warm["runs"][0]["state"])
    assert states == ["fresh", "cosmetic", "cosmetic", "cosmetic", "stale", "stale"]


def test_sixteen_processes_record_accept_and_check_at_once(small):
    small.write("sweep.py", "import unstale, sys\nunstale.record('s' + sys.argv[1], 1)")

    def work(n):
        small.bash(f"""
            echo 1 > in{n}; unstale run r{n} --input in{n} -- python sweep.py r{n}
            python sweep.py {n}; python exp.py
            echo 2 > in{n}; unstale accept r{n} --why {n}; unstale check r{n} exp
        """)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert sorted(small.states().values()) == ["accepted"] * 16 + ["fresh"] * 17


def test_forty_diamond_layers(small):
    small.write(
        "layers.py",
        """
        import unstale
        for layer in range(40):
            for side in "ab":
                with unstale.run(f"{side}{layer}"):
                    above = [f"a{layer - 1}", f"b{layer - 1}"] if layer else ["y"]
                    unstale.record(f"{side}{layer}", len([unstale.value(key) for key in above]))
        """,
    )
    small.bash("python exp.py; python layers.py; unstale check; echo 2 > x.txt")
    assert sorted(small.states().values()) == ["stale"] + ["upstream-stale"] * 80
    small.unstale("check", "a39", code=1)
    small.unstale("trace", "a39")


def test_a_cycle_is_named(project):
    project.bash("echo 1 > a; unstale run ping -- cp a b; unstale run pong -- cp b a")
    assert "cycle: ping, pong" in project.unstale("status").stdout
    project.write("a", "2")
    project.unstale("check", "pong", code=1)


@pytest.mark.parametrize(
    "excess",
    [
        "#" * (65 << 20),
        "X = [" + "-1, " * 70_000 + "]",
        "if 0: pass\n" + "elif 0: pass\n" * 900,
        "X = " + "1+" * 900 + "1",
    ],
    ids=["oversize", "long-list", "long-elif", "long-sum"],
)
def test_extreme_source_is_recorded_and_a_change_is_seen(small, excess):
    small.write("lib.py", f"def used(): return 0\n{excess}\n".encode())
    in_small_thread = "import threading\nthreading.stack_size(1 << 18)\n"
    work = "def work():\n    with unstale.run('exp'): lib.used()\nthreading.Thread(target=work).start()"
    small.write("exp.py", f"import unstale, lib\n{in_small_thread}{work}")
    assert small.python("exp.py").stderr == ""
    assert ("could not be analysed" in str(small.record("exp")["code"].get("whole_run"))) == excess.startswith("#")
    assert small.states() == {"exp": "fresh"}
    small.write("lib.py", f"def used(): return 1\n{excess}\n".encode())
    assert small.states() == {"exp": "stale"}


def test_source_that_is_too_deep_widens_the_record(small):
    small.write("deep.py", "X = " + "1+" * 100_000 + "1")
    small.write(
        "exp.py", "import unstale\nunstale.record('y', 1)\ntry: import deep\nexcept (RecursionError, MemoryError): pass"
    )
    small.python("exp.py")
    assert small.states() == {"exp": "fresh"}
    small.write("deep.py", "X = 1")
    assert small.states() == {"exp": "stale"}
