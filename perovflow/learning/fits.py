"""Fits for a loop, in which each fit has a few rows more than the one before."""

from collections.abc import Callable, Mapping

import numpy as np

from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.fit import Fit
from perovflow.learning.regression import Expectation
from perovflow.learning.surrogate import Describer

TRAINING_ROWS = 800
# Hyperparameters are tuned on so many of the first results. That makes most refits cheap, and a
# resumed campaign's the same as they would have been.
LADDER = (6, 10, 14, 20, 30, 40, 50, 70, 100, 140, 200, 300, 450)


class Fits:
    def __init__(
        self, describer: Describer, expected: Mapping[str, Expectation], model: str
    ) -> None:
        self.describer, self.expected, self.model = describer, expected, model
        self._last: dict[str, tuple[object, Fit]] = {}

    def _remembered(
        self,
        slot: str,
        rows: Described,
        values: Floats,
        make: Callable[[Described, Floats], Fit],
    ) -> Fit:
        key = values.tobytes(), rows.columns([1] * len(rows.sources)).round(4).tobytes()
        if slot not in self._last or self._last[slot][0] != key:
            self._last[slot] = key, make(rows, values)
        return self._last[slot][1]

    def of(
        self,
        name: str,
        rows: Described,
        values: Floats,
        merit: Floats | None = None,
        tune: bool = True,
    ) -> Fit:
        """Fitted to every known value; or, of many, to the lowest in `merit` and an even sample."""
        known = np.flatnonzero(np.isfinite(values))
        tune = tune and len(known) >= LADDER[0]
        first = known[: max(n for n in LADDER if n <= len(known)) if tune else LADDER[-1]]

        def afresh(rows: Described, values: Floats) -> Fit:
            expected = self.expected.get(name, Expectation())
            return self.describer.fit(rows, values, expected, self.model, tune)

        fit = self._remembered(f"{name} tuned", rows[first], values[first], afresh)
        if not len(known):
            return fit.centred_on(rows)
        if len(known) == len(first):
            return fit
        if len(known) > TRAINING_ROWS:
            ranked = known[np.argsort((values if merit is None else merit)[known], kind="stable")]
            best, others = np.split(ranked, [TRAINING_ROWS // 2])
            known = np.append(best, np.sort(others)[:: -(-2 * len(others) // TRAINING_ROWS)])
        return self._remembered(name, rows[known], values[known], fit.given)
