"""The one table writer."""

from pathlib import Path
from typing import TYPE_CHECKING

from perovflow.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def check_destination(path: Path) -> None:
    """For use before long work, so that its results have somewhere to go."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if path.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"Cannot write {path}: results are CSV, so name a .csv file.")


def write_table(table: "DataFrame", path: Path) -> None:
    check_destination(path)
    table.map(_as_text).to_csv(path, index=False)
