"""Errors on oxygen vacancy energies, in eV². Every model is fitted anew in every fold.

python benchmarks/vacancy_learning.py [abo3] [doped] [paper]
"""

import sys

import numpy as np
import pandas as pd
from baselines import forest, plain_features
from common import DATA
from surrogates import compound_describer, fit_surrogate

import perovflow
from perovflow.chemistry.composition import Perovskite
from perovflow.learning.dataset import dataset
from perovflow.learning.validation import errors, random_folds
from perovflow.papers.vacancy_network import VacancyNetwork
from perovflow.tables.reading import read_table

SEEDS = 20
# The paper's Table 2, by the feature left out: MSE on the 121, and MSE and MAPE on the 15.
PUBLISHED = {
    "none": (0.819, 0.723, 0.352),
    "m_B": (0.753, 0.636, 0.334),
    "EN_B": (0.806, 0.859, 0.370),
    "r_B": (0.675, 0.064, 0.086),
    "r_A": (1.122, 0.123, 0.103),
    "EN_A": (1.246, 3.152, 0.763),
    "m_A": (0.987, 0.264, 0.226),
}


def emery():
    """All its rows, and which are the paper's 121."""
    rows = dataset(read_table(DATA / "emery2017.csv"), ["e_vac"])
    return rows, np.isin(rows.table.text("B"), ["Co", "Fe"]) & (rows.target > -5)


def fifteen():
    return dataset(read_table(DATA / "vacancy_doped_15.csv"), ["e_vac"])


def cross_validated(rows, folds, fit):
    """`fit` takes the numbers of the training and test rows, and gives means, or stds too."""
    found = np.full((2, len(rows)), np.nan)
    for fold in folds:
        given = np.atleast_2d(fit(np.setdiff1d(np.arange(len(rows)), fold), fold))
        found[: len(given), fold] = given
    return found


def show(title, rows, folds, models):
    table = {}
    for name, fit in models.items():
        mean, std = cross_validated(rows, folds, fit)
        found = errors(rows.target, mean, std)
        table[name] = {"mse": found["rmse"] ** 2, "mae": found["mae"], "covered": found["covered"]}
        table[name]["offset"] = np.mean(rows.target - mean)
    print(f"\n{title}\n{pd.DataFrame(table).T.round(3).to_string(na_rep='')}", flush=True)


def learners(rows, source):
    with_source, alone = compound_describer([source]), compound_describer()
    x = plain_features(rows.perovskites + source.perovskites)
    y, others = np.append(rows.target, source.target), np.arange(len(rows), len(x))

    def ours(describer):
        return lambda train, test: fit_surrogate(rows[train], describer).predict(rows[test])

    def trees(more):
        def fit(train, test):
            used = np.append(train, more).astype(int)
            return forest(x[used], y[used], trees=100).predict(x[test])

        return fit

    return {
        "perovflow --source": ours(with_source),
        "perovflow, no source": ours(alone),
        "random forest": trees([]),
        "random forest, with the source's rows": trees(others),
    }


def abo3():
    everything, chosen = emery()
    rows, source = everything[np.flatnonzero(chosen)], everything[np.flatnonzero(~chosen)]

    def network(train, test):
        return VacancyNetwork.searched(rows[train])[0].predict(rows[test])

    models = learners(rows, source) | {"vacancy-paper": network}
    show(f"{len(rows)} Co and Fe rows, ten folds", rows, random_folds(rows, 10, 0), models)


def between_parents(rows, source):
    known = dict(zip(source.perovskites, source.target, strict=True))
    return np.array(
        [
            sum(x * y * known[Perovskite.of({a: 1}, {b: 1})] for a, x in p.a for b, y in p.b)
            for p in rows.perovskites
        ]
    )


def doped():
    rows, (source, chosen) = fifteen(), emery()
    parents, alone = between_parents(rows, source), compound_describer()
    paper_rows = source[np.flatnonzero(chosen)]
    unseen = {
        "perovflow, on all ABO3": fit_surrogate(source, alone).predict(rows),
        "perovflow, on the 121": fit_surrogate(paper_rows, alone).predict(rows),
        "perovflow's first guess, no table": fit_surrogate(rows[np.arange(0)], alone).predict(rows),
        "vacancy-paper, on the 121": VacancyNetwork.searched(paper_rows)[0].predict(rows),
        "between the parents": parents,
    }
    models = {name: lambda *_, found=found: found for name, found in unseen.items()}
    show("None of the 15 seen", rows, [np.arange(len(rows))], models)

    def line(train, test):
        return np.polyval(np.polyfit(parents[train], rows.target[train], 1), parents[test])

    models = learners(rows, source) | {"a line in the parents' mean": line}
    papers = np.array(rows.table.text("paper_ref"))
    by_paper = [np.flatnonzero(papers == paper) for paper in np.unique(papers)]
    show("One literature source left out", rows, by_paper, models)
    show("One row left out", rows, list(np.arange(len(rows))[:, None]), models)


def paper():
    rows, chosen = emery()
    table = rows[np.flatnonzero(chosen)].table.frame()
    found = perovflow.ablation(table, DATA / "vacancy_doped_15.csv", "e_vac", seeds=SEEDS)
    names = ["published mse", "published test_mse", "published test_mape"]
    print(found.join(pd.DataFrame(PUBLISHED, names).T, on="without").round(3).to_string())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["abo3", "doped", "paper"]:
        {"abo3": abo3, "doped": doped, "paper": paper}[part]()
