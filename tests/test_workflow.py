"""From red to green: why, uses, accept, git, and the gates."""

import json
import shutil

import pytest
from conftest import REPO

GIT = {f"GIT_{role}_{field}": "test" for role in ["AUTHOR", "COMMITTER"] for field in ["NAME", "EMAIL"]}
LIB = """
K = 2
OTHER = 5


def shared(x):
    return K * x


def own(x):
    return x + 1


def unused():
    return 1
"""


def commit(project):
    project.bash("git add -A; git commit -qm step")


def start_git(project):
    project.env |= GIT | {"GIT_CONFIG_GLOBAL": "/dev/null", "PYTHONDONTWRITEBYTECODE": "1"}
    project.bash("git init -qb main")


@pytest.fixture
def runs(project):
    """`a` and `b` share a function; `c` reads a value of `b`."""
    start_git(project)
    project.write("lib.py", LIB)
    project.write("a.py", "import unstale, lib\nunstale.record('a.y', lib.shared(3))\n")
    project.write("b.py", "import unstale, lib\nunstale.record('b.y', lib.own(lib.shared(4)))\n")
    project.write("c.py", "import unstale\nunstale.record('c.y', unstale.value('b.y') + 1)\n")
    project.bash("python a.py; python b.py; python c.py")
    return project


def test_why_follows_the_chain_to_a_diff(runs):
    runs.edit("lib.py", "x + 1", "x + 2")
    printed = runs.unstale("why", "c.y").stdout
    assert printed.index("c: upstream-stale") < printed.index("b: stale") < printed.index("lib.py::own changed")
    assert "10 -     return x + 1\n" in printed and "10 +     return x + 2\n" in printed
    assert "K * x" not in printed


def test_why_takes_old_text_from_git_or_says_that_it_has_none(runs):
    shutil.rmtree(runs.root / ".unstale/cache")
    runs.edit("lib.py", "K = 2", "K = 3")
    assert "neither in the local snapshots nor in git" in runs.unstale("why", "a").stdout
    for old, new in [("K = 3", "K = 2"), ("K = 2", "K = 4"), ("K = 4", "K = 5")]:
        runs.edit("lib.py", old, new)
        commit(runs)
    printed = runs.unstale("why", "a").stdout
    assert "- K = 2" in printed and "+ K = 5" in printed


def test_why_shows_the_diff_of_a_committed_input(runs):
    runs.write("config.json", '{"rate": 1}\n')
    runs.write("d.py", "import unstale\nunstale.record('d.y', open('config.json').read())\n")
    runs.python("d.py")
    commit(runs)
    runs.edit("config.json", "1", "2")
    assert '- {"rate": 1}' in runs.unstale("why", "d").stdout


def test_why_says_why_edits_do_not_count(runs):
    runs.edit("lib.py", "K * x", "K * x  # doubled")
    assert "only comments" in runs.unstale("why", "a").stdout
    runs.edit("lib.py", "x + 1", "x + 2")
    runs.edit("lib.py", "OTHER = 5", "OTHER = 6")
    printed = runs.unstale("why", "a").stdout
    assert "lib.py::own changed, but this run never executed it" in printed
    assert "lib.py::<module> changed only in statements that this run does not depend on" in printed


@pytest.mark.parametrize(
    ("subject", "old", "new", "reached"),
    [
        ("lib.py::own", "x + 1", "x + 2", ["b", "c"]),
        ("lib.py::shared", "K * x", "K + x", ["a", "b", "c"]),
        ("lib.py::K", "K = 2", "K = 3", ["a", "b", "c"]),
        ("lib.py::OTHER", "OTHER = 5", "OTHER = 6", []),
        ("lib.py::unused", "return 1", "return 2", []),
    ],
)
def test_uses_foretells_what_an_edit_does(runs, subject, old, new, reached):
    assert [run["run"] for run in json.loads(runs.unstale("uses", subject, "--json").stdout)["runs"]] == reached
    runs.edit("lib.py", old, new)
    assert [run for run, state in runs.states().items() if "stale" in state] == reached


def test_uses_knows_that_importing_a_function_is_not_running_it(runs):
    runs.write("d.py", "import unstale\nfrom lib import unused\nunstale.record('d.y', 1)\n")
    runs.python("d.py")
    assert runs.unstale("uses", "lib.py::unused").stdout == "no run depends on lib.py::unused\n"


def test_uses_takes_files_and_refuses_typing_mistakes(runs):
    assert "reaches 2 runs and 2 values" in runs.unstale("uses", "b.py").stdout
    assert 'did you mean "shared"?' in runs.unstale("uses", "lib.py::shard", code=2).stderr
    runs.unstale("uses", "libb.py", code=2)


def test_accept_by_change_leaves_runs_with_other_changes(runs):
    runs.edit("lib.py", "K * x", "x * K")
    runs.edit("lib.py", "x + 1", "1 + x")
    runs.unstale("accept", "--all", "--why", "commutes", "--dry-run")
    printed = runs.unstale("accept", "--change", "lib.py::shared", "--why", "commutes", code=1).stdout
    assert "+     return x * K" in printed and "not accepted: b: also lib.py::own changed" in printed
    assert runs.states() == {"a": "accepted", "b": "stale", "c": "upstream-stale"}
    assert "accept or rerun b" in runs.unstale("accept", "c", "--why", "fine", code=1).stdout
    runs.unstale("accept", "--all", "--why", " ", code=2)
    runs.unstale("accept", "--all", "--why", "commutes")
    assert runs.states() == {"a": "accepted", "b": "accepted", "c": "fresh"}
    runs.edit("lib.py", "x * K", "x * K * K")
    assert runs.states()["a"] == "stale"


def test_sixteen_acceptances_at_once_lose_none(project):
    loop = "for n in range(16):\n    with unstale.run(f'r{n}'):\n        unstale.record(f'r{n}.y', n + 1)\n"
    project.write("exp.py", "import unstale\n" + loop)
    project.python("exp.py")
    project.edit("exp.py", "n + 1", "1 + n")
    project.bash("for n in $(seq 0 15); do unstale accept r$n --why commutes & done; wait")
    assert list(project.states().values()) == ["accepted"] * 16


def test_acceptances_on_two_branches_merge(runs):
    commit(runs)
    for branch, run in [("one", "a"), ("two", "b")]:
        runs.bash(f"git checkout -qb {branch} main")
        runs.edit(f"{run}.py", "shared(", "shared(0 + ")
        runs.unstale("accept", run, "--why", "adds nothing")
        commit(runs)
    runs.bash("git merge -q --no-edit one")
    assert runs.states() == {"a": "accepted", "b": "accepted", "c": "fresh"}


@pytest.mark.parametrize("side", ["ours", "theirs"])
def test_resolve_keeps_the_side_that_matches_the_code(runs, side):
    conflict(runs)
    assert "resolve the conflicts in the code first" in runs.unstale("resolve", code=2).stderr
    runs.bash(f"git checkout --{side} a.py; git add a.py")
    assert f"a: kept {side}, which matches" in runs.unstale("resolve").stdout
    assert runs.states()["a"] == "fresh"
    runs.bash("git commit -qm merge")


def test_resolve_says_when_neither_side_matches(runs):
    conflict(runs)
    runs.bash("git checkout main -- a.py; git add -A")
    assert "neither side matches" in runs.unstale("resolve").stdout
    assert runs.states()["a"] == "stale"


def conflict(project):
    commit(project)
    for branch, number in [("one", "30"), ("two", "300")]:
        project.bash(f"git checkout -qb {branch} main")
        project.edit("a.py", "3", number)
        project.python("a.py")
        commit(project)
    project.bash("git merge one", code=1)


def test_diff_lists_moved_new_and_dropped_values(runs):
    assert "git knows no revision" in runs.unstale("diff", code=2).stderr
    commit(runs)
    runs.write("a.py", "import unstale\nunstale.record('a.y', 6.0)\nunstale.record('a.z', None)\n")
    runs.bash("python a.py; unstale forget c")
    assert runs.unstale("diff").stdout == (
        "a\n  a.y: 6 -> 6.0\n  a.z: None (new)\nc\n  c.y: 10 (no longer recorded)\n3 values moved since HEAD\n"
    )


def test_a_moved_file_is_reported_as_that(runs):
    runs.bash("mkdir src; mv lib.py src/helpers.py")
    assert "lib.py was moved to src/helpers.py" in runs.unstale("check", code=1).stdout


def test_github_annotations_point_at_the_line(runs):
    runs.edit("lib.py", "x + 1", "x + 2")
    printed = runs.unstale(
        "check", "--format", "github", env={"GITHUB_WORKSPACE": str(runs.root.parent)}, code=1
    ).stdout
    assert "::error file=project/lib.py,line=9,title=b is stale::lib.py::own changed%0Arerun: python b.py\n" in printed


def test_the_pre_commit_hook_gates_a_commit(runs, tmp_path):
    hooks = tmp_path / "hooks"
    hooks.mkdir()
    shutil.copy(REPO / ".pre-commit-hooks.yaml", hooks)
    runs.bash("git init -q; git add -A; git commit -qm hooks", cwd=hooks)
    commit(runs)
    runs.edit("lib.py", "x + 1", "x + 2")
    env = {"PRE_COMMIT_HOME": str(tmp_path / "home")}
    assert "lib.py::own changed" in runs.run("pre-commit", "try-repo", hooks, "--all-files", env=env, code=1).stdout


def test_the_demo_runs(project):
    printed = project.run("bash", REPO / "examples/demo/demo.sh").stdout
    assert "models.py::fit changed" in printed and "accepted 1 run" in printed


def test_an_ordinary_week(project, tmp_path):
    shutil.copytree(REPO / "examples/demo", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("paper*"))
    project.write("unstale.toml", "")
    start_git(project)
    project.bash("for step in prepare train plot; do unstale run $step -- python $step.py; done")
    commit(project)

    # Monday: an edit, its cost and its cause; the rerun moves a number.
    assert "reaches 2 runs" in project.unstale("uses", "models.py::fit").stdout
    project.edit("models.py", "tol=0.0001", "tol=0.03")
    assert project.states() == {"prepare": "cosmetic", "train": "stale", "plot": "upstream-stale"}
    assert "+     model = LogisticRegression(tol=0.03" in project.unstale("why", "curve.png").stdout
    assert "accuracy: " in project.unstale("rerun", "--yes").stdout
    assert "accuracy: " in project.unstale("diff").stdout

    # Tuesday: it was worse. Reverting the code and running again restores the very same results.
    project.bash("git checkout models.py; unstale rerun --yes")
    assert project.unstale("diff").stdout == "0 values moved since HEAD\n"
    project.bash('git checkout .unstale; unstale rerun --force --yes plot; test -z "$(git status --porcelain)"')

    # Wednesday: a harmless change is accepted.
    project.edit("models.py", "reference.mean(axis=0)", "np.mean(reference, axis=0)")
    project.unstale("accept", "--change", "models.py::standardise", "--why", "the same mean")
    project.unstale("check")
    commit(project)

    # Thursday: two branches retrain, and their records conflict.
    for branch, limit in [("longer", "2000"), ("longest", "3000")]:
        project.bash(f"git checkout -qb {branch} main")
        project.edit("models.py", "1000", limit)
        assert "reproduced exactly: train" in project.unstale("rerun", "--yes").stdout
        commit(project)
    project.bash("git merge longer", code=1)
    assert "unstale resolve" in project.unstale("check", code=2).stdout
    project.bash("git checkout --theirs models.py; git add models.py; unstale resolve; git commit -qm merge")
    project.unstale("check")

    # Friday: a clone is checked with no data, no Python and no packages, and still catches an edit.
    clone, alone = tmp_path / "clone", tmp_path / "bin"
    project.run("git", "clone", "-q", ".", clone)
    alone.mkdir()
    shutil.copy(project.interpreter.with_name("unstale"), alone)
    bare = {"cwd": clone, "env": {"PATH": str(alone)}}
    assert "data/train.csv is not on disk" in project.unstale("check", **bare).stdout
    project.edit(clone / "models.py", "== labels", "!= labels")
    project.unstale("check", code=1, **bare)
    assert "predict(features) == labels" in project.unstale("why", "accuracy", cwd=clone).stdout


def test_uses_takes_an_attribute_or_a_nested_function_for_what_holds_it(project):
    project.write("s.py", "class C:\n    n = 1\ndef f():\n    def g(): return C.n\n    return g()\nf()\n")
    project.unstale("run", "s", "--", "python", "s.py")
    for typed, subject in [("C.n", "s.py::C"), ("f.g", "s.py::f")]:
        found = json.loads(project.unstale("uses", f"s.py::{typed}", "--json").stdout)
        assert (found["subject"], [run["run"] for run in found["runs"]]) == (subject, ["s"])


def test_a_moved_script_is_named_before_all_that_it_imported(project):
    project.write("a.py", "import unstale, click\nunstale.record('y', 1)\n")
    project.bash("python a.py; mv a.py b.py")
    assert project.unstale("status").stdout.splitlines()[1] == "  a.py was moved to b.py"
