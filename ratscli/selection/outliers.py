"""Screening for outliers before a fit: isolated errors, such as a mistyped measurement.

docs/default.md states the rules. Masks and other arrays have one entry for each row of the study.
A robust SD is SD_PER_MAD times a median absolute residual.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.factor_codes import factorize_rows
from ratscli.data.parsing.numbers import infer_resolution
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.lines import split_by_lines
from ratscli.model.scales import get_clipped_response
from ratscli.model.specification.growth import is_common_in_group
from ratscli.selection.working_model import WorkingFit, subsample_subjects

SD_PER_MAD = 1.4826  # a normal distribution's SD, divided by its median absolute deviation
OUTLIER_THRESHOLD_SD = 6  # robust SDs
# A residual of this many times the threshold, 42 robust SDs, is an outlier even if other subjects
# or visits share it: no animal changes so fast.
MAX_PLAUSIBLE_LIMIT_RATIO = 7

# The estimate of the robust SD.
MIN_ROW_COUNT = 12  # below which no row is an outlier
MAX_ROW_COUNT = 200_000  # above which an evenly spaced subsample is used
MIN_ROWS_PER_BIN = 30  # in each bin of the fitted level
MAX_BIN_COUNT = 10

# The search.
MAX_ITERATION_COUNT = 8
MIN_MASKING_FRACTION = 1 / 8  # a squared residual per row, above which it may inflate the SD
MIN_RELATIVE_SIZE = 0.6  # of a residual to its group's largest, for exclusion in one iteration
OUTLIER_PRIOR_PROBABILITY = 0.01  # per measurement

# The rules that keep a value.
MAX_OUTLIER_FRACTION = 0.1  # of all rows; above it, none is excluded
MAX_ZERO_FRACTION = 0.25  # of the uncensored responses; from it, the study is not screened
MAX_ROUNDING_STEPS = 2  # from the median of its visit, within which a value is never an outlier
MIN_SPIKE_FRACTION = 0.6  # of a deviation, that must be absent from both adjacent visits
MAX_REVERSIBLE_RATIO = 2  # of a response to the adjacent one, that an organism could reverse

# The rule for a subject that was recorded in another unit.
MIN_SUBJECT_COUNT = 5  # in the study
MIN_UNIT_ERROR_RATIO = 4  # between each of the subject's responses and its group's trend
MAX_RESCALED_DEVIATION_SD = 2.5  # robust SDs from that trend, after correction by a power of ten


@dataclass(frozen=True)
class ScreeningResult:
    """The outliers of a study, and the fit of the working model to the other rows."""

    is_outlier: Bools  # whether each row is an outlier
    # The log marginal likelihood of the subsampled subjects, where each outlier is uniform over
    # the range of the responses.
    log_evidence: float


class RowScores(NamedTuple):
    """How far each row is from the value that its subject's other rows predict."""

    residual: Floats  # the signed deletion residual, in SDs
    size: Floats  # its absolute value, or its distance from its visit's median if that is smaller
    limit_ratio: Floats  # the size divided by the outlier limit; 0 for rows that are not screened
    level: Floats  # the subject's fitted curve, on the standardized scale


def screen_outliers(design: Design, allow_outliers: bool) -> ScreeningResult:
    """Find the outliers of `design`, and the working model's log evidence without them.

    No row is an outlier if `allow_outliers` is False, or if the responses are scores or often zero.
    """
    study = design.study
    # Where many values are tied, as at zero, all the others would seem to be outliers.
    has_few_zeros = bool(np.mean(study.response[~study.is_censored] == 0) < MAX_ZERO_FRACTION)
    should_search = allow_outliers and has_few_zeros and not study.is_score
    is_unit_error = _find_unit_errors(study) & should_search
    is_screened = ~study.is_censored & ~is_unit_error
    is_outlier = np.zeros(len(study.time), dtype=bool)
    fit = _fit_subsample(design, is_screened)
    if should_search:
        is_outlier, fit = _search_outliers(design, fit, is_screened)
    is_outlier = is_outlier | is_unit_error
    outlier_log_density = np.log(OUTLIER_PRIOR_PROBABILITY / np.ptp(study.response))
    subsample_outlier_count = is_outlier[subsample_subjects(study)[study.subject]].sum()
    return ScreeningResult(
        is_outlier, fit.log_evidence + outlier_log_density * subsample_outlier_count
    )


def compute_outlier_limits(size: Floats, level: Floats, group: Ints) -> Floats:
    """Return, for each absolute residual in `size`, the size above which it is an outlier.

    The limit is OUTLIER_THRESHOLD_SD times the largest of three robust SDs: of all residuals, of
    those with a similar fitted `level`, and of those with the same `group` code.
    """
    if len(size) < MIN_ROW_COUNT:
        return np.full(len(size), np.inf)
    step = 1 + len(size) // MAX_ROW_COUNT
    sample = pd.DataFrame({"size": size[::step], "level": level[::step], "group": group[::step]})
    sample = sample.sort_values("level")
    bin_count = min(MAX_BIN_COUNT, len(sample) // MIN_ROWS_PER_BIN)
    bins = np.arange(len(sample)) * bin_count // len(sample)
    bin_medians = sample.groupby(bins)[["level", "size"]].median()
    pooled_mad = sample["size"].median()
    level_mad = np.interp(level, bin_medians["level"], bin_medians["size"].clip(pooled_mad))
    group_mads = sample.groupby("group")["size"].median()
    group_mad = group_mads.reindex(range(group.max() + 1), fill_value=0).to_numpy()[group]
    # The median of few residuals is itself uncertain, so a small study gets a wider limit.
    limit_per_mad = OUTLIER_THRESHOLD_SD * SD_PER_MAD * (1 + MIN_ROW_COUNT / len(size))
    return limit_per_mad * np.maximum(level_mad, group_mad)


def select_largest_per_subject(rows: Ints, size: Floats, subject: Ints) -> Ints:
    """Return, sorted, the one of `rows` with the largest `size` for each `subject` code.

    `rows` indexes the other two arrays. An outlier inflates the other residuals of its subject, so
    only the largest is evidence of an error.
    """
    rows = rows[np.argsort(-size[rows], kind="stable")]
    return np.sort(rows[np.unique(subject[rows], return_index=True)[1]])


def is_near_visit_median(study: Study) -> Bools:
    """Return, per row, whether it is within MAX_ROUNDING_STEPS of its group's median at that time.

    The result is False where the group has fewer than three measurements at that time.
    """
    by_visit = pd.Series(study.response).groupby([study.group, study.time])
    visit_median = by_visit.transform("median").where(by_visit.transform("size") > 2)
    distance = abs(study.response - visit_median)
    return (
        distance <= MAX_ROUNDING_STEPS * infer_resolution(study.response) * (1 + 1e-9)
    ).to_numpy()


def _fit_subsample(design: Design, row_mask: Bools) -> WorkingFit:
    """Fit the working model to the rows in `row_mask`, for a subsample of a large study."""
    study = design.study.select_rows(row_mask).select_subjects(subsample_subjects(design.study))
    return WorkingFit.from_design(Design(design.model, study))


def _search_outliers(
    design: Design, fit: WorkingFit, is_screened: Bools
) -> tuple[Bools, WorkingFit]:
    """Return the outliers among the rows `is_screened`, and the working fit without them.

    `fit` is the fit to all of those rows. Each iteration excludes the most extreme rows, refits,
    and restores the excluded rows that are then within their limits. No row is excluded twice.
    """
    study = design.study
    is_excluded, was_tested, may_be_masked = np.zeros_like(is_screened), ~is_screened, True
    for iteration in range(MAX_ITERATION_COUNT):
        scores = _score_rows(design, fit, is_screened, is_excluded)
        is_suspect = scores.limit_ratio > 1
        next_excluded = is_excluded & is_suspect
        # In a small study an outlier masks itself, by inflating the SD that scales its residual.
        # So dominant residuals are tested too, until an excluded row proves to be valid.
        may_be_masked = may_be_masked and not (is_excluded & ~is_suspect).any()
        if may_be_masked:
            is_suspect |= scores.size**2 > MIN_MASKING_FRACTION * is_screened.sum()
        is_suspect &= ~was_tested
        if is_suspect.any() and iteration < MAX_ITERATION_COUNT - 1:
            next_excluded[_select_most_extreme(study, scores.size, is_suspect)] = True
        if (next_excluded == is_excluded).all():
            break
        is_excluded, was_tested = next_excluded, was_tested | next_excluded
        fit = _fit_subsample(design, is_screened & ~is_excluded)
    if not is_excluded.any():
        return is_excluded, fit
    is_outlier = _confirm_outliers(design, fit, scores, is_excluded)
    if (is_outlier != is_excluded).any():
        fit = _fit_subsample(design, is_screened & ~is_outlier)
    return is_outlier, fit


def _score_rows(
    design: Design, fit: WorkingFit, is_screened: Bools, is_excluded: Bools
) -> RowScores:
    """Score each row of `design` under `fit`, given its subject's screened, non-excluded rows.

    A residual that a group shares at one visit, among at least three rows, does not count.
    """
    study = design.study
    residual, level = fit.compute_deletion_residuals(design, is_screened & ~is_excluded)
    by_visit = pd.Series(np.where(is_screened, residual, np.nan)).groupby([study.group, study.time])
    visit_median = by_visit.transform("median").where(by_visit.transform("count") > 2, 0).to_numpy()
    size = np.minimum(abs(residual), abs(residual - visit_median))
    limits = compute_outlier_limits(
        abs(residual[is_screened]), level[is_screened], study.group[is_screened]
    )
    limit_ratio = np.zeros(len(size))
    limit_ratio[is_screened] = size[is_screened] / np.maximum(limits, 1e-6)
    return RowScores(residual, size, limit_ratio, level)


def _select_most_extreme(study: Study, size: Floats, is_suspect: Bools) -> Ints:
    """Return the suspect rows whose `size` is near their group's largest, one per subject."""
    group_max = pd.Series(size * is_suspect).groupby(study.group).transform("max").to_numpy()
    rows = np.flatnonzero(is_suspect & (size > MIN_RELATIVE_SIZE * group_max))
    return select_largest_per_subject(rows, size, study.subject)


def _confirm_outliers(
    design: Design, fit: WorkingFit, scores: RowScores, is_candidate: Bools
) -> Bools:
    """Return the rows of `is_candidate` that are best explained as recording errors.

    `fit` and `scores` are those without the candidates. A candidate is kept in the data if it may
    be a biological effect or a result of rounding, or if the outliers would be too many.
    """
    study = design.study
    may_be_real = _may_be_real_effect(study, is_candidate, scores.residual > 0)
    may_be_real = may_be_real | ~_is_spike(study, fit.compute_marginal_residuals(design))
    is_plausible = may_be_real & (scores.limit_ratio < MAX_PLAUSIBLE_LIMIT_RATIO)
    is_outlier = is_candidate & ~is_plausible & ~is_near_visit_median(study)
    rows = np.flatnonzero(is_outlier & _is_unverifiable(study))
    is_outlier[rows] = _is_decimal_error(design, rows, scores.level[rows], scores.limit_ratio[rows])
    if is_outlier.sum() > MAX_OUTLIER_FRACTION * len(is_outlier):
        return np.zeros_like(is_outlier)
    return is_outlier


def _is_unverifiable(study: Study) -> Bools:
    """Return, per row, whether it is its subject's last, or that of a group's only subject.

    No later visit, or no other subject, can show that such a value was not real.
    """
    is_last = np.arange(len(study.time)) == study.last_row[study.subject]
    group_sizes = np.bincount(study.subject_group, study.row_counts > 0)
    return is_last | (group_sizes == 1)[study.group]


def _is_decimal_error(design: Design, rows: Ints, level: Floats, limit_ratio: Floats) -> Bools:
    """Return whether a power of ten brings each of `rows` within the limit around its `level`.

    `level` is each row's standardized fitted value, and `limit_ratio` its uncorrected distance
    from `level`, as a multiple of the outlier limit.
    """
    scales, response = design.model.scales, design.study.response[rows]
    ratio = response / scales.to_response(level)
    exponent = np.round(np.log10(np.where(ratio > 0, ratio, 1)))
    corrected = scales.standardize(response / 10**exponent)
    return (exponent != 0) & (limit_ratio * abs(corrected - level) < abs(design.y[rows] - level))


def _find_unit_errors(study: Study) -> Bools:
    """Return, per row, whether its subject seems to be recorded in another unit.

    All responses of such a subject are far from its group's log-linear trend, a power of ten brings
    their median close to it, and too few subjects of the group deviate alike for a real effect.
    """
    response = get_clipped_response(study)
    if (
        response.min() <= 0
        or study.baseline  # a baseline that all subjects share shows that their units are the same
        or np.count_nonzero(study.row_counts) < MIN_SUBJECT_COUNT
    ):
        return np.zeros(len(response), dtype=bool)
    log_ratio = pd.Series(split_by_lines(np.log10(response), study.time, study.group)[2])
    log_ratio -= log_ratio.groupby(study.group).transform("median")
    distance = log_ratio.abs()
    sd = SD_PER_MAD * distance.groupby(study.group).transform("median").clip(distance.median())
    is_near = distance < np.maximum(OUTLIER_THRESHOLD_SD * sd, np.log10(MIN_UNIT_ERROR_RATIO))
    is_near |= study.censored_side < 0  # a tumor that never grew is not a recording error
    is_always_far = (np.bincount(study.subject, is_near) == 0)[study.subject]
    if not is_always_far.any():
        return is_always_far
    offset = log_ratio.groupby(study.subject).transform("median")
    is_near_power = (offset - offset.round()).abs() < MAX_RESCALED_DEVIATION_SD * sd
    is_rescalable = is_near_power.groupby(study.subject).transform("all").to_numpy()
    is_shared = _is_shared_deviation(study, is_always_far, study.group, offset.to_numpy() > 0)
    return is_always_far & is_rescalable & ~is_shared


def _is_shared_deviation(study: Study, is_deviant: Bools, stratum: Ints, is_above: Bools) -> Bools:
    """Return, per row, whether enough subjects of its stratum deviate alike to indicate an effect.

    `stratum` codes the rows to compare, such as a group or a group's visit. A subject counts if it
    has a row there that `is_deviant`, with the same value of `is_above` as this row.
    """
    deviant_subjects = pd.Series(np.where(is_deviant, study.subject, np.nan))
    deviant_count = deviant_subjects.groupby([stratum, is_above]).transform("nunique")
    subject_count = pd.Series(study.subject).groupby(stratum).transform("nunique")
    return is_common_in_group(deviant_count.to_numpy(), subject_count.to_numpy())


def _is_spike(study: Study, residual: Floats) -> Bools:
    """Return, per row, whether its `residual` differs abruptly from those of both adjacent visits.

    Each difference must be MIN_SPIKE_FRACTION of its deviation from the subject's median. A
    recording error affects one visit, whereas an illness also shows at an adjacent one.
    """
    by_subject = pd.Series(residual).groupby(study.subject)
    deviation = residual - by_subject.transform("median")
    is_gradual = [
        by_subject.diff(lag) * deviation < MIN_SPIKE_FRACTION * deviation**2 for lag in (1, -1)
    ]
    return ~np.any(is_gradual, axis=0)


def _may_be_real_effect(study: Study, is_candidate: Bools, is_above: Bools) -> Bools:
    """Return, per row, whether a candidate outlier may be an illness, a cure or a treatment effect.

    It may be if other subjects of its group deviate in the same direction, given by `is_above`, or
    if it ends its subject's series.
    """
    visit_codes = factorize_rows(study.group, study.time)
    is_shared_at_visit = _is_shared_deviation(study, is_candidate, visit_codes, is_above)
    # Deviations at different visits count only if an organism could make and reverse them.
    valid_responses = pd.Series(study.response).where(~is_candidate).groupby(study.subject)
    ratio = study.response / valid_responses.ffill().fillna(valid_responses.bfill())
    is_reversible = ratio.between(1 / MAX_REVERSIBLE_RATIO, MAX_REVERSIBLE_RATIO).to_numpy()
    is_moderate = is_candidate & is_reversible
    is_shared_in_group = is_moderate & _is_shared_deviation(
        study, is_moderate, study.group, is_above
    )
    return is_shared_at_visit | is_shared_in_group | _is_series_end(study, is_candidate)


def _is_series_end(study: Study, is_candidate: Bools) -> Bools:
    """Return, per row, whether it may be a lasting change at the end of its subject's series.

    That holds for a final run of candidate or censored rows, if the run has several rows or the
    subject then dropped out. It also holds for any row of a subject with fewer than three.
    """
    row_index = np.arange(len(is_candidate))
    valid_index = pd.Series(np.where(is_candidate | study.is_censored, -1, row_index))
    is_in_final_run = row_index > valid_index.groupby(study.subject).transform("max").to_numpy()
    run_lengths = np.bincount(study.subject[is_in_final_run], minlength=len(study.subjects))
    is_lasting = ((run_lengths > 1) | study.left_early)[study.subject]
    has_few_rows = study.row_counts[study.subject] < 3
    return has_few_rows | (is_in_final_run & is_lasting)
