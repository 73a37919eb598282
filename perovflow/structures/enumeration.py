"""The orderings of a cell that its symmetry does not turn into each other."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import spglib
from ase import Atoms
from numpy.typing import NDArray
from scipy.spatial import KDTree

from perovflow.structures.neighbours import Floats, Indices
from perovflow.structures.ordering import by_site

Kinds = NDArray[np.int8]
AT_ONCE = 500_000  # images of orderings, so that they stay in cache


def multinomial(counts: Sequence[int]) -> int:
    return math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))


def _splits(total: int, limits: Sequence[int]) -> Iterator[tuple[int, ...]]:
    if len(limits) == 1:
        yield from [(total,)] * (total <= limits[0])
        return
    for first in range(max(0, total - sum(limits[1:])), min(total, limits[0]) + 1):
        yield from ((first, *rest) for rest in _splits(total - first, limits[1:]))


@cache
def _colourings(cycles: tuple[tuple[int, int], ...], counts: tuple[int, ...]) -> int:
    """The ways to give each cycle, listed as (length, how many), to one element."""
    if not cycles:
        return 1
    (length, many), *rest = cycles
    return sum(
        multinomial(taken)
        * _colourings(
            tuple(rest), tuple(c - length * n for c, n in zip(counts, taken, strict=True))
        )
        for taken in _splits(many, [count // length for count in counts])
    )


def site_permutations(sites: Atoms, rows: Indices) -> Indices:
    """(operation, site): where each distinct operation of the cell takes each of these sites."""
    places = sites.get_scaled_positions()
    found = spglib.get_symmetry((sites.cell.array, places, sites.numbers), symprec=0.01)
    assert found is not None
    rotations, shifts = found["rotations"], found["translations"]
    tree = KDTree(places[rows] % 1 % 1, boxsize=1)

    def images(which: Indices) -> Indices:
        moved: Floats = places[rows] @ rotations[which].mT + shifts[which, None]
        return np.asarray(tree.query(moved % 1)[1], dtype=np.int16)

    turned = images(np.unique(rotations.reshape(-1, 9), axis=0, return_index=True)[1])
    shifted = images(np.flatnonzero((rotations == np.eye(3)).all(axis=(1, 2))))
    every = np.ascontiguousarray(shifted[:, turned].reshape(-1, len(rows)))
    return every[np.unique(every.view(f"V{every[0].nbytes}"), return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Arrangements:
    """`wanted` lists what goes on each of the `sublattices` of `sites`.

    An ordering is an array with a kind for each site of the mixed sublattices.
    """

    sites: Atoms
    sublattices: Sequence[Indices]
    wanted: Sequence[Sequence[str]]
    permutations: Indices | None = None  # of the mixed sites, if they are known already

    @cached_property
    def mixed(self) -> list[int]:
        return [k for k, symbols in enumerate(self.wanted) if len(set(symbols)) > 1]

    @cached_property
    def rows(self) -> Indices:
        return np.array([row for k in self.mixed for row in self.sublattices[k]], dtype=np.intp)

    @cached_property
    def stretches(self) -> list[Indices]:
        """Each mixed sublattice's places in an ordering."""
        ends = np.cumsum([len(self.wanted[k]) for k in self.mixed], dtype=int)
        return np.split(np.arange(len(self.rows)), ends)[:-1]

    @cached_property
    def species(self) -> list[tuple[int, str, int]]:
        """For each kind: its stretch, its symbol and its count. A stretch's commonest is first."""
        counted = (Counter(sorted(self.wanted[k])).most_common() for k in self.mixed)
        return [(stretch, e, n) for stretch, pairs in enumerate(counted) for e, n in pairs]

    def _counts(self, stretch: int) -> tuple[int, ...]:
        return tuple(n for which, _, n in self.species if which == stretch)

    @cached_property
    def group(self) -> Indices:
        if self.mixed and self.permutations is not None:
            return self.permutations
        if not self.mixed:
            return np.zeros((1, 0), dtype=np.intp)
        # No operation may take one sublattice to another.
        marked = self.sites.copy()
        for k, rows in enumerate(self.sublattices):
            marked.numbers[rows] += 1000 * k
        return site_permutations(marked, self.rows)

    @property
    def total(self) -> int:
        """With no regard to symmetry."""
        return math.prod(multinomial(self._counts(k)) for k in range(len(self.mixed)))

    @cached_property
    def count(self) -> int:
        """Burnside's lemma: the mean number of orderings that an operation leaves as they are."""
        group, home = self.group, np.arange(len(self.rows))
        lengths, moved, power = np.zeros_like(group), group, 1
        while not lengths.all():
            lengths[(moved == home) & (lengths == 0)] = power
            moved, power = np.take_along_axis(group, moved, axis=1), power + 1
        for stretch in self.stretches:
            lengths[:, stretch] = np.sort(lengths[:, stretch], axis=1)
        unchanged = 0
        for row, many in Counter(map(bytes, lengths)).items():
            cycle_of, ways = np.frombuffer(row, lengths.dtype), 1
            for k, stretch in enumerate(self.stretches):
                sites = sorted(Counter(cycle_of[stretch].tolist()).items(), reverse=True)
                ways *= _colourings(tuple((n, held // n) for n, held in sites), self._counts(k))
            unchanged += many * ways
        return unchanged // len(group)

    @cached_property
    def _weights(self) -> NDArray[np.uint64]:
        """(kind, site). An ordering's sum of them tells it from any other."""
        shape = (len(self.species), len(self.rows))
        return np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)

    def _images(self, kinds: Kinds) -> NDArray[np.uint64]:
        """(ordering, operation): the sum of weights after that operation."""
        return np.array([self._weights[row, self.group].sum(axis=1) for row in kinds])

    def identity(self, kinds: Kinds) -> int:
        """The same for equivalent orderings, and for no others."""
        return int(self._images(kinds[None]).min())

    def distinct(self, kinds: Kinds) -> tuple[Kinds, list[int]]:
        """These without repeats, and how many arrangements each stands for."""
        images = self._images(kinds)
        first = np.sort(np.unique(images.min(axis=1), return_index=True)[1])
        fixing = (images[first] == images[first].min(axis=1, keepdims=True)).sum(axis=1)
        return kinds[first], (len(self.group) // fixing).tolist()

    def listed(self) -> tuple[Kinds, list[int]]:
        """Every distinct ordering, with its degeneracy.

        Atoms are placed one at a time, and of equivalent partial orderings one is kept.
        """
        commonest = {
            stretch: kind for kind, (stretch, _, _) in reversed(list(enumerate(self.species)))
        }
        kinds = np.array(
            [[commonest[k] for k, rows in enumerate(self.stretches) for _ in rows]], dtype=np.int8
        )
        images = self._images(kinds)
        for kind, (stretch, _, count) in enumerate(self.species):
            plain = commonest[stretch]
            change = (self._weights[kind] - self._weights[plain])[self.group.T]
            for _ in range(count if kind != plain else 0):
                parents, places = np.nonzero(kinds == plain)
                parts = np.array_split(
                    np.arange(len(parents)), len(parents) * len(self.group) // AT_ONCE + 1
                )
                names = [
                    (images[parents[part]] + change[places[part]]).min(axis=1) for part in parts
                ]
                kept = np.sort(np.unique(np.concatenate(names), return_index=True)[1])
                kinds, images = kinds[parents[kept]], images[parents[kept]] + change[places[kept]]
                kinds[np.arange(len(kept)), places[kept]] = kind
        degeneracies = (len(self.group) // (images == images[:, :1]).sum(axis=1)).tolist()
        assert (len(kinds), sum(degeneracies)) == (self.count, self.total)
        return kinds, degeneracies

    def shuffled(self, count: int, random: np.random.Generator) -> Kinds:
        kinds = np.repeat(
            np.arange(len(self.species), dtype=np.int8), [n for _, _, n in self.species]
        )
        drawn = np.tile(kinds, (count, 1))
        for stretch in self.stretches:
            drawn[:, stretch] = random.permuted(drawn[:, stretch], axis=1)
        return drawn

    def symbols(self, kinds: Kinds) -> list[str]:
        """One for each site of the cell."""
        symbols = by_site(self.sublattices, self.wanted)
        for row, kind in zip(self.rows.tolist(), kinds.tolist(), strict=True):
            symbols[row] = self.species[kind][1]
        return symbols

    def kinds(self, symbols: Sequence[str]) -> Kinds:
        """The inverse of `symbols`."""
        known = {(stretch, symbol): kind for kind, (stretch, symbol, _) in enumerate(self.species)}
        pairs = (
            (k, symbols[row]) for k, rows in enumerate(self.stretches) for row in self.rows[rows]
        )
        return np.array([known[pair] for pair in pairs], dtype=np.int8)
