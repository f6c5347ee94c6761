"""The input of stan/sigmoid.stan, which has the subjects' effects as parameters."""

from dataclasses import replace
from functools import partial

import numpy as np

from ratscli.backends.initial.linearization import (
    build_flat_prior,
    get_flat_indices,
    linearize_model,
)
from ratscli.backends.metropolis_coordinates import (
    MAX_PROPOSAL_DIMENSION,
    MetropolisCoordinates,
    StandardNormal,
)
from ratscli.backends.sigmoid.clusters import build_cluster_data
from ratscli.backends.sigmoid.coordinates import build_approximation_data, compute_shear
from ratscli.backends.sigmoid.initial_estimate import estimate_curves, summarize_draws
from ratscli.backends.sigmoid.reparameterization import (
    build_ridge_data,
    compute_linearization_errors,
    compute_principal_step,
)
from ratscli.backends.sigmoid.sparse import encode_effect_rows
from ratscli.backends.stan_input import StanInput, name_coefficient_draws
from ratscli.backends.term_data import StanData, build_lag_data, build_term_data
from ratscli.common.arrays import Floats, Ints
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.sigmoid_effects import SigmoidClusters, SigmoidCovariates, SigmoidSubjects
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.censoring import Censoring
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.proportional_noise import ProportionalNoise
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.student import StudentTails

# With these terms, and curves close to their tangents, all but the variances are nearly normal.
_NEARLY_NORMAL_TERMS = {SigmoidCurve, SigmoidSubjects, SigmoidCovariates, Residuals, Groups}
_TERMS = {*_NEARLY_NORMAL_TERMS, SigmoidClusters, AR1, ProportionalNoise, StudentTails, Censoring}
# The switches and unused priors of the terms that a model may lack.
_ABSENT_TERM_DATA: StanData = {
    "has_student_t": 0, "nu_args": (1, 1), "has_ar1": 0, "rho_args": (1, 1),
    "by_size": 0, "size_share_args": (1, 1), "reference_size": 1,
}  # fmt: skip
# Beyond either limit, Metropolis is not tried.
MAX_LINEARIZATION_ERROR = 2.0  # in residual variances, summed over all subjects
MAX_METROPOLIS_SUBJECTS = 2000
WARMUP = 200
_COORDINATES = MetropolisCoordinates(
    ("sd_x", "r_x", "log_step_sd"), logs=("sd_x", "log_step_sd"), round_points=400, thinning=0.9
)


def supports_model(model: Model) -> bool:
    """Return whether sigmoid.stan has every term of `model`."""
    if model.residuals.is_serial and (model.tails or model.censoring):
        return False
    return {*map(type, model.terms)} <= _TERMS


def build_input(design: Design, earlier_draws: Draws | None = None) -> StanInput:
    """Return the data of sigmoid.stan for `design`, with its default sampler settings.

    Least squares can end in a minor mode, so a retry takes its coordinates from `earlier_draws`.
    """
    model, study, indices = design.model, design.study, get_flat_indices(design.model)
    point = summarize_draws(design, earlier_draws) if earlier_draws else estimate_curves(design)
    products = linearize_model(design, point)
    mean_map, varying_covariates = _build_mean_map(design)
    subject_indices = indices[study.subject_group]

    def compute_prior_means(beta: Floats) -> Floats:
        """Return [..., subject, 3]: the mean of each subject's (log A, log k, m), given `beta`."""
        return np.einsum("jka,...ja->...jk", mean_map, beta[..., subject_indices])

    X, curve_indices = _build_subject_design(design, mean_map)
    cluster_data = build_cluster_data(design, X, point.effect)
    step = compute_principal_step(point.variances.compute_conditional_covariance(products.ZZ))
    errors = compute_linearization_errors(design, point, step)
    prior_matrix, prior_mean = build_flat_prior(model)
    data = {
        **_ABSENT_TERM_DATA,
        **build_term_data(model),
        **_build_measurement_data(design, varying_covariates),
        **cluster_data,
        **build_approximation_data(design, point, products, cluster_data["member"]),
        **build_ridge_data(
            design, point, compute_prior_means(point.beta) + point.effect, step, errors
        ),
        "P": len(point.beta),
        "prior_rows": prior_matrix,
        "prior_target": prior_mean,
        "mean_entries": np.count_nonzero(mean_map),
        "mean_map": encode_effect_rows(mean_map, subject_indices),
        "D": X.shape[1],
        "curve_beta": curve_indices + 1,
    }
    use_metropolis = (
        {*map(type, model.terms)} <= _NEARLY_NORMAL_TERMS
        and bool(errors.sum() < MAX_LINEARIZATION_ERROR)
        and data["S"] <= MAX_PROPOSAL_DIMENSION
        and len(study.subjects) <= MAX_METROPOLIS_SUBJECTS
    )
    data |= {name: data[name][:3] for name in ("cluster_sd_family", "cluster_sd_args")}
    data["proposed"] = int(use_metropolis)
    data["shear"] = np.eye(6) if use_metropolis else compute_shear(point.variances, products.ZZ)

    def read_coefficients(variables: Draws) -> Draws:
        by_group, curve_count = variables["beta"][:, indices], len(model.curve.columns)
        draws = name_coefficient_draws(
            model, by_group[..., :curve_count], by_group[:, 0, curve_count:]
        )
        if model.clusters:
            draws["crossed_effect"] = variables["cluster_effect"]
        return draws | {"effect": variables["own"].mT - compute_prior_means(variables["beta"])}

    latent = StandardNormal(("beta_z", "z"), len(point.beta) + point.effect.size, is_accurate=False)
    return StanInput(
        "sigmoid",
        data,
        read_coefficients,
        values_per_draw=4 * len(point.beta) + 2 * point.effect.size,
        draws=600 if use_metropolis else 800,
        warmup=WARMUP,
        adapt_delta=0.9,
        use_dense_metric=False,
        max_depth=7,  # if that is too shallow, a retry with better coordinates is faster
        coordinates=replace(_COORDINATES, latent=latent) if use_metropolis else None,
        refine=partial(build_input, design),
    )


def _build_subject_design(design: Design, mean_map: Floats) -> tuple[Floats, Ints]:
    """Return [subject, column]: the group indicators and the constant covariates.

    Also return [3, column]: the flat indices of their coefficients for log A, log k and m.
    """
    model, indices = design.model, get_flat_indices(design.model)
    covariate_columns = np.flatnonzero(mean_map.any((0, 1)))[3:].reshape(-1, 3)
    indicators = np.eye(model.groups.count)[design.study.subject_group]
    X = np.hstack([indicators, mean_map[:, 0, covariate_columns[:, 0]]])
    return X, np.vstack([indices[:, :3], indices[0, covariate_columns]]).T


def _build_mean_map(design: Design) -> tuple[Floats, list[tuple[int, int]]]:
    """Return [subject, 3, coefficient]: what a coefficient adds to a subject's (log A, log k, m).

    A covariate that changes over time acts row by row instead. The second result has the index of
    each such covariate, and the column of X for its coefficient.
    """
    model, study, curve_count = design.model, design.study, len(design.model.curve.columns)
    mean_map, varying_covariates = np.zeros((len(study.subjects), 3, len(model.column_names))), []
    mean_map[:, :, :3] = np.eye(3)
    coded = design.matrices.covariates[np.minimum(study.first_row, len(study.time) - 1)]
    coefficients = model.covariates.coefficients if model.covariates else ()
    for column, (index, covariate, parameter) in enumerate(coefficients, curve_count):
        if covariate.affects_growth:
            mean_map[:, parameter, column] = coded[:, index]
        else:
            varying_covariates.append((index, column))
    return mean_map, varying_covariates


def _build_measurement_data(design: Design, varying_covariates: list[tuple[int, int]]) -> StanData:
    """Return the rows of `design`, with the censored ones last."""
    model, study, indices = design.model, design.study, get_flat_indices(design.model)
    order = np.argsort(study.is_censored, kind="stable")
    varying = design.matrices.covariates[:, [index for index, _ in varying_covariates]]
    return {
        "J": len(study.subjects),
        "N": len(order),
        "subject": study.subject[order] + 1,
        "subject_sigma": model.residuals.get_sigma_index(study.subject_group) + 1,
        "visits": np.maximum(study.row_counts, 1),
        "y": design.y[order],
        "time": design.matrices.Z[order, 1],
        "censored": int(study.is_censored.sum()),
        "censored_side": study.censored_side[study.is_censored],
        "row_floor": indices[study.group[order], 3 : len(model.curve.columns)].ravel() + 1,
        "V": len(varying_covariates),
        "varying_beta": [indices[0, column] + 1 for _, column in varying_covariates],
        "varying": varying[order] if varying_covariates else (),
        **build_lag_data(model, study.subject, study.time),  # AR(1) rules out censoring
    }
