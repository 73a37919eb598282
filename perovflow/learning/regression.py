"""One quantity, learnt as its difference from the best guess at it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from perovflow.learning import reduction
from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.gp import GaussianProcess, tensor
from perovflow.learning.kernel import Inputs

FEWEST_TO_JUDGE = 6  # rows, before which a guess is taken on trust
TYPICAL_ERROR = 0.05  # eV/atom, of a guess
LEAST_SPREAD = 0.4  # eV, of guesses at a vacancy's energy; a few rows may happen to agree


@dataclass(frozen=True)
class Expectation:
    """What a target is known to be before any row is seen: a guess's name, times a factor."""

    guess: str = "nothing"
    factor: float = 1.0
    vacancy: bool = False  # whether it is the energy of an oxygen vacancy


def _spread(values: Floats) -> float:
    """A standard deviation that a few wild values cannot blow up."""
    if not len(values):
        return 0.0
    deviations = np.abs(values - np.median(values))
    cap = 3 * float(np.quantile(deviations, 0.8)) or math.inf
    return float(np.sqrt(np.mean(np.minimum(deviations, cap) ** 2)))


def best_guess(rows: Described, target: Floats, expected: Expectation) -> Expectation:
    guesses = rows.guesses
    if len(target) < FEWEST_TO_JUDGE:
        return expected if expected.guess in guesses else Expectation()
    if expected.vacancy:
        # Guesses at it have kinks where a valence changes, and slopes far from one. As mere
        # descriptors they leave half the error.
        return replace(expected, guess="nothing")
    factors = {1.0, 1e3, expected.factor}
    options = [Expectation(name, f) for name in guesses if name != "reduction" for f in factors]
    # Another guess must do clearly better than the expected one; with few rows, far better.
    margin = 1 + 3 / math.sqrt(len(target))
    return min(
        options,
        key=lambda o: (
            _spread(target - o.factor * guesses[o.guess]) * (1 if o == expected else margin)
        ),
    )


def _standardised(
    target: Floats, level: Floats, unit: float, floor: float | None
) -> tuple[Tensor, Tensor]:
    """The target and each row's floor, as the process sees them."""
    lowest = -np.inf if floor is None or (target < floor).any() else floor
    return tensor((target - level) / unit), tensor((lowest - level) / unit)


@dataclass(frozen=True)
class Regression:
    base: Expectation
    offset: float
    unit: float
    floor: float | None  # a value at which the target is cut off, as hull energies are at zero
    source_scales: list[float]
    centre: Floats
    process: GaussianProcess
    vacancy_scale: float = 0.0  # of the guess at a vacancy's energy, where that is a descriptor

    @classmethod
    def fit(
        cls,
        rows: Described,
        target: Floats,
        elements: Floats,
        expected: Expectation,
        tune: bool = True,
    ) -> "Regression":
        base = best_guess(rows, target, expected)
        rest, count = target - base.factor * rows.guesses[base.guess], len(target)
        zeros = int((target == 0).sum())
        cut_off = zeros >= max(2, count / 100) and target.min() == 0 and len(set(target)) > 2
        # Where most rows are zero, as most band gaps are, the others set the scale.
        unit = _spread(rest) if 2 * zeros < count else float(rest.std()) if count else 0.0
        if base.guess != "nothing":
            typical = (reduction.ERROR if base.vacancy else TYPICAL_ERROR) * base.factor
            unit = math.sqrt((count * unit**2 + 2 * typical**2) / (count + 2))
        if unit <= 1e-12 * (size := float(np.abs(target).max(initial=0))):
            unit = size or 1.0
        least = LEAST_SPREAD * base.vacancy
        scales = [max(_spread(values), least) / 3 or 1.0 for values in rows.sources.values()]
        guessed = rows.energies.get("reduction") if base.vacancy else None
        vacancy_scale = 0.0 if guessed is None else max(_spread(guessed), least) / 3
        centre = rows.columns(scales, vacancy_scale).sum(axis=0) / max(count, 1)
        offset, floor = float(np.median(rest)) if count else 0.0, 0.0 if cut_off else None
        level = offset + base.factor * rows.guesses[base.guess]
        scaled, limit = _standardised(target, level, unit, floor)
        inputs = rows.inputs(scales, centre, vacancy_scale)
        process = GaussianProcess.fit(inputs, scaled, tensor(elements), limit, None, tune)
        return cls(base, offset, unit, floor, scales, centre, process, vacancy_scale)

    def given(self, rows: Described, target: Floats) -> "Regression":
        """The same hyperparameters, with other rows."""
        scaled, limit = _standardised(target, self.level(rows), self.unit, self.floor)
        inputs, old = self._inputs(rows), self.process
        process = GaussianProcess.fit(inputs, scaled, old.elements, limit, old.deviations, False)
        return replace(self, process=process)

    def centred_on(self, rows: Described) -> "Regression":
        """One that has seen no result has no rows of its own to be centred on."""
        return replace(
            self, centre=rows.columns(self.source_scales, self.vacancy_scale).mean(axis=0)
        )

    @property
    def misses(self) -> Floats:
        """Each row's target less what the other rows predict; of many rows, some are NaN."""
        assert self.process.misses is not None
        return self.unit * self.process.misses.cpu().numpy()

    def _inputs(self, rows: Described) -> Inputs:
        return rows.inputs(self.source_scales, self.centre, self.vacancy_scale)

    def level(self, rows: Described) -> Floats:
        return self.offset + self.base.factor * rows.guesses[self.base.guess]

    def latent(self, rows: Described, spread: bool = True, many: int = 0) -> tuple[Floats, Floats]:
        """Means and standard deviations, as if there were no floor."""
        mean, std = self.process.predict(self._inputs(rows), spread, many)
        return self.level(rows) + self.unit * mean, self.unit * std

    def _cut(self, mean: Floats) -> Floats:
        return mean if self.floor is None else np.maximum(mean, self.floor)

    def predict(self, rows: Described, spread: bool = True, many: int = 0) -> tuple[Floats, Floats]:
        mean, std = self.latent(rows, spread, many)
        return self._cut(mean), std

    def covariance(self, rows: Described) -> tuple[Floats, Floats]:
        matrix, noise = self.process.covariance(self._inputs(rows))
        return self.unit**2 * matrix, self.unit**2 * noise

    def left_out(
        self, rows: Described, groups: Sequence[NDArray[np.intp]]
    ) -> Iterator[tuple[Floats, Floats]]:
        """`rows` are those that it was fitted to."""
        level = self.level(rows)
        for group, (mean, std) in zip(groups, self.process.left_out(groups), strict=True):
            yield self._cut(level[group] + self.unit * mean), self.unit * std
