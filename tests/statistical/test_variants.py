"""Correlated residuals, outliers, censoring and dropout, against known answers."""

import numpy as np
import pandas as pd
import pytest

import ratscli
from ratscli.backends.prepare import prepare_stan_input
from ratscli.sampling.chains import run_chains
from ratscli.sampling.convergence import compute_convergence_table
from ratscli.sampling.diagnostics import Diagnostics
from ratscli.sampling.settings import SamplerSettings
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import (
    ROOT,
    assert_recovers,
    build_frame_design,
    fit_frame,
    get_summary_row,
    load_public_dataset,
    simulate_lines,
)
from validation.reproduce import load_rats

# The default parameters of the simulated lines.
TRUE_PARAMETERS = {
    "mu_beta[1]": 50,
    "mu_beta[2]": 2,
    "sigma_beta[1]": 4,
    "sigma_beta[2]": 0.5,
    "sigma": 1.5,
}
SERIAL_VARIANTS = ("birats-ar1", "birats-unstructured")


@pytest.mark.long
def test_rho_is_recovered_at_irregular_times():
    fitted = fit_frame(simulate_lines(1, 400, rho=0.6), variant="birats-ar1")
    assert_recovers(fitted, TRUE_PARAMETERS | {"rho": 0.6})
    assert get_summary_row(fitted, "rho")["sd"] < 0.1
    half_life = np.log(0.5) / np.log(get_summary_row(fitted, "rho")["median"])
    assert get_summary_row(fitted, "half_life")["median"] == pytest.approx(half_life, rel=1e-4)


# nlme 3.1.170 on R 4.5.3: lme(y ~ ..., random = ~ t | id, correlation = corCAR1(form = ~ t | id)).
# Each entry has the fit options, the first group's slope with its standard error, Phi and sigma.
NLME_ESTIMATES = {
    "BodyWeight": ({"group": "Diet"}, (0.3603, 0.0905), 0.7603, 4.550),
    "Milk": ({}, (-0.018516, 0.003166), 0.5801, 0.2945),
}


@pytest.mark.parametrize("name", NLME_ESTIMATES)
def test_ar1_agrees_with_nlme(name):
    options, (slope, se), rho, sigma = NLME_ESTIMATES[name]
    fitted = fit_frame(load_public_dataset(name), variant="birats-ar1", **options)
    assert fitted.diagnostics.ok
    assert abs(get_summary_row(fitted, "mu_beta[2]")["mean"] - slope) < se / 4
    for parameter, value in (("rho", rho), ("sigma", sigma)):
        assert (
            abs(get_summary_row(fitted, parameter)["median"] - value)
            < get_summary_row(fitted, parameter)["sd"]
        )


@pytest.mark.parametrize("variant", SERIAL_VARIANTS)
@pytest.mark.parametrize("curve", ["linear", mark_long("quadratic"), mark_long("spline")])
def test_serial_variants_converge_on_the_rats(variant, curve, cached_fit):
    assert cached_fit(variant=variant, curve=curve).diagnostics.ok


@pytest.mark.parametrize("variant", [mark_slow(SERIAL_VARIANTS[0]), mark_long(SERIAL_VARIANTS[1])])
@pytest.mark.parametrize("name", [mark_long("Milk"), "ChickWeight"])
def test_serial_variants_converge_from_dispersed_initial_values(variant, name):
    study_design = build_frame_design(load_public_dataset(name), variant=variant, group="Diet")
    stan_input = prepare_stan_input(study_design)
    # A radius of 2 is about three posterior SDs.
    settings = SamplerSettings(
        adapt_delta=0.95, use_dense_metric=stan_input.use_dense_metric, start_radius=12
    )
    posterior = run_chains(study_design, stan_input, settings, jobs=2)
    convergence = compute_convergence_table(posterior.compute_quantities(), settings.chains)
    assert Diagnostics.from_posterior(posterior, convergence).ok


def test_unstructured_recovers_the_marginal_covariance_and_flags_unidentified_parameters():
    times = np.array([1, 2, 4, 7])
    fitted = fit_frame(
        simulate_lines(2, 600, times, observed_fraction=0.85, rho=0.7),
        variant="birats-unstructured",
    )
    V = 16 + 0.25 * np.outer(times, times) + 2.25 * 0.7 ** abs(times[:, None] - times)
    sd = np.sqrt(np.diag(V))
    truth = {"sd[1]": sd[0], "sd[7]": sd[3], "cor[2,7]": V[1, 3] / sd[1] / sd[3], "mu_beta[2]": 2}
    assert_recovers(fitted, truth)
    prior_dependent_names = fitted.estimates.query("rests_on_prior")["name"]
    assert set(prior_dependent_names) == {"sigma_beta[1]", "sigma_beta[2]", "r", "sigma"}


def test_unstructured_covariance_is_rejected_with_too_few_subjects_per_visit():
    frame = pd.read_csv(ROOT / "tests" / "cases" / "curves" / "thin_visits.csv")
    with pytest.raises(ratscli.InputError, match=r"6 subjects at day 28.* has 3\..*--to 21"):
        ratscli.fit(frame, group="group", variant="birats-unstructured")
    with pytest.raises(ratscli.InputError, match="unstructured covariance needs"):
        fit_frame(load_public_dataset("Oxboys"), variant="birats-unstructured")


@pytest.mark.long
def test_robust_recovers_truth():
    fitted = fit_frame(simulate_lines(3, 60, range(8), nu=4), variant="birats-robust")
    assert_recovers(fitted, TRUE_PARAMETERS | {"nu": 4})


@pytest.mark.long
def test_censored_line_recovers_truth():
    frame = simulate_lines(4, 60, range(6))
    assert (frame["y"] <= 52).mean() > 0.2
    assert_recovers(
        fit_frame(frame.assign(y=frame["y"].where(frame["y"] > 52, 0)), detection_limit=52),
        TRUE_PARAMETERS,
    )


@pytest.mark.parametrize(
    ("options", "marginal_variant"),
    [
        mark_long({"variant": "birats-robust", "priors": {"nu": "gamma(1000, 1)"}}, "birats-mvn"),
        ({"detection_limit": 1}, "birats-mvn"),
        mark_long({"variant": "rats-dropout", "dropout_effect": 0}, "rats"),
    ],
)
def test_sampled_effects_agree_with_the_marginal_fit(options, marginal_variant):
    marginal_fit = ratscli.fit(load_rats("missing"), variant=marginal_variant)
    sampled_fit = ratscli.fit(
        load_rats("missing"), draws=2500, **{"variant": "birats-mvn"} | options
    )
    for name in marginal_fit.estimates["name"]:
        expected, actual = get_summary_row(marginal_fit, name), get_summary_row(sampled_fit, name)
        mcse = np.hypot(expected["mcse"], actual["mcse"])
        assert abs(expected["mean"] - actual["mean"]) < 4 * mcse, name
        assert actual["sd"] == pytest.approx(expected["sd"], rel=0.08), name
    ranking = ratscli.compare([marginal_fit, sampled_fit]).table
    assert abs(ranking["elpd_diff"][1]) < 4 * np.hypot(*ranking["mcse"])


@pytest.mark.slow
def test_three_extreme_outliers_are_reported_and_do_not_bias_the_robust_slope(cached_fit):
    frame = load_rats("complete")
    expected_outliers = [("4", 36.0), ("11", 29.0), ("23", 36.0)]
    for rat, day in expected_outliers:  # by 50 residual SDs
        frame.loc[(frame["rat"] == int(rat)) & (frame["day"] == day), "weight"] += 50 * 6.1
    clean_slope = get_summary_row(cached_fit(variant="birats-robust"), "mu_beta[2]")
    robust_fit = ratscli.fit(frame, variant="birats-robust")
    gaussian_fit = ratscli.fit(frame, variant="birats-mvn")
    assert (
        abs(get_summary_row(robust_fit, "mu_beta[2]")["mean"] - clean_slope["mean"])
        < clean_slope["sd"] / 2
    )
    for outliers in (robust_fit.outliers, gaussian_fit.outliers):
        assert list(zip(outliers["subject"], outliers["time"], strict=True)) == expected_outliers
    assert any(
        "rat 11 at day 29" in caveat.message and "--robust" in caveat.message
        for caveat in gaussian_fit.caveats
    )


@pytest.mark.slow
def test_slope_decreases_as_dropout_depends_more_on_low_weight():
    fitted = ratscli.fit(
        load_rats("missing"), variant="rats-dropout", dropout_effect=[0, -0.02, -0.1]
    )
    slopes = fitted.dropout["mean"].tolist()
    assert slopes[0] == pytest.approx(6.54, abs=0.015)
    assert slopes[0] > slopes[1] > slopes[2]
    assert any("missing at random" in caveat.message for caveat in fitted.caveats)


@pytest.mark.long
def test_dropout_model_removes_the_bias_of_informative_dropout():
    frame = simulate_lines(7, 400, range(5), subject_sds=(1, 0.3), sigma=3)
    probability = 1 / (1 + np.exp(1.5 + 0.6 * (frame["y"] - 52)))
    is_dropout = (np.random.default_rng(7).random(len(frame)) < probability) & (frame["t"] > 0)
    frame = frame[is_dropout.groupby(frame["id"]).cumsum() == 0]
    naive_estimate = get_summary_row(fit_frame(frame, variant="rats"), "mu_beta[1]")
    assert naive_estimate["mean"] - 54 > 3.5 * naive_estimate["sd"]
    assert_recovers(
        fit_frame(frame, variant="rats-dropout", dropout_effect=-0.6),
        {"mu_beta[1]": 54, "mu_beta[2]": 2, "sigma": 3},
    )
