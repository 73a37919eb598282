"""Reads a formula as people write it, and works out which cation is on which site."""

import re
import unicodedata
from collections import Counter
from fractions import Fraction
from itertools import combinations

from perovflow.chemistry.composition import Perovskite, share_text
from perovflow.chemistry.elements import LOWEST_VALENCE, cation, element, oxidations, radius
from perovflow.errors import InputError

NUMBER = r"\d{1,9}/[1-9]\d{0,8}|\d{0,9}[.,]\d{1,20}|\d{1,9}"
TERM = re.compile(rf"([A-Z][a-z]*)({NUMBER})?")
GROUP = re.compile(rf"[(\[]([^()\[\]]+)[)\]]({NUMBER})?|([^()\[\]]+)")
MAX_CATIONS = 16
# Å. Two ways to share out the cations are both plausible when their A sites are this close in size.
CLEARLY_LARGER = 0.08

Term = tuple[str, Fraction]


def exact(number: object) -> Fraction:
    """0.25, '0,25', '1/3' or '25%' as a fraction. Six digits of a third are a third."""
    text = str(number).strip().replace(",", ".")
    if not re.fullmatch(rf"-?({NUMBER})(e-?\d\d?)? ?%?", text):
        raise InputError(f"'{text:.40}' is not a number.")
    value = Fraction(text.rstrip("% ")) / (100 if text.endswith("%") else 1)
    simple = value.limit_denominator(400)
    return simple if simple and abs(simple - value) < 1e-6 else value


def _groups(text: str) -> list[tuple[list[Term], bool]]:
    """The runs of terms in the formula, each with whether it stood in brackets."""
    if GROUP.sub("", text):
        raise InputError("its brackets do not pair up, or are nested.")
    groups = []
    for bracketed, times, bare in GROUP.findall(text):
        if unread := TERM.sub("", bracketed or bare):
            raise InputError(
                f"cannot read '{unread}'. Write symbols with a capital and amounts as numbers, "
                "as in La0.75Sr0.25FeO3."
            )
        terms = [
            (element(symbol), exact(amount or 1) * exact(times or 1))
            for symbol, amount in TERM.findall(bracketed or bare)
        ]
        groups.append(([term for term in terms if term[1]], bool(bracketed)))
    return groups


def _size(site: list[Term]) -> float:
    """Mean radius, with each cation in the valence that it has in air."""
    return sum(
        float(share)
        * (
            radius(symbol, LOWEST_VALENCE[symbol], "B")
            + sum(step.radius_change for step in oxidations(symbol, "B") if step.potential < 0.95)
        )
        for symbol, share in site
    )


def _merged(terms: list[Term]) -> dict[str, Fraction]:
    return {e: sum((x for s, x in terms if s == e), Fraction()) for e, _ in terms}


def _assign(cations: list[Term], stated: list[list[Term]]) -> Perovskite:
    """Brackets state a site. Otherwise the written order does, unless sizes speak against it."""

    def with_a(a: list[Term]) -> Perovskite:
        b = list((Counter(cations) - Counter(a)).elements())
        return Perovskite.of(_merged(a), _merged(b))

    if stated:
        first = with_a(stated[0])
        return first if cations[0] == stated[0][0] else Perovskite(first.b, first.a)
    fillings = [
        list(a)
        for count in range(1, len(cations))
        for a in combinations(cations, count)
        if sum(share for _, share in a) == 1
    ]
    if not fillings:
        raise InputError(
            "no set of its cations fills the A site exactly. If an element is on both sites, "
            "write it twice, as in (Ba0.75Ca0.25)(Ca0.25Nb0.75)O3."
        )
    fillings.sort(key=_size, reverse=True)
    for a in fillings:
        if a == cations[: len(a)] and _size(a) > _size(fillings[0]) - CLEARLY_LARGER:
            return with_a(a)
    best, second = map(with_a, fillings[:2])
    if best != second and _size(fillings[1]) > _size(fillings[0]) - CLEARLY_LARGER:
        raise InputError(
            f"its sites are ambiguous: it could be {best.formula} or {second.formula}. "
            "Put the A site first, in brackets."
        )
    return best


def parse_formula(formula: str) -> Perovskite:
    """La0.6Sr0.4Co0.2Fe0.8O3, (La0.8Sr0.2)MnO3, Sr2FeMoO6, La2/3Sr1/3MnO3, O₃SrTi and so on."""
    text = "".join(unicodedata.normalize("NFKC", formula[:400]).split())
    try:
        groups = _groups(text.replace("\N{FRACTION SLASH}", "/"))
        terms = [term for group, _ in groups for term in group]
        units = sum(amount for symbol, amount in terms if symbol == "O") / Fraction(3)
        if not units:
            zero = " (Is a zero typed for the letter O?)" if re.search(r"0\d$", text) else ""
            raise InputError(f"it has no oxygen.{zero}")
        cations = [(cation(symbol), amount / units) for symbol, amount in terms if symbol != "O"]
        if (total := sum(share for _, share in cations)) != 2:
            raise InputError(
                f"it has {share_text(Fraction(total))} cations per three oxygens, not 2."
            )
        if len(cations) > MAX_CATIONS:
            raise InputError(f"it has over {MAX_CATIONS} cations.")
        scaled = [[(e, x / units) for e, x in group] for group, brackets in groups if brackets]
        stated = [g for g in scaled if sum(x for _, x in g) == 1 and "O" not in dict(g)]
        return _assign(cations, stated)
    except InputError as error:
        raise InputError(f"'{formula:.80}' is not a perovskite formula ABO3: {error}") from None
