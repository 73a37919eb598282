"""What a vasprun.xml or an OUTCAR says of its run, in one form for both."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from monty.io import zopen
from numpy.typing import ArrayLike

RELAXED = 0.15  # eV/Å; a larger force shows that the atoms are not at a minimum
STRAINED = 3.0  # GPa; a larger stress shows that the lattice is not
# Stands for a number that VASP printed as ******, because it was too large for its field.
OVERFLOW = 999_999
# VASP stops reading a value where it has enough, so people also write comments in brackets.
COMMENT = re.compile(r"[!#(].*")


@dataclass(frozen=True)
class Facts:
    tags: dict[str, Any]
    titles: list[str]
    atoms: Atoms
    energy: float | None  # at zero smearing
    smearing_energy: float  # how far the free energy lies from that
    max_force: float | None  # on the atoms that were free, as far as the file tells which
    held_force: float  # on any atom, even a fixed one
    stress: float | None  # the largest component, in GPa
    ionic_steps: int
    electronic_converged: bool
    ionic_converged: bool
    charge: float
    kpoints: int
    mesh: str  # empty if the output does not say
    version: str
    magnetization: float | None  # of the cell, in μB
    doubt: str = ""  # what the files leave open about the kind of run
    details: dict[str, Any] = field(default_factory=dict)


def largest(vectors: ArrayLike) -> float:
    """The greatest length among rows, in which NaN is a number that overflowed."""
    return float(np.linalg.norm(np.nan_to_num(vectors, nan=OVERFLOW), axis=1).max())


def incar_tags(text: str) -> dict[str, Any]:
    from pymatgen.io.vasp.inputs import Incar

    return dict(Incar.from_str(COMMENT.sub("", text)))


def read_incar(file: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, since it only fills gaps in the output."""
    with suppress(OSError, EOFError, ValueError), zopen(file, "rt", encoding="latin-1") as opened:
        return incar_tags(str(opened.read()))
    return {}


def divisions_of(kpoints: Any) -> list[int]:
    """Of pymatgen's Kpoints. None of a list of points, or of a length alone."""
    regular = not kpoints.num_kpts and len(kpoints.kpts) == 1 and len(kpoints.kpts[0]) == 3
    return [int(n) for n in kpoints.kpts[0]] if regular else []


def mesh_name(divisions: list[int], points: ArrayLike) -> str:
    """As '2x2x1', or '2x2x1 shifted' if it lacks Γ. Symmetry changes the points, but not this."""
    at_gamma = np.abs(points).max(axis=1) < 1e-6
    if at_gamma.all():
        return "1x1x1"
    if not divisions or math.prod(divisions) < len(at_gamma):
        return ""
    return "x".join(map(str, divisions)) + " shifted" * (not at_gamma.any())
