"""The Gaussian approximation that sets the coordinates of stan/linear.stan.

It affects the sampler's speed, and never the posterior. stan/functions/standardization.stan
describes the data that are built here. Below, W is [X y], with a working response for y.
"""

from dataclasses import dataclass

import numpy as np

from ratscli.backends.initial.variances import Variances, solve_least_squares
from ratscli.backends.linear.clusters import (
    NO_CLUSTER_DATA,
    build_cluster_standardization_data,
)
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats
from ratscli.model.design import Design
from ratscli.model.model import Model
from ratscli.model.terms.clusters import ClusterLevel, get_standardized_prior_time

MIN_INFORMATION = 1e-6  # on a group's line, which has none if all its responses are censored


@dataclass(frozen=True)
class GaussianApproximation:
    """A linear mixed model with independent normal residuals and known variances."""

    response: Floats  # [row]
    weight: Floats  # [row]: the residual's precision, relative to that in `variances`
    variances: Variances


def build_standardization_data(
    design: Design, approximation: GaussianApproximation, levels: list[ClusterLevel]
) -> StanData:
    """Return the data with which Stan standardizes the coefficients and all effects.

    `levels` are those of the clusters of `design`.
    """
    model, variances, Z = design.model, approximation.variances, design.matrices.Z
    W = np.column_stack([design.matrices.X, approximation.response])
    precision = approximation.weight[:, None] / variances.variance
    ZZ = design.compute_cross_products(precision * Z, Z)
    ZW = design.compute_cross_products(precision * Z, W)

    # By Woodbury's identity, these are products through the inverse of the marginal covariance.
    gain = np.linalg.solve(np.linalg.inv(variances.Sigma) + ZZ, ZW)
    marginal_ZW = ZW - ZZ @ gain
    marginal_WW = np.array(
        [
            weighted.T @ rows
            for weighted, rows in zip(
                design.split_by_group(precision * W), design.split_by_group(W), strict=True
            )
        ]
    )
    np.subtract.at(marginal_WW, design.study.subject_group, ZW.mT @ gain)

    # The first two columns of X are a line at the mean time, as a cluster's effects are.
    line_W = np.linalg.solve(_build_shift_to_mean_time(model).T, marginal_ZW[:, :2])

    effect_count = model.subjects.size if model.subjects.is_integrated else 0
    return {
        **_build_coefficient_data(
            model, marginal_WW, _sum_by_cluster(design, levels, line_W), variances
        ),
        **_build_cluster_data(design, levels, marginal_WW, line_W, variances),
        **_build_line_data(design, marginal_WW, variances),
        **_build_effect_data(ZZ, ZW, np.diag(variances.Sigma)[:effect_count]),
    }


def _build_shift_to_mean_time(model: Model) -> Floats:
    """Return the matrix that moves the intercept of a line from Z's origin to the mean time."""
    return np.array([[1, get_standardized_prior_time(model.prior_context)], [0, 1]])


def _get_line_covariance(model: Model, variances: Variances) -> Floats:
    """Return the covariance of subjects' lines at the mean time, or zero if Stan has none."""
    shift = _build_shift_to_mean_time(model)
    return model.subjects.is_integrated * shift @ variances.Sigma[:2, :2] @ shift.T


def _sum_by_cluster(design: Design, levels: list[ClusterLevel], line_W: Floats) -> Floats:
    """Return [group, column of X, cluster effect]: the X part of `line_W`, summed over subjects.

    The last axis has the intercepts of every level's clusters, and then their slopes.
    """
    group_count, column_count = design.model.groups.count, line_W.shape[-1] - 1
    parts = [np.zeros((group_count, 0, 2, column_count))]
    for level in levels:
        parts.append(np.zeros((group_count, level.count, 2, column_count)))
        np.add.at(parts[-1], (design.study.subject_group, level.codes), line_W[..., :-1])
    return np.hstack(parts).transpose(0, 3, 2, 1).reshape(group_count, column_count, -1)


def _build_cluster_data(
    design: Design, levels: list[ClusterLevel], WW: Floats, line_W: Floats, variances: Variances
) -> StanData:
    """Return the data of Stan's transform_clusters_jacobian.

    `WW` is each group's W' V^-1 W, and `line_W` the first two rows of that of each subject.
    """
    if not levels:
        return NO_CLUSTER_DATA
    model, group = design.model, design.study.subject_group
    beta = solve_least_squares(WW, len(model.curve.columns))
    score = line_W[..., -1] - np.matvec(line_W[..., :-1], beta[group])
    Sigma = _get_line_covariance(model, variances)
    return build_cluster_standardization_data(levels, group, line_W[..., :2], score, Sigma)


def _build_coefficient_data(model: Model, WW: Floats, XZ: Floats, variances: Variances) -> StanData:
    """Return the data of Stan's transform_coefficients_jacobian.

    `WW` is each group's W' V^-1 W, and `XZ` its X' V^-1 Z for the Z of all clusters.
    """
    context, group_count = model.prior_context, model.groups.count
    P, bend_count = len(model.curve.columns), model.curve.penalized_count
    shared_bend_count = bend_count if group_count > 1 else 0
    constraint = _build_constraints(model)
    prior_matrix, prior_mean = model.curve.get_normal_priors(context).whiten()
    information = WW[:, :P, :P] + _compute_prior_precision(model)
    rotation, penalty = _compute_rotations(information, bend_count, variances.variance)

    # The shared parameters are the common bends, the baseline, and the covariates' coefficients.
    tolerance = model.randomization.tolerance if model.randomization else 1
    covariates = slice(shared_bend_count + len(constraint), None)
    coupling = np.concatenate(
        [
            np.tile(np.eye(P)[:, P - shared_bend_count :], (group_count, 1, 1)),
            np.tile(constraint.T / tolerance, (group_count, 1, 1)),
            -WW[:, :P, P:-1],
        ],
        axis=-1,
    )
    shared_count = coupling.shape[-1]
    shared_information, shared_score = (
        np.zeros((shared_count, shared_count)),
        np.zeros(shared_count),
    )
    baseline = np.arange(shared_bend_count, covariates.start)
    shared_information[baseline, baseline] = group_count / tolerance**2
    shared_XZ = np.zeros((shared_count, XZ.shape[-1]))
    if model.covariates:
        matrix, mean = model.covariates.get_normal_priors(context).whiten()
        shared_information[covariates, covariates] = WW[:, P:-1, P:-1].sum(0) + matrix.T @ matrix
        shared_score[covariates] = WW[:, P:-1, -1].sum(0) + mean @ matrix
        shared_XZ[covariates] = XZ[:, P:].sum(0)

    def rotate(values: Floats) -> Floats:
        """Return `values` [group, coefficient, column] for the rotated coefficients, stacked."""
        return np.concatenate(rotation.mT @ values)

    score = rotate((WW[:, :P, -1] + prior_mean @ prior_matrix)[..., None])
    rotated_information = np.einsum("gak,gab,gbk->gk", rotation, information, rotation)
    return {
        "shared_count": shared_count,
        "rotation": rotation,
        "rotated_information": rotated_information.ravel().clip(0),
        "rotated_penalty": penalty.ravel(),
        "shared_coupling": rotate(coupling),
        "shared_information": shared_information,
        "coefficient_score": np.append(score, shared_score),
        "cluster_coupling": np.vstack([rotate(XZ[:, :P]), shared_XZ]),
    }


def _compute_rotations(
    information: Floats, bend_count: int, variance: float
) -> tuple[Floats, Floats]:
    """Return for each group a matrix T that makes T' `information` T and T' D T both diagonal.

    D is the diagonal matrix that selects the last `bend_count` coefficients, and the second result
    is the diagonal of T' D T. The first two columns of T span the line. `variance` is any typical
    variance of a bend.
    """
    group_count, size, _ = information.shape
    bends = slice(size - bend_count, size)
    D = np.diag(np.arange(size) >= bends.start).astype(float)
    rotation = np.linalg.inv(np.linalg.cholesky(information + D / variance)).mT
    penalty = np.zeros((group_count, size))
    penalty[:, bends], vectors = np.linalg.eigh((rotation.mT @ D @ rotation)[:, bends, bends])
    rotation[..., bends] = rotation[..., bends] @ vectors
    return rotation, penalty.clip(0)


def _build_line_data(design: Design, XX: Floats, variances: Variances) -> StanData:
    """Return the data of Stan's transform_group_lines_jacobian. `XX` has each X' V^-1 X."""
    model, study = design.model, design.study
    size = np.bincount(study.subject_group, study.row_counts > 0, model.groups.count).clip(1)
    total = size[:, None, None] * np.linalg.inv(XX[:, :2, :2] + MIN_INFORMATION * np.eye(2))
    return {
        "line_error": total - _get_line_covariance(model, variances),
        "group_size": size,
        "line_prior_precision": _compute_prior_precision(model)[:2, :2],
    }


def _compute_prior_precision(model: Model) -> Floats:
    """Return the precision of a group's coefficients from their fixed priors and constraints."""
    matrix = model.curve.get_normal_priors(model.prior_context).whiten()[0]
    rows = np.vstack([matrix, _build_constraints(model)])
    return rows.T @ rows


def _build_constraints(model: Model) -> Floats:
    """Return the curve's X at each time of a shared baseline, divided by the tolerance."""
    if not model.randomization:
        return np.zeros((0, len(model.curve.columns)))
    times = np.array(model.randomization.times)
    return model.curve.build_X(model.scales, times) / model.randomization.tolerance


def _build_effect_data(ZZ: Floats, ZW: Floats, variances: Floats) -> StanData:
    """Return the data of Stan's transform_effects_jacobian, for effects with these `variances`.

    `ZZ` and `ZW` are each subject's products through the residual precision.
    """
    count = len(variances)
    products = np.concatenate([ZZ[:, :count, :count], ZW[:, :count]], axis=-1)
    for k in reversed(range(count)):  # integrate effect k out of the rows of the earlier effects
        gain = products[:, :k, k] / (products[:, k, k, None] + 1 / variances[k])
        products[:, :k] -= gain[..., None] * products[:, None, k]
    by_effect = products.swapaxes(0, 1)
    return {
        "effect_score": by_effect[..., -1],
        "effect_coupling": np.concatenate([by_effect[..., count:-1], by_effect[..., :count]], -1),
    }
