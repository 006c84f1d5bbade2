"""Stores written by released versions, which every later one must open whole."""

import shutil

import pytest
from conftest import REPO

STORES = sorted((REPO / "tests/stores").iterdir())
VALUES = (
    "import unstale; print(unstale.value('prepare.rows'), unstale.value('train.score'), unstale.value('train.big'))"
)


@pytest.fixture(params=STORES, ids=lambda path: path.name)
def released(request, project):
    shutil.copytree(request.param, project.root, dirs_exist_ok=True)
    project.write("unstale.toml", "[severity]\nenv-drift = 'ok'\n")
    return project


def states(project):
    # The store was written under one Python version, and the tests may run under another.
    return {run: state.replace("env-drift", "fresh") for run, state in project.states().items()}


def test_records_and_acceptances_keep_their_verdicts(released):
    assert states(released) == {"prepare": "fresh", "train": "accepted", "crash": "incomplete", "timing": "fresh"}


def test_values_come_back_as_they_went_in(released):
    assert released.python("-c", VALUES).stdout == f"3 Stat(mean=4.0, std=2.0, n=3) {2**70}\n"


def test_edits_are_still_judged_by_meaning(released):
    released.edit("prepare.py", "import unstale", "# A comment.\nimport unstale")
    assert states(released)["prepare"] == "cosmetic"
    released.edit("model.py", "x * 2", "x * 3")
    assert states(released)["train"] == "stale"


def test_a_pin_keeps_its_stamp(released):
    script = "import unstale; print(unstale.Pin.from_json(open('pin.json').read()).stamp)"
    assert released.python("-c", script).stdout.strip() == released.read("stamp.txt").strip()
