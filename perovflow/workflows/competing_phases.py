"""Gathers competing phases, from whichever source is named. Every hull gets them here."""

import json
import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perovflow.chemistry.ytterbium import ESTIMATED
from perovflow.engines.base import Engine
from perovflow.engines.potential import Potential
from perovflow.errors import InputError, SchemeError
from perovflow.files import cache_folder, write_whole
from perovflow.records import PhaseSet, digest
from perovflow.thermo.heights import ResultHull
from perovflow.thermo.phases import (
    OFFLINE_CATIONS,
    Phase,
    System,
    hull_of,
    shipped_phases,
    subsystems,
)
from perovflow.thermo.sources import OFFLINE, ONLINE, phase_source
from perovflow.thermo.stability import Conditions

if TYPE_CHECKING:
    from perovflow.thermo.competitors import Competitors

log = logging.getLogger(__name__)

OFFLINE_NAME = "common oxide structure types"


def offline_phases(
    systems: Iterable[Iterable[str]], compute: bool = True
) -> dict[System, list[Phase]]:
    """Of each cation and pair within these sets. What is not shipped is computed, and cached."""
    from perovflow.structures.prototypes import prototypes

    cations = (set(system) & OFFLINE_CATIONS for system in systems)
    wanted = sorted(subsystems(cations, 2), key=lambda system: (len(system), system))
    made_by = digest([Potential().scheme.id, list(prototypes()), ESTIMATED])
    folder = cache_folder() / f"phases-{made_by}"
    found = {system: shipped_phases()[system] for system in wanted if system in shipped_phases()}
    for system in (system for system in wanted if compute and system not in found):
        file = folder / f"{'-'.join(system)}.json"
        try:
            found[system] = [Phase(*row) for row in json.loads(file.read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):  # a damaged one is as good as none
            from perovflow.engines.phases import low_phases

            names = " and ".join(system)
            log.info("Computing the competing oxides of %s with the potential, once.", names)
            folder.mkdir(parents=True, exist_ok=True)
            simpler = [phase for symbol in system for phase in found.get((symbol,), [])]
            found[system] = low_phases(system, simpler)
            write_whole(file, json.dumps(found[system]))
    return found


def competitors(source: Any, systems: Iterable[Iterable[str]]) -> "Competitors":
    """The phases of these chemical systems. `source` is `offline`, an online source's name, a
    table, or a file or list of pymatgen entries."""
    from perovflow.thermo.competitors import Competitors, read_competitors
    from perovflow.thermo.labels import MP_2020
    from perovflow.thermo.online import materials_project

    source = phase_source(source) if isinstance(source, str | PathLike) else source
    if not isinstance(source, str):
        return read_competitors(source)
    if source != OFFLINE:
        return materials_project(systems, source == ONLINE[0]).without_divalent_ytterbium()
    phases = [phase for listed in offline_phases(systems).values() for phase in listed]
    name = f"{OFFLINE_NAME}, by {Potential().label} (incomplete)"
    return Competitors(hull_of(phases), name, False, MP_2020, offline=True)


class PhaseSource:
    """The competing phases for one engine's results, which grow as more systems are asked for."""

    def __init__(self, source: str | Path, engine: Engine, elements: set[str]) -> None:
        """`elements` are those that compounds may have. Raises all that needs no network."""
        self.source, self.engine, self.elements = source, engine, elements
        self.offline, self.systems = source == OFFLINE, set[frozenset[str]]()
        if not self.offline and engine.scale == "own":
            raise SchemeError(
                f"competing_phases: {engine.label} with these settings has a scale of its own, so "
                "it must compute them itself. Leave the key out."
            )
        self._file = self._checked(source) if isinstance(source, Path) else None
        self._listed = offline_phases([elements], compute=False) if self.offline else {}

    def _checked(self, file: Path) -> "Competitors":
        from perovflow.thermo.scales import off_2020

        found = competitors(file, ()).without_divalent_ytterbium()
        if not (cations := (self.elements - {"O"}) & found.phases.mixtures.symbols):
            raise SchemeError(
                f"{file} has no entry with any of {', '.join(sorted(self.elements - {'O'}))}."
            )
        if cause := off_2020(found, cations):
            raise InputError(f"{file} is on another scale than {self.engine.label}: {cause}.")
        return found

    @property
    def by_engine(self) -> bool:
        """Whether the engine must compute the phases, of which the potential says which matter."""
        return self.offline and self.engine.scale_key != Potential().scale_key

    def cover(self, systems: Iterable[Iterable[str]]) -> bool:
        """Sees that these chemical systems are looked up. Returns whether that adds phases."""
        before = len(self._listed) if self.offline else len(self.systems)
        self.systems |= (new := set(map(frozenset, systems)) - self.systems)
        if self.offline:
            self._listed |= offline_phases(new) if new else {}
            return len(self._listed) > before
        return len(self.systems) > before and not self._file

    def hull(self, conditions: Conditions, phase_set: PhaseSet | None = None) -> ResultHull:
        """Of the phases so far, unless others are given."""
        engine = self.engine
        return ResultHull(phase_set or self.phase_set(), engine.scale_key, engine.label, conditions)

    def phase_set(self) -> PhaseSet:
        if self.offline:
            return PhaseSet(
                source=OFFLINE_NAME,
                phases=[tuple(p) for system in sorted(self._listed) for p in self._listed[system]],
                searched=["-".join([*system, "O"]) for system in self._listed],
                potential=Potential().scale_key,
            )
        found = self._file or competitors(self.source, self.systems)
        near = found.phases.within(self.elements.union(*self.systems))
        highest_first = sorted(zip(near.energies.tolist(), near.names, strict=True), reverse=True)
        lowest = {formula: e_form for e_form, formula in highest_first}
        return PhaseSet(
            source=found.name,
            phases=[(formula, "", "", e_form) for formula, e_form in lowest.items()],
            complete=found.complete,
            searched=None if self._file else sorted("-".join(sorted(s)) for s in self.systems),
        )
