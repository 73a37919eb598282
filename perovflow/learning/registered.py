"""Surrogates from outside the package: any object that can `fit` and `predict` arrays."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from perovflow.errors import InputError
from perovflow.plugins import Registry

Floats = NDArray[np.float64]

DEFAULT = "default"


class Estimator(Protocol):
    def fit(self, features: Floats, target: Floats) -> Any:
        """`features` has a row for each value of `target`."""

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """A mean and a standard deviation for each row."""


# The built-in ones are no Estimators, and are here so that their names are known.
SURROGATES = Registry[Callable[[], Estimator] | None](
    "model", "perovflow.surrogates", dict.fromkeys([DEFAULT, "small", "paper", "vacancy-paper"])
)


def register_surrogate(name: str, make: Callable[[], Estimator]) -> None:
    """Lets `picks.model`, `train` and `replay` name the surrogate that `make()` returns.

    It gets each row's site fractions and descriptors, and learns how the target differs from the
    best of perovflow's own guesses. It should give the same fit each time, by a fixed seed.
    """
    SURROGATES.add(name, make)


def for_loops(name: str) -> str:
    """The name, if a campaign or a replay can use that surrogate."""
    if SURROGATES[name] is None and name.lower() != DEFAULT:
        raise InputError(f"The model '{name}' is for `train` only: it cannot guide picks.")
    return name.lower()
