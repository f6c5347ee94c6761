"""The input and the draws of stan/linear.stan, which has every effect as a parameter."""

from functools import partial

import numpy as np

from ratscli.backends.initial.linear_models import (
    InitialEstimate,
    build_variance_coordinates,
    estimate_linear_model,
)
from ratscli.backends.initial.linearization import compute_working_residuals
from ratscli.backends.linear.standardization import (
    GaussianApproximation,
    build_standardization_data,
)
from ratscli.backends.stan_input import StanInput, name_coefficient_draws
from ratscli.backends.term_data import NORMAL_LINEAR_TERMS, StanData, build_linear_term_data
from ratscli.common.arrays import Floats, Ints
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.clusters import (
    ClusterLevel,
    get_standardized_prior_time,
    split_nested_and_crossed,
)
from ratscli.model.terms.dropout import Dropout
from ratscli.model.terms.student import StudentTails


def supports_model(model: Model) -> bool:
    """Return whether linear.stan has every term of `model`."""
    has_terms = {*map(type, model.terms)} <= {*NORMAL_LINEAR_TERMS, StudentTails, Dropout}
    return has_terms and not (model.tails and model.residuals.is_serial)


def build_input(design: Design) -> StanInput:
    """Return the data of linear.stan for `design`, with its default sampler settings."""
    model, complete = design.model, design.with_dropout_rows
    levels = model.clusters.get_levels(design.study) if model.clusters else []
    estimate = estimate_linear_model(design)
    data = {
        **build_linear_term_data(model, levels),
        **_build_measurement_data(complete),
        **_build_coefficient_prior_data(design),
        "subject_cluster": _assign_cluster_indices(levels),
        **build_output_data(model, np.zeros(0)),
        # With clusters, predictions condition on the weights, where the model is Gaussian.
        "draw_weights": int(bool(model.tails and model.clusters)),
        **build_standardization_data(design, _approximate_likelihood(design, estimate), levels),
    }
    data |= _build_coordinate_data(design, data, estimate)
    effect_count = data["J"] * data["K"] + data["G"] * data["P"] + 2 * sum(data["level_size"])
    return StanInput(
        "linear",
        data,
        partial(_read_coefficients, complete, levels, data["latent_row"] - 1),
        values_per_draw=2 * (effect_count + len(data["latent_row"])),
        draws=750,
        warmup=200,
        # The posterior's curvature is high where a curve nears the detection limit.
        adapt_delta=0.9 if data["censored_count"] else 0.85,
        use_dense_metric=False,
    )


def build_output_data(model: Model, times: Floats) -> StanData:
    """Return the data with which Stan generates the groups' curves at `times`.

    They are in the units of the response or, for a fit on the log scale, of its natural log.
    """
    scales = model.scales.to_log_units()
    return {
        "response_center": scales.level,
        "response_scale": scales.response_sd,
        "output_count": len(times),
        "output_time": times,
        "X_output": model.curve.build_X(scales, times),
    }


def _approximate_likelihood(design: Design, estimate: InitialEstimate) -> GaussianApproximation:
    """Return a model with normal residuals that approximates `design` at `estimate`."""
    if not estimate.point:
        return GaussianApproximation(design.y, np.ones(len(design.y)), estimate.variances)
    residual, weight = compute_working_residuals(design, estimate.point)
    response = estimate.point.compute_mean(design) + residual
    return GaussianApproximation(response, weight, estimate.variances)


def _build_measurement_data(design: Design) -> StanData:
    """Return the rows of `design`, which includes any dropouts' rows, with indices from 1."""
    study, residuals, is_missing = design.study, design.model.residuals, np.isnan(design.y)
    later = np.flatnonzero((np.diff(study.subject) == 0) & (np.diff(study.time) > 0)) + 1
    lag = study.time[later] - study.time[later - 1]
    return {
        "N": len(design.y),
        "J": len(study.subjects),
        "y": np.where(is_missing, 0, design.y),
        "X": design.matrices.X,
        "Z": design.matrices.Z,
        "subject": study.subject + 1,
        "subject_group": study.subject_group + 1,
        "visit": np.searchsorted(residuals.schedule, study.time) + 1 if residuals.schedule else (),
        "noninitial_count": len(later),
        "noninitial_row": later + 1,
        "lag": lag / residuals.reference_lag if isinstance(residuals, AR1) else (),
        "censored_count": int(study.is_censored.sum()),
        "censored_side": study.censored_side[study.is_censored],
        "dropout_count": int(is_missing.sum()),
        "latent_row": np.append(np.flatnonzero(study.is_censored), np.flatnonzero(is_missing)) + 1,
    }


def _build_coefficient_prior_data(design: Design) -> StanData:
    """Return the normal priors of the coefficients, and a randomized study's constraints."""
    model, randomization = design.model, design.model.randomization
    curve_matrix, curve_mean = model.curve.get_normal_priors(model.prior_context).whiten()
    covariate_matrix, covariate_mean = (
        model.covariates.get_normal_priors(model.prior_context).whiten()
        if model.covariates
        else ((), ())
    )
    baseline_times = np.array(randomization.times if randomization else ())
    return {
        "C": len(covariate_mean),
        "curve_prior_matrix": curve_matrix,
        "curve_prior_mean": curve_mean,
        "covariate_prior_matrix": covariate_matrix,
        "covariate_prior_mean": covariate_mean,
        "R": len(baseline_times),
        "X_baseline": model.curve.build_X(model.scales, baseline_times),
        "baseline_tolerance": randomization.tolerance if randomization else 1,
    }


def _assign_cluster_indices(levels: list[ClusterLevel]) -> list[Ints]:
    """Return each subject's cluster at each of `levels`, numbered from 1 across all of them."""
    starts = np.cumsum([1, *(level.count for level in levels)])
    return [starts[index] + level.codes for index, level in enumerate(levels)]


def _build_coordinate_data(design: Design, data: StanData, estimate: InitialEstimate) -> StanData:
    """Return the offsets and multipliers of the SDs and correlations."""
    variances = estimate.variances
    log_sigma, log_sd = np.log(variances.variance) / 2, np.log(np.diag(variances.Sigma)) / 2
    return build_variance_coordinates(design, estimate) | {
        "log_sd_curve_offset": np.full(data["curve_sd_count"], log_sigma),
        "log_sd_cluster_offset": np.tile(log_sd[:2] - 1, data["cluster_column_count"]),
        "line_reliability": variances.compute_reliability(estimate.ZZ)[:2].clip(0).prod(),
        # With a free covariance between visits, Stan's sigma is only a ratio between groups.
        "latent_scale": np.exp(log_sigma) if data["T"] else 1,
    }


def _read_coefficients(
    design: Design, levels: list[ClusterLevel], latent_rows: Ints, variables: Draws
) -> Draws:
    """Return the draws of the coefficients, and those that later stages cannot compute from them.

    `latent_rows` has the row of `design` for each element of Stan's y_latent.
    """
    model, coefficient = design.model, variables["coefficient"]
    P = len(model.curve.columns)
    draws = name_coefficient_draws(model, coefficient[:, :, :P], coefficient[:, 0, P:])
    if len(latent_rows):
        draws["unseen"] = variables["y_latent"][:, np.argsort(latent_rows)]
    if crossed := split_nested_and_crossed(levels)[1]:
        starts = np.cumsum([level.count for level in levels])[:-1]
        by_level = np.split(variables["cluster_effect"], starts, axis=1)
        from_mean_time = np.array([[1, 0], [-get_standardized_prior_time(model.prior_context), 1]])
        draws["crossed_effect"] = np.hstack([by_level[index] for index in crossed]) @ from_mean_time
    if "weight" in variables:
        draws["weight"] = variables["weight"]
    elif model.tails:
        draws["effect"] = variables["effect"]
    return draws
