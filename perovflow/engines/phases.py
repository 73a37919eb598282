"""Competing phases straight from the built-in potential, in this process, with no job or record."""

from collections.abc import Sequence
from functools import cache

from ase import Atoms

from perovflow.engines.optimizer import relax
from perovflow.engines.potential import Potential
from perovflow.structures.prototypes import prototypes, trials
from perovflow.thermo.corrections import mp2020_correction
from perovflow.thermo.hull import Hull, Mixtures
from perovflow.thermo.phases import KEPT_WITHIN, Phase, hull_of
from perovflow.thermo.references import reference_start, shipped_energy

# A trial goes on for so many force calls more, if it is within so many eV/atom of the hull.
STAGES = ((0, float("inf")), (3, 0.45), (6, 0.1), (40, 0.035))
TOLERANCE = 3e-4  # eV/atom


def lowest_of_each(phases: list[Phase]) -> list[Phase]:
    """One for each formula. Types that relax to the same structure go by the simplest's name."""
    order, lowest = ["perovskite", *prototypes(), "cryolite"], dict[str, Phase]()
    for phase in sorted(phases, key=lambda phase: order.index(phase.prototype)):
        if phase.e_form < lowest.setdefault(phase.formula, phase).e_form - 1e-3:
            lowest[phase.formula] = phase
    return list(lowest.values())


def _settle(atoms: Atoms, steps: int) -> tuple[float, bool]:
    """Moves the atoms. Returns their energy, and whether they have come to rest."""
    engine = Potential()
    atoms.calc = engine.calculator_for(set(atoms.symbols))
    result = relax(atoms, engine.fmax, steps, True, TOLERANCE)
    return result.energy, result.converged and result.calls <= steps


@cache
def _element(symbol: str) -> float:
    if (shipped := shipped_energy(symbol, "mp")) is not None:
        return shipped
    atoms = reference_start(symbol).geometry.atoms()
    return _settle(atoms, 200)[0] / len(atoms)


def _e_form(atoms: Atoms, energy: float) -> float:
    elements = sum(map(_element, atoms.symbols))
    return (energy + mp2020_correction(atoms) - elements) / len(atoms)


def low_phases(system: Sequence[str], simpler: list[Phase]) -> list[Phase]:
    """The low oxides of exactly these cations, given those of each cation alone.

    A cell that has not come to rest still counts: the phase can only be lower than that.
    """
    cells, found = list(trials(system)), dict[int, Phase]()
    mixtures = Mixtures.of([cell.atoms.symbols.formula.count() for cell in cells])
    moving = set(range(len(cells)))

    def heights() -> dict[int, float]:
        hull: Hull = hull_of([*simpler, *found.values()])
        floor = hull.lowest(mixtures).energies
        return {k: phase.e_form - floor[k] for k, phase in found.items()}

    for steps, within in STAGES:
        above = heights()
        for k in sorted(k for k in moving if above.get(k, 0) < within):
            cell = cells[k]
            energy, at_rest = _settle(cell.atoms, steps)
            e_form = round(_e_form(cell.atoms, energy), 4)
            found[k] = Phase(cell.formula, cell.prototype, " ".join(cell.cations), e_form)
            moving -= {k} if at_rest and steps else set()
    return lowest_of_each([found[k] for k, up in heights().items() if up <= KEPT_WITHIN])
