"""Cross-validated errors on two public tables. Every model is fitted anew in every fold.

python benchmarks/accuracy.py [mp2019] [network] [li2018]
"""

import sys

import numpy as np
import pandas as pd
from baselines import forest, plain_features
from common import DATA
from surrogates import compound_describer, fit_surrogate

from perovflow.chemistry.stoichiometries import A_ELEMENTS, B_ELEMENTS, FAMILIES
from perovflow.learning.dataset import dataset, source_dataset
from perovflow.learning.validation import errors, random_folds
from perovflow.papers.formation_network import PaperNetwork
from perovflow.tables.reading import read_table


def cross_validated(rows, folds, fit):
    """`fit` takes the numbers of the training rows and of the test rows."""
    found = np.full((2, len(rows)), np.nan)
    for fold in folds:
        found[:, fold] = fit(np.setdiff1d(np.arange(len(rows)), fold), fold)
    return found


def models(rows):
    x = plain_features(rows.perovskites)

    def ours(starter):
        describer = compound_describer((), starter)
        return lambda train, test: fit_surrogate(rows[train].merged(), describer).predict(
            rows[test]
        )

    def trees(train, test):
        return forest(x[train], rows.target[train]).predict(x[test]), np.full(len(test), np.nan)

    return {"perovflow": ours(True), "perovflow --no-starter": ours(False), "random forest": trees}


def show(name, rows, found, groups):
    table = {group: errors(rows.target[k], *found[:, k]) for group, k in groups.items()}
    print(f"{name}\n{pd.DataFrame(table).T.round(4).to_string()}", flush=True)


def mp_rows():
    rows = dataset(read_table(DATA / "mp2019_perovskites.csv"), ["e_form"])
    family, fold = np.array(rows.table.text("family")), rows.table.numbers("fold")
    groups = {name: np.flatnonzero(family == name) for name in list(FAMILIES)[1:]}
    return rows, fold, groups


def mp2019():
    rows, fold, groups = mp_rows()
    folds = [np.flatnonzero(fold == k) for k in range(10)]
    for name, fit in models(rows).items():
        show(
            name,
            rows,
            cross_validated(rows, folds, fit),
            groups | {"all": np.flatnonzero(fold >= 0)},
        )


def network():
    """The paper's protocol: a network for each family. Then its check against another database."""
    rows, fold, groups = mp_rows()
    source = rows[np.flatnonzero(fold < 0)]
    pretrained = PaperNetwork.pretrained(source)
    for name, start in (("network alone", None), ("network with transfer", pretrained)):
        found = np.full((2, len(rows)), np.nan)
        for own in groups.values():
            for k in range(10):
                train, test = own[fold[own] != k], own[fold[own] == k]
                found[:, test] = PaperNetwork.fit(rows[train], start).predict(rows[test])
        show(name, rows, found, groups)
    oqmd = source_dataset(DATA / "oqmd_abo3.csv.gz", "e_form")
    listed = [p.a[0][0] in A_ELEMENTS and p.b[0][0] in B_ELEMENTS for p in oqmd.perovskites]
    oqmd = oqmd[np.flatnonzero(listed & (oqmd.target < 5))]
    seen = np.array([p in set(source.perovskites) for p in oqmd.perovskites])
    parts = {"also in the training rows": np.flatnonzero(seen), "new": np.flatnonzero(~seen)}
    ours = fit_surrogate(source, compound_describer())
    for name, model in (("network on OQMD", pretrained), ("perovflow on OQMD", ours)):
        show(name, oqmd, np.array(model.predict(oqmd)), parts)


def li2018():
    rows = dataset(read_table(DATA / "li2018.csv"), ["e_hull_meV"])
    for name, fit in models(rows).items():
        found = cross_validated(rows, random_folds(rows, 5, 0), fit)
        order = np.argsort(rows.target, kind="stable")
        lowest = order[np.unique(rows.identities[order], return_index=True)[1]]
        show(name, rows, found, {"every row": order, "each formula's lowest": lowest})


if __name__ == "__main__":
    for part in sys.argv[1:] or ["mp2019", "network", "li2018"]:
        {"mp2019": mp2019, "network": network, "li2018": li2018}[part]()
