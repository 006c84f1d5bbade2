"""Past a few dozen files, footprints are reused through the cache. No verdict may turn on that."""

import shutil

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
