"""Which candidates to compute next."""

from collections.abc import Sequence

import numpy as np
from scipy.special import erfcx, ndtr

from perovflow.learning.gp import Floats, Posterior

SHORT_LIST = 5
# Past this many, a pending result or a pick no longer updates the intervals of the others.
MAX_ASSUMED = 64


def log_improvement(mean: Floats, std: Floats, threshold: float) -> Floats:
    """The logarithm of the expected fall below the threshold, which still ranks hopeless rows."""
    z = (threshold - mean) / std
    low, high = np.clip(z, -1e3, 0), np.maximum(z, 0)
    density = 1 / np.sqrt(2 * np.pi)
    tail = np.log(density + low * erfcx(-low / np.sqrt(2)) / 2) - np.minimum(z, 0) ** 2 / 2
    return np.log(std) + np.where(
        z < 0, tail, np.log(density * np.exp(-(high**2) / 2) + high * ndtr(high))
    )


def choose(posterior: Posterior, results: Floats, pending: Sequence[int], count: int) -> list[int]:
    """The rows expected to improve the short list most, given that `pending` will be known too.

    A campaign ends with several candidates, so the bar is the fifth best rather than the best.
    Pending rows and earlier picks count at their predicted values.
    """
    free = np.ones(len(posterior.mean), dtype=bool)
    free[list(pending)] = False
    known = [*np.sort(results)[:SHORT_LIST], *posterior.mean[~free]]
    for row in sorted(pending, key=lambda row: posterior.mean[row])[:MAX_ASSUMED]:
        posterior.assume(row)
    picks: list[int] = []
    while len(picks) < count and free.any():
        bar = sorted(known)[: min(SHORT_LIST, 1 + len(results) // 3)][-1] if known else 0.0
        scores = np.where(free, log_improvement(posterior.mean, posterior.std, bar), -np.inf)
        if len(picks) >= MAX_ASSUMED:
            return picks + np.argsort(-scores)[: min(count - len(picks), free.sum())].tolist()
        picks.append(row := int(scores.argmax()))
        free[row] = False
        known.append(posterior.mean[row])
        posterior.assume(row)
    return picks
