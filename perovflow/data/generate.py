"""Computes the tables beside this file again, with the built-in potential.

    python -m perovflow.data.generate WORK

WORK is a folder that keeps what is finished, so that the command can be stopped and resumed. It
takes about two core-hours.
"""

import json
import logging
import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np

from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.composition import Perovskite, share_text
from perovflow.chemistry.elements import LOWEST_VALENCE, radius
from perovflow.chemistry.stoichiometries import A_ELEMENTS, B_ELEMENTS
from perovflow.chemistry.ytterbium import ESTIMATED, wrong_valence
from perovflow.commands.workspace import follow_compound, workspace
from perovflow.engines.phases import low_phases, lowest_of_each
from perovflow.engines.potential import UNTRAINED, Potential
from perovflow.learning.priors import TUNING_FILE, fitted_starter, starter_tuning
from perovflow.structures.cell import Cell
from perovflow.thermo.formation import formation_energy
from perovflow.thermo.phases import OFFLINE_CATIONS, Phase, System
from perovflow.workflows.study import Study

HERE = Path(__file__).parent
LABEL = f"""\
# Computed by the machine-learned potential {Potential().scheme.method}. These are not DFT.
# e_form is in eV/atom, on the scale of the Materials Project's 2020 corrections.
# Written by generate.py.
"""
MIXED = {"A2BB'O6": 450, "AA'B2O6": 200, "AA'BB'O6": 350}
DEFICIENT = {"ABO3": 60, "A2BB'O6": 110, "AA'B2O6": 80}
SMALLEST_ON_A = 1.0  # Å
LARGE = "Ca Sr Ba La Y Pr Nd Sm Gd Na K Mg Bi Pb Zn Ce Dy Ho Er Li Rb Cs Cd".split()
SMALL = "Ti V Cr Mn Fe Co Ni Cu Al Ga Sc Zr Hf Nb Ta".split()
RARER = "Mo W Sn Ru Ir Si Ge Re Os Pd Pt Rh In Sb Tc".split()


def _drawn(count: int, having: str = "O", **space: object) -> list[Perovskite]:
    """A seeded sample of those that pass the screens."""
    spanned = Candidates.model_validate(space)
    passed = np.flatnonzero(spanned.screened().passed)
    passed = passed[spanned.space.compositions(passed).has(having)]
    numbers = np.random.default_rng(0).choice(passed, min(count, len(passed)), False)
    return spanned.space.perovskites(numbers)


def starter_compounds() -> list[Perovskite]:
    """Every ABO3, and samples: double, deficient, and with each further cation on either site."""
    a = [symbol for symbol in [*A_ELEMENTS, "Bi"] if symbol not in UNTRAINED]
    sites = {"A": a, "B": B_ELEMENTS}
    found = [Perovskite.of({first: "1"}, {second: "1"}) for first in a for second in B_ELEMENTS]
    for counts, deltas in ((MIXED, "0"), (DEFICIENT, "1/8 1/4 1/2")):
        for name, count in counts.items():
            found += _drawn(count, families=name, sites=sites, oxygen_deficiency=deltas)
    for site, double in (("A", "AA'B2O6"), ("B", "A2BB'O6")):
        for cation in sorted(OFFLINE_CATIONS - set(sites[site])):
            if site == "B" or radius(cation, LOWEST_VALENCE[cation], "A") > SMALLEST_ON_A:
                others = {k: [e for e in listed if e != cation] for k, listed in sites.items()}
                wider = others | {site: [*others[site], cation]}
                found += _drawn(2, cation, families="ABO3", sites=wider)
                found += _drawn(5, cation, families=double, sites=wider)
    return found


def write_starter(work: Path) -> None:
    """A cell that does not stay a perovskite keeps the energy that it came to."""
    engine, compounds = Potential(max_steps=150), starter_compounds()
    study = Study(engine)
    wanted = [study.of_given(compound, Cell()) for compound in compounds]
    with workspace(study, wanted, None, work / "starter") as runner:
        for calculation in wanted:
            follow_compound(runner, calculation, [], study)
        runner.run()
        results, references = runner.database.as_stored(wanted), runner.references
    caveat = (
        "# For guesses only: a cell that collapsed or did not converge keeps its last energy.\n"
    )
    lines = [f"{LABEL}{caveat}formula,e_form\n"]
    for compound, result in zip(compounds, results, strict=True):
        if wrong_valence(compound.counts, ESTIMATED):
            continue
        found = formation_energy(result.updated(energy=result.outcomes[-1].energy), references)
        formula = f"({compound.a.text(1)})({compound.b.text(1)})O{share_text(3 - compound.delta)}"
        lines.append(f"{formula},{found.e_form:.4f}\n")
    (HERE / "starter.csv").write_text("".join(lines))


def shipped_systems() -> list[System]:
    pairs = [
        *product(LARGE, SMALL + RARER),
        *combinations(LARGE, 2),
        *combinations(SMALL + RARER, 2),
        *product(["Tl", "Th", "U"], SMALL + RARER),
    ]
    return [
        *((symbol,) for symbol in sorted(OFFLINE_CATIONS)),
        *sorted({tuple(sorted(pair)) for pair in pairs}),
    ]


def write_phases(work: Path) -> None:
    (journal := work / "phases.jsonl").touch()
    lines = map(json.loads, journal.read_text().splitlines())
    done = {tuple(system): [Phase(*row) for row in rows] for system, rows in lines}
    rows = [f"{LABEL}formula,prototype,cations,e_form\n"]
    for system in shipped_systems():
        if system not in done:
            simpler = [phase for symbol in system for phase in done.get((symbol,), [])]
            done[system] = low_phases(system, simpler)
            with journal.open("a") as file:
                file.write(json.dumps([system, done[system]]) + "\n")
        listed = [",".join(map(str, phase)) + "\n" for phase in lowest_of_each(done[system])]
        rows += listed or [f",,{' '.join(system)},\n"]
    (HERE / "phases.csv").write_text("".join(rows))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("perovflow").setLevel(logging.INFO)
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    write_phases(folder)
    write_starter(folder)
    (HERE / TUNING_FILE).write_text(starter_tuning(fitted_starter(tune=True)))
