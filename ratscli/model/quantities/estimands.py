"""The population's arithmetic mean curve, as opposed to the typical (median) subject's curve."""

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.common.options import ESTIMANDS
from ratscli.data.study import Study
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.scales import MAX_EXPONENT

QUADRATURE_ORDER = 5  # Gauss-Hermite nodes for each of a sigmoid's three effects
MAX_COVARIATE_ROWS = 200  # distinct rows of covariates that are averaged over
MAX_SIGMOID_COVARIATE_ROWS = 20  # fewer, since each needs its own quadrature


def compute_group_curve(
    study: Study, model: Model, draws: Draws, group: int, time: Floats, estimand: str
) -> Floats:
    """Return the standardized curve of `group` for `estimand`, as [time, draw].

    That of a bounded response, such as a percentage, stays within the limits of `study`.
    """
    curve = _compute_unbounded_curve(study, model, draws, group, time, estimand)
    return clip_bounded_curve(study, model, curve)


def clip_bounded_curve(study: Study, model: Model, curve: Floats) -> Floats:
    """Return the standardized `curve` within the limits of `study`, if its response is bounded."""
    if not study.is_bounded:
        return curve
    lower, upper = study.limits
    curve = np.minimum(curve, model.scales.standardize(np.array(upper)))
    return curve if model.scales.log else curve.clip(model.scales.standardize(np.array(lower)))


def _compute_unbounded_curve(
    study: Study, model: Model, draws: Draws, group: int, time: Floats, estimand: str
) -> Floats:
    """Return the result of `compute_group_curve`, without regard to the limits of `study`."""
    if estimand not in ESTIMANDS:
        raise InputError(f"--estimand is {' or '.join(ESTIMANDS)}, not {estimand!r}.")
    if estimand == "typical" or model.typical_is_mean:
        return model.compute_typical_curve(draws, group, time)
    if model.scales.log and (model.tails or model.residuals.schedule):
        raise InputError(
            "On the log scale, --estimand mean needs one normal residual SD at every time. Fit "
            "again without --robust or --residuals unstructured, or use --estimand typical."
        )
    covariance = _get_effect_covariance(model, draws, group)
    rows, weights = _get_covariate_distribution(study, model)
    compute_mean = _compute_lognormal_mean if model.curve.is_linear else _compute_sigmoid_mean
    means = [weights @ compute_mean(model, draws, group, covariance, t, rows) for t in time]
    residual_factor = _compute_lognormal_factor(model, model.residuals.get_sigma(draws, group) ** 2)
    return model.scales.standardize(np.array(means) * residual_factor)


def _get_effect_covariance(model: Model, draws: Draws, group: int) -> Floats:
    """Return the covariance of a new subject's plus its clusters' effects: [draw, size, size]."""
    covariance = model.subjects.get_covariance(draws, group).copy()
    if model.clusters:
        size = model.clusters.size
        covariance[:, :size, :size] += draws["Sigma_cluster"].sum(1)
    return covariance


def _get_covariate_distribution(study: Study, model: Model) -> tuple[Floats, Floats]:
    """Return the distinct rows of coded covariates in `study`, and the weight of each.

    If there are too many rows, evenly spaced quantiles of them stand in.
    """
    if not model.covariates:
        return np.zeros((1, 0)), np.ones(1)
    coded = model.covariates.encode(study.covariates)
    rows, counts = np.unique(coded, axis=0, return_counts=True)
    limit = MAX_COVARIATE_ROWS if model.curve.is_linear else MAX_SIGMOID_COVARIATE_ROWS
    if len(rows) > limit:
        quantiles = (np.arange(limit) + 0.5) / limit
        rows = rows[np.searchsorted(counts.cumsum(), quantiles * len(coded))]
        counts = np.ones(len(rows), dtype=int)
    return rows, counts / counts.sum()


def _compute_lognormal_factor(model: Model, variance: Floats) -> Floats | float:
    """Return the ratio of mean to median that a standardized normal `variance` causes."""
    if not model.scales.log:
        return 1.0
    log_variance = variance * model.scales.to_log_units().response_sd ** 2
    return np.exp(np.minimum(log_variance, MAX_EXPONENT / 2) / 2)


def _compute_lognormal_mean(
    model: Model, draws: Draws, group: int, covariance: Floats, time: float, covariates: Floats
) -> Floats:
    """Return the mean response at `time` over effects with `covariance`, for a model of the log.

    The result is [row of `covariates`, draw].
    """
    matrices = model.build_matrices(np.full(len(covariates), time), covariates)
    curve_size, z = len(model.curve.columns), matrices.Z[0]
    offsets = matrices.X[:, curve_size:] @ model.get_coefficients(draws, group)[:, curve_size:].T
    typical = model.compute_typical_curve(draws, group, np.array([time]))
    median = model.scales.to_response(typical + offsets)
    return median * _compute_lognormal_factor(model, z @ covariance @ z)


def _compute_sigmoid_mean(
    model: Model, draws: Draws, group: int, covariance: Floats, time: float, covariates: Floats
) -> Floats:
    """Return a sigmoid's mean at `time` over effects with `covariance`, by quadrature.

    The result is [row of `covariates`, draw].
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_ORDER)
    grid = np.indices((QUADRATURE_ORDER,) * model.subjects.size).reshape(model.subjects.size, -1)
    effects = (np.linalg.cholesky(covariance) @ nodes[grid]).transpose(2, 0, 1)
    beta = model.get_coefficients(draws, group)
    node_weights = (weights / weights.sum())[grid].prod(0)
    curves = (
        model.compute_mean(beta, effects, model.build_matrices(np.array([time]), row[None]))
        for row in covariates
    )
    return np.array([node_weights @ model.scales.to_response(curve) for curve in curves])
