"""Real pdflatex and Typst compile what `build` writes, and the numbers are read back from the PDFs."""
# ruff: noqa: RUF001

import json
import shutil
from pathlib import Path

import pytest
from papers import Typesetter, add_paper, latex, record, squeeze

RESULTS = """
unstale.record("val_acc", 0.9345, fmt=".1pct")
unstale.record("half", 2.675)
unstale.record("count", 1234567)
unstale.record("rate", 0.000312)
unstale.record("drop", -0.125)
unstale.record("time", 12.34, fmt=".1f", unit="ms")
unstale.record("seeds", unstale.Stat.of([0.91, 0.93, 0.95]))
unstale.record("by", {"gpt-3.5": {"loss": 0.25}})
rows = {"small": {"acc": 0.5, "size": 1000}, "v1.5": {"acc": 0.755, "size": 25000}}
unstale.table("models", rows, fmt={"acc": ".2f"})
unstale.claim("wins", True)
"""

CASES = [
    ("val_acc", "", "93.5%"),
    ("val_acc", ".3f", "0.935"),
    ("half", ".2f", "2.68"),
    ("half", "+.1f", "+2.7"),
    ("count", ",d", "1,234,567"),
    ("rate", ".1e", "3.1×10−4"),
    ("drop", ".2f", "−0.13"),
    ("time", "", "12.3ms"),
    ("time", "bare", "12.3"),
    ("seeds", ".2f", "0.93±0.02"),
    ("seeds.mean", ".1pct", "93.0%"),
    ("seeds.std", "", "0.02"),
    ("seeds.n", "", "3"),
    ("seeds.ci95", ".3f", "0.050"),
    ("by.gpt-3.5.loss", "", "0.25"),
    ("models.v1.5.acc", "", "0.76"),
    ("wins", "", ""),
]
AWKWARD = r"\input{x} #panic() 50% a&b $1 {x} <b> | -- [*] ^^41 α≤1 //c @r"
IMPORT = '#import "unstale.typ": result, final\n'


@pytest.fixture
def typeset(project, tool):
    return Typesetter(project, tool)


def test_latex_prints_each_format_in_text_and_maths(project, typeset):
    record(project, RESULTS)
    lines = [rf"(\result[{format}]{{{key}}}) $(\result[{format}]{{{key}}})$\par" for key, format, _ in CASES]
    add_paper(project, "paper/main.tex", latex("\n".join(lines)))
    project.unstale("build")
    assert typeset.text("paper/main.tex") == "".join(f"({printed})" * 2 for *_, printed in CASES)
    project.unstale("check", "--strict")


def test_typst_prints_each_format(project, typeset):
    record(project, RESULTS)
    lines = [f'(#result("{key}", "{format}")) $\\(result("{key}", "{format}")\\)$\n' for key, format, _ in CASES]
    add_paper(project, "paper/main.typ", IMPORT + "\n".join(lines))
    project.unstale("build")
    assert typeset.text("paper/main.typ") == "".join(f"({printed})" * 2 for *_, printed in CASES)
    project.unstale("check", "--strict")


def test_latex_headings_captions_bookmarks_and_tables(project, typeset):
    record(project, RESULTS)
    body = r"""
        \tableofcontents\listoftables
        \section{At \result{val\_acc} and \result[.2f]{seeds}}\MakeUppercase{in \pct{half} \result{time}}
        \begin{table}[h]\caption{Under \result[.1e]{rate}}
        \begin{tabular}{lrr}\hline \result[size=,d]{models} \\ \hline\end{tabular}\end{table}"""
    preamble = r"\usepackage{hyperref}\newcommand\pct[1]{\result[pct]{#1}}"
    add_paper(project, "main.tex", latex(body, preamble=preamble))
    project.unstale("build")
    assert "Token not allowed" not in typeset.compile("main.tex")
    text = typeset.text("main.tex")
    assert text.count("At93.5%and0.93±0.02") == text.count("Under3.1×10−4") == 2
    assert "IN268%12.3ms" in text and "small0.501,000v1.50.7625,000" in text


def test_typst_headings_and_tables(project, typeset):
    record(project, RESULTS)
    body = '= At #result("val_acc")\n#table(columns: 3, ..result("models", fmt: "size=,d"))'
    add_paper(project, "main.typ", IMPORT + body)
    project.unstale("build")
    assert typeset.text("main.typ") == "At93.5%small0.501,000v1.50.7625,000"


def test_strings_stay_text(project, typeset):
    record(project, f"unstale.record('s', {AWKWARD!r})\nunstale.record('q', 'a\"b\\n\\nc')")
    add_paper(project, "tex/main.tex", latex(r"\result[.2f]{s}\par $\result{s}$\par\result{q}"))
    add_paper(project, "typ/main.typ", IMPORT + '#result("s", ".2f")\n\n#result("s")\n\n#result("q")')
    project.unstale("build")
    assert typeset.text("typ/main.typ") == squeeze(AWKWARD) * 2 + 'a"bc'
    assert typeset.text("tex/main.tex").replace("ˆ", "^") == squeeze(AWKWARD) * 2 + 'a"bc'


@pytest.mark.parametrize(
    ("key", "marked"), [("acc", "0.5[stale]"), ("wins", "[false]"), ("nothing", "??[unknown]")], ids=lambda text: text
)
def test_a_draft_marks_what_final_refuses(project, typeset, key, marked):
    record(project, "unstale.record('acc', 0.5)")
    record(project, "unstale.claim('wins', False)", "compare.py")
    project.edit("train.py", "0.5", "0.6")
    add_paper(project, "main.tex", latex(rf"Is \result{{{key}}}"))
    add_paper(project, "main.typ", IMPORT + f'Is #result("{key}")')
    project.unstale("build", "--final", code=1)
    assert not (project.root / "unstale.sty").exists()
    project.unstale("build")
    assert typeset.text("main.tex") == typeset.text("main.typ") == f"Is{marked}"
    assert f"{key} is" in typeset.compile("main.typ", "--input", "unstale=final", code=1)
    project.edit("main.tex", "[]{unstale}", "[final]{unstale}")
    project.edit("main.typ", "Is ", "#show: final\nIs ")
    assert f"{key} is" in typeset.compile("main.tex", code=1)
    assert f"{key} is" in typeset.compile("main.typ", code=1)


def test_final_passes_when_fresh_and_refuses_a_stale_included_file(project, typeset):
    record(project, "unstale.record('acc', 0.5)")
    record(project, "open('note.txt', 'w').write('made')\nunstale.artifact('note.txt')", "note.py")
    add_paper(project, "main.tex", latex(r"\result{acc} \input{note.txt}", "final"))
    add_paper(project, "main.typ", IMPORT + '#show: final\n#result("acc") #read("note.txt")')
    project.unstale("build", "--final")
    assert typeset.text("main.tex") == typeset.text("main.typ") == "0.5made"
    project.edit("note.py", "made", "other")
    project.unstale("build")
    assert "note.txt is stale" in typeset.compile("main.tex", code=1)
    assert "note.txt is stale" in typeset.compile("main.typ", code=1)


def test_the_demo_paper_is_one_page_with_its_results(project, typeset):
    shutil.copytree(Path(__file__).parent.parent / "examples/demo", project.root, dirs_exist_ok=True)
    for step in ["prepare", "train", "plot"]:
        project.unstale("run", step, "--", "python", f"{step}.py")
    project.unstale("init")
    project.unstale("build", "--final")
    project.unstale("check", "--strict")
    assert "paper/main.tex:22" in project.unstale("trace", "curve.png").stdout
    assert "(1 page" in typeset.compile("paper/main.tex")
    text = typeset.text("paper/main.tex")
    curve = json.loads(project.read("curve.json"))
    assert f"righton{curve[-1][1]:.1%}of" in text and "??" not in text
    assert "".join(f"{size}{accuracy:.1%}" for size, accuracy in curve) in text
