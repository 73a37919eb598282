"""A dopant's formation energy, and the chemical potentials that it is measured from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from ase.data import atomic_numbers

from perovflow.records import Calculation
from perovflow.thermo.corrections import corrections_by_element, hubbard_metals
from perovflow.thermo.hull import OXYGEN, Hull, Mixtures

DOPANT_ENERGY = "e_dopant"
SLACK = 1e-6


@dataclass(frozen=True)
class Reservoir:
    """What is added for each dopant to a difference of formation energies, and its origin."""

    shift: float
    statement: str


def switches_u(host: Collection[str], doped: Collection[str]) -> set[str]:
    """The host's metals that the Materials Project would give a U in only one of the two cells."""
    return (hubbard_metals(host) ^ hubbard_metals(doped)) & set(host) & set(doped)


def stray_correction(doped: Calculation, host: Calculation) -> float:
    """eV of the doped cell's correction that the host's own atoms get only because of the dopant.

    One Mg atom in silicon would make every Si an anion. Oxygen's is left alone, since it follows
    the O-O bonds that there really are.
    """
    if doped.scale != "mp":
        return 0.0
    ours, theirs = (corrections_by_element(c.geometry.atoms()) for c in (doped, host))
    counts = doped.geometry.counts
    return sum(counts[e] * (ours[e] - theirs[e]) for e in set(ours) & set(theirs) - {"O"})


def dopant_energy(doped: Calculation, host: Calculation, reservoir: Reservoir) -> float:
    """(E_doped - E_host + n μ_replaced - n μ_dopant) / n, in eV.

    Formation energies are subtracted, so that each element's reference and correction is in.
    """
    assert doped.configuration and doped.scheme_id == host.scheme_id
    assert doped.e_form is not None and host.e_form is not None
    gain = doped.e_form * doped.atoms - stray_correction(doped, host) - host.e_form * host.atoms
    return gain / len(doped.configuration.sites) + reservoir.shift


def bounded_potentials(
    phases: Hull, host: Mapping[str, float], replaced: str, dopant: str, oxygen_rich: bool
) -> tuple[float, float]:
    """Of the replaced element and of the dopant, in eV above the pure elements.

    No phase may precipitate, and the host's composition is on the hull. Oxygen's is as high or as
    low as that allows; the other two then favour doping as far as they can.
    """
    from scipy.optimize import linprog

    numbers = np.unique([atomic_numbers[symbol] for symbol in [*host, dopant]])
    near, own = phases.within({*host, dopant}), Mixtures.of([host])
    rows = [*near.mixtures.over(numbers), -own.over(numbers)[0]]
    limits = [*near.energies, SLACK - near.lowest(own).energies[0]]
    taken, given = (1.0 * (numbers == atomic_numbers[symbol]) for symbol in (replaced, dopant))
    # Each aim outweighs the next.
    aims = [(-1.0 if oxygen_rich else 1.0) * (numbers == OXYGEN), taken - given, -given]
    found = linprog(np.array([1e6, 1e3, 1]) @ aims, rows, limits, bounds=(None, 0))
    return float(found.x @ taken), float(found.x @ given)
