"""Pt and Ag on the TiO2 monolayer by the potential: beside the DFT table, and picks beside draws.

About an hour of one core, kept in benchmarks/work.
"""

import numpy as np
import pandas as pd
from common import DATA, HERE, WORK

import perovflow
from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.selection.history import Result
from perovflow.campaign.selection.picker import Picker
from perovflow.campaign.spaces.dopant_sites import DopantSpace
from perovflow.yamlfile import read_yaml

CAMPAIGN = read_yaml(HERE.parent / "workflows" / "tio2_monolayer.yaml")
DRAWS = {
    "Pt": {"dopants": ["Pt"], "draws": 3, "budget": 84},
    "Pt12": {"dopants": ["Pt"], "counts": 12, "draws": 80, "budget": 80},
    "Ag": {"dopants": ["Ag"], "draws": 1, "budget": 30},
}
LOWEST, SEEDS = 5, 20


def results(name, changes):
    table = perovflow.run(CAMPAIGN | changes, WORK / f"monolayer-{name}", workers=1)
    order = perovflow.export(WORK / f"monolayer-{name}")["id"]
    return table.set_index("id").loc[order[order.isin(table["id"])]]


class Replay(DopantSpace):
    """May pick among the computed configurations only."""

    def _pool(self, best, random):
        return self.computed


def calculations_to_find(changes, table, seed):
    """The picker's, with one result always pending, until it has picked the lowest few."""
    space = Replay(load_campaign(CAMPAIGN | changes | {"draws": 0, "seed": seed}))
    sites = [[int(n) - 1 for n in text.split("sites")[1].split()] for text in table["variant"]]
    space.computed = np.array([space.ways.at(each) for each in sites])
    known = dict(zip(map(space._key, space.computed), table["e_dopant"], strict=True))
    wanted, picker, picked = set(sorted(known, key=known.get)[:LOWEST]), Picker(space), []
    history = picker.histories[changes["dopants"][0]]
    while wanted:
        picked.append(member := picker.pick(1)[0].member)
        wanted.discard(space.key(member))
        for name, last in history.pending.items():
            values = {"e_dopant": known[space.key(last)], "e_form": 0}
            history.results[name] = Result(("", name), last, values)
        history.pending = {f"{len(picked):04}": member}
    return len(picked)


def beside_dft(dopant, table):
    dft = pd.read_csv(DATA / "tio2_doped.csv").query("dopant == @dopant")
    both = {
        "DFT": (dft["N"], dft["E_formation"]),
        "potential": (table["dopants"], table["e_dopant"]),
    }
    for name, (n, e) in both.items():
        slope = 1000 * np.polyfit(n, e, 1)[0]
        print(f"{dopant} {name}: {e.min():.2f} to {e.max():.2f} eV, {slope:+.0f} meV for each more")
    means = pd.DataFrame({name: e.groupby(n).mean() for name, (n, e) in both.items()}).dropna()
    gap = means["potential"] - means["DFT"]
    r = means.corr().iloc[0, 1]
    print(f"  means of each count: r {r:.2f}, offset {gap.mean():+.2f} ± {gap.std():.2f}")


if __name__ == "__main__":
    drawn = {name: results(name, changes) for name, changes in DRAWS.items()}
    picked = results("campaign", {})
    for dopant in ("Pt", "Ag"):
        beside_dft(dopant, drawn[dopant])
        ours, theirs = picked.query("dopant == @dopant")["e_dopant"], drawn[dopant]["e_dopant"]
        level = theirs.nsmallest(3).max()
        third = np.flatnonzero(ours <= level)[2:3] + 1
        for name, found in {"campaign": ours, "draws": theirs}.items():
            print(f"  {name}: lowest {found.min():.3f} of {len(found)}")
        print(f"  three as low as the draws' best three after {third} calculations")
    for name in ("Pt", "Pt12"):
        counts = [calculations_to_find(DRAWS[name], drawn[name], seed) for seed in range(SEEDS)]
        random = LOWEST * (len(drawn[name]) + 1) / (LOWEST + 1)
        print(f"{name}: calculations to find the lowest {LOWEST} of {len(drawn[name])}")
        print(f"  picks {np.mean(counts):.1f} (worst {max(counts)}), random {random:.1f}")
