"""`unstale rerun`."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

STEP = """
import unstale
import lib
{mark}
result = lib.{name}({source})
with open("{name}.txt", "w") as file:
    file.write(str(result))
unstale.record("{name}.y", result)
"""


@pytest.fixture
def chain(project):
    """`first` feeds `second`, which feeds `last`; `apart` stands alone."""
    sources = {"first": None, "second": "first", "last": "second", "apart": None}
    project.write("unstale.toml", "[files]\nexclude = ['started.log']\n")
    project.write("lib.py", "".join(f"def {name}(x):\n    return x + {n}\n" for n, name in enumerate(sources, 1)))
    for name, source in sources.items():
        source = f"int(open('{source}.txt').read())" if source else 0
        project.write(f"{name}.py", STEP.format(name=name, source=source, mark=mark(name)))
        project.python(f"{name}.py")
    started(project)
    return project


def mark(name):
    return f"print({name!r}, file=open('started.log', 'a'), flush=True)"


def started(project):
    """The scripts that have started since the last call."""
    names = project.read("started.log").split()
    project.write("started.log", "")
    return names


def snapshot(project):
    files = (path for path in project.root.rglob("*") if path.is_file() and path.name != "started.log")
    kept = (path for path in files if not {"cache", "__pycache__"} & set(path.parts))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in kept}


def test_redoes_in_order_and_lists_what_moved(chain):
    chain.edit("lib.py", "x + 1", "x + 10")
    printed = chain.unstale("rerun", "--yes").stdout
    assert started(chain) == ["first", "second", "last"]
    assert "first.y: 1 -> 10" in printed and "last.y: 6 -> 15" in printed
    chain.unstale("check")
    assert chain.unstale("rerun").stdout == "nothing to rerun\n"


def test_skips_a_run_whose_inputs_came_out_the_same(chain):
    chain.edit("lib.py", "x + 1", "1 + x")
    report = json.loads(chain.unstale("rerun", "--yes", "--json").stdout)
    assert started(chain) == ["first"]
    assert [job["outcome"] for job in report["jobs"]] == ["ran", "skipped", "skipped"]
    assert (report["reproduced"], report["moved"]) == (["first"], [])
    chain.unstale("check")


def test_a_named_run_brings_only_what_it_needs(chain):
    chain.edit("lib.py", "x + ", "x + 1")
    chain.unstale("rerun", "second", "--yes")
    assert started(chain) == ["first", "second"]


def test_missing_files_between_runs_are_made_again(chain):
    for name in ["first.txt", "second.txt", "apart.txt"]:
        (chain.root / name).unlink()
    chain.edit("lib.py", "x + 3", "x + 30")
    chain.unstale("rerun", "--yes")
    assert started(chain) == ["first", "second", "last"]


def test_shows_the_commands_and_asks_first(chain):
    chain.edit("lib.py", "x + 4", "x + 40")
    assert "python apart.py" in chain.unstale("rerun", "--dry-run").stdout
    for answer in ["", "n\n"]:
        assert "python apart.py" in chain.unstale("rerun", input=answer, code=2).stderr
    assert started(chain) == []
    chain.unstale("rerun", input="y\n")
    assert started(chain) == ["apart"]


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_a_failure_stops_only_its_dependants_and_keeps_the_record(chain, jobs):
    record = chain.read(".unstale/runs/first.json")
    chain.edit("lib.py", "x + 1", "1 // x")
    chain.edit("lib.py", "x + 4", "x + 40")
    done = chain.unstale("rerun", "--yes", "-j", jobs, code=1)
    assert sorted(started(chain)) == ["apart", "first"]
    assert "ZeroDivisionError" in done.stderr and "failed: first (exit code 1" in done.stdout
    assert chain.read(".unstale/runs/first.json") == record
    assert chain.states()["apart"] == "fresh"


def test_a_script_starts_once_for_all_its_runs(project):
    loop = "for n in range(5):\n    with unstale.run(f'r{n}'):\n        unstale.record(f'r{n}.y', n + 1)\n"
    project.write("sweep.py", f"import unstale\n{mark('sweep')}\n{loop}")
    project.python("sweep.py")
    project.edit("sweep.py", "n + 1", "n + 2")
    started(project)
    project.unstale("rerun", "--yes", "-j4")
    assert started(project) == ["sweep"]
    project.edit("sweep.py", "range(5)", "range(4)")
    assert "r4: still stale" in project.unstale("rerun", "--yes", code=1).stdout


def test_uses_the_recorded_folder_and_variables(project):
    script = "import os, unstale\nn = os.environ['N']\nwith unstale.run('r' + n):\n    unstale.record(n, {})\n"
    project.write("sub/exp.py", script.format("os.getenv('UNSET')"))
    for n in "12":
        project.python("exp.py", cwd="sub", env={"N": n})
    project.write("sub/exp.py", script.format("[os.getenv('UNSET'), os.path.basename(os.getcwd())]"))
    printed = project.unstale("rerun", "--yes", env={"N": "3", "UNSET": "x"}).stdout
    assert all(f'{n}: None -> [None, "sub"]' in printed for n in "12")


def test_commands_run_side_by_side(project):
    meet = "touch {0}.here; for _ in $(seq 200); do [ -e {1}.here ] && exit; sleep 0.05; done; exit 1"
    project.write("unstale.toml", "[files]\nexclude = ['*.here']\n")
    project.bash("touch a.here b.here")
    for name, other in ["ab", "ba"]:
        project.unstale("run", name, "--", "sh", "-c", meet.format(name, other))
    project.bash("rm a.here b.here; unstale rerun --force --yes -j2")


def test_a_missing_secret_is_asked_for_by_name(project):
    project.write("exp.py", "import sys, unstale\nunstale.record('y', len(sys.argv[2]))\n")
    project.python("exp.py", "--api-key", "sesame")
    project.edit("exp.py", "len(", "2 * len(")
    assert "set API_KEY" in project.unstale("rerun", "--yes", code=2).stderr
    done = project.unstale("rerun", "--yes", env={"API_KEY": "sesame"})
    assert "y: 6 -> 12" in done.stdout and "sesame" not in done.stdout + done.stderr


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state != "" and not state.startswith("Z")


def test_an_interrupt_leaves_no_children(project):
    project.write("job.sh", "true\n")
    project.unstale("run", "job", "--dep", "job.sh", "--", "sh", "job.sh")
    record = project.read(".unstale/runs/job.json")
    project.write("job.sh", "(trap '' INT TERM; exec sleep 60) &\necho $$ $! > pids.tmp; mv pids.tmp pids; wait\n")
    program = os.path.join(os.path.dirname(sys.executable), "unstale")
    rerun = subprocess.Popen([program, "rerun", "--yes"], cwd=project.root, stdout=subprocess.PIPE, text=True)
    while not (project.root / "pids").exists():
        assert rerun.poll() is None
        time.sleep(0.01)
    rerun.send_signal(signal.SIGINT)
    assert "interrupted: job" in rerun.communicate()[0] and rerun.returncode == 130
    assert not any(map(is_alive, project.read("pids").split()))
    assert project.read(".unstale/runs/job.json") == record


def test_verify_says_what_reproduces_and_changes_nothing(chain):
    chain.edit("lib.py", "x + 4", "__import__('time').time_ns()")
    assert "nothing to verify" in chain.unstale("rerun", "--verify", "apart", "--yes", code=2).stderr
    chain.python("apart.py")
    (chain.root / "last.txt").unlink()
    before = snapshot(chain)
    assert "reproduced exactly: second, last" in chain.unstale("rerun", "--verify", "last", "second", "-y").stdout
    printed = chain.unstale("rerun", "--verify", "apart", "--yes", code=1).stdout
    assert "did not reproduce" in printed and "apart.y" in printed and "apart.txt" in printed
    assert snapshot(chain) == before


def test_verify_is_not_fooled_by_a_script_that_skips_fresh_work(project):
    project.write(
        "exp.py", "import unstale\nif not unstale.fresh('a'):\n  with unstale.run('a'): unstale.record('y', 1)\n"
    )
    project.python("exp.py")
    assert "reproduced exactly: a" in project.unstale("rerun", "--verify", "--yes").stdout


def test_an_interpreter_that_is_gone_gives_way_to_the_one_on_path(project, tmp_path):
    (tmp_path / "env").symlink_to(sys.prefix)
    project.write("exp.py", "import unstale\nunstale.record('y', 1)\n")
    project.run(tmp_path / "env/bin/python", "exp.py")
    (tmp_path / "env").unlink()
    project.edit("exp.py", "1", "2")
    assert "y: 1 -> 2" in project.unstale("rerun", "--yes").stdout


def test_redirections_are_repeated_unless_a_whole_script_shares_them(project):
    project.write("in put.txt", "1")
    project.write("a.py", "import sys, unstale\nprint(unstale.record('y', sys.stdin.read()))\n")
    project.write("b.py", "import unstale\nprint(unstale.record('z', 1))\n")
    project.bash("python a.py < 'in put.txt' > a.txt; bash -c 'python b.py; echo more' > all.txt; true")
    project.write("in put.txt", "2")
    project.edit("b.py", "1", "2")
    assert "a.py < 'in put.txt' > a.txt" in project.unstale("status").stdout
    project.unstale("rerun", "--yes")
    assert (project.read("a.txt"), project.read("all.txt")) == ("2\n", "1\nmore\n")
    assert project.states() == {"a": "fresh", "b": "fresh"}
