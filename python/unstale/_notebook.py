"""Follows the cells that an IPython shell executes."""

from __future__ import annotations

import html
import os
import sys
from typing import Any

from . import _native

_MOST_ROWS = 50
_WIDEST = 200


class _Cells:
    """The shell's event handlers. A cell that a magic runs is part of the cell around it."""

    def __init__(self) -> None:
        self.depth = 1

    def starting(self, info: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            _native.cell_starting(info.raw_cell, "IPython.extensions.autoreload" in sys.modules)

    def ended(self, result: Any) -> None:
        # The shell announces the end of an empty cell, but not its start.
        if self.depth == 0 or (result is not None and not result.info.raw_cell.strip()):
            return
        self.depth -= 1
        if self.depth == 0:
            ran = result is None or result.error_before_exec is None
            _native.cell_ended(ran, result is None or not result.success)


def attach() -> None:
    """Do nothing unless a cell is running."""
    frame: Any = sys._getframe()
    running = []
    while frame:
        if frame.f_code.co_qualname == "InteractiveShell.run_cell_async":
            running.append(frame.f_locals)
        frame = frame.f_back
    if not running:
        return
    shell, current = running[-1]["self"], running[-1]["raw_cell"]
    history = shell.history_manager.input_hist_raw[1:]
    earlier = history[:-1] if history and history[-1].strip() == current.strip() else history
    _native.kernel_found(_named(shell.user_ns), _parent(), earlier, current)
    cells = _Cells()
    cells.depth = len(running)
    shell.events.register("pre_run_cell", cells.starting)
    shell.events.register("post_run_cell", cells.ended)


def _named(variables: dict[str, Any]) -> list[str]:
    """What the user, VS Code and Jupyter's server say the notebook is."""
    if own := os.environ.get("UNSTALE_NOTEBOOK"):
        return [own]
    names = [variables.get("__vsc_ipynb_file__"), variables.get("__session__"), os.environ.get("JPY_SESSION_NAME")]
    # The server's name may be relative to its own root, while the kernel starts beside the notebook.
    paths = [name for name in names if isinstance(name, str) and name.endswith(".ipynb")]
    return list(dict.fromkeys(path if os.path.isabs(path) else os.path.basename(path) for path in paths))


def _parent() -> tuple[list[str], str]:
    """The command line and folder of the process that started the kernel."""
    psutil = sys.modules.get("psutil")
    try:
        parent = (psutil or __import__("psutil")).Process().parent()
        return parent.cmdline(), parent.cwd()
    except Exception:
        return [], ""


def table(run: str) -> str:
    """A run's stored values, as HTML."""
    values = _native.stored_values(run)
    shown = [(key, text if len(text) <= _WIDEST else text[:_WIDEST] + "…") for key, text in values[:_MOST_ROWS]]
    if len(values) > _MOST_ROWS:
        shown.append((f"and {len(values) - _MOST_ROWS} more", ""))
    rows = "".join(f"<tr><th>{html.escape(key)}</th><td>{html.escape(text)}</td></tr>" for key, text in shown)
    return f"<table><caption>run {html.escape(run)}</caption>{rows or '<tr><td>no stored values</td></tr>'}</table>"
