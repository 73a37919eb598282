"""The properties by name: those built in, those of installed packages, and a script's own."""

import re
from collections.abc import Iterable

from perovflow.engines.base import Engine
from perovflow.errors import InputError
from perovflow.plugins import Registry
from perovflow.properties.base import Property
from perovflow.properties.dopant_energy import DOPANT_FORMATION_ENERGY
from perovflow.properties.hull_height import HULL_HEIGHT
from perovflow.properties.of_the_cell import BOND_ANGLE, FORMATION_ENERGY, LATTICE_CONSTANT, MOMENT
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.records import Calculation
from perovflow.tables.columns import quantity

BUILT_IN = (
    *(HULL_HEIGHT, FORMATION_ENERGY, VACANCY_ENERGY, DOPANT_FORMATION_ENERGY),
    *(LATTICE_CONSTANT, BOND_ANGLE, MOMENT),
)
PROPERTIES = Registry[Property]("property", "perovflow.properties", {p.name: p for p in BUILT_IN})


def register_property(added: Property) -> None:
    """Lets campaigns, `compute` and `PropertyMaker` name this property."""
    taken = added.name in Calculation.model_fields or quantity(added.name) != added.name
    if taken or not re.fullmatch(r"[a-z][a-z0-9_]*", added.name):
        raise InputError(
            f"'{added.name}' cannot name a property. Use lower-case letters, digits and "
            "underscores, and no word that is a column of `export` already."
        )
    PROPERTIES.add(added.name, added)


def property_named(text: str) -> Property:
    """In any letter case, or by one of its usual other names."""
    return PROPERTIES[quantity(text)]


def of_compounds(names: Iterable[str], engine: Engine) -> list[Property]:
    """These properties. Raises InputError if the engine cannot give one of them for a compound."""
    found = list(dict.fromkeys(map(property_named, names)))
    if DOPANT_FORMATION_ENERGY in found:
        raise InputError(f"{DOPANT_FORMATION_ENERGY.name} needs a campaign over dopants' sites.")
    for each in (each for each in found if engine.origin not in each.engines):
        known, needed = (
            ("A potential", "vasp or gpaw") if "dft" in each.engines else ("DFT", "potential")
        )
        raise InputError(f"{known} knows no {each.label.lower()}. Use the engine {needed}.")
    return found


def first_guess(heading: str) -> str:
    """Which of the surrogate's own guesses suits the column with this heading, if any does."""
    name = quantity(heading).removesuffix("_min")
    return next((p.guess for p in BUILT_IN if p.name == name and isinstance(p.guess, str)), "")
