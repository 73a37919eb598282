"""Training and test rows. Training rows are listed in the order in which they arrive."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from perovflow.errors import InputError
from perovflow.tables.reading import Table

Indices = NDArray[np.intp]
Labels = NDArray[np.str_]
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    train: Indices
    test: Indices

    def with_first(self, count: int, new: NDArray[np.bool_]) -> "Split":
        """Of the training rows that `new` marks, only the first `count`."""
        own = new[self.train]
        return replace(self, train=self.train[~own | (own.cumsum() <= count)])


def random_splits(groups: Labels, repeats: int, seed: int) -> list[Split]:
    """Each tests a fifth of every group, rounded up or down by chance."""
    random, splits = np.random.default_rng(seed), []
    for _ in range(repeats):
        order = random.permutation(len(groups))
        grouped = order[np.argsort(groups[order], kind="stable")]
        every = round(1 / TEST_SHARE)
        test = np.sort(grouped[random.integers(every) :: every])
        splits.append(Split(order[~np.isin(order, test)], test))
    return splits


def column_split(table: Table, name: str) -> Split:
    """The column says train or test. A row where it is empty is in neither."""
    words = np.char.lower(table.text(name))
    if (other := ~np.isin(words, ["train", "test", ""])).any():
        row = int(other.argmax())
        raise InputError(
            f"{table.place(row)}: '{words[row]:.40}' under {name} is neither train nor test."
        )
    split = Split(np.flatnonzero(words == "train"), np.flatnonzero(words == "test"))
    if not len(split.test):
        raise InputError(f"{table.source} has no test row under {name}.")
    return split
