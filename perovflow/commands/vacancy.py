"""Oxygen vacancy energies of given compounds, or of those that a folder holds already."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perovflow.campaign.store import open_campaign
from perovflow.commands.destinations import writes
from perovflow.commands.given import as_given, listed
from perovflow.commands.relax import first_calculations
from perovflow.commands.workspace import follow_compound, workspace
from perovflow.errors import InputError, SchemeError
from perovflow.files import Where
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.records import Calculation, Vacancies
from perovflow.settings import validated
from perovflow.tables.writing import write_table
from perovflow.thermo.stability import Conditions
from perovflow.thermo.vacancies import OxygenReference, in_gas, summary
from perovflow.workflows.vacancy import VacancySettings

if TYPE_CHECKING:
    from perovflow.commands.given import Given

log = logging.getLogger(__name__)

NUMBERS = ["e_vac", "e_vac_min", "e_vac_std", "e_vac_boltzmann", "delta", "size_change"]
COLUMNS = [
    *("formula", "e_vac", "e_vac_min", "e_vac_std", "engine", "e_vac_boltzmann", "delta"),
    *("delta_is_lower_bound", "temperature", "po2", "size_change", "atoms"),
    *("sites", "sampled", "host_lowered", "oxygen_reference", "state", "file", "cause"),
    *("formula_given", "perovskite", "note"),
]
SITE_COLUMNS = ["formula", "site", "multiplicity", "e_vac", "difference", "id"]
TOO_SMALL = 0.2  # eV


def vacancy_rows(
    host: Calculation, references: list[Calculation], gas: Conditions, oxygen: float | None = None
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """One for the compound, and one for each site."""
    assert gas.temperature is not None
    found = host.vacancies or Vacancies(cause=host.cause)
    row: dict[str, Any] = {
        "formula": host.formula,
        "engine": host.engine,
        "file": "",
        "perovskite": host.is_perovskite,
        "cause": found.cause,
        "note": host.note,
    }
    row |= {"state": "failed" if host.state == "done" else host.state}
    if not found.sites:
        return row, []
    row |= {"state": "done", "sites": len(found.sites), "host_lowered": found.lowered}
    row |= found.model_dump(include={"atoms", "sampled", "size_change"})
    try:
        if found.cause:
            raise SchemeError(found.cause)
        used = (
            OxygenReference.of(host, references)
            if oxygen is None
            else OxygenReference.given(oxygen)
        )
    except SchemeError as error:
        hint = ". Import it, or give half its energy as `oxygen`" * (not found.cause)
        shift, row["cause"] = None, f"{error}{hint}"
    else:
        shift = used.energy + used.correction
        row |= summary(found, used) | in_gas(found, used, gas.temperature, gas.po2)
        row |= gas.model_dump() | {"oxygen_reference": used.statement}
    if abs(found.size_change or 0) > TOO_SMALL:
        log.warning(
            "%s: twice the cell moves it by %+.2f eV, so it is not the dilute limit.%s",
            host.formula,
            found.size_change,
            " Only DFT can reach that." * (host.origin == "potential"),
        )
    return row, [
        {"formula": host.formula, "site": site.name, "id": site.calculation}
        | site.model_dump(include={"multiplicity", "difference"})
        | {"e_vac": None if shift is None else site.difference + shift}
        for site in found.sites
    ]


def _computed(
    given: list[Any],
    engine: Where | Mapping[str, Any],
    settings: VacancySettings,
    workers: int | None,
    directory: Where | None,
) -> tuple[list[Calculation], list[Calculation]]:
    # Of the kind `vacancy`, a compound needs no reference but O2.
    study, hosts = first_calculations(given, engine, "vacancy")
    study.options["vacancies"] = settings
    compounds = [(c.start.geometry.counts, c.atoms) for c in hosts if c.start]
    for host, (counts, atoms) in zip(hosts, compounds, strict=True):
        if not 0 < counts["O"] < atoms:
            raise InputError(f"{host.formula} is no oxide.")
    with workspace(
        study, hosts, workers, directory, VACANCY_ENERGY.work(compounds, study)
    ) as runner:
        for host in {c.id: c for c in hosts}.values():
            follow_compound(runner, host, [(VACANCY_ENERGY, study)], study)
        runner.run()
        return runner.database.as_stored(hosts), runner.references


def _stored(folder: Where) -> tuple[list[Calculation], list[Calculation]]:
    with open_campaign(folder) as database:
        ids = [row["id"] for row in database.rows(["id", "vacancies"]) if row.get("vacancies")]
        if not ids:
            raise InputError(
                f"{folder} holds no vacancies. An imported defect needs its host in the same "
                "cell, with the same settings, and both must be neutral."
            )
        return sorted(database.get(ids), key=lambda c: c.created), database.find(kind="reference")


def _is_folder(given: object) -> bool:
    with suppress(OSError):
        return isinstance(given, str | PathLike) and Path(given).expanduser().is_dir()
    return False


@writes(output="table", by_site="table")
def vacancy(
    structures: "Given | Iterable[Given]",
    engine: Where | Mapping[str, Any] = "potential",
    temperature: float = 1073,
    po2: float = 0.21,
    atoms: int = 40,
    sites: int = 6,
    size_check: bool = True,
    oxygen: float | None = None,
    workers: int | None = None,
    directory: Where | None = None,
    output: Where | None = None,
    by_site: Where | None = None,
) -> pd.DataFrame:
    """A row for each formula or structure, in eV for each neutral oxygen vacancy.

    Given a campaign's folder instead, it computes nothing and lists the vacancies held there.
    `oxygen` is half the energy of O2, in place of the scheme's own and of its correction. The
    result's `attrs["sites"]` has a dict for each site.
    """
    gas = validated(Conditions, {"temperature": temperature, "po2": po2})
    settings = validated(
        VacancySettings, {"atoms": atoms, "sites": sites, "size_check": size_check}
    )
    if oxygen is not None and not abs(oxygen) < 1e5:
        raise InputError("oxygen is an energy in eV.")
    given = listed(structures)
    if stored := len(given) == 1 and _is_folder(given[0]):
        hosts, references = _stored(given[0])
    else:
        hosts, references = _computed(given, engine, settings, workers, directory)
    rows, sited = zip(*(vacancy_rows(host, references, gas, oxygen) for host in hosts), strict=True)
    named = (
        rows
        if stored
        else [row | as_given(each, row["formula"]) for row, each in zip(rows, given, strict=True)]
    )
    table = pd.DataFrame(named, columns=COLUMNS).astype(dict.fromkeys(NUMBERS, float))
    table.attrs["sites"] = [{k: site[k] for k in SITE_COLUMNS} for each in sited for site in each]
    table = table.astype({"atoms": "Int64", "sites": "Int64"})
    write_table(table, output)
    write_table(pd.DataFrame(table.attrs["sites"], columns=SITE_COLUMNS), by_site)
    return table
