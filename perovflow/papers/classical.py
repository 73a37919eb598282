"""The nine scikit-learn models of the monolayer paper, each tuned by a five-fold grid search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from perovflow.learning.features import Floats

FOLDS = 5
Settings = dict[str, Any]
# Predictions for the last argument's rows, under each of the settings.
Trials = Callable[[Any, list[Settings], Floats, Floats, Floats], Iterator[Floats]]


def _one_by_one(
    model: Any, grid: list[Settings], x: Floats, y: Floats, new: Floats
) -> Iterator[Floats]:
    return (model.set_params(**settings).fit(x, y).predict(new) for settings in grid)


def _staged(
    model: Any, grid: list[Settings], x: Floats, y: Floats, new: Floats
) -> Iterator[Floats]:
    """A shorter run of boosting is the start of the longest."""
    longest, runs = max(settings["n_estimators"] for settings in grid), {}
    for settings in grid:
        if (key := (settings["learning_rate"], settings["max_depth"])) not in runs:
            model.set_params(**settings | {"n_estimators": longest})
            runs[key] = list(model.fit(x, y).staged_predict(new))
        yield runs[key][settings["n_estimators"] - 1]


def _pruned(
    model: Any, grid: list[Settings], x: Floats, y: Floats, new: Floats
) -> Iterator[Floats]:
    """Every forest of the grid is part of the largest: its first trees, each cut short. Only
    the choice among equally good splits differs from growing each by itself."""
    model.set_params(n_estimators=max(settings["n_estimators"] for settings in grid))
    trees = [each.tree_ for each in model.fit(x, y).estimators_]
    left, right, feature, threshold, samples, value = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in "children_left children_right feature threshold n_node_samples value".split()
    )
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])[:, None]
    new, columns = new.astype(np.float32), np.arange(len(new))
    for settings in grid:
        first = roots[: settings["n_estimators"]]
        node = first.repeat(len(new), axis=1)
        for _ in range(settings["max_depth"] or len(x)):
            if not (
                splits := (left[node] >= 0) & (samples[node] >= settings["min_samples_split"])
            ).any():
                break
            lower = new[columns, feature[node].clip(0)] <= threshold[node]
            node = np.where(splits, first + np.where(lower, left[node], right[node]), node)
        yield value[node].mean(axis=0)


@dataclass(frozen=True)
class Classical:
    estimator: Any
    grid: dict[str, list[Any]]
    scaled: bool = False  # whether the paper standardises its features
    trials: Trials = _one_by_one
    wider: dict[str, list[Any]] = field(default_factory=dict)  # for standardised columns

    def _features(self, x: Floats, new: Floats, paper: bool) -> tuple[Floats, Floats]:
        if paper and not self.scaled:
            return x, new
        scaler = StandardScaler().fit(x)
        return scaler.transform(x), scaler.transform(new)

    def tuned(self, x: Floats, y: Floats, paper: bool) -> Settings:
        """The paper's folds follow the rows' order and are scored by their mean R². A sorted
        table misleads both, so otherwise they are shuffled and scored by the squared error."""
        folds = KFold(min(FOLDS, len(y)), shuffle=not paper, random_state=None if paper else 0)
        parts = list(folds.split(x))
        grid = [
            settings
            for settings in ParameterGrid(self.grid | ({} if paper else self.wider))
            if settings.get("n_neighbors", 0) <= len(parts[0][0])
        ]
        if len(grid) == 1:
            return grid[0]
        losses = np.zeros(len(grid))
        for known, unseen in parts:
            fitted, new = self._features(x[known], x[unseen], paper)
            found = np.array(list(self.trials(clone(self.estimator), grid, fitted, y[known], new)))
            spread = y[unseen].var() * len(unseen) if paper else 1
            losses += ((found - y[unseen]) ** 2).sum(axis=1) / (spread or y.var() or 1)
        return grid[int(losses.argmin())]

    def predict(self, x: Floats, y: Floats, new: Floats, paper: bool = False) -> Floats:
        """The paper's grids are in the target's units, and so suit only a target like its own."""
        centre, unit = (0.0, 1.0) if paper else (y.mean(), y.std() or 1.0)
        y = (y - centre) / unit
        model = clone(self.estimator).set_params(**self.tuned(x, y, paper))
        x, new = self._features(x, new, paper)
        return centre + unit * model.fit(x, y).predict(new)


_PENALTIES = [0.001, 0.01, 0.1, 1]
_FINER = {"alpha": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]}
_KERNEL = ConstantKernel(1, (1e-2, 1e2)) * RBF(1, (1e-2, 1e10)) + WhiteKernel(1e-3, (1e-5, 1e2))
CLASSICAL = {
    "LR": Classical(LinearRegression(), {}),
    "lasso": Classical(Lasso(), {"alpha": _PENALTIES}, wider=_FINER),
    "ridge": Classical(Ridge(), {"alpha": _PENALTIES}, wider={"alpha": [*_PENALTIES, 10, 100]}),
    "EN": Classical(ElasticNet(), {"alpha": _PENALTIES, "l1_ratio": [0.1, 0.5, 0.9]}, wider=_FINER),
    "RF": Classical(
        RandomForestRegressor(random_state=42),
        {
            "n_estimators": [100, 300, 500],
            "max_depth": [None, 5, 10, 20],
            "min_samples_split": [2, 5],
        },
        trials=_pruned,
    ),
    "GBR": Classical(
        GradientBoostingRegressor(random_state=42),
        {"n_estimators": [100, 300], "learning_rate": [0.01, 0.1], "max_depth": [2, 3, 5]},
        trials=_staged,
    ),
    "kNN": Classical(
        KNeighborsRegressor(),
        {"n_neighbors": [2, 3, 5, 7], "weights": ["uniform", "distance"]},
        scaled=True,
    ),
    "SVR": Classical(
        SVR(),
        {"C": [1, 10, 50, 100], "epsilon": [0.01, 0.05, 0.1], "gamma": ["scale", 0.01, 0.001]},
        scaled=True,
    ),
    "GPR": Classical(
        GaussianProcessRegressor(_KERNEL, normalize_y=True),
        {"alpha": [1e-8, 1e-5, 1e-3]},
        scaled=True,
    ),
}
