"""Which atom of a sublattice is which element."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from perovflow.structures.neighbours import Indices, pairs_within

RESTARTS = 8
# The pseudocubic directions along which two elements alternate.
NAMED = {"rock salt": (1, 1, 1), "layered": (0, 0, 1), "columnar": (1, 1, 0)}
VACANCY = "X"


def by_site(groups: Sequence[Indices], wanted: Sequence[Sequence[str]]) -> list[str]:
    """From a list of symbols for each group of sites, to one list in the order of the sites."""
    symbols = [symbol for group in wanted for symbol in group]
    return [symbols[k] for k in np.argsort(np.concatenate(groups))]


def dispersed(
    sites: Atoms, symbols: list[str], random: np.random.Generator, groups: Indices | None = None
) -> list[str]:
    """Places like atoms far apart on a sublattice of about unit spacing: rock salt for 1:1.

    Swaps lower a short-ranged repulsion between like atoms until none can. If `groups` gives each
    site a number, they swap only between sites of the same number.
    """
    names, kinds = np.unique(symbols, return_inverse=True)
    if len(names) == 1:
        return symbols
    groups = np.zeros(len(sites), dtype=np.intp) if groups is None else groups
    i, j, vectors = pairs_within(sites, 2.5)
    repulsion = np.zeros((len(sites), len(sites)))
    np.add.at(repulsion, (i, j), np.linalg.norm(vectors, axis=1) ** -6.0)
    np.fill_diagonal(repulsion, 0)
    repulsion = np.rint(repulsion * 2**16)  # whole numbers, so that ties fall alike on any machine

    def descend(kinds: np.ndarray) -> tuple[float, list[int]]:
        while True:
            felt = (repulsion @ np.eye(len(names))[kinds])[:, kinds]  # by i, with j's element
            moved = felt - felt.diagonal()[:, None]
            change = (moved + moved.T - 2 * repulsion) * (kinds[:, None] != kinds)
            change *= groups[:, None] == groups
            first, second = np.unravel_index(change.argmin(), change.shape)
            if change[first, second] >= 0:
                return felt.trace(), kinds.tolist()
            kinds[[first, second]] = kinds[[second, first]]

    # Filling one colour of the chequerboard first finds rock salt in cells too large for chance.
    chequered = np.empty_like(kinds)
    colour = np.rint((sites.positions - sites.positions[0]).sum(axis=1)) % 2
    chequered[np.lexsort((colour, groups))] = kinds[np.lexsort((kinds, groups))]
    starts = np.array([chequered, *[kinds] * RESTARTS])
    for start in starts[1:]:
        for group in np.unique(groups):
            start[groups == group] = random.permutation(kinds[groups == group])
    return [str(names[kind]) for kind in min(map(descend, starts))[1]]
