"""Energies in users' tables: their units, and whether the numbers can be in those units."""

import logging
import re
from dataclasses import replace

import numpy as np

from perovflow.chemistry.formulas import nominal
from perovflow.chemistry.notation import element_counts
from perovflow.errors import InputError
from perovflow.tables.columns import ENERGY_UNITS, in_ev_per_atom, quantity, unit
from perovflow.tables.reading import Table
from perovflow.thermo.hull import Floats

log = logging.getLogger(__name__)

PER_ATOM = ("e_form", "e_above_hull")
LOWEST_BELIEVABLE = -6.0  # eV/atom; no compound's formation energy is below -4.7
# What the typical row of a table stays below, in eV/atom or eV for each vacancy.
LARGEST_TYPICAL = {"e_form": 6.0, "e_above_hull": 3.0, "e_vac": 30.0, "e_vac_min": 30.0}
MOLAR = ("kj_mol", "kj_mol_1")
PER_FORMULA = re.compile(r"(?P<energy>m?ev|kj_mol|ry|ha)_(per_)?(f_?u|formula(_unit)?|abo3)(_1)?")


def per_ev(heading: str) -> float | None:
    """The column's units in one eV/atom or eV/vacancy. None if it holds no such energy."""
    if (name := quantity(heading)) in PER_ATOM:
        return (factor := in_ev_per_atom(heading)) and 1 / factor
    if name in LARGEST_TYPICAL:  # whose unit may go on: meV per O
        return 1 / next((f for u, f in ENERGY_UNITS.items() if unit(heading).startswith(u)), 1.0)
    return None


def _atoms_written(table: Table, per_abo3: bool) -> Floats:
    """NaN for a formula that cannot be read, which whoever reads the formulas will name."""
    atoms = np.full(len(table), np.nan)
    for row, formula in enumerate(table.text("formula")):
        try:
            atoms[row] = sum(
                (nominal(formula).counts if per_abo3 else element_counts(formula)).values()
            )
        except InputError:
            continue
    return atoms


def per_atom(table: Table, heading: str) -> tuple[Table, str]:
    """The table and heading, with a column in eV/atom added if that one is for each formula unit.

    A plain kJ/mol may be of atoms or of formula units. It is read only if just one can be meant.
    """
    name, written = quantity(heading), unit(heading)
    stated = PER_FORMULA.fullmatch(written)
    if name not in PER_ATOM or not (stated or written in MOLAR) or not table.find("formula"):
        return table, heading
    values = table.numbers(heading) * ENERGY_UNITS[stated["energy"] if stated else "kj_mol"]
    if not (stated or (values < LOWEST_BELIEVABLE).any()):
        raise InputError(
            f"{table.source}: is '{heading}' for a mole of atoms or of formula units? Write its "
            "unit as (kJ/mol atom) or as (kJ/mol f.u.)."
        )
    converted, values = f"{name} (eV/atom)", values / _atoms_written(table, "abo3" in written)
    log.info("%s: '%s' is for each formula unit, and is used in eV/atom.", table.source, heading)
    texts = ["" if np.isnan(value) else repr(value) for value in values.tolist()]
    cells = table.cells.assign(**{converted: texts}).astype({converted: "string"})
    return replace(table, cells=cells), converted


def check_size(table: Table, heading: str) -> None:
    """Refuses a column of energies that are far too large for the unit in its heading."""
    if not (factor := per_ev(heading)) or np.isnan(values := table.numbers(heading) / factor).all():
        return
    name = quantity(heading)
    if name == "e_form" and (low := values < LOWEST_BELIEVABLE).any():
        raise InputError(
            f"{table.place(row := int(low.argmax()))}: {values[row]:g} eV/atom is no formation "
            "energy. Is it a total energy, or per formula unit, or in meV? Give the unit in the "
            "heading, as in 'e_form (meV/atom)'."
        )
    # Heights are often zero, and a few wild rows are failed calculations.
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) and (typical := np.median(sizes)) > LARGEST_TYPICAL[name]:
        raise InputError(
            f"{table.source}: the values under '{heading}' are about {typical:.3g} eV, too large "
            f"for that quantity. Give their unit in the heading, as in '{name} (meV)'."
        )


def formation_energies(table: Table) -> Floats:
    """In eV/atom; NaN where a cell is empty."""
    table, heading = per_atom(table, table.heading("e_form"))
    if (factor := in_ev_per_atom(heading)) is None:
        raise InputError(f"{table.source}: the unit of '{heading}' is not an energy per atom.")
    check_size(table, heading)
    return factor * table.numbers(heading)
