"""What the surrogate sees of a composition. Nothing depends on the order of its elements."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.elements import LOWEST_VALENCE, SITES, Site, radius
from perovflow.chemistry.screening import balance


@cache
def _properties(site: Site, symbol: str) -> tuple[float, float, float]:
    from pymatgen.core import Element

    element = Element(symbol)
    return element.X, float(element.mendeleev_no), radius(symbol, LOWEST_VALENCE[symbol], site)


def descriptors(compositions: Compositions) -> NDArray[np.float64]:
    """Site averages and spreads, each divided by a change that matters chemically.

    The scales are fixed rather than taken from the data, so that they hold for three rows too.
    """
    ions = balance(compositions)
    columns = [
        ions.valence_a / 0.6,
        ions.radius_a / 0.12,
        ions.radius_b / 0.07,
        ions.t / 0.05,
        ions.oxidation / 0.8,
    ]
    table = np.array([_properties(*column) for column in compositions.columns])
    for site in SITES:
        shares = compositions.shares * compositions.on(site)
        negativity, mendeleev, size = (shares @ table).T
        spread = np.sqrt(np.maximum(shares @ table[:, 2] ** 2 - size**2, 0))
        columns += [negativity / 0.2, mendeleev / 12, spread / 0.12]
    return np.column_stack(columns)
