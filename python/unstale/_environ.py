"""Reports the environment variables that are read one by one."""

from __future__ import annotations

import os

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def watch() -> None:
    """Make `os.environ` report. It stays the same object of the same class, and behaves the same."""
    plain_names, plain_get = os._Environ.__iter__, os._Environ.__getitem__
    # Copying the environment lists it and then reads every name in order, which says nothing of what is used.
    listed: list[str] = []

    def names(self: os._Environ[str]) -> Iterator[str]:
        listed[:] = reversed(list(plain_names(self)))
        return iter(listed[::-1])

    def get(self: os._Environ[str], name: str) -> str:
        value = None
        try:
            value = plain_get(self, name)
            return value
        finally:
            if listed[-1:] == [name]:
                del listed[-1:]
            else:
                _native.variable_read(name, value)

    os._Environ.__iter__, os._Environ.__getitem__ = names, get  # type: ignore[method-assign,assignment]
