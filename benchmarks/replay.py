"""Replays on li2018.csv in batches of 10, the first included. Means and ranges over the seeds.

python benchmarks/replay.py [--seeds N] [--only lowest|hull] [METHOD...]
"""

import argparse
import warnings
from functools import cache, partial
from itertools import chain, islice

import numpy as np
from baselines import botorch_model, forest, plain_features, unit_cube
from common import DATA, WORK
from surrogates import compound_describer

import perovflow
from perovflow.campaign.file.picks import Picks
from perovflow.commands.replaying import batches
from perovflow.learning.dataset import dataset, source_dataset
from perovflow.papers.formation_network import PaperNetwork, paper_features
from perovflow.tables.columns import quantity
from perovflow.tables.reading import read_table

BATCH, BUDGET, GIVEN_UP = 10, 200, 400


@cache
def table(target):
    return dataset(read_table(DATA / "li2018.csv"), [target]).merged()


@cache
def describer(starter, source, target):
    return compound_describer([source_dataset(DATA / source, target)] if source else [], starter)


@cache
def potential_energies():
    """All are computed once, and the replay sees only those that it asks for."""
    compounds = table("e_form").perovskites
    found = perovflow.relax(compounds, directory=WORK / "li2018")
    return dict(zip(compounds, found.e_form, strict=True))


def ours(rows, seed, starter=True, source="", potential=False):
    def ask(wanted):
        return np.array([potential_energies()[rows.perovskites[k]] for k in wanted])

    goal = Picks().goal([(rows.heading, 1)], [], quantity)
    known = describer(starter, source, rows.heading)
    made = batches(
        rows, known, goal, [BATCH] * (GIVEN_UP // BATCH), seed, ask if potential else None
    )
    return (advice.row for advice in chain.from_iterable(made))


def at_random(rows, seed):
    return iter(np.random.default_rng(seed).permutation(len(rows)))


def baseline(choose):
    """A random first batch; then `choose` gets the picked rows and the others."""

    def picks(rows, seed):
        picked = list(islice(at_random(rows, seed), BATCH))
        yield from picked
        while len(picked) < GIVEN_UP:
            free = np.setdiff1d(np.arange(len(rows)), picked)
            picked += (new := list(free[choose(rows, picked, free, seed)]))
            yield from new

    return picks


@cache
def features(target, kind):
    return kind(table(target).perovskites)


@baseline
def greedy_forest(rows, picked, free, seed):
    x = features(rows.heading, plain_features)
    return np.argsort(forest(x[picked], rows.target[picked], seed, 100).predict(x[free]))[:BATCH]


@cache
def pretrained():
    source = dataset(read_table(DATA / "mp2019_perovskites.csv"), ["e_form"])
    return PaperNetwork.pretrained(source[np.flatnonzero(source.table.numbers("fold") < 0)])


@baseline
def greedy_network(rows, picked, free, seed):
    """Pre-trained on the Materials Project's ABO3, and put on the scale of the picked rows."""
    from dataclasses import replace

    x, y = features(rows.heading, paper_features), rows.target[picked]
    start = replace(pretrained(), offset=y.mean(), unit=y.std() or 1)
    return np.argsort(start.trained(x[picked], y, seed).mean(x[free]))[:BATCH]


@baseline
def stock_botorch(rows, picked, free, seed):
    """SingleTaskGP, and a batch built greedily by qLogExpectedImprovement."""
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.optim import optimize_acqf_discrete

    torch.manual_seed(seed)
    x, y = unit_cube(features(rows.heading, plain_features)), rows.target[picked]
    choices = torch.as_tensor(x[free])
    with warnings.catch_warnings(action="ignore"):
        gain = qLogExpectedImprovement(botorch_model(x[picked], y), best_f=-y.min())
        batch = optimize_acqf_discrete(gain, BATCH, choices, max_batch_size=256)[0]
    return torch.cdist(batch, choices).argmin(dim=1).numpy()


METHODS = {
    "random": at_random,
    "forest": greedy_forest,
    "network": greedy_network,
    "botorch": stock_botorch,
    "alone": partial(ours, starter=False),
    "starter": ours,
    "source": partial(ours, source="mp_structures_index.csv"),
    "potential": partial(ours, potential=True),
}


def to_find_the_lowest(method, seed):
    rows, spent = table("e_form"), 0
    missing = set(np.argsort(rows.target)[:18].tolist())
    for row in method(rows, seed):
        missing.discard(row)
        spent += 1
        if len(missing) == 2:
            break
    return spent


def on_the_hull(method, seed):
    rows = table("e_hull_meV")
    return int((rows.target[list(islice(method(rows, seed), BUDGET))] <= 0).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="", help="lowest or hull")
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    given = parser.parse_args()
    for name in given.methods:
        for measure in (m for m in (to_find_the_lowest, on_the_hull) if given.only in m.__name__):
            found = [measure(METHODS[name], seed) for seed in range(given.seeds)]
            summary = f"{np.mean(found):7.1f} ({min(found)} to {max(found)})"
            print(f"{name:10}{measure.__name__:20}{summary}", flush=True)
