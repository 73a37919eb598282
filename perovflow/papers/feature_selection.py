"""The monolayer paper's choice of features: Pearson and SHAP pruning, then recursive selection."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from perovflow.errors import InputError
from perovflow.learning.features import Floats

REDUNDANT = 0.9  # |Pearson's r|
MOST_SELECTED = 15


def require_shap() -> None:
    from importlib.util import find_spec

    if not find_spec("shap"):
        raise InputError("SHAP is missing. In perovflow's folder, run: pip install '.[explain]'")


def _forest(x: Floats, y: Floats) -> RandomForestRegressor:
    return RandomForestRegressor(random_state=42, oob_score=True).fit(x, y)


def shap_values(x: Floats, y: Floats) -> Floats:
    """What each feature adds to each row's prediction by a random forest, in the target's units."""
    require_shap()
    from shap import TreeExplainer

    # Trees take a difference under 1e-7 for none, so the columns' units must not matter.
    x, unit = (x - x.mean(axis=0)) / np.where(x.std(axis=0), x.std(axis=0), 1), y.std() or 1
    forest = _forest(x, (y - y.mean()) / unit)
    return unit * TreeExplainer(forest).shap_values(x, check_additivity=False)


def pruned(x: Floats, importance: Floats) -> list[int]:
    """The columns by falling importance, without any that repeats a more important one."""
    kept: list[int] = []
    for column in np.argsort(-importance, kind="stable").tolist():
        if np.ptp(x[:, column]) and all(
            abs(np.corrcoef(x[:, column], x[:, other])[0, 1]) <= REDUNDANT for other in kept
        ):
            kept.append(column)
    return kept


def selected(x: Floats, y: Floats, labels: Floats) -> NDArray[np.intp]:
    """The leading columns with which a forest errs least on the rows outside its trees' samples.

    `labels` say which group a row is in. They are always at hand, and are never candidates.
    """
    values = shap_values(np.hstack([x, labels]), y)[:, : x.shape[1]]
    ranked = pruned(x, np.abs(values).mean(axis=0))[:MOST_SELECTED] or [0]
    scores = [
        _forest(np.hstack([x[:, ranked[:count]], labels]), y).oob_score_
        for count in range(1, len(ranked) + 1)
    ]
    return np.array(ranked[: int(np.argmax(scores)) + 1])
