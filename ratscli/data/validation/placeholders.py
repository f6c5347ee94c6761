"""Detection of placeholders: a fixed baseline, trailing zeros and values carried forward."""

from collections.abc import Callable

import numpy as np

from ratscli.common.arrays import Bools
from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list
from ratscli.common.options import ReadOptions
from ratscli.data.parsing.numbers import infer_resolution
from ratscli.data.study import Study

SIGNIFICANCE_LEVEL = 1e-3  # ties with a lower probability are not attributed to chance
COMMON_BASELINE_VALUES = (0, 1, 100)  # of a change, a ratio and a percentage
COMMON_BASELINE_SIGNIFICANCE_LEVEL = 0.2
MIN_ON_TIME_FRACTION = 0.75  # of subjects at the first visit; above it, the others are ignored
MIN_ABRUPT_STEP = 20  # in rounding units; growth does not stop dead after a change this large


def find_fixed_baseline(study: Study) -> Bools:
    """Return, per measurement, whether it is a starting value that all subjects share by design.

    An example is 100 in data that are percentages of the first visit. Ties that rounding can
    explain, or that are censored, are not a baseline.
    """
    has_data = study.row_counts > 0
    rows, last_rows = study.first_row[has_data], study.last_row[has_data]
    is_on_time = study.time[rows] == study.time.min()
    if (
        len(rows) > 3
        and is_on_time.mean() > MIN_ON_TIME_FRACTION
        and np.ptp(study.response[rows]) > 0
    ):
        rows, last_rows = rows[is_on_time], last_rows[is_on_time]  # a few missed the first visit

    value = study.response[rows[0]]
    is_baseline, tied_count = np.zeros(len(study.time), dtype=bool), 0
    while len(rows) > 1 and (study.response[rows] == value).all():
        is_baseline[rows], tied_count = True, max(tied_count, len(rows))
        has_next = rows < last_rows
        rows, last_rows = rows[has_next] + 1, last_rows[has_next]
    if not tied_count or study.is_censored[is_baseline].any():
        return np.zeros_like(is_baseline)
    # The loop advances all subjects together, so it misses replicates that only some have.
    is_tied_replicate = study.is_same_visit & (study.response[1:] == value)
    if is_tied_replicate.any():
        for _ in range(study.row_counts.max()):
            is_baseline[1:] |= is_baseline[:-1] & is_tied_replicate

    # The probability of such ties after rounding, if the spread were that of the next visit.
    next_values = study.response[1:][is_baseline[:-1] & ~is_baseline[1:] & study.is_same_subject]
    sd = max(float(next_values.std(ddof=1)), 1e-300) if len(next_values) > 1 else np.inf
    tie_probability = min(1, infer_resolution(study.response) / (sd * np.sqrt(2 * np.pi)))
    is_common = value in COMMON_BASELINE_VALUES
    level = COMMON_BASELINE_SIGNIFICANCE_LEVEL if is_common else SIGNIFICANCE_LEVEL
    return is_baseline & (tie_probability ** (tied_count - 1) < level)


def find_trailing_zeros(
    study: Study, options: ReadOptions, describe_row: Callable[[int], str]
) -> Bools:
    """Return, per measurement, whether it is a zero that ends a series and --zeros drops.

    Without --zeros, raise InputError if most falls to zero end a series; in counts that are often
    zero, a last zero is not special. `describe_row` gives a measurement's location in the file.
    """
    is_zero = (study.response == 0) & ~study.is_censored
    if not is_zero.any() or study.response.min() < 0 or options.get("zeros") == "kept":
        return np.zeros_like(is_zero)
    has_positive_value = np.bincount(study.subject, study.response)[study.subject] > 0
    is_trailing = _find_trailing_runs(study, is_zero) & has_positive_value
    if options.get("zeros") == "missing":
        return is_trailing
    if study.is_score:  # zero is a score like any other
        return np.zeros_like(is_zero)
    is_fall_to_zero = np.append(False, is_zero[1:] & ~is_zero[:-1] & study.is_same_subject)
    if (is_fall_to_zero & is_trailing).sum() > (is_fall_to_zero & ~is_trailing).sum():
        min_positive = study.response[study.response > 0].min()
        raise InputError(
            f"The series of {_format_subjects(study, is_trailing)} end in zeros, from "
            f"{describe_row(int(is_trailing.argmax()))}. If those stand for deaths, pass --zeros "
            "missing. If they were too small to measure, as in a cure, pass --detection-limit "
            f"with the smallest measurable value (the smallest here is {min_positive:g}). If they "
            "are true, pass --zeros kept."
        )
    return np.zeros_like(is_zero)


def find_carried_forward(
    study: Study, options: ReadOptions, describe_row: Callable[[int], str]
) -> Bools:
    """Return, per measurement, whether it is a repeat that ends a series and --repeats drops.

    Without --repeats, raise InputError if there are more such repeats than chance explains.
    `describe_row` gives a measurement's location in the file.
    """
    y = study.response
    is_repeat = np.append(False, (y[1:] == y[:-1]) & study.is_same_subject & ~study.is_same_visit)
    if options.get("repeats") == "kept":
        return np.zeros_like(is_repeat)
    is_trailing = _find_trailing_runs(study, is_repeat)
    background_rate = (is_repeat.sum() - is_trailing.sum()) / len(y)
    is_trailing &= (y != 0) & ~study.is_censored
    if "repeats" in options or not is_trailing.any():
        return is_trailing
    if (is_suspect := _find_improbable_repeats(study, is_trailing, background_rate)).any():
        raise InputError(
            f"The last values of {_format_subjects(study, is_suspect)} are repeated exactly, from "
            f"{describe_row(int(is_suspect.argmax()))}, as if carried forward after they left. "
            "Pass --repeats missing to leave the repeats out, or --repeats kept if they were "
            "measured."
        )
    return np.zeros_like(is_repeat)


def _find_improbable_repeats(study: Study, is_trailing: Bools, background_rate: float) -> Bools:
    """Return the repeats in `is_trailing` that follow a large step, if too many for chance.

    Otherwise the mask is all False. `background_rate` is the fraction of measurements that are
    repeats in the middle of a series.
    """
    y, rounding_unit = study.response, infer_resolution(study.response)
    # A floor or a ceiling that several subjects reach is the instrument's.
    for limit in (y.min(), y.max()):
        if len(np.unique(study.subject[y == limit])) > 1:
            is_trailing = is_trailing & (y != limit)
    source_rows = np.flatnonzero(is_trailing & ~np.roll(is_trailing, 1)) - 1
    source_rows = source_rows[source_rows > study.first_row[study.subject[source_rows]]]
    last_steps = abs(y[source_rows] - y[source_rows - 1])
    min_abrupt_step = MIN_ABRUPT_STEP * rounding_unit
    abrupt_subjects = study.subject[source_rows[last_steps >= min_abrupt_step]]
    is_suspect = is_trailing & np.isin(study.subject, abrupt_subjects)

    typical_step = np.median(np.append(last_steps, min_abrupt_step))
    repeat_probability = background_rate + rounding_unit / typical_step
    expected_count = 2 * repeat_probability * np.count_nonzero(study.row_counts)
    observed_count = int(is_suspect.sum())
    # Chernoff's bound on the Poisson tail.
    log_ratio = np.log(expected_count / max(observed_count, 1))
    log_tail = observed_count * (1 + log_ratio) - expected_count
    if observed_count > max(expected_count, 1) and log_tail < np.log(SIGNIFICANCE_LEVEL):
        return is_suspect
    return np.zeros_like(is_suspect)


def _find_trailing_runs(study: Study, row_mask: Bools) -> Bools:
    """Return the rows in `row_mask` that form an unbroken run up to their subject's last row."""
    is_trailing, rows = np.zeros_like(row_mask), study.last_row[study.row_counts > 0]
    while len(rows := rows[row_mask[rows]]):
        is_trailing[rows] = True
        rows = rows[rows > study.first_row[study.subject[rows]]] - 1
    return is_trailing


def _format_subjects(study: Study, row_mask: Bools) -> str:
    """Return the quoted labels of the subjects that have a row in `row_mask`."""
    return format_quoted_list(study.subjects[np.unique(study.subject[row_mask])].tolist())
