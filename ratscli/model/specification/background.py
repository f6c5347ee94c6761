"""Detect whether sigmoid curves rise from a background level, which needs a floor parameter."""

import numpy as np

from ratscli.data.study import Study
from ratscli.model.curves.sigmoid_functions import compute_log_fraction, compute_phase
from ratscli.model.specification.group_means import FINE_BIN_COUNT, GroupMeans, compute_group_means

MIN_RELATIVE_FLOOR = 0.01  # of a group's first mean, as a fraction of its rise
MAX_CENSORED_SHARE = 0.02  # of the measurements; with more, the curves are flat at the limit
# The least ratio of the floor to the growth above it at the first visit. A Gompertz curve starts
# so steeply that a floor would improve its fit to any exponential start.
MIN_FLOOR_TO_GROWTH_RATIO = {"logistic": 1, "gompertz": 10}
GRID_REFINEMENT_COUNT = 4


def has_background(study: Study, shape: str) -> bool:
    """Return whether a floor clearly improves the fit of sigmoids to the groups' means.

    The sigmoids are logistic, or of the given `shape`.
    """
    if np.mean(study.censored_side < 0) > MAX_CENSORED_SHARE:
        return False
    groups = compute_group_means(study, False, FINE_BIN_COUNT).values()
    critical_value = len(groups) + 4 * np.sqrt(2 * len(groups)) + 6  # about p = 0.001
    return any(
        sum(_compute_floor_statistic(means, candidate) for means in groups) > critical_value
        for candidate in {"logistic", shape}
    )


def _compute_floor_statistic(means: GroupMeans, shape: str) -> float:
    """Return the chi-square by which a floor improves a `shape` curve's fit to one group's `means`.

    Return 0 unless the floor is sizeable and makes up most of the first mean.
    """
    # A decline from the peak, or a long slow rise to it, is no part of a sigmoid.
    plateau_index = (means.mean > means.mean[0] + 0.9 * means.rise).argmax()
    end = min(int(means.mean.argmax()), 2 * int(plateau_index)) + 1
    standard_error = means.standard_error[:end] + 1e-9 * means.rise
    rising = GroupMeans(means.time[:end], means.mean[:end], standard_error)
    first, residual_df = rising.mean[0], len(rising.time) - 4
    if residual_df < 2:
        return 0
    if abs(first) <= max(MIN_RELATIVE_FLOOR * rising.rise, 3 * standard_error[0]):
        return 0
    floor, with_floor = _fit_sigmoid(rising, shape == "gompertz", has_floor=True)
    if abs(floor) < MIN_FLOOR_TO_GROWTH_RATIO[shape] * abs(first - floor):
        return 0
    _, without_floor = _fit_sigmoid(rising, shape == "gompertz", has_floor=False)
    overdispersion = max(1, with_floor / residual_df)
    return (without_floor - with_floor) / overdispersion


def _fit_sigmoid(means: GroupMeans, is_gompertz: bool, has_floor: bool) -> tuple[float, float]:
    """Return the floor and the chi-square of the weighted least-squares sigmoid through `means`.

    The log rate and the inflection are searched on successively finer grids. Given those, the
    height and the floor are a linear regression.
    """
    time, y = (means.time - means.time[0]) / np.ptp(means.time), means.mean
    precision = means.standard_error**-2
    weight = precision / precision.sum()
    center, half_width = np.array([2.5, 0.75]), np.array([2.5, 1.25])
    unit_grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 21)] * 2), -1).reshape(-1, 2)
    for _ in range(GRID_REFINEMENT_COUNT + 1):
        grid = center + half_width * unit_grid
        parameters = np.pad(grid, ((0, 0), (1, 0)))[:, None]  # the log asymptote is 0
        fraction = np.exp(compute_log_fraction(compute_phase(parameters, time), is_gompertz))
        x = fraction - has_floor * (fraction @ weight)[:, None]
        height = (x * y) @ weight / (x**2 @ weight + 1e-30)
        floor = has_floor * (y - height[:, None] * fraction) @ weight
        chi_square = (y - floor[:, None] - height[:, None] * fraction) ** 2 @ precision
        best = chi_square.argmin()
        center, half_width = grid[best], half_width / 3
    return float(floor[best]), float(chi_square[best])
