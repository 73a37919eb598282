"""What calculations will cost, and what a budget of core-hours still pays for."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from perovflow.engines.base import Engine
from perovflow.records import Calculation, Kind

# The fields of a stored calculation that `Account.learn` reads.
FIELDS = ["kind", "state", "engine", "atoms", "core_hours"]
REMEMBERED = 100  # calculations of each kind
# Until one has been timed, the rule of thumb is taken to be this many times too low.
CAUTION = 10
SEARCH_COST = 10  # a search for orderings or tilts, in plain relaxations


class Work(NamedTuple):
    """One calculation, or `times` of them. Work of one `name` is done once, for all who need it."""

    engine: Engine
    kind: Kind
    atoms: int
    times: float = 1
    name: str = ""

    @classmethod
    def of(cls, calculation: Calculation, engine: Engine) -> "Work":
        searches = calculation.start and calculation.start.search and engine.origin != "dft"
        name = f"{calculation.formula} {calculation.variant}" * (calculation.kind == "phase")
        return cls(
            engine, calculation.kind, calculation.atoms, SEARCH_COST if searches else 1, name
        )

    @property
    def core_hours(self) -> float:
        """By the engine's rule of thumb."""
        return self.times * self.engine.core_seconds(self.atoms) / 3600


def once_each(works: Iterable[Work]) -> list[Work]:
    """Without the repeats of work that has a name."""
    return list({(w.engine.label, w.name or k): w for k, w in enumerate(works)}.values())


class Account:
    """The core-hours spent, against a limit. Its estimates follow the times that it has seen."""

    def __init__(self, limit: float | None = None, spent: float = 0) -> None:
        self.limit, self.spent = math.inf if limit is None else limit, spent
        self._timed: dict[tuple[str, str], deque[tuple[int, float]]] = defaultdict(
            lambda: deque(maxlen=REMEMBERED)
        )

    def learn(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in (row for row in rows if row["state"] == "done" and row["core_hours"]):
            self._timed[row["engine"], row["kind"]].append((row["atoms"], row["core_hours"]))

    def _factor(self, work: Work) -> float | None:
        """Measured over estimated time: of its kind if there is one, and else of any compound.

        An element's small cell and dense mesh say nothing about a compound's cost.
        """
        label = work.engine.label
        others = [key for key in self._timed if key[0] == label and key[1] != "reference"]
        keys = [own] if (own := (label, work.kind)) in self._timed else others
        timed = [pair for key in keys for pair in self._timed[key]]
        by_rule = sum(work.engine.core_seconds(atoms) for atoms, _ in timed) / 3600
        return sum(hours for _, hours in timed) / by_rule if timed else None

    def is_timed(self, work: Work) -> bool:
        return self._factor(work) is not None

    def estimate(self, works: Iterable[Work]) -> float:
        """In core-hours."""
        total, factors = 0.0, dict[tuple[str, str], float]()
        for work in once_each(works):
            if (key := (work.engine.label, work.kind)) not in factors:
                factors[key] = self._factor(work) or CAUTION
            total += factors[key] * work.core_hours
        return total

    @property
    def left(self) -> float:
        return self.limit - self.spent
