"""Point estimates, rounding, and the population mean."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratscli.data.parsing.response_names import is_body_weight, split_unit
from ratscli.model.quantities.estimands import compute_group_curve
from ratscli.model.simulation import draw_from_priors, simulate_study
from ratscli.posterior.summaries import summarize_draws
from ratscli.reporting.wording.numbers import (
    format_estimate_cells,
    format_rounded,
    format_summary_cells,
)
from tests.helpers.studies import build_frame_design, simulate_caged_lines, simulate_sigmoids

NORMAL_DRAWS = np.random.default_rng(1).normal(size=4000)


def test_estimate_is_the_mean_unless_the_posterior_is_skewed():
    symmetric = summarize_draws(NORMAL_DRAWS)
    skewed = summarize_draws(np.exp(NORMAL_DRAWS))
    heavy_tailed = summarize_draws(np.exp(4 * NORMAL_DRAWS))
    assert symmetric["estimate"] == NORMAL_DRAWS.mean()
    assert summarize_draws(NORMAL_DRAWS, is_skewed=True)["estimate"] == pytest.approx(
        np.median(NORMAL_DRAWS)
    )
    assert skewed["estimate"] == skewed["median"] < skewed["mean"]
    assert heavy_tailed["estimate"] == heavy_tailed["median"]
    assert np.isnan([heavy_tailed["mean"], heavy_tailed["sd"]]).all()


@given(st.floats(-1e3, 1e3), st.floats(-9, 9), st.floats(0.01, 4), st.sampled_from([-1, 1]))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_rounding_error_is_at_most_2_percent_of_the_interval_width(shift, exponent, skew, sign):
    draws = sign * 10**exponent * (shift * skew + np.exp(skew * NORMAL_DRAWS))
    row = {name: float(value) for name, value in summarize_draws(draws).items()}
    expected = [row["estimate"], row["q2.5"], row["q97.5"]]
    tolerance = 0.02 * (row["q97.5"] - row["q2.5"])
    for estimate, *_, interval in (format_estimate_cells(row), format_summary_cells(row, ess=50)):
        actual = [float(text) for text in (estimate.rstrip("†"), *interval.split(" to "))]
        assert actual == pytest.approx(expected, abs=tolerance, rel=0)


@given(st.floats(-1e15, 1e15), st.floats(1e-12, 1e12))
@settings(derandomize=True, deadline=None)
def test_rounded_number_is_accurate_and_has_no_digit_finer_than_min_step(value, min_step):
    text = format_rounded(value, min_step)
    assert abs(float(text) - value) <= 5.001 * min_step + 1e-15 * abs(value)
    if "." in text:
        decimals, _, exponent = text.split(".")[1].partition("e")
        assert 10.0 ** (int(exponent or 0) - len(decimals)) >= 0.999 * min_step


def test_lower_bound_of_a_skewed_interval_keeps_two_significant_digits():
    row = {"mean": 39_000, "sd": 60_000, "q2.5": 3173, "median": 21_000, "q97.5": 168_000}
    assert format_summary_cells(row | {"estimate": 21_000}) == ("21000†", "-", "3200 to 168000")


# These priors are narrow, so that a draw from them is close to a known parameter value.
LOG_PRIORS = {
    "sigma": "lognormal(-1.2, 0.01)",
    "sigma_cluster[1]": "lognormal(-1, 0.01)",
    "alpha0": "normal(4, 0.01)",
    "mu_beta[2]": "normal(0.1, 0.01)",
    "sigma_beta[1]": "lognormal(-1, 0.01)",
    "sigma_beta[2]": "lognormal(-3, 0.01)",
    "sigma_cluster[2]": "lognormal(-3, 0.01)",
    "beta[size]": "normal(0.4, 0.01)",
    "beta[size:time]": "normal(0, 0.001)",
}
SIGMOID_PRIORS = {
    "asymptote": "lognormal(5, 0.01)",
    "rate": "lognormal(-1, 0.01)",
    "inflection": "normal(12, 0.01)",
    "sigma_asymptote": "lognormal(-0.7, 0.01)",
    "sigma_inflection": "lognormal(0.7, 0.01)",
    "sigma_rate": "lognormal(-2, 0.01)",
    "sigma": "lognormal(0, 0.01)",
}


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (
            simulate_caged_lines(1, 60, observed_fraction=1),
            {"log": True, "cluster": "cage", "covariate": "size", "priors": LOG_PRIORS},
        ),
        (
            simulate_sigmoids(1, "logistic", False, 60).query("t > 6"),
            {"variant": "logistic", "cluster": "none", "priors": SIGMOID_PRIORS},
        ),
    ],
    ids=["log", "logistic"],
)
def test_mean_curve_equals_the_mean_of_simulated_responses(frame, options):
    study_design, rng = build_frame_design(frame, **options), np.random.default_rng(1)
    study, model = study_design.study, study_design.model
    true_parameters = draw_from_priors(model, rng)
    responses = [simulate_study(study_design, true_parameters, rng).response for _ in range(1500)]
    expected = np.mean(responses, axis=0).reshape(len(study.subjects), -1).mean(0)
    draws, times = (
        {name: np.array([value]) for name, value in true_parameters.items()},
        study.schedule,
    )
    typical, mean = (
        model.scales.to_response(compute_group_curve(study, model, draws, 0, times, name))[:, 0]
        for name in ("typical", "mean")
    )
    assert mean == pytest.approx(expected, rel=0.02)
    assert (mean / typical).max() > 1.1


@pytest.mark.parametrize(
    ("name", "quantity", "unit", "is_weight"),
    [
        ("Body weight (g)", "Body weight", "g", True),
        ("bw_kg", "bw", "kg", True),
        ("tumour weight [mg]", "tumour weight", "mg", False),
        ("volume mm3", "volume", "mm3", False),
        ("germinated_pct", "germinated", "%", False),
        ("weight_loss_pct", "weight_loss", "%", False),
        ("Length (stem)", "Length (stem)", "", False),
        ("intake (g/day)", "intake", "g/day", False),
        ("length", "length", "", False),
    ],
)
def test_response_name_is_parsed_into_quantity_and_unit(name, quantity, unit, is_weight):
    assert (*split_unit(name), is_body_weight(name)) == (quantity, unit, is_weight)
