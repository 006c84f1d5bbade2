"""The Python half of `unstale pins`: imports what `[pins]` names, and answers in JSON on standard output."""

from __future__ import annotations

import glob
import json
import os
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from unstale.gate import Gate, GateError
from unstale.registry import Pin, Registry

T = TypeVar("T")


def _load(name: str, kind: type[T]) -> T:
    """The object of that name or, if it is a function, what it returns."""
    try:
        found = pkgutil.resolve_name(name)
        found = found() if callable(found) and not isinstance(found, kind) else found
    except GateError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise GateError(f"cannot load {name!r}, which unstale.toml names under [pins]: {error}") from error
    if not isinstance(found, kind):
        raise GateError(f"{name!r} under [pins] must be a {kind.__name__}, not {type(found).__name__}")
    return found


def _documents(source: str | list[str]) -> Mapping[str, Any]:
    if isinstance(source, str):
        return _load(source, Mapping)  # type: ignore[type-abstract]
    paths: list[Path] = []
    for pattern in source:
        if not (found := glob.glob(pattern, recursive=True)):
            raise GateError(f"no file matches {pattern!r}, which unstale.toml names under [pins.documents]")
        paths += map(Path, found)
    return {path.as_posix(): path for path in paths}


def _collect(sources: dict[str, str | list[str]]) -> dict[str, Pin]:
    pins: dict[str, Pin] = {}
    # All are imported first, since one module may add entries to another's registry.
    for registry, documents in [(_load(name, Registry), _documents(source)) for name, source in sources.items()]:
        for name, document in documents.items():
            try:
                pin = registry.pin(document)
            except Exception as error:
                raise GateError(f"cannot pin {name}: {type(error).__name__}: {error}") from error
            if pins.setdefault(f"{pin.kind}:{name}", pin).stamp != pin.stamp:
                raise GateError(f"two registries of the kind {pin.kind!r} pin {name}; give each its own kind")
    return pins


def _answer(action: str, settings: dict[str, Any]) -> dict[str, Any]:
    pins = _collect(settings["documents"])
    published, failures = [], []
    for name in settings["gates"] if action == "publish" else []:
        try:
            with _load(name, Gate) as gate:
                gate.publish(pins.values())
            published.append(gate.table)
        except GateError as error:
            failures.append(str(error))
    as_json = {name: json.loads(pin.to_json()) for name, pin in pins.items()}
    return {"pins": as_json, "published": published, "failures": failures}


def _main() -> None:
    _, action, settings = sys.argv
    del sys.argv[1:]
    with os.fdopen(os.dup(1), "w") as channel:
        os.dup2(2, 1)  # what the project prints must not mix with the answer
        try:
            json.dump({"Ok": _answer(action, json.loads(settings))}, channel)
        except GateError as error:
            json.dump({"Err": str(error)}, channel)


if __name__ == "__main__":
    _main()
