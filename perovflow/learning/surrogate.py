"""The default model: a regression on top of what is known already, and of any other sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from perovflow.chemistry.composition import Compositions
from perovflow.learning.committee import Committee
from perovflow.learning.dataset import Dataset
from perovflow.learning.description import Described
from perovflow.learning.external import External
from perovflow.learning.features import Floats, element_table
from perovflow.learning.pooling import MOST_OWN, Pooled
from perovflow.learning.priors import Knowledge, shipped_knowledge
from perovflow.learning.registered import DEFAULT
from perovflow.learning.regression import Expectation, Regression
from perovflow.learning.threads import shares, side_by_side
from perovflow.tables.columns import quantity
from perovflow.thermo.units import per_ev

CHUNK = 20_000  # rows described at a time
REDUCTION = "reduction"  # the guess at an oxygen vacancy's energy

# From a column's heading, the name of the shipped guess at it; empty if there is none.
GuessAt = Callable[[str], str]


@dataclass(frozen=True)
class Source:
    name: str
    heading: str
    regression: Regression  # of an energy, in eV/atom
    # Its own rows, or a sample of them, each as the others predict it.
    predicted: Floats = field(default_factory=lambda: np.zeros(0))
    residuals: Floats = field(default_factory=lambda: np.zeros(0))
    # All its rows and values, if it is of vacancies.
    rows: Described | None = None
    values: Floats | None = None


@dataclass(frozen=True)
class Describer:
    """Each source is learnt by itself. Its prediction is then a guess at the target, and a
    descriptor of it, so that the target's own rows decide its offset and its weight."""

    knowledge: Knowledge | None  # none for rows that are not compounds
    feature_centres: Floats
    feature_scales: Floats
    sources: list[Source]

    @classmethod
    def of_compounds(
        cls, sources: Sequence[Dataset], starter: bool, guess_at: GuessAt
    ) -> "Describer":
        blank = cls(shipped_knowledge(starter), np.zeros(0), np.zeros(0), [])
        return blank._with(sources, guess_at)

    @classmethod
    def of_features(
        cls, centres: Floats, scales: Floats, sources: Sequence[Dataset]
    ) -> "Describer":
        return cls(None, centres, scales, [])._with(sources, lambda heading: "")

    @classmethod
    def of(
        cls, rows: Dataset, sources: Sequence[Dataset], starter: bool, guess_at: GuessAt
    ) -> "Describer":
        knowledge = None if rows.perovskites is None else shipped_knowledge(starter)
        spreads = rows.matrix.std(axis=0)
        scales = np.where(spreads > 1e-12 * np.abs(rows.matrix).max(axis=0), spreads / 2, 1)
        return cls(knowledge, rows.matrix.mean(axis=0), scales, [])._with(sources, guess_at)

    def _with(self, sources: Sequence[Dataset], guess_at: GuessAt) -> "Describer":
        learnt = []
        for number, rows in enumerate(sources, 1):
            factor, guess = per_ev(rows.heading), guess_at(rows.heading)
            expected = (
                Expectation(guess, vacancy=guess == REDUCTION)
                if factor and guess
                else Expectation()
            )
            base = self._base(_compositions(rows), rows.matrix)
            fit = Regression.fit(
                base, values := rows.target / (factor or 1), self.elements, expected
            )
            name, known = f"{number}: {rows.table.source}", np.isfinite(misses := fit.misses)
            source = Source(name, rows.heading, fit, (values - misses)[known], misses[known])
            learnt.append(replace(source, rows=base, values=values) if expected.vacancy else source)
        return replace(self, sources=learnt)

    @property
    def elements(self) -> Floats:
        return self.knowledge.elements if self.knowledge else element_table()[:, :0]

    def expected(self, heading: str, guess: str) -> Expectation:
        """The first source of the same quantity, or else the shipped `guess` at it."""
        same = [s.name for s in self.sources if quantity(s.heading) == quantity(heading)]
        factor = per_ev(heading)
        if guess == REDUCTION and self.knowledge:
            return Expectation([*same, guess][0], factor or 1, vacancy=True)
        if same or not (guess and factor and self.knowledge):
            return Expectation(same[0], factor or 1) if same else Expectation()
        without_starter = {"e_form": "binaries"}.get(guess, "strain")
        return Expectation(guess if self.knowledge.starter else without_starter, factor)

    def fit(
        self,
        rows: Described,
        target: Floats,
        expected: Expectation,
        model: str = DEFAULT,
        tune: bool = True,
    ) -> Committee | External:
        """The surrogate of that name. Without `tune` the default has its usual hyperparameters."""
        if model != DEFAULT:
            return External.fit(model, rows, target, expected)
        alone = Committee.fit(rows, target, self.elements, expected, tune)
        return alone.joined(self._pooled(rows, target, expected) if tune else None)

    def _pooled(self, rows: Described, target: Floats, expected: Expectation) -> Pooled | None:
        """With the first source of the same vacancy energy, if its rows are as doped as these."""
        source = next((s for s in self.sources if s.name == expected.guess), None)
        if not source or source.rows is None or source.values is None or len(rows) > MOST_OWN:
            return None
        doped = [bool(each.mixed.mean() > 0.5) for each in (rows, source.rows)]
        if not self.knowledge or len(self.feature_scales) or doped[0] != doped[1]:
            return None
        borrowed = source.rows, source.values * expected.factor
        return Pooled.fit(rows, target, borrowed, self.elements, replace(expected, guess=REDUCTION))

    def _scaled(self, features: Floats) -> Floats:
        return (features - self.feature_centres) / self.feature_scales

    def _base(
        self, compositions: Compositions | None, features: Floats, many: int = 0
    ) -> Described:
        if self.knowledge and compositions is not None:
            return self.knowledge.describe(compositions, many)
        return Described(np.zeros((len(features), 2, 0)), self._scaled(features))

    def describe(
        self, compositions: Compositions | None, features: Floats | None = None, many: int = 0
    ) -> Described:
        features = np.zeros((len(compositions or ()), 0)) if features is None else features
        rows = self._base(compositions, features, many)
        sources = {s.name: s.regression.predict(rows, False, many)[0] for s in self.sources}
        if self.knowledge:
            rows = replace(rows, descriptors=np.hstack([rows.descriptors, self._scaled(features)]))
        return replace(rows, sources=sources)

    def describe_rows(self, rows: Dataset) -> Described:
        parts = (rows[part] for part in chunks(len(rows)))
        return Described.stack([self.describe(_compositions(p), p.matrix) for p in parts])


def _compositions(rows: Dataset) -> Compositions | None:
    return None if rows.perovskites is None else Compositions.of(rows.perovskites)


def chunks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), count // CHUNK + 1)


@dataclass(frozen=True)
class Surrogate:
    describer: Describer
    # One of these two. A file may not name a class, so each has a field.
    committee: Committee | None = None
    external: External | None = None

    @classmethod
    def of(cls, describer: Describer, fit: Committee | External) -> "Surrogate":
        return cls(describer, external=fit) if isinstance(fit, External) else cls(describer, fit)

    def predict(self, rows: Dataset, many: int = 0) -> tuple[Floats, Floats]:
        """Means and standard deviations. `many` is the size of the whole job."""
        return self.score(_compositions(rows), rows.matrix, many)

    def score(
        self, compositions: Compositions | None, features: Floats, many: int = 0
    ) -> tuple[Floats, Floats]:
        """The same, of arrays."""
        many, describer = max(many, len(features)), self.describer
        fit = self.committee or self.external
        assert fit is not None
        bases = [fit.base, *(source.regression.base for source in describer.sources)]
        if describer.knowledge and not any(base.vacancy for base in bases):
            describer = replace(describer, knowledge=replace(describer.knowledge, vacancies=False))

        def scored(part: slice) -> tuple[Floats, Floats]:
            some = None if compositions is None else compositions[part]
            return fit.predict(describer.describe(some, features[part], many), many)

        means, stds = np.hstack(side_by_side(scored, shares(len(features))))
        return means, stds
