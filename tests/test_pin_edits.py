"""A digest moves for each edit that changes an entry's answer, and for none of the others."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PINS = Path(__file__).parent / "pins"
PRELOADED = ["numpy", "pandas", "talib", "numba", "pydantic", "sklearn.linear_model"]
MARKER = re.compile(r"<<(moves|still):(.*?)\|(.*?)>>")


def cases(name):
    parts = re.split(r"^=== (.*)\n", (PINS / name).read_text(), flags=re.M)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def lay_out(folder, text, edit=None):
    text = MARKER.sub(lambda marker: marker[3 if marker[0] == edit else 2], text)
    parts = ["core.py", *re.split(r"^--- (.*)\n", text, flags=re.M)]
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def probe(folders, seed, preload="", python=sys.executable):
    env = os.environ | {"PYTHONHASHSEED": str(seed), "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([python, PINS / "probe.py", preload, *folders], env=env, text=True)
    results = list(map(json.loads, output.splitlines()))
    assert len(results) == len(folders)
    for folder, result in zip(folders, results, strict=True):
        assert "error" not in result, f"{folder}\n{result['error']}"
    return results


def differences(was, now):
    was, now = (json.loads(result["pin"]) for result in (was, now))
    was, now = (pin["entries"]["e"]["parts"] | pin["evaluator"]["parts"] for pin in (was, now))
    return sorted({name for name, _ in was.items() ^ now.items()})


def faults(tmp_path, text, preload=""):
    edits = list(dict.fromkeys(marker[0] for marker in MARKER.finditer(text)))
    [base] = probe([lay_out(tmp_path / "base", text)], 1, preload)
    if len(set(base["digests"])) > 1:
        yield "moves with use"
    edits = [None, *edits]
    folders = [lay_out(tmp_path / f"deeper/{at}", text, edit) for at, edit in enumerate(edits)]
    for edit, result in zip(edits, probe(folders, 2, preload), strict=True):
        moves = bool(edit) and edit.startswith("<<moves")
        if (result["answer"] != base["answer"]) != moves:
            yield f"{edit} is mislabelled"
        if (result["digests"][0] != base["digests"][0]) != moves:
            yield f"{edit} is missed" if moves else f"{edit} is a false alarm: {differences(base, result)}"


@pytest.mark.parametrize("title", cases("plain.cases"))
def test_plain_python(tmp_path, title):
    assert list(faults(tmp_path, cases("plain.cases")[title])) == []


def library_cases():
    for title, text in cases("libraries.cases").items():
        preload = [name for name in PRELOADED if name.partition(".")[0] in text]
        is_slow = any(name in text for name in ("numba", "sklearn", "dask"))
        yield pytest.param(text, " ".join(preload), id=title, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(("text", "preload"), list(library_cases()))
def test_libraries(tmp_path, text, preload):
    assert list(faults(tmp_path, text, preload)) == []


@pytest.mark.parametrize("title", cases("uncovered.cases"))
def test_a_file_that_cannot_be_covered_is_listed(tmp_path, title):
    [result] = probe([lay_out(tmp_path, cases("uncovered.cases")[title])], 1)
    [fallback] = json.loads(result["pin"])["entries"]["e"]["fallbacks"]
    assert fallback.startswith(("it may read a file", "it may unpickle"))


def test_digests_are_those_that_were_released(tmp_path):
    """If one moves, so do users' stamps, and the changelog must say which."""
    released, texts = json.loads((PINS / "released.json").read_text()), cases("plain.cases")
    results = probe([lay_out(tmp_path / str(at), texts[title]) for at, title in enumerate(released)], 1)
    assert {title: result["digests"][0] for title, result in zip(released, results, strict=True)} == released


def test_every_python_version_gives_the_same_digests(tmp_path, pythons):
    texts, results = cases("plain.cases"), {}
    for version, python in pythons.items():
        folders = [lay_out(tmp_path / version / str(at), text) for at, text in enumerate(texts.values())]
        results[version] = dict(zip(texts, probe(folders, 3, python=python), strict=True))
    unequal = [
        (version, title, differences(results["3.13"][title], result))
        for version in results
        for title, result in results[version].items()
        if set(result["digests"]) != {results["3.13"][title]["digests"][0]}
    ]
    assert unequal == []


@pytest.mark.slow
def test_an_existing_code_base():
    done = subprocess.run([sys.executable, PINS / "run.py"], capture_output=True, text=True)
    assert done.stdout == "38/38 right\n", done.stderr
