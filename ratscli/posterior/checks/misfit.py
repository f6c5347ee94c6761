"""Test whether the model fits the data, since converged chains do not make a wrong model right.

Once the directions of each subject's effects are projected out, its residuals have a known null
distribution. Each test is then a t or F test over subjects. A large study would detect faults
that are too small to matter, so most tests also require a minimum effect size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats, Ints
from ratscli.common.options import AUTO, FitOptions
from ratscli.common.statistics import compute_f_p_value
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.model import Model
from ratscli.posterior.checks.outliers import find_downweighted_rows, find_outlier_rows
from ratscli.posterior.checks.residuals import (
    ProjectedResiduals,
    extend_orthonormal_basis,
    iter_projected_residuals,
    project_out,
    sum_row_products,
)
from ratscli.sampling.posterior import Posterior

MAX_P_VALUE = 0.002  # of each test, below which it reports a misfit
MIN_CORRELATION = 0.1  # of adjacent residuals, or of a residual's size with the fitted level
MIN_SD_RATIO = 1.5  # of the largest group's SD to the smallest
MIN_OUTLIER_SHARE = 0.1  # of the residual sum of squares, from which outliers matter
MAX_TESTED_ROWS = 200_000  # a larger study is tested on a subset of its blocks

MisfitKind = Literal[
    "curvature", "serial_correlation", "growing_noise", "group_noise", "group_spread",
    "constant_groups", "outliers",
]  # fmt: skip


@dataclass(frozen=True)
class Misfit:
    kind: MisfitKind
    remedies: list[FitOptions]  # alternative changes of options that address it


@dataclass(frozen=True)
class ResidualCheck:
    misfits: list[Misfit]
    outlier_rows: Ints  # the fitted rows that are far from their subjects' curves


def check_residuals(posterior: Posterior) -> ResidualCheck:
    """Return the ways in which the model of `posterior` misses its data, and the outlying rows."""
    study, model = posterior.study, posterior.model
    stride = 1 + len(study.time) // MAX_TESTED_ROWS
    tested_blocks, block_sizes = [], []
    for index, block in enumerate(iter_projected_residuals(posterior)):
        block_sizes.append(block.size_table)
        if index % stride == 0:
            tested_blocks.append(block)
    if not tested_blocks:  # no subject has more visits than effects
        return ResidualCheck([], np.zeros(0, dtype=int))
    misfits = [*_iter_pattern_misfits(posterior, tested_blocks)]
    if len(study.groups) > 1 and study.constant_groups:
        misfits.append(Misfit("constant_groups", []))
    if model.tails:
        return ResidualCheck(misfits, find_downweighted_rows(posterior))
    sizes = pd.concat(block_sizes, ignore_index=True)
    outlier_rows, squares = find_outlier_rows(study, sizes), sizes["size"] ** 2
    if squares[sizes["row"].isin(outlier_rows)].sum() > MIN_OUTLIER_SHARE * squares.sum():
        remedy: FitOptions = {"robust": True}
        if model.residuals.is_serial:
            remedy["residuals"] = "independent"
        misfits.append(Misfit("outliers", [remedy]))
    return ResidualCheck(misfits, outlier_rows)


def _iter_pattern_misfits(
    posterior: Posterior, blocks: list[ProjectedResiduals]
) -> Iterator[Misfit]:
    """Yield each systematic pattern in the residuals of `blocks`."""
    model, study = posterior.model, posterior.study
    group = np.concatenate([np.full(len(each.projected), each.block.group) for each in blocks])
    powers, curve_remedies = _get_curvature_alternatives(model)
    is_curved = any(_has_polynomial_trend(model, blocks, group, power) for power in powers)
    if is_curved:
        yield Misfit("curvature", curve_remedies)
    if model.residuals.schedule:  # an unstructured covariance allows all the other patterns
        return
    # A missed bend also makes adjacent residuals alike, so it is removed first.
    removed_power = powers[-1] if is_curved else None
    if not model.residuals.is_serial and _has_serial_correlation(model, blocks, removed_power):
        remedy: FitOptions = {"residuals": "ar1"}
        if model.tails:
            remedy["robust"] = False
        yield Misfit("serial_correlation", [remedy])
    if _has_growing_noise(posterior, blocks):
        yield Misfit(
            "growing_noise", [] if model.noise else [{"log": True}, {"sigma_by_size": True}]
        )
    elif not (is_curved or study.constant_groups):  # either would also make groups differ
        yield from _iter_group_misfits(model, blocks, group)


def _get_curvature_alternatives(model: Model) -> tuple[list[int], list[FitOptions]]:
    """Return the powers of time that would reveal a wrong curve, and the options for another."""
    curve = model.curve
    if isinstance(curve, SmoothCurve):
        return [], []
    if isinstance(curve, SigmoidCurve):
        other_shape = "logistic" if curve.is_gompertz else "gompertz"
        return [2, 3], [{"variant": other_shape}, {"variant": AUTO}]
    return [len(curve.columns), len(curve.columns) + 1], [{"curve": "smooth"}]


def _build_polynomial_directions(
    residuals: ProjectedResiduals, degree: int, effect_count: int
) -> list[Floats]:
    """Return an orthonormal basis of `effect_count` effects, then of time^2 to time^`degree`."""
    time = residuals.block.time - residuals.block.time.mean(1, keepdims=True)
    return extend_orthonormal_basis(
        [time**power for power in range(2, degree + 1)], residuals.effect_basis[:effect_count]
    )


def _has_polynomial_trend(
    model: Model, blocks: list[ProjectedResiduals], group: Ints, power: int
) -> bool:
    """Return whether residuals share a component in time^`power`, overall or in each `group`."""
    # Subjects' own bends average to zero, so their directions are not removed.
    subjects = model.subjects
    effect_count = subjects.size - (subjects.basis.size if subjects.basis else 0)
    scores = np.concatenate(
        [
            sum_row_products(
                _build_polynomial_directions(each, power, effect_count)[-1], each.unprojected
            )
            for each in blocks
        ]
    )
    return min(_test_mean_scores(scores), _test_mean_scores(scores, group)) < MAX_P_VALUE


def _has_serial_correlation(
    model: Model, blocks: list[ProjectedResiduals], removed_power: int | None
) -> bool:
    """Return whether adjacent residuals correlate, after a polynomial up to any `removed_power`."""
    scores_and_weights = []
    for residuals in blocks:
        directions = residuals.effect_basis
        if removed_power:
            directions = _build_polynomial_directions(residuals, removed_power, model.subjects.size)
        scores_and_weights.append(_compute_autocorrelation_scores(residuals.projected, directions))
    return _is_positive_correlation(*np.hstack(scores_and_weights))


def _compute_autocorrelation_scores(residuals: Floats, directions: list[Floats]) -> Floats:
    """Return each subject's weighted excess lag-one autocorrelation, and its weight: [2, subject].

    `directions` are projected out of `residuals` [subject, visit]. The excess is over the negative
    autocorrelation that this projection causes.
    """
    projected = project_out(residuals, directions)
    df = projected.shape[1] - np.rint(sum(sum_row_products(d, d) for d in directions))
    expected = -sum(sum_row_products(d[:, 1:], d[:, :-1]) for d in directions) / np.maximum(df, 1)
    sum_of_squares = sum_row_products(projected, projected)
    denominator = np.where(sum_of_squares > 1e-20, sum_of_squares, np.nan)
    autocorrelation = sum_row_products(projected[:, 1:], projected[:, :-1]) / denominator
    weight = (df - 1).clip(0) * np.isfinite(autocorrelation)
    return np.stack([weight * (autocorrelation - expected), weight])


def _has_growing_noise(posterior: Posterior, blocks: list[ProjectedResiduals]) -> bool:
    """Return whether a residual's size has a rank correlation with its level, within groups."""
    rows, study = (
        pd.concat([each.size_table for each in blocks], ignore_index=True),
        posterior.study,
    )
    by_group = rows[["size", "level"]].groupby(study.group[rows["row"]])
    ranks = (by_group.rank() - 0.5) / by_group.transform("size").to_numpy()[:, None] - 0.5
    scores = ranks.prod(axis=1).groupby(study.subject[rows["row"]]).sum().to_numpy()
    return _is_positive_correlation(scores, ranks["level"].to_numpy() ** 2)


def _iter_group_misfits(
    model: Model, blocks: list[ProjectedResiduals], group: Ints
) -> Iterator[Misfit]:
    """Yield a misfit if groups differ in a residual or subject SD that `model` has them share."""
    if not model.residuals.by_group and _has_unequal_sds(
        [each.projected for each in blocks], group
    ):
        yield Misfit("group_noise", [{"sigma_by_group": True}])
    # The test needs independent subjects, which those of one cluster are not.
    if model.curve.is_linear and not (model.subjects.by_group or model.clusters):
        subject_deviations = [each.unprojected - each.sd * each.projected for each in blocks]
        if _has_unequal_sds(subject_deviations, group):
            yield Misfit("group_spread", [{"spread_by_group": True}])


def _has_unequal_sds(deviations: list[Floats], group: Ints) -> bool:
    """Return whether subjects' root mean square `deviations` clearly differ by their `group`."""
    rms = np.concatenate(
        [np.sqrt(sum_row_products(each, each) / each.shape[1]) for each in deviations]
    )
    means = pd.Series(rms).groupby(group).mean()[lambda means: means > 0]
    if not means.max() > MIN_SD_RATIO * means.min():
        return False
    return _test_mean_scores(np.sqrt(rms), group, has_common_mean=True) < MAX_P_VALUE


def _is_positive_correlation(scores: Floats, weights: Floats) -> bool:
    """Return whether the correlation sum(`scores`) / sum(`weights`) is large and significant.

    There is one score for each subject, and the test is one-sided.
    """
    is_large = np.nansum(scores) > MIN_CORRELATION * weights.sum()
    return bool(is_large) and _test_mean_scores(scores) < 2 * MAX_P_VALUE


def _test_mean_scores(
    scores: Floats, group: Ints | None = None, has_common_mean: bool = False
) -> float:
    """Return the p-value of an F test that the mean of `scores` is 0 in every `group`.

    With `has_common_mean`, the null hypothesis is instead that the means are equal. Scores that
    are 0 or NaN carry no information and are ignored.
    """
    is_informative = np.isfinite(scores) & (scores != 0)
    scores = scores[is_informative]
    codes = np.zeros(len(scores), dtype=int)
    if group is not None:
        codes = pd.factorize(group[is_informative])[0]
    counts = np.bincount(codes)
    between_df, within_df = len(counts) - has_common_mean, len(scores) - len(counts)
    if within_df < 3 or between_df < 1:
        return 1.0
    means = np.bincount(codes, scores) / counts
    within = ((scores - means[codes]) ** 2).sum() / within_df
    between = counts @ (means - has_common_mean * scores.mean()) ** 2 / between_df
    return compute_f_p_value(between / max(within, 1e-300), between_df, within_df)
