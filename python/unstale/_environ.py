"""Reports the environment variables that are read one by one."""

from __future__ import annotations

import os

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def watch() -> None:
    """Give `os.environ` a class that reports. It stays the same object, and behaves the same."""
    base = type(os.environ)
    # Copying the environment lists it and then reads every name in order, which says nothing of what is used.
    listed: list[str] = []

    def names(self: os._Environ[str]) -> Iterator[str]:
        listed[:] = reversed(list(base.__iter__(self)))
        return iter(listed[::-1])

    def get(self: os._Environ[str], name: str) -> str:
        value = None
        try:
            value = base.__getitem__(self, name)
            return value
        finally:
            if listed[-1:] == [name]:
                del listed[-1:]
            else:
                _native.variable_read(name, value)

    if base is os._Environ:
        os.environ.__class__ = type(base.__name__, (base,), {"__iter__": names, "__getitem__": get, "__module__": "os"})
