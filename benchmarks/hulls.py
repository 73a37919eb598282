"""Hulls of 70,000 five-element candidates, beside pymatgen with one diagram for each system."""

import time
from collections import defaultdict

import numpy as np
import pandas as pd
from common import DATA
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.core import Composition

import perovflow
from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.stoichiometries import A_ELEMENTS, B_ELEMENTS
from perovflow.thermo.phases import subsystems

COUNT, SAMPLE = 70_000, 700

if __name__ == "__main__":
    sites = {"A": sorted(set(A_ELEMENTS) - {"Ra"}), "B": B_ELEMENTS}
    space = Candidates(families="AA'BB'O6", sites=sites).space
    drawn = space.perovskites(np.random.default_rng(0).permutation(space.size))
    compounds = [p for p in drawn if len(p.elements) == 5][:COUNT]
    table = pd.DataFrame({"formula": [p.formula for p in compounds], "e_form": -2.0})
    began = time.perf_counter()
    ours = perovflow.hull(table, DATA / "mp2019_all.csv.gz")
    seconds = time.perf_counter() - began

    by_system = defaultdict(list)
    for row in pd.read_csv(DATA / "mp2019_all.csv.gz", keep_default_na=False).itertuples():
        by_system[tuple(sorted(row.chemsys.split("-")))].append(
            PDEntry(c := Composition(row.formula), row.e_form * c.num_atoms)
        )
    began, theirs = time.perf_counter(), []
    for compound in compounds[:SAMPLE]:
        diagram = PhaseDiagram(
            [e for part in subsystems([compound.elements]) for e in by_system[part]]
        )
        entry = PDEntry(compound.counts, -10.0)
        theirs.append(diagram.get_decomp_and_e_above_hull(entry, allow_negative=True)[1])
    systems = len({frozenset(p.elements) for p in compounds})
    peer = (time.perf_counter() - began) / SAMPLE * systems
    print(f"perovflow: {seconds:.1f} s for {COUNT:,} in {systems:,} systems, reading included")
    print(
        f"pymatgen: {peer:.0f} s, scaled from {SAMPLE} systems; {peer / seconds:.0f} times as long"
    )
    print(f"Largest difference: {np.abs(ours.e_above_hull[:SAMPLE] - theirs).max():.1e} eV/atom")
