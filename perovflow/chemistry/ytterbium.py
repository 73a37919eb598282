"""Ytterbium, whose valence is fixed by the pseudopotential, because the 4f shell is in the core.

It is trivalent in nearly all oxides. The Materials Project long computed it with Yb_2, the divalent
POTCAR, and has withdrawn those results. Potentials that were trained on them know only Yb2+.
"""

from collections.abc import Mapping

from perovflow.chemistry.elements import LOWEST_VALENCE

NEIGHBOURS = ("Tm", "Lu")
ESTIMATED = "Yb3+ is estimated as the mean of Tm and Lu"
ANION_CHARGES = {"O": 2, "F": 1, "Cl": 1, "Br": 1, "I": 1, "N": 3, "S": 2, "Se": 2, "Te": 2}


def is_trivalent(counts: Mapping[str, float]) -> bool:
    """Whether the anions can balance Yb3+, with every other cation at its lowest valence."""
    # Beside oxygen, the other nonmetals are cations, as in a sulfate.
    anions = {e: q for e, q in ANION_CHARGES.items() if "O" not in counts or e in ("O", "F")}
    valences = LOWEST_VALENCE | {"Yb": 3} | {symbol: -q for symbol, q in anions.items()}
    return sum(count * valences.get(symbol, 0) for symbol, count in counts.items()) < 1e-9


def wrong_valence(counts: Mapping[str, float], basis: str) -> str:
    """Why a compound's energy is wrong, if its Yb was computed as the other ion.

    `basis` is the POTCAR of its Yb, or ESTIMATED.
    """
    if "Yb" not in counts or len(counts) == 1:
        return ""
    if is_trivalent(counts):
        return "its Yb is trivalent, and was computed as Yb2+" * basis.startswith("Yb_2")
    as_trivalent = basis == ESTIMATED or basis.startswith("Yb_3")
    return "its charges need Yb2+, and it was computed as Yb3+" * as_trivalent
