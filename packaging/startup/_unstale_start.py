"""Runs as Python starts. It lies outside the package so that unrelated processes never import unstale."""

import os


def start() -> None:
    """Join the recording that a parent process named in the environment, if there is one."""
    if os.environ.get("UNSTALE_SESSION"):
        try:
            __import__("unstale._child")
        except Exception:
            # The program must run regardless. A child that leaves no journal counts as unobserved.
            return
