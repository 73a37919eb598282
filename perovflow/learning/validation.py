"""How wrong a model is on rows that it has not seen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perovflow.chemistry.stoichiometries import family
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.gp import Z_90

Indices = NDArray[np.intp]
# Predicts each group of rows from all the others: means and standard deviations.
LeftOut = Callable[[Sequence[Indices]], Iterable[tuple[Floats, Floats]]]


@dataclass(frozen=True)
class Validation:
    # A row for the random folds, one for each family in them, and those for left-out elements.
    table: pd.DataFrame
    rows: Dataset
    mean: Floats  # of each, from the other random folds; NaN if its fold was not tested


def errors(truth: Floats, mean: Floats, std: Floats) -> dict[str, float]:
    """`covered` is the share of rows inside their 90% intervals."""
    miss = np.abs(mean - truth)
    return {
        "rows": len(truth),
        "mae": float(miss.mean()),
        "rmse": float(np.sqrt(np.mean(miss**2))),
        "r2": float(1 - np.mean(miss**2) / truth.var()) if truth.var() else np.nan,
        "covered": float(np.mean(miss <= Z_90 * std)) if np.isfinite(std).all() else np.nan,
    }


def random_folds(rows: Dataset, count: int, seed: int) -> list[Indices]:
    """Rows of one compound stay together."""
    compounds = (
        rows.identities
        if rows.perovskites is None
        else pd.factorize(pd.Series(rows.perovskites))[0]
    )
    folds = np.random.default_rng(seed).permutation(compounds.max() + 1)[compounds] % count
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]


def element_groups(rows: Dataset) -> dict[str, Indices]:
    """The rows of each cation that at least a few rows lack, the commonest first."""
    having: dict[str, list[int]] = {}
    for row, perovskite in enumerate(rows.perovskites or ()):
        for symbol in sorted(perovskite.elements):
            having.setdefault(symbol, []).append(row)
    ranked = sorted(having.items(), key=lambda pair: -len(pair[1]))
    return {symbol: np.array(group) for symbol, group in ranked if len(group) <= len(rows) - 3}


def validation(
    rows: Dataset,
    folds: list[Indices],
    by_fold: LeftOut,
    elements: dict[str, Indices],
    by_element: LeftOut,
    families: NDArray[np.str_] | None = None,
) -> Validation:
    truth, (mean, std) = rows.target, np.full((2, len(rows)), np.nan)
    for group, found in zip(folds, by_fold(folds), strict=True):
        mean[group], std[group] = found
    if families is None:
        families = np.array([family(p) for p in rows.perovskites or ()])
    parts = {"all": (tested := np.isfinite(mean))}
    if len(set(families)) > 1:
        parts |= {name: tested & (families == name) for name in np.unique(families[tested])}
    table = [
        {"split": "random", "group": name} | errors(truth[own], mean[own], std[own])
        for name, own in parts.items()
    ]
    groups = list(elements.values())
    unseen = [(truth[g], *found) for g, found in zip(groups, by_element(groups), strict=True)]
    pooled = [("all", map(np.concatenate, zip(*unseen, strict=True)))] if unseen else []
    for name, arrays in [*pooled, *zip(elements, unseen, strict=True)]:
        table.append({"split": "element left out", "group": name} | errors(*arrays))
    return Validation(pd.DataFrame(table), rows, mean)
