"""workflows/gpaw_titanates.yaml beside the Materials Project. About half a core-hour.

The known value is that of its lowest five-atom cell, without corrections, as GPAW's is.
"""

import os
from pathlib import Path

import pandas as pd

import perovflow
from perovflow.chemistry.formulas import parse_formula
from perovflow.thermo.references import shipped_energy

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PEROVFLOW_DATA", ROOT.parent / "shared" / "data"))


def known(formula):
    index = pd.read_csv(DATA / "mp_structures_index.csv").query(
        "formula == @formula and n_sites == 5"
    )
    elements = sum(
        shipped_energy(e, "mp") * (3 if e == "O" else 1) for e in parse_formula(formula).elements
    )
    return index.energy_per_atom.min() - elements / 5


if __name__ == "__main__":
    table = perovflow.run(ROOT / "workflows" / "gpaw_titanates.yaml", ROOT / "benchmarks/work/gpaw")
    table["materials_project"] = table.formula.map(known)
    print(
        table[["formula", "e_form", "materials_project", "engine"]].round(3).to_string(index=False)
    )
