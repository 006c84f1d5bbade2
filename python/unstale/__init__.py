"""Tells whether a stored result is still what today's code and data would give.

Importing this package starts watching what the process runs and reads, so import it first.
"""

from . import _environ, _native
from ._native import Stat, __version__
from ._runs import artifact, fresh, input, params, record, record_all, run, value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._native import Pin, version_id
    from ._paper import claim, table
    from .gate import Gate, GateError
    from .registry import Registry

__all__ = [
    "Gate",
    "GateError",
    "Pin",
    "Registry",
    "Stat",
    "__version__",
    "artifact",
    "claim",
    "fresh",
    "input",
    "params",
    "record",
    "record_all",
    "run",
    "table",
    "value",
    "version_id",
]

# Each name's module is imported when the name is first used.
_LAZY = {
    "Gate": "gate",
    "GateError": "gate",
    "Pin": "_native",
    "Registry": "registry",
    "claim": "_paper",
    "table": "_paper",
    "version_id": "_native",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'unstale' has no attribute {name!r}")
        return getattr(__import__(f"unstale.{_LAZY[name]}", fromlist=[name]), name)


_native.start(__path__[0])
_environ.watch()
