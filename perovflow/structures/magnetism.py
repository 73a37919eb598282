"""The magnetic moments that a DFT calculation starts from."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Annotated, Literal

import numpy as np
from ase import Atoms
from pydantic import BeforeValidator

from perovflow.chemistry.oxidation import shell, unpaired_by_element
from perovflow.errors import InputError
from perovflow.structures.neighbours import Floats
from perovflow.structures.tilts import alternating
from perovflow.structures.topology import Octahedra

# The Materials Project's starts, in Bohr magnetons, but for Ce and Co. Ce has one f electron at
# most. From 0.6 Co stays in the low-spin state; from 3 it can reach the intermediate or high one.
MOMENTS = dict.fromkeys(["Cr", "Fe", "Mn", "Mo", "Ni", "V", "W"], 5.0) | {
    "Ce": 1.0,
    "Co": 3.0,
    "Eu": 10.0,
    "Gd": 7.0,
}
# In the metals, where an oxide's large start can keep the electronic loop from converging.
METAL_MOMENTS = {"Cr": 1.5, "Mn": 3.0, "Fe": 3.0, "Co": 2.0, "Ni": 1.0, "Eu": 7.0, "Gd": 7.0}
SMALL_MOMENT = 0.6
COBALT_SPINS = {"low": 0.0, "intermediate": 2.0, "high": 4.0}
# The pseudocubic directions along which neighbours are opposed; the first that fits the cell.
OPPOSED = {"A": [[2], [1], [0]], "C": [[0, 1], [0, 2], [1, 2]], "G": [[0, 1, 2]]}


def _order(given: object) -> str:
    name = str(given).strip().upper().removesuffix("-TYPE").removesuffix("-AFM")
    return "FM" if name == "FERROMAGNETIC" else name


MagneticOrder = Annotated[Literal["FM", "A", "C", "G"], BeforeValidator(_order)]


def _in_compound(counts: Mapping[str, int], open_f: Collection[str]) -> dict[str, float]:
    """The starts of the magnetic elements. An ion with no d or f electron, as W6+, is not one."""
    ions = unpaired_by_element(counts)
    others = {
        symbol: float(math.ceil(electrons))
        for symbol, electrons in ions.items()
        if electrons > SMALL_MOMENT and (shell(symbol) != "4f" or symbol in open_f)
    }
    return others | {symbol: start for symbol, start in MOMENTS.items() if ions.get(symbol, 1)}


def starting_moments(
    atoms: Atoms,
    b_sites: list[int],
    order: str,
    chosen: Mapping[str, float],
    open_f: Collection[str] = (),
) -> Floats:
    """`chosen` replaces the default of its own elements only.

    `open_f` are the lanthanides beyond Ce, Eu and Gd whose 4f electrons are not in the core.
    A pure element is a reference, and starts from its ground state whatever its oxides do.
    """
    symbols = atoms.get_chemical_symbols()
    counts = Counter(symbols)
    table = METAL_MOMENTS if len(counts) == 1 else _in_compound(counts, open_f) | dict(chosen)
    moments = np.array([table.get(symbol, SMALL_MOMENT) for symbol in symbols])
    if symbols == ["Cr", "Cr"]:
        return moments * (1, -1)
    if order == "FM" or len(counts) == 1:
        return moments
    if not b_sites:
        raise InputError(
            f"{order}-type order needs a perovskite. For this cell, give "
            "each atom its moment, in a pymatgen structure or ASE atoms."
        )
    network = Octahedra.around(atoms, np.array(b_sites))
    signs = next((s for along in OPPOSED[order] if (s := alternating(network, along)).any()), None)
    if signs is None:
        raise InputError(
            f"{order}-type order does not fit this cell of {len(atoms)} atoms; "
            "a multiple of 20 built from the formula holds it."
        )
    # Small moments on the other sites would add up to a push towards ferromagnetism.
    moments[[k for k, symbol in enumerate(symbols) if symbol not in table and k not in b_sites]] = 0
    moments[b_sites] *= signs
    return moments
