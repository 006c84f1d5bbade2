"""The everyday commands, and what they do with bad input."""

import json
import os
import pty
import subprocess
import sys

import pytest

LIB = """
K = 2


def scale(x):
    return K * x


def unused():
    return 1
"""
EXP = "import unstale\nimport lib\nunstale.record('y', lib.scale(3), desc='scaled')\n"


@pytest.fixture
def recorded(project):
    project.write("lib.py", LIB)
    project.write("exp.py", EXP)
    project.run("python", "exp.py")
    return project


def answer(project, *args, **options):
    return json.loads(project.unstale(*args, "--json", **options).stdout)


def store_text(project):
    return "".join(path.read_text() for path in (project.root / ".unstale").glob("*/*.json"))


def test_check_names_the_unit_and_the_command(recorded):
    assert recorded.unstale("check").stdout == "1 run: 1 fresh\n"
    recorded.edit("lib.py", "K * x", "K + x")
    report = "exp: stale\n  lib.py::scale changed\n  rerun: python exp.py\n1 run: 1 stale\n"
    assert recorded.unstale("check", code=1).stdout == report
    assert recorded.unstale("status").stdout == report
    checked = answer(recorded, "check", code=1)
    assert checked["passed"] is False
    assert checked["runs"][0]["reasons"][0]["message"] == "lib.py::scale changed"


def test_strict_fails_a_warning(project):
    project.unstale("run", "make", "--out", "a.txt", "--", "sh", "-c", "echo 1 > a.txt")
    (project.root / "a.txt").unlink()
    assert "make: absent" in project.unstale("check").stdout
    project.unstale("check", "--strict", code=1)


def test_check_outside_a_project_does_not_pass(project):
    (project.root / "unstale.toml").unlink()
    assert "unstale init" in project.unstale("check", code=2).stderr


def test_the_printed_command_can_be_pasted(project):
    project.write("a b/exp.py", "import os, sys, unstale\nunstale.record('y', [sys.argv[1:], os.environ['MODE']])\n")
    arguments = ["it's", "", "$HOME ${x} `id` *", "two\nlines", str(project.root / "in.csv")]
    project.python("exp.py", *arguments, cwd="a b", env={"MODE": "x y"})
    before = answer(project, "ls")["runs"]
    (run,) = project.status()["runs"]
    project.unstale("forget", run["run"])
    project.bash(run["command"])
    assert answer(project, "ls")["runs"][0]["values"] == before[0]["values"]


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda text: text[:60], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n", "merge conflict"),
        (lambda text: text.replace('"value":6', '"value":7'), "edited by hand"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "upgrade unstale"),
    ],
)
def test_a_bad_record_fails_check_and_spares_the_rest(recorded, damage, named):
    recorded.unstale("run", "other", "--", "true")
    bad = damage(recorded.read(".unstale/runs/exp.json"))
    recorded.write(".unstale/runs/exp.json", bad.encode())
    for runs in ([], ["exp"], ["other"]):
        printed = recorded.unstale("check", *runs, code=2).stdout
        assert named in printed and "exp.json" in printed
    assert recorded.states() == {"other": "fresh"}
    assert recorded.status()["errors"][0]["path"] == ".unstale/runs/exp.json"
    assert recorded.read(".unstale/runs/exp.json") == bad
    recorded.unstale("forget", "exp")
    recorded.unstale("check")


def test_a_bad_ledger_fails_check_and_is_not_overwritten(recorded):
    recorded.edit("lib.py", "K * x", "x * K")
    recorded.unstale("accept", "exp", "--why", "commutes")
    recorded.edit(".unstale/accepted.toml", "commutes", "trust me")
    edited = recorded.read(".unstale/accepted.toml")
    assert "accepted.toml was edited by hand" in recorded.unstale("check", code=2).stdout
    recorded.unstale("accept", "exp", "--why", "again", code=2)
    assert recorded.read(".unstale/accepted.toml") == edited


def test_source_that_does_not_parse_is_stale_with_its_line(recorded):
    recorded.edit("lib.py", "K * x", "K * * x")
    assert "lib.py:5 does not parse" in recorded.unstale("check", code=1).stdout
    assert "mend that first" in recorded.unstale("accept", "exp", "--why", "fine", code=1).stdout


@pytest.mark.parametrize("command", ["status", "check", "why", "trace", "forget", "rerun", "accept --why=x"])
def test_a_mistyped_run_gets_a_suggestion(recorded, command):
    assert 'did you mean "exp"?' in recorded.unstale(*command.split(), "expp", code=2).stderr


def test_a_mistyped_setting_gets_a_suggestion(project):
    project.write("unstale.toml", "[freshness]\nignor = []\n")
    assert 'did you mean "ignore"?' in project.unstale("check", code=2).stderr


def test_a_store_that_cannot_be_written_prints_the_results(project):
    project.write(".unstale", "a file in the folder's place")
    project.write("out.json", '{"accuracy": 0.875}')
    assert "nothing was imported" in project.unstale("import", "out.json", "--run", "old", code=2).stderr
    done = project.unstale("run", "copy", "--", "sh", "-c", 'cp out.json "$UNSTALE_VALUES"', code=2)
    assert "cannot write" in done.stderr and "0.875" in done.stderr


def test_secrets_never_reach_the_store(project):
    project.write(
        "exp.py",
        """
        import os, unstale
        os.environ["HF_TOKEN"]
        unstale.params({"api_key": "sesame1", "db": "postgresql://ann:sesame2@db/x", "max_tokens": 5})
        unstale.record("y", 1)
        """,
    )
    arguments = ["--token", "sesame3", "db.password=sesame4", "https://h/x?sig=sesame5", "sesame6sesame6"]
    project.unstale("run", "exp", "--", "python", "exp.py", *arguments, env={"HF_TOKEN": "sesame6sesame6"})
    assert "sesame" not in store_text(project) and str(project.root) not in store_text(project)
    assert '--token "$TOKEN"' in project.status()["runs"][0]["command"]


def test_control_characters_are_spelt_out(project):
    project.write(
        "exp.py", "import unstale\nwith unstale.run('a'):\n    unstale.record('y', 1, desc='\\x1b[2J\\nb\\x9b')\n"
    )
    project.python("exp.py")
    printed = project.unstale("ls", "--color=always").stdout
    assert r"\u{1b}[2J\nb\u{9b}" in printed and "\x1b[2J" not in printed


def on_terminal(project, *args, **env):
    ours, theirs = pty.openpty()
    program = os.path.join(os.path.dirname(sys.executable), "unstale")
    subprocess.run([program, *args], cwd=project.root, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **env})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return screen.read(1 << 16).decode()


def test_colour_is_for_terminals_and_honours_no_color(recorded):
    assert "\x1b[" in on_terminal(recorded, "status")
    assert "\x1b[" not in on_terminal(recorded, "status", NO_COLOR="1")
    assert "\x1b[" not in recorded.unstale("status").stdout


def test_a_closed_pipe_keeps_the_exit_code(recorded):
    recorded.edit("lib.py", "K * x", "K + x")
    reader, writer = os.pipe()
    os.close(reader)
    program = os.path.join(os.path.dirname(sys.executable), "unstale")
    for args, code in [(["check"], 1), (["check", "--json"], 1), (["completions", "zsh"], 0)]:
        done = subprocess.run([program, *args], cwd=recorded.root, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (code, b"")
    os.close(writer)


def test_completions_load_in_bash(project):
    assert "unstale" in project.bash("source <(unstale completions bash); complete -p unstale").stdout


def test_trace_finds_a_run_by_key_or_file_and_says_how_files_were_tracked(recorded):
    for name in ["y", "exp", "lib.py"]:
        assert "lib.py  tracked by function: scale" in recorded.unstale("trace", name).stdout
    recorded.write("unstale.toml", "[freshness]\nignore = ['lib.py::scale']\n")
    assert "ignored by unstale.toml: scale" in recorded.unstale("trace", "y").stdout
    recorded.python("exp.py", env={"UNSTALE_TRACE": "0"})
    assert answer(recorded, "trace", "y")["runs"][0]["tracking"]["lib.py"].startswith("tracked whole -- ")


def test_ls_filters_and_forget_is_all_or_nothing(recorded):
    recorded.unstale("run", "other", "--", "true")
    assert "  y = 6  scaled\n" in recorded.unstale("ls").stdout
    assert [run["run"] for run in answer(recorded, "ls", "y")["runs"]] == ["exp"]
    recorded.unstale("forget", "exp", "nothing", code=2)
    assert answer(recorded, "forget", "exp") == {"forgotten": ["exp"]}
    assert recorded.states() == {"other": "fresh"}


def test_hash_ignores_comments_and_sees_logic(project):
    project.write("lib.py", LIB)
    before = answer(project, "hash", "lib.py")["units"]
    project.edit("lib.py", "K * x", "K * x  # doubled")
    project.edit("lib.py", "return 1", "return 2")
    after = answer(project, "hash", "lib.py")["units"]
    assert [name for name in before if before[name] != after[name]] == ["lib.py::unused"]
    assert "cannot read gone.py" in project.unstale("hash", "gone.py", code=2).stderr


def test_run_takes_values_from_any_program_and_exits_as_it_did(project):
    project.write("count.sh", 'echo "{\\"lines\\": $(wc -l < in.txt)}" > "$UNSTALE_VALUES"\n')
    project.write("in.txt", "a\nb\n")
    project.unstale("run", "count", "--dep", "count.sh", "--input", "in.txt", "--", "sh", "count.sh")
    assert answer(project, "ls")["runs"][0]["values"] == {"lines": {"value": 2}}
    project.unstale("run", "count", "--", "sh", "-c", "exit 7", code=7)
    project.write("in.txt", "a\n")
    assert "lines: 2 -> 1" in project.unstale("rerun", "--yes").stdout
    project.edit("count.sh", "-l", "-c")
    assert project.states() == {"count": "stale"}


def test_init_agents_merges_and_can_be_run_twice(project):
    (project.root / "unstale.toml").unlink()
    project.write("CLAUDE.md", "# Ours\n")
    (project.root / "AGENTS.md").symlink_to("CLAUDE.md")
    project.write(".claude/settings.json", '{"model": "m", "permissions": {"ask": ["Bash(rm:*)"], "allow": ["Bash"]}}')
    project.unstale("init", "--agents")
    assert answer(project, "init", "--agents")["written"] == []
    settings = json.loads(project.read(".claude/settings.json"))
    assert (settings["model"], settings["permissions"]["allow"]) == ("m", ["Bash"])
    assert settings["permissions"]["ask"][:2] == ["Bash(rm:*)", "Bash(unstale accept:*)"]
    assert project.read("CLAUDE.md").startswith("# Ours\n") and project.read("AGENTS.md").count("unstale:begin") == 1
    assert (project.root / "AGENTS.md").is_symlink()
    project.unstale("check")


def test_init_agents_leaves_broken_settings_alone(project):
    project.write(".claude/settings.json", "{oops")
    assert "settings.json: not valid JSON" in project.unstale("init", "--agents", code=2).stderr
    assert project.read(".claude/settings.json") == "{oops"
