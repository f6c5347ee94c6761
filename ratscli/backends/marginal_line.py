"""The input of stan/marginal_line.stan. docs/algebra.md derives its data, in these names."""

import numpy as np

from ratscli.backends.initial.variances import estimate_variances, remove_least_squares
from ratscli.backends.marginal.columns import ColumnLayout
from ratscli.backends.metropolis_coordinates import MAX_PROPOSAL_DIMENSION, MetropolisCoordinates
from ratscli.backends.stan_input import StanInput, count_rows_per_sigma
from ratscli.backends.term_data import build_term_data
from ratscli.common.arrays import Floats, Ints
from ratscli.common.factor_codes import factorize_rows
from ratscli.model.curves.curve import Curve
from ratscli.model.design import Design
from ratscli.model.model import Model
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.subjects import Subjects

MAX_COLUMN_COUNT = 10  # of X; with more, this program is no faster than marginal.stan
# The default number of draws falls as the number of patterns passes each of these.
MAX_PATTERNS_FOR_LONG_CHAINS = 200
MIN_PATTERNS_FOR_SHORT_CHAINS = 2000
GROUP_COST = 20  # in patterns
MIN_SUBJECTS_FOR_NORMALITY = 500  # from here, the posterior is nearly normal
_COORDINATES = MetropolisCoordinates(
    ("log_sd", "atanh_r", "log_sigma"), logs=("log_sd", "log_sigma"), thinning=0.6
)


def supports_model(model: Model) -> bool:
    """Return whether marginal_line.stan should fit `model`."""
    return has_plain_lines(model) and len(model.column_names) <= MAX_COLUMN_COUNT


def has_plain_lines(model: Model) -> bool:
    """Return whether each subject is a line about its group's curve, with plain normal noise."""
    has_terms = {*map(type, model.terms)} <= {Curve, Covariates, Subjects, Residuals, Groups}
    return has_terms and not (
        model.subjects.basis or model.subjects.by_group or model.residuals.is_pooled
    )


def build_input(design: Design) -> StanInput:
    """Return the data of marginal_line.stan for `design`, with its default sampler settings."""
    model, group = design.model, design.study.subject_group
    layout, W = ColumnLayout.from_design(design), np.column_stack([design.matrices.X, design.y])
    offset = remove_least_squares(design, W)  # which avoids cancellation in Stan
    R, U, within_W = _factorize_subjects(design, W)
    pattern = factorize_rows(group, R[:, 0, 0], R[:, 0, 1], R[:, 1, 1])
    order = np.lexsort((pattern, group))
    starts = np.flatnonzero(np.diff(pattern[order], prepend=-1))  # of each pattern, in `order`
    terms, mix = _factorize_terms(_compute_adjugate_terms(R[order], U[order], starts))
    R = R[order[starts]]
    ZZ = R.mT @ R
    variances, sample_ZZ = estimate_variances(design, W[:, -1])
    data = {
        **build_term_data(model),
        **variances.build_coordinate_data(design, sample_ZZ),
        "own_count": layout.own_count,
        "Q": W.shape[1],
        "fixed_prior": layout.build_fixed_prior(offset),
        "sigma_row_count": count_rows_per_sigma(design),
        "pattern_count": len(starts),
        "group_pattern_count": np.bincount(group[order[starts]], minlength=model.groups.count),
        "pattern_size": np.diff(starts, append=len(order)),
        "determinant_terms": np.column_stack(
            [ZZ[:, 0, 0], 2 * ZZ[:, 0, 1], ZZ[:, 1, 1], (R[:, 0, 0] * R[:, 1, 1]) ** 2]
        ),
        "adjugate_rank": len(terms),
        "adjugate_terms": terms,
        "adjugate_mix": mix,
        "within": [rows.T @ rows for rows in design.split_by_group(within_W)],
    }
    is_normal = len(group) >= MIN_SUBJECTS_FOR_NORMALITY and not model.residuals.by_group
    draws = 1000 if len(starts) < MIN_PATTERNS_FOR_SHORT_CHAINS else 550
    if len(starts) + GROUP_COST * model.groups.count <= MAX_PATTERNS_FOR_LONG_CHAINS:
        draws = draws if is_normal else 2500
    coordinates = _COORDINATES.tune_for_normal_posterior() if is_normal else _COORDINATES
    return StanInput(
        "marginal_line",
        data,
        lambda variables: layout.read_coefficients(variables["beta"], offset),
        values_per_draw=4 * offset.size,
        draws=draws,
        coordinates=coordinates if data["S"] <= MAX_PROPOSAL_DIMENSION else None,
    )


def _factorize_subjects(design: Design, W: Floats) -> tuple[Floats, Floats, Floats]:
    """Return R [subject, 2, 2], U = Q' W [subject, 2, column] and W - Q U, for each Z = Q R."""
    study, time = design.study, design.matrices.Z[:, 1]
    subject, divisor = study.subject, np.maximum(study.row_counts, 1)
    # Measuring from each subject's first time makes the norm of a single time exactly zero.
    first_time = time[np.minimum(study.first_row, len(subject) - 1)]
    elapsed = time - first_time[subject]
    mean_elapsed = design.sum_by_subject(elapsed) / divisor
    centered = elapsed - mean_elapsed[subject]
    norm = np.sqrt(design.sum_by_subject(centered**2))
    direction = centered / np.where(norm > 0, norm, 1)[subject]

    means = design.sum_by_subject(W) / divisor[:, None]
    within_W = W - means.repeat(study.row_counts, axis=0)
    trends = design.sum_by_subject(direction[:, None] * within_W)
    within_W -= direction[:, None] * trends.repeat(study.row_counts, axis=0)
    root_count = np.sqrt(study.row_counts)
    R = np.stack([root_count, root_count * (first_time + mean_elapsed), 0 * norm, norm], axis=1)
    return R.reshape(-1, 2, 2), np.stack([root_count[:, None] * means, trends], axis=1), within_W


def _factorize_terms(terms: Floats) -> tuple[Floats, Floats]:
    """Return Stan's adjugate_terms and adjugate_mix, from a truncated SVD of `terms`.

    Its rank is low, because the columns of X that Z spans make many terms equal or zero.
    """
    norm = np.sqrt((terms**2).sum(0))
    norm = np.maximum(norm, 1e-10 * np.tile(norm.reshape(4, -1).max(0), 4))
    norm[norm == 0] = 1
    basis, weights, mix = np.linalg.svd(terms / norm, full_matrices=False)
    is_nonzero = weights > 1e-12 * weights[0]
    return basis[:, is_nonzero].T, (weights[is_nonzero, None] * mix[is_nonzero] * norm).T


def _compute_adjugate_terms(R: Floats, U: Floats, starts: Ints) -> Floats:
    """Return each pattern's U' adj(I + R Lambda R') U: its constant, then its terms in Lambda.

    Each is a lower triangle, column by column. `starts` has the first subject of each pattern.
    """
    level, trend = U[:, 0], U[:, 1]
    a = R[:, 1, 1, None] * level - R[:, 0, 1, None] * trend  # the rows of adj(R) U
    b = R[:, 0, 0, None] * trend
    pairs = list(zip(*np.triu_indices(U.shape[2]), strict=True))

    def sum_products(u: Floats, v: Floats) -> Floats:
        return np.column_stack([np.add.reduceat(u[:, i] * v[:, j], starts) for i, j in pairs])

    constant = sum_products(level, level) + sum_products(trend, trend)
    cross_term = -sum_products(a, b) - sum_products(b, a)
    return np.hstack([constant, sum_products(b, b), cross_term, sum_products(a, a)])
