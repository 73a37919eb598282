"""The calculations and recipes of a host with dopants on some of its sites."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ase import Atoms

from perovflow.engines.dft import Dft
from perovflow.records import (
    Calculation,
    Configuration,
    Geometry,
    Kind,
    Start,
    Verification,
    digest,
)
from perovflow.structures.build import seeded
from perovflow.structures.configurations import Configurations, substituted
from perovflow.structures.families import given_start
from perovflow.structures.magnetism import starting_moments
from perovflow.structures.tilts import RATTLE
from perovflow.thermo.dopants import DOPANT_ENERGY, Reservoir, dopant_energy
from perovflow.workflows.defects import HostLevel
from perovflow.workflows.recipes import NoResult, Recipe, finished, lowest
from perovflow.workflows.study import Study

RESTARTS, SHAKE = 2, 0.1  # of a verification: how many, and how far each atom is moved, in Å
SETTLED = 0.05  # eV for each dopant: a result that the tests move by less stands


class Doping(NamedTuple):
    """A dopant, and its places among the sites on offer, as the first of their equivalents."""

    dopant: str
    sites: tuple[int, ...]


def _formula(counts: Counter[str]) -> str:
    """Of the whole cell, so that it shows the count of dopants."""
    return "".join(f"{symbol}{count if count > 1 else ''}" for symbol, count in counts.items())


@dataclass(frozen=True, eq=False)
class DopedHost:
    """An undoped supercell, and the sites of one element that dopants may take."""

    cell: Atoms
    replaced: str
    configurations: Configurations

    @cached_property
    def name(self) -> str:
        geometry, ways = Geometry.of(self.cell), self.configurations
        rounded = [[round(x, 4) + 0.0 for x in row] for row in geometry.cell + geometry.positions]
        return digest([geometry.symbols, rounded, ways.fixed, ways.rows.tolist()])

    def counts(self, doping: Doping) -> Counter[str]:
        taken, given = (Counter({e: len(doping.sites)}) for e in (self.replaced, doping.dopant))
        return Counter(self.cell.symbols) - taken + given

    def label(self, doping: Doping) -> tuple[str, str]:
        """Its formula, and its name among those of that formula."""
        sites = " ".join(str(site + 1) for site in doping.sites)
        return _formula(self.counts(doping)), f"{doping.dopant} on sites {sites}"

    def undoped(self, study: Study) -> Calculation:
        """A crystal's lattice relaxes here, and nowhere else."""
        start = given_start(self.cell)
        if isinstance(engine := study.engine, Dft):  # a magnetic order needs the octahedra
            start = engine.with_moments(engine.admit(start))
        start = start.model_copy(update={"b_sites": [], "continued": True})
        return study.of_start("host", _formula(start.geometry.counts), start, self.name)

    def _changed(self, study: Study, before: Calculation, rows: list[int], symbol: str) -> Start:
        """The new atoms are shaken off their sites' symmetry, and get moments of their own."""
        atoms = substituted(before.geometry.atoms(), rows, symbol)
        atoms.positions[rows] += seeded(symbol).normal(0, RATTLE, (len(rows), 3))
        if before.geometry.moments is not None:
            chosen = getattr(study.engine, "chosen_moments", {})
            moments = atoms.get_initial_magnetic_moments()
            signs = 1 - 2 * (moments[rows] < -0.5)
            moments[rows] = signs * starting_moments(atoms, [], "FM", chosen)[rows]
            atoms.set_initial_magnetic_moments(moments)
        fixed = list(self.configurations.fixed)
        return Start(geometry=Geometry.of(atoms), fixed_cell=True, fixed=fixed, continued=True)

    def doped(self, study: Study, host: Calculation, doping: Doping, kind: Kind) -> Calculation:
        (formula, variant), sites = self.label(doping), list(doping.sites)
        rows = self.configurations.rows[sites].tolist()
        return study.of_start(
            kind,
            formula,
            self._changed(study, host, rows, doping.dopant).model_copy(update={"dopants": rows}),
            [self.name, doping.dopant, sites],
            variant=variant,
            configuration=Configuration(host=self.name, dopant=doping.dopant, sites=sites),
            parent=host.id,
        )

    def undone(self, study: Study, result: Calculation) -> Calculation:
        """The host as these dopants leave it. If that is lower, they had no part in the gain."""
        assert result.start is not None
        start = self._changed(study, result, result.start.dopants, self.replaced)
        variant, formula = f"undoped again, from {result.id}", _formula(Counter(self.cell.symbols))
        return study.of_start("host", formula, start, variant, variant=variant)


def _again(study: Study, before: Calculation, name: str, shake: float = 0) -> Calculation:
    """The relaxed cell once more, with its free atoms moved at random by about `shake`."""
    assert before.start is not None
    atoms = before.start.atoms(before.geometry)
    atoms.set_positions(atoms.positions + seeded(name).normal(0, shake, (len(atoms), 3)))
    held = {"fixed_cell": True, "continued": True}
    start = before.start.moved_to(Geometry.of(atoms)).model_copy(update=held)
    kept = {"variant": name, "configuration": before.configuration, "parent": before.id}
    return study.of_start("verification", before.formula, start, [before.id, name], **kept)


def _tested(
    host: DopedHost, first: Calculation, undoped: Calculation, study: Study
) -> Recipe[tuple[Calculation, Calculation, list[Calculation]]]:
    """The lowest doped cell and the lowest host, with the same settings; and all the trials."""
    plain = study.continuing()
    trials = yield [_again(plain, first, f"shaken {k + 1}", SHAKE) for k in range(RESTARTS)]
    best = lowest([first, *trials]) or first
    (undone,) = yield from finished(host.undone(study, best))
    undoped = HostLevel.of([undoped, undone]).host
    if isinstance(study.engine, Dft):
        tight = study.with_settings(prerelax=False, **study.engine.tighter())
        cells = (_again(tight, each, "tighter settings") for each in (best, undoped))
        best, undoped = yield from finished(*cells)
    return best, undoped, trials


def dopant_verification(
    host: DopedHost, candidate: Calculation, study: Study, reservoir: Reservoir
) -> Recipe[Verification]:
    """Relaxes the configuration again from shaken starts, and its host with the dopants undone.

    With DFT, both then get tighter settings. Another engine first computes both for itself.
    """
    assert candidate.configuration is not None
    doping = Doping(candidate.configuration.dopant, tuple(candidate.configuration.sites))
    engine, first = study.engine, candidate
    shown = Verification(
        candidate=candidate.id, formula=candidate.formula, engine=engine.label, origin=engine.origin
    )
    try:
        (undoped,) = yield from finished(host.undoped(study))
        if study.setup != candidate.setup:
            (first,) = yield from finished(host.doped(study, undoped, doping, "verification"))
        best, level, trials = yield from _tested(host, first, undoped, study)
        if cause := best.cause or level.cause:
            raise NoResult(cause)
    except NoResult as cause:
        return shown.model_copy(update={"doubts": [f"It could not be tested: {cause}."]})
    value, before = dopant_energy(best, level, reservoir), dopant_energy(first, undoped, reservoir)
    evidence = [
        f"Its formation energy is {value:.3f} eV for each dopant, with {reservoir.statement}.",
        f"The tests moved it by {value - before:+.3f} eV: {RESTARTS} shaken starts, the host with "
        f"the dopants undone{', and tighter settings' * (engine.origin == 'dft')}.",
    ]
    doubts = [f"{c.variant} ({c.id}) is {c.state}: {c.cause}" for c in trials if c.state != "done"]
    doubts += ["Its first result was not the lowest."] * (abs(value - before) > SETTLED)
    found = {"calculation": best.id, "values": {DOPANT_ENERGY: value}}
    return shown.model_copy(update=found | {"evidence": evidence, "doubts": doubts})
