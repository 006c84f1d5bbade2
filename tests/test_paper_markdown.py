"""Markdown is filled in place, and nothing else in it is ever touched."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from papers import add_paper, findings, record


def span(key, inside=""):
    return f'<span data-result="{key}">{inside}</span>'


def test_only_the_slots_change(project):
    record(project, "unstale.record('a', 0.125, fmt='.2f')\nunstale.record('s', '*x* <b>|a_b')")
    page = "\ufeff# Ä\r\n\r\n{} and {}  \r\n\r\n`" + span("a") + "`"
    add_paper(project, "README.md", page.format(span("a", "old"), span("s")).encode())
    assert findings(project, code=1) == [("out-of-date", ["README.md:3"])]
    project.unstale("build")
    filled = page.format(span("a", "0.13"), span("s", "&#42;x&#42; &#60;b&#62;&#124;a_b"))
    assert (project.root / "README.md").read_bytes() == filled.encode()
    assert findings(project, "--strict", code=0) == []


def test_marks_come_and_go(project):
    record(project, "unstale.record('a', 1.5)")
    add_paper(project, "page.qmd", span("a") + "\n\n{{< include _part.qmd >}}\n")
    project.write("_part.qmd", span("b"))
    project.edit("train.py", "1.5", "2.5")
    project.unstale("build")
    assert span("a", "1.5 (stale)") in project.read("page.qmd")
    assert project.read("_part.qmd") == span("b", "?? (unknown)")
    record(project, "unstale.record_all({'a': 2.5, 'b': 3})")
    changes = json.loads(project.unstale("build", "--json").stdout)["changes"]
    assert [(change["key"], change["old"], change["new"]) for change in changes] == [("a", ["1.5"], ["2.5"])]
    assert project.read("_part.qmd") == span("b", "3")


def test_an_unclosed_span_loses_no_prose(project):
    record(project, "unstale.record('a', 1)")
    page = span("a") + ' <span data-result="a">1 is good.\n\nMore <span>prose</span>.\n'
    add_paper(project, "README.md", page)
    assert "README.md:1" in project.unstale("build", code=1).stdout
    assert project.read("README.md") == page


def test_a_link_stays_a_link(project):
    record(project, "unstale.record('a', 1)")
    add_paper(project, "README.md", "")
    (project.root / "README.md").unlink()
    (project.root / "README.md").symlink_to(project.write("docs/index.md", span("a")))
    project.unstale("build")
    assert (project.root / "README.md").is_symlink() and project.read("docs/index.md") == span("a", "1")


@pytest.mark.parametrize(
    "rows",
    [
        "[{'name': 'a', 'acc': 0.5}, {'acc': 0.125, 'name': 'b'}]",
        "{'a': {'acc': 0.5}, 'b': {'acc': 0.125}}",
        "{'name': ['a', 'b'], 'acc': [0.5, 0.125]}",
        "[('a', 0.5), ('b', 0.125)], columns=['name', 'acc']",
        "__import__('pandas').DataFrame({'name': ['a', 'b'], 'acc': [0.5, 0.125]}).groupby('name').mean()",
    ],
)
def test_tables_from_each_kind_of_rows(project, rows):
    record(project, f"unstale.table('t', {rows}, fmt='.2f')")
    page = '<div data-result="t">{}</div>\n\n{}\n'
    add_paper(project, "README.md", page.format("", span("t.b.acc")))
    project.unstale("build")
    table = "\n\n| name | acc |\n| --- | ---: |\n| a | 0.50 |\n| b | 0.13 |\n\n"
    assert project.read("README.md") == page.format(table, span("t.b.acc", "0.13"))
    project.edit("README.md", "| --- | ---: |\n| a |", "|:-----|-----:|\n| a    |")
    assert findings(project, "--strict", code=0) == []


def test_a_cell_is_cited_only_when_its_labels_pick_one_row(project):
    record(project, "unstale.table('t', [('a', 'x', 1), ('a', 'y', 2)], columns=['model', 'data', 'n'])")
    add_paper(project, "README.md", "\n".join([span("t.a.y.n"), span("t.a.n"), span("t")]))
    project.unstale("build")
    assert span("t.a.y.n", "2") in project.read("README.md")
    assert findings(project, code=1) == [("unknown-key", ["README.md:2"]), ("unprintable", ["README.md:3"])]


@pytest.mark.parametrize(
    "call", ["claim('c', 'False')", "table('t', [[1, 2]])", "table('t', [{'a': 1}], fmt={'b': 'd'})"]
)
def test_a_misused_call_says_so(project, call):
    project.write("train.py", f"import unstale\nunstale.{call}")
    assert "Error: " in project.python("train.py", code=1).stderr


def test_a_killed_build_leaves_each_file_old_or_new(project):
    record(project, "unstale.record('a', 1)")
    old, new = [(span("a", inside) + " Some prose.\n\n") * 500 for inside in ("0", "1")]
    names = [f"{number}.md" for number in range(8)]
    for name in names:
        add_paper(project, name, old)
    add_paper(project, "main.tex", "\\result{a}")
    command = [Path(sys.executable).with_name("unstale"), "build"]
    started = time.perf_counter()
    project.run(*command)
    duration, package = time.perf_counter() - started, project.root / "unstale.sty"
    whole, moments, killed = package.read_bytes(), random.Random(1), 0
    for _ in range(60):
        package.unlink(missing_ok=True)
        for name in names:
            project.write(name, old)
        with subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.DEVNULL) as build:
            time.sleep(moments.uniform(0, duration))
            build.kill()
        killed += build.returncode != 0
        assert all(project.read(name) in (old, new) for name in names)
        assert not package.exists() or package.read_bytes() == whole
    assert killed
    project.unstale("build")
    assert findings(project, "--strict", code=0) == []
