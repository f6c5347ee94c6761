"""The initial estimates that linear.stan and marginal.stan share."""

from dataclasses import dataclass

import numpy as np

from ratscli.backends.initial.linearization import (
    LinearizationPoint,
    fit_least_squares,
    linearize_model,
)
from ratscli.backends.initial.variances import (
    Variances,
    compute_multiplier,
    estimate_variances,
    remove_least_squares,
    solve_least_squares,
)
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats
from ratscli.common.factor_codes import group_indices
from ratscli.model.design import Design, get_schedule_codes

VISIT_EM_ITERATION_COUNT = 30


@dataclass(frozen=True)
class InitialEstimate:
    variances: Variances
    ZZ: Floats  # [subject, effect, effect]; of only a sample of the subjects if `point` is None
    point: LinearizationPoint | None  # None unless the model has censoring or heavy tails

    def compute_distances(self, design: Design) -> Floats:
        """Return how far each row's curve is beyond its limit, which is 0 if it is not censored."""
        mean = self.point.compute_mean(design) if self.point else design.y
        return design.study.censored_side * (mean - design.y)


def estimate_linear_model(design: Design) -> InitialEstimate:
    """Return an initial estimate of the linear model of `design`, without its clusters."""
    model = design.model
    if model.tails or design.study.is_censored.any():
        point = fit_least_squares(design)
        return InitialEstimate(point.variances, linearize_model(design, point).ZZ, point)
    W = np.column_stack([design.matrices.X, design.y])
    # In a small study, unpenalized bends would leave too little to estimate variances from.
    remove_least_squares(design, W, len(W) > 2 * len(model.curve.columns) * model.groups.count)
    return InitialEstimate(*estimate_variances(design, W[:, -1]), None)


def build_variance_coordinates(design: Design, estimate: InitialEstimate) -> StanData:
    """Return the offsets and multipliers of the subjects' and the residuals' parameters."""
    model, subject_count = design.model, np.count_nonzero(design.study.row_counts)
    spread_count = model.groups.count if model.subjects.by_group else 1
    visit_count = len(model.residuals.schedule)
    multiplier = compute_multiplier(subject_count + visit_count)
    data: StanData = estimate.variances.build_coordinate_data(design, estimate.ZZ) | {
        "log_spread_multiplier": compute_multiplier(2 * subject_count / spread_count),
        "initial_cholesky": (),
        "cholesky_multiplier": multiplier,
    }
    if not visit_count:
        return data
    # Subjects then have no SDs of their own, and each sigma is a ratio to the first group's.
    ratio_count = len(data["log_sigma_offset"]) - 1
    subject_names = "log_sd_offset", "log_sd_multiplier", "atanh_r_offset", "atanh_r_multiplier"
    return data | {
        **dict.fromkeys(subject_names, np.zeros(0)),
        "initial_cholesky": np.linalg.cholesky(_estimate_visit_covariance(design, estimate)),
        "log_sigma_offset": np.zeros(ratio_count),
        "log_sigma_multiplier": np.full(ratio_count, multiplier),
    }


def _estimate_visit_covariance(design: Design, estimate: InitialEstimate) -> Floats:
    """Return the covariance of the scheduled visits, by EM over the missing ones."""
    model, study = design.model, design.study
    y = design.y + study.censored_side * estimate.compute_distances(design).clip(0)
    W, schedule = np.column_stack([design.matrices.X, y]), np.array(model.residuals.schedule)
    patterns = []
    for members in group_indices(get_schedule_codes(study)):
        if (rows := study.get_subject_rows(members)).size:
            # A QR factorization leaves fewer subjects, with the same sums of products.
            reduced = np.linalg.qr(W[rows].reshape(len(rows), -1), mode="r")
            reduced_W = reduced.reshape(len(reduced), -1, W.shape[1])
            visits = np.searchsorted(schedule, study.time[rows[0]])
            patterns.append((study.subject_group[members[0]], len(members), visits, reduced_W))

    Z = model.subjects.build_Z(model.scales, model.priors.effect_time, schedule)
    V = Z @ estimate.variances.Sigma @ Z.T + estimate.variances.variance * np.eye(len(Z))
    for _ in range(VISIT_EM_ITERATION_COUNT):
        inverses = [np.linalg.inv(V[np.ix_(visits, visits)]) for _, _, visits, _ in patterns]
        WW = np.zeros((model.groups.count, W.shape[1], W.shape[1]))
        for (group, _, _, reduced_W), inverse in zip(patterns, inverses, strict=True):
            WW[group] += (reduced_W.mT @ inverse @ reduced_W).sum(0)
        # Where the curve fits badly, these are far from ordinary least squares, and V follows.
        beta = solve_least_squares(WW, len(model.curve.columns))
        scatter = np.diag((len(V) + 2) / np.diag(np.linalg.inv(V)))  # the prior's part
        for (group, size, visits, reduced_W), inverse in zip(patterns, inverses, strict=True):
            regression = inverse @ V[visits]
            imputed = reduced_W @ np.append(-beta[group], 1) @ regression
            scatter += imputed.T @ imputed + size * (V - V[:, visits] @ regression)
        V = scatter / (len(V) + 1 + np.count_nonzero(study.row_counts))
    return V
