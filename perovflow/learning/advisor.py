"""From the results so far to the next picks. Campaigns and replays share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from perovflow.learning.acquisition import MAX_ASSUMED, Belief, Choice
from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.fits import Fits
from perovflow.learning.goal import Goal
from perovflow.learning.registered import DEFAULT
from perovflow.learning.regression import Expectation
from perovflow.learning.surrogate import Describer
from perovflow.tables.columns import quantity
from perovflow.thermo.units import per_ev

Indices = NDArray[np.intp]

FINALISTS = 400  # candidates whose covariance is worked out
NEGLIGIBLE = 0.02  # of the spread of the results: a smaller gain is no find
LONGEST_SHORTLIST = 100  # beyond the picks themselves
KNEE, E_FOLD = 0.015, 0.05  # eV/atom: where the logarithmic scale of heights bends, and its unit
FAILURE = "failure"


@dataclass(frozen=True)
class Situation:
    """Every array but the indices has an entry for each row. Results come in the order picked."""

    rows: Described
    values: Mapping[str, Floats]  # NaN where unknown
    free: Indices
    pending: Indices
    failed: Indices
    # A quantity that is (another - floor) × scale, as e_above_hull is of e_form and the hull.
    derived: Mapping[str, tuple[str, Floats, Floats]] = field(default_factory=dict)


@dataclass(frozen=True)
class Advice:
    row: int
    predictions: dict[str, tuple[float, float]]  # mean and standard deviation
    chance: float  # of being a find


@dataclass(frozen=True)
class Advised:
    picks: list[Advice]
    chances: Floats  # of each free row
    rows: Described | None = None  # as the potential has changed them


def _stretched(belief: Belief, unit: float) -> Belief:
    """Back from the logarithmic scale, along which only the far side of zero goes on growing."""
    z = (belief.mean + np.array([[-1], [0], [1]]) * belief.std) / (unit * E_FOLD)
    low, middle, high = unit * KNEE * np.where(z > 0, np.expm1(np.minimum(z, 6)), z)
    return Belief(middle, (high - low) / 2)


class Advisor:
    def __init__(
        self,
        goal: Goal,
        describer: Describer,
        expected: Mapping[str, Expectation],
        model: str = DEFAULT,
    ) -> None:
        self.goal = goal
        self.fits = Fits(describer, {"potential": Expectation("e_form"), **expected}, model)

    def _beliefs(
        self, now: Situation, rows: Indices, together: bool, doubt: Floats | None
    ) -> dict[str, Belief]:
        """Of each of the goal's quantities, and of failing if anything has."""
        described, beliefs, values = now.rows[rows], {}, dict(now.values)
        if len(now.failed):
            values[FAILURE] = np.where(np.isfinite(list(values.values())).any(axis=0), 0.0, np.nan)
            values[FAILURE][now.failed] = 1
        for name in self.goal.quantities + [FAILURE] * (FAILURE in values):
            itself = name, np.zeros(len(now.rows)), np.ones(len(now.rows))
            base, floor, scale = now.derived.get(name, itself)
            merit = self.goal.objectives.get(name, 1) * (values[base] - floor)
            fit = self.fits.of(base, now.rows, values[base], merit, tune=name != FAILURE)
            (mean, std), scale = fit.latent(described), scale[rows]
            if doubt is not None and base != FAILURE and fit.base.guess != "nothing":
                std = np.hypot(std, fit.base.factor * doubt[rows])
            covariance = fit.covariance(described) * np.outer(scale, scale) if together else None
            beliefs[name] = Belief((mean - floor[rows]) * scale, std * scale, covariance)
        return beliefs

    def _choice(self, now: Situation, beliefs: Mapping[str, Belief]) -> Choice:
        goal, values = self.goal, dict(now.values)
        values |= {
            k: (values[base] - floor) * scale for k, (base, floor, scale) in now.derived.items()
        }
        windows = goal.constraints | ({FAILURE: (-np.inf, 0.5)} if FAILURE in beliefs else {})
        signs = list(goal.objectives.values())
        return Choice(
            [beliefs[name].times(sign) for name, sign in goal.objectives.items()],
            [(beliefs[name].times(1), *window) for name, window in windows.items()],
            goal.points(values)[goal.met(values)],
            goal.rule,
            None if goal.threshold is None else signs[0] * goal.threshold,
        )

    def _near_zero(self, now: Situation) -> tuple[Situation, str, float]:
        """A height above the hull is learnt on a logarithmic scale, so that how very unstable
        some compounds are does not drown what happens near zero. Also its name and its unit."""
        (name, sign), *more = self.goal.objectives.items()
        unit = per_ev(name) if quantity(name) == "e_above_hull" else None
        aimed = (self.goal.rule, self.goal.threshold, sign) == ("probability", 0, 1) and not more
        if not (unit and aimed) or name in now.derived or name in self.goal.constraints:
            return now, "", 1
        values = now.values[name] / (unit * KNEE)
        squeezed = np.sign(values) * np.log1p(np.abs(values)) * unit * E_FOLD
        return replace(now, values={**now.values, name: squeezed}), name, unit

    def survey(self, now: Situation, doubt: Floats | None = None) -> tuple[Floats, Floats]:
        """Each free row's score, and its chance of being a find, with no regard to the others."""
        now = self._near_zero(now)[0]
        choice = self._choice(now, self._beliefs(now, now.free, False, doubt))
        margin = NEGLIGIBLE * float(choice.known[:, 0].std()) if len(choice.known) else 0
        return choice.scores(), choice.chances(margin)

    def advise(
        self, now: Situation, count: int, random: np.random.Generator, doubt: Floats | None = None
    ) -> Advised:
        """`doubt` is a standard deviation of each row's guessed e_form, in eV/atom."""
        scores, chances = self.survey(now, doubt)
        now, squeezed, unit = self._near_zero(now)
        order = random.permutation(len(now.free))  # so that the seed settles ties
        order = order[np.argsort(-scores[order], kind="stable")[: FINALISTS + count]]
        waiting = np.append(now.failed, now.pending)[-4 * MAX_ASSUMED :].astype(np.intp)
        rows = np.append(now.free[order], waiting)
        beliefs = self._beliefs(now, rows, len(rows) < 5 * FINALISTS, doubt)
        chosen = self._choice(now, beliefs).picks(range(len(order), len(rows)), count, random)
        if squeezed:
            beliefs[squeezed] = _stretched(beliefs[squeezed], unit)
        picks = [
            Advice(
                int(rows[k]),
                {
                    name: (beliefs[name].mean[k], beliefs[name].std[k])
                    for name in self.goal.quantities
                },
                float(chances[order[k]]),
            )
            for k in chosen
        ]
        return Advised(picks, chances)

    def _informed(self, now: Situation, e_form: Floats) -> tuple[Situation, Floats]:
        """With the potential's results as the guesses, and the doubt in those that it lacks."""
        known = np.isfinite(e_form)
        fit = self.fits.of("potential", now.rows, np.where(known, e_form, np.nan))
        mean, std = fit.predict(now.rows)
        rows = now.rows.with_e_form(np.where(known, e_form, mean))
        return replace(now, rows=rows), np.where(known, 0, std)

    def shortlist(
        self, now: Situation, e_form: Floats, count: int, each: int, random: np.random.Generator
    ) -> Indices:
        """The likeliest rows that the potential has not tried: `each` for each of `count` picks.

        `e_form` holds its results: NaN where it has not run, and infinite where it gave none.
        """
        if not len(untried := now.free[np.isnan(e_form[now.free])]):
            return untried
        situation, doubt = self._informed(now, e_form)
        size = min(each * count, count + LONGEST_SHORTLIST)
        advised = self.advise(replace(situation, free=untried), size, random, doubt)
        return np.array([pick.row for pick in advised.picks])

    def advise_with_potential(
        self, now: Situation, e_form: Floats, count: int, random: np.random.Generator
    ) -> Advised:
        """Picks among the rows that the potential has tried, if any is free.

        A row that it could not do keeps its guess, and stays a candidate.
        """
        situation, doubt = self._informed(now, e_form)
        tried = now.free[~np.isnan(e_form[now.free])]
        among = replace(situation, free=tried if len(tried) else now.free)
        picks = self.advise(among, count, random, doubt).picks
        return Advised(picks, self.survey(situation, doubt)[1], situation.rows)
