"""The space of a family's compositions, with the hull that they compete on."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.file.schema import Campaign
from perovflow.campaign.spaces.base import Inputs, Keys, Sample, Space
from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.notation import element_counts
from perovflow.errors import InputError
from perovflow.properties.base import Counts
from perovflow.properties.hull_height import HULL_HEIGHT, competing_phases
from perovflow.properties.registry import first_guess
from perovflow.records import Calculation, Kind, PhaseSet, scale_key
from perovflow.stores.database import Database
from perovflow.structures.cell import Orderings
from perovflow.structures.families import PEROVSKITES
from perovflow.thermo import heights
from perovflow.thermo.heights import ResultHull, Row
from perovflow.thermo.hull import Floats
from perovflow.thermo.references import shipped_energy
from perovflow.workflows.competing_phases import PhaseSource
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import Recipe
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study
from perovflow.workflows.verification import verification, verification_work

if TYPE_CHECKING:
    from perovflow.learning.dataset import Dataset
    from perovflow.learning.surrogate import Describer

log = logging.getLogger(__name__)

RELATIVES = 100  # of each of the best results, for each site
RENEWED_AFTER = 500  # picks


def _rough_formation(composition: Perovskite, energy_per_atom: float) -> float:
    """What the wrong references add is linear in the shares, and so is easily learnt."""
    counts = composition.counts
    elements = sum(count * (shipped_energy(e, "mp") or 0) for e, count in counts.items())
    return energy_per_atom - elements / sum(counts.values())


class CompositionSpace(Space[Perovskite]):
    campaign: Campaign
    also_learnt, shortlists = ("e_form",), True

    def __init__(self, campaign: Campaign) -> None:
        """Raises InputError if the campaign's compositions cannot be built or compared."""
        self.campaign, self.listed, engine = campaign, campaign.space, campaign.engine
        self.study = Study(engine, campaign.setup, dict(campaign))
        self.phases, *_ = (self._phase_source(Study(each)) for each in campaign.engines)
        self.screened = campaign.screened()
        self.candidates = self._left = int(self.screened.passed.sum())
        self._free, self._taken = self.screened.passed.copy(), 0
        self._drawn: tuple[object, Keys] = None, np.zeros(0, dtype=np.int64)
        self._database: Database | None = None
        self._rows: dict[str, Row] = {}
        self.has_prior = campaign.picks.starter and engine.scale != "own"
        self.aims_at_hull = HULL_HEIGHT.name in campaign.goal.quantities
        # An SQS takes seconds, and fits wherever any ordering does.
        quick = {"ordering": Orderings()} if campaign.cell.ordering.A == "sqs" else {}
        cell, examples = campaign.cell.model_copy(update=quick), self.listed.cell_examples()
        sizes = [PEROVSKITES.sites_in_cell(p, cell, campaign.host_cell) for p in examples]
        self.atoms = min(sizes), max(sizes)
        self.example, *_ = [
            engine.admit(PEROVSKITES.built(each, cell, campaign.host_cell)) for each in examples
        ]

    def _phase_source(self, study: Study) -> PhaseSource:
        return PhaseSource(self.campaign.competing_phases, study.engine, self.campaign.elements)

    def _hull(self, phases: PhaseSource) -> ResultHull:
        hull = phases.hull(self.campaign.conditions)
        hull.learn(self._rows.values())
        return hull

    def __str__(self) -> str:
        rejected = [f"{n:,} fail {name}" for name, n in self.screened.rejected.items() if n]
        text = f"{self.listed.size:,} compositions, {self.candidates:,} pass the screens"
        return text + (f" ({', '.join(rejected)})" if rejected else "")

    def check(self) -> None:
        _ = self.campaign.picks.sources and self.tables

    @property
    def remarks(self) -> dict[str, str]:
        said = str(self.campaign.competing_phases)
        if self.phases.by_engine:
            said = "the engine computes the competing phases that the potential finds to matter"
        elif self.phases.offline:
            said = "common oxide structure types, so the true heights may be greater"
        return {"Hull": said * (self.aims_at_hull or not self.phases.by_engine)}

    def examples(self, count: int) -> list[Perovskite]:
        keys = np.random.default_rng(0).choice(self.candidates, count, replace=False)
        return self.members("", np.flatnonzero(self.screened.passed)[keys])

    def compound(self, member: Perovskite) -> tuple[Counts, int]:
        cell, host = self.campaign.cell, self.campaign.host_cell
        return member.counts, PEROVSKITES.sites_in_cell(member, cell, host)

    def member(self, row: Row) -> Perovskite | None:
        return Perovskite.stored(row["sites"]) if row["sites"] else None

    def key(self, member: Perovskite) -> int | None:
        number = self.listed.number(member)
        return number if number is not None and self.screened.passed[number] else None

    def take(self, member: Perovskite) -> None:
        self._taken += 1
        if (number := self.key(member)) is not None and self._free[number]:
            self._free[number], self._left = False, self._left - 1

    def bar(self, symbols: set[str]) -> None:
        self._free &= ~self.listed.containing(symbols)
        self._left = int(self._free.sum())

    def left(self, group: str) -> int:
        return self._left

    def _drawn_keys(self, size: int) -> Keys:
        """They are drawn anew each time the picks have grown by a fifth, or by `RENEWED_AFTER`."""
        stage = int(math.log(1 + self._taken / 20, 1.2)), self._taken // RENEWED_AFTER
        if self._drawn[0] != (stage, size):
            random, passed = (
                np.random.default_rng([self.campaign.seed, *stage]),
                self.screened.passed,
            )
            if self.candidates < 20 * size or self.candidates < self.listed.size / 50:
                drawn = random.choice(np.flatnonzero(passed), size, replace=False)
            else:
                drawn = random.integers(len(passed), size=size * len(passed) // self.candidates)
            self._drawn = (stage, size), np.unique(drawn)
        left = self._drawn[1][self._free[self._drawn[1]]]
        return left if len(left) > size / 10 else np.flatnonzero(self._free)[:size]

    def sample(
        self, group: str, best: Sequence[Perovskite], size: int, random: np.random.Generator
    ) -> Sample:
        """A large space also offers the compositions that share a site with the best."""
        if self._left <= size:
            return Sample(np.flatnonzero(self._free), 1)
        keys, numbers = self._drawn_keys(size), (self.listed.number(p) for p in best)
        near = [
            self.listed.relatives(n, RELATIVES, np.random.default_rng(n))
            for n in numbers
            if n is not None
        ]
        more = np.concatenate([keys[:0], *near])
        return Sample(keys, self._left / len(keys), more[self._free[more]])

    def untried(self, keys: list[int]) -> Keys:
        return np.array([key for key in keys if self._free[key]], dtype=np.int64)

    def members(self, group: str, keys: Keys) -> list[Perovskite]:
        return self.listed.perovskites(keys)

    def label(self, member: Perovskite) -> tuple[str, str]:
        return member.formula, ""

    def inputs(self, members: Sequence[Perovskite]) -> Inputs:
        return Compositions.of(members), np.zeros((len(members), 0))

    def inputs_at(self, keys: Keys) -> Inputs:
        return self.listed.compositions(keys), np.zeros((len(keys), 0))

    def source(self, row: Row) -> tuple[str, Mapping[str, float]]:
        name, e_form = scale_key(row["scheme_id"], row["scale"]), row["e_form"]
        if e_form is None:
            e_form = _rough_formation(Perovskite.stored(row["sites"]), row["energy"] / row["atoms"])
            name += " raw"
        return name, row["properties"] | {"e_form": e_form}

    def dataset(
        self, name: str, members: list[Perovskite], heading: str, values: Floats
    ) -> "Dataset":
        from perovflow.learning.dataset import Dataset

        return Dataset.of(name, members, heading, values).merged()

    @cached_property
    def tables(self) -> list["Dataset"]:
        """The user's sources. Each is read for the costliest property, or else for e_form."""
        from perovflow.learning.dataset import source_dataset

        costly = [p.name for p in self.campaign.properties if p.recipe and p is not HULL_HEIGHT]
        return [
            source_dataset(file, [*costly, "e_form"][0]) for file in self.campaign.picks.sources
        ]

    def describer(self, sources: list["Dataset"]) -> "Describer":
        from perovflow.learning.surrogate import Describer

        return Describer.of_compounds(
            sources + self.tables, self.campaign.picks.starter, first_guess
        )

    def calculation(self, member: Perovskite, study: Study, kind: Kind) -> Calculation:
        if kind == "candidate":
            self._cover([member.elements])
        return study.of_formula(kind, member, self.campaign.cell, self.campaign.host_cell)

    def _cover(self, systems: Iterable[Iterable[str]], afresh: bool = False) -> None:
        """With another engine the hull costs calculations, so it grows only if it is aimed at."""
        if not (self.aims_at_hull or not self.phases.by_engine) and not afresh:
            return
        if self.phases.cover(systems) or afresh:
            self.hull = self.study.options["hull"] = self._hull(self.phases)
            if self._database:
                self._database.note(phase_set=self.hull.phase_set)

    def learn(self, rows: Sequence[Row], database: Database | None = None) -> None:
        self._database = database or self._database
        self._rows |= {row["id"]: {name: row[name] for name in heights.FIELDS} for row in rows}
        ours = (
            r for r in rows if scale_key(r["scheme_id"], r["scale"]) == self.study.engine.scale_key
        )
        systems = [Perovskite.stored(row["sites"]).elements for row in ours if row["sites"]]
        if self.hull:
            self.hull.learn(rows)
            self._cover(systems)
            return
        if self.phases.by_engine and not self.aims_at_hull:
            systems = []
        verified = self._database.findings().verifications if self._database else []
        systems += [set(element_counts(each.formula)) for each in verified]
        if not self.phases.offline:
            systems += map(set, self.listed.systems(self.campaign.elements))
        self._cover(systems, afresh=True)
        self._bar_lacking()

    def _bar_lacking(self) -> None:
        assert self.hull is not None
        if self.aims_at_hull and (lacking := self.hull.lacking(self.campaign.elements)):
            said = f"There is no phase with {', '.join(sorted(lacking))} in {self.hull.name}"
            if self.listed.containing(lacking)[self.screened.passed].all():
                raise InputError(f"{said}, so no candidate can have a height. Name other phases.")
            log.warning("%s, so its compounds can have no height, and are not picked.", said)
            self.bar(lacking)

    def settled(self, ended: list[Calculation], runner: Runner) -> list[Calculation]:
        self.learn([vars(c) for c in ended])
        return ended

    def _with_hull(self, study: Study, systems: Iterable[Iterable[str]]) -> Study:
        """The study with a hull of its own engine, over all the phases known so far."""
        phases = self._phase_source(study)
        self.phases.cover(systems)
        phases.cover(self.phases.systems)
        study.options["hull"] = self._hull(phases)
        return study

    def verification(
        self, candidates: list[Calculation], study: Study, database: Database
    ) -> list[Recipe[Any]]:
        self.learn(database.rows(heights.FIELDS), database)
        study = self._with_hull(study, [c.geometry.counts for c in candidates])
        database.note(phase_set=study.options["hull"].phase_set)
        return [recipe(c, study) for c in candidates for recipe in (verification, competing_phases)]

    def verification_work(self, members: list[Perovskite], study: Study) -> list[Work]:
        compounds = [self.compound(member) for member in members]
        works = HULL_HEIGHT.work(compounds, self.for_estimates(study))
        for member, (_, atoms) in zip(members, compounds, strict=True):
            works += verification_work(member, atoms, study)
        return works

    def for_estimates(self, study: Study) -> Study:
        """With a hull of the phases that are at hand, for which nothing is computed or fetched."""
        phases = self._phase_source(study)
        hull = phases.hull(
            self.campaign.conditions, None if phases.by_engine else PhaseSet(source="")
        )
        return Study(study.engine, study.setup, self.study.options | {"hull": hull})
