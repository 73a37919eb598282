"""Whether a model that was trained on one table can be trusted on another."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from perovflow.commands import training
from perovflow.commands.destinations import writes
from perovflow.commands.training import load_model
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.learning.bayesian import Posterior, student_t_comparison
from perovflow.learning.dataset import Dataset, dataset
from perovflow.learning.diagnostics import (
    MASS,
    WIDEST,
    ClassicalTests,
    Residuals,
    Verdict,
    error_ratio,
    judged,
    kolmogorov_smirnov,
    prejudged,
)
from perovflow.learning.registered import SURROGATES
from perovflow.learning.saving import Model
from perovflow.tables.columns import quantity
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)

LARGE_EFFECT = 0.8  # Cohen's
FEWEST_TO_COMPARE = 3  # rows
LABELS = {
    "shapiro_wilk_own": "Shapiro-Wilk W, train",
    "shapiro_wilk_new": "Shapiro-Wilk W, test",
    "breusch_pagan_own": "Breusch-Pagan LM, train",
    "breusch_pagan_new": "Breusch-Pagan LM, test",
    "kolmogorov_smirnov": "Kolmogorov-Smirnov D",
    "matched": "Kolmogorov-Smirnov D, same range",
    "mean_own": "Student-t mean, train",
    "mean_new": "Student-t mean, test",
    "scale_own": "Student-t scale, train",
    "scale_new": "Student-t scale, test",
    "normality": "Student-t normality",
    "mean_difference": "difference of means",
    "scale_difference": "difference of scales",
    "effect_size": "effect size",
}


@dataclass(frozen=True)
class Diagnosis:
    table: pd.DataFrame  # quantity, value, and its p or its 94% interval from low to high
    verdict: Verdict
    statement: str

    def __str__(self) -> str:
        return self.statement


def _with_target(given: Tabular, target: str, features: list[str]) -> tuple[Table, str]:
    """The table, and its heading for the target in any unit."""
    table = read_table(given, ["formula", target, *features])
    return table, table.find(target) or table.find(quantity(target)) or table.heading(target)


def _rows(model: Model, given: Tabular, skip_bad_rows: bool) -> Dataset:
    """With its target in the model's units."""
    table, heading = _with_target(given, model.target, model.features)
    rows = dataset(
        table, [heading], model.features, model.with_formulas, "skip" if skip_bad_rows else "refuse"
    )
    return rows.merged().in_units_of(model.target)


def _residuals(model: Model, rows: Dataset) -> Residuals:
    """A row that the model learnt from counts as it was predicted when left out."""
    mean, fresh = np.full(len(rows), np.nan), np.arange(len(rows))
    places = pd.Index(model.seen.fingerprints).get_indexer(pd.Index(rows.fingerprints))
    mean[places >= 0], fresh = model.seen.left_out[places[places >= 0]], fresh[places < 0]
    if len(fresh):
        mean[fresh] = model.predictor.predict(rows[fresh], len(fresh))[0]
    if len(fresh) < len(rows):
        log.info(
            "%s: %d rows trained the model. The %d with a cross-validated prediction use that.",
            rows.table.source,
            len(rows) - len(fresh),
            np.isfinite(mean).sum() - len(fresh),
        )
    known = np.isfinite(mean)
    return Residuals(mean[known], (rows.target - mean)[known])


def _table(own: Residuals, new: Residuals, posterior: Posterior | None) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = []
    for name, part in (("train", own), ("test", new)):
        rmse = math.sqrt(np.mean(part.values**2)) if len(part) else math.nan
        rows += [(f"rows, {name}", len(part)), (f"MAE, {name}", part.mae), (f"RMSE, {name}", rmse)]
    # The paper compares only where the test rows are, since errors change along the range.
    low, high = new.predicted.min(initial=np.inf), new.predicted.max(initial=-np.inf)
    near = own.values[(low <= own.predicted) & (own.predicted <= high)]
    tests = vars(ClassicalTests.of(own, new)) | {"matched": kolmogorov_smirnov(near, new.values)}
    rows += [(LABELS[name], test.statistic, test.p) for name, test in tests.items()]
    if posterior:
        ratio, interval = error_ratio(own, new)
        rows += [(LABELS[k], e.median, math.nan, *e.interval) for k, e in vars(posterior).items()]
        rows += [("ratio of MAEs", ratio, math.nan, *interval)]
    padded = [(*row, *[math.nan] * (5 - len(row))) for row in rows]
    return pd.DataFrame(padded, columns=["quantity", "value", "p", "low", "high"])


def _judged(own: Residuals, new: Residuals, posterior: Posterior) -> tuple[Verdict, str]:
    """A test that finds no difference shows nothing, so the intervals must exclude a large one."""
    (ratio, interval), effect = error_ratio(own, new), posterior.effect_size
    parts = {judged(interval, (0, WIDEST))}
    if interval[1] > 1:  # or else the errors are smaller than its own, shift and all
        parts.add(judged(effect.interval, (-LARGE_EFFECT, LARGE_EFFECT)))
    evidence = (
        f"the test errors are {ratio:.2g} times the model's own ({MASS:.0%} interval "
        f"{interval[0]:.2g} to {interval[1]:.2g}), and shifted by "
        f"{posterior.mean_difference.median:+.3g}, an effect size of {effect.median:.2f} "
        f"({effect.interval[0]:.2f} to {effect.interval[1]:.2f})."
    )
    if parts == {"holds"}:
        return "holds", f"The transfer holds: {evidence}"
    advice = (
        f" But for an offset it explains {new.explained:.0%} of the variance, so it can rank the"
        " rows, or be a source for them."
    ) * (new.explained >= 0.5)
    if "fails" in parts:
        return "fails", f"The transfer fails: {evidence}{advice}"
    return "undecided", f"These rows cannot tell whether the transfer holds: {evidence}{advice}"


def _model(given: Model | Where, train: Tabular, target: str, skip: bool, seed: int) -> Model:
    if isinstance(given, str) and given in SURROGATES.built_in and not Path(given).is_file():
        if not target:
            raise InputError(f"Name the target, so that a {given} model can be trained.")
        return training.train(train, target, model=given, skip_bad_rows=skip, seed=seed)
    model = given if isinstance(given, Model) else load_model(given)
    if target and quantity(target) != quantity(model.target):
        raise InputError(f"The model predicts {model.target}, not {target}.")
    return model


@writes(output="table")
def diagnose(
    model: Model | Where,
    train: Tabular,
    test: Tabular,
    target: str = "",
    output: Where | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
) -> Diagnosis:
    """Compares a model's residuals on two tables. `model` may also name a kind, to be trained."""
    if seed < 0:
        raise InputError("The seed must be at least 0.")
    if target:  # before any training
        _with_target(test, target, [])
    model = _model(model, train, target, skip_bad_rows, seed)
    first, second = (_rows(model, table, skip_bad_rows) for table in (train, test))
    if set(zip(second.fingerprints, second.target, strict=True)) <= set(
        zip(first.fingerprints, first.target, strict=True)
    ):
        raise InputError(f"{second.table.source} has only rows of the training table.")
    own, new = _residuals(model, first), _residuals(model, second)
    enough = min(len(own), len(new)) >= FEWEST_TO_COMPARE
    posterior = student_t_comparison(own.values, new.values, seed) if enough else None
    if not (verdict := prejudged(own, new)):
        assert posterior
        verdict = _judged(own, new, posterior)
    write_table(table := _table(own, new, posterior), output)
    return Diagnosis(table, *verdict)
