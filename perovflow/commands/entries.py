"""A campaign's results as pymatgen entries."""

from collections import defaultdict

from pymatgen.core.entries import ComputedEntry, ComputedStructureEntry, ConstantEnergyAdjustment

from perovflow.campaign.store import open_campaign
from perovflow.errors import SchemeError
from perovflow.files import Where
from perovflow.records import Calculation
from perovflow.structures.files import to_pymatgen
from perovflow.thermo.formation import Formation, formation_energy


def _one_scale(found: list[Calculation], where: Where) -> None:
    schemes = {(c.scheme_id, c.scale): f"{c.scheme_id} ({c.engine})" for c in found}
    if len(schemes) > 1:
        names = ", ".join(schemes.values())
        raise SchemeError(f"{where} has results of several schemes: {names}. Name one as `scheme`.")
    bases = defaultdict(set)
    for calculation in (c for c in found if c.scale == "own"):
        for symbol, text in calculation.outcomes[-1].basis.items():
            bases[symbol].add(text)
    if mixed := [" and ".join(sorted(texts)) for texts in bases.values() if len(texts) > 1]:
        raise SchemeError(f"{where} has results with {mixed[0]}, which share no scale.")


def _entry(calculation: Calculation, formation: Formation) -> ComputedStructureEntry:
    correction = ConstantEnergyAdjustment(formation.correction, name="MP2020")
    return ComputedStructureEntry(
        to_pymatgen(calculation.geometry.atoms()),
        calculation.total,
        energy_adjustments=[correction] * bool(formation.correction),
        data=calculation.model_dump(include={"kind", "engine", "origin", "scheme_id", "e_form"}),
        entry_id=calculation.id,
    )


def entries(directory: Where, scheme: str | None = None) -> list[ComputedEntry]:
    """The results that have a formation energy, corrected, and then their elements.

    They share one scale, so pymatgen's PhaseDiagram takes them as they are: that of the campaign's
    present settings, or else the one whose id is `scheme`, as `export` lists it.
    """
    with open_campaign(directory) as database:
        setup = database.campaign().setup
        where = {"scheme_id": scheme} if scheme else {"setup": setup} if setup else {}
        done = database.find("created", 0, state="done", **where)
        references = database.find(kind="reference")
        engine = database.campaign().engine * (not scheme)
    found = [c for c in done if c.e_form is not None and c.outcomes and engine in ("", c.engine)]
    if scheme and not found:
        raise SchemeError(f"{directory} has no formation energy of the scheme '{scheme}'.")
    _one_scale(found, directory)
    formations = [formation_energy(calculation, references) for calculation in found]
    elements = {e: used for formation in formations for e, used in formation.references.items()}
    return [
        *map(_entry, found, formations),
        *(
            ComputedEntry(
                symbol, energy, data={"kind": "reference", "from": source}, entry_id=symbol
            )
            for symbol, (energy, source) in sorted(elements.items())
        ),
    ]
