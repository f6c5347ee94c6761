"""Least-squares lines, one for each subject or group. `codes` says which line each row is on."""

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.data.study import Study


def center_by_code(values: Floats, codes: Ints) -> Floats:
    """Return `values`, each minus the mean of those with the same code."""
    return values - _average_by_code(values, codes)[codes]


def split_by_lines(y: Floats, time: Floats, codes: Ints) -> tuple[Floats, Floats, Floats]:
    """Return three arrays that sum to `y`: each code's mean, its linear trend, and the residual."""
    centered_time, centered_y = center_by_code(time - time.min(), codes), center_by_code(y, codes)
    trend = np.nan_to_num(_fit_slopes(centered_y, centered_time, codes))[codes] * centered_time
    return y - centered_y, trend, centered_y - trend


def fit_subject_lines(study: Study, y: Floats, time: float) -> Floats:
    """Return the least-squares line of each subject's `y`, as [subject, (level at `time`, slope)].

    A subject with fewer than two distinct times gets NaN.
    """
    codes, lines = study.subject, np.full((len(study.subjects), 2), np.nan)
    centered_time = center_by_code(study.time - study.time.min(), codes)
    slope = _fit_slopes(center_by_code(y, codes), centered_time, codes)
    level = _average_by_code(y, codes) - slope * _average_by_code(study.time - time, codes)
    lines[: len(slope)] = np.column_stack([level, slope])
    return lines


def _average_by_code(values: Floats, codes: Ints) -> Floats:
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def _fit_slopes(centered_y: Floats, centered_time: Floats, codes: Ints) -> Floats:
    """Return the least-squares slope for each code, or NaN if it lacks two distinct times."""
    sum_of_squares = np.bincount(codes, centered_time**2)
    sum_of_squares[sum_of_squares <= 1e-20 * sum_of_squares.max()] = np.nan
    return np.bincount(codes, centered_time * centered_y) / sum_of_squares
