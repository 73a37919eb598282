"""Derives what is stored beside a raw energy, and keeps it in step with the references."""

from perovflow.chemistry.ytterbium import ESTIMATED
from perovflow.errors import SchemeError
from perovflow.records import Calculation
from perovflow.stores.database import Database
from perovflow.structures.families import family_of
from perovflow.thermo.formation import formation_energy
from perovflow.thermo.vacancies import with_vacancy_energy


def _measures(calculation: Calculation) -> dict[str, float]:
    """What its cell gives at no further cost. Those of a doped cell are its descriptors."""
    if calculation.configuration:
        return calculation.outcomes[-1].properties
    if not (start := calculation.start):
        return {}
    atoms, family = calculation.geometry.atoms(), family_of(start)
    found = (
        {} if start.may_transform and family.flaw(atoms, start) else family.measures(atoms, start)
    )
    return {k: v for k, v in found.items() if k != "moment" or calculation.origin == "dft"}


def _with_e_form(calculation: Calculation, references: list[Calculation]) -> Calculation:
    try:
        e_form = formation_energy(calculation, references).e_form
        return calculation.updated(e_form=e_form, cause="")
    except SchemeError as error:
        return calculation.updated(e_form=None, cause=str(error))


def derived(calculation: Calculation, references: list[Calculation]) -> Calculation:
    """With its formation energy and its other properties, or the cause of any that is missing."""
    if calculation.state != "done" or calculation.kind == "reference" or not calculation.outcomes:
        return calculation
    note = ESTIMATED * (ESTIMATED in calculation.outcomes[-1].basis.values())
    calculation = calculation.updated(note=note, cause="")
    follows_up = calculation.kind in ("vacancy", "property")  # and is measured from its compound
    if not (follows_up and calculation.parent):
        measures = calculation.properties or _measures(calculation)
        transformed = calculation.start and calculation.start.may_transform and not measures
        changes = {"properties": measures, "sites": None if transformed else calculation.sites}
        calculation = calculation.updated(**changes)
    if not follows_up:
        calculation = _with_e_form(calculation, references)
    calculation = with_vacancy_energy(calculation, references)
    causes = (derivation.cause for derivation in calculation.derivations.values())
    return calculation.updated(cause=calculation.cause or next(filter(None, causes), ""))


def save_results(
    database: Database, new: list[Calculation], references: list[Calculation]
) -> list[Calculation]:
    """Saves `new` with formation energies, and any stored result that a new reference changes.

    `references` are those stored so far. Returns all that was saved.
    """
    references = references + [c for c in new if c.kind == "reference"]
    ids = {c.id for c in new}
    schemes = sorted({c.scheme_id for c in new if c.kind == "reference" and c.state == "done"})
    stored = database.find(scheme_id=schemes, state="done") if schemes else []
    changed = [c for old in stored if old.id not in ids and (c := derived(old, references)) != old]
    # In this order, so that if the writing is cut off, the references are met again.
    saved = changed + sorted(
        (derived(c, references) for c in new), key=lambda c: c.kind == "reference"
    )
    database.save(saved)
    return saved
