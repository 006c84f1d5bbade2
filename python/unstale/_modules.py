"""How a pin finds modules and their files."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from ._objects import _is_project_file, _own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def module_file(name: str) -> str | None:
    """Where a module's top-level package is, without importing it: "" if built in, None if nowhere."""
    top = name.partition(".")[0]
    if top in sys.builtin_module_names:
        return ""
    space = _own(sys.modules.get(top))
    if space.get("__file__"):
        return str(space["__file__"])
    spec = space.get("__spec__") or (_find(top, None) if top and not space else None)
    if spec is None:
        return "" if top in sys.stdlib_module_names else None
    if spec.has_location:
        return str(spec.origin)
    folders = list(spec.submodule_search_locations or ())
    return os.path.join(folders[0], "__init__.py") if folders else "" if top in sys.stdlib_module_names else None


def _find(name: str, path: list[str] | None) -> Any:
    specs = (finder.find_spec(name, path) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return next((spec for spec in specs if spec is not None), None)


def project_modules() -> list[dict[str, Any]]:
    """The globals of each loaded module that is not plainly a library's."""
    found = []
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] not in sys.stdlib_module_names and type(module) is ModuleType:
            file = vars(module).get("__file__")
            if isinstance(file, str) and _is_project_file(file):
                found.append(vars(module))
    return found


def try_import(name: str) -> bool:
    try:
        __import__(name)
    except (Exception, SystemExit):
        return False
    return True


def source_files(start: str) -> list[tuple[str, str]]:
    """Each Python file whose module name starts so, with that name."""
    top = module_file(start)
    if not top:
        return []
    if os.path.basename(top) != "__init__.py":
        return [(start, top)]
    package = os.path.dirname(top)
    files = (os.path.join(folder, name) for folder, _, names in os.walk(package) for name in names)
    named = ((os.path.relpath(file, os.path.dirname(package)).replace(os.sep, "."), file) for file in files)
    return sorted((name, file) for name, file in named if name.endswith(".py") and name.startswith(start))


def named_object(name: str) -> list[object]:
    """What a dotted name stands for, if anything. Its modules are imported."""
    from pkgutil import resolve_name

    try:
        return [resolve_name(name)]
    except (Exception, SystemExit):
        return []
