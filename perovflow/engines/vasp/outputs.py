"""Reads a VASP folder and judges it. Runs of the engine and imported ones pass the same tests."""

import errno
import json
import math
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from monty.io import zopen
from monty.os.path import zpath

from perovflow.engines.dft import basis_text
from perovflow.engines.vasp.facts import Facts
from perovflow.engines.vasp.outcar import OutcarText, outcar_facts
from perovflow.engines.vasp.scheme import is_on, meta_gga_of, potcar_label, scheme_of
from perovflow.engines.vasp.vasprun import vasprun_facts
from perovflow.engines.vasp.versions import lacking
from perovflow.errors import InputError
from perovflow.records import Geometry, Outcome, Scheme, Verdict

OUTPUT = re.compile(r"(vasprun\.xml|OUTCAR)(\.relax\d+|\.static)?(\.gz|\.bz2|\.xz)?", re.I)


@dataclass(frozen=True)
class Run:
    """A judged run. Without readable output it has only its outcome's state and cause."""

    outcome: Outcome
    scheme: Scheme | None = None
    facts: Facts | None = None
    # Why the functional that was asked for may not be the one that ran.
    wrong_functional: str = ""

    @property
    def complete(self) -> bool:
        return self.facts is not None

    @property
    def charge(self) -> float:
        return round(self.facts.charge, 4) if self.facts else 0

    @property
    def kpoints(self) -> int:
        return self.facts.kpoints if self.facts else 0

    @property
    def mesh(self) -> str:
        return self.facts.mesh if self.facts else ""


def last_outputs(folder: Path) -> tuple[dict[str, Path], str]:
    """The last stage's vasprun.xml and OUTCAR, where it has them, and its suffix."""

    def stage(suffix: str) -> float:
        return {"": math.inf, ".static": 1e9}.get(suffix) or int(suffix.removeprefix(".relax"))

    files = sorted(folder.iterdir(), key=lambda file: file.lstat().st_mtime)
    found = [
        (m[1].lower(), (m[2] or "").lower(), f) for f in files if (m := OUTPUT.fullmatch(f.name))
    ]
    last = max((suffix for _, suffix, _ in found), key=stage, default="")
    return {kind: file for kind, suffix, file in found if suffix == last}, last


def _basis(facts: Facts) -> dict[str, str]:
    tags, found = facts.tags, dict[str, set[str]]()
    defaults = {"LDAUU": 0, "LDAUL": 2, "LDAUJ": 0}
    tables = [(np.atleast_1d(tags.get(tag, [])), default) for tag, default in defaults.items()]
    for k, title in enumerate(facts.titles):
        u, l, j = (table[k] if k < len(table) else default for table, default in tables)  # noqa: E741
        kind = int(np.atleast_1d(tags.get("LDAUTYPE", 2))[0])
        on = is_on(tags.get("LDAU")) and l >= 0
        label = potcar_label(title)
        text = basis_text(label, float(u), int(l), float(j), kind) if on else label
        found.setdefault(re.split("[^A-Za-z]", label)[0], set()).add(text)
    return {symbol: " and ".join(sorted(texts)) for symbol, texts in found.items()}


def _verdict(facts: Facts, outcar: OutcarText | None) -> tuple[Verdict, str]:
    tags = facts.tags
    steps, method = int(tags.get("NSW", 0)), int(tags.get("IBRION", -1))
    if outcar and (outcar.aborted or (outcar.stopped and steps > 0 and not outcar.relaxed)):
        return "cut_short", "it was stopped by a STOPCAR before it converged"
    if facts.energy is None or not math.isfinite(facts.energy):
        return "failed", "its output has no finite energy"
    if outcar and outcar.finished and abs((outcar.energy or facts.energy) - facts.energy) > 1e-3:
        return (
            "failed",
            "its vasprun.xml and OUTCAR give different energies, so are of different runs",
        )
    other = {
        "molecular dynamics": method == 0 and steps > 0,
        "a finite-difference run": method in (5, 6),
        "a run in a finite electric field": is_on(tags.get("LCALCEPS")),
        "an NMR run": is_on(tags.get("LCHIMAG")),
        "by a potential with no energy functional": meta_gga_of(tags) in ("MBJ", "LMBJ"),
        "not self-consistent": int(tags.get("ICHARG", 2)) >= 10,
        "under pressure": float(tags.get("PSTRESS", 0)) != 0,
        "by a machine-learned force field": is_on(tags.get("ML_LMLFF")),
    }
    if kind := next((name for name, true in other.items() if true), None):
        return "failed", f"it is {kind}, so its energy is not the ground state's"
    if not facts.electronic_converged:
        return "unconverged", "its last electronic loop reached NELM"
    if steps > 1 and method in (1, 2, 3) and not facts.ionic_converged:
        return "unconverged", f"its relaxation had not met EDIFFG after {facts.ionic_steps} steps"
    return "done", ""


def _change(action: dict[str, Any]) -> str:
    ((verb, what),) = action["action"].items()
    if verb == "_set":
        return ", ".join(f"{tag} = {value}" for tag, value in what.items())
    if verb == "_file_copy":
        return f"{action['file']} copied to {what['dest']}"
    return " ".join([verb.strip("_").replace("_", " "), action.get("file") or ", ".join(what)])


def corrections(folder: Path) -> list[str]:
    """What custodian changed, a line for each error."""
    try:
        with zopen(zpath(str(folder / "custodian.json")), "rb") as file:
            made = [c for job in json.load(file) for c in job["corrections"]]
        remedies = ["; ".join(map(_change, c["actions"] or [])) or "no remedy" for c in made]
        return [f"{', '.join(c['errors'])}: {r}" for c, r in zip(made, remedies, strict=True)]
    except (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError):
        return []  # they explain a result, and cannot change it


def _judged(facts: Facts, outcar: OutcarText | None, step: str, made: list[str]) -> Run:
    state, cause = _verdict(facts, outcar)
    # Some POTCARs of the PBE releases are titled as LDA ones are.
    families = {title.split()[0] for title in facts.titles}
    default_gga = "PE" if "PAW_PBE" in families else "91" if "PAW_GGA" in families else "CA"
    spin = int(facts.tags.get("ISPIN", 1)) == 2 and not is_on(facts.tags.get("LNONCOLLINEAR"))
    moments = outcar.moments(len(facts.atoms)) if outcar and spin else None
    outcome = Outcome(
        step=step,
        state=state,
        cause=cause,
        energy=facts.energy if facts.energy is not None and math.isfinite(facts.energy) else None,
        geometry=Geometry.of(facts.atoms).model_copy(update={"moments": moments}),
        basis=_basis(facts),
        ionic_steps=facts.ionic_steps,
        max_force=facts.max_force,
        corrections=made,
        versions={"vasp": facts.version},
        details=facts.details,
    )
    scheme = scheme_of(facts.tags, default_gga)
    if wrong := lacking(facts.tags, facts.version, bool(outcar and outcar.meta_gga)):
        scheme = scheme.model_copy(update={"method": f"unconfirmed-{scheme.method}"})
    return Run(outcome, scheme, facts, wrong)


def _facts(files: dict[str, Path], outcar: OutcarText | None, inputs: list[Path]) -> Facts:
    """From vasprun.xml, or from a complete OUTCAR if vasprun.xml is missing or damaged."""
    if "vasprun.xml" not in files:
        if outcar and outcar.finished:
            return outcar_facts(outcar, *inputs)
        truncated = f"{files['outcar'].name} is truncated: the run did not end" if files else ""
        raise InputError(truncated or "it has no vasprun.xml or OUTCAR")
    try:
        return vasprun_facts(files["vasprun.xml"], outcar, inputs[0])
    except Exception as error:
        if outcar and outcar.finished and not isinstance(error, InputError):
            with suppress(Exception):  # the first error is then the one to report
                return outcar_facts(outcar, *inputs)
        raise


def read_run(folder: Path, step: str) -> Run:
    reading, made = folder, corrections(folder)
    try:
        files, suffix = last_outputs(folder)
        inputs = [Path(zpath(str(folder / f"{name}{suffix}"))) for name in ("INCAR", "KPOINTS")]
        with warnings.catch_warnings(action="ignore"):
            outcar = OutcarText(reading := files["outcar"]) if "outcar" in files else None
            reading = files.get("vasprun.xml", reading)
            return _judged(_facts(files, outcar, inputs), outcar, step, made)
    except InputError as error:
        cause = str(error)
    except Exception as error:  # the parsers raise whatever a damaged file provokes
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        said = " ".join(str(error).split())
        cause = f"{reading.name} is truncated or damaged ({type(error).__name__}: {said:.100})"
    return Run(Outcome(step=step, state="failed", cause=cause, corrections=made))
