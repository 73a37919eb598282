"""Two regressions, one with the potential's guesses and one without, and the mean of the two.

Where the potential's structure is not the table's, the first errs and the second does not.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.pooling import Pooled
from perovflow.learning.regression import Expectation, Regression

FEWEST_FOR_TWO = 300  # rows; with fewer, the second has too little to go on
KEEN = 3  # the power of the mean squared errors by which a pooled regression is weighed
PLAIN = ("binaries", "strain", "reduction")

Predict = Callable[[Regression, Described, bool, int], tuple[Floats, Floats]]


def _plain(rows: Described) -> Described:
    return replace(rows, energies={k: v for k, v in rows.energies.items() if k in PLAIN})


@dataclass(frozen=True)
class Committee:
    """The intervals are the first's, or else are shared with the pooled one as the means are."""

    first: Regression
    second: Regression | None
    pooled: Pooled | None = None
    share: float = 0.0  # the pooled one's

    @classmethod
    def fit(
        cls,
        rows: Described,
        target: Floats,
        elements: Floats,
        expected: Expectation,
        tune: bool = True,
    ) -> "Committee":
        first = Regression.fit(rows, target, elements, expected, tune)
        if len(target) < FEWEST_FOR_TWO or "oxides" not in rows.energies or not tune:
            return cls(first, None)
        return cls(first, Regression.fit(_plain(rows), target, elements, expected))

    @property
    def base(self) -> Expectation:
        return self.first.base

    def centred_on(self, rows: Described) -> "Committee":
        return replace(self, first=self.first.centred_on(rows))

    def joined(self, pooled: Pooled | None) -> "Committee":
        """With a pooled regression of the same rows. The better on left-out rows counts more."""
        if pooled is None:
            return self
        alone, together = (float(np.mean(m.misses**2)) for m in (self.first, pooled))
        return replace(self, pooled=pooled, share=1 / (1 + (together / (alone or 1e-30)) ** KEEN))

    def _with(
        self, own: tuple[Floats, Floats], pooled: tuple[Floats, Floats] | None
    ) -> tuple[Floats, Floats]:
        if pooled is None:
            return own
        mean, std = (a + self.share * (b - a) for a, b in zip(own, pooled, strict=True))
        return mean, std

    def given(self, rows: Described, target: Floats) -> "Committee":
        return Committee(
            self.first.given(rows, target), self.second and self.second.given(_plain(rows), target)
        ).joined(self.pooled and self.pooled.given(rows, target))

    def _joint(self, predict: Predict, rows: Described, many: int) -> tuple[Floats, Floats]:
        mean, std = predict(self.first, rows, True, many)
        other = predict(self.second, _plain(rows), False, many)[0] if self.second else mean
        pooled = self.pooled.predict(rows, many) if self.pooled else None
        return self._with(((mean + other) / 2, std), pooled)

    def predict(self, rows: Described, many: int = 0) -> tuple[Floats, Floats]:
        return self._joint(Regression.predict, rows, many)

    def latent(self, rows: Described) -> tuple[Floats, Floats]:
        return self._joint(Regression.latent, rows, 0)

    def covariance(self, rows: Described) -> Floats:
        """The first's, scaled to the intervals that it shares with the pooled one."""
        matrix, noise = self.first.covariance(rows)
        if not self.pooled:
            return matrix
        scale = self.latent(rows)[1] / np.sqrt(matrix.diagonal() + noise)
        return matrix * np.outer(scale, scale)

    def left_out(
        self, rows: Described, groups: Sequence[NDArray[np.intp]]
    ) -> Iterator[tuple[Floats, Floats]]:
        others = self.second and self.second.left_out(_plain(rows), groups)
        pooled = self.pooled and self.pooled.left_out(rows, groups)
        for mean, std in self.first.left_out(rows, groups):
            own = (mean + next(others)[0]) / 2 if others else mean, std
            yield self._with(own, next(pooled) if pooled else None)
