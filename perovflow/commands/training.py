"""Trains a model on a table, and predicts the rows of another."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from perovflow.chemistry.listing import names_compounds, with_true_formulas
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.learning.dataset import (
    ENERGIES,
    Dataset,
    dataset,
    numeric_columns,
    source_dataset,
)
from perovflow.learning.features import Floats
from perovflow.learning.gp import ANCHORS, EXACT_UP_TO
from perovflow.learning.registered import DEFAULT, SURROGATES
from perovflow.learning.saving import Model, Seen, read_model
from perovflow.learning.small.model import SmallModel, group_heading, labels
from perovflow.learning.surrogate import Describer, Surrogate, chunks
from perovflow.learning.threads import side_by_side
from perovflow.learning.validation import (
    Indices,
    Validation,
    element_groups,
    errors,
    random_folds,
    validation,
)
from perovflow.properties.registry import first_guess
from perovflow.settings import names
from perovflow.tables.columns import quantity
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.tables.writing import beside, write_table
from perovflow.thermo.units import per_ev

log = logging.getLogger(__name__)

FEWEST_ROWS = 5
ENOUGH_TESTED = 600  # rows; each fold costs a whole fit, so a large table has fewer than five
SMALL_UP_TO = 300  # rows without formulas

Sources = Tabular | Sequence[Tabular]


def each_of(given: Sources) -> Sequence[Tabular]:
    return [given] if isinstance(given, str | PathLike | pd.DataFrame) else given


def _without_copies(source: Dataset, rows: Dataset) -> Dataset:
    """A source that holds the very rows to be predicted would flatter every error."""

    def keys(data: Dataset) -> list[object]:
        values = [f"{value:.7g}" for value in data.target / (per_ev(data.heading) or 1)]
        return list(zip(data.perovskites or map(bytes, data.matrix), values, strict=True))

    own = set(keys(rows))
    kept = np.flatnonzero([key not in own for key in keys(source)])
    if not len(kept):
        raise InputError(f"The source {source.table.source} has only rows of the table itself.")
    if len(kept) < len(source):
        log.warning(
            "%d rows of %s are in the table too, and are left out of the source.",
            len(source) - len(kept),
            source.table.source,
        )
    return source[kept]


def read_sources(given: Sources, rows: Dataset) -> list[Dataset]:
    """A source of compounds needs no features; one of other rows needs the same as `rows`."""
    features = list(rows.features) if rows.perovskites is None else []
    return [
        _without_copies(source_dataset(each, rows.heading, features), rows)
        for each in each_of(given)
    ]


def rest_of(rows: Dataset, group: Indices) -> Indices:
    return np.setdiff1d(np.arange(len(rows)), group)


@dataclass(frozen=True)
class Request:
    rows: Dataset
    sources: list[Dataset]
    starter: bool
    seed: int
    kind: str


def _surrogate(asked: Request) -> tuple[Surrogate, Validation]:
    rows, seed = asked.rows, asked.seed
    describer = Describer.of(rows, asked.sources, asked.starter, first_guess)
    described = describer.describe_rows(rows)
    expected = describer.expected(rows.heading, first_guess(rows.heading))
    whole = fit = describer.fit(described, rows.target, expected, asked.kind)
    for name, guess in described.sources.items():
        slope, offset = (
            np.polyfit(guess, rows.target, 1) if np.ptp(guess) else (0, rows.target.mean())
        )
        left = np.std(rows.target - slope * guess) / (rows.target.std() or 1)
        log.info(
            "Source %s: target = %.3g × its prediction %+.3g, R² %.2f.",
            name,
            slope,
            offset,
            1 - left**2,
        )
    if len(rows) > EXACT_UP_TO and asked.kind == DEFAULT:
        log.info(
            "The fit is sparse. It is validated on %d of the rows, which understates it.", ANCHORS
        )
        some = np.random.default_rng(seed).choice(len(rows), ANCHORS, replace=False)
        rows, described = rows[some], described[some]
        fit = whole.given(described, rows.target)

    def refitted(fold: Indices) -> tuple[Floats, Floats]:
        rest = rest_of(rows, fold)
        without = describer.fit(described[rest], rows.target[rest], expected, asked.kind)
        return without.predict(described[fold])

    folds = random_folds(rows, 5, seed)[: math.ceil(5 * ENOUGH_TESTED / len(rows))]
    by_fold, by_element = partial(side_by_side, refitted), partial(fit.left_out, described)
    checked = validation(rows, folds, by_fold, element_groups(rows), by_element)
    return Surrogate.of(describer, whole), checked


def _small(asked: Request) -> tuple[SmallModel, Validation]:
    rows, seed, group = asked.rows, asked.seed, group_heading(asked.rows.table, None)
    if asked.sources:
        raise InputError("The small-data model takes no source. Add those rows to the table.")
    model = SmallModel.fit(rows, group, seed)

    def refitted(groups: Sequence[Indices]) -> Iterator[tuple[Floats, Floats]]:
        return (
            SmallModel.fit(rows[rest_of(rows, g)], group, seed).predict(rows[g]) for g in groups
        )

    folds = random_folds(rows, 5, seed)
    return model, validation(rows, folds, refitted, {}, refitted, labels(rows, group))


# The papers' networks are loaded as plug-ins are: the class, and what trains and validates it.
PUBLISHED = {
    "paper": ("formation_network:PaperNetwork", "trainers:formation_network"),
    "vacancy-paper": ("vacancy_network:VacancyNetwork", "trainers:vacancy_network"),
}


def _kind(name: str) -> tuple[type, Callable[[Request], tuple[Any, Validation]]]:
    """The class of that kind of model, and its trainer. Raises InputError if there is none."""
    if name in PUBLISHED:
        kind, trainer = (resolve_name(f"perovflow.papers.{path}") for path in PUBLISHED[name])
        return kind, trainer
    SURROGATES[name]
    return (SmallModel, _small) if name == "small" else (Surrogate, _surrogate)


def load_model(given: Where) -> Model:
    return read_model(given, lambda name: _kind(name)[0])


def model_of(kind: str, predictor: Any, rows: Dataset, checked: Validation) -> Model:
    fingerprints = rows.fingerprints
    left_out = pd.Series(checked.mean, checked.rows.fingerprints)
    left_out = left_out[~left_out.index.duplicated()].reindex(fingerprints)
    a_site = sorted({symbol for p in rows.perovskites or () for symbol in p.a.floats})
    return Model(
        rows.heading,
        list(rows.features),
        rows.perovskites is not None and kind != "small",
        checked.table.to_dict("records"),  # type: ignore[arg-type]
        Seen(fingerprints, np.asarray(left_out, np.float64), a_site),
        kind,
        predictor,
    )


def _all_features(table: Table, target: str) -> list[str]:
    """Only where there is no composition to learn from."""
    if not names_compounds(table):
        measured = table.only(np.isfinite(table.numbers(heading := table.heading(target))))
        if len(measured) and (found := numeric_columns(measured, [heading])):
            log.info("With no formulas, it learns from %s.", ", ".join(found))
            return found
    raise InputError(
        f"{table.source} has no column 'formula'. Give it one, or name the columns to learn "
        f"from in `train --features A,B`. It has {', '.join(table.cells.columns):.400}."
    )


def training_rows(
    table: Tabular,
    target: str,
    features: Sequence[str] = (),
    skip_bad_rows: bool = False,
    fewest: int = FEWEST_ROWS,
) -> Dataset:
    """One for each compound. Rows without formulas all stay: equal features make no compound."""
    read = read_table(table, ["formula", target, *features])
    if not (features or read.find("formula")):
        features = _all_features(read, target)
    listed = dataset(read, [target], features, bad_rows="skip" if skip_bad_rows else "refuse")
    rows = listed if listed.perovskites is None else listed.merged()
    if (distinct := len(set(rows.identities))) < fewest:
        raise InputError(f"{read.source} has {distinct} distinct rows; {fewest} are needed.")
    if len(rows) < len(listed):
        rule = "lowest" if quantity(rows.heading) in ENERGIES else "mean"
        log.info("%d rows repeat a compound; its %s value is used.", len(listed) - len(rows), rule)
    return rows


@writes(output="model")
def train(
    table: Tabular,
    target: str,
    sources: Sources = (),
    features: str | Sequence[str] = (),
    output: Where | None = None,
    model: str = "default",
    starter: bool = True,
    skip_bad_rows: bool = False,
    seed: int = 0,
) -> Model:
    """Learns a column from the compositions, and from the columns that `features` names.

    Without either, it takes every numeric column.
    `model` is default, small, paper, vacancy-paper, or a registered surrogate.
    The result's `validation` has its errors on unseen rows.
    """
    _kind(kind := model.strip().lower())
    if seed < 0:
        raise InputError("The seed must be at least 0.")
    rows = training_rows(table, target, names(features), skip_bad_rows)
    asked = Request(rows, read_sources(sources, rows), starter, seed, kind)
    if kind == "default" and not (rows.perovskites or asked.sources) and len(rows) <= SMALL_UP_TO:
        kind = "small"
    predictor, checked = _kind(kind)[1](asked)
    trained = model_of(kind, predictor, rows, checked)
    if output is not None:
        trained.save(output)
    return trained


def _compare(model: Model, table: Table, mean: Floats, std: Floats) -> None:
    """Where the table has values of its own, as another database does."""
    cells = table.cells.get(model.target, pd.Series(dtype="string")).str.replace(",", ".")
    truth = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if (known := np.isfinite(truth)).any():
        found = errors(truth[known], mean[known], std[known])
        offset = np.median(truth[known] - mean[known])
        log.info(
            "Against its own %s: MAE %.4g, RMSE %.4g, R² %.3f; its offset is %+.4g.",
            model.target,
            found["mae"],
            found["rmse"],
            found["r2"],
            offset,
        )


@writes(output="table")
def predict(
    model: Model | Where, table: Tabular, output: Where | None = None, skip_bad_rows: bool = False
) -> pd.DataFrame:
    """The table's rows in order, with `mean` and `std`. Skipped rows stay, with neither."""
    model = model if isinstance(model, Model) else load_model(model)
    read = read_table(table, ["formula", *model.features])
    found = pd.DataFrame(np.nan, read.cells.index, ["mean", "std"])
    for part in map(read.only, chunks(len(read))):
        rows = dataset(
            part, (), model.features, model.with_formulas, "skip" if skip_bad_rows else "refuse"
        )
        found.loc[rows.table.cells.index] = np.column_stack(
            model.predictor.predict(rows, len(read))
        )
    mean, std = found.to_numpy().T
    _compare(model, read.only(done := np.isfinite(mean)), mean[done], std[done])
    given = read.frame()
    if isinstance(table, pd.DataFrame):  # whose empty rows and index stay
        given, (mean, std) = table, found.reindex(range(2, len(table) + 2)).to_numpy().T
    result = beside(with_true_formulas(given), mean=mean, std=std)
    write_table(result, output)
    return result
