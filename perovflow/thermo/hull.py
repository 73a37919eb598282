"""The lowest energy that a mixture of known phases has at any composition.

That is a small linear program for each composition. Thousands are solved at once, by the revised
simplex method on arrays, which spares building a convex hull for each chemical system.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from numpy.typing import NDArray

from perovflow.chemistry.composition import Compositions

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

ROWS_AT_ONCE = 1500
FEWEST_SYSTEMS, SYSTEMS_TIMES_PHASES = 48, 300_000  # at once
ABSENT = -1e9  # eV: the chemical potential of an element that a composition lacks
TOLERANCE = 1e-10
MAX_PIVOTS = 500
OXYGEN = 8


@dataclass(frozen=True)
class Mixtures:
    """Atomic fractions, with a column for each of these atomic numbers, in rising order."""

    numbers: Indices
    fractions: Floats

    @classmethod
    def of(cls, counts: Sequence[Mapping[str, float]]) -> "Mixtures":
        rows = np.repeat(np.arange(len(counts)), [len(each) for each in counts])
        numbers, columns = np.unique(
            np.array([atomic_numbers[e] for each in counts for e in each], dtype=np.intp),
            return_inverse=True,
        )
        amounts = np.zeros((len(counts), len(numbers)))
        amounts[rows, columns] = [float(x) for each in counts for x in each.values()]
        return cls(numbers, amounts / amounts.sum(axis=1, keepdims=True))

    @classmethod
    def of_perovskites(cls, rows: Compositions) -> "Mixtures":
        own = [atomic_numbers[symbol] for _, symbol in rows.columns]
        numbers, columns = np.unique([*own, OXYGEN], return_inverse=True)
        amounts = np.column_stack([rows.shares, 3 - rows.delta]) @ np.eye(len(numbers))[columns]
        return cls(numbers, amounts / (5 - rows.delta)[:, None])

    def __len__(self) -> int:
        return len(self.fractions)

    def __getitem__(self, rows: Indices | NDArray[np.bool_] | slice) -> "Mixtures":
        return Mixtures(self.numbers, self.fractions[rows])

    def over(self, numbers: Indices) -> Floats:
        """The fractions, with a column for each of `numbers` instead."""
        wide = np.zeros((len(self), len(numbers)))
        _, ours, theirs = np.intersect1d(self.numbers, numbers, return_indices=True)
        wide[:, theirs] = self.fractions[:, ours]
        return wide

    @property
    def symbols(self) -> set[str]:
        return {chemical_symbols[z] for z in self.numbers[self.fractions.any(axis=0)]}

    def counts(self) -> list[dict[str, float]]:
        symbols = [chemical_symbols[z] for z in self.numbers]
        return [
            {e: x for e, x in zip(symbols, row, strict=True) if x}
            for row in self.fractions.tolist()
        ]

    @property
    def oxygen(self) -> Floats:
        return self.fractions[:, self.numbers == OXYGEN].sum(axis=1)

    @cached_property
    def systems(self) -> NDArray[np.uint64]:
        """Which elements each row has, as two words of bits."""
        bits = np.zeros((len(self.numbers), 2), dtype=np.uint64)
        word, place = np.divmod(self.numbers, 64)
        bits[np.arange(len(bits)), word] = np.uint64(1) << place.astype(np.uint64)
        return (self.fractions > 0).astype(np.uint64) @ bits

    def keys(self, numbers: Indices) -> list[bytes]:
        """Equal for equal compositions. One with an element outside `numbers` matches none."""
        return [row.tobytes() for row in np.rint(self.over(numbers) * 1e7).astype(np.int32)]

    def without_oxygen(self) -> "Mixtures":
        kept = self.fractions[:, self.numbers != OXYGEN]
        return Mixtures(self.numbers[self.numbers != OXYGEN], kept / kept.sum(axis=1)[:, None])


@dataclass(frozen=True)
class Lowest:
    """For each composition, the best mixture: its energy, its phases, their shares of the atoms.

    A phase is a row of the hull's own, or minus the atomic number of an element.
    """

    energies: Floats
    phases: Indices
    shares: Floats


def _simplex(
    targets: Floats,
    columns: Indices,
    phases: Floats,
    energies: Floats,
    banned: Indices,
    start: Indices | None,
) -> tuple[Floats, Indices, Floats]:
    """Starts from the phases in `start`, or else from the elements, the first of `phases`.

    `columns` says which of their elements each target's are.
    """
    count, size = targets.shape
    inverse: NDArray[np.floating] = np.tile(np.eye(size), (count, 1, 1))
    basis = columns.copy()
    if start is not None:
        basis, inverse = start, np.linalg.inv(phases[start[:, None], columns[:, :, None]])
    # A tiny offset breaks ties, on which the method could go round for ever.
    amounts = np.stack([targets + 1e-12 * np.sqrt(np.arange(2, size + 2)), targets], axis=2)
    # A row for each phase of the basis, and one for the costs. The columns hold the inverse, then
    # the amounts. The targets run along the last axis, which makes each step one quick pass.
    table = np.concatenate([inverse, inverse @ amounts], axis=2)
    table = np.concatenate([table, energies[basis][:, None] @ table], axis=1)
    table, columns = table.transpose(1, 2, 0).copy(), columns.T
    # The last column is no phase. It is what a target bans that has nothing to ban.
    priced = np.pad(np.vstack([-phases.T, energies]), ((0, 0), (0, 1)))
    potentials = np.full((count, len(priced)), ABSENT)
    potentials[:, -1] = 1
    rows, shares = np.arange(count), np.zeros((count, size))
    for _ in range(MAX_PIVOTS):
        each = np.arange(len(rows))
        potentials[each, columns] = table[size, :size]
        gains = potentials @ priced
        gains[each, banned[rows]] = 0
        entering = gains.argmin(axis=1)
        better = (gain := gains[each, entering]) < -TOLERANCE
        shares[rows[~better]] = table[:size, -1, ~better].T
        if not better.any():
            return (shares * energies[basis]).sum(axis=1), basis, shares
        if not better.all():
            table, columns = table.compress(better, axis=2), columns[:, better]
            rows, entering, gain = rows[better], entering[better], gain[better]
            potentials, each = potentials[better], each[: len(rows)]
        made_of = np.einsum("kjn,jn->kn", table[:size, :size], phases[entering, columns])
        room = np.where(made_of > 1e-9, table[:size, size] / made_of.clip(1e-9), np.inf)
        leaving = room.argmin(axis=0)
        pivoted = table[leaving, :, each].T / made_of[leaving, each]
        made_of[leaving, each] -= 1
        table -= np.vstack([made_of, -gain])[:, None] * np.ascontiguousarray(pivoted)
        basis[rows, leaving] = entering
    raise ArithmeticError("The hull's linear program did not end.")


def _first_of_runs(systems: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return np.append(True, (systems[1:] != systems[:-1]).any(axis=1))


def _batches(mixtures: Mixtures, phases: int) -> Iterator[Indices]:
    """Rows with equally many elements and few systems, which therefore meet few phases."""
    systems, sizes = mixtures.systems, (mixtures.fractions > 0).sum(axis=1)
    order = np.lexsort((*systems.T, sizes))
    new = _first_of_runs(systems[order])
    at_once = max(FEWEST_SYSTEMS, SYSTEMS_TIMES_PHASES // (phases + 1))
    ends = np.diff(np.cumsum(new) // at_once) | np.diff(sizes[order])
    for part in np.split(order, np.flatnonzero(ends) + 1):
        yield from np.array_split(part, len(part) // ROWS_AT_ONCE + 1)


@dataclass(frozen=True)
class Hull:
    """Phases with formation energies in eV/atom. The elements belong to it, at zero."""

    names: list[str]
    mixtures: Mixtures
    energies: Floats

    @classmethod
    def of(cls, phases: Sequence[tuple[str, Mapping[str, float], float]]) -> "Hull":
        return cls(
            [phase[0] for phase in phases],
            Mixtures.of([phase[1] for phase in phases]),
            np.array([phase[2] for phase in phases], dtype=float),
        )

    def __add__(self, other: "Hull") -> "Hull":
        numbers = np.union1d(self.mixtures.numbers, other.mixtures.numbers)
        fractions = np.vstack([self.mixtures.over(numbers), other.mixtures.over(numbers)])
        energies = np.append(self.energies, other.energies)
        return Hull([*self.names, *other.names], Mixtures(numbers, fractions), energies)

    def only(self, kept: NDArray[np.bool_]) -> "Hull":
        names = [self.names[k] for k in np.flatnonzero(kept)]
        return Hull(names, self.mixtures[kept], self.energies[kept])

    def within(self, symbols: set[str]) -> "Hull":
        """The phases that are made of these elements alone."""
        ours = np.isin(self.mixtures.numbers, [atomic_numbers[symbol] for symbol in symbols])
        part = self.only(self.mixtures.fractions[:, ~ours].sum(axis=1) == 0)
        narrow = Mixtures(self.mixtures.numbers[ours], part.mixtures.fractions[:, ours])
        return Hull(part.names, narrow, part.energies)

    def stable(self) -> NDArray[np.bool_]:
        """Which phases are on it. Of many, each few thousand weed out the rest."""
        kept = np.zeros(len(self.names), dtype=bool)
        left = np.random.default_rng(0).permutation(len(kept))
        while len(left):
            kept[left[:ROWS_AT_ONCE]], left = True, left[ROWS_AT_ONCE:]
            rows = np.append(np.flatnonzero(kept), left)
            above = self.energies[rows] - self.only(kept).lowest(self.mixtures[rows]).energies
            kept[rows[above > 1e-9]] = False
            left = left[above[len(rows) - len(left) :] <= 1e-9]
        return kept

    def lowest(
        self, mixtures: Mixtures, banned: Indices | None = None, start: Lowest | None = None
    ) -> Lowest:
        """`banned` names for each composition one phase that it must do without, or -1.

        `start` saves work. It is their result on a hull that this one has only added phases to.
        """
        widest = (mixtures.fractions > 0).sum(axis=1).max(initial=0)
        found = Lowest(
            np.zeros(len(mixtures)),
            np.zeros((len(mixtures), widest), dtype=np.intp),
            np.zeros((len(mixtures), widest)),
        )
        low, high = self.mixtures.systems.T.copy()
        useful = self.energies < 0
        for rows in _batches(mixtures, len(useful)) if len(mixtures) else ():
            lacks = ~(systems := mixtures.systems[rows])[_first_of_runs(systems)]
            none_has = np.bitwise_and.reduce(lacks)
            near = np.flatnonzero((((low & none_has[0]) | (high & none_has[1])) == 0) & useful)
            foreign = (low[near, None] & lacks[:, 0]) | (high[near, None] & lacks[:, 1])
            near = near[(foreign == 0).any(axis=1)]
            targets = mixtures.fractions[rows]
            used = targets.any(axis=0)
            numbers, targets = mixtures.numbers[used], targets[:, used]
            columns = np.nonzero(targets)[1].reshape(len(rows), -1)
            rivals = np.append(-numbers, near)
            without = np.full(len(rows), -1)
            if banned is not None:
                at = np.searchsorted(near, banned[rows]) + len(numbers)
                without = np.where(np.isin(banned[rows], near), at, -1)
            first = None
            if start is not None:
                order = np.argsort(rivals)
                first = order[rivals[order].searchsorted(start.phases[rows, : columns.shape[1]])]
            energies, basis, shares = _simplex(
                np.take_along_axis(targets, columns, axis=1),
                columns,
                np.vstack([np.eye(len(numbers)), self.mixtures[near].over(numbers)]),
                np.append(np.zeros(len(numbers)), self.energies[near]),
                without,
                first,
            )
            size = basis.shape[1]
            found.energies[rows], found.shares[rows, :size] = energies, shares
            found.phases[rows, :size] = rivals[basis]
        return found
