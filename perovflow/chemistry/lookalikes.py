"""Oxides of other structure types, whose formulas happen to add up as a perovskite's do.

Li2Mn3NiO8 has two cations for each 2.67 oxygens, as ABO2.67 has, but it is a spinel. Such formulas
are written for more than one ABO3, and their large and small cations do not fill one site each.
"""

import math
from collections.abc import Mapping

from perovflow.chemistry.elements import usual_radius

# Shannon's radii in Å, with six neighbours. Lu, at 0.861, is the smallest rare earth on an A site.
LARGE = 0.85
# Al, Ga, Fe, Si and Ge, which fill a garnet's tetrahedra, are no larger than this.
TETRAHEDRAL = 0.65
# Two ways to share out the cations are both plausible when their sites are this close in size.
CLEARLY_LARGER = 0.08
# Oxygens for each small cation that a Ruddlesden-Popper phase may hold between its layers.
MOST_INTERSTITIAL = 0.13


def lookalike(a: Mapping[str, float], b: Mapping[str, float], oxygen: float) -> str:
    """What a formula more likely is, if not the perovskite with these atoms on its A and B sites.

    The amounts are those written. The result is empty where it may well be that perovskite.
    """
    units = sum(a.values())
    if units < 2:
        return ""
    ions = [(usual_radius(symbol), amount) for site in (a, b) for symbol, amount in site.items()]
    large = sum(amount for size, amount in ions if size > LARGE)
    small, smallest_on_a = 2 * units - large, min(map(usual_radius, a))
    if math.isclose(oxygen, 3 * units):
        garnet = math.isclose(5 * large, 3 * small) and smallest_on_a < TETRAHEDRAL
        return "a garnet" * garnet
    if not large and math.isclose(3 * oxygen, 8 * units):
        return "a spinel"
    for n in (1, 2, 3):  # A(n+1) B(n) O(3n+1)
        whole_cells = math.isclose(small, n * round(small / n))
        layered = whole_cells and math.isclose(n * large, (n + 1) * small)
        if layered and oxygen / small < 3 + 1 / n + MOST_INTERSTITIAL:
            return "a Ruddlesden-Popper phase"
    apart = smallest_on_a > max(LARGE, max(map(usual_radius, b)) - CLEARLY_LARGER)
    return "" if apart else "another type of oxide"
