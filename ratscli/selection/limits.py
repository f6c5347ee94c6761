"""Detection of ties at the smallest or the largest response, which often mark a limit."""

import math

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study

MIN_TIE_COUNT = 3  # measurements at the extreme value, after subjects' first visits
NEIGHBOR_COUNT = 8  # distinct values next to the extreme, which show how often ties arise by chance
MIN_TIE_RATIO = 4  # of the count at the extreme value to the largest count of a neighbor
# The smallest value is a placeholder if the next is this many times as large, and this many of the
# neighbors' spacings above it.
MIN_PLACEHOLDER_RATIO = 2
MIN_PLACEHOLDER_SPACINGS = 4


def require_no_floor(study: Study) -> None:
    """Raise InputError if too many responses after the first visit equal the smallest one.

    They are too many if that value is far below the next, or much more frequent than its
    neighbors. Studies with values below a limit, scores or non-positive responses are not checked.
    """
    floor = float(study.response.min())
    if floor <= 0 or -1 in study.censored_side or study.is_score:
        return
    if (tie_count := _count_later_ties(study, floor)) < MIN_TIE_COUNT:
        return
    neighbors, max_neighbor_count = _find_neighbors(study.response)
    spacing = np.ptp(neighbors) / len(neighbors)
    is_placeholder = neighbors[0] >= max(
        MIN_PLACEHOLDER_RATIO * floor, floor + MIN_PLACEHOLDER_SPACINGS * spacing
    )
    if not is_placeholder and tie_count <= MIN_TIE_RATIO * max_neighbor_count:
        return
    limit = _round_down(float(neighbors[0])) if is_placeholder else floor
    raise InputError(
        f"{_describe_ties(study, floor, 'smallest')}; the next is {neighbors[0]:g}. If {floor:g} "
        "stands for too small to measure, pass the smallest measurable value, as in "
        f"--detection-limit {limit:g}. If those values were measured, pass --repeats kept."
    )


def require_no_ceiling(study: Study) -> None:
    """Raise InputError if the largest response is much more frequent than its neighbors.

    Studies with values above a limit, and scores, are not checked.
    """
    ceiling = float(study.response.max())
    if study.has_upper_censoring or study.is_score:
        return
    # A group that is constant at each visit, such as a control at 100%, is so by design.
    is_varying = ~np.isin(study.groups or [""], study.constant_groups)[study.group]
    if not is_varying.any():
        return
    tie_count = _count_later_ties(study.select_rows(is_varying), ceiling)
    if tie_count < MIN_TIE_COUNT:
        return
    if tie_count <= MIN_TIE_RATIO * _find_neighbors(-study.response)[1]:
        return
    option = f"--upper-limit {ceiling:.15g}"
    advice = (
        f"If that is the most that it can be, or the most that could be measured, pass {option}."
    )
    if study.detection_limit is None and study.response.min() >= 0 and not study.log:
        advice = (
            f"If that is the most that it can be, on a scale from zero, pass {option} "
            f"--detection-limit 0. If it is the most that could be measured, pass {option}."
        )
    raise InputError(
        f"{_describe_ties(study, ceiling, 'largest')}. {advice} "
        "If it is neither, pass --repeats kept."
    )


def _count_later_ties(study: Study, value: float) -> int:
    """Return how many responses equal `value` after a first visit, where the design may fix it."""
    is_later = study.time > study.time[study.first_row[study.subject]]
    return int(np.sum(is_later & (study.response == value)))


def _find_neighbors(response: Floats) -> tuple[Floats, int]:
    """Return the next distinct values above the smallest `response`, and their largest count."""
    values, counts = np.unique(response, return_counts=True)
    return values[1 : NEIGHBOR_COUNT + 1], int(counts[1 : NEIGHBOR_COUNT + 1].max())


def _describe_ties(study: Study, value: float, extreme: str) -> str:
    """Return a clause that counts the responses equal to `value`, the `extreme` one."""
    return (
        f"{study.names.response} is exactly {value:g}, its {extreme} value, in "
        f"{np.sum(study.response == value):,} of {len(study.time):,} measurements"
    )


def _round_down(value: float) -> float:
    """Return the largest number of two significant digits that is below `value`."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return (math.ceil(value / step - 1e-9) - 1) * step
