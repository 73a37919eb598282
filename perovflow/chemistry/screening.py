"""Charge balance and tolerance factors, for many compositions at once."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from perovflow.chemistry.composition import MAX_DELTA, Compositions
from perovflow.chemistry.elements import LOWEST_VALENCE, OXYGEN_RADIUS, oxidations, radius
from perovflow.errors import InputError
from perovflow.settings import Settings

Floats = NDArray[np.float64]

POTENTIALS = (-2.0, 2.6)  # V, below and above those of every oxidation
USUAL = 1.62  # V. Fe3+, Co3+, Ni3+ and Mn4+ come below it; Fe4+, Co4+ and Cu3+ are holes.


@dataclass(frozen=True)
class Ions:
    """Site averages, a value per composition. Radii are in Å."""

    charge_neutral: NDArray[np.bool_]
    valence_a: Floats
    radius_a: Floats
    radius_b: Floats
    oxidation: Floats  # electrons taken to balance the charge, times their potentials
    missing: Floats  # positive charge that no oxidation supplies; negative if there is too much
    hardest: Floats  # the potential of the last oxidation made
    next_step: Floats  # that of the next one possible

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


def balance(compositions: Compositions, limit: float = math.inf) -> Ions:
    """Starts every cation at its lowest valence, and oxidises the easiest to balance the oxygen.

    The last step may be partial, which is mixed valence: La0.5Sr0.5FeO3 is half Fe3+, half Fe4+.
    No step with a potential over `limit` is made.
    """
    columns, shares = compositions.columns, compositions.shares
    valences = np.array([LOWEST_VALENCE[symbol] for _, symbol in columns], dtype=float)
    radii = np.array([radius(symbol, LOWEST_VALENCE[symbol], site) for site, symbol in columns])
    on_a = compositions.on("A")
    size = {"A": shares @ (radii * on_a), "B": shares @ (radii * ~on_a)}
    valence_a, missing = shares @ (valences * on_a), 6 - 2 * compositions.delta - shares @ valences
    oxidation = np.zeros(len(shares))
    hardest, next_step = (np.full(len(shares), end) for end in POTENTIALS)
    steps = [(s, k) for k, (site, symbol) in enumerate(columns) for s in oxidations(symbol, site)]
    by_column = np.ascontiguousarray(shares.T)
    for step, column in sorted(s for s in steps if s[0].potential <= limit):
        rows = np.flatnonzero(by_column[column])
        offered = by_column[column, rows] * step.electrons
        taken = np.clip(missing[rows], 0, offered)
        missing[rows] -= taken
        oxidation[rows] += taken * step.potential
        size[columns[column][0]][rows] += taken * (step.radius_change / step.electrons)
        valence_a[rows] += taken * on_a[column]
        hardest[rows[taken > 1e-9]] = step.potential
        spare = rows[offered - taken > 1e-9]
        next_step[spare] = np.minimum(next_step[spare], step.potential)
    neutral = np.abs(missing) < 1e-9
    return Ions(neutral, valence_a, size["A"], size["B"], oxidation, missing, hardest, next_step)


def vacancies_needed(compositions: Compositions, holes_first: bool) -> Floats:
    """The δ that balances a stoichiometric composition, after the usual valences or after all."""
    missing = balance(compositions, math.inf if holes_first else USUAL).missing
    return np.clip(missing / 2, 0, float(MAX_DELTA)).round(12)


def _window(given: object) -> object:
    if isinstance(given, tuple) and given[0] > given[1]:
        raise InputError(f"the window {list(given)} must be [lowest, highest].")
    return given


Window = Annotated[tuple[float, float] | Literal[False], AfterValidator(_window)]


class Screens(Settings):
    """What a composition must satisfy to be a candidate. `false` turns a screen off."""

    section: ClassVar[str] = "screens"
    charge_neutral: bool = Field(True, description="Cation valences can balance the oxygen.")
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
