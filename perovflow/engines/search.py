"""Looks for a composition's lowest ordering and tilts, with a potential.

Every trial gets a few force calls, and only those near the lowest get more.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from ase import Atoms

from perovflow.engines.optimizer import relax
from perovflow.engines.phonons import softest_mode
from perovflow.records import Geometry, Search, Start, Variant, Vector
from perovflow.structures.build import named_orderings, seeded, tilted
from perovflow.structures.enumeration import Arrangements, Kinds
from perovflow.structures.expansion import Ensemble, Expansion
from perovflow.structures.framework import Framework, size_and_t
from perovflow.structures.glazer import USUAL
from perovflow.structures.hosts import Host
from perovflow.structures.ordering import VACANCY
from perovflow.structures.polymorphs import polymorphs
from perovflow.structures.tilts import axes, fitting, rattle, rotate
from perovflow.structures.topology import Octahedra

# Each with the tolerance factor above which it is worth trying.
SYSTEMS = {"a-a-c+": 0, "a-a-a-": 0.93, "a0a0c-": 0.96, "a-a-c0": 0.95, "a+a+a+": 0, "a+a+c-": 0}
POLAR_001_FROM = 0.98
POLAR_SHIFT, POLAR_STRAIN = 0.25, 0.04  # Å, of the oxygens; and along that axis
# So many more force calls for at most so many trials, within so many eV/atom of the lowest.
STAGES = ((7, 4, 0.04), (25, 2, 0.01), (60, 1, 0.004))
FIRST_CALLS = 3
ORDERING_CALLS, CONTENDERS, CONTENDS_WITHIN = 9, 2, 0.012
COLD = 100  # K, to which the cluster expansion is annealed
KEPT = 5  # variants that keep their geometry
SOFT = -0.3  # THz: nearer to zero is within the error of the differences


@dataclass
class Trial:
    name: str
    atoms: Atoms
    b_sites: list[int]
    energy: float = np.inf  # eV/atom
    at_rest: bool = False
    calls: int = 0

    def advance(self, calculator: Any, steps: int, fmax: float = 0.04) -> None:
        if not self.at_rest:
            self.atoms.calc = calculator
            result = relax(self.atoms, fmax, steps, True, 1e-4)
            self.energy, self.calls = result.energy / len(self.atoms), self.calls + result.calls
            self.at_rest = result.converged and result.calls <= steps

    @property
    def is_perovskite(self) -> bool:
        sites = np.array(self.b_sites)
        return bool(len(sites)) and not Octahedra.around(self.atoms, sites).flaw(self.atoms)


def race(trials: list[Trial], calculator: Any) -> None:
    """A trial that has left the perovskite structure makes way for those that have not."""
    for trial in (trial for trial in trials if not trial.calls):
        trial.advance(calculator, FIRST_CALLS)
    for steps, most, within in STAGES:
        running = [t for t in trials if not t.b_sites or t.is_perovskite] or trials
        running = sorted(running, key=lambda trial: trial.energy)
        moving = [t for t in running if t.energy < running[0].energy + within and not t.at_rest]
        for trial in moving[:most]:
            trial.advance(calculator, steps)


@dataclass
class Found:
    """Energies in `properties` are in eV/atom above the lowest; entropies in k for each ABO3."""

    atoms: Atoms
    variants: list[Variant]
    calls: int
    properties: dict[str, float] = field(default_factory=dict)


def _nearest_groups(sites: Atoms, groups: Sequence[Sequence[Vector]]) -> np.ndarray:
    """For each site, the group that has the place nearest to it."""
    apart = sites.get_scaled_positions()[:, None] - np.vstack(groups)
    distances = np.linalg.norm((apart - apart.round()) @ sites.cell.array, axis=-1)
    return np.repeat(range(len(groups)), list(map(len, groups)))[distances.argmin(axis=1)]


class Searcher:
    def __init__(self, start: Start, calculator: Any) -> None:
        assert start.search is not None
        self.given, self.calculator = start.geometry.atoms(), calculator
        self.settings: Search = start.search
        host = Host.of_atoms(self.given, Octahedra.around(self.given, np.array(start.b_sites)))
        self.perovskite, self.random = host.composition, seeded(host.composition.formula)
        self.size, self.t = size_and_t(self.perovskite)
        if groups := start.site_groups:
            host.parent.sites.set_tags(_nearest_groups(host.parent.sites, groups))
        self.own, self.ideal = host.parent, host.parent.idealised().scaled(self.size)
        units = self.ideal.units
        cations = np.append(
            np.setdiff1d(np.flatnonzero(self.given.numbers != 8), start.b_sites), start.b_sites
        )
        self.symbols = [*self.given.symbols[cations], *["O"] * (len(self.given) - 2 * units)]
        self.symbols += [VACANCY] * (5 * units - len(self.symbols))
        self.b_sites = start.b_sites
        usual = tilted(self.ideal, self.perovskite).network.bonds
        self.like_start = (
            np.abs(np.sort(usual, 1) - np.sort(self.own.network.bonds, 1)).mean() < 0.05
        )
        wanted = [[self.symbols[row] for row in rows] for rows in self.ideal.groups]
        self.arrangements = Arrangements(self.ideal.sites, self.ideal.groups, wanted)
        # Which way each site's moment points, if the start has any.
        self.down = np.zeros(len(self.given), dtype=bool)
        self.down[: len(cations)] = self.given.get_initial_magnetic_moments()[cations] < 0
        self.trials: list[Trial] = []

    def _trial(self, name: str, framework: Framework, symbols: Sequence[str]) -> Trial:
        """With its atoms in the start's order."""
        atoms, units = framework.holding(symbols), framework.units
        on_b = np.isin(np.arange(len(atoms)), self.b_sites)
        wanted = np.lexsort((self.given.numbers, on_b))
        ours = np.lexsort((atoms.numbers, np.arange(len(atoms)) // units == 1))
        atoms = atoms[order := ours[np.argsort(wanted)]]
        if (sizes := np.abs(self.given.get_initial_magnetic_moments())).any():
            atoms.set_initial_magnetic_moments(np.where(self.down[order], -sizes, sizes))
        rattle(atoms, self.random)
        self.trials.append(Trial(name, atoms, self.b_sites))
        return self.trials[-1]

    def _tilts(self) -> Iterator[tuple[str, Framework]]:
        network, directions = self.ideal.network, axes(self.ideal.network)[0]
        mixed = bool(self.arrangements.mixed) or len(self.arrangements.sublattices) > 3
        for system in (system for system, least in SYSTEMS.items() if self.t > least):
            # Only an ordering tells one way round from another.
            ways = 1 if not mixed else 3 if system == USUAL else 2
            for name, vectors in list(fitting(network, system, self.t).items())[:ways]:
                rotate(sites := self.ideal.sites.copy(), network, vectors)
                yield name, Framework(sites, self.size)
        polar = {"polar 111": directions.sum(axis=0) / 3**0.5, "polar 001": directions[2]}
        for name, axis in list(polar.items())[: 1 + (self.t > POLAR_001_FROM)]:
            sites = self.ideal.sites.copy()
            if (
                name == "polar 111"
                and self.t < 1.01
                and (turned := fitting(network, "a-a-a-", self.t))
            ):
                rotate(sites, network, turned["a-a-a-"])
            sites.positions[2 * self.ideal.units :] += POLAR_SHIFT * axis
            sites.set_cell(
                sites.cell.array @ (np.eye(3) + POLAR_STRAIN * np.outer(axis, axis)), True
            )
            yield name, Framework(sites, self.size)

    def _orderings(self) -> tuple[list[tuple[Trial, Kinds]], Ensemble]:
        """All of them if they are few. Otherwise a sample, then those that it suggests are low."""
        arrangements, most = self.arrangements, self.settings.orderings
        known = named_orderings(self.ideal, arrangements)
        names = {arrangements.identity(row): name for name, row in known.items()}
        usual = tilted(self.ideal, self.perovskite) if self.settings.tilts else self.own
        tried: list[tuple[Trial, Kinds]] = []

        def relaxed(kinds: Kinds) -> np.ndarray:
            for row in kinds[len(tried) :]:
                name = names.get(arrangements.identity(row), f"ordering {len(tried) + 1}")
                tried.append((self._trial(name, usual, arrangements.symbols(row)), row))
                tried[-1][0].advance(self.calculator, ORDERING_CALLS)
            return np.array([trial.energy for trial, _ in tried]) * len(self.given)

        if arrangements.count <= most:
            kinds, degeneracies = arrangements.listed()
            return tried, Ensemble.of(relaxed(kinds), degeneracies, self.settings.kelvin)
        first = [
            arrangements.kinds(self.symbols),
            *known.values(),
            arrangements.shuffled(most, self.random),
        ]
        kinds = arrangements.distinct(np.vstack(first))[0][: max(2, 3 * most // 5)]
        parent = self.ideal.in_spacings(np.arange(len(self.ideal.sites)))
        model = Expansion(Arrangements(parent, arrangements.sublattices, arrangements.wanted))
        for limit in (4 * most // 5, most):
            model.fit(kinds, relaxed(kinds))
            kinds = arrangements.distinct(np.vstack([kinds, model.cooled(COLD, self.random)[0]]))[
                0
            ][: max(limit, len(kinds))]
        model.fit(kinds, relaxed(kinds))
        return tried, model.cooled(self.settings.kelvin, self.random)[1]

    def run(self) -> Found:
        properties: dict[str, float] = {"orderings": float(min(self.arrangements.count, 10**300))}
        contenders = [("", self.symbols)]
        if self.settings.orderings and self.arrangements.mixed:
            tried, ensemble = self._orderings()
            tried.sort(key=lambda pair: pair[0].energy)
            lowest = tried[0][0].energy
            properties |= {
                "orderings_tried": len(tried),
                "spread": tried[-1][0].energy - lowest,
                "boltzmann": max(ensemble.energy / len(self.given) - lowest, 0),
                "entropy": ensemble.entropy / self.ideal.units,
            }
            near = [
                pair for pair in tried[:CONTENDERS] if pair[0].energy < lowest + CONTENDS_WITHIN
            ]
            contenders = [
                (f"{trial.name}, ", self.arrangements.symbols(row)) for trial, row in near
            ]
        else:
            self.trials.append(Trial("start", self.given.copy(), self.b_sites))
        for (ordering, symbols), (name, sites) in product(
            contenders, self._tilts() if self.settings.tilts else ()
        ):
            if name != USUAL or not (ordering or self.like_start):  # that one has had its turn
                self._trial(ordering + name, sites, symbols)
        race(self.trials, self.calculator)
        ranked = sorted(self.trials, key=lambda trial: trial.energy)
        best = next((trial for trial in ranked if trial.is_perovskite), ranked[0])
        if self.settings.thorough:
            properties |= self._scrutinise(best)
        return Found(best.atoms, self._variants(), sum(t.calls for t in self.trials), properties)

    def _scrutinise(self, best: Trial) -> dict[str, float]:
        others = [Trial(name, atoms, []) for name, atoms in polymorphs(self.perovskite)]
        race(others, self.calculator)
        self.trials += others
        best.at_rest = False
        best.advance(self.calculator, 200, fmax=0.01)
        mode = softest_mode(best.atoms, self.calculator)
        pushed = Trial("soft mode", mode.displaced, [], best.energy)
        if mode.frequency < SOFT:
            pushed.advance(self.calculator, 200, fmax=0.01)
        return {
            "softest_mode": mode.frequency,
            "soft_mode_gain": max(best.energy - pushed.energy, 0),
        }

    def _variants(self) -> list[Variant]:
        """Trials that ended in one minimum count once."""
        variants: list[Variant] = []
        for trial in sorted(self.trials, key=lambda trial: trial.energy):
            kind = trial.is_perovskite if trial.b_sites else bool(Octahedra.find(trial.atoms))
            alike = [variant for variant in variants if variant.perovskite == kind]
            if not alike or trial.energy > alike[-1].energy_per_atom + 3e-4:
                geometry = Geometry.of(trial.atoms) if len(alike) < (KEPT if kind else 1) else None
                name = trial.name if kind or not trial.b_sites else f"collapsed from {trial.name}"
                variants.append(
                    Variant(
                        name=name, energy_per_atom=trial.energy, perovskite=kind, geometry=geometry
                    )
                )
        return variants
