"""The peak of a difference between two curves that has faded by the end, as after a weight loss."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.model.quantities.quantity import Quantity
from ratscli.model.scales import get_clipped_response

# The posterior probability that a peak must have. It is high, since every time and group is tried.
MIN_PEAK_PROBABILITY = 0.995
MAX_FINAL_FRACTION = 0.75  # of the peak difference that may remain at the end
GRID_POINT_COUNT = 41


def iter_peak_quantities(treated: GroupCurve, control: GroupCurve) -> Iterator[Quantity]:
    """Yield contrasts at the time when `treated` has diverged furthest from `control`.

    Yield nothing unless the difference clearly peaks there, and has faded by the end.
    """
    study, (start, treated_baseline) = treated.study, treated.get_baseline()
    if not (times := _get_candidate_times(treated, start)):
        return
    control_baseline = control.get_baseline()[1]
    treated_levels = treated.compute_reported(*times, treated.end)
    control_levels = control.compute_reported(*times, treated.end)
    divergence = treated_levels - control_levels - (treated_baseline - control_baseline)
    if (peak := _find_peak_index(divergence[:-1], divergence[-1])) is None:
        return
    build_quantity = partial(
        Quantity, group=study.groups[treated.group], start=start, time=times[peak]
    )
    versus = study.groups[control.group]
    yield build_quantity("peak_level", divergence[peak], versus=versus)
    levels = np.array(
        [treated_levels[peak], treated_baseline, control_levels[peak], control_baseline]
    )
    responses = np.exp(levels) if study.log else levels
    if responses.min() > 0 and get_clipped_response(study).min() > 0:
        treated_fold, control_fold = responses[::2] / responses[1::2]
        yield build_quantity("peak_ratio", treated_fold / control_fold, versus=versus, null_value=1)
        yield build_quantity("peak_change_pct", 100 * (treated_fold - 1))


def _get_candidate_times(curve: GroupCurve, start: float) -> list[float]:
    """Return the visits between `start` and the end of `curve`, or round times if they are many."""
    times = curve.study.schedule
    if times is None or len(times) > 2 * GRID_POINT_COUNT:
        decimals = -int(np.floor(np.log10((curve.end - curve.start) / GRID_POINT_COUNT)))
        times = np.linspace(curve.start, curve.end, GRID_POINT_COUNT).round(decimals)[1:-1]
    return times[(start < times) & (times < curve.end)].tolist()


def _find_peak_index(divergence: Floats, final_divergence: Floats) -> int | None:
    """Return the time index of the largest clear peak in `divergence`, given as [time, draw].

    A clear peak differs both from zero and from `final_divergence`, the draws at the end.
    """
    medians, peaks = np.median(divergence, axis=1), []
    for sign in (-1, 1):  # a loss may be followed by a larger gain
        index = int((sign * medians).argmax())
        is_clear = all(
            np.mean(sign * (divergence[index] - reference) > 0) >= MIN_PEAK_PROBABILITY
            for reference in (0, final_divergence)
        )
        has_faded = np.median(sign * final_divergence) <= MAX_FINAL_FRACTION * sign * medians[index]
        if is_clear and has_faded:
            peaks.append(index)
    return max(peaks, key=lambda index: abs(medians[index]), default=None)
