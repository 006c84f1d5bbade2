"""Fixtures for end-to-end tests, which run against the unstale installed in the environment that runs pytest."""

import contextlib
import functools
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parent.parent
VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
INHERITED = ["HOME", "LANG", "LD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR"]


class Project:
    """A scratch project. Commands run in its folder, in a clean environment, with `interpreter` first on PATH."""

    def __init__(self, root):
        self.root = root
        self.interpreter = Path(sys.executable)
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.write("unstale.toml", "")

    def write(self, name, content):
        """Write bytes as they are, or text without its common indentation."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        # Python trusts bytecode whose source has the same size and the same second of modification.
        for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            bytecode.unlink()
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text, f"{old!r} is not in {name}"
        self.write(name, text.replace(old, new).encode())

    def run(self, *command, code=0, env=None, cwd=".", input=""):
        """Run a command, and assert that it exits with `code` unless that is None."""
        path = os.pathsep.join([str(self.interpreter.parent), os.environ["PATH"], str(REPO / ".tools/bin")])
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root / cwd,
            env={"PATH": path, **self.env, **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
        )
        assert code in (None, done.returncode), f"{command} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def python(self, *args, **options):
        return self.run(self.interpreter, *args, **options)

    def unstale(self, *args, **options):
        return self.run("unstale", *args, **options)

    def bash(self, script, **options):
        return self.run("bash", "-euo", "pipefail", "-c", textwrap.dedent(script), **options)

    def status(self, *runs):
        return json.loads(self.unstale("status", "--json", *runs, code=None).stdout)

    def record(self, run):
        return json.loads(self.read(f".unstale/runs/{run}.json"))

    def inputs(self, run):
        """The path of each input, followed by its pattern if it has one."""
        return {"/".join(filter(None, [it["path"], it.get("pattern")])) for it in self.record(run).get("inputs", [])}

    def states(self):
        """The state of each run, by its id."""
        return {run["run"]: run["state"] for run in self.status()["runs"]}


@pytest.fixture(autouse=True)
def _on_their_own(monkeypatch):
    """pytest itself imports unstale, and the programs that a test starts must not take it for their parent."""
    monkeypatch.delenv("UNSTALE_SESSION", raising=False)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def tool():
    """`tool("mongodb")` is the path of a program from scripts/setup.sh, which installs it if it is missing."""

    def find(*name):
        return Path(subprocess.check_output([REPO / "scripts/setup.sh", *name], text=True).strip())

    return find


def _environment_with_unstale(python, folder):
    """A new environment with the very files that are installed in this one; they suit any version."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/python*/site-packages"))
    for file in importlib.metadata.files("unstale"):
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file.locate(), site / file)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def pythons(tool, tmp_path_factory):
    """Every supported interpreter, by version, with unstale alone installed. Assign one to `project.interpreter`."""
    return {v: _environment_with_unstale(tool("python", v), tmp_path_factory.mktemp(f"python{v}-")) for v in VERSIONS}


@pytest.fixture(scope="session")
def servers():
    """`servers(kind)` is a running database server, started when first asked for."""
    from databases import Server

    with contextlib.ExitStack() as running:
        yield functools.cache(lambda kind: running.enter_context(Server(kind)))


@pytest.fixture(params=["sqlite", "postgresql", "mongodb"])
def db(request, servers):
    """A plain client of an empty database, once for each kind."""
    with servers(request.param).database() as client:
        yield client


@pytest.fixture
def inside():
    """The words that run a command in a network that has only loopback."""
    from loopback import network

    if sys.platform != "linux":
        pytest.skip("network namespaces need Linux")
    with network() as words:
        yield words
