"""Tables and claims: values that are recorded for a paper to cite."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _native


def table(
    key: str,
    rows: Any,
    *,
    columns: Sequence[str] | None = None,
    fmt: str | Mapping[str, str] | None = None,
    desc: str | None = None,
) -> None:
    """Record a table. A paper cites its body as `key`, and a cell as `key.LABEL.COLUMN`.

    `rows` is a data frame, a list of dicts or named tuples, a dict of rows by label, a dict of columns, or a list of
    lists with `columns` to name them. Otherwise `columns` picks and orders. The first column holds the labels.
    `fmt` is one format for all the other columns, or a format for each column by name.
    """
    records = _records(rows, columns)
    present = list(dict.fromkeys(name for record in records for name in record))
    names = present if columns is None else list(columns)
    for name in [*names, *(fmt if isinstance(fmt, Mapping) else ())]:
        if records and (name not in present or name not in names):
            raise ValueError(f"table {key!r} has no column {name!r}; its columns are {present}")
    if isinstance(fmt, Mapping):
        fmt = "; ".join(f"{name}={format}" for name, format in fmt.items())
    cells = [{str(name): record.get(name) for name in names} for record in records]
    _native.record(key, cells, "table", desc, fmt, None)


def claim(key: str, holds: Any, *, desc: str | None = None) -> bool:
    """Record whether a sentence of the paper is true, and return that. A false claim fails `unstale check`."""
    verdict = holds.item() if hasattr(holds, "item") else holds
    if not isinstance(verdict, bool):
        raise TypeError(f"claim {key!r} needs True or False, not {type(holds).__name__}")
    _native.record(key, verdict, "claim", desc, None, None)
    return verdict


def _records(rows: Any, columns: Sequence[str] | None) -> list[Mapping[Any, Any]]:
    if hasattr(rows, "to_dicts"):
        rows = rows.to_dicts()
    elif hasattr(rows, "reset_index"):
        rows = _from_pandas(rows)
    elif isinstance(rows, Mapping):
        rows = _from_mapping(rows)
    return [_record(row, columns) for row in rows]


def _from_pandas(frame: Any) -> list[dict[str, Any]]:
    """An index is a column unless it only numbers the rows. Levels of column names are joined by dots."""
    has_labels = frame.ndim == 1 or frame.index.names != [None] or frame.index.dtype.kind != "i"
    frame = frame.reset_index(drop=not has_labels)
    names = [".".join(map(str, name)).rstrip(".") if isinstance(name, tuple) else name for name in frame.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"a table's columns need different names, not {names}")
    # Each cell is read alone to keep its own type: a float32 rounds as it is shown.
    return [
        {
            name: None if gap else frame.iat[at, column]
            for column, (name, gap) in enumerate(zip(names, gaps, strict=True))
        }
        for at, gaps in enumerate(frame.isna().to_numpy())
    ]


def _from_mapping(rows: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    if all(isinstance(row, Mapping) for row in rows.values()):
        heading = "name"
        while any(heading in row for row in rows.values()):
            heading += "_"
        return [{heading: label, **row} for label, row in rows.items()]
    if all(map(_is_series, rows.values())):
        return [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
    return [{"name": label, "value": value} for label, value in rows.items()]


def _record(row: Any, columns: Sequence[str] | None) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if columns is None or not _is_series(row) or len(row) != len(columns):
        raise ValueError(f"a table's row is a dict, or a list with one cell for each of `columns`, not {row!r}")
    return dict(zip(columns, row, strict=True))


def _is_series(value: Any) -> bool:
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0 or hasattr(value, "ci95")
    return isinstance(value, Iterable) and not is_single
