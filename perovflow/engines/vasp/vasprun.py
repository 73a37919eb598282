"""What a vasprun.xml says of its run. pymatgen reads it, once VASP's own slips are mended."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase.units import GPa
from monty.io import zopen

from perovflow.engines.vasp.facts import (
    COMMENT,
    OVERFLOW,
    RELAXED,
    STRAINED,
    Facts,
    divisions_of,
    largest,
    mesh_name,
    read_incar,
)
from perovflow.engines.vasp.outcar import OutcarText
from perovflow.engines.vasp.scheme import is_on
from perovflow.errors import InputError
from perovflow.structures.files import from_pymatgen

STRING = re.compile(r'(<i [^>]*type="string"[^>]*>)(.*?)</i>', re.S)
# A number that overflowed, or two that ran together.
GARBLED = re.compile(
    r'<([iv]) ((?:type="int" )?name="[^"]*" *)>[^<]*?(?:\*|\d-\d|\.\d+\.)[^<]*</\1>'
)
# With these the electronic steps go on after the ground state, and end at another energy.
RESPONSES = ("LEPSILON", "LVEL", "LCHIMAG", "LCALCEPS")
IONIC_ENERGY = re.compile(rb'</varray>\s*<energy>\s*<i name="e_fr_energy">\s*(-?\d+\.\d+)')
HUBBARD = ("LDAUU", "LDAUL", "LDAUJ")
UNNAMED_TERM = (
    "its energy includes a term, probably a dispersion correction, that vasprun.xml does not "
    "name. Put its OUTCAR or INCAR beside it"
)
UNNAMED_OPTIMIZER = (
    "VTST moved its atoms, and vasprun.xml does not say whether to a minimum or to a saddle "
    "point. Put its OUTCAR or INCAR beside it"
)


def _plain_string(found: re.Match[str]) -> str:
    """VASP copies an INCAR's comments into strings, and escapes nothing in them."""
    value = re.sub(r"[^ -~]|[&<>\"']", " ", COMMENT.sub("", found[2]))
    return f"{found[1]}{value}</i>"


def _plain_number(found: re.Match[str]) -> str:
    """A count, such as NSW, was merely large. Any other such value is unknown."""
    is_count = found[1] == "i" and '"int"' in found[2]
    return f"<i {found[2]}>{OVERFLOW}</i>" if is_count else ""


def _cut(text: bytes, name: bytes) -> tuple[bytes, bytes]:
    """The text without its last element of that name, and that element."""
    begin = text.rfind(b"<%b>" % name)
    if begin < 0 or (end := text.find(b"</%b>" % name, begin)) < 0:
        return text, b""
    return text[:begin] + text[end + len(name) + 3 :], text[begin:end]


def _parsed(file: Path) -> tuple[Any, bytes, bytes]:
    """pymatgen's Vasprun with the last two ionic steps, the file's text, and its eigenvalues."""
    from pymatgen.io.vasp.outputs import Vasprun

    with zopen(file, "rb") as opened:
        text = opened.read()
    assert isinstance(text, bytes)
    if b"<scstep>" not in text and b"</modeling>" in text[-100:]:
        raise InputError("it has no total energy, as a GW, BSE or response run has none")
    # The spectra are most of the file, and pymatgen is slow even to pass over them.
    for name in (b"projected", b"dos", b"eigenvalues"):
        text, levels = _cut(text, name)
    head, marker, rest = text.partition(b"<atominfo>")
    mended = GARBLED.sub(_plain_number, STRING.sub(_plain_string, head.decode("latin-1")))
    with TemporaryDirectory() as folder:
        (short := Path(folder, "vasprun.xml")).write_bytes(mended.encode("latin-1") + marker + rest)
        unread = dict.fromkeys(("parse_dos", "parse_eigen", "parse_potcar_file"), False)
        run = Vasprun(short, ionic_step_offset=-2, **unread)
    return run, text, levels


def _magnetization(levels: bytes, weights: list[float]) -> float | None:
    """From the occupations, which are the last column, if the table has both spins."""
    if b'"spin 2"' not in levels or levels.count(b'"kpoint ') != 2 * len(weights):
        return None
    occupations = np.array(re.findall(rb"(?<= )(-?\d\.\d+) *</r>", levels), dtype=float)
    if len(occupations) != levels.count(b"</r>"):
        return None
    up, down = occupations.reshape(2, len(weights), -1).sum(axis=2) @ weights
    return float(up - down)


def _tags(run: Any, header: str, outcar: OutcarText | None, incar: Path) -> dict[str, Any]:
    """With the OUTCAR's, since some versions leave tags out of this file."""
    printed = outcar.tags if outcar else {}
    # Among the parameters, these hold the first element's value alone.
    hubbard = {tag: printed[tag] for tag in HUBBARD if tag in printed}
    tags = {
        "ENCUT": run.parameters.get("ENMAX"),
        **printed,
        **run.parameters,
        **hubbard,
        **run.incar,
    }
    for tag in HUBBARD:
        garbled = re.search(rf'name="{tag}">[^<]*\*', header.partition("</incar>")[0])
        if garbled and tag not in printed and is_on(tags.get("LDAU")):
            tags[tag] = read_incar(incar).get(tag)
            if not tags[tag]:
                raise InputError(f"its {tag} is not legible. Put its OUTCAR or INCAR beside it")
    if not is_on(tags.get("METAGGA")):
        tags["METAGGA"] = printed.get("METAGGA")
    return tags


def _with_unrecorded(
    tags: dict[str, Any], last: dict[str, Any], outcar: OutcarText | None, incar: Path
) -> tuple[dict[str, Any], str]:
    """Adds what the last step shows to be missing from the tags. Also gives any doubt left."""
    electronic = (last["electronic_steps"] or [last])[-1]
    added = abs(last.get("e_fr_energy", 0) - electronic.get("e_fr_energy", 0)) > 1e-3
    goes_on = tags.get("IBRION") in (7, 8) or any(is_on(tags.get(tag)) for tag in RESPONSES)
    unnamed = added and not (goes_on or is_on(tags.get("IVDW")) or tags.get("PSTRESS"))
    by_vtst = _by_vtst(tags) and not outcar
    # The INCAR may have been edited since, so it is asked only about what the output shows.
    given = read_incar(incar) if unnamed or by_vtst else {}
    if unnamed:
        named = {tag: given[tag] for tag in ("IVDW", "LVDW") if is_on(given.get(tag))}
        if not (named or tags.get("LVDW")):
            return tags, UNNAMED_TERM
        tags = tags | named
    if by_vtst:
        tags = {tag: given[tag] for tag in ("ICHAIN", "IMAGES") if tag in given} | tags
    return tags, UNNAMED_OPTIMIZER * (by_vtst and not is_on(given.get("IOPT")))


def _by_vtst(tags: dict[str, Any]) -> bool:
    return bool(tags.get("IBRION") in (1, 3) and tags.get("POTIM") == 0 and tags.get("NSW", 0) > 1)


def _ions_converged(
    run: Any, tags: dict[str, Any], force: float, stress: float, outcar: OutcarText | None
) -> bool:
    """Fewer steps than NSW is no proof: a run that was stopped has fewer too."""
    limit, moves_cell = tags.get("EDIFFG") or 0, tags.get("ISIF", 2) > 2
    # Symmetry may leave no force on any atom of a cell that is far from its volume.
    virial = stress * GPa * run.final_structure.volume / len(run.final_structure)
    off_volume = tags.get("ISIF") == 3 and 0 > limit > -virial / 2
    if outcar and outcar.relaxed:
        return not (off_volume and _by_vtst(tags))  # its optimiser may have left the cell alone
    early = run.nionic_steps < tags.get("NSW", 0)
    if limit < 0:
        stopped_there = early and force <= -1.05 * limit and not off_volume
        return stopped_there or (force <= -limit and not moves_cell)
    changes = np.abs(np.diff([step.get("e_fr_energy", np.nan) for step in run.ionic_steps]))
    # Conjugate gradients stop on the gain that they expect, which this file does not hold.
    at_minimum = force < RELAXED and (stress < STRAINED or not moves_cell)
    met = len(changes) > 0 and changes[0] <= limit
    return met or (at_minimum and (early or not limit))  # at 0, VASP takes all NSW steps


def vasprun_facts(file: Path, outcar: OutcarText | None, incar: Path) -> Facts:
    run, text, levels = _parsed(file)
    header = text[: text.find(b"</atominfo>")].decode("latin-1")
    last, species = run.ionic_steps[-1], header.partition('"atomtypes"')[2]
    tags, doubt = _with_unrecorded(_tags(run, header, outcar, incar), last, outcar, incar)
    free = np.array(run.initial_structure.site_properties.get("selective_dynamics", 1))
    forces = np.array(last.get("forces", [[0.0] * 3]), dtype=float)
    force = largest(np.where(free, forces, 0))
    stress = largest(np.reshape(last["stress"], (-1, 1))) / 10 if "stress" in last else None
    rows = re.findall(r"<rc> *<c> *(\d+) *</c> *<c>[^<]*</c> *<c>[^<]*</c> *<c>([^<]*)", species)
    neutral = sum(int(count) * float(valence) for count, valence in rows)
    magnetization = outcar.magnetization if outcar else None
    if magnetization is None:
        magnetization = _magnetization(levels, run.actual_kpoints_weights)
    divisions = divisions_of(run.kpoints) or (outcar.divisions if outcar else [])
    return Facts(
        tags=tags,
        titles=run.potcar_symbols,
        atoms=from_pymatgen(run.final_structure),
        energy=float(run.final_energy),
        smearing_energy=largest([[last.get("e_fr_energy", np.nan) - float(run.final_energy)]]),
        max_force=force if "forces" in last else None,
        held_force=largest(forces),
        stress=stress,
        ionic_steps=run.nionic_steps,
        electronic_converged=run.converged_electronic,
        ionic_converged=_ions_converged(run, tags, force, stress or 0, outcar),
        charge=neutral - float(tags.get("NELECT", neutral)),
        kpoints=len(run.actual_kpoints),
        mesh=mesh_name(divisions, run.actual_kpoints),
        version=run.vasp_version,
        magnetization=magnetization,
        doubt=doubt,
        details={
            "incar": json.loads(json.dumps(dict(run.incar), default=str)),
            "energies": [float(energy) for energy in IONIC_ENERGY.findall(text)],
        },
    )
