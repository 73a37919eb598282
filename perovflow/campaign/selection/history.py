"""What the picker knows of a group of candidates, and what it says of a pick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from perovflow.records import Prediction


@dataclass(frozen=True)
class Result:
    order: tuple[str, str]  # when it was picked, and its id
    member: Any
    values: Mapping[str, float]


@dataclass
class History:
    """The members that have been picked, by the ids of their calculations."""

    results: dict[str, Result] = field(default_factory=dict)
    pending: dict[str, Any] = field(default_factory=dict)
    failed: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Pick:
    member: Any
    predictions: dict[str, Prediction]  # of each quantity that is learnt
    informed: list[str]  # those whose predictions rest on something
    chance: float  # of being a find
