"""`power`: agreement with closed-form results, and independence from the number of workers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ratscli
from ratscli.reporting.tables.power import build_power_document
from tests.helpers.marks import mark_long
from tests.helpers.studies import fit_frame, simulate_lines

TIMES = np.array([0, 2, 4, 6, 8])


@pytest.fixture(scope="module")
def large_pilot_fit():
    """A fit of so many subjects that its posterior is concentrated at the true parameters."""
    return fit_frame(simulate_lines(1, 5000, TIMES))


@pytest.mark.long
def test_power_at_zero_effect_equals_the_nominal_error_rate(large_pilot_fit):
    table = ratscli.power(large_pilot_fit, effect=0, subjects=[15], studies=400)
    assert table["power"][0] == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 400))


@pytest.mark.parametrize(("subject_counts", "study_count"), [([10], 20), mark_long([6, 14], 200)])
def test_power_with_known_variances_matches_the_closed_form(
    large_pilot_fit, subject_counts, study_count
):
    true_sds = {"sigma_beta[1]": 4, "sigma_beta[2]": 0.5, "sigma": 1.5}
    priors = {name: f"lognormal({np.log(sd)}, 0.01)" for name, sd in true_sds.items()}
    priors["r"] = "lkj(500)"
    table = ratscli.power(
        large_pilot_fit, effect=0.5, subjects=subject_counts, studies=study_count, priors=priors
    )
    subject_slope_variance = 0.25 + 2.25 / ((TIMES - 4) ** 2).sum()
    standard_error = np.sqrt(2 / table["subjects"] * subject_slope_variance)
    expected_power = stats.norm.cdf(0.5 / standard_error - 1.96)
    assert (abs(table["power"] - expected_power) < 3 * table["power_mcse"]).all()
    assert table["width"].tolist() == pytest.approx((2 * 1.96 * standard_error).tolist(), rel=0.02)


@pytest.mark.long
def test_power_uses_the_residual_sd_of_each_group():
    frame = simulate_lines(4, 60, TIMES, subject_sds=(1, 0.01), sigma=0.2).query("arm != 'c'")
    frame["y"] += np.random.default_rng(4).normal(0, 4, len(frame)) * (frame["arm"] == "b")
    pilot_fit = fit_frame(frame, group="arm", sigma_by_group=True)
    width = ratscli.power(pilot_fit, effect=0.3, subjects=[20], studies=20)["width"][0]
    assert width == pytest.approx(3.92 * pilot_fit.contrasts["sd"][0], rel=0.1)


def test_width_with_a_large_mcse_is_printed_with_one_significant_digit(rats_fit):
    table = ratscli.power(rats_fit, effect=0.5, subjects=[5], studies=2)
    output = build_power_document(rats_fit, table.assign(width=3.9, width_mcse=2.3)).render("table")
    assert "4" in [line.split()[-1] for line in output.splitlines() if "%" in line]


@pytest.mark.slow
def test_power_does_not_depend_on_the_number_of_workers(rats_fit, default_worker_pool):
    options = {"effect": 0.5, "subjects": [5], "studies": 8}
    expected = ratscli.power(rats_fit, **options, jobs=1)
    pd.testing.assert_frame_equal(ratscli.power(rats_fit, **options, jobs=2), expected)
    pd.testing.assert_frame_equal(ratscli.power(rats_fit, **options), expected)
