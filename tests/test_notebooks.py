"""Notebooks, in a real kernel: driven cell by cell as a front end does, and through nbconvert and papermill."""

import json
import os

import nbformat
import pytest
from jupyter_client.manager import KernelManager

IMPORT = "import unstale"
DEFINE = "def score(n):\n    return n * K\n\ndef unused():\n    return 0"
RECORD = "unstale.record('acc', score(3))"
CELLS = [IMPORT, "K = 2", DEFINE, RECORD]


def save(project, cells, name="nb.ipynb"):
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": {"name": "python3", "display_name": "Python"}})
    notebook.metadata.kernelspec.language = "python"
    notebook.cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    project.write(name, nbformat.writes(notebook).encode())


def passes(project, run="nb"):
    state = project.states()[run]
    assert state in ("fresh", "cosmetic", "stale")
    return state != "stale"


def replaced(cells, old, new):
    assert any(old in cell for cell in cells)
    return [cell.replace(old, new) for cell in cells]


def value(project, key):
    return json.loads(project.python("-c", f"import unstale; print(unstale.value({key!r}))").stdout)


@pytest.fixture
def kernel(project, tmp_path):
    """`kernel(cell, ...)` executes cells as a front end does, and returns what the last one showed."""
    save(project, [])
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    env = {**project.env, "PATH": os.environ["PATH"], "JPY_SESSION_NAME": str(project.root / "nb.ipynb")}
    manager.start_kernel(cwd=project.root, env=env)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def execute(*cells, status="ok"):
        shown = {}
        for cell in cells:
            collect = lambda message: shown.update(message["content"].get("data", {}))  # noqa: E731
            reply = client.execute_interactive(cell, output_hook=collect, timeout=60, stop_on_error=False)["content"]
            assert reply["status"] == status, reply
        return shown

    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_result_rests_on_the_meaning_of_its_cells(project, kernel):
    save(project, CELLS)
    kernel(*CELLS)
    assert project.states() == {"nb": "fresh"}, "stored while the kernel lives"
    harmless = [
        [nbformat.v4.new_markdown_cell("# Title"), *CELLS],
        replaced(CELLS, "K = 2", "K  =  2  # a comment\nOTHER = 1"),
        replaced(CELLS, "return 0", "return 1"),
        [IMPORT, "K = 2\n" + DEFINE, "K", "print(K)", RECORD],
        [*CELLS, "import time\ntime.sleep(0)"],
    ]
    for cells in harmless:
        save(project, cells)
        assert passes(project), cells
    harmful = [
        replaced(CELLS, "K = 2", "K = 3"),
        replaced(CELLS, "n * K", "n + K"),
        replaced(CELLS, "score(3)", "score(4)"),
        [IMPORT, DEFINE, RECORD],
        [IMPORT, "K = 2", DEFINE, "K = 5", RECORD],
        [IMPORT, DEFINE, RECORD, "K = 2"],
        [*CELLS, "unstale.record('acc', 0)"],
        CELLS[:3],
    ]
    for cells in harmful:
        save(project, cells)
        assert not passes(project), cells
    save(project, replaced(CELLS, "n * K", "n + K"))
    why = project.unstale("why", "nb", code=None).stdout
    assert "nb.ipynb::score" in why and "return n + K" in why

    save(project, CELLS)
    text = project.read("nb.ipynb")
    project.write("nb.ipynb", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert project.states() == {"nb": "fresh"}
    project.write("nb.ipynb", text[:-20].encode())
    assert "no version 4 notebook" in project.unstale("status", code=None).stdout
    (project.root / "nb.ipynb").unlink()
    assert not passes(project)


def test_edits_in_a_live_kernel(project, kernel):
    save(project, CELLS)
    kernel(*CELLS, "K = 10", RECORD)
    assert value(project, "acc") == 30
    assert not passes(project), "the edit is not saved"
    save(project, replaced(CELLS, "K = 2", "K = 10"))
    assert passes(project)

    kernel("print(typo)", "def broken(:", status="error")
    kernel("", "K", RECORD)
    assert passes(project), "mistakes and looks leave no trace"

    kernel("K += 1", RECORD)
    assert not passes(project), "a cell that was never saved"


def test_cells_out_of_order(project, kernel):
    cells = [IMPORT, "x = 1", "y = x * 2", "x = 5", "unstale.record('y', y)"]
    save(project, cells)
    kernel(*(cells[at] for at in (0, 1, 3, 2, 4)))
    assert value(project, "y") == 10
    assert not passes(project)


def test_a_cell_run_twice(project, kernel):
    cells = [IMPORT, "rows = [1]", "rows.append(2)", "unstale.record('n', len(rows))"]
    save(project, cells)
    kernel(*cells)
    assert passes(project)
    kernel(*cells[2:])
    assert not passes(project)


def test_named_runs_rest_on_the_cells_up_to_theirs(project, kernel):
    first = "with unstale.run('a') as run:\n    run.record('<b>', score(1))\nrun"
    cells = [IMPORT, "K = 2", DEFINE, first, "L = 7", "with unstale.run('b'):\n    unstale.record('b', L)"]
    save(project, cells)
    shown = kernel(*cells[:4])
    assert "<th>&lt;b&gt;</th><td>2</td>" in shown["text/html"]
    kernel(*cells[4:])
    assert project.states() == {"a": "fresh", "b": "fresh"}
    save(project, replaced(cells, "L = 7", "L = 8"))
    assert project.states() == {"a": "fresh", "b": "stale"}


def test_autoreload(project, kernel):
    project.write("lib.py", "def f():\n    return 1\n")
    cells = [IMPORT, "%load_ext autoreload\n%autoreload 2", "import lib", "x = lib.f()", "unstale.record('x', x)"]
    save(project, cells)
    kernel(*cells)
    assert passes(project)
    project.write("lib.py", "def f():\n    return 22\n")
    os.utime(project.root / "lib.py", (2e9, 2e9))
    assert kernel("lib.f", cells[4]) and value(project, "x") == 1
    assert not passes(project), "the value is from the old code"
    project.write("lib.py", "def f():\n    return 1\n")
    assert not passes(project), "later values may be from the new"


def test_nbconvert_with_magics_and_rerun(project):
    project.write("sub/data.txt", "4")
    project.write("sub/shell.txt", "5")
    cells = [
        "def early():\n    return 1\nE = early()",
        IMPORT,
        "%%time\ndef timed():\n    return int(open('data.txt').read())",
        "lines = !cat shell.txt\n%time total = timed() + int(lines[0]) + E",
        "unstale.record('total', total)",
    ]
    save(project, cells, "sub/nb.ipynb")
    save(project, cells, "sub/copy.ipynb")
    project.run("jupyter", "nbconvert", "--to", "notebook", "--execute", "--inplace", "sub/nb.ipynb")
    assert project.states() == {"sub.nb": "fresh"}
    for old, new in [("return 1", "return 2"), ("int(open", "float(open"), ("!cat", "!tac"), ("+ E", "- E")]:
        save(project, replaced(cells, old, new), "sub/nb.ipynb")
        assert not passes(project, "sub.nb"), new
    save(project, cells, "sub/nb.ipynb")
    for name, text in [("sub/data.txt", "4"), ("sub/shell.txt", "5")]:
        project.write(name, "9")
        assert not passes(project, "sub.nb"), name
        project.write(name, text)
    save(project, replaced(cells, "return 1", "return 2"), "sub/nb.ipynb")
    project.unstale("rerun", "--yes")
    assert project.states() == {"sub.nb": "fresh"}
    assert value(project, "total") == 11


def test_papermill(project):
    cells = [IMPORT, nbformat.v4.new_code_cell("K = 2", metadata={"tags": ["parameters"]}), DEFINE, RECORD]
    save(project, cells)
    project.run("papermill", "nb.ipynb", "out.ipynb", "-p", "K", "5")
    assert project.states() == {"nb": "fresh"}
    save(project, [*cells[:2], DEFINE.replace("n * K", "n + K"), RECORD])
    assert not passes(project)
    project.unstale("rerun", "--yes")
    assert project.states() == {"nb": "fresh"}
    assert value(project, "acc") == 8


@pytest.mark.slow
def test_a_notebook_that_nobody_names_is_found_by_its_cells(project):
    save(project, CELLS)
    save(project, [IMPORT, "other = 1"], "other.ipynb")
    execute = "import nbclient, nbformat; nbclient.execute(nbformat.read('nb.ipynb', 4))"
    project.python("-c", execute)
    assert project.states() == {"nb": "fresh"}
    save(project, CELLS, "twin.ipynb")
    project.python("-c", execute)
    assert "UNSTALE_NOTEBOOK" in project.unstale("status", code=None).stdout


@pytest.mark.slow
def test_workers_of_a_kernel(project, kernel):
    spread = "from joblib import Parallel, delayed\nparts = Parallel(2)(delayed(score)(n) for n in range(4))"
    cells = [IMPORT, "K = 2", DEFINE, spread, "unstale.record('sum', sum(parts))"]
    save(project, cells)
    kernel(*cells)
    assert passes(project)
    save(project, replaced(cells, "n * K", "n + K"))
    assert not passes(project)


@pytest.mark.slow
def test_a_wrapped_notebook(project):
    cells = [*CELLS, "with unstale.run('inner'):\n    unstale.record('k', score(1))"]
    save(project, cells)
    project.unstale("run", "outer", "--", "jupyter", "execute", "nb.ipynb")
    assert project.states() == {"inner": "fresh", "outer": "fresh"}
    save(project, replaced(cells, "n * K", "n + K"))
    assert project.states() == {"inner": "stale", "outer": "stale"}


def test_an_output_that_holds_nan_does_not_spoil_the_notebook(project, kernel):
    kernel(*CELLS)
    shown = nbformat.v4.new_output("display_data", {"application/json": {"x": float("nan")}})
    save(project, [*CELLS[:-1], nbformat.v4.new_code_cell(RECORD, outputs=[shown])])
    assert "NaN" in project.read("nb.ipynb")
    assert passes(project)
