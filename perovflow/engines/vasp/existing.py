"""Someone's finished VASP folders as calculation records."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ase.build import bulk

from perovflow.chemistry.composition import Perovskite, reduced_formula
from perovflow.chemistry.elements import LOWEST_VALENCE
from perovflow.engines.dft import MP_U
from perovflow.engines.vasp import suitability
from perovflow.engines.vasp.facts import Facts
from perovflow.engines.vasp.outputs import OUTPUT, Run, last_outputs, read_run
from perovflow.engines.vasp.scheme import MP_SCHEME, has_mp_basis
from perovflow.errors import SchemeError
from perovflow.records import Calculation, Geometry, Outcome, Scheme, digest, now
from perovflow.structures.hosts import Host
from perovflow.structures.slabs import vacuum_axes
from perovflow.structures.topology import Octahedra
from perovflow.thermo.references import GASES, reference_start

# Signs of a VASP run, which is then listed even if it has no output to read.
TRACES = re.compile(r"(INCAR|CONTCAR|OSZICAR|LOCPOT|CHGCAR|OUTCAR|vasprun|vasp\.)", re.I)
# Raise it whenever a folder may be judged otherwise than before. `import` then reads all again.
READER = 2
UNSTRAINED = 1.0  # GPa, for a reference
FERROMAGNETS = {"O", "Fe", "Co", "Ni", "Gd", "Eu"}
UNKNOWN = Scheme(program="vasp", method="unknown")


def vasp_folders(root: Path, skipped: str) -> Iterator[Path]:
    """Leaves out any tree with a file named `skipped`. Follows links, but never twice."""
    seen, unreadable = set[Path](), list[Path]()
    for name, folders, files in os.walk(
        root, True, lambda e: unreadable.append(Path(e.filename)), True
    ):
        folder = Path(name).resolve()
        if folder in seen:
            folders.clear()
            continue
        seen.add(folder)
        folders[:] = sorted(f for f in folders if not (f == "runs" and skipped in files))
        if any(OUTPUT.fullmatch(file) or TRACES.match(file) for file in files):
            yield folder
    yield from unreadable


def stamp(folder: Path) -> str:
    """Changes when the folder's outputs do, or the inputs that fill an OUTCAR's gaps."""
    try:
        inputs = sorted([*folder.glob("INCAR*"), *folder.glob("KPOINTS*")])
        files = [*last_outputs(folder)[0].values(), *filter(Path.exists, inputs)]
        return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    except OSError:
        return ""


def _is_reference(facts: Facts, outcome: Outcome) -> bool:
    """A relaxed bulk element or its molecule; not a slab, an atom, or singlet O2."""
    assert outcome.geometry is not None
    symbol, atoms = outcome.geometry.symbols[0], outcome.geometry.atoms()
    if len(outcome.geometry.counts) > 1:
        return False
    moment = abs(facts.magnetization or sum(outcome.geometry.moments or ())) / len(atoms)
    if symbol in FERROMAGNETS and suitability.open_shells(outcome) and moment < 0.3:
        return False
    if symbol in GASES:
        return len(atoms) == 2 and atoms.get_distance(0, 1, mic=True) < 1.15 * GASES[symbol][0]
    if facts.stress is None or facts.stress > UNSTRAINED:
        return False
    try:
        ground = reference_start(symbol).geometry.atoms()
    except SchemeError:
        ground = atoms
    if symbol == "Yb" and not outcome.basis.get("Yb", "").startswith("Yb_3"):
        ground = bulk("Yb")  # the divalent metal, which is over a third larger
    ratio = (atoms.get_volume() / len(atoms)) / (ground.get_volume() / len(ground))
    return bool(0.75 < ratio < 1.25) and not vacuum_axes(atoms)


def perovskite_of(geometry: Geometry) -> Perovskite | None:
    atoms = geometry.atoms()
    if set(atoms.symbols) - {"O"} - set(LOWEST_VALENCE) or not (network := Octahedra.find(atoms)):
        return None
    return Host.of_atoms(atoms, network).composition


def _scheme(run: Run) -> Scheme:
    if not (run.scheme and run.facts):
        return UNKNOWN
    settings = suitability.functional_changes(run.facts.tags) | run.scheme.settings
    return run.scheme.model_copy(update={"settings": settings})


def _for_pairing(facts: Facts) -> dict[str, Any]:
    """What a host and its defect are compared by, which must outlast their folders."""
    return {
        "spin": suitability.is_spin_polarised(facts.tags),
        "magnetization": facts.magnetization,
        "numerics": suitability.numerics(facts.tags),
        "smearing": suitability.smearing(facts.tags),
        "smearing_energy": facts.smearing_energy,
    }


def _of_result(run: Run, outcome: Outcome, settings: dict[str, Any]) -> dict[str, Any]:
    """The fields that only a converged run has."""
    facts, geometry = run.facts, outcome.geometry
    assert facts and geometry
    flaw = run.wrong_functional or suitability.unsuitable(facts, outcome)
    strain = "" if flaw else suitability.strained(facts)
    found: dict[str, Any] = {
        "energy": outcome.energy,
        "excluded": flaw or strain,
        "settings": settings | _for_pairing(facts) | {"only_strained": bool(strain)},
    }
    if flaw or strain:
        return found
    if perovskite := perovskite_of(geometry):
        return found | {"formula": perovskite.formula, "sites": perovskite.sites}
    return found | ({"kind": "reference"} if _is_reference(facts, outcome) else {})


def imported(folder: Path) -> Calculation:
    """With no campaign yet. A folder's results are told apart, so a later run replaces none."""
    before, run = stamp(folder), read_run(folder, "imported")
    outcome, scheme = (
        run.outcome.model_copy(update={"folder": str(folder), "details": None}),
        _scheme(run),
    )
    geometry, done = outcome.geometry, outcome.state == "done"
    on_mp = (
        run.facts is not None
        and scheme == MP_SCHEME
        and has_mp_basis(outcome.basis)
        and (suitability.is_spin_polarised(run.facts.tags) or not set(MP_U) & set(outcome.basis))
    )
    hubbard = "+U" * any("U=" in text for text in outcome.basis.values())
    settings = {"stamp": before, "reader": READER, "charge": run.charge, "mesh": run.mesh}
    record = Calculation(
        campaign="",
        id=digest([str(folder), outcome.energy if done else None]),
        kind="imported",
        formula=reduced_formula(geometry.counts) if geometry else "",
        state="unconverged" if outcome.state == "cut_short" else outcome.state,
        cause=outcome.cause,
        engine=f"imported:vasp:{scheme.method}{hubbard}" if run.scheme else "imported:vasp",
        origin="imported",
        scheme=scheme,
        scheme_id=scheme.id,
        scale="mp" if on_mp else "own",
        setup="imported",
        settings=settings,
        outcomes=[outcome],
        atoms=len(geometry.symbols) if geometry else 0,
        folder=str(folder),
        ended=now(),
    )
    return record.updated(**_of_result(run, outcome, settings)) if done else record
