"""What the wheel installs, and the ways of installing it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REPO, VERSIONS

LOADED = "import sys; print(*sorted(name for name in sys.modules if 'unstale' in name))"


@pytest.mark.parametrize("version", VERSIONS)
def test_the_start_up_hook_loads_nothing_outside_a_recording(project, pythons, version):
    project.interpreter = pythons[version]
    assert project.python("-c", LOADED).stdout.split() == []
    assert project.python("-c", "import sys, unstale._native; print(sys.version)").stdout.startswith(version)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("child, printed", [("print('joined')", "joined\nran\n"), ("raise OSError", "ran\n")])
def test_the_start_up_hook_joins_a_recording_and_survives_a_failure(project, pythons, version, child, printed):
    project.interpreter = pythons[version]
    project.write("other/unstale/__init__.py", "")
    project.write("other/unstale/_child.py", child)
    done = project.python("-c", "print('ran')", env={"UNSTALE_SESSION": "1", "PYTHONPATH": project.root / "other"})
    assert (done.stdout, done.stderr) == (printed, "")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files."""
    folder = tmp_path_factory.mktemp("checkout")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=REPO, text=True)
    for name in filter(lambda name: (REPO / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(REPO / name, folder / name)
    for command in ["init -q", "add -A", "-c user.name=test -c user.email=test@example.org commit -qm test"]:
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("route", ["folder", "wheel", "sdist", "git"])
def test_each_way_of_installing_gives_a_working_command(project, checkout, tmp_path, monkeypatch, route):
    monkeypatch.setenv("CARGO_TARGET_DIR", str(REPO / "target"))  # so that dependencies are compiled once
    source = f"git+{checkout.as_uri()}" if route == "git" else checkout
    if route in ("wheel", "sdist"):
        build = [Path(sys.executable).with_name("uv"), "build", f"--{route}", "--out-dir", tmp_path / "dist"]
        subprocess.run(build, cwd=checkout, check=True)
        [source] = (tmp_path / "dist").glob("unstale-*")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    project.interpreter = tmp_path / "venv/bin/python"
    subprocess.run([project.interpreter, "-m", "pip", "install", "--no-cache-dir", source], check=True)

    assert list(tmp_path.glob("venv/lib/*/site-packages/unstale-start.pth"))
    assert (tmp_path / "venv/bin/unstale").is_file()
    project.write("train.py", "import unstale\nunstale.record('score', 1)\n")
    project.python("train.py")
    assert project.states() == {"train": "fresh"}
