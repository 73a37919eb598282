"""Judges again the runs that an earlier version imported, whose folders may be gone."""

from collections.abc import Iterable
from pathlib import Path

from perovflow.campaign.imported.pairing import paired
from perovflow.engines.dft import MP_U
from perovflow.engines.vasp.existing import READER, imported, perovskite_of, stamp
from perovflow.engines.vasp.suitability import lacks_spin, unrelaxed, wrong_ytterbium
from perovflow.engines.vasp.versions import lacking
from perovflow.records import Calculation
from perovflow.stores.database import Database
from perovflow.workflows.derived import save_results


def _is_outdated(run: Calculation) -> bool:
    return run.setup == "imported" and run.settings.get("reader", 1) < READER


def _doubt(run: Calculation) -> str:
    """What the record alone shows against the run, or fails to show for it."""
    outcome, counts = run.outcomes[-1], run.geometry.counts
    method = run.scheme.method.upper().removesuffix("-HYBRID").split()[0]
    if "MBJ" in method:
        return "it is by a potential with no energy functional"
    # These were given only to runs with spin.
    had_spin = (
        run.settings.get("spin")
        or run.geometry.moments is not None
        or (run.scale == "mp" and set(MP_U) & set(counts))
        or (run.kind == "reference" and not {"Cr", "Mn"} & set(counts))
    )
    unknown_spin = "its spin is not recorded, and its folder has changed or gone"
    return (
        lacking(run.scheme.settings | {"METAGGA": method}, outcome.versions.get("vasp", ""))
        or wrong_ytterbium(outcome)
        or unrelaxed(outcome.max_force)
        or unknown_spin * bool(lacks_spin(outcome) and not had_spin)
        # Of a relaxed perovskite, the sites were withheld only under stress.
        or "its lattice is strained" * bool(not run.sites and perovskite_of(run.geometry))
    )


def _withdrawn(run: Calculation) -> Calculation:
    if run.state != "done" or run.excluded or not (doubt := _doubt(run)):
        return run
    cause = f"no formation energy: {doubt}"
    return run.updated(kind="imported", excluded=doubt, cause=cause, e_form=None, sites=None)


def judged_again(stored: list[Calculation]) -> list[Calculation]:
    """One campaign's records, with its imported runs as this version judges and pairs them.

    A run whose folder is unchanged is read again, and gets another id if its state or energy then
    differs. Any other keeps its energy, but loses its vacancy energy, and also its formation
    energy if its record gives cause. Whatever is derived must then be derived again.
    """
    outdated = [run for run in stored if _is_outdated(run)]
    unchanged = [run for run in outdated if stamp(Path(run.folder)) == run.settings["stamp"] != ""]
    again = {
        old.id: new.updated(campaign=old.campaign, created=old.created, ended=old.ended)
        for old, new in zip(
            unchanged, (imported(Path(run.folder)) for run in unchanged), strict=True
        )
    }
    again |= {run.id: _withdrawn(run) for run in outdated if run.id not in again}
    records = {run.id: run for run in (again.get(old.id, old) for old in stored)}
    runs = [run for run in records.values() if (run.setup, run.state) == ("imported", "done")]
    return list((records | {run.id: run for run in paired(runs if outdated else [])}).values())


def replace_runs(database: Database, runs: list[Calculation], gone: Iterable[str] = ()) -> None:
    """A run may have been a reference when it was last read. What rested on it is derived again."""
    replaced = {*gone, *(run.id for run in runs)}
    references = database.find(kind="reference")
    kept = [c for c in references if c.id not in replaced]
    schemes = sorted({c.scheme_id for c in references if c.id in replaced})
    resting = database.find(scheme_id=schemes, state="done") if schemes else []
    others = [c for c in resting if c.id not in replaced and c.kind != "reference"]
    save_results(database, others + runs, kept)
    database.remove(sorted(replaced - {run.id for run in runs}))


def update_imported(database: Database) -> None:
    """Brings the runs that an earlier version imported in line with this one."""
    stored = {run.id: run for run in database.find(setup="imported")}
    runs = judged_again(list(stored.values()))
    changed = [run for run in runs if run != stored.get(run.id)]
    replace_runs(database, changed, set(stored) - {run.id for run in runs})
