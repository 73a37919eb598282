"""The energy above the hull of each row of a table."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from ase.data import chemical_symbols

from perovflow.campaign.destinations import writes
from perovflow.chemistry.listing import with_true_formulas
from perovflow.errors import SchemeError
from perovflow.files import Where
from perovflow.settings import validated
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.tables.writing import write_table
from perovflow.thermo.competitors import (
    Competitors,
    compositions_of,
    read_competitors,
)
from perovflow.thermo.hull import OXYGEN, Floats, Mixtures
from perovflow.thermo.labels import MP_2020, conflict, table_labels
from perovflow.thermo.oxygen import log_pressure
from perovflow.thermo.sources import OFFLINE, ONLINE, phase_source
from perovflow.thermo.stability import Conditions, Landscape, oxygen_window
from perovflow.thermo.units import formation_energies

log = logging.getLogger(__name__)

POTENTIAL = "potential:sevennet-0"
SUSPICIOUS_OFFSET = 0.02  # eV/atom


def _competitors(references: Any, systems: list[set[str]]) -> tuple[Competitors, bool]:
    """And whether they are the offline ones."""
    source = phase_source(references) if isinstance(references, str | PathLike) else references
    if isinstance(source, str) and source == OFFLINE:
        from perovflow.campaign.competition import OFFLINE_NAME, offline_phases
        from perovflow.thermo.phases import hull_of

        if lacking := next((system for system in systems if "O" not in system), None):
            raise SchemeError(
                f"The offline phases are oxides, and {'-'.join(sorted(lacking))} is none. "
                "Name references."
            )
        phases = [phase for listed in offline_phases(systems).values() for phase in listed]
        return Competitors(hull_of(phases), OFFLINE_NAME.format(POTENTIAL), False, MP_2020), True
    if isinstance(source, str):
        from perovflow.thermo.online import materials_project

        return materials_project(systems, with_key=source == ONLINE[0]), False
    return read_competitors(source), False


def _same_scale(table: Table, competitors: Competitors, offline: bool) -> None:
    """As far as the table says how it was computed."""
    cause = conflict(table_labels(table), competitors.labels)
    # The potential's errors cancel against its own, and would not against DFT's.
    if (
        offline
        and "engine" in table.cells
        and (other := set(table.text("engine")) - {POTENTIAL, ""})
    ):
        cause = f"engine {min(other)} against {POTENTIAL}"
    if cause:
        names = ", ".join(table.text("formula")[:5])
        raise SchemeError(
            f"{table.source} ({names}) is not on the scale of {competitors.name}: {cause}."
        )


def _also_on_2020(table: Table, competitors: Competitors, mixtures: Mixtures) -> None:
    """References that name no scale are measured, if the table's own is that of 2020."""
    if "corrections" in competitors.labels or not table_labels(table).items() >= MP_2020.items():
        return
    from perovflow.campaign.competition import OTHER_SCALE, offsets_from_2020

    offsets, formulas = offsets_from_2020(competitors, mixtures), table.text("formula")
    worst = [k for k in np.argsort(-abs(offsets))[:5] if abs(offsets[k]) > SUSPICIOUS_OFFSET]
    said = (
        f"{table.source} has the 2020 corrections, and {competitors.name} seems not to: its binary "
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
    of pressures in which each compound is stable.
    """
    conditions = validated(Conditions, {"temperature": temperature, "po2": po2})
    whole = read_table(table, ["formula", "e_form"])
    energies = formation_energies(whole)
    if not (known := np.isfinite(energies)).all():
        log.warning("%s: %d rows have no e_form, and so no height.", whole.source, (~known).sum())
    if not known.any():
        raise SchemeError(f"{whole.source} has no value under e_form.")
    read, e_form = whole.only(known), energies[known]
    mixtures, formulas = compositions_of(read), read.text("formula")
    first, which = np.unique(mixtures.systems, axis=0, return_index=True, return_inverse=True)[1:]
    systems = [
        {chemical_symbols[z] for z in mixtures.numbers[mixtures.fractions[row] > 0]}
        for row in first
    ]
    competitors, offline = _competitors(references, systems)
    if not offline:
        competitors.require(
            {
                e: f"{formulas[row]}, line {read.cells.index[row]}"
                for row, system in zip(first, systems, strict=True)
                for e in system
            }
        )
    _same_scale(read, competitors, offline)
    _also_on_2020(read, competitors, mixtures)
    if conditions.temperature and (mixtures.oxygen == 1).any():
        raise SchemeError("In a system open to oxygen, oxygen itself has no height.")
    landscape = Landscape.of(
        competitors.phases.within(mixtures.symbols | {chemical_symbols[OXYGEN]}),
        conditions.potential,
    )
    _warn_of_offset(landscape, mixtures, e_form)
    floor = landscape.floor(mixtures)
    columns: dict[str, Any] = {
        "e_above_hull": floor.heights(e_form).round(10),
        "decomposes_to": floor.products(),
    }
    if conditions.temperature:
        closed = e_form - landscape.phases.lowest(mixtures).energies
        windows = np.full((len(read), 2), np.nan)
        for row in np.flatnonzero((closed < 1e-9) & (mixtures.oxygen > 0)):
            found = oxygen_window(landscape.phases, mixtures[row : row + 1], e_form[row])
            windows[row] = [log_pressure(potential, conditions.temperature) for potential in found]
        columns |= {
            "log10_po2_min": windows[:, 0].round(3),
            "log10_po2_max": windows[:, 1].round(3),
        }
    columns |= {
        "lower_bound": ~competitors.covers(systems)[which.ravel()],
        "references": competitors.name,
    }
    found_rows = pd.DataFrame(columns, index=np.flatnonzero(known)).reindex(range(len(whole)))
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
