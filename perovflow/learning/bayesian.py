"""Two sets of residuals as Student-t distributions with one normality (Kruschke 2013)."""

import logging
from dataclasses import dataclass

import numpy as np

from perovflow.learning.diagnostics import MASS, Interval
from perovflow.learning.features import Floats

log = logging.getLogger(__name__)

WALKERS, BURN_IN, STEPS = 32, 400, 1200
MOST_ROWS = 1000  # of each set; a sample stands for more, and leaves the intervals a little wider
# The priors, in units of the residuals' typical size: normal, half-normal, and exponential above 1.
MEAN_PRIOR, SCALE_PRIOR, NORMALITY_PRIOR = 10.0, 10.0, 29.0
SMALLEST_SCALE = 1e-6  # or equal residuals would have no end of likelihood
FEWEST_EFFECTIVE = 400  # independent draws


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: Interval

    @classmethod
    def of(cls, draws: Floats) -> "Estimate":
        """With the shortest interval that holds MASS of the draws."""
        ordered, inside = np.sort(draws), int(MASS * len(draws))
        first = int(np.argmin(ordered[inside:] - ordered[:-inside]))
        return cls(float(np.median(draws)), (float(ordered[first]), float(ordered[first + inside])))


@dataclass(frozen=True)
class Posterior:
    mean_own: Estimate
    mean_new: Estimate
    scale_own: Estimate
    scale_new: Estimate
    normality: Estimate
    mean_difference: Estimate  # new less own
    scale_difference: Estimate
    effect_size: Estimate  # Cohen's d


def _log_posterior(points: Floats, groups: list[Floats]) -> Floats:
    """A point is two means, two logarithms of scales, and that of the normality less one."""
    from scipy.special import betaln

    allowed = (points[:, 2:] > np.log(SMALLEST_SCALE)).all(axis=1) & (points[:, 2:] < 20).all(
        axis=1
    )
    means, logs = points[:, :2], points[:, 2:].clip(-20, 20)
    scales, nu = np.exp(logs[:, :2]), 1 + np.exp(logs[:, 2])
    prior = ((means / MEAN_PRIOR) ** 2 + (scales / SCALE_PRIOR) ** 2).sum(axis=1) / 2
    total = logs.sum(axis=1) - prior - nu / NORMALITY_PRIOR
    for values, mean, scale in zip(groups, means.T, scales.T, strict=True):
        squares = ((values - mean[:, None]) / scale[:, None]) ** 2
        total -= (nu + 1) / 2 * np.log1p(squares / nu[:, None]).sum(axis=1)
        total -= len(values) * (betaln(nu / 2, 0.5) + np.log(scale * np.sqrt(nu)))
    return np.where(allowed, total, -np.inf)


def student_t_comparison(own: Floats, new: Floats, seed: int = 0) -> Posterior:
    """By emcee's ensemble sampler, which copes with the hard edge at the smallest scale.

    The small-data model's Hamiltonian sampler sticks there, and its intervals are too narrow.
    """
    import emcee

    random = np.random.default_rng(seed)
    unit = max(float(np.quantile(np.abs(values), 0.68)) for values in (own, new)) or 1.0
    groups = [random.permutation(values)[:MOST_ROWS] / unit for values in (own, new)]
    spreads = np.array([np.quantile(np.abs(g - np.median(g)), 0.68) + 1e-3 for g in groups])
    start = np.array([*map(np.median, groups), *np.log(spreads), 2.0])
    start = start + 0.05 * np.append(spreads, [1, 1, 1]) * random.normal(size=(WALKERS, len(start)))
    sampler = emcee.EnsembleSampler(
        *start.shape, _log_posterior, moves=emcee.moves.DEMove(), args=[groups], vectorize=True
    )
    state = np.random.RandomState(random.integers(2**32)).get_state()
    sampler.run_mcmc(emcee.State(start, random_state=state), BURN_IN + STEPS)
    slowest = np.max(sampler.get_autocorr_time(discard=BURN_IN, tol=0))
    if not WALKERS * STEPS / slowest >= FEWEST_EFFECTIVE:
        log.warning("The sampler mixed poorly, so the Bayesian intervals are rough.")
    draws = sampler.get_chain(discard=BURN_IN, flat=True).T
    means, scales = unit * draws[:2], unit * np.exp(draws[2:4])
    shift, pooled = means[1] - means[0], np.sqrt((scales**2).mean(axis=0))
    derived = [1 + np.exp(draws[4]), shift, scales[1] - scales[0], shift / pooled]
    return Posterior(*map(Estimate.of, [*means, *scales, *derived]))
