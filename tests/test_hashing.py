"""The encoding agrees with CPython's parser on the standard library."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ruff import find_ruff_bin


def prove(python, *sample):
    script = Path(__file__).with_name("stdlib_proof.py")
    result = json.loads(subprocess.check_output([python, script, find_ruff_bin(), *sample]))
    assert result["faults"] == []
    return result


def test_a_slice_of_the_standard_library():
    result = prove(sys.executable, "25")
    assert result["files reformatted"] > 10
    assert min(result["ruff format units"], result["distinct statements"]) > 100


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("version", ["3.13", "3.15"])
def test_the_whole_standard_library(pythons, version):
    assert prove(pythons[version])["files"] > 500
