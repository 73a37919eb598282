"""The small-data model beside others, on public and synthetic tables that it was designed on.

python benchmarks/small_data_tables.py
"""

import numpy as np
import pandas as pd
from common import DATA
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from statsmodels.datasets import grunfeld, statecrime
from surrogates import fit_surrogate

from perovflow.learning.dataset import dataset
from perovflow.learning.small.model import SmallModel
from perovflow.learning.validation import errors
from perovflow.papers.classical import CLASSICAL
from perovflow.tables.reading import read_table

ABO3 = ["r_A", "r_B", "magmom", "volume_per_atom", "band_gap", "stability"]
METALS = ["Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Nb", "Mo", "Ru", "Zr", "Ta"]


def named(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def drawn(table, rows, random):
    table = table.sample(frac=1, random_state=random)
    return table[:rows], table[rows : rows + 200]


def oxides(target):
    table = pd.read_csv(DATA / "emery2017.csv").rename(columns={target: "y", "B": "group"})
    numbers = table[[*ABO3, "y"]].apply(pd.to_numeric, errors="coerce")
    return numbers.assign(group=table["group"]).dropna()


def diabetes(rows):
    return lambda random: drawn(named(*load_diabetes(return_X_y=True)), rows, random)


def friedman(random):
    return drawn(named(*make_friedman1(260, noise=0.5, random_state=random)), 60, random)


def line(rows, width, wild):
    """Three of some correlated columns matter. A share `wild` of the training values is wrong."""

    def make(random):
        x = random.randn(rows + 200, width) + random.randn(rows + 200, 1)
        y = x[:, :3] @ [2, -1, 0.5] + 0.2 * random.randn(len(x))
        y[:rows] += 8 * random.randn(rows) * (random.rand(rows) < wild)
        return named(x, y)[:rows], named(x, y)[rows:]

    return make


def crime(random):
    return drawn(statecrime.load_pandas().data.rename(columns={"murder": "y"}), 30, random)


def vacancies(random):
    return drawn(oxides("e_vac").drop(columns="group"), 80, random)


def three_new(table, old, new, random):
    known, test = drawn(table[table["group"] == new], 3, random)
    return pd.concat([table[table["group"].isin(old)], known]), test


def new_metal(target):
    def make(random):
        old, new = random.choice(METALS, 2, replace=False)
        return three_new(oxides(target), [old], new, random)

    return make


def unseen_metal(random):
    table, (new, *old) = oxides("e_form"), random.permutation(METALS)
    known = table[table["group"].isin(old)].groupby("group").sample(5, random_state=random)
    return known, table[table["group"] == new]


def new_firm(random):
    table = grunfeld.load_pandas().data.rename(columns={"firm": "group"})
    table = table.assign(y=np.log(table.pop("invest")))
    new, *old = random.permutation(table["group"].unique())[:4]
    return three_new(table, old, new, random)


def lattice_gas(random):
    """Dopants on 6 × 5 sites, with pair energies. Each element shifts the columns its own way."""
    rows = []
    for group in ["old"] * 130 + ["new"] * 43:
        if not rows or group != rows[-1]["group"]:
            level, (along, across, crowding) = random.randn(), np.exp(0.3 * random.randn(3))
            shifts = random.randn(3) * 3
        sites = (random.permutation(30) < random.randint(1, 31)).reshape(6, 5) * 1
        a, b = ((np.roll(sites, 1, k) + np.roll(sites, -1, k))[sites > 0] for k in (0, 1))
        cover = sites.mean()
        y = level - 0.12 * along * np.sqrt(a).mean() - 0.02 * across * b.mean()
        y += -0.15 * crowding * cover * (1 - 0.7 * cover) + 0.01 * random.randn()
        proxies = [a.mean(), np.sqrt(cover), a.max()] + shifts + 0.1 * random.randn(3)
        near = [sites.sum(), *(f(a + b) for f in (np.min, np.max, np.mean, np.std))]
        columns = [*near, *proxies, *(cover + 0.3 * random.randn(8))]
        rows.append({f"x{k}": v for k, v in enumerate(columns)} | {"y": y, "group": group})
    table = pd.DataFrame(rows)
    return table.iloc[np.r_[:65, 130:133]], table[65:130], table[133:]


TABLES = {
    "diabetes, 12 rows": diabetes(12),
    "diabetes, 60 rows": diabetes(60),
    "Friedman, 60 rows": friedman,
    "line, 10 rows": line(10, 6, 0),
    "line with outliers, 40 rows": line(40, 25, 0.08),
    "crime, 30 rows": crime,
    "e_vac, 80 rows": vacancies,
    "lattice gas, first dopant": lambda random: lattice_gas(random)[:2],
    "lattice gas, 3 rows of another": lambda random: lattice_gas(random)[::2],
    "e_form, 3 rows of a new B": new_metal("e_form"),
    "e_vac, 3 rows of a new B": new_metal("e_vac"),
    "e_form, no row of a new B": unseen_metal,
    "investment, 3 rows of a new firm": new_firm,
}


def datasets(train, test):
    features = [name for name in train if name not in ("y", "group")]
    return [dataset(read_table(part), ["y"], features) for part in (train, test)]


def marked(train, test):
    """With a column for each group, for the models that know of none."""
    both = pd.get_dummies(pd.concat([train, test]), dtype=float)
    return datasets(both[: len(train)], both[len(train) :])


def small_model(train, test):
    known, new = datasets(train, test)
    return SmallModel.fit(known, "group" if "group" in train else "").predict(new)


def compound_model(train, test):
    known, new = marked(train, test)
    return fit_surrogate(known).predict(new)


def ridge(train, test):
    known, new = marked(train, test)
    mean = CLASSICAL["ridge"].predict(known.matrix, known.target, new.matrix)
    return mean, mean * np.nan


def extra_trees(train, test):
    known, new = marked(train, test)
    mean = ExtraTreesRegressor(random_state=0).fit(known.matrix, known.target).predict(new.matrix)
    return mean, mean * np.nan


def main():
    """The seeds are not those that the design saw."""
    table = {}
    for name, make in TABLES.items():
        cases = [make(np.random.RandomState(seed)) for seed in range(100, 110)]
        for model in (small_model, compound_model, ridge, extra_trees):
            found = [errors(test["y"].to_numpy(), *model(train, test)) for train, test in cases]
            table[name, model.__name__] = pd.DataFrame(found).mean()
    table = pd.DataFrame(table).T
    mae, covered = table["mae"].unstack(), table["covered"].unstack().dropna(axis=1)
    print(mae.to_string(float_format="%.3g"), covered.round(2), covered.mean(), sep="\n\n")
    ratios = mae.rdiv(mae["small_model"], axis=0)
    print(
        "Its MAE over each other's:", ratios.median(), "Tables won:", (ratios < 1).sum(), sep="\n"
    )


if __name__ == "__main__":
    main()
