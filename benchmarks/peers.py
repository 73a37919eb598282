"""The fastest other ways to do the jobs of commands.py, from the same files.

One that does only a sample returns the seconds that all would take.
"""

import time
from collections import defaultdict
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import workloads
from baselines import botorch_model, plain_features, unit_cube
from botorch.acquisition.logei import qLogExpectedImprovement
from botorch.optim import optimize_acqf_discrete
from orderings import parent
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.apps.borg.hive import VaspToComputedEntryDrone
from pymatgen.core import Composition
from pymatgen.io.vasp.sets import MPRelaxSet, MPStaticSet
from relaxation import baseline
from screening import pymatgen_row
from shry import Substitutor

from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.formulas import parse_formula
from perovflow.structures.build import cubic_supercell
from perovflow.structures.files import to_pymatgen
from perovflow.thermo.phases import subsystems

np.seterr(all="warn", under="ignore")  # importing shry makes them all errors


def scaled(work, items, total):
    began = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - began) * total / len(items)


def screen(times):
    space = Candidates(**workloads.space_of(times)).space
    sample = space.perovskites(np.random.default_rng(0).choice(space.size, 500))
    return scaled(pymatgen_row, sample, space.size)


def orderings(times):
    share = workloads.DOPANTS[times] / 27
    found = Substitutor(parent({"La": 1 - share, "Sr": share}))
    for k, (cell, weight) in enumerate(
        zip(found.structure_writers(), found.weights(), strict=True)
    ):
        cell.to(f"POSCAR-{k}-{weight}", "poscar")


def inputs(times):
    cell = to_pymatgen(cubic_supercell(parse_formula(workloads.FORMULAS[0]), 4 * times))
    for kind in (MPRelaxSet, MPStaticSet):
        kind(cell).write_input(kind.__name__, potcar_spec=True)


def relax(times):
    return scaled(baseline, workloads.FORMULAS[: min(times, 3)], times)


def import_runs(times):
    with Pool(2) as pool:
        folders = list(map(str, Path("runs").glob("*/*")))
        pool.map(VaspToComputedEntryDrone(inc_structure=True).assimilate, folders)


def hull(times):
    """With one diagram for each system, and without the time to read the phases."""
    by_system = defaultdict(list)
    for row in pd.read_csv(workloads.PHASES, keep_default_na=False).itertuples():
        by_system[tuple(sorted(row.chemsys.split("-")))].append(row)
    compounds = {
        frozenset((c := parse_formula(f)).elements): c for f in pd.read_csv("many.csv").formula
    }

    def height(compound):
        rows = [row for part in subsystems([compound.elements]) for row in by_system[part]]
        entries = [PDEntry(c := Composition(r.formula), r.e_form * c.num_atoms) for r in rows]
        PhaseDiagram(entries).get_hull_energy(Composition(compound.counts))

    return scaled(height, list(compounds.values())[:20], len(compounds))


def described(*files):
    table = pd.concat(map(pd.read_csv, files))
    return unit_cube(
        plain_features(list(map(parse_formula, table.formula)))
    ), table.e_form.to_numpy()


def train(times):
    """BoTorch's one fit, with no validation."""
    botorch_model(*described("known.csv"))


def predict(times):
    began, (x, y), known = time.perf_counter(), described("known.csv", "many.csv"), 150 * times
    reading, model = time.perf_counter() - began, botorch_model(x[:known], y[:known])
    with torch.no_grad():
        parts = torch.as_tensor(x[known:]).split(500)
        return reading + scaled(lambda part: model.posterior(part).variance, parts, len(parts))


def replay(times):
    """One batch at half the budget stands for all."""
    (x, y), known = described("known.csv"), 10 * times

    def batch(_):
        rule = qLogExpectedImprovement(botorch_model(x[:known], y[:known]), -y[:known].min())
        optimize_acqf_discrete(rule, 10, torch.as_tensor(x[known:]), max_batch_size=256)

    return scaled(batch, [0], 2 * times - 1)
