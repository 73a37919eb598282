"""How far a compound lies above its competitors, in a closed system or one open to oxygen."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray
from pydantic import Field

from perovflow.settings import Settings
from perovflow.thermo.hull import OXYGEN, Floats, Hull, Indices, Lowest, Mixtures
from perovflow.thermo.oxygen import oxygen_potential

RESOLUTION = 0.005  # eV/atom: DFT cannot tell anything closer apart


class Conditions(Settings):
    """A gas that the compound trades oxygen with. With no temperature the system is closed."""

    section: ClassVar[str] = "conditions"
    temperature: float | None = Field(None, gt=0, le=3000, description="In K.")
    po2: float = Field(0.21, gt=0, description="The oxygen pressure, in atm.")

    def model_post_init(self, _: object) -> None:
        if self.temperature is None and self.po2 != 0.21:
            raise ValueError("an oxygen pressure needs a temperature.")

    @property
    def potential(self) -> float | None:
        return None if self.temperature is None else oxygen_potential(self.temperature, self.po2)

    @property
    def unit(self) -> str:
        """Of a height above the hull."""
        return "eV/atom" if self.temperature is None else "eV/cation"

    def __str__(self) -> str:
        if self.temperature is None:
            return "at 0 K"
        return f"at {self.temperature:g} K and {self.po2:g} atm of O2"


@dataclass(frozen=True)
class Floor:
    """The e_form at which each composition would be on the hull, and the mixture that is there.

    An open system's energies are per atom other than oxygen, as pymatgen's: hence `scale`.
    """

    e_form: Floats
    scale: Floats
    hull: Hull
    lowest: Lowest

    def heights(self, e_form: Floats) -> Floats:
        return (e_form - self.e_form) * self.scale

    def products(self, rows: slice = slice(None)) -> list[str]:
        """Of each composition, with their shares of the atoms, the largest first."""
        shares, names = self.lowest.shares[rows].round(9), self.hull.names
        order = np.argsort(-shares, axis=1, kind="stable")
        ranked = (
            np.take_along_axis(part, order, axis=1).tolist()
            for part in (self.lowest.phases[rows], shares)
        )
        return [
            " + ".join(
                f"{share:.3g} " * (share < 1 - 1e-7)
                + (names[k] if k >= 0 else chemical_symbols[-k])
                for k, share in zip(*row, strict=True)
                if share > 1e-7
            )
            for row in zip(*ranked, strict=True)
        ]


@dataclass(frozen=True)
class Landscape:
    """Competing phases. Those marked as a campaign's perovskites do not compete with themselves."""

    phases: Hull
    perovskites: NDArray[np.bool_]
    potential: float | None = None  # of oxygen, in an open system

    @classmethod
    def of(
        cls,
        phases: Hull,
        potential: float | None = None,
        perovskites: NDArray[np.bool_] | None = None,
    ) -> "Landscape":
        """Of each composition, only the lowest perovskite stays. Pure oxygen is the gas's part."""
        flags = np.zeros(len(phases.names), dtype=bool) if perovskites is None else perovskites
        rows = np.flatnonzero(flags)[np.argsort(-phases.energies[flags])]
        kept = ~flags & ((phases.mixtures.oxygen < 1) | (potential is None))
        kept[
            list(
                dict(
                    zip(phases.mixtures[rows].keys(phases.mixtures.numbers), rows, strict=True)
                ).values()
            )
        ] = True
        return cls(phases.only(kept), flags[kept], potential)

    def plus(self, phases: Hull, perovskites: NDArray[np.bool_]) -> "Landscape":
        return Landscape.of(
            self.phases + phases, self.potential, np.append(self.perovskites, perovskites)
        )

    @cached_property
    def _hull(self) -> Hull:
        if self.potential is None:
            return self.phases
        oxygen = self.phases.mixtures.oxygen
        grand = (self.phases.energies - self.potential * oxygen) / (1 - oxygen)
        return Hull(self.phases.names, self.phases.mixtures.without_oxygen(), grand)

    def pruned(self) -> "Landscape":
        """The same hull from its vertices alone, and from the phases that are no perovskites."""
        kept = self._hull.stable() | ~self.perovskites
        return Landscape(self.phases.only(kept), self.perovskites[kept], self.potential)

    def twins(self, mixtures: Mixtures, among: NDArray[np.bool_]) -> Indices:
        """For each composition the lowest of these phases that has it too, or -1."""
        numbers = np.union1d(self.phases.mixtures.numbers, mixtures.numbers)
        rows = np.flatnonzero(among)[np.argsort(-self.phases.energies[among])]
        known = dict(zip(self.phases.mixtures[rows].keys(numbers), rows.tolist(), strict=True))
        return np.array([known.get(key, -1) for key in mixtures.keys(numbers)], dtype=np.intp)

    def floor(self, mixtures: Mixtures, banned: Indices | None = None) -> Floor:
        if self.potential is None:
            lowest = self._hull.lowest(mixtures, banned)
            return Floor(lowest.energies, np.ones(len(mixtures)), self._hull, lowest)
        lowest, oxygen = self._hull.lowest(mixtures.without_oxygen(), banned), mixtures.oxygen
        level = lowest.energies * (1 - oxygen) + self.potential * oxygen
        return Floor(level, 1 / (1 - oxygen), self._hull, lowest)

    def floor_apart(self, mixtures: Mixtures) -> Floor:
        """Without each composition's own perovskite, so that a stable one lies below its floor."""
        return self.floor(mixtures, self.twins(mixtures, self.perovskites))


def oxygen_window(phases: Hull, mixture: Mixtures, e_form: float) -> tuple[float, float]:
    """The oxygen potentials, in eV, between which one compound is stable; NaN if there are none."""
    from scipy.optimize import linprog

    near = phases.within(mixture.symbols)
    numbers = mixture.numbers[mixture.fractions[0] > 0]
    limits = {"A_ub": near.mixtures.over(numbers), "b_ub": near.energies, "bounds": (None, 0)}
    own = {"A_eq": mixture.over(numbers), "b_eq": [e_form - 1e-9]}
    low, high = (linprog(sign * (numbers == OXYGEN), **limits, **own) for sign in (1.0, -1.0))
    return (float(low.fun), -float(high.fun)) if low.success and high.success else (np.nan, np.nan)
