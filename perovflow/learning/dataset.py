"""Rows to learn from or to predict: compounds, numeric features, or both."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.listing import compounds, perovskite_rows
from perovflow.errors import InputError
from perovflow.learning.features import Floats
from perovflow.tables.columns import quantity
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.thermo.units import PER_ATOM, check_size, per_atom, per_ev

log = logging.getLogger(__name__)

# Of several values for one compound, the lowest is its ground state's.
ENERGIES = PER_ATOM
LARGEST = 1e100


@dataclass(frozen=True)
class Dataset:
    table: Table
    perovskites: list[Perovskite] | None
    features: dict[str, Floats]
    targets: dict[str, Floats]  # by heading

    @classmethod
    def of(
        cls,
        name: str,
        perovskites: list[Perovskite] | None,
        heading: str,
        values: Floats,
        features: Floats | None = None,
    ) -> "Dataset":
        table = Table(pd.DataFrame(index=range(len(values))), name)
        columns = {} if features is None else {str(k): x for k, x in enumerate(features.T)}
        return cls(table, perovskites, columns, {heading: values})

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: NDArray[np.intp]) -> "Dataset":
        kept = self.perovskites and [self.perovskites[row] for row in rows]
        features, targets = (
            {k: v[rows] for k, v in d.items()} for d in (self.features, self.targets)
        )
        return Dataset(self.table.only(rows), kept, features, targets)

    @property
    def heading(self) -> str:
        return next(iter(self.targets))

    @property
    def target(self) -> Floats:
        return self.targets[self.heading]

    @property
    def matrix(self) -> Floats:
        return np.array(list(self.features.values())).reshape(len(self.features), len(self)).T

    @property
    def identities(self) -> NDArray[np.intp]:
        """A number for each row, shared by rows that no model could tell apart."""
        seen: dict[object, int] = {}
        keys = zip(self.perovskites or " " * len(self), map(bytes, self.matrix), strict=True)
        return np.array([seen.setdefault(key, len(seen)) for key in keys], dtype=np.intp)

    @property
    def fingerprints(self) -> NDArray[np.uint64]:
        """Like `identities`, but the same in any table."""
        formulas = [p.formula for p in self.perovskites] if self.perovskites else ""
        cells = pd.DataFrame(self.matrix).assign(formula=formulas)
        return np.asarray(pd.util.hash_pandas_object(cells, index=False), np.uint64)

    def in_units_of(self, heading: str) -> "Dataset":
        ours, theirs = per_ev(self.heading), per_ev(heading)
        factor = theirs / ours if ours and theirs else 1
        return replace(self, targets={heading: self.target * factor})

    def first_of_each(self, order: NDArray[np.intp]) -> "Dataset":
        return self[order[np.unique(self.identities[order], return_index=True)[1]]]

    def merged(self) -> "Dataset":
        """One row for each compound: its lowest energy, or else the mean of its values."""
        identities, merged = (
            self.identities,
            self.first_of_each(np.argsort(self.target, kind="stable")),
        )
        if quantity(self.heading) in ENERGIES:
            return merged
        means = np.bincount(identities, self.target) / np.bincount(identities)
        return replace(merged, targets={self.heading: means})


def _of_one_scheme(table: Table) -> Table:
    """A table that perovflow wrote may hold energies on several scales, and its elements."""
    if {"kind", "scheme"} <= set(table.cells):
        table = table.only((~table.cells["kind"].isin(["reference", "phase"])).to_numpy())
    if {"scheme", "engine"} <= set(table.cells):
        engines = table.cells.drop_duplicates("scheme")["engine"]
    else:
        engines = table.cells.get("engine", pd.Series()).drop_duplicates()
    if len(engines) > 1 and {"state", "atoms"} <= set(table.cells):
        raise InputError(
            f"{table.source} has results of several schemes ({', '.join(engines)}). Split it by "
            "its column 'scheme' or 'engine', and give the other parts as sources."
        )
    return table


def numeric_columns(table: Table, others: Sequence[str]) -> list[str]:
    """The columns that vary, and have a number in every row. One with no name is an index."""
    found, partial = [], []
    headings = table.cells.columns.drop(list(others))
    for heading in headings[~headings.str.fullmatch(r"column 1|Unnamed: 0")]:
        try:
            values = table.numbers(heading)
        except InputError:
            if pd.to_numeric(table.cells[heading], errors="coerce").notna().mean() > 0.5:
                partial.append(heading)
            continue
        if not (empty := np.isnan(values)).any() and np.ptp(values):
            found.append(heading)
        elif empty.any() and not empty.all():
            partial.append(heading)
    if partial:
        log.warning("Left out, since some rows have no number there: %s.", ", ".join(partial))
    return found


def dataset(
    table: Table,
    targets: Sequence[str] = (),
    features: Sequence[str] = (),
    with_formulas: bool | None = None,
    bad_rows: Literal["refuse", "skip"] = "refuse",
) -> Dataset:
    """Rows with no value for a target are left out, and counted in the log."""
    headings = []
    for given in dict.fromkeys(table.heading(name) for name in targets):
        table, heading = per_atom(table, given)
        check_size(table, heading)
        headings.append(heading)
    if twice := set(headings) & {table.heading(name) for name in features}:
        raise InputError(f"{min(twice)} cannot be both a target and a feature.")
    for heading in headings:
        values = table.numbers(heading)
        if (empty := np.isnan(values)).all():
            raise InputError(f"{table.source} has no value under {heading}.")
        if (huge := np.abs(values) > LARGEST).any():
            raise InputError(f"{table.place(int(huge.argmax()))}: its {heading} is beyond belief.")
        if empty.any():
            log.warning(
                "%s: %d rows have no %s, and are left out.", table.source, empty.sum(), heading
            )
        table = table.only(~empty)
    if with_formulas is None:
        with_formulas = bool(not features or table.find("formula"))
    if targets:
        table = _of_one_scheme(perovskite_rows(table) if with_formulas else table)
    perovskites = None
    if with_formulas:
        table, perovskites = vars(compounds(table, bad_rows)).values()
    columns = {name: table.numbers(name) for name in features}
    for name, values in columns.items():
        if (unusable := ~(np.abs(values) < LARGEST)).any():
            raise InputError(f"{table.place(int(unusable.argmax()))}: it has no usable {name}.")
    return Dataset(table, perovskites, columns, {h: table.numbers(h) for h in headings})


def source_dataset(given: Tabular, target: str, features: Sequence[str] = ()) -> Dataset:
    """FILE or FILE:COLUMN. The column is by default the target's, or else the formation energy."""
    column = ""
    if not isinstance(given, pd.DataFrame) and not Path(given).exists() and ":" in str(given):
        given, column = str(given).rsplit(":", 1)
    table = read_table(given, ["formula", column or target, *features])
    found = table.find(target) or table.find(quantity(target)) or table.find("e_form")
    rows = dataset(table, [column or found or target], features, bad_rows="skip").merged()
    log.info("Source %s: %s of %d compounds.", table.source, rows.heading, len(rows))
    return rows
