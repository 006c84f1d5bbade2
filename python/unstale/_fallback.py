"""Stand-ins for the hooks that some platforms and interpreters lack."""

from __future__ import annotations

import os
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any


def watch_probes() -> None:
    """Without `sys.monitoring`, see the paths that are looked for by wrapping the functions that look."""
    os.stat = _reporting(os.stat)
    os.lstat = _reporting(os.lstat)
    os.access = _reporting(os.access)
    os.readlink = _reporting(os.readlink)
    if os.name == "nt":
        for name in ("exists", "isfile", "isdir"):
            setattr(os.path, name, _reporting(getattr(os.path, name)))


class _reporting:
    """An object, not a function, since a function would bind as a method when a class holds it."""

    def __init__(self, probe: Callable[..., Any]) -> None:
        self.__wrapped__ = probe
        self.__name__ = self.__qualname__ = probe.__name__
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if probe in able:
                able.add(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and "dir_fd" not in kwargs:
            _native.path_probed(args[0], self.__name__)
        return self.__wrapped__(*args, **kwargs)


def watch_readers(beside_hook: bool) -> None:
    """Wrap the well-known native readers, now and as they are imported."""
    from . import _readers

    if not any(isinstance(finder, _AfterImport) and finder.names == _readers.MODULES for finder in sys.meta_path):
        sys.meta_path.insert(0, _AfterImport(_readers.MODULES, _readers.imported))
        _readers.install(_native.library_used, beside_hook=beside_hook)


class _AfterImport:
    """A finder that finds nothing itself, and calls back once one of the named modules has run."""

    def __init__(self, names: frozenset[str], then: Callable[[str], None]) -> None:
        self.names, self.then = names, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "path"):
            run = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                del loader.exec_module
                run(module)
                self.then(name)

            loader.exec_module = exec_module
        return spec


_last_exit: tuple[int, int] | None = None


def watch_exit() -> None:
    """Keep the code last given to `sys.exit`, and where the outermost frame then stood."""
    leave = sys.exit

    def exit(status: Any = None, /) -> None:
        global _last_exit
        frame = sys._getframe()
        while frame.f_back:
            frame = frame.f_back
        _last_exit = frame.f_lasti, status if isinstance(status, int) else int(status is not None)
        leave(status)

    sys.exit = exit  # type: ignore[assignment]


def exit_code(outermost: FrameType | None) -> int | None:
    """How the program ended, from its outermost frame. `None` if that was by a `SystemExit` of its own."""
    import opcode

    if hasattr(sys, "last_value"):
        return 1
    if outermost is None or opcode.opname[outermost.f_code.co_code[outermost.f_lasti]].startswith("RETURN"):
        return 0
    return _last_exit[1] if _last_exit and _last_exit[0] == outermost.f_lasti else None
