"""A fast Gaussian mixed model without clusters, for choosing the scale and finding outliers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ratscli.backends.initial.variances import Variances, estimate_variances, solve_least_squares
from ratscli.common.arrays import Bools, Floats
from ratscli.common.factor_codes import group_indices
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.lines import split_by_lines

ITERATION_COUNT = 3  # alternations between the variances and the coefficients
PENALTY_ITERATION_COUNT = 8  # updates of the prior variance of the penalized coefficients
GROUP_VARIANCE_PRIOR_DF = 8  # degrees of freedom of the prior on each group's variance factor
MAX_SUBSAMPLE_SIZE = 2000  # subjects, divided equally among the groups
MIN_GROUP_QUOTA = 20  # subjects; the lower bound on a group's part of MAX_SUBSAMPLE_SIZE


def subsample_subjects(study: Study) -> Bools:
    """Return a mask of subjects that are evenly spaced within each group, up to the group's quota.

    It selects every subject of a group that is smaller than its quota.
    """
    groups = pd.Series(study.subject_group)
    group_sizes = np.bincount(groups)
    quota = max(MIN_GROUP_QUOTA, MAX_SUBSAMPLE_SIZE // len(group_sizes))
    strides = 1 + group_sizes // quota
    index_in_group = groups.groupby(groups).cumcount().to_numpy()
    return index_in_group % strides[groups] == 0


def _fit_penalized_coefficients(design: Design, cross_products: Floats) -> tuple[Floats, float]:
    """Return the coefficients [group, column of X], and their contribution to the deviance.

    `cross_products` [group, column, column] is W' V^-1 W, where W = [X y] and V is the marginal
    covariance of the responses. The curve's penalized coefficients have a normal prior, whose
    variance is estimated by maximizing the marginal likelihood.
    """
    curve_count = len(design.model.curve.columns)
    penalized_count = design.model.curve.penalized_count
    penalized = np.arange(curve_count - penalized_count, curve_count)
    group_count, prior_variance = len(cross_products), 1.0
    df = np.bincount(design.study.group, minlength=group_count) + GROUP_VARIANCE_PRIOR_DF
    for _ in range(PENALTY_ITERATION_COUNT if penalized_count else 1):
        M = cross_products + 1e-9 * np.eye(cross_products.shape[1])
        M[:, penalized, penalized] += 1 / prior_variance
        beta = solve_least_squares(M, curve_count)
        to_residual = np.column_stack([-beta, np.ones(group_count)])  # W to_residual = y - X beta
        sum_of_squares = np.einsum("ga,gab,gb->g", to_residual, M, to_residual).clip(0)
        curve_precision = M[:, :curve_count, :curve_count]
        # Each group has a factor on its variances. Otherwise the log scale would be chosen merely
        # because it equalizes the groups' variances.
        deviance = df @ (1 + np.log((sum_of_squares + GROUP_VARIANCE_PRIOR_DF) / df))
        deviance += group_count * penalized_count * np.log(prior_variance)
        deviance += np.linalg.slogdet(curve_precision).logabsdet.sum()
        # MacKay's update: the coefficients' sum of squares, divided by their effective number.
        posterior_variances = np.linalg.inv(curve_precision)[:, penalized, penalized]
        effective_count = (1 - posterior_variances / prior_variance).sum()
        penalized_squares = float((beta[:, penalized] ** 2).sum())
        prior_variance = max(penalized_squares / max(effective_count, 1e-9), 1e-10)
    return beta, float(deviance)


@dataclass(frozen=True)
class WorkingFit:
    """Point estimates of y = X beta + Z b + e, with normal effects b and independent normal e."""

    beta: Floats  # [group, column of X]
    variances: Variances
    # The approximate log marginal likelihood of the responses in their original units, up to a
    # constant for each row.
    log_evidence: float

    @classmethod
    def from_design(cls, design: Design) -> WorkingFit:
        """Fit `design`, alternating EM for the variances with generalized least squares."""
        study, X, Z = design.study, design.matrices.X, design.matrices.Z
        W = np.column_stack([X, design.y])
        ZZ, ZW = design.compute_cross_products(Z, Z), design.compute_cross_products(Z, W)
        WW = np.array([rows.T @ rows for rows in design.split_by_group(W)])
        group_count = len(WW)
        residual = split_by_lines(design.y, study.time, study.group)[2]
        for _ in range(ITERATION_COUNT):
            variances = estimate_variances(design, residual)[0]
            effect_covariance, variance = (
                variances.compute_conditional_covariance(ZZ),
                variances.variance,
            )
            # By Woodbury's identity, variance * W' V^-1 W is W' W minus this correction.
            effect_loadings = effect_covariance @ ZW / variance
            correction = [
                np.tensordot(ZW[subjects], effect_loadings[subjects], ((0, 1), (0, 1)))
                for subjects in group_indices(study.subject_group, group_count)
            ]
            beta, deviance = _fit_penalized_coefficients(design, (WW - correction) / variance)
            residual = design.y - np.einsum("np,np->n", X, beta[study.group])
        deviance += len(W) * np.log(2 * np.pi * variance)
        deviance += len(ZZ) * np.linalg.slogdet(variances.Sigma).logabsdet
        deviance -= np.linalg.slogdet(effect_covariance).logabsdet.sum()
        # The flat prior on each group's intercept and slope has the width of these responses, so
        # that it does not depend on the excluded outliers.
        deviance += 4 * group_count * np.log(design.y.std())
        log_jacobian = np.log(design.model.scales.compute_jacobian(study.response)).sum()
        return cls(beta, variances, float(-deviance / 2 - log_jacobian))

    def compute_marginal_residuals(self, design: Design) -> Floats:
        """Return y - X beta for each row of `design`: its difference from its group's curve."""
        return design.y - np.einsum("np,np->n", design.matrices.X, self.beta[design.study.group])

    def compute_deletion_residuals(self, design: Design, is_used: Bools) -> tuple[Floats, Floats]:
        """Return each row's error, in SDs, when it is predicted from its subject's other rows.

        Only the rows of `design` where `is_used` is True inform the subject effects. Also return
        the subject's standardized curve at each row, as fitted to all of its used rows.
        """
        study, Z, variance = design.study, design.matrices.Z, self.variances.variance
        marginal_residual = self.compute_marginal_residuals(design)
        products = design.compute_cross_products(
            Z * is_used[:, None], np.column_stack([Z, marginal_residual])
        )
        ZZ, Zr = products[:, :, :-1], products[:, :, -1]
        gain = (
            self.variances.compute_conditional_covariance(ZZ) / variance
        )  # [subject, effect, effect]
        effects = np.einsum("jab,jb->ja", gain, Zr)
        residual = marginal_residual - np.einsum("nk,nk->n", Z, effects[study.subject])
        leverage = 0.0
        for k, column in enumerate(Z.T):
            leverage += column * np.einsum("nk,nk->n", gain[study.subject, k], Z)
        variance_factor = np.maximum(1 + np.where(is_used, -1, 1) * leverage, 1e-12)
        return residual / np.sqrt(variance * variance_factor), design.y - residual
