"""The Materials Project's 2020 corrections (Wang et al. 2021), with the values pymatgen ships.

pymatgen's own class wants a VASP entry, and drops what it dislikes without a word. It also lets
one short O-O distance relabel every oxygen of a cell. Here that happens only in a true peroxide,
superoxide or ozonide: several O-O bonds, which hold over a quarter of the oxygens.
"""

from collections.abc import Collection
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ruamel.yaml import YAML

from perovflow.structures.neighbours import nearest, pairs_within

# Å: the longest O-O bonds that the Materials Project calls superoxide and peroxide.
SUPEROXIDE, PEROXIDE = 1.35 * 1.05, 1.49 * 1.05
LONGEST_BOND = 3.0  # Å, from a transition metal to O or F


@cache
def _values() -> dict[str, Any]:
    file = "pymatgen/analysis/compatibility/MP2020Compatibility.yaml"
    values: dict[str, Any] = YAML(typ="safe").load(
        Path(str(distribution("pymatgen").locate_file(file)))
    )
    return dict(values["Corrections"])


def oxide_correction() -> float:
    """eV, for each oxygen of an oxide. O2 has none."""
    return float(_values()["CompositionCorrections"]["oxide"])


def _oxygen_correction(atoms: Atoms) -> float:
    values, oxygens = _values()["CompositionCorrections"], atoms[atoms.numbers == 8]
    i, _, vectors = pairs_within(oxygens, PEROXIDE)
    short = i[np.linalg.norm(vectors, axis=1) < SUPEROXIDE]
    kind = "ozonide" if len(short) > len(set(short)) else "superoxide" if len(short) else "peroxide"
    bonded, count = len(set(i)), len(oxygens)
    if bonded > max(2, count / 4):
        bonded = count
    return float(bonded * values[kind] + (count - bonded) * values["oxide"])


def _is_anion(atoms: Atoms, symbol: str) -> bool:
    """Whether its nearest unlike neighbours are less electronegative."""
    from pymatgen.core import Element

    own = atoms.symbols == symbol
    closest = nearest(atoms, np.flatnonzero(own), np.flatnonzero(~own), 1)[0].ravel()
    return bool(np.mean([Element(other).X for other in atoms.symbols[closest]]) < Element(symbol).X)


def _hubbard_corrections(symbols: Collection[str]) -> dict[str, float]:
    """For each atom of the metals that get U, which they do in oxides and fluorides only."""
    tables = _values()["GGAUMixingCorrections"]
    table: dict[str, float] = next((tables[e] for e in ("F", "O") if e in symbols), {})
    return {symbol: table[symbol] for symbol in symbols if symbol in table}


def hubbard_metals(symbols: Collection[str]) -> set[str]:
    """Those of a compound's elements that the Materials Project gives a U."""
    return set(_hubbard_corrections(symbols))


def stranded_metals(atoms: Atoms) -> set[str]:
    """The metals that have U for the sake of an O or F in the cell, but are not all bonded to one.

    A potential sees only an atom's neighbours, so it gives such an atom the energy without U.
    """
    if not (metals := hubbard_metals(set(atoms.symbols))):
        return set()
    i, j, _ = pairs_within(atoms, LONGEST_BOND)
    bonded = np.isin(np.arange(len(atoms)), i[np.isin(atoms.numbers[j], (8, 9))])
    return metals & set(atoms.symbols[~bonded])


def corrections_by_element(atoms: Atoms) -> dict[str, float]:
    """eV for each atom of each element of this cell."""
    counts = atoms.symbols.formula.count()
    found = dict.fromkeys(counts, 0.0)
    if len(counts) == 1:
        return found
    anions = _values()["CompositionCorrections"]
    found |= {e: anions[e] for e in counts if e in anions and _is_anion(atoms, e)}
    found |= {"O": _oxygen_correction(atoms) / counts["O"]} if "O" in counts else {}
    return found | _hubbard_corrections(counts)


def mp2020_correction(atoms: Atoms) -> float:
    """eV to add to a raw Materials Project energy of this cell."""
    each = corrections_by_element(atoms)
    return float(sum(each[symbol] * n for symbol, n in atoms.symbols.formula.count().items()))
