"""The compositions that a host and its dopants span: counted first, then addressed by number."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, combinations
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from perovflow.chemistry.composition import Compositions, Occupancy, Perovskite, share_text
from perovflow.chemistry.elements import SITES, Site, cation
from perovflow.chemistry.formulas import exact
from perovflow.chemistry.screening import Screens, balance
from perovflow.errors import InputError
from perovflow.settings import Settings

MAX_SPACE = 10**8
MAX_SITES = 400  # of one kind, in the largest cell
CHUNK = 20_000

Numbers = NDArray[np.int64]


def _listed(read: Callable[[Any], Any], separators: str) -> BeforeValidator:
    """A list, one value, or several in one string; without repeats, and sorted."""

    def convert(given: Any) -> Any:
        if isinstance(given, str):
            given = re.split(separators, given.strip())
        items = given if isinstance(given, list | tuple | set | np.ndarray) else [given]
        return sorted({read(item) for item in items if item is not None and item != ""})

    return BeforeValidator(convert)


def _share(given: object) -> Fraction:
    if not 0 <= (share := exact(given)) <= 1:
        raise InputError(f"{given} is not a fraction between 0 and 1.")
    if share.denominator > MAX_SITES:
        nearest = share_text(max(share.limit_denominator(40), Fraction(1, 40)))
        raise InputError(
            f"{given} does not fit any cell. The nearest that fits 200 atoms is {nearest}."
        )
    return share


Share = Annotated[
    Fraction,
    PlainValidator(_share, json_schema_input_type=float | str),
    PlainSerializer(share_text),
]


class Doping(Settings):
    """What may replace the host on one site."""

    dopants: Annotated[tuple[str, ...], _listed(cation, r"[,;\s]+")] = Field(
        (), description="Elements that may replace the host's."
    )
    fractions: Annotated[tuple[Share, ...], _listed(_share, r";|,?\s+|,(?=\d[./])")] = Field(
        tuple(Fraction(n, 4) for n in range(5)),
        min_length=1,
        max_length=401,
        description="The shares of the site that each dopant may take; 0 allows the undoped site.",
    )
    max_dopants: int = Field(2, ge=1, description="The most dopants on this site at once.")


class Sites(Settings):
    A: Doping = Field(Doping(), description="The twelve-coordinated site.")
    B: Doping = Field(Doping(), description="The octahedral site.")


class SiteSpace:
    """Every filling of one site: for each number of dopants, their sets times their shares."""

    def __init__(self, site: Site, host: Occupancy, doping: Doping) -> None:
        self.host = dict(host)
        if len(host) > 1 and (twice := set(self.host) & set(doping.dopants)):
            raise InputError(
                f"{min(twice)} is both in the host's {site} site and a dopant there. "
                "Name an undoped host, and make it a dopant only."
            )
        self.dopants = [symbol for symbol in doping.dopants if symbol not in self.host]
        self.columns = tuple((site, symbol) for symbol in [*self.host, *self.dopants])
        self.fractions = [x for x in doping.fractions if x] if self.dopants else []
        self.denominator = math.lcm(*(x.denominator for x in self.fractions))
        if self.denominator > 10**9:
            raise InputError(f"The fractions of site {site} have too many different denominators.")
        self.parts = [int(x * self.denominator) for x in self.fractions]
        self.sizes = [int(0 in doping.fractions or not self.dopants)]
        totals = Counter({0: 1})
        for count in range(1, min(doping.max_dopants, len(self.dopants)) + 1):
            grown: Counter[int] = Counter()
            for total, ways in totals.items():
                grown.update({total + p: ways for p in self.parts if total + p <= self.denominator})
            totals = grown
            self.sizes.append(math.comb(len(self.dopants), count) * totals.total())
            if sum(self.sizes) > MAX_SPACE or not totals:
                break
        self.size = sum(self.sizes)
        self._numbers: dict[Occupancy, int | None] = {}

    @cached_property
    def _blocks(self) -> list[tuple[NDArray[np.uint8], Numbers]]:
        blocks, parts = [], np.zeros((1, 0), dtype=np.int64)
        for count, size in enumerate(self.sizes):
            if count:
                fits = parts.sum(axis=1)[:, None] + self.parts <= self.denominator
                rows, added = np.nonzero(fits)
                parts = np.column_stack([parts[rows], np.array(self.parts, dtype=np.int64)[added]])
            sets = combinations(range(len(self.dopants)), count) if size else ()
            flat = np.fromiter(chain.from_iterable(sets), dtype=np.uint8)
            blocks.append((flat.reshape(size // max(len(parts), 1), count), parts))
        return blocks

    def _doped(self, numbers: Numbers) -> Numbers:
        """Each dopant's share of these fillings, times the denominator."""
        doped, first = np.zeros((len(numbers), len(self.dopants)), dtype=np.int64), 0
        for size, (sets, parts) in zip(self.sizes, self._blocks, strict=True):
            if len(rows := np.flatnonzero((numbers >= first) & (numbers < first + size))):
                which, how_much = np.divmod(numbers[rows] - first, len(parts))
                doped[rows[:, None], sets[which]] = parts[how_much]
            first += size
        return doped

    def shares(self, numbers: Numbers) -> NDArray[np.float64]:
        doped = self._doped(numbers)
        left = self.denominator - doped.sum(axis=1, keepdims=True)
        host = np.array([float(share) for share in self.host.values()])
        return np.hstack([left * host, doped]) / self.denominator

    def occupancy(self, number: int) -> dict[str, Fraction]:
        parts = self._doped(np.array([number]))[0].tolist()
        doped = {e: Fraction(p, self.denominator) for e, p in zip(self.dopants, parts, strict=True)}
        left = 1 - sum(doped.values())
        return {symbol: share * left for symbol, share in self.host.items()} | doped

    def number(self, filling: Occupancy) -> int | None:
        """The inverse of `occupancy`; None for a filling that is not in this space."""
        if filling not in self._numbers:
            shares = dict(filling)
            which = [k for k, symbol in enumerate(self.dopants) if symbol in shares]
            found = None
            if len(which) < len(self.sizes):
                sets, parts = self._blocks[len(which)]
                wanted = [float(shares[self.dopants[k]] * self.denominator) for k in which]
                rows = (
                    np.flatnonzero((sets == which).all(axis=1)),
                    np.flatnonzero((parts == wanted).all(axis=1)),
                )
                if all(map(len, rows)):
                    found = sum(self.sizes[: len(which)]) + int(
                        rows[0][0] * len(parts) + rows[1][0]
                    )
            same = (
                found is not None
                and {e: x for e, x in self.occupancy(found).items() if x} == shares
            )
            self._numbers[filling] = found if same else None
        return self._numbers[filling]

    def units(self) -> list[tuple[int, int]]:
        """Each number of formula units that a filling needs, with one filling that needs it."""
        found: dict[int, int] = {}
        first, host = 0, math.lcm(*(x.denominator for x in self.host.values()))
        for size, (_, parts) in zip(self.sizes, self._blocks, strict=True):
            if size:
                left = self.denominator - parts.sum(axis=1)
                whole = self.denominator * host
                common = np.gcd.reduce(np.column_stack([parts * host, left, [whole] * len(left)]).T)
                for value, row in zip(*np.unique(whole // common, return_index=True), strict=True):
                    found.setdefault(int(value), first + int(row))
            first += size
        return sorted(found.items())


@dataclass(frozen=True)
class Screened:
    passed: NDArray[np.bool_]  # by number in the space
    rejected: dict[str, int]  # by the first screen that each failed


class Space:
    """Every A filling with every B filling. A composition's number is a * (B fillings) + b."""

    def __init__(self, host: Perovskite, sites: Sites) -> None:
        self.a, self.b = map(SiteSpace, SITES, (host.a, host.b), (sites.A, sites.B))
        self.columns = self.a.columns + self.b.columns
        self.elements = {symbol for _, symbol in self.columns} | {"O"}
        self.size = self.a.size * self.b.size
        if self.size > MAX_SPACE:
            raise InputError(
                f"The space has at least {self.size:,} compositions, over the limit of "
                f"{MAX_SPACE:,}. List fewer dopants or fractions, or lower max_dopants."
            )

    def __getitem__(self, number: int) -> Perovskite:
        a, b = divmod(number, self.b.size)
        return Perovskite.of(self.a.occupancy(a), self.b.occupancy(b))

    def number(self, perovskite: Perovskite) -> int | None:
        a, b = self.a.number(perovskite.a), self.b.number(perovskite.b)
        return None if a is None or b is None else a * self.b.size + b

    def compositions(self, numbers: Numbers) -> Compositions:
        a, b = np.divmod(numbers, self.b.size)
        return Compositions(self.columns, np.hstack([self.a.shares(a), self.b.shares(b)]))

    def containing(self, symbols: set[str]) -> NDArray[np.bool_]:
        """By number, whether a composition has any of these elements."""
        wanted = [symbol in symbols for _, symbol in self.columns]
        chunks = np.array_split(np.arange(self.size), self.size // CHUNK + 1)
        found = [self.compositions(chunk).shares[:, wanted].any(axis=1) for chunk in chunks]
        return np.concatenate(found) | ("O" in symbols)

    def cell_examples(self) -> list[Perovskite]:
        """A composition for each pairing of cell sizes that the two sites ask for."""
        return [self[a * self.b.size + b] for _, a in self.a.units() for _, b in self.b.units()]

    def screen(self, screens: Screens) -> Screened:
        passed, rejected = np.ones(self.size, dtype=bool), Counter[str]()
        for first in range(0, self.size, CHUNK):
            chunk = passed[first : first + CHUNK]
            ions = balance(self.compositions(first + np.arange(len(chunk))))
            for name, failed in screens.failures(ions).items():
                rejected[name] += int((chunk & failed).sum())
                chunk &= ~failed
        if not passed.any():
            causes = ", ".join(
                f"{count:,} fail '{name}'" for name, count in rejected.items() if count
            )
            raise InputError(
                f"The space is empty: of its {self.size:,} compositions, {causes}. "
                "Change the dopants or fractions, or widen the screens."
            )
        return Screened(passed, dict(rejected))
