"""Vacancy energies: the default surrogate, the published network, diagnose, ablation and scan."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from surrogates import compound_describer, expectation, fit_surrogate

import perovflow
from perovflow import InputError
from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.formulas import parse_formula
from perovflow.commands.training import load_model
from perovflow.learning import diagnostics
from perovflow.learning.bayesian import Estimate, student_t_comparison
from perovflow.learning.dataset import Dataset, dataset, per_ev
from perovflow.learning.diagnostics import Residuals, source_diagnostics
from perovflow.learning.fits import Fits
from perovflow.papers.vacancy_network import FEATURES, Topology, site_averages
from perovflow.tables.reading import read_table

A_SITE = "Na K Mg Ca Sr Ba Y La Pr Nd Sm Gd Dy Yb Pb Bi".split()
SEEDS = st.integers(0, 10_000)


def compositions(formulas):
    return Compositions.of([parse_formula(formula) for formula in formulas])


def made_up(formulas, seed, noise=0.1):
    """Smooth in the A site's electronegativity and the B site's mass, and in nothing else."""
    x = dict(zip(FEATURES, site_averages(compositions(formulas)).T, strict=True))
    values = 4 - 2 * np.tanh(2 * (x["EN_A"] - 1.1)) - 0.2 * (x["m_B"] - 55)
    values += noise * np.random.default_rng(seed).normal(size=len(values))
    return pd.DataFrame({"formula": formulas, "e_vac": values})


@pytest.fixture(scope="module")
def pure():
    return made_up([f"{a}{b}O3" for a, b in product(A_SITE, ["Cr", "Mn", "Fe", "Co"])], 0)


@pytest.fixture(scope="module")
def doped():
    sites = product(["La", "Nd", "Gd", "Y"], ["Ca", "Sr", "Ba"], ["Fe", "Co", "Cr", "Mn0.5Fe0.5"])
    return made_up([f"{a}0.75{other}0.25{b}O3" for a, other, b in sites], 1)


@pytest.fixture(scope="module")
def network(pure):
    return perovflow.train(pure, "e_vac", model="vacancy-paper")


@pytest.fixture(scope="module")
def surrogate(pure):
    return perovflow.train(pure, "e_vac")


def rows_of(table, heading="e_vac"):
    return dataset(read_table(table), [heading])


# The default surrogate


def test_the_first_guess_follows_the_chemistry():
    formulas = ["SrCoO3", "LaCoO3", "La0.5Sr0.5MnO3", "LaFeO3", "SrTiO3", "LaAlO3"]
    describer = compound_describer()
    rows = describer.describe(compositions(formulas))
    fits = Fits(describer, {"e_vac": expectation(describer, "e_vac")}, "default")
    mean, std = fits.of("e_vac", rows, np.full(len(rows), np.nan)).predict(rows)
    assert (np.diff(mean) > 0).all() and 0 < mean[0] < 2 and 5 < mean[4] < 8
    assert ((std > 0.4) & (std < 4)).all()
    one = np.where(np.arange(len(rows)) == 3, mean - 1.5, np.nan)
    assert fits.of("e_vac", rows, one).predict(rows)[0] == pytest.approx(mean - 1.5, abs=0.05)


@given(st.integers(0, 7), st.sampled_from(["Fe", "Co", "Mn", "Cr"]))
def test_holes_never_raise_the_first_guess(eighths, metal):
    formulas = [f"La{8 - k}Sr{k}{metal}8O24" for k in (eighths, eighths + 1)]
    fewer, more = compound_describer().describe(compositions(formulas)).energies["reduction"]
    assert more <= fewer + 1e-9


@pytest.mark.parametrize(
    ("heading", "factor"), [("e_vac", 1), ("E_vac (eV per O)", 1), ("vacancy_energy_meV", 1000)]
)
def test_a_vacancy_energy_is_known_in_any_unit(heading, factor):
    assert per_ev(heading) == pytest.approx(factor)
    assert expectation(compound_describer(starter=False), heading).guess == "reduction"


def test_the_guess_at_vacancies_leaves_other_targets_alone(pure):
    describer, rows = compound_describer(), rows_of(pure)
    guess = describer.describe_rows(rows).energies["reduction"]
    fit = fit_surrogate(Dataset.of("", rows.perovskites, "gap", guess), describer).committee.first
    assert fit.base.guess != "e_vac" and not fit.vacancy_scale


def test_a_source_of_other_metals_helps_and_is_saved(data, tmp_path):
    table = pd.read_csv(data / "emery2017.csv").query("e_vac > -5")
    own, source = table[table.B == "Mn"], table[table.B.isin(["Cr", "Ni", "V"])]
    known, new = own[::3], own.drop(own.index[::3])
    model = perovflow.train(known, "e_vac", source, output=tmp_path / "model")
    assert model.predictor.committee.pooled
    helped, alone = (
        perovflow.predict(each, new)["mean"] for each in (model, perovflow.train(known, "e_vac"))
    )
    assert ((helped - new.e_vac) ** 2).mean() < 0.7 * ((alone - new.e_vac) ** 2).mean()
    assert perovflow.predict(tmp_path / "model", new)["mean"].tolist() == pytest.approx(helped)


def test_a_source_on_another_scale_does_no_harm(pure):
    rows = rows_of(pure)
    known, new = rows[np.arange(0, len(rows), 3)], rows[np.arange(1, len(rows), 3)]
    others = rows[np.arange(2, len(rows), 3)]
    source = Dataset.of("other", others.perovskites, "e_vac", 7 - 2 * others.target)
    helped, alone = (
        np.abs(fit_surrogate(known, compound_describer(s)).predict(new)[0] - new.target).mean()
        for s in ([source], [])
    )
    assert helped < 1.25 * alone


def test_the_features_are_site_averages():
    found = site_averages(compositions(["La0.75Sr0.25Co0.5Fe0.5O3"]))[0]
    expected = {"EN_A": 1.0625, "EN_B": 1.855, "r_A": 1.38, "m_A": 126.084, "m_B": 57.3891}
    assert {k: found[FEATURES.index(k)] for k in expected} == pytest.approx(expected, abs=1e-3)
    assert str(Topology(list(FEATURES[:5]), 5, 2, True)) == "5×5×5×1 + 11 bias"


def test_the_network_carries_over_to_doped_compounds(network, doped, tmp_path):
    network.save(tmp_path / "model")
    found = perovflow.predict(tmp_path / "model", doped)
    assert found.equals(perovflow.predict(network, doped))
    assert (found["mean"] - doped.e_vac).abs().mean() < 0.3 * doped.e_vac.std()
    assert network.validation.rmse[0] == pytest.approx(found["std"][0], rel=0.5)


def test_the_network_refuses_what_it_cannot_use(pure, doped):
    with pytest.raises(InputError, match="transfer is direct"):
        perovflow.train(doped, "e_vac", pure, model="vacancy-paper")
    with pytest.raises(InputError, match="no other features"):
        perovflow.train(pure.assign(x=1), "e_vac", features="x", model="vacancy-paper")


def test_the_ablation_finds_the_features_that_matter(pure, doped, tmp_path):
    found = perovflow.ablation(pure, doped, seeds=2, save=tmp_path / "best").set_index("without")
    assert len(found) == 7 and found.delta["none"] == 0 and (found.mse_std > 0).all()
    assert {*found.mse.nlargest(2).index} == {*found.test_mse.nlargest(2).index} == {"EN_A", "m_B"}
    best = load_model(tmp_path / "best").predictor
    assert set(best.topology.used) == set(FEATURES) - {found.mse.idxmin()}
    # Only the weights of its own topology have been trained.
    assert best.layers[0].count_nonzero() == len(best.topology.used) * best.topology.width
    assert bool(best.layers[1].any()) == best.topology.bias
    with pytest.raises(InputError, match="seeds"):
        perovflow.ablation(pure, seeds=0)


# Diagnostics


def test_the_classical_tests_find_what_they_look_for():
    random = np.random.default_rng(0)
    x, normal = np.linspace(1, 9, 200), random.normal(size=200)
    assert diagnostics.shapiro_wilk(normal).p == pytest.approx(stats.shapiro(normal).pvalue)
    assert diagnostics.shapiro_wilk(np.exp(normal)).p < 1e-6 < diagnostics.shapiro_wilk(normal).p
    found = diagnostics.breusch_pagan(normal * x, x)
    assert found.statistic == pytest.approx(200 * np.corrcoef((normal * x) ** 2, x)[0, 1] ** 2)
    assert found.p < 1e-4 and diagnostics.breusch_pagan(normal, x).p > 0.01
    assert diagnostics.kolmogorov_smirnov(normal[:100], normal[100:] + 1).p < 1e-4


@given(st.lists(st.sampled_from([0.0, 1.0, -1.0, 1e-9, 3e8]), max_size=12), st.booleans())
def test_odd_residuals_give_a_p_value_or_none(values, constant):
    values = np.array(values)
    residuals = Residuals(np.arange(len(values)) * (not constant), values)
    tests = vars(diagnostics.ClassicalTests.of(residuals, residuals)).values()
    assert all(np.isnan(test.p) or 0 <= test.p <= 1 for test in tests)


@given(SEEDS, st.integers(0, 9))
def test_a_few_perfect_rows_never_hold(seed, count):
    predicted, values = np.random.default_rng(seed).normal(size=(2, 100))
    new = Residuals(predicted[:count], np.zeros(count))
    verdict, statement = diagnostics.prejudged(Residuals(predicted, values), new)
    assert verdict == "undecided" and "too few rows" in statement


def test_the_error_ratios_interval_holds_the_truth():
    random, inside = np.random.default_rng(0), []
    for _ in range(400):
        own, new = (Residuals(np.zeros(n), random.standard_t(5, n)) for n in (120, 15))
        low, high = diagnostics.error_ratio(own, new)[1]
        inside.append(low < 1 < high)
    assert 0.89 < np.mean(inside) < 0.98


def test_the_interval_is_the_shortest():
    found = Estimate.of(np.random.default_rng(0).exponential(size=100_000))
    assert found.interval == pytest.approx((0, -np.log(0.06)), abs=0.05)


def test_the_posterior_recovers_two_t_distributions():
    random = np.random.default_rng(3)
    own, new = 1e-3 * random.standard_t(4, 300), 1e-3 * (1 + 2 * random.standard_t(4, 200))
    found = student_t_comparison(own, new)
    truths = {"mean_own": 0, "mean_new": 1e-3, "scale_own": 1e-3, "scale_new": 2e-3, "normality": 4}
    for name, truth in (truths | {"effect_size": 1 / np.sqrt(2.5)}).items():
        estimate = getattr(found, name)
        assert abs(estimate.median - truth) < np.ptp(estimate.interval), name
    # The standard error of a t's location is scale × √((df + 3) / (df + 1) / n).
    assert np.ptp(found.mean_own.interval) == pytest.approx(3.76e-3 * (1.4 / 300) ** 0.5, rel=0.2)


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        (lambda rows: rows, "holds", "The transfer holds"),
        (lambda rows: rows.assign(e_vac=rows.e_vac + 1), "fails", "can rank the rows"),
        (lambda rows: rows.assign(e_vac=-rows.e_vac), "fails", "a constant predicts"),
        (lambda rows: rows[:8], "undecided", "too few rows"),
        (lambda rows: rows[:1], "undecided", "too few rows"),
    ],
)
def test_diagnose_says_whether_the_transfer_holds(network, pure, doped, change, verdict, words):
    found = perovflow.diagnose(network, pure, change(doped))
    assert found.verdict == verdict and words in found.statement


def test_diagnose_does_not_judge_a_model_on_rows_it_has_seen(surrogate, pure, doped):
    in_mev = pd.DataFrame({"formula": doped.formula, "e_vac (meV)": 1000 * doped.e_vac})
    found = perovflow.diagnose(surrogate, pure[::-1], in_mev).table.set_index("quantity").value
    assert found["MAE, train"] == pytest.approx(surrogate.validation.mae[0])
    direct = perovflow.predict(surrogate, doped)
    assert found["MAE, test"] == pytest.approx((direct["mean"] - doped.e_vac).abs().mean())
    for arguments, cause in (
        ((surrogate, pure, pure[:20]), "only rows of the training table"),
        ((surrogate, pure, doped[["formula"]]), "e_vac"),
        (("default", pure, doped), "Name the target"),
    ):
        with pytest.raises(InputError, match=cause):
            perovflow.diagnose(*arguments)


def test_a_campaigns_source_is_judged_but_for_its_offset(pure):
    describer = compound_describer([rows_of(pure)])
    again = made_up(pure.formula.tolist(), 5)
    [source], rows = describer.sources, describer.describe_rows(rows_of(again))
    values = again.e_vac.to_numpy() + 0.7
    found = source_diagnostics(source, rows, values)
    assert found.verdict == "holds" and found.offset == pytest.approx(0.7, abs=0.05)
    assert found.kolmogorov_smirnov > 0.01
    assert source_diagnostics(source, rows, values[::-1]).verdict == "fails"
    assert source_diagnostics(source, rows, values, "e_form").verdict == "undecided"
    for count in (0, 5):
        some = np.where(np.arange(len(values)) < count, values, np.nan)
        assert source_diagnostics(source, rows, some).verdict == "undecided"


# Scans


def test_the_grid_spans_the_models_rows(network, surrogate, tmp_path):
    found = perovflow.scan(network, "grid", figure=tmp_path / "grid.png")
    assert len(found) == 30**3 and (found.EN_A.min(), found.EN_A.max()) == (0.82, 2.33)
    assert found["mean"].corr(found.EN_A) < -0.8
    assert (tmp_path / "grid.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="needs a vacancy-paper model"):
        perovflow.scan(surrogate, "grid")


@pytest.mark.parametrize(
    ("aim", "loss"), [("min", lambda v: v), ("max", lambda v: -v), (3.7, None)]
)
def test_each_pair_gets_its_best_fraction(surrogate, aim, loss):
    found = perovflow.scan(surrogate, "pairs", b_site="Fe", elements="Ba,Bi,La", steps=4, aim=aim)
    every = pd.DataFrame({"formula": [f"Ba{k}Bi{4 - k}Fe4O12" for k in range(5)]})
    means = perovflow.predict(surrogate, every)["mean"]
    best = (loss(means) if loss else (means - aim).abs()).argmin()
    row = found.set_index(["first", "second"]).loc["Ba", "Bi"]
    assert len(found) == 6 and row.x == best / 4
    assert [row["mean"], row.first_alone] == pytest.approx([means[best], means[4]])


def test_the_lanthanides_are_halved_with_each_alkaline_earth(network, caplog):
    found = perovflow.scan(network, "lanthanides").set_index(["host", "dopant"])
    formulas = pd.DataFrame({"formula": ["LaCo0.5Fe0.5O3", "La0.5Sr0.5Co0.5Fe0.5O3"]})
    undoped, halved = perovflow.predict(network, formulas)["mean"]
    assert len(found) == 60 and found.formula["La", "Sr"] == formulas.formula[1]
    assert found.lowered_by["La", "Sr"] == pytest.approx(undoped - halved, abs=1e-5)
    assert found.radius_difference["La", "Sr"] == pytest.approx(1.44 - 1.36)
    assert "no Ce, Pm" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "all"}, "unknown scan"),
        ({"b_site": "Co0.5"}, "no B site"),
        ({"b_site": "Co0.5Fe0.7"}, "no B site"),
        ({"b_site": "cobalt"}, "no B site"),
        ({"elements": "La,Xx"}, "not an element"),
        ({"elements": "La"}, "two elements"),
        ({"steps": 10**6}, "steps"),
        ({"aim": "low"}, "min, max or a number"),
        ({"figure": "pairs.doc"}, "a figure is"),
    ],
)
def test_a_bad_scan_is_refused(network, options, cause):
    with pytest.raises(InputError, match=cause):
        perovflow.scan(network, **{"kind": "pairs"} | options)


def test_from_the_command_line(network, pure, doped, tmp_path):
    pure.to_csv(train := tmp_path / "pure.csv", index=False)
    doped.to_csv(test := tmp_path / "doped.csv", index=False)
    done = command("diagnose", "vacancy-paper", train, test, "--target", "e_vac")
    assert "Shapiro-Wilk" in done.stdout and "effect size" in done.stdout, done.stderr
    assert done.stdout.splitlines()[-1].startswith("The transfer holds")
    network.save(model := tmp_path / "model")
    command("scan", model, "pairs", "-o", tmp_path / "a.csv", "--figure", tmp_path / "a.svg")
    assert len(pd.read_csv(tmp_path / "a.csv")) == 16 * 17 / 2
    assert "<svg" in (tmp_path / "a.svg").read_text()
