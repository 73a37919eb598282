"""Picks the four perovskite families out of a table of any compounds, by stoichiometry alone."""

import logging
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.elements import LOWEST_VALENCE, radius
from perovflow.chemistry.formulas import compound_counts
from perovflow.chemistry.listing import has_site_columns, perovskite_rows, read_each
from perovflow.chemistry.stoichiometries import A_ELEMENTS, B_ELEMENTS, family
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.tables.reading import Tabular, read_table
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)


def by_lists(formula: str, preferred: Perovskite | None) -> Perovskite | None:
    """Where elements are on both lists, `preferred` decides; or else the larger take the A site."""
    counts = compound_counts(formula)
    if not (oxygen := counts.pop("O", 0)):
        return None
    halves = {symbol: round(6 * count / oxygen, 6) for symbol, count in counts.items()}
    if sum(halves.values()) != 4 or not set(halves.values()) <= {1, 2}:
        return None
    fillings = [
        a
        for size in (1, 2)
        for a in map(set, combinations(halves, size))
        if sum(halves[e] for e in a) == 2
        and a <= set(A_ELEMENTS)
        and set(halves) - a <= set(B_ELEMENTS)
    ]
    if not fillings:
        return None
    if preferred and set(preferred.a.floats) in fillings and preferred.units <= 2:
        return preferred
    a = max(
        fillings, key=lambda site: sum(halves[e] * radius(e, LOWEST_VALENCE[e], "B") for e in site)
    )
    shares = {symbol: Fraction(int(count), 2) for symbol, count in halves.items()}
    return Perovskite.of({e: shares[e] for e in a}, {e: shares[e] for e in set(halves) - a})


@writes(output="table")
def families(table: Tabular, target: str = "e_form", output: Where | None = None) -> pd.DataFrame:
    """Each ABO3, A2BB′O6, AA′B2O6 and AA′BB′O6 of the listed elements, with its lowest value."""
    read = perovskite_rows(read_table(table, ["formula", target]))
    read = read.only(read.cells[read.heading("formula")].str.contains("O").to_numpy())
    values, formulas = read.numbers(target), read.text("formula")
    stated = read_each(read) if has_site_columns(read) else [None] * len(read)
    lowest, unusable = (
        dict[Perovskite, tuple[str, float]](),
        np.flatnonzero(np.isnan(values)).tolist(),
    )
    for row in np.flatnonzero(np.isfinite(values)).tolist():
        try:
            found = by_lists(
                formulas[row], each if isinstance(each := stated[row], Perovskite) else None
            )
        except InputError:
            found = None
            unusable.append(row)
        if found and values[row] < lowest.get(found, ("", np.inf))[1]:
            lowest[found] = formulas[row], values[row]
    if unusable:
        first = read.place(min(unusable))
        log.warning(
            "%d oxides have no value or no readable formula, from %s.", len(unusable), first
        )
    rows = [
        [formula, family(p), p.a[0][0], p.a[-1][0], p.b[0][0], p.b[-1][0], value]
        for p, (formula, value) in lowest.items()
    ]
    result = pd.DataFrame(
        rows, columns=["formula", "family", "A1", "A2", "B1", "B2", read.heading(target)]
    )
    write_table(result, output)
    return result
