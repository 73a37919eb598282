"""The small-data model, the nine classical ones, and the bench that compares them."""

import importlib.util
import re

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import perovflow
from perovflow import InputError
from perovflow.learning.dataset import dataset
from perovflow.learning.small import model as small
from perovflow.learning.small.model import SmallModel
from perovflow.learning.small.process import Points, Posterior
from perovflow.learning.small.sampling import draws
from perovflow.papers.bench import Bench
from perovflow.papers.classical import CLASSICAL, _one_by_one
from perovflow.papers.feature_selection import pruned
from perovflow.papers.splits import random_splits
from perovflow.tables.reading import read_table

FEATURES = ["N", "bond", "noise", "fermi_level"]
needs_shap = pytest.mark.skipif(not importlib.util.find_spec("shap"), reason="shap is missing")


def doped(count, dopant="Pt", seed=0):
    """A curve in N and a line in the bond, to within 0.01. Ag lies lower, with longer bonds."""
    random, silver = np.random.default_rng(seed), dopant == "Ag"
    n, (bond, noise, level, miss) = random.integers(1, 31, count), random.normal(size=(4, count))
    energy = 5 - 0.8 * silver + 0.4 * np.exp(-n / 8) + 0.05 * bond + 0.01 * miss
    columns = [n, 2.3 + 0.4 * silver + 0.02 * bond, noise, level]
    return pd.DataFrame(dict(zip(FEATURES, columns, strict=True))).assign(dopant=dopant, e=energy)


def rows(table):
    return dataset(read_table(table), ["e"], FEATURES)


def misses(train, test, group=""):
    mean, std = SmallModel.fit(rows(train), group).predict(rows(test))
    return np.abs(mean - test["e"].to_numpy()), std


@given(st.integers(0, 10**6), st.integers(1, 3))
@settings(max_examples=15)
def test_the_gradient_is_the_densitys(seed, groups):
    random = np.random.default_rng(seed)
    points = Points(*random.normal(size=(2, 12, 3)), np.arange(12) % groups)
    density = Posterior(points, random.normal(size=12), 2)
    point, way = 0.5 * random.normal(size=(2, density.size))
    change = (density(point + 1e-5 * way)[0] - density(point - 1e-5 * way)[0]) / 2e-5
    assert density(point)[1] @ way == pytest.approx(change, rel=1e-4, abs=1e-5)


def test_draws_follow_their_density():
    spreads = np.array([1, 0.2])
    found = draws(lambda z: (-((z / spreads) ** 2).sum() / 2, -z / spreads**2), spreads, 1000, 0)
    assert np.std(found, axis=0) == pytest.approx(spreads, rel=0.15)


def test_it_nears_the_noise_with_honest_intervals_despite_a_wrong_row():
    train = doped(40)
    train.loc[0, "e"] += 2
    miss, std = misses(train, doped(300, seed=1))
    assert miss.mean() < 0.012 and 0.8 < np.mean(miss < 1.645 * std) < 0.98


def test_ten_rows_are_of_use():
    test = doped(200, seed=1)
    miss, std = misses(doped(10), test)
    assert miss.mean() < test["e"].std() / 3 and np.mean(miss < 1.645 * std) > 0.8


def test_three_rows_of_a_new_group_suffice_and_none_leaves_doubt():
    old, test = doped(40), doped(100, "Ag", 2)
    miss, std = misses(pd.concat([old, doped(3, "Ag", 1)]), test, "dopant")
    assert miss.mean() < 0.025
    assert misses(old, test, "dopant")[1].mean() > 4 * std.mean()


def test_many_rows_use_one_setting(monkeypatch):
    monkeypatch.setattr(small, "ALL_DRAWS_UP_TO", 20)
    monkeypatch.setattr(small, "CHUNK", 64)
    model, test = SmallModel.fit(rows(doped(120))), doped(200, seed=1)
    assert len(model.settings) == 1
    assert np.abs(model.predict(rows(test))[0] - test["e"]).mean() < 0.011


@given(st.integers(-9, 9), st.integers(-9, 9))
@settings(max_examples=4)
def test_units_do_not_matter(target, feature):
    def converted(table):
        return table.assign(e=table["e"] * 10.0**target, bond=table["bond"] * 10.0**feature)

    miss, _ = misses(converted(doped(25)), converted(doped(50, seed=1)))
    assert miss.mean() < 0.014 * 10.0**target


@pytest.mark.parametrize(
    "table",
    [
        doped(8).assign(e=4.0),
        doped(8).assign(**dict.fromkeys(FEATURES, 0.1)),
        doped(8).assign(dopant=list("abcdefgh")),
        doped(1),
    ],
    ids=["one value", "no variation", "lone groups", "one row"],
)
def test_degenerate_tables(table):
    miss, std = misses(table, table, "dopant")
    assert (miss <= np.ptp(table["e"]) + 1e-6).all() and (std > 0).all() and (std < 1).all()


def test_train_takes_it_for_a_small_table_without_formulas(tmp_path):
    table, new = (pd.concat([doped(20, seed=k), doped(6, "Ag", k + 1)]) for k in (0, 2))
    model = perovflow.train(table, "e", features=FEATURES, output=tmp_path / "model")
    assert model.kind == "small" and model.validation.group.tolist() == ["all", "Ag", "Pt"]
    stated = perovflow.predict(tmp_path / "model", new)
    assert stated.equals(perovflow.predict(model, new))
    assert (stated["mean"] - stated.e).abs().mean() < 0.03
    told_by_bonds = perovflow.predict(model, new.drop(columns="dopant"))
    assert told_by_bonds["mean"].tolist() == pytest.approx(stated["mean"].tolist(), abs=1e-3)


def test_dopants_with_equal_features_stay_apart():
    table = pd.concat([doped(12), doped(12, "Ag")])
    model = perovflow.train(table, "e", features="N")
    asked = pd.DataFrame({"N": 9, "dopant": ["Pt", "Ag"]})
    assert -np.diff(perovflow.predict(model, asked)["mean"]) == pytest.approx(0.8, abs=0.05)
    assert perovflow.predict(model, asked[["N"]])["std"].min() > 0.35


@pytest.mark.parametrize("name", ["ridge", "kNN", "SVR"])
def test_the_search_is_scikit_learns(name):
    known, model = rows(doped(30)), CLASSICAL[name]
    steps = [("scale", StandardScaler() if model.scaled else None), ("m", model.estimator)]
    search = GridSearchCV(Pipeline(steps), {f"m__{k}": v for k, v in model.grid.items()})
    best = search.fit(known.matrix, known.target).best_params_
    assert model.tuned(known.matrix, known.target, True) == {k[3:]: v for k, v in best.items()}


@pytest.mark.parametrize("name", ["RF", "GBR"])
def test_shared_trees_predict_as_separate_ones(name):
    """With one feature there are no equally good splits to choose among."""
    from sklearn.base import clone

    random, model = np.random.default_rng(0), CLASSICAL[name]
    grid = list(ParameterGrid(model.grid | {"n_estimators": [3, 6]}))
    given = random.random((60, 1)), random.random(60), random.random((20, 1))
    quick, slow = (
        list(f(clone(model.estimator), grid, *given)) for f in (model.trials, _one_by_one)
    )
    assert np.allclose(quick, slow) and not np.allclose(quick[0], quick[-1])


def test_pruning_keeps_the_more_important_of_a_pair():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    x = np.column_stack([a, -a + 0.1 * b, b, 0 * a])
    assert pruned(x, np.array([2, 3, 1, 9])) == [1, 2]


@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=60), st.integers(0, 99))
def test_splits_test_a_fifth_of_each_group(groups, seed):
    groups = np.array(groups)
    (split,) = random_splits(groups, 1, seed)
    assert sorted([*split.train, *split.test]) == list(range(len(groups)))
    assert all(abs((groups[split.test] == g).sum() - (groups == g).sum() / 5) < 1 for g in "abc")
    first = split.with_first(2, groups == "a").train
    assert list(first[groups[first] == "a"]) == list(split.train[groups[split.train] == "a"][:2])


@needs_shap
def test_test_rows_choose_nothing():
    table = doped(40)
    (split,) = random_splits(table["dopant"].to_numpy(), 1, 0)
    other = table.copy()
    other.loc[split.test, "e"] = 100 * other["noise"]
    other.loc[split.test[0], FEATURES[1:]] = 1000.0
    (found, kept), (again, same) = (
        Bench(rows(each), "", ["default", "SVR"], True, False).run(split) for each in (table, other)
    )
    assert kept == same and kept[:2] == ["N", "bond"]
    assert np.allclose(found["predicted"].drop(0), again["predicted"].drop(0))


def test_the_papers_protocol_gives_its_figures(data):
    from small_data import FOUR, compare, first_57

    found = compare(first_57(), FOUR, split="split_pt_only", paper=True).set_index("model")["r2"]
    published = {"LR": 0.840, "lasso": 0.750, "ridge": 0.837, "EN": 0.825, "RF": 0.801}
    published |= {"GBR": 0.830, "kNN": 0.825, "SVR": 0.911, "GPR": 0.905}
    assert dict(found.drop("default")) == pytest.approx(published, abs=0.002)


@needs_shap
def test_the_command_with_a_new_group_and_figures(tmp_path):
    pd.concat([doped(30), doped(10, "Ag", 1)]).to_csv(tmp_path / "t.csv", index=False)
    options = "--target e --new-group Ag --sizes 0,3 --repeats 2 --workers 1"
    files = "--parity p.png --shap s.svg --curve c.pdf -o out.csv --models default,lr"
    done = command("compare", "t.csv", *options.split(), *files.split(), cwd=tmp_path)
    assert re.search("1 of the 4 features are only known after DFT.*fermi_level", done.stderr)
    found = pd.read_csv(tmp_path / "out.csv").set_index(["model", "new_rows", "group"]).sort_index()
    default = found.loc["default"]
    assert default["mae"][3, "Ag"] < 0.05 < default["mae"][0, "Ag"] and found["after_dft"].all()
    assert dict(default["rows"][3]) == {"Ag": 4, "Pt": 12, "all": 16}
    assert all((tmp_path / name).stat().st_size > 5000 for name in ("p.png", "s.svg", "c.pdf"))


def test_a_column_splits_and_late_or_partial_columns_are_left_out(caplog):
    table = doped(12).assign(part=["train"] * 8 + ["Test"] * 3 + [""], gap=[np.nan, *range(11)])
    found = perovflow.compare(table, "e", split="part", models="LR", before_dft=True)
    x = table[["N", "bond", "noise"]].assign(one=1).to_numpy()
    line = np.linalg.lstsq(x[:8], table["e"][:8])[0]
    assert found["mae"].item() == pytest.approx(np.abs(x @ line - table["e"])[8:11].mean())
    assert not found["after_dft"].item() and "no number there: gap" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": "SVM"}, "Did you mean 'SVR'"),
        ({"features": "dopant"}, "is not a number"),
        ({"features": "N,e"}, "both a target and a feature"),
        ({"features": "fermi_level", "before_dft": True}, "known before DFT"),
        ({"split": "dopant"}, "line 2: 'pt' under dopant is neither"),
        ({"new_group": "Ag", "group": ""}, "needs both"),
        ({"group": "dopant", "new_group": "Au"}, "The groups are Pt"),
        ({"group": "dopant", "new_group": "Pt", "sizes": [99]}, "from 0 to 8"),
        ({"group": "dopant", "new_group": "Pt"}, "leaves 0 rows"),
        ({"parity": "a.csv"}, "a figure is"),
        ({"repeats": 0}, "at least 1"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        perovflow.compare(doped(10), "e", **options)


def test_without_shap_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[explain\]'"):
        perovflow.compare(doped(10), "e", select=True)
