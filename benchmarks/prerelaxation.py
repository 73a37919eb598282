"""GPAW's ionic steps with and without pre-relaxation by the potential. About a core-hour.

Both arms start from the same tilted cell and use the same optimiser and force limit. Each result
is kept in benchmarks/work, so an interrupted benchmark goes on where it was.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from pathlib import Path

from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.base import Step
from perovflow.engines.choice import load_engine
from perovflow.records import Outcome
from perovflow.structures.cell import Cell
from perovflow.structures.families import PEROVSKITES

# Each in the smallest cell that holds its tilts, in formula units.
CELLS = {"LaAlO3": 2, "La2AlGaO6": 2, "Sr2AlNbO6": 2, "YAlO3": 4}
WORK = Path(__file__).parent / "work" / "prerelaxation"


def relaxed(formula, prerelax):
    folder = WORK / f"{formula}-{'helped' if prerelax else 'alone'}"
    if not (file := folder / "outcome.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        engine = load_engine({"name": "gpaw", "kpoint_density": 1.8, "prerelax": prerelax})
        start = PEROVSKITES.built(parse_formula(formula), Cell(atoms=5 * CELLS[formula]))
        for name in engine.steps(start):
            outcome = engine.run(Step(name, start, folder, []))
            assert outcome.state == "done", outcome.cause
            start = start.moved_to(outcome.geometry)
        file.write_text(outcome.model_dump_json())
    return Outcome.model_validate_json(file.read_text())


def main():
    totals = [0, 0]
    for formula, units in CELLS.items():
        helped, alone = relaxed(formula, True), relaxed(formula, False)
        totals = [totals[0] + helped.ionic_steps, totals[1] + alone.ionic_steps]
        higher = 1000 * (helped.energy - alone.energy) / (5 * units)
        print(
            f"{formula}, {5 * units} atoms: {helped.ionic_steps} steps against {alone.ionic_steps}"
            f", ending {higher:+.1f} meV/atom from it",
            flush=True,
        )
    print(f"{totals[0]} against {totals[1]} ionic steps: {1 - totals[0] / totals[1]:.0%} saved")


if __name__ == "__main__":
    main()
