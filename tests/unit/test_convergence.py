"""The convergence statistics and the Pareto k, compared with ArviZ's."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from ratscli.sampling.convergence import TAIL_PROBABILITIES, compute_convergence_table
from ratscli.sampling.pareto import compute_pareto_k

TRANSFORMATIONS = {
    "normal": lambda chains: chains,
    "skewed": np.exp,
    "tied": lambda chains: np.round(4 * chains),
    "repeated": lambda chains: np.repeat(chains, 3, axis=1),
    "shifted": lambda chains: chains + np.arange(len(chains))[:, None],
    "scaled": lambda chains: chains * (1 + np.arange(len(chains))[:, None]),
}


def compute_statistics(chains):
    quantity = SimpleNamespace(draws=chains.ravel(), log_draws=None, is_heavy_tailed=False)
    return compute_convergence_table([quantity], len(chains)).iloc[0].to_dict()


def compute_arviz_statistics(chains):
    chains = (chains - chains.mean()) / chains.std(ddof=1)
    halves = chains[0, : chains.shape[1] // 2 * 2].reshape(2, -1)
    statistics = {
        "relative_mcse": array_stats.mcse(chains, method="mean"),
        "ess_bulk": array_stats.ess(chains, method="bulk"),
        "ess_tail": array_stats.ess(chains, method="tail", prob=TAIL_PROBABILITIES),
        "r_hat": array_stats.rhat(chains if len(chains) > 1 else halves, method="rank"),
    }
    return {name: float(value) for name, value in statistics.items()}


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_convergence_statistics_equal_those_of_arviz(transformation):
    rng = np.random.default_rng(1)
    for _ in range(60):
        shape = rng.integers(1, 6), rng.choice([10, 11, 13, 50, 301, 1000])
        autocorrelation = rng.choice([-0.9, -0.4, 0, 0.5, 0.95])
        chains = lfilter([1], [1, -autocorrelation], rng.normal(size=shape))
        chains = TRANSFORMATIONS[transformation](chains)
        expected = compute_arviz_statistics(chains)
        assert compute_statistics(chains) == pytest.approx(expected, rel=1e-9), shape


def test_constant_draws_have_no_monte_carlo_error_and_no_r_hat():
    expected = {"relative_mcse": 0, "ess_bulk": 400, "ess_tail": 400, "r_hat": np.nan}
    assert compute_statistics(np.ones((4, 100))) == pytest.approx(expected, nan_ok=True)


def test_chains_stuck_at_different_values_have_a_huge_r_hat():
    assert compute_statistics(np.repeat([[0.0], [1], [2], [4]], 100, axis=1))["r_hat"] > 1e6


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_draw_makes_every_statistic_nan(value):
    chains = np.random.default_rng(1).normal(size=(4, 100))
    chains[1, 5] = value
    assert np.isnan([*compute_statistics(chains).values()]).all()


@pytest.mark.parametrize("count", [10, 31, 224, 226, 2400, 100_000])
@pytest.mark.parametrize("spread", [0.01, 1, 5, 30])
def test_pareto_k_equals_that_of_arviz(count, spread):
    log_weights = np.random.default_rng(count).normal(-700, spread, count)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about short tails
        _, expected = array_stats.psislw(-log_weights)  # psislw negates its input
    assert compute_pareto_k(log_weights) == pytest.approx(expected, rel=1e-8, nan_ok=True)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_recovers_the_shape_of_pareto_weights(shape):
    log_weights = np.random.default_rng(1).exponential(shape, 1_000_000)
    assert compute_pareto_k(log_weights) == pytest.approx(shape, abs=0.1)  # about 3 SEs


@pytest.mark.parametrize(
    "log_weights", [np.zeros(100), np.arange(5.0), np.r_[np.arange(99.0), np.inf]]
)
def test_pareto_k_is_nan_for_tied_few_or_infinite_weights(log_weights):
    assert np.isnan(compute_pareto_k(log_weights))
