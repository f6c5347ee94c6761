"""A Gaussian approximation of a model that is nonlinear or not Gaussian. It ignores clusters.

The coefficients form one flat vector: each group's in turn, and then the covariates'.
"""

from dataclasses import dataclass

import numpy as np

from ratscli.backends.initial.variances import Variances
from ratscli.common.arrays import Floats, Ints
from ratscli.model.design import Design
from ratscli.model.likelihood import compute_score_and_weight
from ratscli.model.matrices import DesignMatrices
from ratscli.model.model import Model
from ratscli.model.terms.proportional_noise import compute_relative_variance

MAX_ITERATION_COUNT = 80
CONVERGENCE_TOLERANCE = 0.005
DAMPING = 0.7  # the fraction of each Gauss-Newton step that is taken
MAX_NONLINEAR_STEP = 0.3  # in any parameter of a nonlinear curve
MIN_CENSORED_VARIANCE = 1e-4  # the estimate falls to zero if nearly all rows are censored
MIN_WEIGHT = 1e-12
INITIAL_NU = np.array(4.0)


@dataclass(frozen=True)
class LinearizationPoint:
    """The parameter values about which a model is linearized."""

    beta: Floats  # flat
    effect: Floats  # [subject, effect]
    variances: Variances
    size_share: float = 0  # of noise that grows with the curve

    def _get_row_arguments(self, design: Design) -> tuple[Floats, Floats, DesignMatrices]:
        beta, study = self.beta[get_flat_indices(design.model)], design.study
        return beta[study.group], self.effect[study.subject], design.matrices

    def compute_mean(self, design: Design) -> Floats:
        """Return the standardized mean response of each row of `design`."""
        return design.model.compute_mean(*self._get_row_arguments(design))

    def compute_effect_jacobian(self, design: Design) -> Floats:
        """Return [row, effect]: the derivatives of `compute_mean` in the subject's effects."""
        return design.model.compute_effect_jacobian(*self._get_row_arguments(design))


@dataclass(frozen=True)
class WorkingProducts:
    """The weighted cross-products of a working residual r = X (a step in beta) + Z b + noise."""

    ZZ: Floats  # [subject, effect, effect]
    ZX: Floats  # [subject, effect, column of X]
    Zr: Floats  # [subject, effect]
    rr: Floats  # [subject]
    XX: Floats  # [flat coefficient, flat coefficient]
    Xr: Floats  # [flat coefficient]


def get_flat_indices(model: Model) -> Ints:
    """Return [group, column of X]: the index of each coefficient in the flat vector."""
    group_count, curve_count = model.groups.count, len(model.curve.columns)
    curve_indices = np.arange(group_count * curve_count).reshape(group_count, -1)
    covariate_indices = curve_indices.size + np.arange(len(model.column_names) - curve_count)
    return np.hstack([curve_indices, np.tile(covariate_indices, (group_count, 1))])


def compute_working_residuals(design: Design, point: LinearizationPoint) -> tuple[Floats, Floats]:
    """Return the residuals and the weights of a normal likelihood that approximates each row's.

    A weight is a precision, relative to that in `point.variances`.
    """
    mean, nu = point.compute_mean(design), INITIAL_NU if design.model.tails else None
    relative_variance = compute_relative_variance(point.size_share, mean)
    sd = np.sqrt(point.variances.variance * relative_variance)
    score, weight = compute_score_and_weight((design.y - mean) / sd, nu, design.study.censored_side)
    weight = np.maximum(weight, MIN_WEIGHT)
    return sd * score / weight, weight / relative_variance


def linearize_model(design: Design, point: LinearizationPoint) -> WorkingProducts:
    """Return the cross-products of the linear mixed model that approximates `design` at `point`."""
    model, size = design.model, len(point.beta)
    residual, weight = compute_working_residuals(design, point)
    Z = point.compute_effect_jacobian(design)
    X = model.curve.compute_coefficient_jacobian(model.scales, model.covariates, Z, design.matrices)
    r = residual + np.einsum("nk,nk->n", Z, point.effect[design.study.subject])
    Z, W = (np.sqrt(weight)[:, None] * columns for columns in (Z, np.column_stack([X, r])))
    XX, Xr = np.zeros((size, size)), np.zeros(size)
    for indices, rows in zip(get_flat_indices(model), design.split_by_group(W), strict=True):
        WW = rows.T @ rows
        XX[np.ix_(indices, indices)] += WW[:-1, :-1]
        Xr[indices] += WW[:-1, -1]
    ZZ, ZW = design.compute_cross_products(Z, Z), design.compute_cross_products(Z, W)
    rr = design.sum_by_subject(W[:, -1] ** 2)
    return WorkingProducts(ZZ, ZW[..., :-1], ZW[..., -1], rr, XX, Xr)


def build_flat_prior(model: Model) -> tuple[Floats, Floats]:
    """Return a matrix and a mean, such that `matrix @ beta ~ normal(mean, 1)`.

    A penalized coefficient is taken to be standard normal.
    """
    indices, curve_count = get_flat_indices(model), len(model.curve.columns)
    flat_matrix, flat_mean = np.eye(indices.max() + 1), np.zeros(indices.max() + 1)
    curve_priors = model.curve.get_normal_priors(model.prior_context)
    parts = [(curve_priors, columns) for columns in indices[:, :curve_count]]
    if model.covariates:
        covariate_priors = model.covariates.get_normal_priors(model.prior_context)
        parts.append((covariate_priors, indices[0, curve_count:]))
    for priors, columns in parts:
        matrix, mean = priors.whiten()
        flat_matrix[np.ix_(columns[: len(matrix)], columns)] = matrix
        flat_mean[columns[: len(matrix)]] = mean
    return flat_matrix, flat_mean


def compute_newton_step(
    design: Design,
    point: LinearizationPoint,
    products: WorkingProducts,
    prior: tuple[Floats, Floats],
) -> tuple[Floats, Floats, Floats]:
    """Return the precision of beta, and the Gauss-Newton steps in beta and in the effects.

    `products` are those at `point`, and `prior` is the result of `build_flat_prior`.
    """
    (prior_matrix, prior_mean), variance = prior, point.variances.variance
    indices = get_flat_indices(design.model)[design.study.subject_group]
    gain = point.variances.compute_conditional_covariance(products.ZZ) / variance
    gain_ZX, XX, Xr = gain @ products.ZX, products.XX.copy(), products.Xr.copy()
    np.subtract.at(XX, (indices[:, :, None], indices[:, None]), products.ZX.mT @ gain_ZX)
    np.subtract.at(Xr, indices, np.einsum("jka,jk->ja", gain_ZX, products.Zr))
    precision = XX / variance + prior_matrix.T @ prior_matrix
    prior_score = prior_matrix.T @ (prior_mean - prior_matrix @ point.beta)
    beta_step = np.linalg.solve(precision, Xr / variance + prior_score)
    effect_score = products.Zr - np.einsum("jka,ja->jk", products.ZX, beta_step[indices])
    return precision, beta_step, np.einsum("jab,jb->ja", gain, effect_score) - point.effect


def _estimate_size_share(design: Design, point: LinearizationPoint) -> float:
    """Return the size_share, of those on a grid, that best fits the residuals at `point`."""
    mean, shares = point.compute_mean(design), 1 / (1 + np.exp(-np.linspace(-4, 8, 25)))
    variance = compute_relative_variance(shares[:, None], mean)
    z = abs(design.y - mean) / np.sqrt(variance)
    return float(shares[(np.log(variance).mean(1) + 2 * np.log(z.mean(1))).argmin()])


def fit_least_squares(
    design: Design, start: LinearizationPoint | None = None
) -> LinearizationPoint:
    """Return an estimate from alternately linearizing, and taking a damped Newton and EM step."""
    model, study, prior = design.model, design.study, build_flat_prior(design.model)
    no_effects = np.zeros((len(study.subjects), model.subjects.size))
    point = start or LinearizationPoint(
        0 * prior[1], no_effects, Variances(np.eye(model.subjects.size), 0.1)
    )
    max_step = np.inf if model.curve.is_linear else MAX_NONLINEAR_STEP

    def damp_step(step: Floats) -> Floats:
        length = np.maximum(abs(step).max(-1, keepdims=True), 1e-12)
        return step * np.minimum(DAMPING, max_step / length)

    for iteration in range(MAX_ITERATION_COUNT):
        products, previous = linearize_model(design, point), point.variances
        precision, beta_step, effect_step = compute_newton_step(design, point, products, prior)
        variances = previous.run_em_iteration(
            model, products.ZZ, products.Zr, products.rr, study.row_counts
        )
        if study.is_censored.any():
            variances = Variances(variances.Sigma, max(variances.variance, MIN_CENSORED_VARIANCE))
        updates_share = model.noise and iteration % 5 == 4
        share = _estimate_size_share(design, point) if updates_share else point.size_share
        point = LinearizationPoint(
            point.beta + damp_step(beta_step),
            point.effect + damp_step(effect_step),
            variances,
            share,
        )
        ratios = np.append(
            np.diag(variances.Sigma) / np.diag(previous.Sigma),
            variances.variance / previous.variance,
        )
        if max(beta_step @ precision @ beta_step, abs(ratios - 1).max()) < CONVERGENCE_TOLERANCE:
            break
    return point
