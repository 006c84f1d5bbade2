"""Builds with the `quick` profile and lays out in this environment the files that the wheel would install."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
SITE = Path(sysconfig.get_path("platlib"))


def build():
    """The first file that cargo made for each target, by the target's name."""
    command = ["cargo", "build", "--profile", "quick", "--workspace", "--message-format=json-render-diagnostics"]
    env = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1"}
    done = subprocess.run(command, cwd=REPO, env=env, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    messages = map(json.loads, done.stdout.splitlines())
    return {m["target"]["name"]: Path(m["filenames"][0]) for m in messages if m["reason"] == "compiler-artifact"}


def sources(built):
    """The source of each installed file, by its destination."""
    files = {
        SITE / path.relative_to(folder): path
        for folder in (REPO / "python", REPO / "packaging/startup")
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    files[SITE / "unstale" / ("_native.pyd" if os.name == "nt" else "_native.abi3.so")] = built["_native"]
    files[Path(sysconfig.get_path("scripts"), built["unstale"].name)] = built["unstale"]
    return files


def write_metadata(files):
    version = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    info = SITE / f"unstale-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: unstale\nVersion: {version}\n")
    listed = [*files, info / "METADATA", info / "RECORD"]
    (info / "RECORD").write_text("".join(f"{os.path.relpath(path, SITE)},,\n" for path in listed))


def main():
    files = sources(build())
    for folder in [SITE / "unstale", *SITE.glob("unstale-*.dist-info")]:
        shutil.rmtree(folder, ignore_errors=True)
    for destination, source in files.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)  # a running program may have the old file mapped
        shutil.copy2(source, destination)
    write_metadata(files)


if __name__ == "__main__":
    main()
