#!/usr/bin/env python3
"""Score a freshness tool on small projects whose right verdict is known.

    python run.py [PATH...]               score unstale (default: every case beside this file)
    python run.py --tool NAME [PATH...]   score another tool with the same interface
    python run.py --truth [PATH...]       prove each expectation by really re-running

Start it with the interpreter that has the tool installed. README.md gives the format.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FAILING = {"stale", "upstream-stale", "tampered", "incomplete"}
PASSING = {"fresh", "cosmetic", "accepted"}

# Stands in for the tool under --truth: it tracks nothing and logs what each run records.
PLAIN_RECORDER = """
import contextlib, json, os, sys
_run = None
def record(key, value, **_):
    script = os.path.relpath(os.path.join(os.environ["CASE_ROOT"], sys.argv[0]), os.environ["CASE_ROOT"])
    with open(os.environ["CASE_LOG"], "a") as log:
        print(json.dumps([_run or script[:-3].replace("/", "."), key, value]), file=log)
    return value
def value(key):
    with open(os.environ["CASE_LOG"]) as log:
        return [v for _, k, v in map(json.loads, log) if k == key][-1]
def input(path, **_): return path
def artifact(path, **_): return path
@contextlib.contextmanager
def run(name, **_):
    global _run
    _run = name
    yield sys.modules[__name__]
    _run = None
"""


class Broken(Exception):
    """A command of the case, or the tool, did not do its part."""


@dataclass
class Case:
    name: str
    header: dict[str, list[str]]
    files: dict[str, str]
    edit: str

    @classmethod
    def load(cls, path: Path, tool: str) -> Case:
        text = path.read_text(encoding="utf-8").replace("unstale", tool)
        head, *parts = re.split(r"^-- (.+) --\n", text, flags=re.M)
        header: dict[str, list[str]] = {}
        for key, value in re.findall(r"^(run|setup|expect|needs|names): *(.*)$", head, flags=re.M):
            header.setdefault(key, []).append(value)
        files = dict(zip(parts[::2], parts[1::2], strict=True))
        return cls(f"{path.parent.name}/{path.stem}", header, files, files.pop("edit", ""))

    def words(self, key: str) -> list[str]:
        return " ".join(self.header.get(key, [])).split()

    @property
    def expected(self) -> dict[str, str]:
        return dict(word.split("=") for word in self.words("expect"))


class Project:
    """A case laid out in a scratch folder, set up and run once."""

    def __init__(self, case: Case, scratch: Path, tool: str, env: dict[str, str]) -> None:
        self.case, self.tool, self.root = case, tool, scratch / "project"
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {**os.environ, "PATH": path, "PYTHONDONTWRITEBYTECODE": "1", **env}
        for name, text in {f"{tool}.toml": "", **case.files}.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")
        self.each("setup")
        self.each("run")

    def shell(self, command: str, ok: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run(
            ["bash", "-ec", command],
            cwd=self.root,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
        if done.returncode not in ok:
            raise Broken(f"`{command.strip()[:60]}` exited {done.returncode}: {done.stderr.strip()[-300:]}")
        return done.stdout

    def each(self, key: str) -> None:
        for command in self.case.header.get(key, []):
            self.shell(command)

    def states(self) -> dict[str, str]:
        report = json.loads(self.shell(f"{self.tool} status --json", ok=(0, 1)))
        states = {entry["run"]: entry["state"] for entry in report["runs"]}
        if lost := sorted(set(self.case.expected) - set(states)):
            raise Broken(f"no record of {lost}")
        return states


def score(case: Case, scratch: Path, tool: str) -> tuple[str, str]:
    project = Project(case, scratch, tool, {})
    if case.edit:
        if early := {run: state for run, state in project.states().items() if state != "fresh"}:
            return "false-alarm", f"before any edit: {early}"
        project.shell(case.edit)
    states = project.states()
    wanted = {"stale": FAILING, "pass": PASSING}
    wrong = {run: states[run] for run, want in case.expected.items() if states[run] not in wanted[want]}
    if wrong:
        missed = any(case.expected[run] == "stale" for run in wrong)
        return "missed" if missed else "false-alarm", str(wrong)
    text = project.shell(f"{tool} status", ok=(0, 1))
    if unnamed := [name for name in case.words("names") if name not in text]:
        return "unnamed", f"the report does not name {unnamed}"
    return "right", ""


def prove(case: Case, scratch: Path, tool: str) -> tuple[str, str]:
    (scratch / "plain").mkdir()
    (scratch / "plain" / f"{tool}.py").write_text(PLAIN_RECORDER)
    log = scratch / "log"
    env = {"PYTHONPATH": str(scratch / "plain"), "CASE_LOG": str(log), "CASE_ROOT": str(scratch / "project")}
    project = Project(case, scratch, tool, env)

    def recorded() -> dict[str, dict[str, object]]:
        runs: dict[str, dict[str, object]] = {}
        for run, key, value in map(json.loads, log.read_text().splitlines()):
            runs.setdefault(run, {})[key] = value
        log.unlink()
        return runs

    before = recorded()
    project.shell(case.edit)
    project.each("run")
    after = recorded()
    truth = {run: "pass" if before[run] == after.get(run) else "stale" for run in before}
    if any(truth.get(run) != want for run, want in case.expected.items()):
        return "untrue", f"before {before}, after {after}"
    return "right", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[Path(__file__).parent])
    parser.add_argument("--tool", default="unstale")
    parser.add_argument("--truth", action="store_true")
    args = parser.parse_args()
    files = [f for p in args.paths for f in (sorted(p.rglob("*.case")) if p.is_dir() else [p])]
    cases = [Case.load(f, args.tool) for f in files]

    def attempt(case: Case) -> tuple[str, str]:
        if lacking := [m for m in case.words("needs") if importlib.util.find_spec(m) is None]:
            return "broken", f"install {lacking}"
        with tempfile.TemporaryDirectory() as scratch:
            try:
                return (prove if args.truth else score)(case, Path(scratch).resolve(), args.tool)
            except (Broken, OSError, ValueError, KeyError, subprocess.TimeoutExpired) as error:
                return "broken", str(error)

    tally: Counter[str] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case, (outcome, detail) in zip(cases, pool.map(attempt, cases), strict=True):
            tally[outcome] += 1
            if outcome != "right":
                print(f"{outcome:12} {case.name}: {detail}", flush=True)
    rest = "".join(f", {n} {outcome}" for outcome, n in sorted(tally.items()) if outcome != "right")
    print(f"{tally['right']}/{len(cases)} right{rest}")
    return 0 if cases and tally["right"] == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
