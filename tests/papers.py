"""Typesets papers and reads them back."""

import json
import re


def add_paper(project, main, text):
    project.write(main, text)
    project.write("unstale.toml", project.read("unstale.toml") + f'[[paper]]\nmain = "{main}"\n')


def latex(body, options="", preamble=""):
    """The body starts on line 3."""
    opening = rf"\documentclass{{article}}\usepackage[{options}]{{unstale}}{preamble}\pagestyle{{empty}}"
    return f"{opening}\n\\begin{{document}}\n{body.strip()}\n\\end{{document}}\n"


def record(project, code, name="train.py"):
    project.write(name, "import unstale\n" + code)
    project.python(name)


def findings(project, *args, code):
    """What `check` finds, as (kind, places)."""
    report = json.loads(project.unstale("check", "--json", *args, code=code).stdout)
    return [(found["kind"], [f"{at['file']}:{at['line']}" for at in found["places"]]) for found in report["paper"]]


class Typesetter:
    def __init__(self, project, tool):
        self.project = project
        self.tool = tool

    def compile(self, main, *options, code=0):
        folder, _, name = main.rpartition("/")
        if name.endswith(".tex"):
            command = [self.tool("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
        else:
            command = [self.tool("typst"), "compile", "--ignore-system-fonts"]
        done = self.project.run(*command, *options, name, cwd=folder or ".", code=code)
        return done.stdout + done.stderr

    def text(self, main, *options):
        """The words of the PDF with no space between them, since typesetters differ in that."""
        self.compile(main, *options)
        pdf = main.rpartition(".")[0] + ".pdf"
        return squeeze(self.project.run(self.tool("pdftotext"), "-raw", pdf, "-").stdout)


def squeeze(text):
    return re.sub(r"\s+", "", text)
