"""A small seeded slice of bench/mutate.py and bench/replay.py, which exit 1 if an edit that changes a result passes."""

import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parent.parent / "bench"


def totals(script, *arguments):
    done = subprocess.run([sys.executable, BENCH / script, "--no-peer", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    edits, changed, missed, *_ = map(int, done.stdout.splitlines()[-1].split()[1:])
    return edits, changed, missed


def test_no_edit_that_changes_a_result_passes():
    edits, changed, missed = totals("mutate.py", "sqlparse", "--edits", "90")
    assert (edits, missed) == (90, 0)
    assert changed > 0


def test_no_release_that_changes_a_result_passes():
    edits, changed, missed = totals("replay.py", "sqlparse", "--steps", "0")
    assert (edits, missed) == (5, 0)
    assert changed > 0
