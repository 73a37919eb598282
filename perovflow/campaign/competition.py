"""Gathers the phases that a campaign's candidates compete with."""

import json
import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.schema import Campaign
from perovflow.campaign.stability import scheme_key
from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.ytterbium import ESTIMATED
from perovflow.engines.base import Engine
from perovflow.engines.potential import Potential
from perovflow.errors import InputError, SchemeError
from perovflow.files import write_whole
from perovflow.records import Findings, digest
from perovflow.thermo.hull import Floats, Hull, Mixtures
from perovflow.thermo.phases import OFFLINE_CATIONS, Phase, System, hull_of, shipped_phases
from perovflow.thermo.sources import OFFLINE, ONLINE
from perovflow.thermo.stability import Landscape

if TYPE_CHECKING:
    from perovflow.thermo.competitors import Competitors

log = logging.getLogger(__name__)

PHASE_FIELDS = ("phases", "scheme", "oxygen_potential", "phase_set", "complete", "by_engine")
OFFLINE_NAME = "common oxide structure types, by {} (incomplete)"
# eV/atom. The potential's binary oxides are typically within half this of the 2020 scale.
SAME_SCALE = 0.015
OTHER_SCALE = 0.04  # eV/atom of one compound, which no error of the potential explains


def _require_offline(symbols: set[str]) -> None:
    if foreign := sorted(symbols - {"O"} - OFFLINE_CATIONS):
        raise SchemeError(
            f"There are no offline competing phases with {', '.join(foreign)}. "
            "Name a table of them, or materials_project."
        )


def offline_phases(
    systems: Iterable[Iterable[str]], compute: bool = True
) -> dict[System, list[Phase]]:
    """Of each cation and pair within these sets. What is not shipped is computed, and cached."""
    from perovflow.structures.prototypes import prototypes
    from perovflow.thermo.competitors import subsystems
    from perovflow.thermo.online import cache_folder

    wanted = sorted(
        subsystems((set(system) - {"O"} for system in systems), 2), key=lambda s: (len(s), s)
    )
    if compute:
        _require_offline({symbol for system in wanted for symbol in system})
    folder = (
        cache_folder() / f"phases-{digest([Potential().scheme.id, list(prototypes()), ESTIMATED])}"
    )
    found = {system: shipped_phases()[system] for system in wanted if system in shipped_phases()}
    for system in (system for system in wanted if compute and system not in found):
        file = folder / f"{'-'.join(system)}.json"
        try:
            found[system] = [Phase(*row) for row in json.loads(file.read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):  # a damaged one is as good as none
            from perovflow.engines.phases import low_phases

            log.info(
                "Computing the competing oxides of %s with the potential, once.",
                " and ".join(system),
            )
            folder.mkdir(parents=True, exist_ok=True)
            simpler = [phase for symbol in system for phase in found.get((symbol,), [])]
            found[system] = low_phases(system, simpler)
            write_whole(file, json.dumps(found[system]))
    return found


def _beside_2020(competitors: "Competitors") -> tuple[Hull, Floats]:
    """The stable binary oxides on the MP2020 scale that it has too, and its offset in each."""
    symbols = competitors.phases.mixtures.symbols
    ours = hull_of(
        p
        for (symbol, *more), listed in shipped_phases().items()
        if not more and symbol in symbols
        for p in listed
    )
    ours, theirs = ours.only(ours.stable()), Landscape.of(competitors.phases)
    twins = theirs.twins(ours.mixtures, ~theirs.perovskites)
    return ours.only(twins >= 0), (theirs.phases.energies[twins] - ours.energies)[twins >= 0]


def offset_from_2020(competitors: "Competitors") -> float:
    """Of a typical binary oxide, in eV/atom."""
    differences = _beside_2020(competitors)[1]
    return float(np.median(differences)) if len(differences) > 2 else 0.0


def offsets_from_2020(competitors: "Competitors", mixtures: Mixtures) -> Floats:
    """Of the binary oxides that each composition is made of. Corrections differ by element."""
    ours, differences = _beside_2020(competitors)
    lowest = ours.lowest(mixtures)
    return (np.append(differences, 0)[lowest.phases.clip(-1)] * lowest.shares).sum(axis=1)


def checked_file(file: Path, symbols: set[str], engine: str) -> "Competitors":
    """Competing phases with all these elements, on the MP2020 scale."""
    from perovflow.thermo.competitors import read_competitors
    from perovflow.thermo.labels import MP_2020, conflict

    found = read_competitors(file)
    found.require(dict.fromkeys(symbols, "the campaign"))
    cause = conflict(MP_2020, found.labels)
    if not (cause or "corrections" in found.labels):
        cations = sorted(symbols - {"O"})
        # One cation fills at most a site, and its oxide is then half of the perovskite.
        own = offsets_from_2020(found, Mixtures.of([{e: 2, "O": 3} for e in cations])) / 2
        if abs(offset := offset_from_2020(found)) > SAME_SCALE:
            cause = f"its binary oxides lie {offset:+.3f} eV/atom"
        elif abs(own[k := abs(own).argmax()]) > OTHER_SCALE:
            cause = f"its oxides of {cations[k]} lie {2 * own[k]:+.3f} eV/atom"
        cause += " from those with the 2020 corrections" * bool(cause)
    if cause:
        raise InputError(f"{file} is on another scale than {engine}: {cause}.")
    return found


class Competition:
    """For one engine's results. Only the built-in potential's own meet the shipped phases as they
    are: for any other engine those only say which phases it must compute."""

    def __init__(self, campaign: Campaign, engine: Engine) -> None:
        self.campaign, self.engine = campaign, engine
        self._others: set[frozenset[str]] = set()  # of results that the space no longer holds
        self.offline = campaign.competing_phases == OFFLINE
        self.by_engine = self.offline and engine.scheme != Potential().scheme
        if not self.offline and engine.scale == "own":
            raise SchemeError(
                f"competing_phases: {engine.label} with these settings has a scale of its own, so "
                "it must compute them itself. Leave the key out."
            )

    @cached_property
    def _systems(self) -> dict[System, list[Phase]]:
        return offline_phases([self.campaign.elements], compute=False) if self.offline else {}

    @cached_property
    def _file(self) -> "Competitors":
        return checked_file(
            Path(self.campaign.competing_phases), self.campaign.elements, self.engine.label
        )

    def _given(self) -> "Competitors":
        from perovflow.thermo.online import materials_project

        if isinstance(choice := self.campaign.competing_phases, Path):
            return self._file
        systems = self.campaign.space.systems(self.campaign.elements) | self._others
        return materials_project(systems, with_key=choice == ONLINE[0])

    def check(self) -> None:
        """Raises whatever can be known without the network."""
        if isinstance(self.campaign.competing_phases, Path):
            _ = self._file
        elif self.offline and (
            self.campaign.verify.top or "e_above_hull" in self.campaign.goal.quantities
        ):
            _require_offline(self.campaign.elements)

    def cover(self, perovskites: Iterable[Perovskite]) -> bool:
        """Sees that these compounds' systems have been searched. Returns whether any was new."""
        before = len(self._systems) + len(self._others)
        if self.offline:
            self._systems.update(offline_phases(p.elements for p in perovskites))
        else:
            space = self.campaign.space
            self._others |= {
                frozenset(p.elements)
                for p in perovskites
                if space.number(p) is None or p.elements - self.campaign.elements
            }
        return len(self._systems) + len(self._others) > before

    def findings(self) -> dict[str, Any]:
        """The fields of `Findings` that describe the phases."""
        if self.offline:
            phases = [tuple(p) for system in sorted(self._systems) for p in self._systems[system]]
            name, complete = OFFLINE_NAME.format(self.engine.label), False
        else:
            given = self._given()
            near = given.phases.within(self.campaign.elements.union(*self._others))
            lowest = dict(
                sorted(
                    zip(near.names, near.energies.tolist(), strict=True), key=lambda pair: -pair[1]
                )
            )
            phases = [(formula, "", "", e_form) for formula, e_form in lowest.items()]
            name, complete = given.name, given.complete
        return {
            "phases": phases,
            "scheme": scheme_key(self.engine.scheme.id, self.engine.scale),
            "oxygen_potential": self.campaign.conditions.potential,
            "phase_set": name,
            "complete": complete,
            "by_engine": self.by_engine,
        }

    def as_findings(self) -> Findings:
        return Findings(key="", **self.findings())
