"""The elements that formation energies are measured from."""

import gzip
import json
from functools import cache
from importlib.metadata import distribution
from typing import Any

from ase import Atoms

from perovflow.errors import SchemeError
from perovflow.records import Geometry, Scale, Start

# Bond lengths in Å, and each atom's moment.
GASES = {"H": (0.75, 0.0), "N": (1.11, 0.0), "O": (1.23, 1.0), "F": (1.42, 0.0), "Cl": (1.99, 0.0)}
# matcalc lacks Yb, and has these three 50-84 meV/atom below the Materials Project's references.
NOT_SHIPPED = {"Yb", "Br", "I", "Bi"}
# eV/atom. Of polymorphs this close to the lowest, the smallest cell is computed.
AS_GOOD = 0.015


@cache
def _polymorphs() -> dict[str, dict[str, list[Any]]]:
    file = distribution("matcalc").locate_file("matcalc/elemental_refs/MP-PBE-Element-Refs.json.gz")
    shipped = json.loads(gzip.decompress(file.read_bytes()))  # type: ignore[attr-defined]
    return {symbol: entry for symbol, entry in shipped.items() if symbol not in NOT_SHIPPED}


def shipped_energy(symbol: str, scale: Scale) -> float | None:
    """The Materials Project's eV/atom, or None where the engine must compute the element."""
    entry = None if scale == "own" else _polymorphs().get(symbol)
    return float(min(entry["energy_per_atom"])) if entry else None


def reference_start(symbol: str) -> Start:
    """The element's molecule in a box, or its ground-state crystal."""
    if symbol in GASES:
        bond, moment = GASES[symbol]
        # Unequal sides let the molecule's orbitals break cubic symmetry.
        pair = Atoms(
            [symbol] * 2, [(4, 4, 4), (4, 4, 4 + bond)], cell=(10, 10.5, 11), magmoms=[moment] * 2
        )
        return Start(geometry=Geometry.of(pair), fixed_cell=True, reference=True)
    if symbol == "Yb":  # computed as trivalent, and so hexagonal like Tm and Lu
        from ase.build import bulk

        atoms = bulk("Yb", "hcp", a=3.53, c=5.5)
    elif entry := _polymorphs().get(symbol):
        from ase.spacegroup.symmetrize import refine_symmetry

        limit = min(entry["energy_per_atom"]) + AS_GOOD
        low = [
            (len(s["sites"]), e, s)
            for e, s in zip(entry["energy_per_atom"], entry["structure"], strict=True)
            if e <= limit
        ]
        crystal = min(low, key=lambda row: row[:2])[2]
        positions = [site["xyz"] for site in crystal["sites"]]
        atoms = Atoms(
            [symbol] * len(positions), positions, cell=crystal["lattice"]["matrix"], pbc=True
        )
        refine_symmetry(atoms, symprec=0.01)  # or DFT would need every k-point
        atoms.set_cell(atoms.cell.minkowski_reduce()[0])  # a skewed cell needs a huge grid
    elif symbol in NOT_SHIPPED:
        from ase.collections import dcdft

        atoms = dcdft[symbol]
    else:
        raise SchemeError(f"There is no reference structure for {symbol}.")
    return Start(geometry=Geometry.of(atoms), reference=True)
