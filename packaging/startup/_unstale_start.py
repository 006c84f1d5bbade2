"""Called by unstale-start.pth as Python starts. It lies outside the package so that it can catch a failed import.

Python 3.15 prefers a `.start` file, but resolving its entry point imports `pkgutil` and `re`, which costs every process
several milliseconds. The `.pth` line works until 3.18; from then on, add a file holding `_unstale_start:start`.
"""

import os


def start() -> None:
    """Join the recording that a parent process named in the environment, if there is one."""
    if os.environ.get("UNSTALE_SESSION"):
        try:
            __import__("unstale._child")
        except Exception:
            # The program must run regardless. A child that leaves no journal counts as unobserved.
            return
