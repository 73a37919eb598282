"""The oxides that compete with a perovskite, built by putting other cations into known types."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from importlib.resources import files
from itertools import permutations, product

import numpy as np
from ase import Atoms

from perovflow.chemistry.composition import Compositions, Perovskite, reduced_formula
from perovflow.chemistry.elements import OXYGEN_RADIUS, radius, valences
from perovflow.chemistry.screening import balance
from perovflow.chemistry.ytterbium import is_trivalent
from perovflow.structures.build import start_from_formula
from perovflow.structures.tilts import rattle

# Å. How much smaller and larger a cation may be than the one it replaces: alone; as A and as B.
REACH = {1: ([0.45], [0.45]), 2: ([0.19, 0.2], [0.32, 0.2])}
WIDE = ([0.32, 0.2], [0.32, 0.2])
PEROVSKITE_T = (0.84, 1.12)
TILTED_UNITS = 4  # ABO3 in the smallest cell that has room for the usual tilts


def _charges(symbol: str) -> tuple[int, ...]:
    """Yb is computed as the trivalent ion, so its divalent oxides are not tried."""
    return (3,) if symbol == "Yb" else valences(symbol)


@dataclass(frozen=True)
class Prototype:
    name: str
    ions: tuple[tuple[str, int], ...]
    group: str
    cell: str
    sites: str
    options: str

    @cached_property
    def atoms(self) -> Atoms:
        from ase.spacegroup import Spacegroup, crystal

        number, _, setting = self.group.partition(":")
        a, *more = map(float, self.cell.split())
        lengths = [a, *more[:2]] if len(more) > 1 else [a, a, *(more or [a])]
        angles = [90, more[2] if len(more) > 2 else 90, 120 if 143 <= int(number) <= 194 else 90]
        sites = [site.split() for site in self.sites.split(",")]
        atoms: Atoms = crystal(
            [site[0] for site in sites],
            [[float(Fraction(x)) for x in site[1:]] for site in sites],
            spacegroup=int(number),
            setting=int(setting or 1),
            cellpar=lengths + angles,
            primitive_cell=Spacegroup(int(number)).lattice != "P",
        )
        return Atoms(
            atoms.symbols, atoms.positions, cell=atoms.cell.minkowski_reduce()[0], pbc=True
        )

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.atoms.symbols)

    def _charge(self, charges: Sequence[int]) -> int:
        return sum(self.counts[e] * q for (e, _), q in zip(self.ions, charges, strict=True))

    def scale(self, cations: Sequence[str]) -> float | None:
        """The factor on its lengths for these cations; None if their charges or sizes misfit.

        Their charges must sum to those of the example, which lets peroxides and mixed valences in.
        """
        old = np.array([radius(e, q, "B") for e, q in self.ions])
        weights = [self.counts[e] for e, _ in self.ions]
        reach = WIDE if "wide" in self.options else REACH[len(old)]
        for charges in product(*map(_charges, cations)):
            new = np.array([radius(e, q, "B") for e, q in zip(cations, charges, strict=True)])
            if (
                self._charge(charges) == self._charge([q for _, q in self.ions])
                and (np.array([old - new, new - old]) <= reach).all()
            ):
                return float(((new + OXYGEN_RADIUS) @ weights) / ((old + OXYGEN_RADIUS) @ weights))
        return None

    def holding(self, cations: Sequence[str], scale: float) -> Atoms:
        atoms, names = self.atoms.copy(), dict(zip(dict(self.ions), cations, strict=True))
        atoms.symbols = [names.get(symbol, symbol) for symbol in atoms.symbols]
        atoms.set_cell(atoms.cell * scale, scale_atoms=True)
        if "shake" in self.options:
            rattle(atoms, np.random.default_rng(0))
        return atoms


@cache
def prototypes() -> dict[str, Prototype]:
    found = {}
    for line in (files("perovflow") / "data" / "prototypes.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            name, ions, group, cell, sites, *options = (part.strip() for part in line.split("|"))
            pairs = tuple((ion[:-1], int(ion[-1])) for ion in ions.split())
            found[name] = Prototype(name, pairs, group, cell, sites, "".join(options))
    return found


@dataclass(frozen=True)
class Trial:
    """A structure type with its cations, ready to relax."""

    prototype: str
    cations: tuple[str, ...]
    atoms: Atoms

    @property
    def formula(self) -> str:
        return reduced_formula(self.atoms.symbols.formula.count())


def _perovskites(a: str, b: str) -> Iterator[Trial]:
    """ABO3, and A3BO6, in which A fills every other octahedron too."""
    for name, octahedra in (("perovskite", {b: "1"}), ("cryolite", {a: "1/2", b: "1/2"})):
        compound = Perovskite.of({a: "1"}, octahedra)
        ions = balance(Compositions.of([compound]))
        roomy = name == "perovskite" or radius(a, valences(a)[0], "B") > 0.95
        roomy = roomy and ("Yb" not in (a, b) or is_trivalent(compound.counts))
        if roomy and ions.charge_neutral[0] and PEROVSKITE_T[0] < ions.t[0] < PEROVSKITE_T[1]:
            yield Trial(name, (a, b), start_from_formula(compound, TILTED_UNITS))


def trials(system: Sequence[str]) -> Iterator[Trial]:
    """Every oxide of exactly these one or two cations whose charges balance and whose sizes fit."""
    for cations in permutations(sorted(system)):
        if len(cations) == 2:
            yield from _perovskites(*cations)
        for prototype in prototypes().values():
            if len(prototype.ions) == len(cations) and (scale := prototype.scale(cations)):
                yield Trial(prototype.name, cations, prototype.holding(cations, scale))


def atoms_in_type(name: str) -> int:
    """In the cell that `trials` builds for this structure type."""
    return len(prototypes()[name].atoms) if name in prototypes() else 5 * TILTED_UNITS
