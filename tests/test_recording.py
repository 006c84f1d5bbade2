"""The Python API and `unstale run`: names, fallbacks, failures, values, states and bad input."""

import shutil

import pytest
from conftest import VERSIONS

LIB = "def used(): return 1\ndef unused(): return 2\n"
EXP = "import unstale\nimport lib\nunstale.record('y', lib.used())\n"
PORTABLE = {"UNSTALE_PORTABLE": "1"}
both_paths = pytest.mark.parametrize("env", [{}, PORTABLE], ids=["native", "portable"])


@pytest.fixture
def small(project):
    project.write("lib.py", LIB)
    project.write("exp.py", EXP)
    return project


def state_after_editing_unused(project):
    assert project.states() == {"exp": "fresh"}
    project.edit("lib.py", "return 2", "return 3")
    return project.states()["exp"]


@both_paths
@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_follows_code_files_and_children(small, pythons, version, env):
    small.interpreter = pythons[version]
    small.write("data/x.txt", "1")
    small.write("v1/z.txt", "1")
    (small.root / "latest").symlink_to("v1")
    small.write(
        "exp.py",
        """
        import unstale
        import multiprocessing, os, pathlib, sys
        import lib
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                unstale.record("y", pool.apply(lib.used))
            [path.read_text() for path in pathlib.Path("data").rglob("*.txt")]
            pathlib.Path("missing.txt").exists(), os.getenv("LR"), pathlib.Path("latest/z.txt").resolve().read_text()
            sys.exit(0)
        """,
    )
    assert small.python("-W", "error", "exp.py", env=env).stderr == ""
    record = small.record("exp")
    assert small.inputs("exp") == {"data/**/*.txt", "data/x.txt", "missing.txt", "latest/z.txt", "v1/z.txt"}
    assert record["command"]["env"] == {"LR": None}
    assert record["python"]["version"] == version
    assert record["code"].get("whole_run") == (["Python 3.11 has no sys.monitoring"] if version == "3.11" else None)
    assert state_after_editing_unused(small) == ("stale" if version == "3.11" else "cosmetic")
    small.edit("lib.py", "return 1", "return 4")
    assert small.states() == {"exp": "stale"}


TAKE_IDS = "import sys\nfor n in range(6): sys.monitoring.use_tool_id(n, 'other')\n"
OURS = "import sys\nm = sys.monitoring\nn = next(n for n in range(6) if m.get_tool(n) == 'unstale')\n"
FALLBACKS = {
    "switched-off": (EXP, {"UNSTALE_TRACE": "0"}, "", "UNSTALE_TRACE=0 is set"),
    "by-module": (EXP, {}, "freshness.granularity = 'module'", 'granularity = "module"'),
    "no-tool-id": (TAKE_IDS + EXP, {}, "", "no sys.monitoring tool id was free"),
    "id-freed": (EXP + OURS + "m.free_tool_id(n)", {}, "", "tool id was lost"),
    "events-cleared": (EXP + OURS + "m.set_events(n, 0)", {}, "", "tool id was lost"),
    "callback-taken": (EXP + OURS + "m.register_callback(n, m.events.PY_START, None)", {}, "", "tool id was lost"),
    "imported-first": ("import lib\n" + EXP, {}, "", "imported before unstale"),
    "unobserved-child": (
        EXP + "import subprocess, sys\nsubprocess.run([sys.executable, '-S', '-c', 'import lib'])",
        {},
        "",
        "child process could not be observed",
    ),
}


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("fallback", FALLBACKS)
def test_a_fallback_widens_the_run_and_says_why(small, pythons, version, fallback):
    script, env, config, why = FALLBACKS[fallback]
    small.interpreter = pythons[version]
    small.write("exp.py", script)
    small.write("unstale.toml", config)
    small.python("exp.py", env=env)
    assert why in small.unstale("trace", "y").stdout
    assert state_after_editing_unused(small) == "stale"


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("def f(): return 1\nx = f()\nimport unstale\nunstale.record('y', x)", "before it imported unstale"),
        ("def f():\n    import unstale\n    unstale.record('y', 1)\nf()", "inside a function"),
        (
            "import unstale\nexec(compile('def g(): return 1', __file__, 'exec'))\nunstale.record('y', g())",
            "not in its source",
        ),
    ],
)
def test_a_script_that_cannot_be_followed_counts_whole(project, body, why):
    project.write("exp.py", body + "\ndef unused(): return 2\n")
    project.python("exp.py")
    assert why in project.record("exp")["code"]["whole_files"]["exp.py"]
    project.edit("exp.py", "return 2", "return 3")
    assert project.states() == {"exp": "stale"}


FAILURES = [
    "1 / 0",
    "sys.exit(3)",
    "sys.exit('no')",
    "raise SystemExit(1)",
    "exit(1)",
    "os._exit(1)",
    "raise KeyboardInterrupt",
    "os.kill(os.getpid(), signal.SIGTERM)",
    "os.kill(os.getpid(), signal.SIGKILL)",
    "argparse.ArgumentParser().error('no')",
    "ctypes.CDLL(None).exit(1)",
    "os.execvp('false', ['false'])",
]


@pytest.mark.parametrize("how", ["native", "portable", "portable-untraced", "block", "wrapped"])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_run_replaces_nothing_and_is_never_fresh(project, failure, how):
    body = f"unstale.record('y', open('x.txt').read()) and exec({failure!r})"
    opening = "with unstale.run('exp'): " if how == "block" else ""
    project.write("exp.py", f"import unstale\nimport argparse, ctypes, os, signal, sys\n{opening}{body}\n")
    env = (PORTABLE if "portable" in how else {}) | ({"UNSTALE_TRACE": "0"} if "untraced" in how else {})
    command = [*(["unstale", "run", "exp", "--"] if how == "wrapped" else []), "python", "exp.py"]
    project.write("x.txt", "fail")
    assert project.run(*command, env=env, code=None).returncode != 0
    assert project.states() in ({}, {"exp": "incomplete"})
    project.write("x.txt", "")
    project.run(*command, env=env)
    complete = project.record("exp")
    project.write("x.txt", "fail")
    project.run(*command, env=env, code=None)
    assert project.record("exp") == complete
    assert project.states() == {"exp": "stale"}


@pytest.mark.parametrize("env", [{}, PORTABLE, PORTABLE | {"UNSTALE_TRACE": "0"}])
@pytest.mark.parametrize("ending", ["sys.exit()", "sys.exit(0)", "try: sys.exit(1)\nexcept SystemExit: pass"])
def test_a_clean_exit_is_complete(small, ending, env):
    small.write("exp.py", f"{EXP}import sys\n{ending}")
    small.python("exp.py", env=env)
    assert small.states() == {"exp": "fresh"}


def test_a_process_that_records_nothing_writes_nothing(small):
    small.write("exp.py", "import unstale, lib\nopen('lib.py').read(), lib.used()")
    small.python("exp.py")
    assert not (small.root / ".unstale").exists()


def test_the_project_is_found_in_order(project, tmp_path):
    script = "import unstale\nunstale.record('y', 1)"
    inside, outside = project.write("experiments/train.py", script), project.write("../loose/train.py", script)
    other = project.write("../other/unstale.toml", "").parent
    repository = project.write("../repository/.git/HEAD", "").parent.parent
    project.write("../repository/deep/train.py", script)
    project.python(inside, cwd=other)
    project.python(outside, cwd=other)
    project.python("train.py", cwd=repository / "deep")
    project.python(inside, env={"UNSTALE_ROOT": str(outside.parent)})
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.glob("**/runs/*")) == [
        "loose/.unstale/runs/train.json",
        "other/.unstale/runs/train.json",
        "project/.unstale/runs/experiments.train.json",
        "repository/.unstale/runs/deep.train.json",
    ]


def test_a_sweep_keeps_each_setting(project):
    project.write("sweep.py", "import unstale, os, sys\nunstale.record(f'y{sys.argv[1]}{os.getenv(\"S\")}', 1)")
    for argument, env in [("1", {}), ("2", {}), ("1", {}), ("1", {"S": "7"}), ("x" * 99, {})]:
        assert project.python("sweep.py", argument, env=env).stderr == ""
    states = project.states()
    assert len(states) == 4 and {"sweep", "sweep-2", "sweep-1-S=7"} < set(states)


@pytest.mark.parametrize("clash", ["unstale.record('y', 1)", "open('out.txt', 'w').close()"])
def test_a_sweep_says_what_it_replaced(project, clash):
    project.write("sweep.py", f"import unstale, sys\nunstale.record(sys.argv[1], 1)\n{clash}")
    project.python("sweep.py", "1")
    assert "sweep.py 1)" in project.python("sweep.py", "2").stderr
    assert list(project.states()) == ["sweep"]


VALUES = """
import datetime, decimal, fractions, numpy as np, unstale
VALUES = [
    None, True, 1, 1.0, -0.0, 0.1 + 0.2, 5e-324, float("nan"), float("inf"), -float("inf"), 2**63, -10**40, 1 + 2j,
    "", 'é\\n"\\0', b"\\xff", [1, (2,)], (), {"b": 1, "a": {}}, {1: 2, (3,): 4}, {"$int": "1"},
    np.float32(0.1), np.float16("nan"), np.float64(1), np.int8(-3), np.uint64(2**64 - 1), np.bool_(True), np.str_("a"),
    np.complex64(1j), np.longdouble(1) / 3, np.datetime64("2020-01-02"), np.timedelta64(3, "ns"), np.eye(2, dtype="f4"),
    decimal.Decimal("1.10"), fractions.Fraction(1, 3), datetime.date(2020, 1, 2), unstale.Stat([1, 2, 4]),
    datetime.timedelta(0), datetime.timedelta(-1, 5, 7), datetime.timedelta(400, 86399, 999999),
]
HUGE = 7**9999
"""


@pytest.mark.parametrize("wrapper", [[], ["unstale", "run", "write", "--"]], ids=["implicit", "wrapped"])
def test_values_come_back_as_they_went_in(project, wrapper):
    project.write("values.py", VALUES)
    check = "for n, v in enumerate(VALUES): assert repr(unstale.value(f'v{n}')) == repr(v), v\n"
    check += "assert unstale.value('huge') == HUGE"
    record = "for n, v in enumerate(VALUES): assert unstale.record(f'v{n}', v) is v\nunstale.record('huge', HUGE)\n"
    project.write("write.py", f"from values import *\n{record}{check}")
    project.write("read.py", f"from values import *\n{check}")
    project.run(*wrapper, "python", "write.py")
    project.python("read.py")


def test_descriptions_parameters_and_nested_values_are_stored(project):
    project.write(
        "exp.py",
        """
        import unstale, argparse
        unstale.params(argparse.Namespace(lr=0.1), seed=1)
        unstale.record("acc", 0.5, desc="Accuracy", fmt=".1%", unit="%")
        unstale.record_all({"a": {"b": 1}}, prefix="m")
        """,
    )
    project.python("exp.py")
    record = project.record("exp")
    assert record["params"] == {"lr": 0.1, "seed": 1}
    assert record["values"] == {
        "acc": {"value": 0.5, "desc": "Accuracy", "fmt": ".1%", "unit": "%"},
        "m.a.b": {"value": 1},
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("record('y', object())", "TypeError: cannot record 'y'"),
        ("record('', 1)", "cannot be a key"),
        ("record('y', (a := [], a.append(a)))", "32 levels"),
        ("input('nowhere')", "FileNotFoundError"),
        ("input('lib.py', mode='size')", '"content" or "stat"'),
        ("value('other')", 'no run records "other"'),
    ],
)
def test_a_bad_call_says_what_is_wrong(small, call, message):
    small.python("exp.py")
    assert message in small.python("-c", f"import unstale; unstale.{call}", code=1).stderr


def test_fresh_skips_only_what_would_give_the_same(small):
    small.write("x.txt", "1")
    small.write(
        "exp.py",
        """
        import unstale, os, lib
        config = {"lr": open("lr.txt").read()}
        if not unstale.fresh("slow", params=config):
            with unstale.run("slow", params=config):
                print("ran", lib.used(), os.getenv("SEED"), open("x.txt").read())
                open("model.bin", "w").close()
        """,
    )
    small.write("lr.txt", "1")

    def ran(**env):
        return "ran" in small.python("exp.py", env=env).stdout

    assert (ran(), ran(), ran(OTHER="1"), ran(SEED="1"), ran(SEED="1"), ran()) == (1, 0, 0, 1, 0, 1)
    for name, old, new, again in [("lib.py", "2", "3", 0), ("lib.py", "1", "5", 1), ("x.txt", "1", "2", 1)]:
        small.edit(name, old, new)
        assert (ran(), ran()) == (again, 0)
    (small.root / "model.bin").unlink()
    assert (ran(), ran()) == (1, 0)
    ask = "import unstale; print(unstale.fresh('slow', {'lr': '1'}), unstale.fresh('slow'), unstale.fresh('none'))"
    assert small.python("-c", ask).stdout == "True False False\n"


@pytest.mark.parametrize(
    "command",
    [
        "python plain.py",
        "python -m plain",
        "python -uB plain.py",
        "./plain.py",
        "env A=1 python plain.py",
        "bash job.sh",
        "python -c 'import plain'",
        "python app",
    ],
)
def test_run_follows_unmodified_python(small, command):
    small.write("plain.py", "#!/usr/bin/env python\nimport lib\nprint(lib.used(), open('x.txt').read())").chmod(0o755)
    small.write("app/__main__.py", "import sys\nsys.path.append('.')\nimport plain")
    small.write("job.sh", "python plain.py")
    small.write("x.txt", "a")
    done = small.bash(f"unstale run exp -- {command}")
    assert (done.stdout, done.stderr) == ("1 a\n", "")
    assert state_after_editing_unused(small) == "cosmetic"
    for name, old, new in [("x.txt", "a", "b"), ("lib.py", "return 1", "return 4")]:
        small.edit(name, old, new)
        assert small.states() == {"exp": "stale"}
        small.edit(name, new, old)


def test_run_takes_values_and_declarations_from_other_programs(project):
    for name in ("dep", "in", "sum.awk"):
        project.write(name, "")
    project.write("job.sh", 'awk -f sum.awk; echo 1 > out; echo \'{"a": {"b": 2}}\' > "$UNSTALE_VALUES"')
    project.bash("unstale run job --dep dep --input in --out out -- sh job.sh")
    record = project.record("job")
    assert record["values"] == {"a.b": {"value": 2}} and "python" not in record
    assert project.inputs("job") == {"dep", "in", "job.sh", "sum.awk"}
    project.write("out", "2")
    assert project.states() == {"job": "tampered"}


def test_run_passes_on_input_exit_codes_and_signals(project):
    assert project.unstale("run", "a", "--", "sh", "-c", "cat; exit 7", input="text", code=7).stdout == "text"
    assert "cannot start nothing" in project.unstale("run", "b", "--", "nothing", code=2).stderr
    assert "must exist" in project.unstale("run", "b", "--input", "x", "--", "true", code=2).stderr
    project.unstale("run", "c", "--", "sh", "-c", 'echo { > "$UNSTALE_VALUES"', code=2)
    project.bash("unstale run d -- sh -c 'kill -TERM $PPID; exec sleep 60'", code=143)
    assert project.states() == dict.fromkeys("acd", "incomplete")


def test_the_nine_states_and_their_severities(project):
    project.write("site/dep/__init__.py", "")
    project.write("site/dep-1.dist-info/RECORD", "dep/__init__.py,,\n")
    project.write("site/dep-1.dist-info/METADATA", "Name: dep\nVersion: 1\n")
    runs = {
        "fresh": ("", "ok"),
        "cosmetic": ("", "info"),
        "accepted": ("", "info"),
        "stale": ("", "error"),
        "upstream-stale": ("unstale.value('stale')", "error"),
        "tampered": ("open(unstale.artifact('out'), 'w').close()", "error"),
        "incomplete": ("1 / 0", "error"),
        "env-drift": ("import sys; sys.path.append('site'); import dep", "warning"),
        "absent": ("unstale.input('in')", "warning"),
    }
    project.write("in", "")
    for name, (body, _) in runs.items():
        project.write(f"{name}.py", f"import unstale\nunstale.record({name!r}, 1)\n{body}")
        project.python(f"{name}.py", code=None)
    project.bash("""
        echo '# note' >> cosmetic.py; sed -i.old 's/, 1/, 2/' stale.py accepted.py; echo x > out; rm in
        sed -i.old 's/1/2/' site/dep-1.dist-info/METADATA; unstale accept accepted --why reviewed
    """)
    found = {run["run"]: (run["state"], run["severity"]) for run in project.status()["runs"]}
    assert found == {name: (name, severity) for name, (_, severity) in runs.items()}
    for name, (_, severity) in runs.items():
        project.unstale("check", name, code=int(severity == "error"))
        project.unstale("check", "--strict", name, code=int(severity in ("error", "warning")))
    project.write("unstale.toml", "[severity]\ntampered = 'warning'\nenv-drift = 'error'")
    project.unstale("check", "tampered")
    project.unstale("check", "env-drift", code=1)


def test_another_python_version_is_drift(small, pythons):
    small.run(pythons["3.12"], "exp.py")
    small.interpreter = pythons["3.14"]
    assert "Python was 3.12 and is now 3.14" in small.unstale("status").stdout


def test_declared_inputs_by_content_and_by_stat(project):
    project.write("data/x", "1")
    project.write(
        "exp.py",
        """
        import unstale
        for mode in ("content", "stat"):
            for path in ("data", "data/x"):
                with unstale.run(f"{mode} {path}"):
                    unstale.input(path, mode=mode)
        """,
    )
    project.python("exp.py")

    def stale():
        return {run for run, state in project.states().items() if state != "fresh"}

    assert stale() == set()
    project.write("data/y", "1")
    assert stale() == {"content data", "stat data"}
    project.bash("rm data/y; touch -t 200001010000 data/x")
    assert stale() == {"stat data", "stat data/x"}


def test_source_that_does_not_parse_is_stale_with_its_line(small):
    small.python("exp.py")
    small.write("lib.py", LIB + "def (")
    assert "lib.py:3 does not parse" in small.unstale("check", code=1).stdout


def test_a_bad_config_loses_no_result(small):
    small.write("unstale.toml", "[file]\nexclude = []")
    assert 'did you mean "files"' in small.python("exp.py").stderr
    assert small.record("exp")["values"] == {"y": {"value": 1}}


@pytest.mark.parametrize("damage", ["cut", "too-new"])
def test_recording_keeps_a_record_that_it_cannot_read(small, damage):
    small.python("exp.py")
    text = small.read(".unstale/runs/exp.json")
    text = text[:60] if damage == "cut" else text.replace('"format": 1', '"format": 99')
    small.write(".unstale/runs/exp.json", text)
    assert "unstale: " in small.python("exp.py").stderr
    assert text in [path.read_text() for path in small.root.glob(".unstale/**/*.json")]


SECRET = "hunter2Xq81ZzkT0aaP3"


@pytest.mark.parametrize("wrapper", [[], ["unstale", "run", "exp", "--"]], ids=["implicit", "wrapped"])
def test_secrets_never_reach_the_store(project, wrapper):
    project.write(".env", f"KEY={SECRET}")
    project.write(
        "exp.py",
        """
        import unstale, os, subprocess, sys
        token, url = os.environ["API_TOKEN"], os.environ["DATABASE_URL"]
        unstale.params(password=token, db={"url": url}, lr=os.environ["LR"])
        os.path.exists(url), os.path.exists(token), open(".env").read()
        subprocess.run(["true", "--password", token, url, token + ".txt"])
        subprocess.run([sys.executable, "-S", "-c", "", "--token", token])
        unstale.record(sys.argv[1], 1)
        """,
    )
    url = f"postgresql://ann:{SECRET}@db.invalid/x"
    for key in "ab":
        arguments = [key, "--token", SECRET, f"--api-key={SECRET}", url]
        project.run(*wrapper, "python", "exp.py", *arguments, env={"API_TOKEN": SECRET, "DATABASE_URL": url, "LR": "3"})
    stored = [path for path in project.root.glob(".unstale/**/*") if path.is_file()]
    assert [path for path in stored if SECRET.encode() in path.read_bytes() or SECRET in path.name] == []
    assert project.record("exp")["command"]["env"]["LR"] == "3"


def test_the_printed_command_repeats_the_run(project):
    project.write(
        "sub/exp.py",
        """
        import os
        early = os.environ.get("EARLY")
        import unstale, sys
        dict(os.environ)
        unstale.record("y", [early, os.getenv("LR"), os.path.expandvars("$DATA"), "FAST" in os.environ, sys.argv[1:]])
        """,
    )
    env = {"EARLY": "e", "LR": "a b'c", "DATA": "$x", "FAST": "", "UNREAD": "1"}
    project.python("exp.py", "two words", cwd="sub", env=env)
    before = project.record("sub.exp")
    assert set(before["command"]["env"]) == set(env) - {"UNREAD"}
    project.edit("sub/exp.py", "dict(os.environ)", "print(dict(os.environ))")
    line = next(line for line in project.unstale("status").stdout.splitlines() if "cd sub" in line)
    project.bash(line[line.index("(cd") :])
    assert project.record("sub.exp")["values"] == before["values"] and project.states() == {"sub.exp": "fresh"}


def test_an_identical_execution_leaves_the_record_untouched(small):
    small.python("exp.py")
    before = small.read(".unstale/runs/exp.json")
    small.python("exp.py")
    assert small.read(".unstale/runs/exp.json") == before


def test_a_copy_elsewhere_is_fresh(small, tmp_path):
    small.write("exp.py", EXP + "import pathlib\n(pathlib.Path(__file__).parent / 'x.txt').read_text()")
    small.write("x.txt", "1")
    small.python("exp.py")
    assert str(tmp_path) not in small.read(".unstale/runs/exp.json")
    small.root = shutil.move(small.root, tmp_path / "moved")
    assert small.states() == {"exp": "fresh"}


def test_runs_in_threads_keep_their_own_values(project):
    project.write(
        "exp.py",
        """
        import unstale, threading
        together = threading.Barrier(4)
        def work(name):
            with unstale.run(name):
                together.wait()
                unstale.record(name, 1)
                together.wait()
        for name in "abcd":
            threading.Thread(target=work, args=[name]).start()
        """,
    )
    project.python("exp.py")
    assert [list(project.record(name)["values"]) for name in "abcd"] == [[name] for name in "abcd"]


def test_pandas_missing_values_and_durations(project):
    values = "dict(nat=pd.NaT, na=pd.NA, held=pd.Timedelta(days=3, hours=1))"
    project.write("a.py", f"import unstale, pandas as pd\nunstale.record_all({values})\n")
    project.python("a.py")
    shown = project.python("-c", "import unstale; print(*map(unstale.value, ['nat', 'na', 'held']))").stdout
    assert shown == "None None 3 days, 1:00:00\n"


def test_a_saved_figure_alone_makes_a_run(project):
    project.write("plot.py", "import unstale, matplotlib.pyplot as plt\nplt.plot([1])\nplt.savefig('a.png')\n")
    project.python("plot.py")
    assert [output["path"] for output in project.record("plot")["outputs"]] == ["a.png"]


def test_what_is_written_between_runs_belongs_to_the_implicit_run(project):
    project.write(
        "sweep.py",
        """
        import pathlib, unstale
        for name in "ab":
            with unstale.run(name):
                pass
            pathlib.Path(name + ".txt").write_text(name)
            pathlib.Path("progress.log").write_text(name)
        """,
    )
    project.python("sweep.py")
    written = {run: [it["path"] for it in project.record(run).get("outputs", [])] for run in project.states()}
    assert written == {"a": [], "b": ["progress.log"], "sweep": ["a.txt", "b.txt", "progress.log"]}
