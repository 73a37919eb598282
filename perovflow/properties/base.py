"""What every property is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perovflow.records import Calculation, Derivation, Origin, Quantity
from perovflow.thermo.heights import Row
from perovflow.thermo.stability import Conditions
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import NoResult, Recipe
from perovflow.workflows.study import Study

Counts = Mapping[str, float]


@dataclass(frozen=True)
class Property:
    """A number that can be an objective, a constraint, an exported column and a plot.

    name     its column, and its name in a campaign file
    unit     for people, as "GPa"
    label    for people, as "Bulk modulus"
    recipe   a generator that takes the relaxed compound and the `Study`, yields the further
             calculations that it needs, and returns the value. It may return several, by column.
             None if the compound's own calculation gives the value.
    cost     about how many calculations of the compound's size the recipe asks for
    engines  the kinds of engine that can give it
    guess    a function of the composition ({element: amount}) that the surrogate starts from,
             or the name of one of the surrogate's own guesses
    digits   the decimals that are shown
    version  change it when the recipe changes, and stored values are derived again
    """

    name: str
    unit: str
    label: str
    recipe: Callable[[Calculation, Study], Recipe[Any]] | None = None
    cost: float = 0
    engines: tuple[Origin, ...] = ("potential", "dft")
    guess: Callable[[Counts], float] | str = ""
    digits: int = 3
    version: str = ""

    def shown(self, conditions: Conditions) -> Quantity:
        return Quantity(label=self.label, unit=self.unit, digits=self.digits)

    def work(self, compounds: Sequence[tuple[Counts, int]], study: Study) -> list[Work]:
        """What its recipe is likely to ask for, given each compound's composition and atoms."""
        return [
            Work(study.engine, "property", atoms, self.cost) for _, atoms in compounds if self.cost
        ]

    def settings(self, study: Study) -> str:
        """Names what a stored value rests on, beside the engine."""
        return self.version

    def due(self, rows: Sequence[Row], study: Study) -> list[str]:
        """The ids of those finished compounds whose recipe has still to run.

        One that ended with a cause runs again, since `retry` may have mended it.
        """
        settled = {"settings": self.settings(study), "cause": ""}
        found = ((row["id"], (row.get("derivations") or {}).get(self.name, ())) for row in rows)
        return [name for name, derivation in found if self.recipe and dict(derivation) != settled]

    def _changes(self, compound: Calculation, value: Any) -> dict[str, Any]:
        """The fields of the compound's record that hold the recipe's value, or None."""
        others = {k: v for k, v in compound.properties.items() if k != self.name}
        values = (
            value if isinstance(value, Mapping) else {} if value is None else {self.name: value}
        )
        if not all(map(math.isfinite, values.values())):
            raise NoResult("its recipe gave a number that is not finite")
        return {"properties": others | {name: float(number) for name, number in values.items()}}

    def stored(self, compound: Calculation, value: Any, study: Study) -> Calculation:
        """The compound with what its recipe returned, or with the NoResult that it raised."""
        try:
            if isinstance(value, NoResult):
                raise value
            changes, cause = self._changes(compound, value), ""
        except NoResult as why:
            label = self.label[0].lower() + self.label[1:]
            changes, cause = self._changes(compound, None), f"no {label}: {why}"
        derivation = Derivation(settings=self.settings(study), cause=cause)
        return compound.updated(
            **changes, derivations=compound.derivations | {self.name: derivation}
        )

    def withdrawn(self, compound: Calculation) -> Calculation:
        """The compound as it was before the recipe had run."""
        others = {name: each for name, each in compound.derivations.items() if name != self.name}
        return compound.updated(**self._changes(compound, None), derivations=others)

    def columns(
        self, compound: Calculation, study: Study, results: Sequence[Row]
    ) -> dict[str, Any]:
        """What `compute` lists of it. `results` are the study's other finished calculations."""
        return {self.name: compound.properties.get(self.name, getattr(compound, self.name, None))}
