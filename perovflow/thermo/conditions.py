"""Many conditions at once, as lists or ranges of temperatures and pressures."""

import math
import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from perovflow.errors import InputError
from perovflow.settings import validated
from perovflow.thermo.stability import Conditions

Points = float | str | Sequence[float]

NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"
RANGE = re.compile(rf"({NUMBER}) *(?:to|\.\.|:) *({NUMBER})(?: *(?:step|by|:) *({NUMBER}))?", re.I)
USUAL_STEP = 100  # K
MOST_POINTS = 10_000


def _range(name: str, first: float, last: float, step: float | None) -> list[float]:
    """A pressure goes by factors, of ten unless the step says otherwise."""
    logarithmic = name == "po2"
    if logarithmic and min(first, last) > 0:
        first, last, step = math.log10(first), math.log10(last), math.log10(step or 10)
    count = abs(last - first) / (step := USUAL_STEP if step is None else step) if step != 0 else 0
    if not 0 < count < MOST_POINTS:
        raise InputError(f"{name}: that range has no steps, or over {MOST_POINTS:,}.")
    # The last point is the range's end, even where the steps would miss it.
    values = np.append(
        first + np.sign(last - first) * step * np.arange(math.ceil(count - 1e-9)), last
    )
    return [float(f"{value:.6g}") for value in (10**values if logarithmic else values)]


def _points(name: str, given: Points) -> list[object]:
    if not isinstance(given, str):
        return np.atleast_1d(given).tolist()
    if found := RANGE.fullmatch(given.strip()):
        return list(_range(name, float(found[1]), float(found[2]), found[3] and float(found[3])))  # type: ignore[arg-type]
    if re.fullmatch(r"0,\d+", given.strip()):  # a decimal comma, since no condition is zero
        return [given.replace(",", ".")]
    return list(re.split(r"[,;\s]+", given.strip(" ,;")))


def grid(temperature: Points | None, po2: Points) -> list[Conditions]:
    """Each temperature with each pressure."""
    kelvins = [None] if temperature is None else _points("temperature", temperature)
    if not 0 < len(kelvins) * len(pressures := _points("po2", po2)) <= MOST_POINTS:
        raise InputError(f"Give from 1 to {MOST_POINTS:,} points of temperature and pressure.")
    return [
        validated(Conditions, {"temperature": t, "po2": p}) for t, p in product(kelvins, pressures)
    ]
