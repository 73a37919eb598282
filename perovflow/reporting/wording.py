"""How quantities, origins and formulas are written on the page and in the figures."""

import re
from typing import NamedTuple

import numpy as np


class Quantity(NamedTuple):
    title: str
    unit: str = ""
    digits: int = 3

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def phrase(self) -> str:
        """Its title within a sentence."""
        return self.title[0].lower() + self.title[1:]

    def number(self, value: float) -> str:
        return f"{value:z.{self.digits}f}".replace("-", "−")

    def text(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()


ORIGINS = {"dft": "DFT", "potential": "ML potential, not DFT", "imported": "imported"}
VERDICTS = {
    "confirmed": "on the hull, by DFT",
    "metastable": "a little above the hull",
    "unstable": "something else forms",
    "inconclusive": "doubts remain",
}
# The page's script gets these two patterns as well, so they keep to what both languages read.
FORMULA = r"^(?:(?:[A-Z][a-z]?|[()])(?:[0-9]+(?:[./][0-9]+)?)?)+$"
AMOUNT = r"(?<=[A-Za-z)])([0-9]+(?:[./][0-9]+)?)"


def attributed(engine: str, origin: str) -> str:
    return engine if origin == "imported" else f"{engine} ({ORIGINS[origin]})"


def is_formula(text: str) -> bool:
    return bool(re.match(FORMULA, text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rounded(value: float) -> str:
    """To three digits, and with no exponent."""

    return (
        f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, True, False, "-")
    )


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
