"""The energy above the hull of each row of a table."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from ase.data import chemical_symbols

from perovflow.chemistry.listing import with_true_formulas
from perovflow.chemistry.ytterbium import ESTIMATED
from perovflow.commands.destinations import writes
from perovflow.errors import SchemeError
from perovflow.files import Where
from perovflow.settings import validated
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.tables.writing import write_table
from perovflow.thermo.competitors import (
    Competitors,
    compositions_of,
)
from perovflow.thermo.hull import OXYGEN, Floats, Mixtures
from perovflow.thermo.labels import MP_2020, conflict, table_labels
from perovflow.thermo.oxygen import log_pressure
from perovflow.thermo.scales import OTHER_SCALE, offsets_from_2020
from perovflow.thermo.sources import OFFLINE
from perovflow.thermo.stability import RESOLUTION, Conditions, Landscape, oxygen_window
from perovflow.thermo.units import formation_energies
from perovflow.workflows.competing_phases import competitors

log = logging.getLogger(__name__)

POTENTIAL = "potential:sevennet-0"
SUSPICIOUS_OFFSET = 0.02  # eV/atom


def _competitors(references: Any, systems: list[set[str]], table: Table) -> Competitors:
    found = competitors(references, systems)
    if found.offline and (lacking := next((s for s in systems if "O" not in s), None)):
        raise SchemeError(
            f"The offline phases are oxides, and {'-'.join(sorted(lacking))} is none. "
            "Name references."
        )
    # perovflow's own results have Yb3+.
    return found.without_divalent_ytterbium() if {"engine", "state"} <= set(table.cells) else found


def _causes(found: Competitors, systems: list[set[str]]) -> list[str]:
    """For each chemical system, the elements that the references lack. Some must lack none."""
    symbols = found.phases.mixtures.symbols | {"O"}
    causes = [
        f"{found.name} has no entry with {', '.join(sorted(system - symbols))}"
        * bool(system - symbols)
        for system in systems
    ]
    if all(causes):
        raise SchemeError(f"{causes[0]}, so no row can have a height.")
    for cause in sorted(set(causes) - {""}):
        log.warning("%s, so its compounds have no height.", cause)
    return causes


def _windows(landscape: Landscape, mixtures: Mixtures, e_form: Floats, kelvin: float) -> Floats:
    """For each row, log10 of the lowest and the highest pO2 in atm at which it is stable.

    One that lies above the closed hull by less than DFT can resolve counts as on it.
    """
    floor = landscape.phases.lowest(mixtures).energies
    windows = np.full((len(mixtures), 2), np.nan)
    for row in np.flatnonzero((e_form - floor < RESOLUTION) & (mixtures.oxygen > 0)):
        found = oxygen_window(
            landscape.phases, mixtures[row : row + 1], min(e_form[row], floor[row])
        )
        windows[row] = [log_pressure(potential, kelvin) for potential in found]
    return windows.round(3)


def _same_scale(table: Table, references: Competitors) -> None:
    """As far as the table says how it was computed."""
    cause = conflict(table_labels(table), references.labels)
    # The potential's errors cancel against its own, and would not against DFT's.
    if (
        references.offline
        and "engine" in table.cells
        and (other := set(table.text("engine")) - {POTENTIAL, ""})
    ):
        cause = f"engine {min(other)} against {POTENTIAL}"
    if cause:
        names = ", ".join(table.text("formula")[:5])
        raise SchemeError(
            f"{table.source} ({names}) is not on the scale of {references.name}: {cause}."
        )


def _also_on_2020(table: Table, references: Competitors, mixtures: Mixtures) -> None:
    """References that name no scale are measured, if the table's own is that of 2020."""
    if "corrections" in references.labels or not table_labels(table).items() >= MP_2020.items():
        return
    offsets, formulas = offsets_from_2020(references, mixtures), table.text("formula")
    worst = [k for k in np.argsort(-abs(offsets))[:5] if abs(offsets[k]) > SUSPICIOUS_OFFSET]
    said = (
        f"{table.source} has the 2020 corrections, and {references.name} seems not to: its binary "
        f"oxides differ by {', '.join(f'{offsets[k]:+.3f} for {formulas[k]}' for k in worst)} "
        "(eV/atom). If it has them, give it a column 'corrections' that says MP2020."
    )
    if abs(offsets).max() > OTHER_SCALE:
        raise SchemeError(said)
    if worst:
        log.warning("%s", said)


def _warn_of_offset(landscape: Landscape, mixtures: Mixtures, e_form: Floats) -> None:
    twins = landscape.twins(mixtures, np.ones_like(landscape.perovskites))
    differences = e_form[twins >= 0] - landscape.phases.energies[twins[twins >= 0]]
    if (
        len(differences) >= 3
        and np.std(differences) < abs(offset := np.median(differences)) > SUSPICIOUS_OFFSET
    ):
        log.warning(
            "The %d compounds that the references hold too lie %+.3f eV/atom from them. "
            "Are both on one scale?",
            len(differences),
            offset,
        )


@writes(output="table")
def hull(
    table: Tabular,
    references: Tabular | Sequence[Any] = OFFLINE,
    output: Where | None = None,
    temperature: float | None = None,
    po2: float = 0.21,
) -> pd.DataFrame:
    """From `formula, e_form`: the height above the references' hull, negative below it.

    `references` is a table, a file or list of pymatgen entries, "materials_project", "optimade" or
    "offline". A `temperature` in K opens the system to oxygen at `po2` atm, and adds the window
    of pressures in which each compound is stable. Heights are then in eV for each cation.
    """
    conditions = validated(Conditions, {"temperature": temperature, "po2": po2})
    whole = read_table(table, ["formula", "e_form"])
    energies = formation_energies(whole)
    if not (known := np.isfinite(energies)).all():
        log.warning("%s: %d rows have no e_form, and so no height.", whole.source, (~known).sum())
    if not known.any():
        raise SchemeError(f"{whole.source} has no value under e_form.")
    read, e_form = whole.only(known), energies[known]
    mixtures = compositions_of(read)
    first, which = np.unique(mixtures.systems, axis=0, return_index=True, return_inverse=True)[1:]
    systems = [
        {chemical_symbols[z] for z in mixtures.numbers[mixtures.fractions[row] > 0]}
        for row in first
    ]
    found = _competitors(references, systems, read)
    causes = np.array(_causes(found, systems))[which := which.ravel()]
    _same_scale(read, found)
    _also_on_2020(read, found, mixtures)
    if conditions.temperature and (mixtures.oxygen == 1).any():
        raise SchemeError("In a system open to oxygen, oxygen itself has no height.")
    landscape = Landscape.of(
        found.phases.within(mixtures.symbols | {chemical_symbols[OXYGEN]}),
        conditions.potential,
    )
    _warn_of_offset(landscape, mixtures, e_form)
    floor = landscape.floor(mixtures)
    columns: dict[str, Any] = {
        "e_above_hull": floor.heights(e_form).round(10),
        "decomposes_to": floor.products(),
    }
    if conditions.temperature:
        low, high = _windows(landscape, mixtures, e_form, conditions.temperature).T
        columns |= {"log10_po2_min": low, "log10_po2_max": high}
    columns |= {"lower_bound": ~found.covers(systems)[which], "references": found.name}
    columns |= {"e_above_hull_unit": conditions.unit}
    rows = pd.DataFrame(columns, index=np.flatnonzero(known))
    found_rows = rows[causes == ""].reindex(range(len(whole)))
    if any(causes):
        found_rows["cause"] = pd.Series(causes, rows.index)
    if found.offline and "Yb" in mixtures.symbols:
        estimated = [ESTIMATED * ("Yb" in system) for system in systems]
        found_rows["note"] = pd.Series(np.array(estimated)[which], rows.index)
    result = pd.concat(
        [
            pd.DataFrame({"formula": whole.text("formula")}),
            found_rows,
            pd.DataFrame({"e_form": energies}),
        ],
        axis=1,
    )
    write_table(result := with_true_formulas(result), output)
    return result
