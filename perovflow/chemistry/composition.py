"""Exact site compositions of ABO3, one at a time and as arrays."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from perovflow.chemistry.elements import Site

Occupancy = tuple[tuple[str, Fraction], ...]


def _terminates(share: Fraction) -> bool:
    return 10**8 % share.denominator == 0


def share_text(share: Fraction) -> str:
    """0.25 as a decimal; a third, which has none, as 1/3."""
    return f"{Decimal(share.numerator) / share.denominator:f}" if _terminates(share) else str(share)


@dataclass(frozen=True)
class Perovskite:
    """The elements on each site, alphabetically, with shares that sum to exactly one."""

    a: Occupancy
    b: Occupancy

    @classmethod
    def of(cls, a: Mapping[str, Fraction | str], b: Mapping[str, Fraction | str]) -> "Perovskite":
        first, second = (
            tuple(sorted((symbol, Fraction(x)) for symbol, x in site.items() if x))
            for site in (a, b)
        )
        return cls(first, second)

    @property
    def sites(self) -> dict[Site, dict[str, str]]:
        """The form that is stored."""
        return {"A": {e: str(x) for e, x in self.a}, "B": {e: str(x) for e, x in self.b}}

    @property
    def elements(self) -> set[str]:
        return {symbol for symbol, _ in self.a + self.b} | {"O"}

    @property
    def units(self) -> int:
        """The fewest formula units that hold this composition in whole atoms."""
        return math.lcm(*(share.denominator for _, share in self.a + self.b))

    @property
    def formula(self) -> str:
        """La0.5Sr0.5FeO3; or La2SrFe3O9 where decimals would not be exact."""
        scale = 1 if _terminates(Fraction(1, self.units)) else self.units
        sites = [
            "".join(e + ("" if x * scale == 1 else share_text(x * scale)) for e, x in site)
            for site in (self.a, self.b)
        ]
        if max(Counter(symbol for symbol, _ in self.a + self.b).values()) > 1:
            sites = [f"({site})" for site in sites]
        return f"{sites[0]}{sites[1]}O{3 * scale}"


@dataclass(frozen=True)
class Compositions:
    """Many perovskites: a row each, and a column for each element on each site."""

    columns: tuple[tuple[Site, str], ...]
    shares: NDArray[np.float64]

    @classmethod
    def of(cls, perovskites: Sequence[Perovskite]) -> "Compositions":
        rows: list[dict[tuple[Site, str], Fraction]] = [
            {("A", e): x for e, x in p.a} | {("B", e): x for e, x in p.b} for p in perovskites
        ]
        columns = tuple(sorted({column for row in rows for column in row}))
        shares = np.array([[float(row.get(c, 0)) for c in columns] for row in rows])
        return cls(columns, shares.reshape(len(rows), len(columns)))

    @classmethod
    def stack(cls, parts: Sequence["Compositions"]) -> "Compositions":
        columns = tuple(sorted({column for part in parts for column in part.columns}))
        shares, row = np.zeros((sum(map(len, parts)), len(columns))), 0
        for part in parts:
            shares[row : row + len(part), [columns.index(c) for c in part.columns]] = part.shares
            row += len(part)
        return cls(columns, shares)

    def __len__(self) -> int:
        return len(self.shares)

    def on(self, site: Site) -> NDArray[np.bool_]:
        return np.array([where == site for where, _ in self.columns])


def reduced_formula(counts: Mapping[str, int]) -> str:
    """Of any compound, from the least electronegative element to the most: SrTiO3, O."""
    from pymatgen.core import Element

    common = math.gcd(*counts.values())
    ordered = sorted(counts, key=Element)
    return "".join(e + (str(counts[e] // common) if counts[e] > common else "") for e in ordered)
