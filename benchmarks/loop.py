"""Calculations that the loop needs to find a space's five lowest, against random picking.

Each space is computed once, in benchmarks/work. The campaign's own picker is then replayed on
it as two workers would drive it: every pick is made while another result is still pending.
"""

from collections import deque
from pathlib import Path

import numpy as np

import perovflow
from perovflow.campaign.file.picks import Picks
from perovflow.campaign.plan import space_of
from perovflow.campaign.selection.picker import Picker

SEEDS = 20
SPACES = {
    "electrodes": {
        "host": "LaFeO3",
        "sites": {
            "A": {
                "dopants": ["Sr", "Ba", "Ca"],
                "fractions": [0, 0.25, 0.5, 0.75, 1],
                "max_dopants": 1,
            },
            "B": {"dopants": ["Co", "Mn"], "fractions": [0, 0.25, 0.5, 0.75, 1]},
        },
    },
    "dielectrics": {
        "host": "SrTiO3",
        "sites": {
            "A": {"dopants": ["Ba", "Ca", "La", "Na"], "fractions": [0, 0.5, 1]},
            "B": {"dopants": ["Zr", "Hf", "Sc", "Ta", "Al", "Nb"], "fractions": [0, 0.5, 1]},
        },
        "screens": {"tau": False},
    },
    "lanthanides": {
        "host": "LaCrO3",
        "sites": {
            "A": {
                "dopants": ["Pr", "Nd", "Sm", "Gd", "Y", "Ca"],
                "fractions": [0, 0.5, 1],
                "max_dopants": 1,
            },
            "B": {"dopants": ["V", "Ga", "Mn", "Fe", "Mg"], "fractions": [0, 0.5, 1]},
        },
    },
}


def calculations_needed(plan, truth, seed, starter):
    changes = {"seed": seed, "picks": Picks(starter=starter)}
    picker = Picker(space_of(plan.campaign.model_copy(update=changes)))
    missing, running, spent = set(sorted(truth, key=truth.get)[:5]), deque(), 0
    while missing:
        for pick in picker.pick(2 - len(running)):
            row = {"id": pick.member.formula, "sites": pick.member.sites, "e_form": None}
            row |= {
                "kind": "candidate",
                "setup": picker.setup,
                "state": "running",
                "created": f"{spent:06}",
            }
            running.append(row | {"scheme_id": "", "scale": "", "properties": {}, "excluded": ""})
            picker.learn([running[-1]])
            missing.discard(row["id"])
            spent += 1
        row = running.popleft()
        picker.learn(
            [
                row
                | {
                    "e_form": truth.get(row["id"]),
                    "state": "done" if row["id"] in truth else "failed",
                }
            ]
        )
    return spent


def main():
    for name, space in SPACES.items():
        campaign = space | {"budget": 10_000, "objective": "formation_energy", "verify": 0}
        table = perovflow.run(campaign, Path(__file__).parent / "work" / f"loop-{name}")
        plan, truth = perovflow.check(campaign), dict(zip(table.formula, table.e_form, strict=True))
        loop, informed = (
            [calculations_needed(plan, truth, seed, starter) for seed in range(SEEDS)]
            for starter in (False, True)
        )
        draws = [np.random.default_rng(seed).permutation(plan.candidates) for seed in range(SEEDS)]
        random = np.mean([order[:5].max() + 1 for order in draws])
        print(
            f"{name}: {plan.candidates} compositions ({len(truth)} stay perovskites); "
            f"loop {np.mean(loop):.1f} (worst {max(loop)}), random {random:.1f}, "
            f"ratio {np.mean(loop) / random:.3f}; with the starter table {np.mean(informed):.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
