"""Whether a table of competing phases that names no scale has the 2020 corrections.

Its binary oxides are compared with the potential's, which has them.
"""

from collections.abc import Collection

import numpy as np

from perovflow.thermo.competitors import Competitors
from perovflow.thermo.hull import Floats, Hull, Mixtures
from perovflow.thermo.labels import MP_2020, conflict
from perovflow.thermo.phases import hull_of, shipped_phases
from perovflow.thermo.stability import Landscape

# eV/atom. The potential's binary oxides are typically within half this of the 2020 scale.
SAME_SCALE = 0.015
OTHER_SCALE = 0.04  # eV/atom of one compound, which no error of the potential explains


def _beside_2020(competitors: Competitors) -> tuple[Hull, Floats]:
    """The stable binary oxides on the MP2020 scale that it has too, and its offset in each."""
    symbols = competitors.phases.mixtures.symbols
    ours = hull_of(phase for symbol in symbols for phase in shipped_phases().get((symbol,), []))
    ours, theirs = ours.only(ours.stable()), Landscape.of(competitors.phases)
    twins = theirs.twins(ours.mixtures, ~theirs.perovskites)
    return ours.only(twins >= 0), (theirs.phases.energies[twins] - ours.energies)[twins >= 0]


def offsets_from_2020(competitors: Competitors, mixtures: Mixtures) -> Floats:
    """In eV/atom, of the binary oxides that each composition is made of."""
    ours, differences = _beside_2020(competitors)
    lowest = ours.lowest(mixtures)
    return (np.append(differences, 0)[lowest.phases.clip(-1)] * lowest.shares).sum(axis=1)


def off_2020(competitors: Competitors, cations: Collection[str]) -> str:
    """Why these phases are off the 2020 scale for compounds of these cations, if they are."""
    if (cause := conflict(MP_2020, competitors.labels)) or "corrections" in competitors.labels:
        return cause
    differences, symbols = _beside_2020(competitors)[1], sorted(cations)
    if len(differences) > 2 and abs(offset := np.median(differences)) > SAME_SCALE:
        return f"its binary oxides lie {offset:+.3f} eV/atom from those with the 2020 corrections"
    own = offsets_from_2020(competitors, Mixtures.of([{e: 2, "O": 3} for e in symbols]))
    # One cation fills at most a site, and its oxide is then half of the perovskite.
    if abs(own[k := abs(own).argmax()]) / 2 > OTHER_SCALE:
        return (
            f"its oxides of {symbols[k]} lie {own[k]:+.3f} eV/atom from those with the 2020 "
            "corrections"
        )
    return ""
