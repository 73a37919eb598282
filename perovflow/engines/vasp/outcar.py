"""What an OUTCAR says of its run. It may be all that a folder has, and may be cut off anywhere."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from monty.io import zopen

from perovflow.engines.vasp.facts import (
    COMMENT,
    OVERFLOW,
    Facts,
    divisions_of,
    incar_tags,
    largest,
    mesh_name,
    read_incar,
)
from perovflow.engines.vasp.scheme import SCHEME_TAGS
from perovflow.structures.neighbours import Floats

NUMBER = r"-?\d*\.\d+(?:E[-+]\d+)?"
TAGS = SCHEME_TAGS | set(
    "NSW IBRION ISIF POTIM EDIFF EDIFFG NELM ICHARG NELECT LDAUTYPE PSTRESS NKPTS IMAGES ISPIN "
    "NUPDOWN LNONCOLLINEAR I_CONSTRAINED_M LSPIRAL ICORELEVEL EFIELD ML_LMLFF LCHIMAG LCALCEPS "
    "PREC LREAL ROPT ISMEAR SIGMA PRECFOCK NKREDX NKREDY NKREDZ IDIPOL LDIPOL ALDAX AGGAX ALDAC "
    "LTHOMAS LMODELHF LRHFCALC".split()
)
# VASP's boxes of advice and the user's titles mention tags that the run did not have.
PROSE = re.compile(r"^(?:\|| *(?:SYSTEM|POSCAR) *=).*", re.M)


def _table(text: str, rows: int, columns: int) -> Floats:
    """Fortran's fixed widths let numbers run together, or overflow. The latter become NaN."""
    lines = (re.findall(rf"{NUMBER}|\*+", line) for line in text.splitlines())
    found = [[*words, *"*" * columns][:columns] for words in lines if words][:rows]
    numbers = [[np.nan if "*" in word else float(word) for word in words] for words in found]
    return np.array(numbers).reshape(rows, columns)


class OutcarText:
    def __init__(self, file: Path) -> None:
        with zopen(file, "rt", encoding="latin-1") as opened:
            self.text = str(opened.read())
        self.head = self.text.partition("- Iteration")[0]
        # A build with profiling prints a long table after the timings.
        self.finished = self.text.rfind("General timing and acc") > self.text.rfind("- Iteration")
        self.stopped = "soft stop encountered" in self.text  # after an ionic step
        self.aborted = "hard stop encountered" in self.text  # in the middle of one
        self.relaxed = "reached required accuracy" in self.text

    def _after_last(self, marker: str, length: int) -> str:
        at = self.text.rfind(marker)
        return self.text[at + len(marker) : at + length] if at >= 0 else ""

    @cached_property
    def echo(self) -> str:
        """The INCAR, which VASP 6 repeats at the top."""
        return self.head.partition(" INCAR:\n")[2].partition("POTCAR:")[0]

    @cached_property
    def meta_gga(self) -> str:
        """The one that VASP says it uses, which it cuts to five letters."""
        found = re.search(r"METAGGA *= *(\S+) +LMAXTAU", self.head)
        return found[1] if found else ""

    @cached_property
    def tags(self) -> dict[str, Any]:
        """As text, but for lists. VASP also prints METAGGA as a mere T or F, for another use."""
        found: dict[str, Any] = {}
        head = PROSE.sub("", self.head).replace("Zab_VDW", "ZAB_VDW")
        for tag, value in re.findall(r"\b([A-Z][A-Z_0-9]+) *= *([^\s;]+)", head):
            if tag in TAGS and not (tag == "METAGGA" and value in ("T", "F") and tag in found):
                value = str(OVERFLOW) if "**" in value else COMMENT.sub("", value)
                is_cut = tag == "METAGGA" and found.get(tag, "").upper().startswith(value.upper())
                found[tag] = found[tag] if is_cut else value
        for tag, values in re.findall(r"for each species (LDAU[ULJ]) *=(.*)", head):
            found |= {"LDAU": True, tag: [float(value) for value in values.split()]}
        if weights := re.findall(r" VCA +=(.*)", head):
            found["VCA"] = [float(weight) for weight in re.findall(NUMBER, weights[-1])]
        if grids := re.findall(r"NGXF= *(\d+)", head):  # the second is the support grid
            found["ADDGRID"] = len(set(grids[:2])) > 1
        if chain := re.search(r"CHAIN: Read ICHAIN +(\d+)", head):
            found["ICHAIN"] = chain[1]
        if "each image running on" in head or "CHAIN: Running the NEB" in head:
            found["IMAGES"] = found.get("IMAGES", "1")
        # VASP 5 first names a dispersion correction where it adds it.
        if dispersion := re.match(r" *= *(\d+)", self._after_last(" IVDW ", 40)):
            found["IVDW"] = dispersion[1]
        elif "Estimated vdW energy" in self.text:
            found["LVDW"] = True
        return found

    @cached_property
    def counts(self) -> list[int]:
        return [int(n) for n in re.findall(r"ions per type *=(.*)", self.head)[0].split()]

    @cached_property
    def titles(self) -> list[str]:
        """NWRITE = 0 leaves the POTCARs' headers out, and so do people who publish an OUTCAR."""
        titles = re.findall(r"TITEL *= *(.*)", self.head)
        return titles or re.findall(r"POTCAR: *(.*)", self.head)[: len(self.counts)]

    @cached_property
    def symbols(self) -> list[str]:
        names = [re.match("[A-Z][a-z]?", title.split()[1])[0] for title in self.titles]  # type: ignore[index]
        return [name for name, n in zip(names, self.counts, strict=True) for _ in range(n)]

    @property
    def neutral_electrons(self) -> float:
        valences = re.findall(r"ZVAL *= *(\S+) +mass and valenz", self.head)
        valences = valences or re.findall(NUMBER, self.head.partition("Ionic Valenz")[2][:400])
        return sum(n * float(valences[k]) for k, n in enumerate(self.counts))

    @property
    def divisions(self) -> list[int]:
        """Of the mesh of k-points. VASP 5 leaves them out if KPOINTS gives them."""
        found = re.search(r"generate k-points for:((?: +\d+){3})", self.head)
        return [int(n) for n in found[1].split()] if found else []

    @property
    def kpoints(self) -> Floats:
        """The irreducible ones, in the reciprocal cell."""
        rows = self.head.partition("k-points in reciprocal lattice and weights")[2]
        count = int(self.tags["NKPTS"])
        return _table(rows.partition("\n")[2][: 80 * count], count, 3)

    def _energy(self, name: str) -> float | None:
        found = re.search(rf"{name} *= *({NUMBER})", self._after_last("FREE ENERGIE OF", 600))
        return float(found[1]) if found else None

    @property
    def energy(self) -> float | None:
        """At zero smearing, after the last complete ionic step."""
        return self._energy(r"energy\(sigma->0\)")

    @property
    def smearing_energy(self) -> float:
        return abs((self._energy("TOTEN") or 0) - (self.energy or 0))

    @property
    def stress(self) -> float | None:
        """The largest component, in GPa."""
        line = self._after_last("  in kB", 200).partition("\n")[0]
        return largest(_table(line, 1, 6).T) / 10 if line.strip() else None

    @property
    def magnetization(self) -> float | None:
        line = self._after_last(" number of electron ", 100).partition("\n")[0]
        found = re.findall(NUMBER, line.partition("magnetization")[2])
        return float(np.linalg.norm(np.array(found, dtype=float))) if found else None

    @property
    def electronic_steps(self) -> int:
        return int(re.findall(r"\( *(\d+)\)", self._after_last("- Iteration", 40))[0])

    @property
    def ionic_steps(self) -> int:
        return self.text.count("FREE ENERGIE OF")

    def last_geometry(self) -> tuple[Floats, Floats, Floats | None]:
        """Cell, positions and forces. A static run may print no forces."""
        count = len(self.symbols)
        cell = _table(self._after_last("direct lattice vectors", 500), 3, 3)
        rows = self._after_last("TOTAL-FORCE", 400 + 140 * count)
        if not rows and self.ionic_steps <= 1:
            rows = self._after_last("position of ions in cartesian coordinates", 100 + 60 * count)
            return cell, _table(rows, count, 3), None
        table = _table(rows, count, 6)
        return cell, table[:, :3], table[:, 3:]

    def moments(self, count: int) -> list[float] | None:
        rows = re.findall(
            rf"^ *\d+ .*?({NUMBER}) *$",
            self._after_last("magnetization (x)", 300 + 70 * count),
            re.M,
        )
        return [float(row) for row in rows[:count]] if len(rows) >= count else None

    @property
    def version(self) -> str:
        return next(iter(re.findall(r"vasp\.(\d+\.\d+\.\d+)", self.head[:200])), "")


def outcar_facts(outcar: OutcarText, incar: Path, kpoints: Path) -> Facts:
    from pymatgen.io.vasp.inputs import Kpoints

    given = incar_tags(outcar.echo) or read_incar(incar)
    tags = {tag: value for tag, value in given.items() if tag in SCHEME_TAGS} | outcar.tags
    for tag in ("LDAUU", "LDAUJ"):  # the OUTCAR rounds them to one decimal
        with suppress(KeyError, TypeError, ValueError):
            exact = np.array(given[tag], dtype=float).ravel()
            if len(exact) == len(tags[tag]) and np.allclose(exact, tags[tag], atol=0.051):
                tags[tag] = exact.tolist()
    if not (divisions := outcar.divisions):
        with suppress(Exception):  # a missing or damaged KPOINTS only leaves the mesh unknown
            divisions = divisions_of(Kpoints.from_file(kpoints))
    cell, positions, forces = outcar.last_geometry()
    held = 0 if forces is None else largest(forces)
    # The file does not say which atoms were fixed, but the free ones met the limit.
    limit = -float(tags.get("EDIFFG", 0))
    force = min(held, limit) if outcar.relaxed and limit > 0 else held
    return Facts(
        tags=tags,
        titles=outcar.titles,
        atoms=Atoms(outcar.symbols, positions, cell=cell, pbc=True),
        energy=outcar.energy,
        smearing_energy=outcar.smearing_energy,
        max_force=None if forces is None else force,
        held_force=held,
        stress=outcar.stress,
        ionic_steps=outcar.ionic_steps,
        electronic_converged=outcar.electronic_steps < int(tags["NELM"]),
        ionic_converged=outcar.relaxed,
        charge=outcar.neutral_electrons - float(tags["NELECT"]),
        kpoints=int(tags["NKPTS"]),
        mesh=mesh_name(divisions, outcar.kpoints),
        version=outcar.version,
        magnetization=outcar.magnetization,
    )
