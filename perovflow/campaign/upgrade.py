"""Brings a store of format 1 to format 2, and withdraws the results of it that were wrong.

No raw result is changed or deleted. Each step may be repeated, so it can be killed at any point.
"""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from perovflow.campaign.file.picks import goal_of
from perovflow.campaign.imported.rereading import update_imported
from perovflow.campaign.results import summarise
from perovflow.chemistry.composition import Perovskite
from perovflow.errors import InputError
from perovflow.properties.registry import property_named
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.records import (
    FORMAT_VERSION,
    Calculation,
    CampaignRecord,
    Derivation,
    Findings,
    PhaseSet,
    Verification,
    scale_key,
)
from perovflow.settings import first_defaults
from perovflow.stores.database import Database
from perovflow.structures.hosts import Host
from perovflow.thermo.dopants import DOPANT_ENERGY, stray_correction, switches_u
from perovflow.thermo.stability import Conditions
from perovflow.workflows.competing_phases import OFFLINE_NAME, offline_phases
from perovflow.workflows.derived import derived
from perovflow.workflows.verification import Tests

log = logging.getLogger(__name__)

AT_ONCE = 500


def _why_wrong(c: Calculation) -> str:
    """Of a calculation that perovflow made itself."""
    if not c.start:
        return ""
    by_vasp = c.scheme.program == "vasp"
    by_model = c.origin == "potential" and c.scale != "own"
    by_default = by_vasp and "Yb" not in c.settings["potcar"]
    if "Yb" in c.start.geometry.symbols and (by_model or by_default):
        return "its Yb was computed as Yb2+"
    if by_vasp and c.scale == "mp" and c.settings["incar"].get("AGGAC", 1) != 1:
        return "AGGAC took it off the Materials Project's scale"
    return ""


def _mixed_sites(record: CampaignRecord) -> bool:
    """Whether its host's file has an order, which format 1 lost in building each cell."""
    host = record.settings.get("host") or ""
    with suppress(InputError):
        return "sites" in record.settings and bool(Host.read(Path(host)).parent.occupancies)
    return False


def withdrawn(c: Calculation, cause: str) -> Calculation:
    """It keeps its raw energy. Under a setup of its own, it is neither ranked nor counted."""
    return c.updated(
        setup=f"{c.setup} withdrawn",
        state=c.state if c.ended else "cancelled",
        excluded=f"it is withdrawn, because {cause}",
        e_form=None,
        properties={},
        vacancies=None,
    )


def _dopant_energy(c: Calculation, database: Database) -> Calculation:
    (host,) = database.get([c.parent])
    if c.scale == "mp" and (metals := switches_u(host.geometry.counts, c.geometry.counts)):
        return withdrawn(c, f"{' and '.join(sorted(metals))} has U in only one of it and its host")
    assert c.configuration is not None
    value = c.properties[DOPANT_ENERGY] - stray_correction(c, host) / len(c.configuration.sites)
    return c.updated(properties=c.properties | {DOPANT_ENERGY: value})


def _calculation(
    doc: dict[str, Any], database: Database, references: list[Calculation]
) -> Calculation:
    c = Calculation.model_validate(doc).updated(format=FORMAT_VERSION)
    if c.vacancies and c.origin != "imported":
        done = Derivation(settings=doc["vacancies"]["settings"], cause=c.vacancies.cause)
        c = c.updated(derivations={VACANCY_ENERGY.name: done})
    if c.sites and c.kind != "phase":
        c = c.updated(formula=Perovskite.stored(c.sites).formula)
    if c.kind == "phase" and c.start and c.start.b_sites:
        c = c.updated(start=c.start.model_copy(update={"may_transform": True}))
        c = c.updated(state="failed") if c.state == "not_perovskite" else c
    if cause := _why_wrong(c):
        c = withdrawn(c, cause)
    elif DOPANT_ENERGY in c.properties:
        c = _dopant_energy(c, database)
    return derived(c, references)


def _phase_set(old: dict[str, Any]) -> PhaseSet | None:
    if not old.get("phases"):
        return None
    if not old["phase_set"].startswith(OFFLINE_NAME):
        phases = [row for row in old["phases"] if "Yb" not in row[0]]
        return PhaseSet(source=old["phase_set"], phases=phases, complete=old["complete"])
    from perovflow.engines.potential import Potential

    phases = [row for row in old["phases"] if "Yb" not in row[0]]
    cations = {symbol for row in phases for symbol in row[2].split()}
    searched = {tuple(sorted(row[2].split())) for row in phases}
    searched |= set(offline_phases([cations], compute=False))
    return PhaseSet(
        source=OFFLINE_NAME,
        phases=phases,
        searched=sorted("-".join([*system, "O"]) for system in searched),
        potential=Potential().scale_key,
    )


def _verifications(old: dict[str, Any], database: Database) -> list[Verification]:
    """The words are written again from the calculations, since the old ones held a height."""
    made, found = defaultdict(list), []
    for c in database.find("created", kind="verification"):
        made[c.setup, c.formula].append(c)
    for judged in old.get("judgements", []):
        (candidate,) = database.get([judged["candidate"]])
        for (_, formula), runs in made.items():
            searches = [c for c in runs if c.variant == "search"]
            by_dft = [c for c in runs if c.origin == "dft"]
            same = (
                formula == candidate.formula and (by_dft or searches)[0].engine == judged["engine"]
            )
            if same and searches and all(c.ended and not c.excluded for c in [candidate, *runs]):
                found.append(Tests(candidate, searches[-1], by_dft).shown())
                break
    return found


def _record(old: CampaignRecord, database: Database) -> CampaignRecord:
    changes: dict[str, Any] = {"format": FORMAT_VERSION}
    if settings := old.settings:
        conditions = Conditions.model_validate(settings.get("conditions", {}))
        names = goal_of(settings).quantities
        changes["quantities"] = {name: property_named(name).shown(conditions) for name in names}
        changes["defaults"] = first_defaults()
        changes["settings"] = {"verify": {"top": 0}} | settings
        for c in database.find(limit=1, setup=old.setup, kind="candidate"):
            changes["scheme"] = scale_key(c.scheme_id, c.scale)
    return old.model_copy(update=changes)


def upgrade(database: Database) -> None:
    store = database.store("calculations")
    old = [row["key"] for row in database.rows(["key"]) if row["format"] < FORMAT_VERSION]
    log.info("Bringing the store of %s to format %d.", database.directory, FORMAT_VERSION)
    references = [c for c in database.find(kind="reference") if not _why_wrong(c)]
    for first in range(0, len(old), AT_ONCE):
        docs = list(store.query({"key": {"$in": old[first : first + AT_ONCE]}}))
        database.save([_calculation(doc, database, references) for doc in docs])
    update_imported(database)
    if (record := database.campaign()).format < FORMAT_VERSION and _mixed_sites(record):
        mixed = database.find(setup=record.setup, kind="candidate")
        cause = "its cell was built without the order of the host's file"
        database.save([derived(withdrawn(c, cause), references) for c in mixed])
    key = f"{database.key}/findings"
    found = database.store("campaigns").query_one({"key": key})
    if found and found["format"] < FORMAT_VERSION:
        kept = {name: found[name] for name in ("left_to_find", "sources")}
        phase_set, shown = _phase_set(found), _verifications(found, database)
        database.save_campaign(Findings(key=key, phase_set=phase_set, verifications=shown, **kept))
    if record.format < FORMAT_VERSION:
        database.save_campaign(_record(record, database))
        if record.settings:
            summarise(database)
