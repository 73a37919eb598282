"""The Materials Project's 2020 corrections (Wang et al. 2021), with the values pymatgen ships.

pymatgen's own class wants a VASP entry, drops what it dislikes without a word, and lets one
short O-O distance relabel every oxygen of a cell. Here each oxygen is classed by itself.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ruamel.yaml import YAML

from perovflow.structures.neighbours import pairs_within

# Å: the longest O-O bonds that the Materials Project calls superoxide and peroxide.
SUPEROXIDE, PEROXIDE = 1.35 * 1.05, 1.49 * 1.05


@cache
def _values() -> dict[str, Any]:
    file = "pymatgen/analysis/compatibility/MP2020Compatibility.yaml"
    values: dict[str, Any] = YAML(typ="safe").load(
        Path(str(distribution("pymatgen").locate_file(file)))
    )
    return dict(values["Corrections"])


def _oxygen_correction(atoms: Atoms) -> float:
    values, oxygens = _values()["CompositionCorrections"], atoms[atoms.numbers == 8]
    each = np.full(len(oxygens), values["oxide"])
    i, j, vectors = pairs_within(oxygens, PEROXIDE)
    short = np.linalg.norm(vectors, axis=1) < SUPEROXIDE
    each[i] = values["peroxide"]
    each[i[short]] = values["superoxide"]
    middle = short & (np.bincount(i[short], minlength=len(each))[i] > 1)
    each[i[middle]] = each[j[middle]] = values["ozonide"]
    return float(each.sum())


def _anions(counts: Mapping[str, int], most_negative: str) -> list[str]:
    """The corrected elements, besides oxygen, that are negative in this compound."""
    from pymatgen.core import Composition

    corrected = [symbol for symbol in counts if symbol in _values()["CompositionCorrections"]]
    if set(corrected) <= {most_negative}:
        return corrected
    guesses = Composition(counts).oxi_state_guesses(max_sites=-20) if _small(counts) else ()
    charges = guesses[0] if guesses else {}
    return [e for e in corrected if e == most_negative or charges.get(e, 0) < 0]


def _small(counts: Mapping[str, int]) -> bool:
    """pymatgen guesses charges only where the reduced formula has at most 20 atoms."""
    return bool(sum(counts.values()) / np.gcd.reduce(list(counts.values())) <= 20)


def mp2020_correction(atoms: Atoms) -> float:
    """eV to add to a raw Materials Project energy of this cell."""
    from pymatgen.core import Element

    counts = atoms.symbols.formula.count()
    if len(counts) == 1:
        return 0.0
    most_negative = max(counts, key=lambda symbol: Element(symbol).X)
    anion, hubbard = _values()["CompositionCorrections"], _values()["GGAUMixingCorrections"]
    total = sum(anion[symbol] * counts[symbol] for symbol in _anions(counts, most_negative))
    total += sum(value * counts.get(e, 0) for e, value in hubbard.get(most_negative, {}).items())
    return float(total + (_oxygen_correction(atoms) if "O" in counts else 0))
