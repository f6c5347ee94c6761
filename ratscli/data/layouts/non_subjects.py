"""Detection of numeric columns that are not subjects, in a table with a column for each subject."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.column_patterns import (
    INSTRUMENT_PATTERN,
    TIME_ROLES,
    get_label_pattern,
    infer_role,
)

# The largest deviation from a linear function of time, as a fraction of the column's range.
# Elapsed times are rounded, and clocks shift for daylight saving.
_MAX_LINEARITY_ERROR = 0.02
_MIN_POINTS_WITHOUT_TIME_NAME = 4  # to take a linear column for time, whatever its name
_MAX_CONSTANT_RANGE = 0.05  # of a column that counts as constant, as a fraction of its median


def find_auxiliary_columns(
    names: Sequence[str], values: Floats, times: Floats
) -> tuple[list[int], list[int]]:
    """Return the indices of the columns that are not subjects, and of the ambiguous ones.

    The first restate the time or hold an instrument's reading. The second differ from the
    subjects in both name and values, as the best responder with a remark in its name also does.
    `values` is indexed [column, row], and `times` has one element per row. The columns of a
    group share one element of `names`.
    """
    patterns, name_counts = [get_label_pattern(name) for name in names], Counter(names)
    common_pattern, match_count = Counter(patterns).most_common(1)[0]
    has_id_pattern = 2 * match_count > len(names) and match_count > 1 and "0" in common_pattern
    is_regular = np.array([has_id_pattern and pattern == common_pattern for pattern in patterns])
    is_irregular = ~is_regular & [bool(name) and name_counts[name] == 1 for name in names]
    has_zero_start = values[:, 0] == 0
    has_one_zero_start = has_zero_start.sum() == 1

    def is_auxiliary(index: int, envelope: _Envelope | None) -> bool:
        """Return whether column `index` holds elapsed time or an instrument's reading."""
        name, column = names[index], values[index]
        if _has_time_name(name) and _is_linear(column, times, min_points=3):
            return True
        if not is_irregular[index]:
            return False
        if envelope is None:
            return has_one_zero_start and has_zero_start[index] and _is_time_axis(column, times)
        if re.search(INSTRUMENT_PATTERN, name, re.I) and envelope.is_outlier(column):
            return True
        # A subject that grows in a straight line is not a time axis if it is numbered like the
        # others.
        is_numbered = patterns[index].startswith(common_pattern)
        return (
            not is_numbered
            and envelope.is_outside_at_start(column)
            and _is_time_axis(column, times)
        )

    with warnings.catch_warnings(action="ignore"):  # rows and columns that are all NaN
        envelope = _Envelope(values[is_regular]) if has_id_pattern else None
        auxiliary_indices = [index for index in range(len(names)) if is_auxiliary(index, envelope)]
        candidates = np.setdiff1d(np.flatnonzero(is_irregular), auxiliary_indices).tolist()
        ambiguous_indices = [
            index for index in candidates if envelope and envelope.is_outlier(values[index])
        ]
    return auxiliary_indices, ambiguous_indices


def _has_time_name(name: str) -> bool:
    """Return True for 'Elapsed' and 'Time 2', and False for IDs such as 'D1' and 'WK3'."""
    return infer_role(name) in TIME_ROLES and not re.fullmatch(r"[^\W\d]{1,2}\W?\d+", name)


class _Envelope:
    """The subjects' range of values in each row, widened by a factor of two."""

    def __init__(self, values: Floats) -> None:
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        self.low = np.minimum(low / 2, 2 * low)
        self.high = np.maximum(high / 2, 2 * high)

    def is_outside_at_start(self, column: Floats) -> bool:
        """Return whether the first value of `column` lies outside the range in its row."""
        row = np.isfinite(column + self.low).argmax()
        return bool(column[row] < self.low[row] or column[row] > self.high[row])

    def is_outlier(self, column: Floats) -> bool:
        """Return whether `column` never overlaps the subjects, or is a constant unlike them."""
        low, high = np.nanmin(column), np.nanmax(column)
        is_disjoint = low > np.nanmax(self.high) or high < np.nanmin(self.low)
        is_constant = high - low <= _MAX_CONSTANT_RANGE * abs(np.nanmedian(column))
        return bool(is_disjoint or (is_constant and self.is_outside_at_start(column)))


def _is_time_axis(column: Floats, times: Floats) -> bool:
    """Return whether `column` is linear in `times` or in the row index, as a cycle number is."""
    axes = times, np.arange(len(times), dtype=float)
    return any(_is_linear(column, axis, _MIN_POINTS_WITHOUT_TIME_NAME) for axis in axes)


def _is_linear(column: Floats, times: Floats, min_points: int) -> bool:
    """Return whether `column` is an increasing linear function of `times`."""
    finite = np.isfinite(column + times)
    column, times = column[finite], times[finite]
    if len(times) < min_points or not np.ptp(times) or not np.ptp(column):
        return False
    difference = (column - column.min()) / np.ptp(column) - (times - times.min()) / np.ptp(times)
    return bool(abs(difference).max() <= _MAX_LINEARITY_ERROR)


def is_summary_block(values: Floats) -> bool:
    """Return whether a group's columns, indexed [column, row], look like a mean with SD or N."""
    values = values[:, np.isfinite(values).all(axis=0)]
    if len(values) not in (2, 3) or values.shape[1] < 3 or _is_sample_size(values[0]):
        return False
    mean, *others = values
    return any(map(_is_sample_size, others)) or all(_is_spread(column, mean) for column in others)


def _is_sample_size(column: Floats) -> bool:
    """Return whether `column` holds positive integers that never rise and often repeat."""
    steps = np.diff(column)
    is_count = (column >= 1).all() and not (column % 1).any()
    return bool(is_count and (steps <= 0).all() and (steps == 0).mean() >= 1 / 3)


def _is_spread(column: Floats, mean: Floats) -> bool:
    """Return whether `column` could be an SD: never above `mean`, and mostly below half of it."""
    is_smaller = ((column >= 0) & (column <= abs(mean))).all()
    return bool(is_smaller and (2 * column < abs(mean)).mean() > 0.75)
