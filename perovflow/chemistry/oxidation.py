"""Formal oxidation states of any compound, and the unpaired electrons that they imply."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ase.data import atomic_numbers

from perovflow.chemistry.elements import LOWEST_VALENCE, OXIDATIONS, RARE_VALENCES

# The most electronegative first. One is an anion only if all those before it are.
ANIONS = {
    symbol: int(charge)
    for symbol, charge in (
        pair.split("-")
        for pair in "F-1 O-2 Cl-1 N-3 Br-1 I-1 S-2 Se-2 C-4 H-1 P-3 As-3 Te-2 Sb-3".split()
    )
}
# For each open shell: the atomic number of the closed core below it, and of its last element.
SHELLS = {"3d": (18, 30), "4d": (36, 48), "4f": (54, 71), "5d": (68, 80), "5f": (86, 103)}
# By the count of 4d or 5d electrons. These ions are low-spin, and square planar with eight.
LOW_SPIN = (0, 1, 2, 3, 2, 1, 0, 1, 0, 1, 0)


class OxidationStates(NamedTuple):
    cations: dict[str, float]  # each element's mean
    holes: float  # in the cell, that no cation can take; negative for spare electrons


def _balanced(counts: Mapping[str, float], anions: list[str]) -> OxidationStates:
    """Cations start at their lowest valence, and the easiest are oxidised first."""
    states = {e: float(LOWEST_VALENCE.get(e, 0)) for e in counts if e not in anions}
    holes = sum(ANIONS[e] * counts[e] for e in anions) - sum(counts[e] * states[e] for e in states)
    steps = [(volts, to, e) for e in states for to, volts in OXIDATIONS.get(e, {}).items()]
    steps += [(math.inf, to, e) for e in states for to in RARE_VALENCES.get(e, ())]
    for _, valence, symbol in sorted(steps):
        taken = max(0, min(holes, (valence - states[symbol]) * counts[symbol]))
        states[symbol] += taken / counts[symbol]
        holes -= taken
    return OxidationStates(states, holes)


def oxidation_states(counts: Mapping[str, float]) -> OxidationStates | None:
    """None of an element or an alloy. Sulfur is an anion in Y2Ti2S2O5, and a cation in FeSO4."""
    possible = [symbol for symbol in ANIONS if symbol in counts][: len(counts) - 1]
    tries = [_balanced(counts, possible[: k + 1]) for k in range(len(possible))]
    return min(tries, key=lambda states: abs(states.holes), default=None)


def shell(symbol: str) -> str:
    """The d or f shell that the element may leave open; empty if it has none."""
    number = atomic_numbers[symbol]
    return next((name for name, (core, last) in SHELLS.items() if core + 2 < number <= last), "")


def unpaired(symbol: str, valence: float) -> float:
    """For each ion, by Hund's first rule. A mixed valence gives the mean of the two ions."""
    if not (name := shell(symbol)):
        return 0
    full = 14 if name.endswith("f") else 10
    electrons = min(full, max(0, atomic_numbers[symbol] - SHELLS[name][0] - valence))
    if name not in ("4d", "5d"):
        return min(electrons, full - electrons)
    fewer, more = LOW_SPIN[math.floor(electrons)], LOW_SPIN[math.ceil(electrons)]
    return fewer + (more - fewer) * (electrons % 1)


def unpaired_by_element(counts: Mapping[str, int]) -> dict[str, float]:
    """For each ion of a compound's cations. Empty if it has no oxidation states."""
    states = oxidation_states(counts)
    return {e: round(unpaired(e, v), 6) for e, v in states.cations.items()} if states else {}
