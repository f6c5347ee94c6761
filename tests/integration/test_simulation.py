"""`simulate`: studies drawn from stated parameters, or from a fit."""

import numpy as np
import pytest

import ratscli
from tests.helpers.studies import assert_recovers, fit_frame, simulate_lines

TIMES = np.array([0, 2, 4, 6, 8])


def test_simulated_mean_and_covariance_match_the_parameters():
    frame = ratscli.simulate(
        subjects=40_000,
        times=TIMES,
        effect=0.3,
        rho=0.8,
        intercept=50,
        slope=2,
        intercept_sd=4,
        slope_sd=0.5,
        r=0.4,
        sigma=1.5,
    )
    wide = frame.pivot(index=["group", "subject"], columns="time", values="response")
    assert wide.loc["treated"].mean().to_numpy() == pytest.approx(50 + 2.3 * TIMES, abs=0.12)
    Z = np.column_stack([np.ones(5), TIMES])
    subject_covariance = Z @ [[16, 0.8], [0.8, 0.25]] @ Z.T
    residual_covariance = 2.25 * 0.8 ** abs(TIMES[:, None] - TIMES)
    expected_covariance = subject_covariance + residual_covariance
    assert wide.loc["control"].cov().to_numpy() == pytest.approx(expected_covariance, rel=0.03)


def test_study_simulated_from_a_fit_has_the_requested_dropout_and_effect():
    pilot_fit = fit_frame(simulate_lines(1, 5000, TIMES))
    frame = ratscli.simulate(pilot_fit, subjects=300, times=[3, 5, 9, 12], effect=-0.4, dropout=0.2)
    observed_fractions = frame.groupby("time").size().to_numpy() / 600
    assert observed_fractions == pytest.approx(0.8 ** np.arange(4), abs=0.06)
    assert_recovers(ratscli.fit(frame, group="group"), {"slope": -0.4, "level": -3.6, "sigma": 1.5})


def test_simulated_cluster_sds_match_the_parameters():
    parameters = {"intercept": 20, "slope": 1, "intercept_sd": 1, "slope_sd": 0, "sigma": 0}
    frame = ratscli.simulate(
        clusters=2000,
        cluster_size=4,
        times=[0, 1],
        cluster_intercept_sd=2,
        cluster_slope_sd=0.5,
        **parameters,
    )
    cluster_means = frame.groupby(["cluster", "time"])["response"].mean().unstack()
    assert cluster_means[0].std() == pytest.approx((4 + 1 / 4) ** 0.5, rel=0.06)
    assert (cluster_means[1] - cluster_means[0]).std() == pytest.approx(0.5, rel=0.06)
    with pytest.raises(ratscli.InputError, match="how much clusters differ"):
        ratscli.simulate(clusters=2, times=[0, 1], **parameters)
