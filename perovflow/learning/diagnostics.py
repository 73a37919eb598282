"""Whether a model errs on new rows as it does on its own: the classical tests."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from perovflow.learning.features import Floats
from perovflow.tables.columns import quantity
from perovflow.thermo.units import per_ev

if TYPE_CHECKING:
    from perovflow.learning.description import Described
    from perovflow.learning.surrogate import Source

Verdict = Literal["holds", "fails", "undecided"]
Interval = tuple[float, float]

MASS = 0.94  # of every interval
FEWEST_TO_TELL = 10  # rows, on either side
WIDEST = 2.0  # errors up to this many times the model's own count as a transfer that holds
MOST_FOR_SHAPIRO = 5000  # rows; beyond, SciPy's p-value is not accurate


@dataclass(frozen=True)
class Outcome:
    """Of one test. Both are NaN where the rows do not allow it."""

    statistic: float = math.nan
    p: float = math.nan


@dataclass(frozen=True)
class Residuals:
    predicted: Floats
    values: Floats  # the truth less the prediction

    def __len__(self) -> int:
        return len(self.values)

    @property
    def mae(self) -> float:
        return float(np.abs(self.values).mean()) if len(self) else math.nan

    @property
    def explained(self) -> float:
        """The share of the truth's variance that the predictions explain, but for an offset."""
        total = float((self.predicted + self.values).var()) if len(self) else 0.0
        return 1 - float(self.values.var()) / total if total else math.nan


def _varies(values: Floats) -> bool:
    return bool(np.ptp(values) > 1e-12 * np.abs(values).max())


def shapiro_wilk(residuals: Floats) -> Outcome:
    """A low p says that they are not normal."""
    from scipy.stats import shapiro

    if len(residuals) < 3 or not _varies(residuals):
        return Outcome()
    some = np.random.default_rng(0).permutation(residuals)[:MOST_FOR_SHAPIRO]
    return Outcome(*map(float, shapiro(some / np.ptp(residuals))))


def breusch_pagan(residuals: Floats, regressors: Floats) -> Outcome:
    """Koenker's form, n R². A low p says that their size changes along the regressors."""
    from scipy.stats import chi2

    if len(residuals) < 4 or not _varies(residuals**2):
        return Outcome()
    columns = [c for c in regressors.reshape(len(residuals), -1).T if _varies(c)]
    if not 0 < len(columns) < len(residuals) - 2:
        return Outcome()
    design = np.column_stack(
        [np.ones(len(residuals)), *((c - c.mean()) / c.std() for c in columns)]
    )
    squares = (residuals / residuals.std()) ** 2
    explained = design @ np.linalg.lstsq(design, squares)[0]
    statistic = len(squares) * explained.var() / squares.var()  # Koenker's n R²
    return Outcome(float(statistic), float(chi2.sf(statistic, np.linalg.matrix_rank(design) - 1)))


def kolmogorov_smirnov(first: Floats, second: Floats) -> Outcome:
    """A low p says that the two come from different distributions."""
    from scipy.stats import ks_2samp

    if min(len(first), len(second)) < 3:
        return Outcome()
    with warnings.catch_warnings(action="ignore"):  # it says when it turns to the asymptotic p
        found = ks_2samp(first, second)
    return Outcome(float(found.statistic), float(found.pvalue))


@dataclass(frozen=True)
class ClassicalTests:
    """`own` is of the rows that the model learnt from, and `new` of those it is carried to."""

    shapiro_wilk_own: Outcome
    shapiro_wilk_new: Outcome
    breusch_pagan_own: Outcome
    breusch_pagan_new: Outcome
    kolmogorov_smirnov: Outcome

    @classmethod
    def of(cls, own: Residuals, new: Residuals) -> "ClassicalTests":
        return cls(
            shapiro_wilk(own.values),
            shapiro_wilk(new.values),
            breusch_pagan(own.values, own.predicted),
            breusch_pagan(new.values, new.predicted),
            kolmogorov_smirnov(own.values, new.values),
        )


def error_ratio(own: Residuals, new: Residuals) -> tuple[float, Interval]:
    """The new mean absolute error over the model's own, with an interval by the delta method."""
    from scipy.stats import t

    if not (own.mae > 0 and new.mae > 0):
        ratio = math.inf if new.mae > 0 else 0.0
        return ratio, (ratio, ratio)
    spread = math.sqrt(sum(np.abs(r.values).var(ddof=1) / r.mae**2 / len(r) for r in (own, new)))
    reach = math.exp(spread * t.ppf((1 + MASS) / 2, min(len(own), len(new)) - 1))
    ratio = new.mae / own.mae
    return ratio, (ratio / reach, ratio * reach)


def judged(interval: Interval, allowed: Interval) -> Verdict:
    """An interval that straddles a limit decides nothing."""
    if allowed[0] <= interval[0] and interval[1] <= allowed[1]:
        return "holds"
    return "fails" if interval[1] < allowed[0] or interval[0] > allowed[1] else "undecided"


def prejudged(own: Residuals, new: Residuals) -> tuple[Verdict, str] | None:
    """The verdict, where it needs no comparison of the errors."""
    if min(len(own), len(new)) < FEWEST_TO_TELL:
        return "undecided", (
            f"There are too few rows to tell whether the transfer holds: {len(new)} new and "
            f"{len(own)} of the model's own, where each needs {FEWEST_TO_TELL}."
        )
    if not new.explained > 0:
        return "fails", "The transfer fails: a constant predicts the new rows as well or better."
    return None


@dataclass(frozen=True)
class SourceDiagnostics:
    source: str
    rows: int
    offset: float  # the results less the source's predictions, in the results' units
    shapiro_wilk: float  # p-values, on the results; NaN where there are too few
    breusch_pagan: float
    kolmogorov_smirnov: float
    verdict: Verdict
    statement: str


def _on_source(own: Residuals, new: Residuals) -> tuple[Verdict, str]:
    if early := prejudged(own, new):
        return early
    ratio, (low, high) = error_ratio(own, new)
    verdict = judged((low, high), (0, WIDEST))
    opening = {
        "holds": "The transfer holds",
        "fails": "The transfer fails without the campaign's own results",
        "undecided": "The results cannot yet tell whether the transfer holds",
    }[verdict]
    return verdict, (
        f"{opening}: but for an offset, the source explains {new.explained:.0%} of their variance, "
        f"with errors {ratio:.2g} times its own ({MASS:.0%} interval {low:.2g} to {high:.2g})."
    )


def source_diagnostics(
    source: "Source", rows: "Described", values: Floats, heading: str = ""
) -> SourceDiagnostics:
    """Compares a source's errors on some results with those on its own rows, each left out.

    `rows` come from the describer that holds the source, and `values` has a result for each,
    or NaN. They are of the source's quantity; `heading` names their column if it has a unit::

        rows = describer.describe(Compositions.of(perovskites))
        for source in describer.sources:
            found = source_diagnostics(source, rows, values[quantity(source.heading)])

    The median offset is taken out first, because a surrogate learns it.
    """
    if heading and quantity(heading) != quantity(source.heading):
        statement = f"The source is of {source.heading}, so its errors on {heading} mean nothing."
        nan = math.nan
        return SourceDiagnostics(source.name, 0, nan, nan, nan, nan, "undecided", statement)
    known, factor = np.isfinite(values), per_ev(heading) or 1
    predicted = rows.sources[source.name][known]
    misses = values[known] / factor - predicted
    offset = float(np.median(misses)) if len(misses) else math.nan
    own = Residuals(source.predicted, source.residuals)
    new = Residuals(predicted + offset, misses - offset)
    return SourceDiagnostics(
        source.name,
        len(new),
        offset * factor,
        shapiro_wilk(new.values).p,
        breusch_pagan(new.values, new.predicted).p,
        kolmogorov_smirnov(own.values, new.values).p,
        *_on_source(own, new),
    )


def source_statement(
    source: "Source", rows: "Described", results: Sequence[Mapping[str, float]]
) -> str:
    """Whether the source's transfer to these results holds; empty if none has its quantity."""
    name = quantity(source.heading)
    if not np.isfinite(values := np.array([each.get(name, np.nan) for each in results])).any():
        return ""
    found = source_diagnostics(source, rows, values)
    tests = {
        "Shapiro-Wilk": found.shapiro_wilk,
        "Breusch-Pagan": found.breusch_pagan,
        "Kolmogorov-Smirnov": found.kolmogorov_smirnov,
    }
    said = ", ".join(f"{test} {p:.2g}" for test, p in tests.items() if np.isfinite(p))
    offset = f"Its offset is {found.offset:+.3f}." + f" p-values: {said}." * bool(said)
    return f"{source.name} ({name}). {found.statement} {offset}"
