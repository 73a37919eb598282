"""Puts one group's history to the surrogate, and gets picks back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from perovflow.campaign.selection.history import History, Pick, Result
from perovflow.campaign.spaces.base import Inputs, Keys, Sample, Space
from perovflow.chemistry.composition import Compositions
from perovflow.learning.acquisition import MAX_ASSUMED, SHORT_LIST
from perovflow.learning.advisor import Advised, Advisor, Situation
from perovflow.learning.description import Described
from perovflow.learning.features import Floats
from perovflow.learning.fits import LADDER, TRAINING_ROWS
from perovflow.learning.regression import Expectation
from perovflow.learning.threads import torch_threads
from perovflow.properties.hull_height import HULL_HEIGHT
from perovflow.properties.registry import first_guess
from perovflow.records import Prediction
from perovflow.thermo.hull import Mixtures

SURVEYED_AT_ONCE, SURVIVORS = 25_000, 250
FEWEST_TO_PREDICT = 3  # results, before anything says where the engine's zero of energy is
FEWEST_TO_ESTIMATE = 10  # results, before the estimate of what is left means anything
HULL = HULL_HEIGHT.name


class _Survey(NamedTuple):
    """What one fit looks at."""

    now: Situation
    sample: Sample
    pool: Keys  # the free rows of the situation
    e_form: Floats  # by the potential, for each row; NaN where it has not tried
    finds: float | None  # expected in the sample, if that was too large to keep
    results: int


class Advice:
    def __init__(self, space: Space[Any], group: str, history: History) -> None:
        self.space, self.group, self.history = space, group, history
        self.campaign, self.goal = space.campaign, space.campaign.goal
        self.learnt = list(dict.fromkeys([*space.also_learnt, *self.goal.quantities]))
        self._guessers = {p.name: p.guess for p in self.campaign.properties if callable(p.guess)}
        self._sizes: object = None
        self._pool: tuple[Keys, Described] | None = None
        self._merit: dict[str, float] = {}

    def learn_sources(self, sources: Mapping[tuple[str, str], Mapping[str, Result]]) -> None:
        """Results of other settings and groups are learnt again when there are more of them.

        Those of its own group come first, since the first source is the first guess.
        """
        sizes = {
            key: len(rows)
            for key, rows in sources.items()
            if len(rows) >= self.space.fewest_in_source
            and not rows.keys() & self.history.results.keys()
        }
        if sizes == self._sizes:
            return
        datasets = []
        for key in sorted(sizes, key=lambda key: (key[1] != self.group, -sizes[key], key)):
            rows = sorted(sources[key].values(), key=lambda row: row.order)
            for name in self.learnt:
                if known := [row for row in rows if name in row.values]:
                    values = np.array([row.values[name] for row in known])
                    members = [row.member for row in known]
                    datasets.append(self.space.dataset(key[0], members, name, values))
        self.describer = describer = self.space.describer(datasets)
        expected = {name: describer.expected(name, first_guess(name)) for name in self.learnt}
        expected |= {name: Expectation(f"guess at {name}") for name in self._guessers}
        self.advisor = Advisor(self.goal, describer, expected, self.campaign.picks.model)
        self._sizes, self._pool = sizes, None

    def _describe(self, inputs: Inputs) -> Described:
        """A property's own guess is treated as a source's prediction is."""
        rows, compositions = self.describer.describe(*inputs), inputs[0]
        guesses = {
            f"guess at {name}": np.array(list(map(guess, compositions.counts())), dtype=float)
            for name, guess in self._guessers.items()
            if compositions is not None
        }
        return replace(rows, sources=rows.sources | guesses)

    def source_statements(self) -> list[str]:
        """The classical tests of each source's errors on the campaign's results."""
        if not (self.describer.sources and self.history.results):
            return []
        from perovflow.learning.diagnostics import source_statement

        results = self._results()[0]
        rows = self.describer.describe(*self.space.inputs([row.member for row in results]))
        values = [row.values for row in results]
        return [said for s in self.describer.sources if (said := source_statement(s, rows, values))]

    def _results(self) -> tuple[list[Result], list[Result]]:
        """Those to learn from, in the order picked: of many, the first, the best and a sample.
        Also the few best."""
        rows = sorted(self.history.results.values(), key=lambda row: row.order)
        name, sign = next(iter(self.goal.objectives.items()))
        new = [row for row in rows if row.order[1] not in self._merit]
        values = np.array([row.values.get(name, row.values["e_form"]) for row in new])
        if new and name == HULL and self.space.hull:  # against the phases alone, which stay put
            mixtures = Mixtures.of([self.space.compound(row.member)[0] for row in new])
            values = self.space.hull.guide.floor(mixtures).heights(values)
        self._merit |= {row.order[1]: sign * value for row, value in zip(new, values, strict=True)}
        ranked = np.argsort([self._merit[row.order[1]] for row in rows], kind="stable")
        kept = {*range(min(len(rows), LADDER[-1])), *ranked[: TRAINING_ROWS // 2].tolist()}
        kept.update(range(0, len(rows), 2 * len(rows) // TRAINING_ROWS + 1))
        return [rows[k] for k in sorted(kept)], [rows[k] for k in ranked[:SHORT_LIST]]

    def _described(self, keys: Keys) -> Described:
        """One pool is much like the next, so only its new members are described."""
        if self._pool is None or len(self._pool[0]) > 3 * len(keys) + 1000:
            self._pool = keys, self._describe(self.space.inputs_at(keys))
        known, rows = self._pool
        if len(new := np.setdiff1d(keys, known, assume_unique=True)):
            more = self._describe(self.space.inputs_at(new))
            self._pool = known, rows = np.append(known, new), Described.stack([rows, more])
        order = np.argsort(known)
        return rows[order[np.searchsorted(known, keys, sorter=order)]]

    def _situation(
        self, results: list[Result], others: Sequence[list[Any]], pool: Keys
    ) -> Situation:
        """Its rows are the results, the failed, the pending, any more `others`, and the pool."""
        groups = [[row.member for row in results], *others]
        known, rows = [member for group in groups for member in group], self._described(pool)
        if known:
            rows = Described.stack([self._describe(self.space.inputs(known)), rows])
        ends = np.cumsum([len(group) for group in groups])
        _, failed, pending, *_, free = np.split(np.arange(len(rows)), ends)
        values = {name: np.full(len(rows), np.nan) for name in self.learnt}
        for name, column in values.items():
            column[: len(results)] = [row.values.get(name, np.nan) for row in results]
        now, hull = Situation(rows, values, free, pending, failed), self.space.hull
        if HULL not in values or hull is None:
            return now
        if not hull.by_engine:
            parts = self.space.inputs(known)[0], self.space.inputs_at(pool)[0]
            compositions = Compositions.stack([part for part in parts if part is not None])
            floor = hull.pruned.floor(Mixtures.of_perovskites(compositions))
            return replace(now, derived={HULL: ("e_form", floor.e_form, floor.scale)})
        if results:  # the engine's hull is known only where it has been, so heights are learnt
            counts, some = [self.space.compound(m)[0] for m in groups[0]], slice(len(results))
            values[HULL][some] = hull.heights(counts, values["e_form"][some], exact=False).values
        return now

    def _narrowed(
        self, results: list[Result], others: Sequence[list[Any]], keys: Keys
    ) -> tuple[Keys, float]:
        """The best of a large sample, a stretch at a time; and the finds expected in all of it."""
        kept, finds = [], 0.0
        for part in np.array_split(keys, -(-len(keys) // SURVEYED_AT_ONCE)):
            scores, chances = self.advisor.survey(self._situation(results, others, part))
            kept.append(part[np.argsort(-scores, kind="stable")[:SURVIVORS]])
            finds += float(chances.sum())
        return np.sort(np.concatenate(kept)), finds

    def _survey(
        self, tried: Mapping[Any, float], picked: list[Any], size: int, random: np.random.Generator
    ) -> _Survey:
        """`tried` has the potential's formation energies, and `picked` is not on record yet."""
        history, (results, best) = self.history, self._results()
        taken = {*picked, *history.pending.values(), *history.failed.values()}
        taken.update(row.member for row in history.results.values() if tried)
        untaken = [member for member in tried if member not in taken]
        others = [
            list(history.failed.values())[-4 * MAX_ASSUMED :],
            [*history.pending.values(), *picked][-4 * MAX_ASSUMED :],
            untaken[-TRAINING_ROWS:],
        ]
        sample = self.space.sample(self.group, [row.member for row in best], size, random)
        pool, finds = sample.keys, None
        if len(pool) > SURVEYED_AT_ONCE:
            pool, finds = self._narrowed(results, others, pool)
        by_key = {key: tried[m] for m in untaken if (key := self.space.key(m)) is not None}
        if len(more := np.append(sample.more, self.space.untried(list(by_key)))):
            pool = np.union1d(pool, more)
        # A member that is also in the pool counts there.
        known = [row.member for row in results] + [member for group in others for member in group]
        here = set(pool.tolist()) if tried else set()
        e_form = [
            np.nan if tried and self.space.key(m) in here else tried.get(m, np.nan) for m in known
        ]
        e_form += [by_key.get(key, np.nan) for key in pool.tolist()]
        now = self._situation(results, others, pool)
        return _Survey(now, sample, pool, np.array(e_form), finds, len(results))

    def shortlist(
        self, tried: Mapping[Any, float], count: int, size: int, random: np.random.Generator
    ) -> list[Any]:
        """The likeliest members that the potential has not tried, enough for `count` picks."""
        with torch_threads(1):
            seen, each = self._survey(tried, [], size, random), self.campaign.picks.shortlist
            rows = self.advisor.shortlist(seen.now, seen.e_form, count, each, random)
        return self.space.members(self.group, seen.pool[rows - seen.now.free[0]])

    def choose(
        self,
        tried: Mapping[Any, float],
        picked: list[Any],
        count: int,
        size: int,
        random: np.random.Generator,
    ) -> tuple[list[Pick], float | None]:
        """The picks, and how many finds the whole group is expected to hold."""
        with torch_threads(
            1 if min(size, self.space.left(self.group)) <= SURVEYED_AT_ONCE else None
        ):
            seen = self._survey(tried, picked, size, random)
            if tried:
                advised = self.advisor.advise_with_potential(seen.now, seen.e_form, count, random)
            else:
                advised = self.advisor.advise(seen.now, count, random)
            picks = self._picks(seen, advised)
        if seen.results < FEWEST_TO_ESTIMATE or not seen.sample.weight:
            return picks, None
        in_sample = float(advised.chances[np.isin(seen.pool, seen.sample.keys)].sum())
        return picks, seen.sample.weight * (in_sample if seen.finds is None else seen.finds)

    def _picks(self, seen: _Survey, advised: Advised) -> list[Pick]:
        now, rows = seen.now, np.array([advice.row for advice in advised.picks])
        described, found = advised.rows or now.rows, [dict(a.predictions) for a in advised.picks]
        for name in self.space.also_learnt:
            fit = self.advisor.fits.of(name, described, now.values[name])
            for own, *guess in zip(found, *fit.predict(described[rows]), strict=True):
                own[name] = guess[0], guess[1]
        by_prior = [name for name in ("e_form", HULL) if self.space.has_prior]
        informed = self.learnt if seen.results >= FEWEST_TO_PREDICT else by_prior
        members = self.space.members(self.group, seen.pool[rows - now.free[0]])
        return [
            Pick(
                member,
                {name: Prediction(mean=mean, std=std) for name, (mean, std) in own.items()},
                informed,
                advice.chance,
            )
            for member, own, advice in zip(members, found, advised.picks, strict=True)
        ]
