"""Independence Metropolis samples the same posterior as NUTS, or falls back to NUTS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ratscli.backends.metropolis_coordinates import MetropolisCoordinates
from ratscli.backends.prepare import prepare_stan_input
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.chains import run_chains
from ratscli.sampling.convergence import compute_convergence_table
from ratscli.sampling.diagnostics import MIN_ESS
from ratscli.sampling.metropolis import Chains, ProposedPoints, run_metropolis
from ratscli.sampling.proposal import Proposal
from ratscli.sampling.settings import METROPOLIS, NUTS, SamplerSettings
from tests.helpers.marks import mark_long
from tests.helpers.studies import (
    assert_same_posterior,
    build_frame_design,
    fit_frame,
    load_public_dataset,
    simulate_caged_lines,
    simulate_lines,
    simulate_wells,
)

STAN_COLUMNS = [f"x.{number}" for number in range(1, 5)]
COORDINATES = MetropolisCoordinates(("x",), ())


@dataclass
class StubEvaluator:
    """A stub of a Stan program with four parameters, whose Pathfinder paths cycle over `modes`."""

    log_density: Callable
    modes: tuple = (0,)

    def run_pathfinder(self, path_count, seed):
        rng = np.random.default_rng(seed)
        return [
            pd.DataFrame(rng.normal(mode, 0.5, (50, 4)), columns=STAN_COLUMNS)
            for mode in (self.modes * path_count)[:path_count]
        ]

    def generate_quantities(self, columns, points, shard_count, seed, label):
        return pd.DataFrame({"log_density": self.log_density(points)})

    def read_cmdstan_version(self):
        return ""


def assert_samplers_agree(metropolis_fit, nuts_fit):
    assert (metropolis_fit.diagnostics.method, nuts_fit.diagnostics.method) == (METROPOLIS, NUTS)
    assert "independence Metropolis" in metropolis_fit.diagnostics.verdict
    assert_same_posterior(metropolis_fit, nuts_fit)


def test_proposal_draws_match_the_proposal_density():
    """Importance sampling of any normalized density must give an integral of 1."""
    rng = np.random.default_rng(1)
    points = rng.gamma(3, size=(2000, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, -0.4, 2]]
    proposal = Proposal.fit(points, np.zeros(2000), np.zeros(2000))
    draws = proposal.draw(200_000, rng)
    narrow_normal = stats.multivariate_normal(points.mean(0), np.cov(points.T) / 4)
    weights = np.exp(narrow_normal.logpdf(draws) - proposal.compute_log_density(draws))
    assert weights.mean() == pytest.approx(1, abs=0.02)


def test_draws_match_the_quantiles_of_a_skewed_target():
    target = stats.gumbel_r()
    evaluator = StubEvaluator(lambda x: target.logpdf(x).sum(1))
    output, _ = run_metropolis(evaluator, COORDINATES, SamplerSettings(draws=5000))
    probabilities = [0.025, 0.5, 0.975]
    empirical_cdf = (output.variables["x"][..., None] < target.ppf(probabilities)).mean((0, 1))
    assert empirical_cdf == pytest.approx(probabilities, abs=0.006)


def sample_two_modes(distance, seed):
    """Sample a mixture with 90% of its mass at 0, and 10% at `distance` in each coordinate."""

    def compute_log_density(x):
        major = stats.norm(0, 0.5).logpdf(x).sum(1) + np.log(0.9)
        minor = stats.norm(distance, 0.5).logpdf(x).sum(1) + np.log(0.1)
        return np.logaddexp(major, minor)

    evaluator = StubEvaluator(compute_log_density, modes=(0, 0, 0, distance))
    return run_metropolis(evaluator, COORDINATES, SamplerSettings(seed=seed))


@pytest.mark.parametrize("seed", range(5))
def test_a_second_mode_is_sampled_in_proportion_to_its_mass(seed):
    result = sample_two_modes(12, seed)
    assert result is not None
    assert (result[0].variables["x"] > 6).mean() == pytest.approx(0.1, abs=0.03)


def test_a_mode_that_the_proposal_cannot_cover_falls_back_to_nuts():
    """At this distance most seeds fail to cover both modes. None may return only one of them."""
    results = [sample_two_modes(100, seed) for seed in range(5)]
    assert None in results
    for output, _ in filter(None, results):
        assert (output.variables["x"] > 50).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_an_l_shaped_target_has_enough_tail_ess(seed):
    """A posterior has this shape where either of two SDs could explain a curvature."""

    def compute_log_density(x):
        major, minor = (stats.multivariate_normal(-axis, 0.1 + axis) for axis in np.eye(4)[:2])
        return np.logaddexp(major.logpdf(x), minor.logpdf(x) + np.log(0.03))

    settings = SamplerSettings(draws=600, seed=seed)
    output, _ = run_metropolis(StubEvaluator(compute_log_density), COORDINATES, settings)
    quantities = [Quantity("x", draws) for draws in output.variables["x"].T]
    assert compute_convergence_table(quantities, settings.chains)["ess_tail"].min() > MIN_ESS


def build_segment(values, log_weights):
    table = pd.DataFrame({"x": values, "log_density": log_weights})
    return ProposedPoints(values[:, None], log_weights, table)


def test_draws_come_from_every_segment_in_order():
    chains, rng = Chains(2), np.random.default_rng(0)
    chains.append_segment(build_segment(np.arange(8.0), np.zeros(8)), rng)
    chains.append_segment(build_segment(np.arange(10.0, 14), np.zeros(4)), rng)
    variables, sampler_stats = chains.collect_draws(3)
    # Equal weights accept every point, and every second one is kept.
    assert variables["x"].tolist() == [1, 3, 11, 5, 7, 13]
    assert sampler_stats["accept_stat__"].tolist() == [1] * 6


def test_segments_with_different_proposals_sample_one_target():
    chains, rng = Chains(4), np.random.default_rng(0)
    for proposal in (stats.norm(1, 2), stats.norm(-0.5, 1.5)):
        values = proposal.rvs(40_000, rng)
        log_weights = stats.norm.logpdf(values) - proposal.logpdf(values)
        chains.append_segment(build_segment(values, log_weights), rng)
    variables, _ = chains.collect_draws(1000)
    assert stats.kstest(variables["x"], "norm").pvalue > 0.001


def test_an_extension_lowers_the_repeat_ratio_of_a_heavy_point():
    chains, rng = Chains(1), np.random.default_rng(0)
    log_weights = np.zeros(2400)
    log_weights[0] = 50  # the chain stays there until the segment ends
    chains.append_segment(build_segment(np.arange(2400.0), log_weights), rng)
    initial_ratio = chains.compute_repeat_ratio(2400)
    chains.append_segment(build_segment(np.arange(2400.0), np.zeros(2400)), rng)
    assert chains.compute_repeat_ratio(2400) == pytest.approx(initial_ratio / 2, rel=0.01)


@pytest.mark.parametrize(
    ("repeat_ratios", "expected_length"), [([1], 1), ([1.5, 1.2, 1], 2), ([3, 1.5, 1], 1.5)]
)
def test_chains_that_repeat_are_extended_or_restarted(repeat_ratios, expected_length, monkeypatch):
    def count_proposals(ratios):
        monkeypatch.setattr(Chains, "compute_repeat_ratio", lambda *arguments: ratios.pop(0))
        evaluator = StubEvaluator(lambda x: stats.norm.logpdf(x).sum(1))
        _, log_weights = run_metropolis(evaluator, COORDINATES, SamplerSettings())
        return len(log_weights)

    actual_length = count_proposals([*repeat_ratios]) / count_proposals([1])
    assert actual_length == pytest.approx(expected_length, rel=0.01)


def test_a_thin_spherical_shell_falls_back_to_nuts():
    evaluator = StubEvaluator(lambda x: stats.norm(3, 0.002).logpdf(np.linalg.norm(x, axis=1)))
    assert run_metropolis(evaluator, COORDINATES, SamplerSettings()) is None


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        mark_long(
            simulate_caged_lines(1, 12), {"variant": "auto", "group": "sex", "cluster": "cage"}
        ),
        (simulate_lines(2, 30, range(8), rho=0.5), {"residuals": "ar1"}),
        mark_long(simulate_lines(5, 8), {"group": "sex", "sigma_by_group": True}),
    ],
)
def test_linear_models_agree_with_nuts(frame, options):
    assert_samplers_agree(fit_frame(frame, **options), fit_frame(frame, **options, warmup=300))


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "option"), [(1, "detection_limit"), (-1, "upper_limit")])
def test_many_censored_values_agree_with_nuts(sign, option):
    frame = simulate_lines(4, 200, range(0, 15, 3)).eval(f"y = {sign} * y")
    metropolis_fit = fit_frame(frame, **{option: sign * 48})
    nuts_fit = fit_frame(frame, **{option: sign * 48}, warmup=300)
    assert prepare_stan_input(metropolis_fit.posterior.design).data["sampled_count"] > 60
    assert_samplers_agree(metropolis_fit, nuts_fit)
    actual, expected = metropolis_fit.posterior.draws["unseen"], nuts_fit.posterior.draws["unseen"]
    assert abs((actual.mean(0) - expected.mean(0)) / expected.std(0)).max() < 0.15


def test_sigmoids_agree_with_nuts():
    frame = simulate_wells(2, floor=0.1)
    options = {"variant": "logistic", "group": "arm"}
    assert_samplers_agree(fit_frame(frame, **options), fit_frame(frame, **options, warmup=200))


@pytest.mark.parametrize(
    "row_filter", ["Diet > 1 and t < 15", "Diet == 1"], ids=["skewed", "bimodal"]
)
def test_a_strongly_non_normal_posterior_falls_back_to_nuts(row_filter, monkeypatch):
    """Truncated curves have long ridges, and a stunted chick may have stopped or be slow."""
    monkeypatch.setattr("ratscli.backends.sigmoid.program.MAX_LINEARIZATION_ERROR", np.inf)
    chick_design = build_frame_design(
        load_public_dataset("ChickWeight").query(row_filter), variant="logistic"
    )
    settings = SamplerSettings(
        chains=2, draws=50, warmup=50, max_depth=5, use_dense_metric=False, method=METROPOLIS
    )
    stan_input = prepare_stan_input(chick_design)
    assert stan_input.coordinates
    assert run_chains(chick_design, stan_input, settings, 2).settings.method == NUTS


def test_draws_do_not_depend_on_the_job_count():
    serial, parallel = (
        fit_frame(simulate_lines(3, 12, range(5)), curve="smooth", jobs=jobs) for jobs in (1, 2)
    )
    assert serial.diagnostics.method == METROPOLIS
    pd.testing.assert_frame_equal(serial.table, parallel.table)


def test_heavy_tailed_weights_fall_back_to_nuts(monkeypatch):
    monkeypatch.setattr("ratscli.sampling.chains.MAX_PARETO_K", -np.inf)
    fitted = fit_frame(simulate_lines(3, 12, range(5)), curve="smooth")
    assert (fitted.diagnostics.method, fitted.diagnostics.ok) == (NUTS, True)


@pytest.mark.parametrize("method_name", ["run_pathfinder", "generate_quantities"])
def test_a_failure_of_stan_falls_back_to_nuts(method_name, monkeypatch):
    def raise_error(*arguments):
        raise RuntimeError("retcodes=[1]")

    monkeypatch.setattr(f"ratscli.sampling.density.DensityEvaluator.{method_name}", raise_error)
    fitted = fit_frame(simulate_lines(3, 12, range(5)))
    assert (fitted.diagnostics.method, fitted.diagnostics.ok) == (NUTS, True)


def test_the_minimum_draw_count_fails_diagnostics_without_an_exception():
    assert not fit_frame(simulate_lines(1), chains=1, draws=20).diagnostics.ok
