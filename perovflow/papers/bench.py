"""Runs models on a split. Every choice is made from its training rows alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.small.model import SmallModel, labels
from perovflow.papers.classical import CLASSICAL
from perovflow.papers.feature_selection import selected
from perovflow.papers.splits import Split

MODELS = ("default", *CLASSICAL)


def indicators(groups: np.ndarray, known: np.ndarray) -> Floats:
    """A column for each known group but the commonest, for which an unknown one then passes."""
    names, counts = np.unique(known, return_counts=True)
    return (groups[:, None] == np.delete(names, counts.argmax())).astype(float)


@dataclass(frozen=True)
class Bench:
    rows: Dataset
    group: str  # a heading, or empty
    models: Sequence[str]
    select: bool
    paper: bool

    def _classical(self, split: Split) -> tuple[dict[str, Floats], list[str]]:
        x, y, names = self.rows.matrix, self.rows.target[split.train], list(self.rows.features)
        groups = labels(self.rows, self.group)
        marks = indicators(groups, groups[split.train])
        if self.select:
            kept = selected(x[split.train], y, marks[split.train])
            x, names = x[:, kept], [names[k] for k in kept]
        x = np.hstack([x, marks])
        return {
            name: CLASSICAL[name].predict(x[split.train], y, x[split.test], self.paper)
            for name in self.models
            if name in CLASSICAL
        }, names

    def run(self, split: Split) -> tuple[pd.DataFrame, list[str]]:
        """A row for each model and test row, and the features that the classical models used."""
        # Checking settings takes as long as growing a small tree. A grid's poorer settings need
        # not converge.
        with (
            config_context(assume_finite=True, skip_parameter_validation=True),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            means, names = self._classical(split)
        test, stds = self.rows[split.test], {}
        if "default" in self.models:
            model = SmallModel.fit(self.rows[split.train], self.group)
            means["default"], stds["default"] = model.predict(test)
        given = {"line": test.table.cells.index, "group": labels(test, self.group)}
        tables = [
            pd.DataFrame({"model": name, **given, "actual": test.target}).assign(
                predicted=means[name], std=stds.get(name, np.nan)
            )
            for name in self.models
        ]
        return pd.concat(tables), names
