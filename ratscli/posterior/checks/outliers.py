"""Detection, after a fit, of measurements that are far from their subjects' curves."""

import numpy as np
import pandas as pd

from ratscli.common.arrays import Ints
from ratscli.data.study import Study
from ratscli.posterior.subjects import (
    compute_fitted_values,
    compute_mean_draw,
    compute_mean_effects,
)
from ratscli.sampling.posterior import Posterior
from ratscli.selection.outliers import (
    OUTLIER_THRESHOLD_SD,
    SD_PER_MAD,
    compute_outlier_limits,
    is_near_visit_median,
    select_largest_per_subject,
)

MIN_RESIDUAL_COUNT = 30  # below which no outlier is reported


def find_outlier_rows(study: Study, residuals: pd.DataFrame) -> Ints:
    """Return the sorted rows of `study` that are outliers in a fit with normal residuals.

    `residuals` has the study "row", absolute studentized "size" and fitted "level" of each. An
    outlier inflates its subject's other residuals, so only the largest of each subject counts.
    """
    if len(residuals) < MIN_RESIDUAL_COUNT:
        return np.zeros(0, dtype=int)
    rows, size, level = (residuals[column].to_numpy() for column in ("row", "size", "level"))
    candidates = np.flatnonzero(size > compute_outlier_limits(size, level, study.group[rows]))
    if len(candidates):
        candidates = candidates[~is_near_visit_median(study)[rows[candidates]]]
    return np.sort(rows[select_largest_per_subject(candidates, size, study.subject[rows])])


def find_downweighted_rows(posterior: Posterior) -> Ints:
    """Return the rows that a fit with Student-t residuals gives almost no weight.

    They are over OUTLIER_THRESHOLD_SD robust SDs of that distribution from their subject's curve.
    A censored row counts only if the curve is on the other side of its limit.
    """
    from scipy.special import stdtrit

    study, mean_draw = posterior.study, compute_mean_draw(posterior)
    fitted = compute_fitted_values(posterior, posterior.design, compute_mean_effects(posterior))
    sigma = posterior.model.compute_residual_sd(mean_draw, study.group, fitted[:, None])[:, 0]
    z = (posterior.design.y - fitted) / sigma
    median_absolute_z = stdtrit(np.median(posterior.draws["nu"]), 0.75)
    is_extreme = abs(z) > OUTLIER_THRESHOLD_SD * SD_PER_MAD * median_absolute_z
    return np.flatnonzero(is_extreme & (study.censored_side * z >= 0))
