"""Past a few dozen files, footprints are reused through the cache. No verdict may turn on that."""

import shutil
import time

import pytest

MODULES = 25


@pytest.fixture
def large(project):
    for n in range(MODULES):
        project.write(
            f"m{n}.py", f'K = {n}\ndef used(x):\n    """Old."""\n    return round(x + K)\ndef idle(): return 1\n'
        )
    project.write("listed.py", "def one(): return 1\n")
    imports = "".join(f"import m{n}\n" for n in range(MODULES))
    calls = "m0.used(1) + len(m1.used.__doc__) + len(vars(listed))"
    project.write("exp.py", f"import unstale\nimport listed\n{imports}unstale.record('y', {calls})\n")
    project.python("exp.py")
    return project


@pytest.mark.parametrize(
    "file, old, new, state",
    [
        ("m0.py", "K = 0", "# note\nK = 0", "cosmetic"),
        ("m0.py", "return 1", "return 2", "cosmetic"),
        ("m0.py", "Old", "New", "cosmetic"),
        ("m0.py", "def idle", "def extra(): pass\ndef idle", "cosmetic"),
        ("m0.py", "def idle", "def round(x): return 0\ndef idle", "stale"),
        ("m0.py", "K = 0", "K = 1", "stale"),
        ("m0.py", "x + K", "x - K", "stale"),
        ("m0.py", "x + K", "x + 1", "stale"),
        ("m0.py", "x + K", "x + K + idle()", "stale"),
        ("m0.py", "used(x)", "used(x, y=K)", "stale"),
        ("m1.py", "Old", "Newer", "stale"),
        ("m2.py", "def idle", "print()\ndef idle", "stale"),
        ("listed.py", "def one", "def two(): pass\ndef one", "stale"),
    ],
)
def test_an_edit_is_judged_alike_with_and_without_the_cache(large, file, old, new, state):
    large.edit(file, old, new)
    assert large.states() == {"exp": state}
    with_cache = large.status()
    shutil.rmtree(large.root / ".unstale/cache")
    assert large.status() == with_cache
    assert large.status() == with_cache


def test_recording_again_gives_the_record_that_a_first_time_would(large):
    first = large.read(".unstale/runs/exp.json")
    large.python("exp.py")
    assert large.read(".unstale/runs/exp.json") == first
    large.edit("m0.py", "K = 0", "K = 5")
    large.python("exp.py")
    assert large.states() == {"exp": "fresh"}
    large.edit("m0.py", "K = 5", "K = 0")
    assert large.states() == {"exp": "stale"}


@pytest.mark.parametrize(
    "meanwhile, state",
    [
        ("pass", "fresh"),
        ("drop_cache()", "fresh"),
        ("edit('return 1', 'return 2')", "cosmetic"),
        ("edit('x + K', 'x - K')", "stale"),
        ("edit('x + K', 'x - K'); drop_cache()", "stale"),
    ],
)
def test_a_module_that_the_cache_vouches_for_is_recorded_as_it_was_loaded(large, meanwhile, state):
    # Bytecode is used, and the stat cache trusts only files that have rested.
    environment = {"PYTHONDONTWRITEBYTECODE": ""}
    large.python("exp.py", env=environment)
    time.sleep(2.1)
    large.python("exp.py", env=environment)
    helpers = """
import os
def drop_cache(): os.system("rm -r .unstale/cach?")
def edit(old, new): os.system(f"echo 's/{old}/{new}/' | sed -i -f - $(printf 'm%d.py' 24)")
"""
    large.write("exp.py", large.read("exp.py") + f"{helpers}unstale.record('z', m24.used(1))\n{meanwhile}\n")
    large.python("exp.py", env=environment)
    assert large.states() == {"exp": state}
    large.edit("m24.py", "round(", "abs(")
    assert large.states() == {"exp": "stale"}


def test_runs_that_share_a_footprint_each_see_a_module_that_hides_another(project):
    project.write("lib/helper.py", "def f(): return 1\n")
    project.write(
        "exp.py",
        """
import unstale
import sys
sys.path.append("lib")
import helper
for name in "ab":
    with unstale.run(name):
        unstale.record(name, helper.f())
""",
    )
    project.python("exp.py")
    assert project.record("a")["code"] == project.record("b")["code"]
    project.write("helper.py", "def f(): return 2\n")
    assert project.states() == {"a": "stale", "b": "stale"}


def test_a_file_that_is_flushed_only_as_python_shuts_down_is_recorded_whole(large):
    large.write(
        "exp.py", large.read("exp.py") + "out = open('out.txt', 'w')\nout.write('all')\nunstale.artifact('out.txt')\n"
    )
    large.python("exp.py")
    assert (large.read("out.txt"), large.states()) == ("all", {"exp": "fresh"})
    large.write("out.txt", "")
    assert large.states() == {"exp": "tampered"}
