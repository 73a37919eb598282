"""What every fitted surrogate is. `train`, `replay` and campaigns use it through this alone."""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.regression import Expectation


class Fit(Protocol):
    @property
    def base(self) -> Expectation:
        """The guess that it learns the difference from."""

    def given(self, rows: Described, target: Floats) -> Self:
        """Fitted to other rows, with whatever it has tuned kept."""

    def centred_on(self, rows: Described) -> Self:
        """For one that has seen no result, and is to predict rows like these."""

    def predict(self, rows: Described, many: int = 0) -> tuple[Floats, Floats]:
        """Means and standard deviations. `many` is the size of the whole job."""

    def latent(self, rows: Described) -> tuple[Floats, Floats]:
        """The same, but not cut off at a floor such as zero."""

    def covariance(self, rows: Described) -> Floats:
        """Between the rows' true values, so without their noise."""

    def left_out(
        self, rows: Described, groups: Sequence[NDArray[np.intp]]
    ) -> Iterator[tuple[Floats, Floats]]:
        """Each group of the rows that it was fitted to, as the others predict it."""
