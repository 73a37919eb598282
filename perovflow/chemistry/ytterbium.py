"""Ytterbium, whose valence is fixed by the pseudopotential, because the 4f shell is in the core.

It is trivalent in nearly all oxides. The Materials Project long computed it with Yb_2, the divalent
POTCAR, and has withdrawn those results. Potentials that were trained on them know only Yb2+.
"""

from collections.abc import Mapping

from perovflow.chemistry.oxidation import oxidation_states

NEIGHBOURS = ("Tm", "Lu")
ESTIMATED = "Yb3+ is estimated as the mean of Tm and Lu"


def is_trivalent(counts: Mapping[str, float]) -> bool:
    """Whether the charges balance with nearly all of the Yb as Yb3+."""
    states = oxidation_states(counts)
    return states is not None and states.cations.get("Yb", 0) > 2.999


def wrong_valence(counts: Mapping[str, float], basis: str) -> str:
    """Why a compound's energy is wrong, if its Yb was computed as the other ion.

    `basis` is the POTCAR of its Yb, or ESTIMATED.
    """
    if "Yb" not in counts or len(counts) == 1:
        return ""
    states = oxidation_states(counts)
    valence = states.cations.get("Yb", 2) if states else 2
    if basis.startswith("Yb_2") and valence > 2.001:
        return "its Yb is trivalent, but the Yb_2 POTCAR holds it divalent. Use Yb_3"
    as_trivalent = basis == ESTIMATED or basis.startswith("Yb_3")
    return "its charges need Yb2+, and it was computed as Yb3+" * (as_trivalent and valence < 2.999)
