"""Which format a structure file has, and the reading of those that ASE and pymatgen know."""

import io
import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import iread
from ase.io.formats import UnknownFileTypeError, filetype, ioformats
from pymatgen.core import Structure
from pymatgen.io.lmto import LMTOCtrl

from perovflow.errors import InputError
from perovflow.structures.cif import read_cif
from perovflow.structures.poscar import begins_as_poscar, read_poscar
from perovflow.yamlfile import read_yaml

log = logging.getLogger(__name__)

# Only readers that take a file as data. None runs it, unpickles it or imports a class that it
# names, as pymatgen's readers of JSON and YAML would, and none opens a connection.
BY_ASE = """abinit-gsr abinit-in abinit-out aims aims-output castep-castep castep-cell castep-geom
castep-md castep-phonon cfg cjson cp2k-restart crystal cube dacapo-text db dftb dlp4 dlp-history
dmol-arc dmol-car elk eon espresso-in espresso-out extxyz gaussian-in gaussian-out gen gpaw-log
gpaw-out gpumd gpw gromacs gromos json jsv lammps-data lammps-dump-text magres mustem
netcdftrajectory nwchem-in nwchem-out onetep-in onetep-out proteindatabank qbox res rmc6f
runnerdata siesta-xv struct struct_out sys traj turbomole v-sim vasp-out vasp-xdatcar vasp-xml wout
xsd xsf xtd""".split()
BY_PYMATGEN = {
    "*.cssr*": "cssr",
    "input*.xml*": "exciting",
    "*rndstr.in*": "mcsqs",
    "lat.in*": "mcsqs",
    "*bestsqs*": "mcsqs",
    "ctrl*": "lmto",
    "*.pwmat*": "pwmat",
    "atom.config*": "pwmat",
    "final.config*": "pwmat",
}
# What a file may have that its format's reader would pass over, or could only guess.
SYMMETRY = "lists only a part of its cell, and relies on symmetry. Save it as a CIF."
ELEMENTS = "numbers its atoms' types, and does not say which elements they are."
UNREAD = {
    "cssr": (r"SPGR\s*=\s*(?!1\s)\d", SYMMETRY),
    "proteindatabank": (r"(?m)^CRYST1.{48}\s*(?!P ?1(?! [-\d]\S* \d))[A-Z]", SYMMETRY),
    "res": (r"(?m)^(SYMM|LATT\s+(?!-1\b)\S)", SYMMETRY),
    "lammps-data": (r"\A(?![\s\S]*\nMasses)", ELEMENTS),
    "lammps-dump-text": (r"ITEM: ATOMS(?!.* (element|mass))", ELEMENTS),
    "castep-cell": (r"(?i)MIXTURE\s*[:=]", "has mixed sites. Save it as a CIF."),
    "espresso-in": (
        r"(?i)\bibrav\s*=\s*-?[1-9]",
        "gives its cell by ibrav, which ASE does not read. Give the run's output instead.",
    ),
}
# Where a name says nothing or misleads, as .in and .out do.
BY_CONTENT = {
    "cif": r"(?im)^[ \t]*_(cell.length_a|atom_site.fract_x)\s",
    "espresso-out": r"Program PWSCF",
    "espresso-in": r"(?im)^[ \t]*&system\b",
    "aims-output": r"Invoking FHI-aims|Reading geometry description",
    "aims": r"(?m)^[ \t]*lattice_vector\s",
    "lammps-dump-text": r"ITEM: TIMESTEP",
    "lammps-data": r"\sxlo\s+xhi",
    "extxyz": r"\A\s*\d+\s*\n.*Lattice=",
    "vasp-xml": r"<modeling>",
    "vasp-out": r"\A\s*vasp\.\d",
    "vasp-xdatcar": r"Direct configuration=",
    "res": r"(?m)\ATITL[\s\S]*^CELL ",
    "json": r"\A\s*(\{|\[\s*\{)\s*\"",
}
HEAD = 100_000  # characters


def format_of(path: Path, text: str) -> str:
    """By its content, or else by its name. What has no other format may be a POSCAR."""
    name, suffixes = path.name.lower(), {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".cif", ".mcif"}:
        return "cif"
    if suffixes & {".yaml", ".yml"}:
        return "yaml"
    found = [kind for kind, mark in BY_CONTENT.items() if re.search(mark, text[:HEAD])]
    found += ["POSCAR"] * begins_as_poscar(text)
    found += [kind for pattern, kind in BY_PYMATGEN.items() if fnmatch(name, pattern)]
    with suppress(UnknownFileTypeError):
        found += [
            kind
            for kind in (filetype(str(path.absolute())), path.suffix[1:].lower())
            if kind in BY_ASE
        ]
    return [*found, "POSCAR"][0]


def _plain(value: Any) -> Any:
    """A site's property without the wrapping of an array or a moment."""
    return value.get("data", value.get("moment")) if isinstance(value, dict) else value


def _structures_in(data: Any) -> Iterator[Structure]:
    """In pymatgen's form, alone or within a document. No @class is looked at."""
    if isinstance(data, dict) and {"lattice", "sites"} <= data.keys():
        sites = data["sites"]
        species = [dict.fromkeys((each["element"] for each in s["species"]), 0.0) for s in sites]
        for shares, site in zip(species, sites, strict=True):
            for each in site["species"]:
                shares[each["element"]] += each.get("occu", 1)
        given = [
            {"magmom": s["species"][0].get("spin")} | (s.get("properties") or {}) for s in sites
        ]
        properties = {
            name: [_plain(each.get(name)) or absent for each in given]
            for name, absent in (("magmom", 0.0), ("selective_dynamics", [True] * 3))
            if any(each.get(name) for each in given)
        }
        places = [site["abc"] for site in sites]
        yield Structure(data["lattice"]["matrix"], species, places, site_properties=properties)
    elif isinstance(data, dict) and isinstance(data.get("structure"), dict):
        yield from _structures_in(data["structure"])  # an entry's or a task's own
    elif isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _structures_in(part)


def _from_document(data: Any) -> Structure:
    if len(found := list(_structures_in(data))) > 1:
        raise InputError(f"it holds {len(found)} structures. Save each in a file of its own.")
    if not found:
        raise InputError("it holds no structure in pymatgen's form or ASE's.")
    return found[0]


def _by_ase(path: Path, text: str, kind: str) -> Atoms:
    """The last step of a run, with the moments that it ended with."""
    as_text = ioformats[kind].acceptsfd and not ioformats[kind].isbinary
    source: Any = io.StringIO(text) if as_text else str(path.absolute())
    if as_text:
        source.name = str(path)  # some readers look for a file beside it
    last = None
    for atoms in iread(source, ":", kind, do_not_split_by_at_sign=True):
        if last is not None and not np.array_equal(last.numbers, atoms.numbers):
            raise InputError("it holds several structures. Save each in a file of its own.")
        last = atoms
    if not last:
        raise InputError("it gives no atom's position.")
    if (moments := getattr(last.calc, "results", {}).get("magmoms")) is not None:
        last.set_initial_magnetic_moments(None)
        last.set_initial_magnetic_moments(moments)
    elif kind.startswith("espresso") and last.get_initial_magnetic_moments().any():
        # It is a share of the valence, and ASE gives Fe1 and Fe2 the same one.
        log.warning("starting_magnetization is not read. The engine's own magnetic order applies.")
        last.set_initial_magnetic_moments(None)
    return last


def read_as(kind: str, path: Path, text: str) -> Structure | Atoms:
    if kind in UNREAD and re.search(UNREAD[kind][0], text):
        raise InputError(f"it {UNREAD[kind][1]}")
    if kind == "cif":
        return read_cif(text)
    if kind == "yaml":
        return _from_document(read_yaml(path))
    if kind == "json" and "ids" not in (data := json.loads(text)):  # ASE's own has ids
        return _from_document(data)
    if kind in BY_PYMATGEN.values():
        lmto = kind == "lmto"  # which `Structure` reads only from a file with that exact name
        return LMTOCtrl.from_str(text).structure if lmto else Structure.from_str(text, kind)  # type: ignore[arg-type, return-value]
    if kind in BY_ASE:
        return _by_ase(path, text, kind)
    return read_poscar(text, path.with_name("POTCAR"))
