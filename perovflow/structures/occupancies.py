"""A file's occupancies: as exact fractions, and as whole atoms on each set of sites."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np
from ase import Atoms

from perovflow.chemistry.composition import share_text
from perovflow.chemistry.notation import meant
from perovflow.structures.ordering import VACANCY
from perovflow.structures.supercell import MAX_ATOMS

log = logging.getLogger(__name__)

Shares = Mapping[str, Fraction]

UNCERTAINTY = "occupancy_uncertainty"  # a site property
USUAL_UNITS = 40  # in the largest cell that is built by default
# How many sites of one kind the usual cells have: one for each ABO3, or three.
SITE_COUNTS = sorted({k * n for k in (1, 3) for n in range(4, USUAL_UNITS + 1, 4)})


def rounding(values: Iterable[float]) -> float:
    """How far the digits of these may be off, if they have more than two: 0.0416 is a cut 1/24."""
    digits = max(len(f"{x:.6f}".rstrip("0").partition(".")[2]) for x in values)
    return 0.7 * 10.0**-digits * (digits > 2)


def _text(shares: Shares) -> str:
    return ", ".join(f"{e} {share_text(x)}" for e, x in shares.items())


def exact_shares(given: tuple[tuple[str, float], ...], uncertainty: float) -> Shares:
    """As written, if a cell can hold that; else the simplest that the file cannot tell from it.

    So 0.9583 is 23/24, and 0.61(1) is 0.6, but 0.61 stays.
    """
    site = dict(given)
    written = {e: meant(round(x, 6)) for e, x in site.items()}
    needed = math.lcm(*(x.denominator for x in written.values()))
    if needed <= (USUAL_UNITS if uncertainty else MAX_ATOMS // 5):
        return written
    slack = max(uncertainty, rounding(site.values())) + 1e-9
    full = abs(sum(site.values()) - 1) <= slack * len(site)
    for count in SITE_COUNTS:
        near = {e: Fraction(round(x * count), count) for e, x in site.items()}
        close = all(abs(near[e] - x) <= slack for e, x in site.items())
        if close and any(near.values()) and (sum(near.values()) == 1 or not full):
            if near != written:
                log.warning(
                    "The occupancy %s is taken as %s, which is within the file's precision.",
                    ", ".join(f"{e} {x:.6g}" for e, x in site.items()),
                    _text(near),
                )
            return {e: x for e, x in near.items() if x}
    return written


def partly_occupied(atoms: Atoms) -> bool:
    """Whether ASE has put one whole atom on sites that its file had shared or partly empty."""
    if any((atoms.arrays.get(name, np.ones(1)) % 1).any() for name in ("occupancy", "occupancies")):
        return True
    table, kinds = atoms.info.get("occupancy"), atoms.arrays.get("spacegroup_kinds")
    if not isinstance(table, dict) or kinds is None:
        return False
    sites = [table.get(str(kind), {}) for kind in kinds]
    # Once a user has put other elements on the sites, the table is only a remnant.
    untouched = all(
        site and site.get(e) == max(site.values())
        for e, site in zip(atoms.symbols, sites, strict=True)
    )
    return untouched and any(max(site.values()) < 0.999 for site in sites)


def _ideal(sizes: Sequence[int], own: Sequence[Shares], totals: Counter[str]) -> list[Counter[str]]:
    """Each element stays on its own sites as far as there is enough of it; the rest fills up."""
    held = [
        Counter({e: n * x for e, x in site.items()}) for n, site in zip(sizes, own, strict=True)
    ]
    for e in {e for site in own for e in site}:
        # Oxygen leaves the sites that are partly empty before the full ones.
        partly_empty = [site for site in held if e == "O" and site[VACANCY]]
        for sites in (partly_empty, held):
            surplus, there = sum(s[e] for s in held) - totals[e], sum(s[e] for s in sites)
            for site in sites if surplus > 0 and there else ():
                site[e] *= max(1 - surplus / there, 0)  # type: ignore[assignment]
    room = [n - site.total() for n, site in zip(sizes, held, strict=True)]
    for e, left in (totals - sum(held, Counter[str]())).items():
        for site, free in zip(held, room, strict=True):
            site[e] += Fraction(left * free, sum(room))  # type: ignore[assignment]
    return held


def apportioned(sizes: Sequence[int], own: Sequence[Shares], symbols: list[str]) -> list[list[str]]:
    """Deals a sublattice's atoms out to its sets of sites, which have these sizes and occupancies.

    The totals stay exact. Where an element cannot be divided evenly, a set gets one atom more.
    """
    from scipy.optimize import linear_sum_assignment

    totals = Counter(sorted(symbols))
    ideal = np.array([[site[e] for e in totals] for site in _ideal(sizes, own, totals)])
    counts, rest = (ideal // 1).astype(int), (ideal % 1).astype(float)
    places = np.repeat(range(len(sizes)), sizes - counts.sum(axis=1))
    atoms = np.repeat(range(len(totals)), list(totals.values()) - counts.sum(axis=0))
    gains = np.where(rest > 0, np.rint(rest * 1000), -(10**9))[np.ix_(places, atoms)]
    rows, columns = linear_sum_assignment(gains, maximize=True)
    np.add.at(counts, (places[rows], atoms[columns]), 1)
    return [np.repeat(list(totals), row).tolist() for row in counts]
