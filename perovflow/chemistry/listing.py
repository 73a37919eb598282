"""The perovskites that a table lists: by its formulas, and by its site columns if it has any."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.elements import LOWEST_VALENCE
from perovflow.chemistry.formulas import Stated, parse_formula
from perovflow.chemistry.notation import LONGEST, element_counts, is_exact
from perovflow.errors import InputError
from perovflow.tables.columns import matching, plain
from perovflow.tables.reading import NO_VALUE, Table, Tabular, read_table

log = logging.getLogger(__name__)

SITE_HEADING = re.compile(r"(?:site_?)?([ab])(?:_?(?:site|cation|element|ion))*_?\d*")
MOST_RECASED = 20  # letters, since the ways to read them double with every two
HINTING_ROWS = 20
NAMED = 3  # rows, in a message about many


@dataclass(frozen=True)
class Compounds:
    table: Table
    perovskites: list[Perovskite]  # one for each row


def _stated(table: Table) -> list[Stated | None]:
    """Columns A1, A2, B1 and so on; or A and B, with several elements in a cell."""
    sites: dict[str, list[list[str]]] = {"a": [], "b": []}
    for heading, cells in table.cells.items():
        found = SITE_HEADING.fullmatch(plain(str(heading)))
        # a and b may be lattice constants.
        if found and cells.str.fullmatch(r"[A-Za-z ,;/+#-]*").all():
            empty = cells.str.lower().isin(NO_VALUE) & (cells != "Na")
            sites[found[1]].append(cells.mask(empty, "").str.title().tolist())
    if not all(sites.values()):
        return [None] * len(table)
    a, b = (
        [re.findall("[A-Za-z]+", " ".join(row)) for row in zip(*columns, strict=True)]
        for columns in sites.values()
    )
    return [pair if all(pair) else None for pair in zip(a, b, strict=True)]


def has_site_columns(table: Table) -> bool:
    return any(_stated(table))


def names_compounds(table: Table) -> bool:
    """Whether some column seems to say what the rows are made of, under whatever heading."""
    first = table.only(slice(HINTING_ROWS))
    for cell in first.cells.to_numpy().flat:
        with suppress(InputError):
            return bool(_perovskite(cell, None))
        with suppress(InputError):
            if len(element_counts(cell)) > 1:
                return True
    return has_site_columns(first)


def _spellings(text: str) -> Iterator[str]:
    """Each way to read lower-case text as cations, oxygen and amounts."""
    if not text:
        yield ""
    elif other := re.match("[^a-z]+", text):
        yield from (other[0] + rest for rest in _spellings(text[other.end() :]))
    for symbol in {text[:1].title(), text[:2].title()} & {"O", *LOWEST_VALENCE}:
        yield from (symbol + rest for rest in _spellings(text[len(symbol) :]))


def _perovskite(formula: str, stated: Stated | None) -> Perovskite:
    """One in a single letter case is read if it can be just one perovskite."""
    try:
        return parse_formula(formula, stated)
    except InputError as error:
        short = len(formula) <= LONGEST and sum(map(str.isalpha, formula)) <= MOST_RECASED
        if not (short and (formula.isupper() or formula.islower())):
            raise
        found = set()
        for spelling in _spellings(formula.lower()):
            with suppress(InputError):
                found.add(parse_formula(spelling, stated))
        if len(found) == 1:
            return found.pop()
        raise InputError(f"{error}{' Mind the letter case.' * formula.isupper()}") from None


def read_each(table: Table) -> list[Perovskite | InputError]:
    """Each row's perovskite, or why it is none."""
    found: list[Perovskite | InputError] = []
    overruled = []
    for row, (formula, stated) in enumerate(
        zip(table.text("formula"), _stated(table), strict=True)
    ):
        try:
            found.append(read := _perovskite(formula, stated))
        except InputError as error:
            found.append(error)
            continue
        if stated and (set(stated[0]), set(stated[1])) != (set(read.a.floats), set(read.b.floats)):
            overruled.append(str(table.cells.index[row]))
    if overruled:
        log.warning(
            "%s: in %d rows the site columns do not fit the formula, which decides (line %s).",
            table.source,
            len(overruled),
            ", ".join(overruled[:NAMED]),
        )
    return found


def compounds(table: Table, bad_rows: Literal["refuse", "skip"] = "refuse") -> Compounds:
    found = read_each(table)
    good = np.array([isinstance(each, Perovskite) for each in found], dtype=bool)
    if len(bad := np.flatnonzero(~good)):
        first = f"{table.place(bad[0])}: {found[bad[0]]}"
        lines = ", ".join(str(table.cells.index[row]) for row in bad[1 : NAMED + 1])
        more = f" {len(bad) - 1:,} more rows cannot be read, from line {lines}." * (len(bad) > 1)
        if bad_rows == "refuse" or not good.any():
            raise InputError(first + more)
        log.warning("Left out: %s%s", first, more)
    return Compounds(table.only(good), [each for each in found if isinstance(each, Perovskite)])


def read_compounds(given: Tabular) -> Compounds:
    return compounds(read_table(given))


def perovskite_rows(table: Table) -> Table:
    """Without the rows that `export` or `relax` marks as of another structure type.

    An ilmenite has a perovskite's formula, and its energy must not be learnt as the perovskite's.
    """
    cells = table.cells
    if {"perovskite", "state", "engine"} <= set(cells):
        other = cells["perovskite"].str.lower() == "false"
    elif {"kind", "lattice_constant", "scheme"} <= set(cells):  # an export of format 1
        other = (cells["kind"] != "imported") & (cells["lattice_constant"] == "")
    else:
        return table
    if other.all():
        raise InputError(f"{table.source} has no result that is a perovskite.")
    return table.only(~other.to_numpy(bool))


def with_true_formulas(given: pd.DataFrame) -> pd.DataFrame:
    """A user's rows, with the formula that was used in place of any that is not exact.

    The user's own spelling then stays beside it, as `formula_given`.
    """
    headings = {str(heading).strip(): heading for heading in given}
    if len(found := matching("formula", list(headings))) != 1:
        return given
    spelt, true = given[headings[found[0]]], dict[str, str]()
    for text in spelt.unique():
        with suppress(InputError):
            if isinstance(text, str) and not is_exact(text):
                true[text] = _perovskite(text.strip(), None).formula
    if not true:
        return given
    result = given.copy()
    result[spelt.name], result["formula_given"] = spelt.map(true).fillna(spelt), spelt
    return result
