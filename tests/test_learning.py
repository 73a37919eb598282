import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.space import Sites, Space
from perovflow.learning.acquisition import choose, log_improvement
from perovflow.learning.features import descriptors
from perovflow.learning.gp import GaussianProcess, Inputs, Posterior


@pytest.fixture(scope="module")
def landscape():
    space = Space(parse_formula("LaFeO3"), Sites(A={"dopants": "Sr Ca"}, B={"dopants": "Co Mn Ti"}))
    rows = space.compositions(np.random.default_rng(0).permutation(space.size))
    features = descriptors(rows)
    energy = rows.shares @ np.linspace(-2, -1, len(rows.columns)) + 0.1 * np.sin(features[:, 4])
    return rows.shares, features, energy


def inputs(landscape, tasks=0):
    shares, features, _ = landscape
    return Inputs.of(shares, features, np.zeros(len(shares), dtype=np.int64) + tasks)


def test_predictions_are_close_and_their_intervals_honest(landscape):
    x, y = inputs(landscape), landscape[2]
    posterior = Posterior(GaussianProcess(x[:40], y[:40]), x[40:])
    errors = np.abs(posterior.mean - y[40:])
    assert errors.mean() < 0.05 * y.std()
    assert np.mean(errors < 1.645 * posterior.std) > 0.8


def test_another_scheme_informs_without_lending_its_offset(landscape):
    x, y = inputs(landscape), landscape[2]
    tasks = (np.arange(len(y)) >= 4).astype(np.int64)
    helped = GaussianProcess(inputs(landscape, tasks)[:80], (y + 0.8 * tasks)[:80])
    alone = GaussianProcess(x[:4], y[:4])
    with_help, without = (
        np.abs(Posterior(p, x[80:]).mean - y[80:]).mean() for p in (helped, alone)
    )
    assert with_help < without / 3


def test_a_pending_result_narrows_the_intervals_as_the_result_would(landscape):
    x, y = inputs(landscape), landscape[2]
    posterior = Posterior(GaussianProcess(x[:8], y[:8]), x[8:])
    mean, before = posterior.mean.copy(), posterior.std
    posterior.assume(widest := int(before.argmax()))
    assert posterior.std[widest] < before[widest] / 2
    assert (posterior.std <= before + 1e-12).all() and (posterior.mean == mean).all()


@pytest.mark.parametrize("known", [0, 1, 2, 10])
@pytest.mark.parametrize("count", [1, 100, 10_000])
def test_picks_are_distinct_and_never_pending(landscape, known, count):
    x, y = inputs(landscape), landscape[2]
    picks = choose(
        Posterior(GaussianProcess(x[:known], y[:known]), x[10:]), y[:known], [0, 1], count
    )
    assert len(set(picks) - {0, 1}) == len(picks) == min(count, len(y) - 12)


def test_equal_results_do_not_break_the_fit(landscape):
    x = inputs(landscape)
    assert Posterior(GaussianProcess(x[:30], np.full(30, -2.0)), x[30:]).mean == pytest.approx(-2)


@given(st.floats(-6, 6), st.floats(0.01, 3))
def test_expected_improvement_is_the_textbooks(z, std):
    expected = std * (z * norm.cdf(z) + norm.pdf(z))
    assert np.exp(log_improvement(np.array([-z * std]), np.array([std]), 0)) == pytest.approx(
        expected, rel=1e-6
    )


def test_hopeless_candidates_still_rank():
    scores = log_improvement(np.geomspace(1, 1e6, 50), np.ones(50), 0)
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()
