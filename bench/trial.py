"""Judges edits to a real library three ways: by running it again, by unstale, and by vouch-paper.

Releases, the truth and the peer's verdicts are kept in ~/.cache/unstale-bench, so a second trial runs only unstale.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import io
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "unstale-bench")
LIBRARIES = tomllib.loads(Path(__file__).with_name("libraries.toml").read_text())
PASSING = {"fresh", "cosmetic"}
FOLDED = "a constant, import or class that the run uses"
CPU_SECONDS = 3
STAMPS = itertools.count(1_000_000_000)


@functools.cache
def release(library, version):
    """The text of each Python file of a release, by path, without its tests."""
    folder = CACHE / f"{library}-{version}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(dir=CACHE)
        uv = shutil.which("uv", path=f"{BIN}{os.pathsep}{os.environ['PATH']}") or sys.exit("install uv")
        install = [uv, "pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", partial]
        subprocess.run([*install, f"{library}=={version}"], check=True)
        os.rename(partial, folder)
    paths = (path.relative_to(folder) for path in sorted((folder / library.replace("-", "_")).rglob("*.py")))
    return {path.as_posix(): (folder / path).read_text("utf-8") for path in paths if "tests" not in path.parts}


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def forked(work):
    """What `work` returns in a child process, or None if it fails. It saves starting an interpreter."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as pipe:
            answer = pipe.read()
        os.waitpid(child, 0)
        return json.loads(answer or "null")
    try:
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        with open(writer, "w") as pipe:
            pipe.write(json.dumps(work()))
    finally:
        os._exit(0)


class Copy:
    """A release in a folder of its own."""

    def __init__(self, root, files):
        self.root, self.files = root, files
        self.write(files)

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            if text is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
            os.utime(path, (next(STAMPS),) * 2)  # or Python would trust bytecode from the same second

    @contextlib.contextmanager
    def edited(self, edit):
        self.write(edit)
        yield
        self.write({name: self.files.get(name) for name in edit})


class Truth(Copy):
    def __init__(self, root, files, workloads):
        super().__init__(root, files)
        self.workloads, self.package = workloads, next(iter(files)).split("/")[0]
        self.before = forked(self.results)
        if not self.before or None in self.before.values():
            sys.exit(f"a workload of {self.package} fails before any edit: {self.before}")

    def results(self):
        def limited(work):
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            return work()

        def result(source):
            exec(source, names := {"__name__": "__main__"})
            return repr(names["result"])

        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
        for name in [name for name in sys.modules if name.split(".")[0] == self.package]:
            del sys.modules[name]
        sys.path.insert(0, str(self.root))
        sys.dont_write_bytecode = False
        importlib.import_module(self.package)
        runs = {name: functools.partial(result, source) for name, source in self.workloads.items()}
        return {name: forked(functools.partial(limited, run)) for name, run in runs.items()}

    def verdicts(self):
        after = forked(self.results) or {}
        same = {name: "same" if after.get(name) == was else "changed" for name, was in self.before.items()}
        return {name: "crashed" if after.get(name) is None else outcome for name, outcome in same.items()}


class Tool(Copy):
    def __init__(self, root, files, workloads, tool):
        super().__init__(root, files)
        self.write({f"{tool}.toml": ""})
        for name, source in workloads.items():
            script = f"import {tool}\n{source}{tool}.record('run_{name}.y', repr(result), desc='y')\n"
            self.write({f"run_{name}.py": script})
            subprocess.run([sys.executable, f"run_{name}.py"], cwd=root, check=True, capture_output=True)

    def verdicts(self):
        """For each workload, why it fails; nothing if it passes."""
        runs = json.loads(self.status())["runs"]
        return {run["run"].removeprefix("run_"): [] if run["state"] in PASSING else self.causes(run) for run in runs}


class Ours(Tool):
    def unstale(self, *arguments):
        return subprocess.run([BIN / "unstale", *arguments, "--json"], cwd=self.root, stdout=subprocess.PIPE).stdout

    def status(self):
        return self.unstale("status")

    def causes(self, run):
        if any(FOLDED in reason["message"] for reason in run["reasons"]):
            run = json.loads(self.unstale("why", run["run"]))["runs"][0]
        return [reason["message"] for reason in run["reasons"] if reason["kind"] != "cosmetic"]


class Peer(Tool):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.call()  # loads its modules once, for every child

    def call(self):
        (command,) = importlib.metadata.entry_points(group="console_scripts", name="vouch")
        output, arguments = io.TextIOWrapper(io.BytesIO()), sys.argv
        sys.argv = ["vouch", "status", "--json"]
        with contextlib.chdir(self.root), contextlib.redirect_stdout(output), contextlib.suppress(SystemExit):
            command.load()()
        sys.argv = arguments
        output.seek(0)
        return output.read()

    def status(self):
        return forked(self.call)

    def causes(self, run):
        return [run["state"]]


@dataclass
class Outcome:
    """One workload after one edit. `peer` is None when the peer was left out."""

    workload: str
    truth: str
    ours: list[str]
    peer: list[str] | None


class Trial:
    """One release, recorded once. An edit maps paths to their new text, or to None to delete them."""

    def __init__(self, library, version, peer):
        self.files, self.workloads = release(library, version), LIBRARIES[library]["workloads"]
        self.peer, self.scratch, self.judges = peer, tempfile.TemporaryDirectory(), {}
        self.log = CACHE / f"{library}-{version}-{digest([self.workloads, sys.version_info[:2]])}.jsonl"
        self.known = dict(map(json.loads, self.log.read_text().splitlines())) if self.log.exists() else {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.scratch.cleanup()

    def ask(self, name, edit):
        if name not in self.judges:
            place = Path(self.scratch.name, name), self.files, self.workloads
            self.judges[name] = (
                Truth(*place) if name == "truth" else {"unstale": Ours, "vouch": Peer}[name](*place, name)
            )
        with self.judges[name].edited(edit):
            return self.judges[name].verdicts()

    def recall(self, name, edit):
        if (key := f"{name} {digest(edit)}") not in self.known:
            self.known[key] = self.ask(name, edit)
            with self.log.open("a") as log:
                print(json.dumps([key, self.known[key]]), file=log)
        return self.known[key]

    def judge(self, edit):
        truth, ours = self.recall("truth", edit), self.ask("unstale", edit)
        peer = self.recall("vouch", edit) if self.peer else {}
        return [Outcome(name, truth[name], ours[name], peer.get(name)) for name in self.workloads]


class Score:
    """Counts verdicts by group, and prints the wrong ones that were asked for."""

    COLUMNS = (
        "edits",
        "changed",
        "missed",
        "peer missed",
        "crashed",
        "passed",
        "peer passed",
        "same",
        "alarms",
        "peer alarms",
    )

    def __init__(self, show):
        self.rows, self.show = defaultdict(Counter), show

    def add(self, group, label, outcomes):
        row = self.rows[group]
        row["edits"] += 1
        for it in outcomes:
            column = {"changed": "missed", "crashed": "passed", "same": "alarms"}[it.truth]
            ours, peer = (why is not None and bool(why) == (it.truth == "same") for why in (it.ours, it.peer))
            row.update({it.truth: 1, column: ours, f"peer {column}": peer})
            if ours and column in ["missed", *self.show]:
                print(f"{column}{'' if peer else ' (ours alone)'}: {label} [{it.workload}]", *it.ours[:4], sep=" | ")

    def total(self):
        return sum(self.rows.values(), Counter())

    def print(self):
        print(f"{'':28}", *(f"{column:>7}" for column in self.COLUMNS), sep="  ")
        for group, row in [*sorted(self.rows.items()), ("all", self.total())]:
            print(f"{group:28}", *(f"{row[column]:{max(7, len(column))}}" for column in self.COLUMNS), sep="  ")


def add_options(parser):
    parser.add_argument("libraries", nargs="*", help=", ".join(LIBRARIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave out vouch-paper")
    parser.add_argument("--show", action="append", default=[], choices=["passed", "alarms"], help="list these too")
