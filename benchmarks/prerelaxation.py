"""GPAW's ionic steps with and without pre-relaxation by the potential. About an hour of one core.

Both arms start from the same tilted cell and use the same optimiser. Runs are kept in
benchmarks/work, so an interrupted benchmark goes on where it was.
"""

import sys
from pathlib import Path

import perovflow

FORMULAS = ["CaTiO3", "Ca2TiZrO6", "SrCaZr2O6"]
WORK = Path(__file__).parent / "work"


def arm(name, prerelax, workers):
    engine = {"name": "gpaw", "kpoint_density": 2, "prerelax": prerelax}
    perovflow.relax(FORMULAS, engine, atoms=10, workers=workers, directory=WORK / "prerelaxation")
    table = perovflow.export(WORK / "prerelaxation")
    found = [perovflow.show(WORK / "prerelaxation", key).calculation for key in table.id]
    ours = [c for c in found if c.kind == "relaxation" and bool(c.settings["prerelax"]) == prerelax]
    for c in ours:
        print(
            f"{name} {c.formula}: {c.state}, {c.outcomes[-1].ionic_steps} steps, "
            f"{c.energy / 10:.4f} eV/atom",
            flush=True,
        )
    return sum(c.outcomes[-1].ionic_steps for c in ours)


if __name__ == "__main__":
    workers = int(sys.argv[1]) if sys.argv[1:] else None
    helped, alone = arm("pre-relaxed", True, workers), arm("DFT alone", False, workers)
    print(f"{helped} against {alone} ionic steps: {1 - helped / alone:.0%} saved")
