"""One calculation, and where each of its numbers came from."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perovflow.campaign.results import units_of
from perovflow.campaign.store import open_campaign
from perovflow.chemistry.formulas import parse_formula
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.properties.registry import BUILT_IN
from perovflow.records import Calculation
from perovflow.stores.database import Database
from perovflow.thermo.formation import Formation, formation_energy


def lookup(database: Database, name: str) -> Calculation:
    """By id, the start of one, or formula. Of several with one formula, the present setup's."""
    if found := database.get([name]):
        return found[0]
    formulas = {name}
    with suppress(InputError):
        formulas.add(parse_formula(name).formula)
    rows = database.rows(["id", "formula", "setup", "parent"])
    rows = [row for row in rows if row["formula"] in formulas or row["id"].startswith(name)]
    compounds = {row["id"] for row in rows}
    rows = [row for row in rows if row.get("parent") not in compounds]
    setup = database.campaign().setup
    ids = [row["id"] for row in rows if row["setup"] == setup] or [row["id"] for row in rows]
    if len(ids) != 1:
        several = (
            f"matches {len(ids)} calculations ({', '.join(ids[:5])})"
            if ids
            else "matches no calculation"
        )
        raise InputError(f"'{name}' {several} in {database.directory}. `export` lists the ids.")
    return database.get(ids)[0]


@dataclass(frozen=True)
class Provenance:
    calculation: Calculation
    folder: Path
    formation: Formation | None
    units: dict[str, str]  # of the properties that are shown

    def __str__(self) -> str:
        c = self.calculation
        lines = [
            ("Calculation", f"{c.id}, {c.kind}"),
            ("Formula", f"{c.formula}, {c.atoms} atoms"),
            ("Variant", c.variant),
            ("Belongs to", c.parent),
            ("State", c.state + (f": {c.cause}" if c.cause else "")),
            ("Engine", c.engine + (" (not DFT)" if c.origin == "potential" else "")),
            ("Scheme", f"{c.scheme_id}: {c.scheme}"),
            ("Settings", ", ".join(f"{key}={value}" for key, value in c.settings.items() if value)),
            ("Folder", str(self.folder)),
            ("Reused from", c.reused_from),
        ]
        if c.prediction:
            lines.append(("Predicted", f"{c.prediction.mean:.4f} ± {c.prediction.std:.4f} eV/atom"))
        if c.energy is not None:
            lines.append(("Energy", f"{c.energy:.5f} eV, uncorrected"))
        if formation := self.formation:
            lines.append(("MP2020", f"{formation.correction:+.4f} eV" * (c.scale == "mp")))
            lines += [
                (f"Reference {e}", f"{value:.4f} eV/atom, from {source}")
                for e, (value, source) in formation.references.items()
            ]
        if c.e_form is not None:
            lines.append(("e_form", f"{c.e_form:.4f} eV/atom"))
        lines += [
            (name, f"{value:.4f} {self.units[name]}")
            for name, value in c.properties.items()
            if name in self.units
        ]
        lines.append(("Note", c.note))
        lines.append(("Measured from", c.measured_from))
        lines += [
            ("  Vacancy", f"{s.name}, ×{s.multiplicity}: {s.difference:+.4f} eV in {s.calculation}")
            for s in (c.vacancies.sites if c.vacancies else ())
        ]
        for number, attempt in enumerate(c.attempts, 1):
            cause = f": {attempt.cause}" if attempt.cause else ""
            lines.append(
                (
                    f"Attempt {number}",
                    f"{attempt.submitted[:19]} UTC, {attempt.executor}, "
                    f"{attempt.ending or 'running'}{cause}",
                )
            )
        for step in c.outcomes:
            used = "".join(f", {package} {version}" for package, version in step.versions.items())
            lines.append(
                (
                    f"Step {step.step}",
                    f"{step.state}, {step.ionic_steps} ionic steps, {step.seconds:.1f} s{used}",
                )
            )
            lines += [("  Correction", correction) for correction in step.corrections]
        if c.outcomes and (last := c.outcomes[-1]).geometry:
            lines.append(("Basis", ", ".join(last.basis.values())))
            moments = zip(last.geometry.symbols, last.geometry.moments or [], strict=False)
            lines.append(("Moments", " ".join(f"{e}{m:+.1f}" for e, m in moments if abs(m) > 0.3)))
        return "\n".join(f"{name + ':':<16}{text}" for name, text in lines if text)


def show(directory: Where, calculation: str) -> Provenance:
    """`calculation` is an id, the start of one, or a formula."""
    with open_campaign(directory) as database:
        found = lookup(database, calculation)
        known = found.e_form is not None and found.outcomes
        formation = formation_energy(found, database.find(kind="reference")) if known else None
        units = {each.name: each.unit for each in BUILT_IN} | units_of(database.campaign())
        return Provenance(found, database.directory / found.folder, formation, units)
