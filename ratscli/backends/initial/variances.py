"""Initial estimates of a linear mixed model's coefficients and variances, by least squares and EM.

Below, W is [X y], and r is a response minus its group's curve.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ratscli.backends.stan_input import count_rows_per_sigma
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats, Ints, expand_ranges
from ratscli.common.errors import InputError
from ratscli.model.design import Design
from ratscli.model.lines import split_by_lines
from ratscli.model.model import Model

# Stan starts chains within 2 multipliers of the offset, which is then about 3 posterior SDs.
MULTIPLIER_IN_SDS = 1.5
MAX_EM_SUBJECTS = 4000
EM_ITERATION_COUNT = 12
MIN_VARIANCE = 1e-24


def compute_multiplier(information: Any) -> Floats:
    """Return Stan's multiplier, at most 1, for a parameter with this Fisher `information`."""
    return MULTIPLIER_IN_SDS / np.sqrt(np.maximum(information, MULTIPLIER_IN_SDS**2))


def compute_atanh_partials(Sigma: Floats) -> Floats:
    """Return a matrix whose lower triangle has the atanh of the partial correlations of `Sigma`.

    Those are the arguments of Stan's build_cholesky_factor.
    """
    factor = np.linalg.cholesky(Sigma)
    partial_sd = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1])
    return np.arctanh(np.clip(factor / np.maximum(partial_sd, 1e-300), -0.999, 0.999))


@dataclass(frozen=True)
class Variances:
    """A point estimate of the variances. The argument `ZZ` is each subject's Z' Z."""

    Sigma: Floats  # the covariance of a subject's effects
    variance: float  # of the residuals

    def compute_conditional_covariance(self, ZZ: Floats) -> Floats:
        """Return the covariance of each subject's effects, given its data."""
        return np.linalg.inv(np.linalg.inv(self.Sigma) + ZZ / self.variance)

    def compute_reliability(self, ZZ: Floats) -> Floats:
        """Return the share of each effect's variance that a typical subject's data determine."""
        return 1 - np.diag(self.compute_conditional_covariance(ZZ).mean(0)) / np.diag(self.Sigma)

    def run_em_iteration(
        self, model: Model, ZZ: Floats, Zr: Floats, rr: Floats, row_counts: Ints
    ) -> Variances:
        """Return the next EM estimate, from each subject's Z' Z, Z' r, r' r and number of rows."""
        covariance = self.compute_conditional_covariance(ZZ)
        effect = np.einsum("jab,jb->ja", covariance, Zr) / self.variance
        moment = covariance + effect[:, :, None] * effect[:, None, :]
        residual_squares = rr.sum() - 2 * np.vdot(effect, Zr) + np.vdot(moment, ZZ)
        # One pseudo-observation keeps Sigma away from zero.
        prior_moment = 0.5 * np.linalg.inv(np.linalg.inv(covariance).mean(0))
        Sigma = model.subjects.constrain_covariance((moment.sum(0) + prior_moment) / (len(ZZ) + 1))
        return Variances(Sigma, max(residual_squares / row_counts.sum(), MIN_VARIANCE))

    def build_coordinate_data(self, design: Design, ZZ: Floats) -> StanData:
        """Return the offsets and multipliers in stan/data/priors.stan."""
        term, subject_count = design.model.subjects, np.count_nonzero(design.study.row_counts)
        sd, row_counts = np.sqrt(np.diag(self.Sigma)), count_rows_per_sigma(design)
        reliability = self.compute_reliability(ZZ)
        residual_df_share = max(0.05, 1 - subject_count * reliability.sum() / row_counts.sum())
        a, b = np.tril_indices(term.correlated_count, -1)
        sd_information = 2 * subject_count * np.bincount(term.sd_indices, reliability**2)
        r_information = subject_count * reliability[a] * reliability[b]
        return {
            "log_sd_offset": np.log(sd[: len(term.sd_names)]),
            "log_sd_multiplier": compute_multiplier(sd_information),
            "atanh_r_offset": compute_atanh_partials(self.Sigma)[a, b],
            "atanh_r_multiplier": compute_multiplier(r_information),
            "log_sigma_offset": np.full(len(row_counts), np.log(self.variance) / 2),
            "log_sigma_multiplier": compute_multiplier(2 * residual_df_share * row_counts),
        }


def solve_least_squares(WW: Floats, curve_count: int) -> Floats:
    """Return [group, coefficient], from each group's W' W.

    The first `curve_count` columns of W belong to a group, and all groups share the others.
    """
    curve, other = slice(curve_count), slice(curve_count, None)
    regression = np.linalg.pinv(WW[:, curve, curve], hermitian=True) @ WW[:, curve, other]
    remainder = (WW[:, other, other] - WW[:, other, curve] @ regression).sum(0)
    shared_beta = np.linalg.pinv(remainder[:-1, :-1]) @ remainder[:-1, -1]
    curve_beta = regression[:, :, -1] - regression[:, :, :-1] @ shared_beta
    return np.hstack([curve_beta, np.tile(shared_beta, (len(curve_beta), 1))])


def remove_least_squares(design: Design, W: Floats, include_bends: bool = True) -> Floats:
    """Subtract the least-squares fit from the last column of `W`, and return its coefficients.

    Without `include_bends`, the penalized coefficients stay at zero.
    """
    curve_count = len(design.model.curve.columns)
    WW = np.array([rows.T @ rows for rows in design.split_by_group(W)])
    if not include_bends:
        bends = slice(curve_count - design.model.curve.penalized_count, curve_count)
        WW[:, bends] = WW[:, :, bends] = 0
    beta = solve_least_squares(WW, curve_count)
    W[:, -1] -= np.einsum("np,np->n", W[:, :-1], beta[design.study.group])
    return beta


def estimate_variances(design: Design, residual: Floats) -> tuple[Variances, Floats]:
    """Return the variances of `residual` in a systematic sample of subjects, and their Z' Z.

    Raise InputError if there is no noise about the subjects' lines.
    """
    study = design.study
    measured = np.flatnonzero(study.row_counts)
    stride = 1 + len(measured) // MAX_EM_SUBJECTS
    sample = measured[np.argsort(study.row_counts[measured], kind="stable")][::-stride]
    row_counts = study.row_counts[sample]
    first_rows = np.cumsum(row_counts) - row_counts
    subject, rows = expand_ranges(study.first_row[sample], row_counts)
    Z, r = design.matrices.Z[rows], residual[rows]
    ZZ = np.add.reduceat(Z[:, :, None] * Z[:, None, :], first_rows)
    Zr, rr = np.add.reduceat(Z * r[:, None], first_rows), np.add.reduceat(r**2, first_rows)

    variance = max(float(rr.sum()) / len(r), MIN_VARIANCE) / 2
    Sigma = variance * np.eye(Z.shape[1])
    Sigma[:2, :2] = variance * np.linalg.inv(ZZ.sum(0)[:2, :2] / len(r))
    if (residual_df := np.maximum(row_counts - 2, 0).sum()) > 1:
        variance = float((split_by_lines(r, study.time[rows], subject)[2] ** 2).sum() / residual_df)
        if variance < MIN_VARIANCE:
            raise InputError(
                f"Every subject's {study.names.response} lies exactly on a curve, with no noise to "
                "model. Check that --response names the measurements."
            )
    variances = Variances(Sigma, variance)
    for _ in range(EM_ITERATION_COUNT):
        variances = variances.run_em_iteration(design.model, ZZ, Zr, rr, row_counts)
    return variances, ZZ
