"""`fresh` and `value` remember the ties between runs from one call to the next. No answer may turn on that."""

import json
import random

import pytest

RUNS = [f"r{n}" for n in range(12)]
SWEEP = """
import json, pathlib, sys, unstale
def do(name, files=(), keys=()):
    with unstale.run(name):
        total = sum(len(pathlib.Path(file).read_text()) for file in files) + sum(map(unstale.value, keys))
        pathlib.Path(name + ".out").write_text("x" * (total % 5))
        unstale.record(name, total)
"""


@pytest.mark.parametrize("seed", range(3))
def test_fresh_agrees_with_status_on_any_graph(project, seed):
    numbers = random.Random(seed)
    project.write("sweep.py", SWEEP)
    for at, name in enumerate(RUNS):
        project.write(f"{name}.in", name)
        sources = numbers.sample(RUNS[:at], min(at, numbers.randrange(3)))
        files, keys = [f"{name}.in", *(f"{it}.out" for it in sources[:1])], sources[1:]
        project.python("-c", f"import unstale, sweep; sweep.do({name!r}, {files}, {keys})")
    project.write(f"{RUNS[3]}.in", "edited")
    project.write(f"{numbers.choice(RUNS[:3])}.out", "tampered")
    asked = project.python("-c", f"import json, unstale; print(json.dumps([*map(unstale.fresh, {RUNS * 2})]))")
    expected = [project.states()[name] == "fresh" for name in RUNS]
    assert json.loads(asked.stdout) == expected * 2
    assert len(set(expected)) == 2


def test_fresh_and_value_see_what_the_process_has_just_recorded(project):
    project.write("a.in", "a")
    project.write("sweep.py", SWEEP)
    project.python("-c", "import unstale, sweep; sweep.do('a', ['a.in'])")
    steps = """
        from sweep import *
        do("b")
        assert unstale.fresh("a") and unstale.fresh("b")
        do("b", ["a.out"])
        assert unstale.value("b") == 1
        do("c", keys=["b"])
        assert unstale.value("c") == 1 and unstale.fresh("c")
        import os; os.system("echo edited > a.in")
        assert not unstale.fresh("b") and not unstale.fresh("c")
    """
    project.write("steps.py", steps)
    project.python("steps.py")
