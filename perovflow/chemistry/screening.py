"""Charge balance and tolerance factors, for many compositions at once."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.elements import LOWEST_VALENCE, OXYGEN_RADIUS, oxidations, radius
from perovflow.errors import InputError
from perovflow.settings import Settings

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Ions:
    """Site averages, a value per composition. Radii are in Å."""

    charge_neutral: NDArray[np.bool_]
    valence_a: Floats
    radius_a: Floats
    radius_b: Floats
    oxidation: Floats  # electrons taken to balance the charge, times their potentials

    @property
    def t(self) -> Floats:
        """Goldschmidt's tolerance factor."""
        return (self.radius_a + OXYGEN_RADIUS) / (math.sqrt(2) * (self.radius_b + OXYGEN_RADIUS))

    @property
    def mu(self) -> Floats:
        """The octahedral factor."""
        return self.radius_b / OXYGEN_RADIUS

    @property
    def tau(self) -> Floats:
        """Bartel et al. (2019), equation 1; infinite where A is no larger than B."""
        ratio = np.maximum(self.radius_a / self.radius_b, 1)
        with np.errstate(divide="ignore"):
            return 1 / self.mu - self.valence_a * (self.valence_a - ratio / np.log(ratio))


def balance(compositions: Compositions) -> Ions:
    """Starts every cation at its lowest valence, and oxidises the easiest until they sum to 6.

    The last step may be partial, which is mixed valence: La0.5Sr0.5FeO3 is half Fe3+, half Fe4+.
    """
    columns, shares = compositions.columns, compositions.shares
    valences = np.array([LOWEST_VALENCE[symbol] for _, symbol in columns], dtype=float)
    radii = np.array([radius(symbol, LOWEST_VALENCE[symbol], site) for site, symbol in columns])
    on_a = compositions.on("A")
    size = {"A": shares @ (radii * on_a), "B": shares @ (radii * ~on_a)}
    valence_a, missing = shares @ (valences * on_a), 6 - shares @ valences
    oxidation = np.zeros(len(shares))
    steps = [(s, k) for k, (site, symbol) in enumerate(columns) for s in oxidations(symbol, site)]
    for step, column in sorted(steps):
        taken = np.clip(missing, 0, shares[:, column] * step.electrons)
        missing -= taken
        oxidation += taken * step.potential
        size[columns[column][0]] += taken * (step.radius_change / step.electrons)
        if on_a[column]:
            valence_a += taken
    return Ions(np.abs(missing) < 1e-9, valence_a, size["A"], size["B"], oxidation)


def _window(given: object) -> object:
    if isinstance(given, tuple) and given[0] > given[1]:
        raise InputError(f"the window {list(given)} must be [lowest, highest].")
    return given


Window = Annotated[tuple[float, float] | Literal[False], AfterValidator(_window)]


class Screens(Settings):
    """What a composition must satisfy to be a candidate. `false` turns a screen off."""

    charge_neutral: bool = Field(True, description="Cation valences can sum to 6.")
    t: Window = Field((0.8, 1.1), description="Window on Goldschmidt's tolerance factor.")
    mu: Window = Field((0.35, 0.8), description="Window on the octahedral factor.")
    tau: float | Literal[False] = Field(4.18, description="Upper limit on Bartel's factor.")

    def failures(self, ions: Ions) -> dict[str, NDArray[np.bool_]]:
        """For each screen that is on, which compositions fail it."""
        failed = {"charge_neutral": ~ions.charge_neutral} if self.charge_neutral else {}
        for name, window, values in (("t", self.t, ions.t), ("mu", self.mu, ions.mu)):
            if window:
                failed[name] = (values < window[0]) | (values > window[1])
        if self.tau is not False:
            failed["tau"] = ions.tau > self.tau
        return failed
