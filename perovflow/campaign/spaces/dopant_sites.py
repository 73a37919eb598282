"""The space of the ways to put one dopant on some sites of a host.

The surrogate sees only the unrelaxed geometry. Each dopant is a group of its own.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.file.dopant_sites import DopantCampaign
from perovflow.campaign.spaces.base import Inputs, Keys, Sample, Space
from perovflow.errors import PerovflowError
from perovflow.properties.base import Counts
from perovflow.records import Calculation, Kind
from perovflow.stores.database import Database
from perovflow.structures.configurations import LISTED_UP_TO, Doped
from perovflow.thermo.dopants import DOPANT_ENERGY, dopant_energy
from perovflow.thermo.heights import Row
from perovflow.thermo.hull import Floats
from perovflow.thermo.sources import ONLINE
from perovflow.workflows.costs import Work
from perovflow.workflows.defects import HostLevel
from perovflow.workflows.dopants import RESTARTS, Doping, dopant_verification
from perovflow.workflows.recipes import NoResult, Recipe, ended, finished
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study

if TYPE_CHECKING:
    from perovflow.learning.dataset import Dataset
    from perovflow.learning.surrogate import Describer

log = logging.getLogger(__name__)

POOL, BEST = 2400, 5
POOL_WORK = 2e8  # operations of the group times dopants, for all of a pool
FEATURE_SCALE = 0.12  # a change in a feature that matters, of its range from 0 to 1


class DopantSpace(Space[Doping]):
    campaign: DopantCampaign
    fewest_in_source = 10

    def __init__(self, campaign: DopantCampaign) -> None:
        self.campaign, self.host, self.groups = campaign, campaign.doped_host, campaign.dopants
        self.ways, self.counts = self.host.configurations, campaign.numbers
        self.study = Study(campaign.engine, campaign.setup)
        self.each = sum(map(self.ways.count, self.counts))
        self.candidates, self.atoms = self.each * len(self.groups), (len(self.host.cell),) * 2
        start = self.host.undoped(self.study).start
        assert start is not None
        self.example, self._barred = start, set[str]()
        self._taken: dict[str, set[int]] = defaultdict(set)
        self._sampled: dict[int, Doped] = {}
        self._hosts: dict[str, Calculation] = {}  # the first is the one that all others began from
        self._checked = False
        for dopant in self.groups * (campaign.competing_phases not in ONLINE):
            campaign.reservoir(dopant, campaign.engine)

    def __str__(self) -> str:
        counts = " to ".join(map(str, sorted({self.counts[0], self.counts[-1]})))
        digits = len(str(self.candidates))
        many = f"{self.candidates:,}" if digits <= 15 else f"over 1e{digits - 1}"
        return (
            f"{many} distinct configurations of {counts} {' or '.join(self.groups)} on "
            f"{len(self.ways.rows)} {self.host.replaced} sites"
        )

    def examples(self, count: int) -> list[Doping]:
        return [Doping(e, tuple(range(self.counts[0]))) for e in islice(cycle(self.groups), count)]

    def compound(self, member: Doping) -> tuple[Counts, int]:
        return self.host.counts(member), self.atoms[0]

    def member(self, row: Row) -> Doping | None:
        found = dict(row.get("configuration") or {})
        ours = found and found["host"] == self.host.name
        return Doping(found["dopant"], tuple(found["sites"])) if ours else None

    def _key(self, doped: Doped) -> int:
        return self.ways.identity(doped) - 2**63

    def key(self, member: Doping) -> int | None:
        offered = member.dopant in self.groups and len(member.sites) in self.counts
        return self._key(self.ways.at(list(member.sites))) if offered else None

    def group(self, member: Doping) -> str:
        return member.dopant

    def take(self, member: Doping) -> None:
        if (key := self.key(member)) is not None:
            self._taken[member.dopant].add(key)

    def bar(self, symbols: set[str]) -> None:
        self._barred |= symbols

    def left(self, group: str) -> int:
        return (self.each - len(self._taken[group])) * (group not in self._barred)

    @cached_property
    def _draws(self) -> list[tuple[int, Doped]]:
        """The same for each dopant: one of each count, then a second of each, and so on."""
        seed, draws = self.campaign.seed, self.campaign.draws
        each = (self.ways.drawn(n, draws, np.random.default_rng([seed, n])) for n in self.counts)
        rounds = chain.from_iterable(zip_longest(*each)) if draws else ()
        return [(self._key(doped), doped) for doped in rounds if doped is not None]

    @cached_property
    def _listed(self) -> dict[int, Doped]:
        return {n: self.ways.listed(n) for n in self.counts if self.ways.count(n) <= LISTED_UP_TO}

    def _pool(self, best: Sequence[Doping], random: np.random.Generator) -> Doped:
        """All of a count that has few; of the others, patterns, draws, and the best's like."""
        ways, parts = self.ways, list(self._listed.values())
        if many := [n for n in self.counts if n not in self._listed]:
            size = int(min(POOL, POOL_WORK / len(ways.group) / np.mean(many)))
            each = size // (3 * len(many)) + 1
            shuffled = random.random((each * len(many), len(ways.rows))).argsort(axis=1)
            parts += [ways.grown(many, each, random), shuffled < np.repeat(many, each)[:, None]]
            near = size // (3 * BEST) + 1
            parts += [ways.near(ways.at(list(m.sites)), near, random) for m in best[:BEST]]
        every = np.concatenate(parts)
        return np.asarray(every[np.isin(every.sum(axis=1), self.counts)])

    def sample(
        self, group: str, best: Sequence[Doping], size: int, random: np.random.Generator
    ) -> Sample:
        """While there are draws to make, the next of them alone."""
        taken = self._taken[group]
        self._sampled = dict(islice((pair for pair in self._draws if pair[0] not in taken), 1))
        weight = float(not self._sampled)
        while not self._sampled:
            named = {self._key(doped): doped for doped in self._pool(best, random)}
            self._sampled = {key: doped for key, doped in named.items() if key not in taken}
        return Sample(np.array(list(self._sampled), dtype=np.int64), weight)

    def members(self, group: str, keys: Keys) -> list[Doping]:
        return [Doping(group, tuple(self.ways.standard(self._sampled[k]))) for k in keys.tolist()]

    def label(self, member: Doping) -> tuple[str, str]:
        return self.host.label(member)

    def inputs(self, members: Sequence[Doping]) -> Inputs:
        return None, self.ways.features(np.array([self.ways.at(list(m.sites)) for m in members]))

    def inputs_at(self, keys: Keys) -> Inputs:
        return None, self.ways.features(np.array([self._sampled[key] for key in keys.tolist()]))

    def source(self, row: Row) -> tuple[str, Mapping[str, float]]:
        return f"{row['setup']} {dict(row['configuration'])['dopant']}", row["properties"]

    def dataset(self, name: str, members: list[Doping], heading: str, values: Floats) -> "Dataset":
        from perovflow.learning.dataset import Dataset

        return Dataset.of(name, None, heading, values, self.inputs(members)[1])

    def describer(self, sources: list["Dataset"]) -> "Describer":
        from perovflow.learning.surrogate import Describer

        count = self.inputs(self.examples(1))[1].shape[1]
        return Describer.of_features(np.zeros(count), np.full(count, FEATURE_SCALE), sources)

    @property
    def _level(self) -> HostLevel | None:
        hosts = [c for c in self._hosts.values() if c.e_form is not None]
        return HostLevel.of(hosts) if hosts else None

    def calculation(self, member: Doping, study: Study, kind: Kind) -> Calculation:
        assert self._level is not None
        return self.host.doped(study, self._level.host, member, kind)

    def begin(self, runner: Runner) -> None:
        def begun(result: list[Calculation] | NoResult) -> None:
            cause = result if isinstance(result, NoResult) else result[0].cause
            if cause:
                raise PerovflowError(
                    f"The undoped host has no result: {cause}. "
                    "Mend that, then use `retry` and `run`."
                )

        stored = runner.database.find("created", setup=self.study.setup, kind="host")
        self._checked = len(stored) > 1
        runner.follow(self.study, finished(self.host.undoped(self.study)), begun)
        runner.follow(self.study, ended(*(self.study.renewed(c) for c in stored if not c.ended)))
        runner.listener(stored)

    @property
    def ready(self) -> bool:
        return self._level is not None

    def settled(self, ended: list[Calculation], runner: Runner) -> list[Calculation]:
        """Saves their dopants' energies; and everyone's, if the host has moved."""
        ours = [c for c in ended if c.setup == self.study.setup]
        results, before = [c for c in ours if c.kind == "candidate"], self._level
        if hosts := {c.id: c for c in ours if c.kind == "host"}:
            self._hosts |= hosts
            results = runner.database.find(setup=self.study.setup, kind="candidate", state="done")
        if not (level := self._level):
            return ended
        if before and level.is_lowered and level.host.id != before.host.id:
            log.info(
                "The dopants led the host %.2f eV down; all are measured from there.", level.gain
            )
        measured = [self._measured(c, level.host) for c in results if c.e_form is not None]
        changed = {c.id: c for c in measured if c not in results}
        runner.database.save(list(changed.values()))
        if measured and not self._checked:  # early, so that later cells begin from a lower host
            self._checked = True
            self.close(measured[:1], runner)
        return list(({c.id: c for c in ended} | changed).values())

    def _measured(self, result: Calculation, host: Calculation) -> Calculation:
        assert result.configuration is not None
        reservoir = self.campaign.reservoir(result.configuration.dopant, self.study.engine)
        return result.updated(
            properties=result.properties | {DOPANT_ENERGY: dopant_energy(result, host, reservoir)},
            measured_from=reservoir.statement,
            parent=host.id,
        )

    def close(self, best: list[Calculation], runner: Runner) -> None:
        runner.follow(self.study, ended(*(self.host.undone(self.study, c) for c in best)))

    def fixed_work(self, study: Study) -> list[Work]:
        return [Work(study.engine, "host", self.atoms[0], 2 + len(self.groups))]

    def verification(
        self, candidates: list[Calculation], study: Study, database: Database
    ) -> list[Recipe[Any]]:
        return [
            dopant_verification(
                self.host, c, study, self.campaign.reservoir(found.dopant, study.engine)
            )
            for c in candidates
            if (found := c.configuration)
        ]

    def verification_work(self, members: list[Doping], study: Study) -> list[Work]:
        each = RESTARTS + 1 + 2 * (study.engine.origin == "dft") + (study.setup != self.study.setup)
        return [Work(study.engine, "verification", self.atoms[0], each * len(members))]
