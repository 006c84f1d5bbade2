"""Each `.case` file is a small project, an edit, and the verdict that the edit deserves: see cases/README.md."""

import importlib.util
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"

_spec = importlib.util.spec_from_file_location("case_runner", CASES / "run.py")
runner = sys.modules["case_runner"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(runner)

each_case = pytest.mark.parametrize("path", sorted(CASES.rglob("*.case")), ids=lambda p: f"{p.parent.name}/{p.stem}")


@each_case
def test_verdict(path, tmp_path):
    assert runner.score(runner.Case.load(path, "unstale"), tmp_path.resolve(), "unstale") == ("right", "")


@pytest.mark.slow
@each_case
def test_running_again_proves_the_expectation(path, tmp_path):
    assert runner.prove(runner.Case.load(path, "unstale"), tmp_path.resolve(), "unstale") == ("right", "")
