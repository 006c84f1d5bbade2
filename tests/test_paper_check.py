"""What `check`, `build`, `init` and `trace` say about papers."""

import json
import shutil

import pytest
from papers import add_paper, findings, latex, record

PLOT = "import os\nos.makedirs('figs', exist_ok=True)\nopen('figs/curve.png', 'w').write('one')\nunstale.record('n', 1)"


@pytest.fixture
def built(project):
    record(project, "unstale.record('accuracy', 0.9312, fmt='.1pct')")
    add_paper(project, "paper/main.tex", latex("We reach \\result{accuracy} here. More.\n\\input{parts/end}"))
    project.write("paper/parts/end.tex", "% \\result{none}\nSo \\result[.1f]{accuracy} is enough.\n")
    project.unstale("build")
    return project


def test_build_is_deterministic_and_the_store_alone_is_enough(built, tmp_path):
    package = built.read("paper/unstale.sty")
    assert json.loads(built.unstale("build", "--json").stdout)["written"] == []
    built.root = shutil.copytree(built.root, tmp_path / "clone", ignore=shutil.ignore_patterns("cache"))
    assert findings(built, "--strict", code=0) == []
    (built.root / "paper/unstale.sty").unlink()
    assert findings(built, code=1) == [("out-of-date", [])]
    built.unstale("build")
    assert built.read("paper/unstale.sty") == package


def test_a_stale_value_is_reported_at_each_citation(built):
    built.edit("train.py", "0.9312", "0.9423")
    places = ["paper/main.tex:3", "paper/parts/end.tex:2"]
    assert findings(built, code=1) == [("stale-value", places)]
    assert all(place in built.unstale("check", code=1).stdout for place in places)
    assert "file=paper/parts/end.tex,line=2" in built.unstale("check", "--format", "github", code=1).stdout
    built.unstale("build")
    built.unstale("accept", "train", "--why", "reviewed")
    assert findings(built, code=1) == [("out-of-date", [])]
    built.unstale("build")
    assert findings(built, code=0) == []


def test_build_shows_the_sentences_whose_numbers_changed_as_printed(built):
    record(built, "unstale.record('accuracy', 0.9423, fmt='.1pct')")
    assert findings(built, code=1) == [("out-of-date", [])]
    report = built.unstale("build").stdout
    assert "93.1% -> 94.2%" in report and "paper/main.tex:3  We reach \\result{accuracy} here.\n" in report
    assert "enough" not in report


def test_an_unknown_key_gets_a_suggestion(built):
    built.edit("paper/main.tex", "{accuracy}", "{acuracy}")
    assert ("unknown-key", ["paper/main.tex:3"]) in findings(built, code=1)
    assert 'did you mean "accuracy"' in built.unstale("check", code=1).stdout


def test_an_edited_package_is_made_again_and_a_foreign_one_is_kept(built):
    built.edit("paper/unstale.sty", "93.1\\%", "99.1\\%")
    assert findings(built, code=1) == [("edited", [])]
    built.unstale("build")
    assert findings(built, code=0) == []
    built.write("paper/unstale.sty", "% mine\n")
    assert "rename it" in built.unstale("build", code=1).stdout
    assert built.read("paper/unstale.sty") == "% mine\n"


@pytest.mark.parametrize("text", ["\\input{gone}", "\\input{main}", "\\result{accuracy", "\\result[.1%]{accuracy}"])
def test_a_paper_that_cannot_be_read_is_not_built(built, text):
    package = built.read("paper/unstale.sty")
    built.write("paper/parts/end.tex", f"Fine.\n{text}\n")
    assert findings(built, code=1) == [("unreadable", ["paper/parts/end.tex:2"])]
    built.unstale("build", code=1)
    assert built.read("paper/unstale.sty") == package


def test_files_as_windows_saves_them(built):
    for name in ["paper/main.tex", "paper/parts/end.tex", "paper/unstale.sty", "unstale.toml"]:
        built.write(name, built.read(name).replace("\n", "\r\n").encode("utf-8-sig"))
    built.write("paper/parts/end.tex", "Caf\xe9\r\n\\result[.1f]{accuracy}\r\n".encode("cp1252"))
    built.edit("unstale.toml", '"paper/main.tex"', "'paper\\main.tex'")
    assert findings(built, "--strict", code=0) == []
    built.write("paper/parts/end.tex", "\\result[.1f]{accuracy}".encode("utf-16"))
    assert "save it as UTF-8" in built.unstale("check", code=1).stdout


def test_a_file_past_the_limit_is_refused(built):
    built.write("paper/parts/end.tex", b"x" * (16 * 2**20 + 1))
    assert "limit of 16 MiB" in built.unstale("check", code=1).stdout


def test_a_damaged_store_stops_the_build(built):
    built.write(".unstale/runs/train.json", "{")
    package = built.read("paper/unstale.sty")
    assert "train.json" in built.unstale("build", code=2).stderr
    assert built.read("paper/unstale.sty") == package


def test_figures_are_followed_to_their_runs(project):
    record(project, PLOT, "plot.py")
    body = "\\includegraphics[width=.5\\textwidth]{curve}\n\\includegraphics{logo}"
    add_paper(project, "paper/main.tex", latex(body, preamble="\\graphicspath{{../figs/}}"))
    assert findings(project, "--strict", code=0) == []
    project.write("figs/curve.png", "retouched")
    assert findings(project, code=1) == [("tampered-file", ["paper/main.tex:3"])]
    (project.root / "figs/curve.png").unlink()
    assert findings(project, code=0) == [("absent-file", ["paper/main.tex:3"])]
    project.edit("plot.py", "one", "two")
    assert findings(project, code=1) == [("stale-file", ["paper/main.tex:3"])]


def test_a_copied_figure_is_known_by_its_content(project):
    record(project, PLOT, "plot.py")
    project.write("docs/curve.png", "one")
    add_paper(project, "docs/index.md", "![curve](curve.png)\n")
    project.edit("plot.py", "one", "two")
    assert findings(project, code=1) == [("stale-file", ["docs/index.md:1"])]
    project.python("plot.py")
    assert findings(project, code=0) == [("old-copy", ["docs/index.md:1"])]


def test_numbers_typed_by_hand_are_warnings(project):
    record(project, "unstale.record_all({'acc': 0.9312, 'n': 1797, 'share': 0.48, 'year': 2019, 'k': 12, 'top': 152})")
    warned = ["It is 93.1\\%.", "About $0.931$.", "All 1{,}797 of them.", "A share of 0.48."]
    quiet = [
        "In 2019 we ran 12 ResNet-152 models, v0.48 and 1.0.48, to 0.93.",
        "\\begin{minipage}{0.48\\textwidth}\\vspace{0.48cm}\\cite[p.~152]{x}\\end{minipage} % 0.9312",
        "By chance 0.9312. % unstale: ignore",
    ]
    add_paper(project, "main.tex", latex("\n".join(warned + quiet)))
    assert findings(project, code=0) == [("hand-typed", [f"main.tex:{line}"]) for line in range(3, 7)]
    project.unstale("check", "--strict", code=1)


def test_a_false_claim_fails_with_no_paper(project):
    record(project, "unstale.claim('wins', 1 > 2, desc='ours is best')")
    assert "ours is best" in project.unstale("check", code=1).stdout
    record(project, "unstale.record('other', 1)", "other.py")
    assert findings(project, "other", code=0) == []


def test_a_computed_number_goes_stale_with_its_source(built):
    record(built, "unstale.record('gain', unstale.value('accuracy') - 0.9)", "gain.py")
    add_paper(built, "README.md", '<span data-result="gain" data-format="+.1pct"></span>\n')
    built.unstale("build")
    assert ">+3.1%<" in built.read("README.md")
    built.edit("train.py", "0.9312", "0.95")
    assert ("stale-value", ["README.md:1"]) in findings(built, code=1)


def test_trace_goes_both_ways(built):
    assert "paper/parts/end.tex:2" in built.unstale("trace", "accuracy").stdout
    report = built.unstale("trace", "paper/main.tex:3").stdout
    assert "accuracy" in report and "train.py" in report and "93.1%" in report
    assert "cites nothing" in built.unstale("trace", "paper/main.tex:1", code=2).stderr


def test_init_finds_each_paper_once(project):
    project.write("paper/main.tex", latex("\\subfile{part}"))
    project.write("paper/part.tex", "\\documentclass[main]{subfiles}\n\\begin{document}\\end{document}")
    project.write("paper/sketch.tex", "\\documentclass{standalone}\n")
    project.write("talk/slides.typ", '= Talk\n#include "end.typ"')
    project.write("talk/end.typ", "= End")
    project.write("README.md", '<span data-result="a"></span>')
    project.write("NOTES.md", "# Notes")
    project.write("env/pyvenv.cfg", "")
    project.write("env/doc.tex", latex(""))
    (project.root / "unstale.toml").unlink()
    project.unstale("init", ".")
    config = project.read("unstale.toml")
    mains = [line for line in config.splitlines() if line.startswith("main")]
    assert mains == ['main = "README.md"', 'main = "paper/main.tex"', 'main = "talk/slides.typ"']
    project.unstale("init", ".")
    assert project.read("unstale.toml") == config


def test_the_key_suggested_for_a_typed_number_can_be_cited(project):
    record(project, "unstale.table('grid', [dict(a=10, b=20, s=0.59686), dict(a=10, b=40, s=0.52126)])")
    add_paper(project, "main.tex", latex("Got 0.597."))
    project.unstale("build")
    assert "grid.10.20.s" in project.unstale("check").stdout
    project.edit("main.tex", "0.597", "\\result{grid.10.20.s}")
    project.unstale("build")
