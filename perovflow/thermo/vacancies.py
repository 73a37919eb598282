"""The energies of neutral oxygen vacancies, in eV each, and how many there are in a gas."""

from dataclasses import dataclass

import numpy as np
from ase.units import kB
from scipy.special import expit, softmax

from perovflow.errors import SchemeError
from perovflow.records import Calculation, Vacancies
from perovflow.thermo.corrections import corrections_by_element
from perovflow.thermo.formation import element_energy
from perovflow.thermo.hull import Floats
from perovflow.thermo.oxygen import oxygen_potential

SUMMARY = ("e_vac", "e_vac_min", "e_vac_std")


@dataclass(frozen=True)
class OxygenReference:
    """Both are added to a raw difference, in eV for each oxygen."""

    energy: float
    correction: float
    statement: str

    @classmethod
    def given(cls, energy: float) -> "OxygenReference":
        return cls(energy, 0.0, f"half of O2 at {energy:.3f} eV, as given; no correction")

    @classmethod
    def of(cls, calculation: Calculation, references: list[Calculation]) -> "OxygenReference":
        """On the scale of its formation energy. Raises SchemeError if that has no O2."""
        if not (found := element_energy("O", calculation, references)):
            raise SchemeError("no vacancy energy: O2 has not been computed in this scheme")
        correction = 0.0
        if calculation.scale == "mp":  # a peroxide's oxygen has a correction of its own
            correction = -corrections_by_element(calculation.geometry.atoms())["O"]
        said = {
            "mp": f"MP2020 correction {correction:+.3f} eV",
            "mp2020": "the MP2020 correction is in the energies",
            "own": "no correction",
        }[calculation.scale]
        said += "" if calculation.scale == "own" else "; on the GGA/GGA+U scale"
        return cls(found[0], correction, f"half of O2 at {found[0]:.3f} eV ({found[1]}); {said}")


def _sites(vacancies: Vacancies, oxygen: OxygenReference) -> tuple[Floats, Floats]:
    energies, counts = np.array(
        [(site.difference, site.multiplicity) for site in vacancies.sites if site.multiplicity]
    ).T
    return energies + oxygen.energy + oxygen.correction, counts / counts.sum()


def summary(vacancies: Vacancies, oxygen: OxygenReference) -> dict[str, float]:
    """Over all the oxygens of the cell."""
    energies, shares = _sites(vacancies, oxygen)
    mean = float(shares @ energies)
    spread = float(np.sqrt(shares @ (energies - mean) ** 2))
    return dict(zip(SUMMARY, (mean, float(energies.min()), spread), strict=True))


def in_gas(
    vacancies: Vacancies, oxygen: OxygenReference, kelvin: float, atmospheres: float
) -> dict[str, float | bool]:
    """Each site is empty with Fermi's chance, as if no vacancy felt another.

    That holds up to the one vacancy in a cell that was computed, so δ stops there, as a bound.
    """
    energies, shares = _sites(vacancies, oxygen)
    empty = expit(-(energies + oxygen_potential(kelvin, atmospheres)) / (kB * kelvin))
    in_cell = vacancies.oxygens * float(shares @ empty)
    return {
        "e_vac_boltzmann": float(softmax(np.log(shares) - energies / (kB * kelvin)) @ energies),
        "delta": min(in_cell, 1) / vacancies.units,
        "delta_is_lower_bound": in_cell > 1,
    }


def with_vacancy_energy(calculation: Calculation, references: list[Calculation]) -> Calculation:
    """With the properties that follow from its vacancies, or else with the cause."""
    others = {k: v for k, v in calculation.properties.items() if k not in SUMMARY}
    if not (found := calculation.vacancies):
        stated = calculation.measured_from * (others == calculation.properties)
        return calculation.updated(properties=others, measured_from=stated)
    try:
        if found.cause:
            raise SchemeError(found.cause)
        oxygen = OxygenReference.of(calculation, references)
    except SchemeError as error:
        return calculation.updated(properties=others, cause=str(error), measured_from="")
    properties = others | summary(found, oxygen)
    return calculation.updated(properties=properties, measured_from=oxygen.statement)
