"""The heights of computed compounds, above competing phases and each other.

They are worked out whenever they are asked for, since any new result can lower the hull.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.notation import element_counts
from perovflow.records import FAILURES, PhaseSet, scale_key
from perovflow.thermo.hull import Floats, Hull, Lowest, Mixtures
from perovflow.thermo.phases import Phase, hull_of
from perovflow.thermo.stability import Conditions, Floor, Landscape

Row = Mapping[str, Any]

# The fields of a stored calculation that `ResultHull.learn` reads.
FIELDS = ["id", "kind", "state", "formula", "sites", "scheme_id", "scale", "e_form", "variant"]
# A verified candidate has been searched harder than its rivals, so it does not enter their hull.
KINDS = ("candidate", "relaxation", "imported", "phase")


def counts_of(row: Row) -> dict[str, float]:
    sites = row["sites"]
    return Perovskite.stored(sites).counts if sites else element_counts(row["formula"])


def _used(lowest: Lowest) -> list[set[int]]:
    """For each composition, the phases that its lowest mixture is made of."""
    present = np.where(lowest.shares > 1e-7, lowest.phases, -1).tolist()
    return [{phase for phase in row if phase >= 0} for row in present]


@dataclass(frozen=True)
class Heights:
    """For each compound, a height or else NaN with its cause."""

    values: Floats
    causes: list[str]
    floor: Floor


class ResultHull:
    """For the results of one engine, whose `scale_key` is `scheme`."""

    def __init__(
        self,
        phase_set: PhaseSet,
        scheme: str,
        engine: str,
        conditions: Conditions,
        kinds: tuple[str, ...] = KINDS,
    ) -> None:
        self.phase_set, self.scheme, self.conditions = phase_set, scheme, conditions
        self.kinds, self.phases = kinds, [Phase(*row) for row in phase_set.phases]
        # Only the potential's own results meet the offline phases as they are.
        self.by_engine = phase_set.potential not in ("", scheme)
        self.name = phase_set.name(engine)
        self.results: dict[str, tuple[str, dict[str, float], float, bool]] = {}
        self.computed: set[tuple[str, str]] = set()  # formula and structure type
        self._failed: set[tuple[str, str]] = set()
        self._unmerged: list[str] = []
        self._pruned: Landscape | None = None

    def meets(self, row: Row) -> bool:
        """Whether this calculation has a formation energy on the hull's scale."""
        return row["e_form"] is not None and self._same_scale(row)

    def _same_scale(self, row: Row) -> bool:
        return scale_key(row["scheme_id"], row["scale"]) == self.scheme

    def learn(self, rows: Iterable[Row]) -> None:
        for row in (row for row in rows if row["kind"] in self.kinds and self._same_scale(row)):
            phase = (row["formula"], row["variant"]) if row["kind"] == "phase" else None
            if row["e_form"] is None:
                self._failed |= {phase} if phase and row["state"] in FAILURES else set()
                continue
            if row["id"] in self.results:  # a lower reference has moved it
                self._pruned = None
            is_perovskite = bool(row["sites"]) and not phase
            self.results[row["id"]] = row["formula"], counts_of(row), row["e_form"], is_perovskite
            self._unmerged.append(row["id"])
            self.computed |= {phase} if phase else set()

    @cached_property
    def guide(self) -> Landscape:
        """The competing phases alone."""
        return Landscape.of(hull_of(self.phases), self.conditions.potential)

    @cached_property
    def _guide_phases(self) -> list[Phase]:
        known = {(phase.formula, phase.e_form): phase for phase in self.phases}
        hull = self.guide.phases
        return [known[pair] for pair in zip(hull.names, hull.energies.tolist(), strict=True)]

    def _with(self, landscape: Landscape | None, ids: Iterable[str]) -> Landscape:
        if landscape is None:
            empty = Landscape.of(Hull.of([]), self.conditions.potential)
            landscape = empty if self.by_engine else self.guide
        rows = [self.results[each] for each in ids]
        return landscape.plus(
            Hull.of([row[:3] for row in rows]), np.array([row[3] for row in rows], dtype=bool)
        )

    @property
    def pruned(self) -> Landscape:
        """Enough for compositions that have no result yet, and quick however many do."""
        if self._pruned is None or self._unmerged:
            new = self._unmerged if self._pruned else self.results
            self._pruned, self._unmerged = self._with(self._pruned, new).pruned(), []
        return self._pruned

    def rivals(self, compounds: Sequence[Mapping[str, float]]) -> list[list[Phase]]:
        """For each, what the engine must compute: the potential's products, and the next best."""
        if not (self.by_engine and compounds):
            return [[] for _ in compounds]
        lowest = self.guide.floor(mixtures := Mixtures.of(compounds)).lowest
        found = _used(lowest)
        for banned in np.where(lowest.shares > 1e-7, lowest.phases, -1).T:
            others = _used(self.guide.floor(mixtures, banned.clip(-1)).lowest)
            found = [rows | more for rows, more in zip(found, others, strict=True)]
        return [[self._guide_phases[row] for row in sorted(rows)] for rows in found]

    @cached_property
    def _searched(self) -> set[frozenset[str]]:
        return {frozenset(name.split("-")) for name in self.phase_set.searched or ()}

    @cached_property
    def _symbols(self) -> set[str]:
        return self.guide.phases.mixtures.symbols | {"O"}

    def lacking(self, symbols: Iterable[str]) -> set[str]:
        """Those of these elements that the competing phases do not have."""
        return set(symbols) - self._symbols

    def _gap(self, system: frozenset[str]) -> str:
        """What keeps the hull of this chemical system from being known, if anything does."""
        if lacking := self.lacking(system):
            return f"there is no phase with {', '.join(sorted(lacking))} in {self.name}"
        if self.phase_set.potential and "O" not in system:
            return "the offline phases are oxides, and it is none"
        parts = [system]
        if self.phase_set.potential:  # whose oxides have one or two cations
            parts = [frozenset([*pair, "O"]) for pair in combinations(system - {"O"}, 2)]
        unsearched = (
            part not in self._searched and not any(part <= each for each in self._searched)
            for part in parts
        )
        if self.phase_set.searched is not None and any(unsearched):
            return "its competing phases have not been looked up; `run` does that"
        for formula, kind in sorted(self._failed - self.computed) if self.by_engine else ():
            if system >= set(element_counts(formula)):
                return f"the competing phase {formula} ({kind}) has failed; `retry` tries it again"
        return ""

    def heights(
        self, compounds: Sequence[Mapping[str, float]], e_form: Floats, exact: bool = True
    ) -> Heights:
        """Not `exact`, a compound on the hull may come out too far below it."""
        landscape = self._with(None, self.results) if exact else self.pruned
        floor = landscape.floor_apart(Mixtures.of(compounds))
        systems = list(map(frozenset, compounds))
        gaps = {system: self._gap(system) for system in set(systems)}
        causes = [gaps[system] for system in systems]
        for k, phases in enumerate(self.rivals(compounds)):
            if missing := [phase.formula for phase in phases if phase[:2] not in self.computed]:
                causes[k] = causes[k] or f"the competing phase {missing[0]} has no result yet"
        values = np.where([bool(cause) for cause in causes], np.nan, floor.heights(e_form))
        return Heights(values, causes, floor)

    def columns(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """What a table says of each calculation's height. `why` is the cause if there is none."""
        compounds = [bool(row["sites"]) or row["kind"] in ("phase", "relaxation") for row in rows]
        places = [k for k, row in enumerate(rows) if compounds[k] and self.meets(row)]
        columns: list[dict[str, Any]] = [{} for _ in rows]
        if places:
            e_form = np.array([rows[k]["e_form"] for k in places])
            found = self.heights([counts_of(rows[k]) for k in places], e_form)
            each = found.values.round(9).tolist(), found.floor.products(), found.causes
            common = {"e_above_hull_unit": self.conditions.unit, "references": self.name}
            for k, height, products, cause in zip(places, *each, strict=True):
                known = {"e_above_hull": height, "decomposes_to": products} | common
                columns[k] = {"why": f"no height: {cause}"} if cause else known
        return columns
