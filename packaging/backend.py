"""The PEP 517 backend: maturin, with the native executable and the start-up files added to its wheel."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import maturin
from maturin import get_requires_for_build_editable, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

DATA = Path("data")
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _build_executable():
    if not shutil.which("cargo"):
        raise SystemExit("building unstale from source needs Rust; install it from https://rustup.rs")
    # With `--workspace`, dependencies get the features that the extension needs too, and are compiled once.
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--bin", "unstale"]
    done = subprocess.run([*command, "--message-format=json-render-diagnostics"], check=True, stdout=subprocess.PIPE)
    return next(path for line in done.stdout.splitlines() if (path := json.loads(line).get("executable")))


@contextlib.contextmanager
def _data_folder():
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(DATA)


def _fill_data_folder():
    (DATA / "scripts").mkdir()
    shutil.copy(_build_executable(), DATA / "scripts")
    shutil.copytree("packaging/startup", DATA / "platlib", ignore=shutil.ignore_patterns("__pycache__"))


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with _data_folder():
        _fill_data_folder()
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with _data_folder():
        _fill_data_folder()
        return maturin.build_editable(wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory, config_settings=None):
    with _data_folder():
        return maturin.build_sdist(sdist_directory, config_settings)


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    with _data_folder():
        return maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
