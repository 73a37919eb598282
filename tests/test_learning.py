"""The regression and the acquisition rules, on landscapes that are known exactly."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from surrogates import compound_describer, fit_surrogate

from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.elements import LOWEST_VALENCE
from perovflow.chemistry.formulas import parse_formula
from perovflow.learning import gp
from perovflow.learning.acquisition import Belief, Choice, log_hypervolume_gain, log_improvement
from perovflow.learning.advisor import Advisor, Situation
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import CATIONS
from perovflow.learning.goal import Goal, constraint, pareto
from perovflow.learning.priors import shipped_knowledge
from perovflow.learning.regression import Expectation, Regression
from perovflow.learning.threads import torch_threads
from perovflow.thermo.phases import data_rows

NONE = np.zeros(0, dtype=np.intp)
RULES = ["improvement", "confidence", "thompson", "probability"]


@pytest.fixture(scope="module")
def landscape():
    space = Candidates(host="LaFeO3", sites={"A": "Sr Ca Ba", "B": "Co Mn Ti"}).space
    compositions = space.compositions(np.random.default_rng(0).permutation(space.size))
    rows = shipped_knowledge(False).describe(compositions)
    linear = compositions.shares @ np.linspace(-2, -1, len(compositions.columns))
    return rows, linear + 0.1 * np.sin(rows.descriptors[:, 6])


def fitted(rows, target):
    return Regression.fit(rows, target, shipped_knowledge(False).elements, Expectation())


def test_every_cation_is_known_to_the_model():
    assert sorted(CATIONS) == sorted(LOWEST_VALENCE)


@pytest.mark.parametrize(("count", "share"), [(10, 0.6), (40, 0.08)])
def test_few_rows_give_useful_predictions(landscape, count, share):
    rows, y = landscape
    mean, std = fitted(rows[:count], y[:count]).predict(rows[count:])
    assert np.abs(mean - y[count:]).mean() < share * y.std()
    assert np.mean(np.abs(mean - y[count:]) < 1.645 * std) > 0.75


def test_intervals_hold_nine_in_ten_of_noisy_rows(landscape):
    rows, y = landscape
    y = y + 0.01 * np.random.default_rng(1).standard_t(3, len(y))
    mean, std = fitted(rows[:300], y[:300]).predict(rows[300:])
    assert 0.86 < np.mean(np.abs(mean - y[300:]) < 1.645 * std) < 0.94


def test_wild_outliers_do_no_harm(landscape):
    rows, y = landscape
    spoilt = y[:120] + np.where(np.arange(120) % 20, 0, [20, -20, 3] * 40)
    assert np.abs(fitted(rows[:120], spoilt).predict(rows[120:])[0] - y[120:]).mean() < 0.01


def test_intervals_widen_for_an_unseen_element(landscape):
    rows, y = landscape
    new = Compositions.of(
        [parse_formula(f) for f in ("La0.5Sr0.5Fe0.6Co0.4O3", "La0.5Sr0.5Fe0.6Ni0.4O3")]
    )
    seen, unseen = fitted(rows[:150], y[:150]).predict(shipped_knowledge(False).describe(new))[1]
    assert unseen > 3 * seen


def test_a_target_cut_off_at_zero_is_never_predicted_below_it(landscape):
    rows, y = landscape
    cut = np.maximum(y - np.median(y), 0)
    mean = fitted(rows[:150], cut[:150]).predict(rows[150:])[0]
    assert mean.min() == 0 and np.abs(mean - cut[150:]).mean() < 0.12 * cut.std()


def test_the_sparse_fit_uses_all_rows(landscape, monkeypatch):
    rows, y = landscape
    y = y + np.random.default_rng(2).normal(0, 0.02, len(y))
    monkeypatch.setattr(gp, "EXACT_UP_TO", 80)
    monkeypatch.setattr(gp, "ANCHORS", 80)
    sparse, small = fitted(rows[:700], y[:700]), fitted(rows[:80], y[:80])
    mean, std = sparse.predict(rows[700:])
    errors = [np.abs(m - landscape[1][700:]).mean() for m in (mean, small.predict(rows[700:])[0])]
    assert len(sparse.process.weights) == 80 and errors[0] < 0.7 * errors[1]
    assert 0.84 < np.mean(np.abs(mean - y[700:]) < 1.645 * std) < 0.96


def test_single_precision_changes_little(landscape):
    rows, y = landscape
    fit = fitted(rows[:200], y[:200] + np.random.default_rng(3).normal(0, 0.005, 200))
    (mean, std), (quick, quick_std) = fit.predict(rows), fit.predict(rows, many=10**7)
    assert quick == pytest.approx(mean, abs=1e-3) and quick_std == pytest.approx(std, rel=0.05)


@pytest.mark.parametrize(
    "known",
    [
        {"BaYO2.5": -3.376, "BaCe0.5Y0.5O2.75": -3.487, "BaCe0.75Y0.25O2.875": -3.537},
        {"AgNb0.75Ta0.25O3": -2.232, "AgSb0.25Ta0.75O3": -2.132, "KSb0.5Ta0.5O3": -2.508},
    ],
)
def test_the_first_guess_knows_vacancies_and_rarer_cations(known):
    """The potential's own values, of compounds that the starter table lacks."""
    rows = shipped_knowledge().describe(Compositions.of(list(map(parse_formula, known))))
    assert np.abs(rows.energies["e_form"] - list(known.values())).mean() < 0.05


@pytest.mark.parametrize("heading", ["e_form", "e_vac"])
def test_threads_change_no_prediction(heading):
    space = Candidates(host="LaFeO3", sites={"A": "Sr Ca Ba Y", "B": "Co Mn Ti Al"}).space
    random = np.random.default_rng(0)
    compounds = space.perovskites(random.integers(space.size, size=3001))
    rows = Dataset.of("", compounds, heading, random.normal(size=len(compounds)))
    model = fit_surrogate(rows[np.arange(20)], compound_describer())
    plain = np.array(model.committee.predict(model.describer.describe_rows(rows)))
    with torch_threads(3):
        assert np.array(model.predict(rows)) == pytest.approx(plain, abs=1e-7)
        assert torch.get_num_threads() == 3


def test_leaving_rows_out_in_closed_form_is_refitting_without_them(landscape):
    rows, y = landscape
    fit, group = fitted(rows[:11], y[:11]), np.array([1, 4, 7])
    rest = np.setdiff1d(range(11), group)
    ((mean, std),), refit = fit.left_out(rows[:11], [group]), fit.given(rows[rest], y[rest])
    assert mean == pytest.approx(refit.predict(rows[group])[0])
    assert std / fit.process.stretch == pytest.approx(
        refit.predict(rows[group])[1] / refit.process.stretch
    )


def test_equal_results_do_not_break_the_fit(landscape):
    assert fitted(landscape[0][:30], np.full(30, -2.0)).predict(landscape[0])[0] == pytest.approx(
        -2
    )


def test_the_shipped_starter_model_fits_the_shipped_table():
    """Fails if the phases or the descriptors have changed without `generate`."""
    table = data_rows("starter.csv")[::7]
    guess = shipped_knowledge().describe(Compositions.of([parse_formula(row[0]) for row in table]))
    assert np.median(np.abs(guess.energies["e_form"] - [float(row[1]) for row in table])) < 0.003


def advised(landscape, goal, known, count, pending=NONE, failed=NONE, **values):
    rows, y = landscape
    taken = np.arange(len(y)) < known
    values = {name: np.where(taken, v, np.nan) for name, v in ({"y": y} | values).items()}
    free = np.setdiff1d(np.flatnonzero(~taken), [*pending, *failed])
    advisor = Advisor(goal, compound_describer(starter=False), {})
    found = advisor.advise(
        Situation(rows, values, free, pending, failed), count, np.random.default_rng(0)
    )
    return np.array([advice.row for advice in found.picks]), found.chances


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_picks_low_rows(landscape, rule):
    picks, _ = advised(landscape, Goal({"y": 1}, rule=rule), 30, 5)
    assert (landscape[1][picks] < np.quantile(landscape[1], 0.06)).all()


@pytest.mark.parametrize("known", [0, 1, 2, 10])
@pytest.mark.parametrize("count", [1, 100, 10_000])
def test_picks_are_distinct_and_never_pending(landscape, known, count):
    picks, _ = advised(landscape, Goal({"y": -1}), known, count, pending=np.array([20, 21]))
    assert len(set(picks) - {20, 21}) == len(picks) == min(count, len(landscape[1]) - known - 2)


def test_picks_keep_away_from_what_has_failed(landscape):
    rows, y = landscape
    iron = rows.shares[:, 1, CATIONS.index("Fe")] > 0.6
    order = np.argsort(iron, kind="stable")
    rows, y, iron = rows[order], y[order], iron[order]
    first, _ = advised((rows, y), Goal({"y": 1}), 40, 10)
    failed = np.union1d(first[iron[first]], np.arange(len(y) - 10, len(y)))
    after, _ = advised((rows, y), Goal({"y": 1}), 40, 10, failed=failed)
    assert iron[after].sum() <= 2 and iron[first].sum() >= 6


def test_a_constraint_on_another_property_is_kept(landscape):
    size = landscape[0].descriptors[:, 1]
    low, high = np.quantile(size, [0.3, 0.5])
    picks, _ = advised(landscape, Goal({"y": 1}, {"size": (low, high)}), 40, 8, size=size)
    assert ((low <= size[picks]) & (size[picks] <= high)).sum() >= 7


def test_two_objectives_reach_the_front(landscape):
    rows, y = landscape
    other = rows.descriptors[:, 1] * 0.1 - 0.2 * y
    front = pareto(np.column_stack([y, other]))
    picks, _ = advised(landscape, Goal({"y": 1, "other": 1}), 50, 10, other=other)
    assert front[picks].sum() >= 5 > 50 * front.mean()


def test_what_is_left_to_find_is_estimated(landscape):
    y, threshold = landscape[1], np.quantile(landscape[1], 0.3)
    _, chances = advised(landscape, Goal({"y": 1}, rule="probability", threshold=threshold), 60, 1)
    assert chances.sum() == pytest.approx((y[60:] < threshold).sum(), rel=0.1)


def test_a_pending_result_narrows_the_intervals_as_the_result_would():
    covariance = np.array([[1, 0.8], [0.8, 1]])
    belief = Belief(np.zeros(2), np.sqrt(np.diag(covariance) + 0.25), covariance)
    belief.assume(0)
    assert belief.std**2 == pytest.approx([1.25 - 1 / 1.25, 1.25 - 0.64 / 1.25])


def test_a_batch_does_not_pick_twins():
    covariance = np.array([[1, 0.999, 0], [0.999, 1, 0], [0, 0, 1]])
    belief = Belief(np.array([0, 0, 0.1]), np.full(3, 1.001), covariance)
    choice = Choice([belief], [], np.zeros((5, 1)), "improvement")
    assert choice.picks([0], 1, np.random.default_rng(0)) == [2]


@given(st.floats(-6, 6), st.floats(0.01, 3))
def test_expected_improvement_is_the_textbooks(z, std):
    expected = std * (z * norm.cdf(z) + norm.pdf(z))
    found = np.exp(log_improvement(np.array([-z * std]), np.array([std]), 0))
    assert found == pytest.approx(expected, rel=1e-6)


@given(st.floats(-5, 5), st.sampled_from([(-np.inf, 1), (0, np.inf), (-1, 2)]))
def test_the_chance_of_a_window_is_the_normals(mean, window):
    found = np.exp(Belief(np.array([mean]), np.ones(1)).log_within(*window))
    assert found == pytest.approx(np.diff(norm.cdf(window, mean)), rel=1e-6)


def test_hopeless_candidates_still_rank():
    scores = log_improvement(np.geomspace(1, 1e6, 50), np.ones(50), 0)
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12))
def test_the_front_is_what_nothing_dominates(points):
    beaten = [any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points) for p in points]
    assert (~pareto(np.array(points, dtype=float))).tolist() == beaten


def test_the_expected_gain_in_area_is_that_of_sampling():
    known, corner = np.array([[0.0, 2], [1, 1], [2, 0]]), np.array([3.0, 3])
    draws = np.random.default_rng(0).normal([0.8, 0.9], 0.5, (4000, 2))
    grid = np.stack(np.meshgrid(*[np.arange(-1.5, 3, 0.05) + 0.025] * 2), -1).reshape(-1, 2)
    grid = grid[~(grid[:, None] >= known).all(-1).any(-1)]
    sampled = (grid[:, None] >= draws).all(-1).mean(1).sum() * 0.05**2
    first, second = (Belief(np.array([mean]), np.array([0.5])) for mean in (0.8, 0.9))
    assert np.exp(log_hypervolume_gain(first, second, known, corner)) == pytest.approx(
        sampled, rel=0.05
    )


@pytest.mark.parametrize(
    ("text", "window"),
    [
        ("a b<=1", (-np.inf, 1)),
        (" a b > -2e-1", (-0.2, np.inf)),
        ("0 < a b < .5", (0, 0.5)),
        ("3>a b>1", (1, 3)),
    ],
)
def test_constraints_as_people_write_them(text, window):
    assert constraint(text) == ("a b", window)
