"""Competing phases that a user brings: a table, or a file of pymatgen entries."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ase.data import chemical_symbols
from monty.io import zopen
from numpy.typing import NDArray

from perovflow.chemistry.composition import reduced_formula
from perovflow.chemistry.elements import element
from perovflow.chemistry.formulas import compound_counts
from perovflow.errors import InputError, SchemeError
from perovflow.tables.reading import MAX_BYTES, Table, Tabular, read_table
from perovflow.thermo.hull import OXYGEN, Hull, Mixtures
from perovflow.thermo.labels import Labels, corrections, functional, one_scheme, table_labels
from perovflow.thermo.units import formation_energies

# eV/atom. Yb2O3 is measured at -3.76 and computed near -4 with Yb_3, but near -3.1 with Yb_2.
TRIVALENT_YB2O3 = -3.45
MIXING = "Mixing"  # in the name of pymatgen's class for it


@dataclass(frozen=True)
class Competitors:
    phases: Hull
    name: str
    complete: bool  # meant to hold every known phase
    labels: Labels = field(default_factory=dict)
    offline: bool = False  # whether they are the potential's own

    def covers(self, systems: Sequence[set[str]]) -> NDArray[np.bool_]:
        """Whether it is complete, and has each one's cations in oxides alone and with another."""
        oxides = self.phases.mixtures[self.phases.mixtures.oxygen > 0]
        has = oxides.fractions[:, oxides.numbers != OXYGEN] > 0
        symbols = np.array(chemical_symbols)[oxides.numbers[oxides.numbers != OXYGEN]]
        held = {frozenset(symbols[row].tolist()) for row in has[has.sum(axis=1) <= 2]}

        def covered(cations: set[str]) -> bool:
            paired = {
                e for pair in combinations(cations, 2) if frozenset(pair) in held for e in pair
            }
            alone = all(frozenset([symbol]) in held for symbol in cations)
            return alone and (len(cations) < 2 or paired == cations)

        return np.array(
            [self.complete and ("O" not in each or covered(each - {"O"})) for each in systems]
        )

    def without_divalent_ytterbium(self) -> "Competitors":
        """Without its Yb, if that is from the Yb_2 POTCAR, and so no match for Yb3+."""
        mixtures, oxide = self.phases.mixtures, Mixtures.of([{"Yb": 2, "O": 3}])
        if "Yb" not in mixtures.symbols or self.phases.lowest(oxide).energies[0] < TRIVALENT_YB2O3:
            return self
        return replace(self, phases=self.phases.within(mixtures.symbols - {"Yb"}))


def compositions_of(table: Table) -> Mixtures:
    counts = []
    for row, formula in enumerate(table.text("formula")):
        try:
            counts.append(compound_counts(formula))
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
    return Mixtures.of(counts)


def _of_table(table: Table) -> Competitors:
    energies = formation_energies(table)
    if (empty := np.isnan(energies)).any():
        names = ", ".join(table.only(empty).text("formula")[:5])
        raise InputError(f"{table.place(int(empty.argmax()))}: there is no e_form for {names}.")
    phases = Hull(table.text("formula"), compositions_of(table), energies)
    return Competitors(phases, Path(table.source).name, True, table_labels(table))


def _correction(entry: Mapping[str, Any]) -> tuple[float, str]:
    """eV, and the name of the set that it is from."""
    adjustments = entry.get("energy_adjustments") or []
    sets = {(each.get("cls") or {}).get("@class", "") for each in adjustments} - {""}
    amount = float(entry.get("correction") or 0)
    return amount, "+".join(sorted(sets)) or ("unnamed corrections" if amount else "")


def _labels(
    source: str,
    names: list[str],
    entries: Sequence[Mapping[str, Any]],
    sets: Sequence[str],
    counts: list[dict[str, float]],
) -> Labels:
    """The scheme that all the entries share. Raises SchemeError, naming them, if there is none."""
    runs = [functional((x.get("parameters") or {}).get("run_type")) for x in entries]
    compounds = [len(each) > 1 for each in counts]
    # The Materials Project's mixing scheme shifts r2SCAN entries onto the GGA hull, or, where
    # r2SCAN gives the hull, the GGA ones onto that. Either way all of one functional are shifted.
    shifted = [MIXING in name for name in sets]
    one_scheme(
        source,
        "entries with and without the adjustment that mixes GGA with r2SCAN",
        (
            (name, "the adjustment" * moved)
            for name, run, moved, compound in zip(names, runs, shifted, compounds, strict=True)
            if moved or (compound and run in compress(runs, shifted))
        ),
    )
    unshifted = [pair for *pair, moved in zip(names, runs, shifted, strict=True) if not moved]
    kind = one_scheme(source, "functionals", ((name, run) for name, run in unshifted if run))
    # Every oxide gets a correction from any set, so one that has none was left out.
    one_scheme(
        source,
        "sets of corrections",
        (
            (name, used)
            for name, used, moved, each in zip(names, sets, shifted, counts, strict=True)
            if not moved and (used or ("O" in each and len(each) > 1))
        ),
    )
    if any(shifted):
        if not {"R2SCAN", "GGA"} <= set(runs):
            moved = ", ".join(list(compress(names, shifted))[:5])
            raise SchemeError(
                f"{source} has the adjustment that mixes GGA with r2SCAN on {moved}, but does "
                "not hold entries of both functionals."
            )
        return {"functional": "GGA_GGA+U_R2SCAN"}
    return {"corrections": corrections(max(sets, key=len))} | ({"functional": kind} if kind else {})


def of_entries(entries: Sequence[Mapping[str, Any]], source: str) -> Competitors:
    """From pymatgen entries as plain dicts, with total energies and their corrections."""
    counts = [
        {element(e.rstrip("0123456789+-.")): float(n) for e, n in x["composition"].items() if n}
        for x in entries
    ]
    formulas = [
        reduced_formula({e: int(n) for e, n in c.items()})
        if all(n % 1 == 0 for n in c.values())
        else "".join(f"{e}{n:g}" for e, n in c.items())
        for c in counts
    ]
    names = [
        f"{x.get('entry_id') or k + 1} ({f})"
        for k, (x, f) in enumerate(zip(entries, formulas, strict=True))
    ]
    amounts, sets = zip(*map(_correction, entries), strict=True)
    labels = _labels(source, names, entries, sets, counts)
    mixtures = Mixtures.of(counts)
    per_atom = (np.array([float(x["energy"]) for x in entries]) + amounts) / [
        sum(c.values()) for c in counts
    ]
    elements = np.where(mixtures.fractions == 1, per_atom[:, None], np.inf).min(axis=0)
    for column in np.flatnonzero(np.isinf(elements)):
        users = ", ".join(names[row] for row in np.flatnonzero(mixtures.fractions[:, column])[:5])
        raise SchemeError(
            f"{source} has no entry of pure {chemical_symbols[mixtures.numbers[column]]}, "
            f"which {users} need."
        )
    return Competitors(
        Hull(formulas, mixtures, per_atom - mixtures.fractions @ elements), source, True, labels
    )


def _entries_in(path: Path) -> list[dict[str, Any]]:
    """Read as plain JSON: no class that the file names is imported."""
    if ".json" not in [suffix.lower() for suffix in path.suffixes] or not path.is_file():
        return []
    try:
        with zopen(path, "rb") as file:
            data = json.loads(file.read(MAX_BYTES))
    except (ValueError, EOFError):  # perhaps JSON lines; the table reader will say
        return []
    data = data.get("entries", data.get("all_entries", data)) if isinstance(data, dict) else data
    items = (
        list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else []
    )
    return (
        items
        if any(isinstance(x, dict) and isinstance(x.get("composition"), dict) for x in items)
        else []
    )


def read_competitors(given: Tabular | Sequence[Any]) -> Competitors:
    """A table of `formula, e_form`, a JSON file of entries, or a list of pymatgen entries."""
    if isinstance(given, str | PathLike):
        entries, name = _entries_in(path := Path(given).expanduser()), path.name
        if not entries:
            return _of_table(read_table(given, ["formula", "e_form"]))
    elif isinstance(given, pd.DataFrame):
        return _of_table(read_table(given))
    else:
        entries, name = (
            [x if isinstance(x, dict) else x.as_dict() for x in list[Any](given)],
            "The list",
        )
    try:
        return of_entries(entries, name)
    except (KeyError, TypeError, AttributeError, ZeroDivisionError, ValueError) as error:
        raise InputError(f"{name} has an entry that cannot be read: {error}") from None
