"""The energy above the hull. Its value is never stored, since any new result can move the hull.

The study's option `hull` is the `ResultHull` of its engine.
"""

from collections.abc import Sequence
from typing import Any

from perovflow.files import Where
from perovflow.properties.base import Counts, Property
from perovflow.records import Calculation, Quantity
from perovflow.structures.prototypes import atoms_in_type
from perovflow.thermo.heights import ResultHull, Row, counts_of
from perovflow.thermo.phases import Phase
from perovflow.thermo.sources import phase_source
from perovflow.thermo.stability import Conditions
from perovflow.workflows.competing_phases import PhaseSource
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import Recipe
from perovflow.workflows.study import Study


def _uncomputed(compounds: Sequence[Counts], study: Study) -> list[list[Phase]]:
    hull: ResultHull = study.options["hull"]
    rivals = hull.rivals(compounds)
    return [[phase for phase in phases if phase[:2] not in hull.computed] for phases in rivals]


def competing_phases(compound: Calculation, study: Study) -> Recipe[None]:
    """An engine other than the built-in potential computes those that this compound may turn to."""
    (phases,) = _uncomputed([compound.geometry.counts], study)
    yield [study.of_phase(phase) for phase in phases]


def with_hull(
    study: Study, references: Where, systems: list[set[str]], points: Sequence[Conditions]
) -> list[Study]:
    """For each point of conditions, the study with a hull of these chemical systems."""
    phases = PhaseSource(phase_source(references), study.engine, set().union(*systems))
    phases.cover(systems)
    phase_set = phases.phase_set()
    hulls = ({"hull": phases.hull(conditions, phase_set)} for conditions in points)
    return [Study(study.engine, study.setup, study.options | hull) for hull in hulls]


class HullHeight(Property):
    def shown(self, conditions: Conditions) -> Quantity:
        label = self.label + f" {conditions}" * bool(conditions.temperature)
        return Quantity(label=label, unit=conditions.unit)

    def work(self, compounds: Sequence[tuple[Counts, int]], study: Study) -> list[Work]:
        needed = set().union(*_uncomputed([counts for counts, _ in compounds], study))
        return [
            Work(study.engine, "phase", atoms_in_type(p.prototype), 1, f"{p.formula} {p.prototype}")
            for p in needed
        ]

    def due(self, rows: Sequence[Row], study: Study) -> list[str]:
        if not study.options["hull"].by_engine:
            return []
        needed = _uncomputed([counts_of(row) for row in rows], study)
        return [row["id"] for row, phases in zip(rows, needed, strict=True) if phases]

    def stored(self, compound: Calculation, value: Any, study: Study) -> Calculation:
        return compound

    def columns(
        self, compound: Calculation, study: Study, results: Sequence[Row]
    ) -> dict[str, Any]:
        hull: ResultHull = study.options["hull"]
        hull.learn(row for row in results if row["kind"] == "phase")
        return {self.name: None} | hull.columns([vars(compound)])[0]


HULL_HEIGHT = HullHeight(
    "e_above_hull", "eV/atom", "Energy above hull", competing_phases, guess="e_above_hull"
)
