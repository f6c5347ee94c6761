"""Choose the knots of a spline or a smooth population curve."""

from collections.abc import Sequence

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.common.errors import InputError
from ratscli.data.study import Study
from ratscli.model.basis import Spline, select_knots
from ratscli.model.specification.group_means import FINE_BIN_COUNT, GroupMeans, compute_group_means

DEFAULT_KNOT_COUNT = 12  # of a smooth curve
MAX_KNOT_COUNT = 25  # of a smooth curve
MAX_SPLINE_KNOT_COUNT = 12  # interior knots of --curve spline
MAX_LINKED_COEFFICIENTS = 120  # of all groups together, if clusters span groups
LACK_OF_FIT_Z = 2  # SDs of the chi-square statistic; low, since further knots cost only time


def resolve_spline_knots(knots: int | Sequence[float] | None, times: Floats) -> Floats:
    """Return all knots of a spline over `times`, from --knots: a count or the interior times.

    A count places them at quantiles of `times`. The default is three, or fewer with few visits.
    """
    if knots is None:
        knots = int(np.clip(len(times) - 3, 1, 3))
    count = knots if isinstance(knots, int) else len(knots)
    if not 1 <= count <= MAX_SPLINE_KNOT_COUNT:
        raise InputError(f"--knots takes from 1 to {MAX_SPLINE_KNOT_COUNT} knots, not {count}.")
    if isinstance(knots, int):
        knots = np.quantile(times, np.linspace(0, 1, knots + 2)[1:-1]).tolist()
    if not all(times[0] < knot < times[-1] for knot in knots):
        raise InputError(f"--knots must lie between the times {times[0]:g} and {times[-1]:g}.")
    return np.unique([times[0], *knots, times[-1]])


def count_knots(study: Study, log: bool) -> int:
    """Return DEFAULT_KNOT_COUNT, or more if that many clearly miss the groups' means at visits."""
    limit = MAX_KNOT_COUNT
    if any(map(study.get_spanned_factors, study.clusters)):
        limit = min(limit, MAX_LINKED_COEFFICIENTS // len(study.groups))
    if study.schedule is None or min(limit, len(study.schedule)) <= DEFAULT_KNOT_COUNT:
        return DEFAULT_KNOT_COUNT
    group_means = compute_group_means(study, log, FINE_BIN_COUNT).values()
    coarse, fine = (
        np.sum(
            [_fit_spline(means, select_knots(study.schedule, count)) for means in group_means], 0
        )
        for count in (DEFAULT_KNOT_COUNT, limit)
    )
    chi_square, df = coarse[0] - fine[0], max(fine[1] - coarse[1], 1)
    return limit if chi_square > df + LACK_OF_FIT_Z * np.sqrt(2 * df) else DEFAULT_KNOT_COUNT


def _fit_spline(means: GroupMeans, knots: Floats) -> tuple[float, int]:
    """Return the chi-square and the rank of a weighted least-squares fit to `means`."""
    error = means.standard_error + 1e-9 * abs(means.mean).max() + 1e-300
    weight = error.min() / error
    X = Spline.from_values(knots, np.eye(len(knots)))(means.time)
    beta, _, rank, _ = np.linalg.lstsq(weight[:, None] * X, weight * means.mean)
    return float((((means.mean - X @ beta) / error) ** 2).sum()), int(rank)
