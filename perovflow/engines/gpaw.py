"""GPAW: real DFT with no licence, in plane waves, one core for each calculation."""

from collections.abc import Collection, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal
from zlib import crc32

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from pydantic import BeforeValidator, Field

from perovflow.chemistry.elements import LOWEST_VALENCE
from perovflow.engines.base import Step, versions
from perovflow.engines.dft import MP_U, Dft, Energies, Moments, basis_text, orbital
from perovflow.engines.dipole import middle, slab_axis, upright
from perovflow.engines.potential import relaxed
from perovflow.records import Geometry, Outcome, Scale, Scheme, Start
from perovflow.structures.slabs import heights, vacuum_axes

# Their usual ions have no unpaired electron.
CLOSED_SHELL = (
    "H Li Be B C N O F Na Mg Al Si P S Cl K Ca Sc Zn Ga Ge Rb Sr Y Cd In Sn Cs Ba La Lu Pb Bi"
)
# These have none in their highest valence, which they reach if the charges allow.
EARLY = {"Ti": 4, "Zr": 4, "Hf": 4, "Nb": 5, "Ta": 5}
# eV/atom. The plane-wave basis changes with the cell, which makes energies this rough.
ROUGHNESS = 1e-3


def _may_be_magnetic(start: Start) -> bool:
    counts = start.geometry.counts
    if set(counts) - {*CLOSED_SHELL.split(), *EARLY}:
        return True
    if len(counts) == 1:
        return "O" in counts
    valences = LOWEST_VALENCE | EARLY | {"O": -2}
    return sum(count * valences.get(symbol, np.nan) for symbol, count in counts.items()) != 0


@cache
def _fingerprint(symbol: str, functional: str) -> str | None:
    """Of the PAW data that GPAW would use here, which a user may have replaced."""
    from gpaw.setup_data import search_for_file

    try:
        return f"{crc32(search_for_file(f'{symbol}.{functional}')[1]):08x}"
    except FileNotFoundError:
        return None


def _vacuum_last(axis: int | None) -> list[int]:
    return [0, 1, 2] if axis is None else [(axis + 1) % 3, (axis + 2) % 3, axis]


class _Slab(Calculator):
    """Shows GPAW a slab as its dipole layer needs it: centred, with z as its open axis."""

    implemented_properties = ["energy", "forces"]  # noqa: RUF012

    def __init__(self, gpaw: Any, start: Start, axis: int) -> None:
        super().__init__()
        atoms = start.geometry.atoms()
        normal, side = (v / np.linalg.norm(v) for v in atoms.cell[[axis, (axis + 1) % 3]])
        self.gpaw, self.order = gpaw, _vacuum_last(axis)
        self.turn = np.transpose([side, np.cross(normal, side), normal])
        centred = (heights(atoms, axis) - middle(start, axis) + 0.5) % 1
        moves = centred - atoms.get_scaled_positions(wrap=False)[:, axis]
        self.moves = np.outer(moves, atoms.cell[axis])

    def calculate(self, atoms: Atoms, *more: Any) -> None:  # type: ignore[override]
        super().calculate(atoms, *more)
        shown = atoms.copy()
        shown.set_cell((atoms.cell[self.order] @ self.turn).round(6))
        shown.positions = (atoms.positions + self.moves) @ self.turn
        shown.pbc, shown.calc = (True, True, False), self.gpaw
        forces = shown.get_forces() @ self.turn.T
        self.results = {"energy": shown.get_potential_energy(), "forces": forces}


class Gpaw(Dft):
    """Minutes for 5 to 10 atoms. It computes its own elemental references."""

    section: ClassVar[str] = "gpaw"
    incidental: ClassVar[set[str]] = {"max_steps"}
    slow_import: ClassVar[str] = "gpaw"

    name: Literal["gpaw"] = "gpaw"
    functional: Annotated[
        Literal["PBE", "LDA"], BeforeValidator(lambda name: str(name).upper())
    ] = Field("PBE", description="PBE or LDA.")
    cutoff: float = Field(800, ge=200, description="In eV. Stresses need about 800.")
    kpoint_density: float = Field(
        2.5, gt=0, description="k-points per Å⁻¹ along each axis; twice that for an element."
    )
    u: Energies = Field({}, description="Hubbard U in eV, merged over the Materials Project's.")
    moments: Moments = Field(
        {}, description="Starting moments; Co may be low, intermediate or high."
    )
    fmax: float = Field(0.05, gt=0, le=0.5, description="The force limit, in eV/Å.")
    max_steps: int = Field(
        100, ge=1, description="Ionic steps before a cell counts as unconverged."
    )

    @property
    def label(self) -> str:
        return f"gpaw:{self.functional}"

    @property
    def scheme(self) -> Scheme:
        # With the k-points, or finer settings would take over the references of coarser ones.
        settings = {"cutoff": self.cutoff, "kpoint_density": self.kpoint_density}
        return Scheme(program="gpaw", method=self.functional, settings=settings)

    @property
    def scale(self) -> Scale:
        return "own"

    @property
    def chosen_moments(self) -> Mapping[str, float]:
        return self.moments

    def tighter(self) -> dict[str, Any]:
        return {"fmax": self.fmax / 2}

    def basis(self, symbol: str) -> str:
        return basis_text(
            f"{symbol} {_fingerprint(symbol, self.functional)}",
            (MP_U | self.u).get(symbol, 0),
            orbital(symbol),
        )

    def admit(self, start: Start) -> Start:
        return super().admit(upright(start))

    def dft_steps(self, start: Start) -> list[str]:
        return ["relax"]  # every step has the basis of its own cell, so the last is a static

    def _calculator(self, step: Step, magnetic: bool) -> Any:
        from gpaw import GPAW

        start = step.start
        reciprocal = 2 * np.pi * np.linalg.norm(start.geometry.atoms().cell.reciprocal(), axis=1)
        molecule = start.reference and start.fixed_cell
        density = 0 if molecule else self.kpoint_density * (1 + start.reference)
        mesh = np.maximum(np.ceil(density * reciprocal - 0.25), 1).astype(int)
        mesh[vacuum_axes(start.geometry.atoms())] = 1
        # The closing 0 leaves the projectors unnormalised, which is VASP's meaning of U.
        hubbard = {
            e: f":{'spdf'[orbital(e)]},{u},0"
            for e, u in (MP_U | self.u).items()
            if u and e in start.geometry.counts
        }
        return GPAW(
            mode={"name": "pw", "ecut": self.cutoff},
            xc=self.functional,
            kpts={"size": mesh[_vacuum_last(slab_axis(start))].tolist(), "gamma": True},
            poissonsolver=None if slab_axis(start) is None else {"dipolelayer": True},
            occupations={"name": "fermi-dirac", "width": 0.01 if molecule else 0.05},
            # GPAW's default gives Ca, Sr and Ba metal no empty band, and so a wrong energy.
            nbands=-(6 + len(start.geometry.symbols) * (1 + start.reference) // 2),
            # Nickel metal with U never meets GPAW's tighter defaults.
            convergence={"eigenstates": 1e-6, "density": 2e-5},
            setups=hubbard or "paw",
            spinpol=magnetic,
            # Anything but an element must be free to leave the symmetry it starts with.
            symmetry={"point_group": start.reference and not molecule, "tolerance": 1e-5},
            txt=str(step.folder / "gpaw.txt"),
        )

    def run_dft(self, step: Step) -> Outcome:
        from gpaw import KohnShamConvergenceError

        atoms = step.start.geometry.atoms()
        magnetic = _may_be_magnetic(step.start) or bool(set(self.moments) & set(atoms.symbols))
        if not magnetic:
            atoms.set_initial_magnetic_moments(None)
        step = Step(step.name, step.start.moved_to(Geometry.of(atoms)), step.folder, step.earlier)
        calculator, axis = self._calculator(step, magnetic), slab_axis(step.start)
        seen = calculator if axis is None else _Slab(calculator, step.start, axis)
        try:
            outcome = relaxed(step, seen, self.fmax, self.max_steps, ROUGHNESS)
        except KohnShamConvergenceError:
            return Outcome(
                step=step.name, state="unconverged", cause="the electronic loop did not converge"
            )
        assert outcome.geometry is not None
        moments = calculator.get_magnetic_moments().tolist() if magnetic else [0.0] * len(atoms)
        found = {
            "geometry": outcome.geometry.model_copy(update={"moments": moments}),
            "basis": {symbol: self.basis(symbol) for symbol in outcome.geometry.counts},
            "versions": versions("gpaw"),
        }
        return outcome.model_copy(update=found)

    def dft_problems(self, elements: Collection[str]) -> list[str]:
        if not find_spec("gpaw"):
            return ["GPAW is not installed. In perovflow's folder, run: pip install '.[gpaw]'"]
        lacking = [e for e in sorted(elements) if not _fingerprint(e, self.functional)]
        return [f"GPAW has no {self.functional} data for {', '.join(lacking)}."] if lacking else []

    def core_seconds(self, atoms: int) -> float:
        return 6 * atoms**2 * (self.cutoff / 800) ** 1.5
