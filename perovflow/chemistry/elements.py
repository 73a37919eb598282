"""What the screens know of each cation: its valences in oxides and its ionic radii."""

from functools import cache
from typing import Literal, NamedTuple

from ase.data import atomic_numbers

from perovflow.errors import InputError

Site = Literal["A", "B"]
SITES: tuple[Site, Site] = ("A", "B")
OXYGEN_RADIUS = 1.40  # Å, Shannon, six neighbours

LOWEST_VALENCE = {
    symbol: valence
    for valence, symbols in {
        1: "H Li Na K Rb Cs Cu Ag Tl",
        2: "Be Mg Ca Sr Ba Ra Mn Fe Co Ni Zn Pd Cd Sn Eu Yb Pt Hg Pb",
        3: "B Al Sc Ti V Cr Ga As Y Mo Ru Rh In Sb La Ce Pr Nd Pm Sm Gd Tb Dy Ho Er Tm Lu Ir Au "
        "Bi Ac Pu Am",
        4: "C Si S Ge Se Zr Nb Tc Te Hf Ta W Re Os Th Pa U Np",
        5: "N P Cl Br I",
    }.items()
    for symbol in symbols.split()
}
# The valences above the lowest, each with a rough potential (V) for reaching it in an oxide.
# Only their order matters to the charge balance. It is set to give the accepted valences of
# La2CoMnO6 (2+, 4+), Sr2FeMoO6 (3+, 5+), Sr2FeWO6 (2+, 6+), EuTiO3 (2+, 4+) and their like.
OXIDATIONS: dict[str, dict[int, float]] = {
    "Ti": {4: -0.7},
    "V": {4: 0.2, 5: 0.9},
    "Cr": {4: 1.3, 5: 1.45},
    "Mn": {3: 0.8, 4: 1.1},
    "Fe": {3: 0.5, 4: 1.7},
    "Co": {3: 1.25, 4: 1.8},
    "Ni": {3: 1.6, 4: 2.1},
    "Cu": {2: 0.25, 3: 1.95},
    "S": {6: 0.05},
    "As": {5: 0.62},
    "Se": {6: 1.17},
    "Nb": {5: -1.1},
    "Mo": {4: -0.4, 5: 0.0, 6: 0.55},
    "Tc": {5: 0.65, 7: 0.85},
    "Ru": {4: 0.6, 5: 1.15, 6: 1.92},
    "Rh": {4: 1.4, 5: 2.0},
    "Pd": {3: 1.5, 4: 1.55},
    "Sn": {4: 0.15},
    "Sb": {5: 0.42},
    "Te": {6: 0.75},
    "I": {7: 1.52},
    "Ce": {4: 1.0},
    "Pr": {4: 1.85},
    "Eu": {3: -0.25},
    "Tb": {4: 1.9},
    "Yb": {3: -1.0},
    "Ta": {5: -1.5},
    "W": {5: -0.75, 6: -0.3},
    "Re": {5: 0.3, 6: 0.58, 7: 0.95},
    "Os": {5: 0.45, 6: 0.92, 7: 1.48},
    "Ir": {4: 0.7, 5: 1.32, 6: 1.78},
    "Pt": {4: 0.88},
    "Tl": {3: 1.22},
    "Pb": {4: 1.75},
    "Bi": {5: 1.65},
    "Pa": {5: -0.9},
    "U": {5: 0.1, 6: 0.4},
    "Np": {5: 0.72, 6: 1.2},
    "Pu": {4: 0.52, 5: 1.12, 6: 1.35},
    "Am": {4: 1.88},
}
# Cations in carbonates, nitrates and their like. As dopants they would be anions or protons.
NONMETALS = {"H", "C", "N", "S", "Cl", "Br"}
# Found in competing oxides, but not in perovskites.
RARE_VALENCES = {
    "Ti": (2,),
    "Cr": (6,),
    "Mn": (5, 6),
    "Nb": (2,),
    "Tc": (6,),
    "Ru": (8,),
    "Ag": (2, 3),
    "Os": (8,),
    "Ge": (2,),
}
# Bi5+, Pb4+, Pr4+ and the like are too small for the A site.
OXIDISE_ON_A = {"Ce", "Eu", "Yb", "Tl", "Cu", "Pu"}
LOW_SPIN = {("Co", 3), ("Ni", 3)}
NEIGHBOURS: dict[Site, int] = {"A": 12, "B": 6}
ROMAN = "I II III IV V VI VII VIII IX X XI XII XIII XIV".split()
RADIUS_PER_NEIGHBOUR = 0.04  # Å
RADIUS_PER_CHARGE = -0.06  # Å
SMALLEST_RADIUS = 0.1  # Å; Shannon's for H+ is negative


class Oxidation(NamedTuple):
    """One step up an element's valences."""

    potential: float
    electrons: int
    radius_change: float


def element(text: object) -> str:
    """The symbol that `text` spells, in any letter case."""
    symbol = str(text).strip().capitalize()
    if not atomic_numbers.get(symbol):
        raise InputError(f"'{text}' is not an element.")
    return symbol


def cation(text: object) -> str:
    symbol = element(text)
    if symbol not in LOWEST_VALENCE:
        raise InputError(f"{symbol} cannot be a cation of a perovskite oxide.")
    return symbol


@cache
def radius(symbol: str, valence: int, site: Site) -> float:
    """Shannon's (1976) ionic radius in Å, for 12 neighbours on A and 6 on B.

    A missing value comes from the nearest tabulated one, nearest in charge first, at a fixed
    change per neighbour and per charge.
    """
    from pymatgen.core import Element

    wanted = NEIGHBOURS[site]
    spin = "Low Spin" if (symbol, valence) in LOW_SPIN else "High Spin"
    table = [
        (int(charge), ROMAN.index(numeral) + 1, spins.get(spin) or next(iter(spins.values())))
        for charge, numerals in Element(symbol).data["Shannon radii"].items()
        for numeral, spins in numerals.items()
        if charge and numeral in ROMAN
    ]
    charge, count, entry = min(table, key=lambda r: (abs(r[0] - valence), abs(r[1] - wanted)))
    shift = RADIUS_PER_NEIGHBOUR * (wanted - count) + RADIUS_PER_CHARGE * (valence - charge)
    return max(float(entry["ionic_radius"] + shift), SMALLEST_RADIUS)


@cache
def valences(symbol: str) -> tuple[int, ...]:
    """Every valence that the cation has in some oxide, the usual ones first."""
    return (LOWEST_VALENCE[symbol], *OXIDATIONS.get(symbol, {}), *RARE_VALENCES.get(symbol, ()))


@cache
def oxidations(symbol: str, site: Site) -> tuple[Oxidation, ...]:
    steps, valence = [], LOWEST_VALENCE[symbol]
    if site == "B" or symbol in OXIDISE_ON_A:
        for higher, potential in OXIDATIONS.get(symbol, {}).items():
            change = radius(symbol, higher, site) - radius(symbol, valence, site)
            steps.append(Oxidation(potential, higher - valence, change))
            valence = higher
    return tuple(steps)


@cache
def usual_radius(symbol: str) -> float:
    """The radius in Å with six neighbours, in the valence that the cation has in air."""
    steps = oxidations(cation(symbol), "B")
    grown = sum(step.radius_change for step in steps if step.potential < 0.95)
    return radius(symbol, LOWEST_VALENCE[symbol], "B") + grown
