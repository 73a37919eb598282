"""Exact site compositions of ABO3-δ, one at a time and as arrays."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from perovflow.chemistry.elements import Site
from perovflow.chemistry.lookalikes import lookalike

NONE = Fraction(0)
MAX_DELTA = Fraction(1, 2)  # brownmillerite


def _terminates(denominator: int) -> bool:
    return 10**8 % denominator == 0


def share_text(share: Fraction) -> str:
    """0.25 as a decimal; a third, which has none, as 1/3."""
    if not _terminates(share.denominator):
        return str(share)
    return f"{Decimal(share.numerator) / share.denominator:f}"


class Occupancy(tuple[tuple[str, Fraction], ...]):
    """One site's elements, alphabetically, with shares that sum to exactly one."""

    @classmethod
    def of(cls, shares: Mapping[str, Fraction | str]) -> "Occupancy":
        return cls(sorted((symbol, Fraction(x)) for symbol, x in shares.items() if x))

    @cached_property
    def units(self) -> int:
        return math.lcm(*(share.denominator for _, share in self))

    @cached_property
    def floats(self) -> dict[str, float]:
        return {symbol: float(share) for symbol, share in self}

    @cached_property
    def _texts(self) -> dict[int, str]:
        return {}

    def text(self, scale: int) -> str:
        if scale not in self._texts:
            amounts = ((symbol, share * scale) for symbol, share in self)
            self._texts[scale] = "".join(e + share_text(x) * (x != 1) for e, x in amounts)
        return self._texts[scale]


@lru_cache(1000)
def _oxygen(numerator: int, denominator: int, scale: int) -> str:
    return f"O{share_text((3 - Fraction(numerator, denominator)) * scale)}"


@dataclass(frozen=True)
class Perovskite:
    a: Occupancy
    b: Occupancy
    delta: Fraction = NONE  # oxygen vacancies for each ABO3

    @classmethod
    def of(
        cls,
        a: Mapping[str, Fraction | str],
        b: Mapping[str, Fraction | str],
        delta: Fraction = NONE,
    ) -> "Perovskite":
        return cls(Occupancy.of(a), Occupancy.of(b), delta)

    @classmethod
    def stored(cls, sites: Mapping[str, Mapping[str, str]]) -> "Perovskite":
        """The inverse of `sites`."""
        return cls.of(sites["A"], sites["B"], 3 - 3 * Fraction(sites.get("O", {}).get("O", 1)))

    def with_delta(self, delta: float) -> "Perovskite":
        """Made exact again, for a δ that balances whole charges."""
        return Perovskite(self.a, self.b, Fraction(round(delta * 2 * self.units), 2 * self.units))

    @property
    def sites(self) -> dict[str, dict[str, str]]:
        """The form that is stored. The oxygen site is there only if it has vacancies."""
        filled = {"O": {"O": str(1 - self.delta / 3)}} if self.delta else {}
        return {"A": {e: str(x) for e, x in self.a}, "B": {e: str(x) for e, x in self.b}} | filled

    @property
    def elements(self) -> set[str]:
        return {*self.a.floats, *self.b.floats, "O"}

    @property
    def counts(self) -> dict[str, float]:
        """Atoms in one formula unit."""
        a, b = self.a.floats, self.b.floats
        return {e: a.get(e, 0) + b.get(e, 0) for e in a | b} | {"O": float(3 - self.delta)}

    @property
    def units(self) -> int:
        """The fewest formula units that hold this composition in whole atoms."""
        return math.lcm(self.a.units, self.b.units, self.delta.denominator)

    @property
    def formula(self) -> str:
        """La0.5Sr0.5FeO3; or La2SrFe3O9 where decimals would not be exact."""
        scale = self._scale
        apart = self.a.floats.keys().isdisjoint(self.b.floats)
        if not apart or (scale > 1 and self.lookalike(scale)):
            return self.with_brackets()
        oxygen = _oxygen(self.delta.numerator, self.delta.denominator, scale)
        return f"{self.a.text(scale)}{self.b.text(scale)}{oxygen}"

    @property
    def _scale(self) -> int:
        return 1 if _terminates(units := self.units) else units

    def with_brackets(self) -> str:
        """The formula with each site in brackets, which leaves no doubt of what is meant."""
        oxygen = _oxygen(self.delta.numerator, self.delta.denominator, scale := self._scale)
        return f"({self.a.text(scale)})({self.b.text(scale)}){oxygen}"

    def lookalike(self, units: float) -> str:
        """The other structure type that its formula suggests when written for so many ABO3."""
        a, b = ({e: units * x for e, x in site.floats.items()} for site in (self.a, self.b))
        return lookalike(a, b, units * float(3 - self.delta))


@dataclass(frozen=True)
class Compositions:
    """Many perovskites: a row each, and a column for each element on each site."""

    columns: tuple[tuple[Site, str], ...]
    shares: NDArray[np.float64]
    delta: NDArray[np.float64]

    @classmethod
    def of(cls, perovskites: Sequence[Perovskite]) -> "Compositions":
        sites: dict[Site, list[dict[str, float]]] = {
            "A": [p.a.floats for p in perovskites],
            "B": [p.b.floats for p in perovskites],
        }
        columns = tuple(
            (site, e) for site, rows in sites.items() for e in sorted(set().union(*rows))
        )
        shares = np.zeros((len(perovskites), len(columns)))
        for site, rows in sites.items():
            place = {e: k for k, (where, e) in enumerate(columns) if where == site}
            which = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
            places = np.array([place[e] for row in rows for e in row], dtype=np.intp)
            shares[which, places] = [x for row in rows for x in row.values()]
        deltas = [p.delta.numerator / p.delta.denominator for p in perovskites]
        return cls(columns, shares, np.array(deltas))

    @classmethod
    def stack(cls, parts: Sequence["Compositions"]) -> "Compositions":
        columns = tuple(sorted({column for part in parts for column in part.columns}))
        shares = np.vstack([part.over(columns) for part in parts])
        return cls(columns, shares, np.concatenate([part.delta for part in parts]))

    def over(self, columns: Sequence[tuple[Site, str]]) -> NDArray[np.float64]:
        """The shares under these columns, which include all of its own."""
        shares = np.zeros((len(self), len(columns)))
        shares[:, [columns.index(column) for column in self.columns]] = self.shares
        return shares

    def __len__(self) -> int:
        return len(self.shares)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Compositions":
        return Compositions(self.columns, self.shares[rows], self.delta[rows])

    def on(self, site: Site) -> NDArray[np.bool_]:
        return np.array([where == site for where, _ in self.columns], dtype=bool)

    def counts(self) -> Iterator[dict[str, float]]:
        """For each, the atoms in one formula unit."""
        for shares, delta in zip(self.shares.tolist(), self.delta.tolist(), strict=True):
            counts = Counter({"O": 3 - delta})
            for (_, symbol), share in zip(self.columns, shares, strict=True):
                counts.update({symbol: share} if share else {})
            yield dict(counts)

    def has(self, symbol: str) -> NDArray[np.bool_]:
        wanted = [symbol == name for _, name in self.columns]
        return np.asarray(self.shares[:, wanted].any(axis=1)) | (symbol == "O")


def reduced_formula(counts: Mapping[str, int]) -> str:
    """Of any compound, from the least electronegative element to the most: SrTiO3, O."""
    from pymatgen.core import Element

    common = math.gcd(*counts.values())
    ordered = sorted(counts, key=Element)
    return "".join(e + (str(counts[e] // common) if counts[e] > common else "") for e in ordered)
