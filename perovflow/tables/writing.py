"""Writes results as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from perovflow.files import Where

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# A spreadsheet runs a cell that starts so, unless an apostrophe leads or it is just a number.
# One that expects semicolons or tabs begins a new cell after each of those.
STARTS_A_FORMULA = r"(^|[;\t\n])( *[=@]|[-+])"
NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"


def _as_text(column: "Series") -> "Series":
    if column.dtype.kind != "O":
        return column
    text = column.astype("string")
    if not text.str.count(rf"\r|{STARTS_A_FORMULA}").any():
        return column
    text = text.str.replace(r"\r\n?", "\n", regex=True)  # pandas leaves a lone \r unquoted
    guarded = text.str.replace(STARTS_A_FORMULA, r"\1'\2", regex=True)
    return text.where(text.str.fullmatch(NUMBER, na=False), guarded)


def write_parts(parts: Iterable["DataFrame"], path: Where) -> None:
    """One table, which need never be in memory whole."""
    for k, part in enumerate(parts):
        names = _as_text(part.columns.to_series().astype("string"))
        safe = part.apply(_as_text) if len(part) else part
        safe.to_csv(
            Path(path).expanduser(),
            index=False,
            header=not k and list(names),
            mode="a" if k else "w",
        )


def write_table(table: "DataFrame", path: Where | None) -> None:
    if path is not None:
        write_parts([table], path)


def beside(given: "DataFrame", **columns: object) -> "DataFrame":
    """A user's table with more columns. One of the same name stays, as NAME_given."""
    return given.rename(columns={name: f"{name}_given" for name in columns}).assign(**columns)  # type: ignore[arg-type]
