"""The monolayer paper's table: its own protocol, then 20 random splits. Errors are in meV.

python benchmarks/small_data.py [paper] [platinum] [silver]
"""

import sys

import numpy as np
import pandas as pd
from common import DATA
from sklearn.model_selection import train_test_split
from small_data_tables import compound_model

import perovflow
from perovflow.papers.splits import random_splits

TARGET, REPEATS = "E_formation", 20
FOUR = ["CN_4Å_mean", "q_Ti_min", "E_vacuum_dopant_face", "Ti_dopant_Ti_angle_std"]
SEVEN = (
    "CN_4Å_mean dopant_Ti_distance_max dopant_Ti_distance_min E_fermi q_Ti_min q_Ti_max "
    "E_vacuum_dopant_face"
).split()
NINE = "LR,lasso,ridge,EN,RF,GBR,kNN,SVR,GPR"
NO_TREES = "LR,lasso,ridge,EN,kNN,SVR,GPR"  # scaling changes nothing for a tree
THREE = "SVR,GPR,LR"


def monolayer():
    return pd.read_csv(DATA / "tio2_doped.csv")


def every_feature(table):
    return list(table.loc[:, "N":"E_vacuum_O_face"].drop(columns=TARGET).dropna(axis=1))


def first_57():
    """The grid search is unshuffled, so the training rows are in the order of the paper's split."""
    table = monolayer().query("in_first_57 == True")
    train = train_test_split(table[~table["N"].isin([1, 29, 30])], test_size=0.8, random_state=42)[
        1
    ]
    assert (train["split_pt_only"] == "train").all()
    return pd.concat([train, table.drop(train.index)])


def compare(table, features, **options):
    return perovflow.compare(
        table, TARGET, features, **{"repeats": REPEATS, "workers": 1} | options
    )


def show(title, columns, digits=1):
    print(f"{title}\n{pd.DataFrame(columns).round(digits).to_string(na_rep='')}\n", flush=True)


def paper():
    table, options = first_57(), {"split": "split_pt_only", "paper": True}
    found = {
        "its four features": compare(table, FOUR, **options),
        "rows in the file's order": compare(table.sort_index(), FOUR, **options),
        "nested selection": compare(table, every_feature(table), select=True, **options),
        "before DFT": compare(table, every_feature(table), before_dft=True, **options),
    }
    show("Test R²", {name: each.set_index("model")["r2"] for name, each in found.items()}, 3)
    print("Selected:", *found["nested selection"].attrs["selected"], "\n")


def platinum():
    table = monolayer().query("dopant == 'Pt'")
    features = every_feature(table)
    found = {
        "all features": compare(table, features),
        "--paper": compare(table, features, models=NO_TREES, paper=True),
        "--paper --select": compare(table, features, models=NINE, paper=True, select=True),
        "--select": compare(table, features, models=NO_TREES, select=True),
        "--paper, its four": compare(table, FOUR, paper=True),
    }
    show("Pt MAE", {name: 1e3 * each.set_index("model")["mae"] for name, each in found.items()})
    print(found["all features"].head(3).to_string(), found["--select"].attrs["selected"], sep="\n")
    table, misses = table[features].assign(y=table[TARGET]), []
    for split in random_splits(np.full(len(table), ""), REPEATS, 0):
        train, test = table.iloc[split.train], table.iloc[split.test]
        misses += list(compound_model(train, test)[0] - test["y"])
    print(f"The process for compounds: {1e3 * np.abs(misses).mean():.1f}\n", flush=True)


def silver():
    table = monolayer().sort_values("first_n_ag_train", kind="stable", na_position="first")
    features = every_feature(table)
    for title, rows, split in (("20 splits", monolayer(), ""), ("its split", table, "split_pt_ag")):
        options = {"group": "dopant", "new_group": "Ag", "sizes": [3, 9], "split": split}
        found = {
            "all features": compare(rows, features, models=f"default,{THREE}", **options),
            "--paper --select": compare(
                rows, features, models=THREE, paper=True, select=True, **options
            ),
            "--paper, its seven": compare(
                rows, SEVEN, models=f"default,{THREE}", paper=True, **options
            ),
        }
        by = ["group", "new_rows", "model"]
        errors = {k: v.query("group != 'all'").set_index(by)["mae"] for k, v in found.items()}
        show(f"MAE by the number of Ag rows, {title}", (1e3 * pd.DataFrame(errors)).sort_index())
        print(found["all features"].query("model == 'default'").to_string(), "\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["paper", "platinum", "silver"]:
        {"paper": paper, "platinum": platinum, "silver": silver}[part]()
