"""Predictions and marginal likelihoods, against dense algebra and Monte Carlo estimates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from ratscli.common.factor_codes import factorize_rows
from ratscli.data.read import read_new_subjects
from ratscli.model.draws import take_draws
from ratscli.model.simulation import draw_from_priors, simulate_study
from ratscli.posterior import leave_one_out as loo
from ratscli.posterior import prediction as predict
from ratscli.posterior.conditioning.conditioner import Conditioner
from ratscli.sampling.posterior import Posterior
from ratscli.sampling.settings import SamplerSettings
from tests.helpers.dense import DenseModel, compute_normal_log_density
from tests.helpers.marks import mark_slow
from tests.helpers.studies import build_frame_design, simulate_caged_lines

PRIORS = {"alpha0": "normal(60, 1)", "mu_beta[2]": "normal(2, 0.1)"}
TRUE_SDS = {
    "sigma_beta[1]": 2,
    "sigma_beta[2]": 0.3,
    "sigma": 1.5,
    "sigma_bend": 1,
    "sigma_cluster[1]": 3,
    "sigma_cluster[2]": 0.4,
    "sigma_curve": 1,
    "sigma_curve_group": 1,
}
GAUSSIAN_CASES = {
    "ar1": {"residuals": "ar1", "sigma_by_group": True},
    "unstructured": {"residuals": "unstructured", "sigma_by_group": True},
    "cages": {"cluster": "cage", "subject_curve": "quadratic", "spread_by_group": True},
    "rooms": {"cluster": ["cage", "room"], "curve": "smooth", "variant": "birats-indep"},
    "recurring": {"cluster": "pen", "residuals": "ar1"},
    "unstructured cages": {"cluster": "cage", "residuals": "unstructured"},
}


def create_point_posterior(frame, draw_count, **options):
    """Return a posterior of `draw_count` identical draws, with responses simulated from them."""
    prior_names = build_frame_design(frame, group="arm", **options).model.priors.named
    priors = PRIORS | {
        name: f"lognormal({np.log(sd)}, 0.1)"
        for name, sd in TRUE_SDS.items()
        if name in prior_names
    }
    if "nu" in prior_names:
        priors["nu"] = "gamma(40, 10)"
    template, rng = (
        build_frame_design(frame, group="arm", priors=priors, **options),
        np.random.default_rng(1),
    )
    truth = draw_from_priors(template.model, rng)
    draws = {name: np.repeat([value], draw_count, axis=0) for name, value in truth.items()}
    study = simulate_study(template, truth, rng)
    return Posterior(study, template.model, draws, {}, SamplerSettings(), "")


def compute_dense_moments(posterior, study=None):
    """Return the mean and covariance of the responses of `study`, at the first posterior draw."""
    model, study = posterior.model, study or posterior.study
    dense = DenseModel(posterior.design, take_draws(posterior.draws, 0), study)
    beta = posterior.draws["beta"][0, study.group]
    time = (study.time - model.scales.mean_time) / model.scales.time_sd
    X = np.column_stack([np.ones_like(time), time, dense.build_curve_basis(study.time)])
    return model.scales.to_linear_scale((X * beta).sum(1)), dense.compute_response_covariance()


def compute_dense_prediction(posterior, study, target_row):
    """Return the mean and SD of the response in `target_row`, given the other rows of `study`."""
    mean, covariance = compute_dense_moments(posterior, study)
    is_other = np.arange(len(mean)) != target_row
    cross_covariance = covariance[is_other, target_row]
    weights = np.linalg.solve(covariance[np.ix_(is_other, is_other)], cross_covariance)
    variance = covariance[target_row, target_row] - weights @ cross_covariance
    return mean[target_row] + weights @ (study.response - mean)[is_other], np.sqrt(variance)


def assert_prediction_matches(table, expected_mean, expected_sd):
    assert table["mean"].item() == pytest.approx(expected_mean, abs=0.03 * expected_sd)
    assert table["sd"].item() == pytest.approx(expected_sd, rel=0.03)


def compute_log_likelihoods(posterior, unit_codes):
    """Return [unit, draw]: the package's log likelihoods of the responses in original units."""
    conditioner = Conditioner.from_posterior(posterior)
    log_likelihoods = np.full((unit_codes.max() + 1, len(posterior.draws["sigma"])), np.nan)
    for units, values in loo.iter_unit_log_likelihoods(conditioner, posterior.design, unit_codes):
        log_likelihoods[units] = values
    return log_likelihoods + loo.compute_log_jacobian(posterior.design, unit_codes)[:, None]


def get_outermost_codes(study):
    """Return each subject's outermost cluster, or its index in a study without clusters."""
    if not study.clusters:
        return np.arange(len(study.subjects))
    return factorize_rows(min(study.clusters, key=lambda factor: len(factor.levels)).codes)


@pytest.mark.parametrize(
    "case", [case if case in ("ar1", "cages") else mark_slow(case) for case in GAUSSIAN_CASES]
)
def test_predictions_match_dense_conditioning(case):
    frame, options = simulate_caged_lines(1, 24, observed_fraction=1), GAUSSIAN_CASES[case]
    posterior = create_point_posterior(frame, 20_000, **options)
    study, subject = posterior.study, 7
    is_subject_row = study.subject == subject
    target_row = np.flatnonzero(is_subject_row)[3]
    is_target_row = np.arange(len(study.time)) == target_row
    times = [study.time[target_row]]

    # A fitted subject that missed the visit.
    expected = compute_dense_prediction(posterior, study, target_row)
    without_row = replace(posterior, study=study.select_rows(~is_target_row))
    assert_prediction_matches(
        predict.predict_fitted_subjects(without_row, ["s7"], times), *expected
    )

    # A subject outside the fit, given its other visits.
    without_subject = replace(posterior, study=study.select_subjects(np.arange(24) != subject))
    other_visits = frame.assign(y=study.response)[is_subject_row].drop(index=target_row)
    given = read_new_subjects(other_visits, {}, without_subject.study, {})
    assert_prediction_matches(
        predict.predict_given_subjects(without_subject, given, times), *expected
    )

    # A subject without data in a fitted cluster.
    if "cluster" in options:
        column = np.atleast_1d(options["cluster"])[0]
        label = f"{column}={other_visits[column].iloc[0]}"
        table = predict.predict_in_clusters(without_subject, [label], times)
        reduced_study = study.select_rows(~is_subject_row | is_target_row)
        expected = compute_dense_prediction(posterior, reduced_study, study.first_row[subject])
        assert_prediction_matches(table.query("group == 'b'"), *expected)

    # A subject without data in new clusters.
    table = predict.predict_groups(posterior, times).query("kind == 'new' and group == 'b'")
    expected = compute_dense_prediction(posterior, study.select_rows(np.array([target_row])), 0)
    assert_prediction_matches(table, *expected)


@pytest.mark.parametrize("case", GAUSSIAN_CASES)
@pytest.mark.parametrize("clusters_per_unit", [1, 2])
def test_gaussian_likelihood_matches_dense_normal(case, clusters_per_unit):
    posterior = create_point_posterior(simulate_caged_lines(2, 36), 2, **GAUSSIAN_CASES[case])
    study = posterior.study
    unit_codes = get_outermost_codes(study) // clusters_per_unit
    mean, covariance = compute_dense_moments(posterior)
    for unit, actual in enumerate(compute_log_likelihoods(posterior, unit_codes)):
        rows = unit_codes[study.subject] == unit
        expected = compute_normal_log_density(
            study.response[rows], mean[rows], covariance[np.ix_(rows, rows)]
        )
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{}, {"residuals": "ar1"}, {"cluster": "cage", "residuals": "ar1"}]
)
def test_censored_likelihood_matches_multivariate_normal_cdf(options):
    posterior = create_point_posterior(
        simulate_caged_lines(3, 18), 50, detection_limit=56, **options
    )
    study, unit_codes = posterior.study, get_outermost_codes(posterior.study)
    y, (mean, covariance) = study.response, compute_dense_moments(posterior)
    assert 0.2 < study.is_censored.mean() < 0.6
    for unit, actual in enumerate(compute_log_likelihoods(posterior, unit_codes)):
        rows = unit_codes[study.subject] == unit
        observed, censored = rows & ~study.is_censored, rows & study.is_censored
        V = covariance[np.ix_(observed, observed)]
        expected = (
            compute_normal_log_density(y[observed], mean[observed], V) if observed.any() else 0
        )
        if censored.any():
            cross_covariance = covariance[np.ix_(observed, censored)]
            weights = np.linalg.solve(V, cross_covariance).T
            conditional = stats.multivariate_normal(
                mean[censored] + weights @ (y - mean)[observed],
                covariance[np.ix_(censored, censored)] - weights @ cross_covariance,
                seed=1,
            )
            expected += conditional.logcdf(y[censored])
        assert actual.mean() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("options", [{"subject_curve": "smooth"}, {"cluster": "cage"}])
def test_student_t_likelihood_matches_simulated_scale_mixture(options):
    posterior = create_point_posterior(simulate_caged_lines(4, 18), 1, robust=True, **options)
    study, unit_codes = posterior.study, get_outermost_codes(posterior.study)
    mean, covariance = compute_dense_moments(posterior)
    rng, half_nu = np.random.default_rng(4), posterior.draws["nu"][0] / 2
    variance = (posterior.draws["sigma"][0, 0] * posterior.model.scales.response_sd) ** 2
    for unit, actual in enumerate(compute_log_likelihoods(posterior, unit_codes)):
        rows = unit_codes[study.subject] == unit
        weights = rng.gamma(half_nu, 1 / half_nu, (40_000, rows.sum(), 1))
        V = covariance[np.ix_(rows, rows)] + variance * (1 / weights - 1) * np.eye(rows.sum())
        residual = (study.response - mean)[rows]
        squared_distance = np.linalg.solve(V, residual) @ residual
        log_densities = -0.5 * (squared_distance + np.linalg.slogdet(2 * np.pi * V).logabsdet)
        expected = special.logsumexp(log_densities, b=1 / len(log_densities))
        assert actual[0] == pytest.approx(expected, abs=0.1)


def test_student_t_likelihood_ignores_a_cluster_shift_under_a_wide_prior():
    posterior = create_point_posterior(simulate_caged_lines(6, 18), 1, robust=True, cluster="cage")
    study, unit_codes = posterior.study, get_outermost_codes(posterior.study)
    wide_draws = posterior.draws | {"Sigma_cluster": 1e4 * posterior.draws["Sigma_cluster"]}
    posterior = replace(posterior, draws=wide_draws)
    shifted = replace(study, response=study.response + 60 * (unit_codes[study.subject] == 0))
    actual = compute_log_likelihoods(replace(posterior, study=shifted), unit_codes)
    assert actual == pytest.approx(compute_log_likelihoods(posterior, unit_codes), abs=0.2)


def test_prediction_from_censored_visits_matches_rejection_sampling():
    frame = simulate_caged_lines(5, 12, observed_fraction=1)
    posterior = create_point_posterior(frame, 8000, residuals="ar1", detection_limit=52)
    first_visits = frame.query("id == 's0' and t < 5").assign(y=[52, 52, 56])
    given = read_new_subjects(first_visits, {}, posterior.study, {})
    mean, covariance = compute_dense_moments(posterior, posterior.study.select_rows(np.arange(4)))
    series = np.random.default_rng(5).multivariate_normal(mean, covariance, 200_000)
    series += np.outer(56 - series[:, 2], covariance[2] / covariance[2, 2])  # given the third visit
    accepted = series[(series[:, :2] <= 52).all(1), 3]
    table = predict.predict_given_subjects(posterior, given, [7])
    assert_prediction_matches(table, accepted.mean(), accepted.std())
