"""Numbers and chemical formulas as people write them."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache

from perovflow.chemistry.elements import element
from perovflow.errors import InputError

NUMBER = r"\d{1,9}/[1-9]\d{0,8}|\d{0,9}[.,]\d{1,20}|\d{1,9}"
TOKEN = re.compile(rf"([(\[])|([)\]]|[A-Z][a-z]*)({NUMBER})?|([^A-Z()\[\]]+)")
LONGEST = 400  # characters
DASHES = "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FIGURE DASH}"
PLAIN = str.maketrans({"\N{FRACTION SLASH}": "/"} | dict.fromkeys(DASHES, "-"))
# After the last amount: an unknown δ, or a number to subtract.
DEFICIENCY = re.compile(rf"(?<=\d)(?:(?:[-+±]|\+/-)(?:[δ∂Δdxy]|delta)|-({NUMBER}))$")

Term = tuple[str, Fraction]


def exact(number: object) -> Fraction:
    """0.25, '0,25', '1/3' or '25%' as a fraction. Six digits of a third are a third."""
    text = str(number).strip().replace(",", ".")
    if not re.fullmatch(rf"-?({NUMBER})(e-?\d\d?)? ?%?", text):
        raise InputError(f"'{text:.40}' is not a number.")
    value = Fraction(text.rstrip("% ")) / (100 if text.endswith("%") else 1)
    simple = value.limit_denominator(400)
    return simple if simple and abs(simple - value) < 1e-6 else value


def meant(number: object) -> Fraction:
    """As `exact`, but 0.33, 0.66 and 0.67 are thirds, and 0.167 is a sixth.

    Only thirds are read into two digits: 0.17 and 0.08 are common compositions in their own right.
    """
    value = exact(number)
    digits = next((n for n in range(6) if 10**n % value.denominator == 0), 0)
    for denominator in (3,) if digits == 2 else (3, 6, 7, 9, 12) if digits > 2 else ():
        near = Fraction(round(value * denominator), denominator)
        if 10**8 % near.denominator and -0.5 <= (near - value) * 10**digits < 1:
            return near
    return value


@lru_cache(10_000)
def _term(symbol: str, amount: str, literal: bool) -> Term:
    return symbol if symbol in ")]" else element(symbol), (exact if literal else meant)(amount or 1)


def _plain(formula: str) -> str:
    if len(formula) > LONGEST:
        raise InputError(f"it is over {LONGEST} characters long.")
    if not formula.isascii():
        formula = unicodedata.normalize("NFKC", re.sub("(?=[¼-¾⅐-⅞])", " ", formula))
    return "".join(formula.translate(PLAIN).split())


def _unknown_sign(formula: str) -> str:
    """What stands before an unknown δ at its end: -, + or ±. Empty if there is no such δ."""
    found = not formula[-1:].isdigit() and DEFICIENCY.search(_plain(formula[-LONGEST:]))
    return found[0].replace("+/-", "±")[0] if found and not found[1] else ""


def lacks_oxygen(formula: str) -> bool:
    """Whether it ends as O3-δ does, and so leaves open how much."""
    return _unknown_sign(formula) in ("-", "±")


def may_hold_more(formula: str) -> bool:
    """Whether it ends as O5+δ does."""
    return _unknown_sign(formula) in ("+", "±")


def tidy(formula: str) -> str:
    """Without spaces, subscripts or an unknown δ, which leaves the nominal composition."""
    text = _plain(formula)
    if not (found := DEFICIENCY.search(text)):
        return text
    whole = re.search(rf"O({NUMBER})$", text[: found.start()])
    if not whole:
        return text
    left = exact(whole[1]) - meant(found[1] or 0)
    return f"{text[: whole.start()]}O{max(left, Fraction())}"


def terms(text: str, literal: bool = False) -> tuple[list[Term], list[range]]:
    """A tidy formula's elements in their order, and the stretches of them that are in brackets."""
    found: list[Term] = []
    opened, brackets = list[int](), list[range]()
    for opening, symbol, amount, unread in TOKEN.findall(text):
        if unread:
            raise InputError(
                f"cannot read '{unread:.20}'. Write symbols with a capital and amounts as numbers, "
                "as in La0.75Sr0.25FeO3."
            )
        if opening:
            opened.append(len(found))
        elif (term := _term(symbol, amount, literal))[0] not in ")]":
            found += [term] * bool(term[1])
        elif not opened:
            raise InputError("its brackets do not pair up.")
        else:
            brackets.append(range(first := opened.pop(), len(found)))
            if amount:
                found[first:] = [(e, x * term[1]) for e, x in found[first:] if term[1]]
    if opened:
        raise InputError("its brackets do not pair up.")
    return found, brackets


def element_counts(formula: str) -> dict[str, float]:
    """Of any compound."""
    counts: dict[str, float] = {}
    try:
        for symbol, amount in terms(tidy(formula))[0]:
            counts[symbol] = counts.get(symbol, 0) + amount.numerator / amount.denominator
        if not counts:
            raise InputError("it names no element.")
    except InputError as error:
        raise InputError(f"'{formula:.80}' is not a formula: {error}") from None
    return counts


@lru_cache(10_000)
def _is_rounded(number: str) -> bool:
    return meant(number) != Fraction(number.replace(",", "."))


def is_exact(formula: str) -> bool:
    """Whether it states its amounts as they are computed: no unknown δ, and no 0.33 for 1/3."""
    numbers = re.findall(NUMBER, _plain(formula[-LONGEST:]))
    return not (_unknown_sign(formula) or any(map(_is_rounded, numbers)))


def true_formula(given: str, computed: str) -> str:
    """The user's own spelling if that is exact, and otherwise the formula that was computed.

    Sr2FeMoO6 stays. BaZr0.8Y0.2O3-δ becomes BaY0.2Zr0.8O2.9, and La0.67Sr0.33MnO3 La2SrMn3O9.
    """
    return given if is_exact(given) else computed
