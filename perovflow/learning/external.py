"""A registered surrogate as a `Fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from perovflow.errors import PerovflowError
from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.registered import SURROGATES, Estimator
from perovflow.learning.regression import TYPICAL_ERROR, Expectation, best_guess

FEWEST = 3  # rows; with fewer, the first guess stands alone


def _features(rows: Described) -> Floats:
    return np.hstack(
        [
            rows.shares.reshape(len(rows), rows.shares[:1].size),
            rows.columns([1] * len(rows.sources)),
        ]
    )


@dataclass(frozen=True)
class External:
    """It holds its training rows and fits when first asked, so a saved one needs no pickle."""

    name: str
    base: Expectation
    features: Floats
    rest: Floats  # the target less the guess

    @classmethod
    def fit(cls, name: str, rows: Described, target: Floats, expected: Expectation) -> "External":
        empty = np.zeros(0)
        return cls(name, best_guess(rows, target, expected), empty, empty).given(rows, target)

    def _guess(self, rows: Described) -> Floats:
        return self.base.factor * rows.guesses[self.base.guess]

    def given(self, rows: Described, target: Floats) -> "External":
        return replace(self, features=_features(rows), rest=target - self._guess(rows))

    def centred_on(self, rows: Described) -> "External":
        return self

    @cached_property
    def _estimator(self) -> Estimator:
        make = SURROGATES[self.name]
        assert make is not None
        (estimator := make()).fit(self.features, self.rest)
        return estimator

    def predict(self, rows: Described, many: int = 0) -> tuple[Floats, Floats]:
        if len(self.rest) < FEWEST:
            offset = self.rest.mean() if len(self.rest) else 0
            return self._guess(rows) + offset, np.full(len(rows), TYPICAL_ERROR * self.base.factor)
        found = np.array(self._estimator.predict(_features(rows)), dtype=float)
        if found.shape != (2, len(rows)) or not np.isfinite(found).all():
            raise PerovflowError(
                f"The model '{self.name}' must predict a finite mean and standard deviation for "
                "each row, as two arrays."
            )
        # Acquisition divides by the deviation.
        return self._guess(rows) + found[0], np.maximum(found[1], 1e-6 * (self.rest.std() or 1))

    def latent(self, rows: Described) -> tuple[Floats, Floats]:
        return self.predict(rows)

    def covariance(self, rows: Described) -> Floats:
        """It says nothing of how rows go together."""
        return np.diag(self.predict(rows)[1] ** 2)

    def left_out(
        self, rows: Described, groups: Sequence[NDArray[np.intp]]
    ) -> Iterator[tuple[Floats, Floats]]:
        for group in groups:
            features, rest = (np.delete(part, group, axis=0) for part in (self.features, self.rest))
            yield replace(self, features=features, rest=rest).predict(rows[group])
