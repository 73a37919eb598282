"""Works out which of a formula's cations is on which site."""

import math
import re
from bisect import bisect
from collections.abc import Collection
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, combinations

from perovflow.chemistry.composition import (
    MAX_DELTA,
    NONE,
    Compositions,
    Occupancy,
    Perovskite,
    share_text,
)
from perovflow.chemistry.elements import oxidations, usual_radius
from perovflow.chemistry.lookalikes import CLEARLY_LARGER
from perovflow.chemistry.notation import element_counts, lacks_oxygen, may_hold_more, terms, tidy
from perovflow.chemistry.screening import balance, vacancies_needed
from perovflow.errors import InputError

MAX_CATIONS = 16
LARGE = 0.9  # Å

# Amounts are whole numbers here, in parts of which one site holds `full`.
Ion = tuple[str, int]
Stated = tuple[Collection[str], Collection[str]]


@lru_cache(100_000)
def _occupancy(ions: tuple[Ion, ...], full: int) -> Occupancy:
    return Occupancy.of({e: Fraction(sum(n for s, n in ions if s == e), full) for e, _ in ions})


def _shrinks_below(size: float, ions: list[Ion], a: tuple[int, ...], full: int) -> bool:
    """Whether B is the smaller after all, once oxidised to balance the charge: Pb in CaPbO3."""
    if not any(
        usual_radius(symbol) > LARGE and oxidations(symbol, "B") for symbol, _ in ions[len(a) :]
    ):
        return False
    if any(usual_radius(symbol) < LARGE for symbol, _ in ions[: len(a)]):
        return False
    found = balance(Compositions.of([_split(ions, a, full, NONE)]))
    return bool(found.charge_neutral[0] and found.radius_b[0] < size - CLEARLY_LARGER)


def _by_size(ions: list[Ion], full: int) -> tuple[int, ...]:
    """Which ions are on A: those written first, unless their sizes speak against it."""
    amounts, sizes = [n for _, n in ions], [usual_radius(symbol) for symbol, _ in ions]
    # The usual case needs no search: nothing written later is clearly larger than anything on A.
    first = bisect(list(accumulate(amounts)), full)
    if sum(amounts[:first]) == full and min(sizes[:first]) > max(sizes[first:]) - CLEARLY_LARGER:
        return tuple(range(first))
    bulk = [n * size / full for n, size in zip(amounts, sizes, strict=True)]
    fillings = sorted(
        (
            (sum(map(bulk.__getitem__, a)), a)
            for count in range(1, len(ions))
            for a in combinations(range(len(ions)), count)
            if sum(map(amounts.__getitem__, a)) == full
        ),
        reverse=True,
    )
    if not fillings:
        raise InputError(
            "no set of its cations fills the A site exactly. If an element is on both sites, "
            "write it twice, as in (Ba0.75Ca0.25)(Ca0.25Nb0.75)O3."
        )
    plausible = [a for size, a in fillings if size > fillings[0][0] - CLEARLY_LARGER]
    for size, a in fillings:
        if a[-1] == len(a) - 1 and (a in plausible or _shrinks_below(size, ions, a, full)):
            return a
    best, *others = dict.fromkeys(_split(ions, a, full, NONE) for a in plausible)
    if others:
        raise InputError(
            f"its sites are ambiguous: it could be {best.formula} or {others[0].formula}. "
            "Put the A site first, in brackets."
        )
    return plausible[0]


def _split(ions: list[Ion], a: Collection[int], full: int, delta: Fraction) -> Perovskite:
    on_a = tuple([ions[k] for k in a])
    on_b = tuple([ion for k, ion in enumerate(ions) if k not in a])
    return Perovskite(_occupancy(on_a, full), _occupancy(on_b, full), delta)


def _as_stated(ions: list[Ion], full: int, delta: Fraction, stated: Stated) -> Perovskite | None:
    """None if the stated sites do not fit the formula. One element may be on both."""
    a, b = map(set, stated)
    if a | b != {e for e, _ in ions} or len(a & b) > 1:
        return None
    on_a, on_b = ([ion for ion in ions if ion[0] not in other] for other in (b, a))
    for site in (on_a, on_b):
        if (room := full - sum(n for _, n in site)) < 0 or bool(room) != bool(a & b):
            return None
        site += [(symbol, room) for symbol in a & b]
    return Perovskite(_occupancy(tuple(on_a), full), _occupancy(tuple(on_b), full), delta)


def _read(text: str, literal: bool, stated: Stated | None) -> Perovskite:
    found, brackets = terms(text, literal)
    scale = 2 * math.lcm(*[amount.denominator for _, amount in found])
    parts = [(symbol, x.numerator * scale // x.denominator) for symbol, x in found]
    places = [k for k, (symbol, _) in enumerate(parts) if symbol != "O"]
    ions = [parts[k] for k in places]
    if not (oxygen := sum([n for symbol, n in parts if symbol == "O"])):
        zero = " (Is a zero typed for the letter O?)" if re.search(r"0\d$", text) else ""
        raise InputError(f"it has no oxygen.{zero}")
    if len(ions) > MAX_CATIONS:
        raise InputError(f"it has over {MAX_CATIONS} cations.")
    for symbol, _ in ions:
        usual_radius(symbol)
    full = sum([n for _, n in ions]) // 2
    delta = NONE if oxygen == 3 * full else 3 - Fraction(oxygen, full or 1)
    # La2NiO4 and Fe3O4 are not oxygen-deficient, and La0.6Sr0.5FeO3 is a slip of the hand.
    if not full or (delta and not (0 < delta <= MAX_DELTA and full % scale == 0)):
        count = share_text(Fraction(round(Fraction(6000 * full, oxygen)), 1000))
        if count == "2":
            raise InputError("its amounts miss two cations per three oxygens by a rounding error.")
        raise InputError(f"it has {count} cation{'s' * (count != '1')} per three oxygens, not 2.")
    if stated and (fitted := _as_stated(ions, full, delta, stated)):
        return fitted
    groups = [[k for k, place in enumerate(places) if place in stretch] for stretch in brackets]
    sites = [
        g
        for g, s in zip(groups, brackets, strict=True)
        if len(g) == len(s) and sum(ions[k][1] for k in g) == full
    ]
    if sites:
        a, b = sorted([sites[0], [k for k in range(len(ions)) if k not in sites[0]]])
        size_a, size_b = (
            sum(ions[k][1] * usual_radius(ions[k][0]) for k in site) / full for site in (a, b)
        )
        # One bracket only groups a site, as in Mn(La0.8Sr0.2)O3. Two also say which is which.
        turned = not (a in sites and b in sites) and size_a < min(
            LARGE, size_b - 3 * CLEARLY_LARGER
        )
        return _split(ions, b if turned else a, full, delta)
    guessed = _split(ions, _by_size(ions, full), full, delta)
    if full >= 2 * scale and (other := guessed.lookalike(full / scale)):
        raise InputError(
            f"it has the composition of {other}. Give such a compound as a structure file. "
            f"If you do mean a perovskite, put each site in brackets: {guessed.with_brackets()}."
        )
    return guessed


def nominal(formula: str, stated: Stated | None = None) -> Perovskite:
    """With an unknown δ as 0."""
    try:
        text = tidy(formula)
        try:
            found = _read(text, False, stated)
        except InputError:  # 0.33 beside 0.33 and 0.34 is no third
            found = _read(text, True, stated)
        if found.delta and may_hold_more(formula):
            raise InputError(
                "it leaves open how many of its vacancies hold oxygen, and the charges do not "
                "say. Write the amount, as in PrBaCo2O5.5. To keep the layers of such a compound, "
                "give its CIF file."
            )
        return found
    except InputError as error:
        raise InputError(f"'{formula:.80}' is not a perovskite formula ABO3: {error}") from None


def parse_formula(formula: str, stated: Stated | None = None) -> Perovskite:
    """La0.6Sr0.4Co0.2Fe0.8O3-δ, (La0.8Sr0.2)MnO3, Sr2FeMoO6, La0.67Sr0.33MnO3, O₃SrTi and so on.

    An unknown δ is the least that balances the charge. `stated` lists the elements of the A and
    of the B site, and counts if it fits the formula.
    """
    found = nominal(formula, stated)
    if not lacks_oxygen(formula):
        return found
    (needed,) = vacancies_needed(Compositions.of([found]), holes_first=True)
    return found.with_delta(min(found.delta + needed, float(MAX_DELTA)))


def compound_counts(formula: str) -> dict[str, float]:
    """The atoms of any compound. An unknown δ means what it does to `parse_formula`."""
    if not (lacks_oxygen(formula) or may_hold_more(formula)):
        return element_counts(formula)
    try:
        return parse_formula(formula).counts
    except InputError as error:
        raise InputError(f"{error} With an unknown δ, only a perovskite can be read.") from None
