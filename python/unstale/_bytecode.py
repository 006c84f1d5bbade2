"""Compares code that Python loaded with what its source compiles to now."""

from __future__ import annotations

import _warnings
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


def matches(code: CodeType, source: bytes, rewritten: bool) -> bool:
    """With `rewritten`, pytest has changed the assertions, and only the functions without any can be compared."""
    # The first compilation has already given its warnings.
    filters = getattr(sys.modules.get("warnings", _warnings), "filters")  # noqa: B009
    silence = ("ignore", None, Warning, None, 0)
    filters.insert(0, silence)
    try:
        now = compile(source, code.co_filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    finally:
        filters.remove(silence)
    if rewritten:
        return all(inner in now.co_consts for inner in code.co_consts if _is_plain(inner, type(code)))
    # A NaN among the constants never equals itself.
    return now == code or _spelt(now) == _spelt(code)


def _is_plain(constant: object, code_type: type[CodeType]) -> bool:
    return (
        isinstance(constant, code_type)
        and "@pytest_ar" not in constant.co_names
        and not any(isinstance(inner, code_type) for inner in constant.co_consts)
    )


def _spelt(constant: object) -> object:
    if hasattr(constant, "co_consts"):
        code: CodeType = constant  # type: ignore[assignment]
        return code.co_code, code.co_names, code.co_varnames, code.co_argcount, [*map(_spelt, code.co_consts)]
    return constant if isinstance(constant, frozenset) else repr(constant)
