"""The measures of `rats contrast`, each as a function of some groups' curves.

Where a measure compares two curves, the first is the treated group and the second its comparator.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ratscli.common.arrays import Bools, Floats
from ratscli.model.quantities.curve_quantities import compute_slope
from ratscli.model.quantities.group_curve import (
    MIN_POSITIVE,
    GroupCurve,
    compute_change_ends,
    compute_log_change_contrast,
)

MIN_VALID_PROBABILITY = 0.975  # of a condition without which a measure is undefined


@dataclass(frozen=True)
class MeasureInput:
    curves: list[GroupCurve]  # all over the same window
    weights: Floats  # of the curves, in a linear contrast
    time: float
    endpoint: float


@dataclass(frozen=True)
class MeasureResult:
    draws: Floats  # infinite for a time that is not reached within the data
    undefined_reason: str = ""  # why the measure has no meaning here; empty if it has one

    def require(self, condition: Bools, reason: str) -> MeasureResult:
        """Return this result, marked undefined for `reason` if too few draws meet `condition`."""
        if self.undefined_reason or condition.mean() >= MIN_VALID_PROBABILITY:
            return self
        return replace(self, undefined_reason=reason)

    def require_positive(self, *responses: Floats) -> MeasureResult:
        """Return this result, marked undefined unless all `responses` are clearly positive."""
        lowest = np.min([np.min(np.atleast_2d(each), axis=0) for each in responses], axis=0)
        return self.require(lowest > 0, "a curve is not clearly above zero")


def compute_level_contrast(inputs: MeasureInput) -> MeasureResult:
    """Return the weighted sum of the curves' levels at `inputs.time`."""
    levels = [curve.compute_reported(inputs.time)[0] for curve in inputs.curves]
    return MeasureResult(inputs.weights @ levels)


def compute_slope_contrast(inputs: MeasureInput) -> MeasureResult:
    """Return the weighted sum of the curves' mean rates of change over their window."""
    return MeasureResult(inputs.weights @ [compute_slope(curve).draws for curve in inputs.curves])


def compute_level_ratio(inputs: MeasureInput) -> MeasureResult:
    """Return the treated group's response at `inputs.time` over its comparator's."""
    treated, comparator = (curve.compute_response(inputs.time)[0] for curve in inputs.curves)
    ratio = np.maximum(treated, MIN_POSITIVE) / np.maximum(comparator, MIN_POSITIVE)
    return MeasureResult(ratio).require_positive(treated, comparator)


def compute_change(inputs: MeasureInput) -> MeasureResult:
    """Return the weighted sum of the curves' changes, from their baselines to `inputs.time`."""
    baseline, response = compute_change_ends(inputs.curves, inputs.time)
    return MeasureResult(inputs.weights @ (response - baseline))


def compute_percent_change(inputs: MeasureInput) -> MeasureResult:
    """Return the weighted sum of the curves' percent changes, from baseline to `inputs.time`."""
    baseline, response = compute_change_ends(inputs.curves, inputs.time)
    percent = 100 * (response / np.maximum(baseline, MIN_POSITIVE) - 1)
    return MeasureResult(inputs.weights @ percent).require_positive(baseline)


def compute_change_ratio(inputs: MeasureInput) -> MeasureResult:
    """Return the product of the curves' fold changes to `inputs.time`, raised to their weights."""
    log_ratio = compute_log_change_contrast(inputs.curves, inputs.weights, inputs.time)
    ends = compute_change_ends(inputs.curves, inputs.time)
    return MeasureResult(np.exp(log_ratio)).require_positive(*ends)


def compute_gain_inhibition(inputs: MeasureInput) -> MeasureResult:
    """Return the TGI: the percentage by which the treated group gained less than its comparator."""
    gains = (np.diff(curve.end_responses, axis=0)[0] for curve in inputs.curves)
    return _compute_percent_reduction(*gains)


def compute_rate_inhibition(inputs: MeasureInput) -> MeasureResult:
    """Return the percentage by which the treated group's exponential growth rate is lower."""
    result = _compute_percent_reduction(*map(_compute_log_growth_rate, inputs.curves))
    return result.require_positive(*(curve.end_responses for curve in inputs.curves))


def compute_synergy(inputs: MeasureInput) -> MeasureResult:
    """Return the weighted sum of exponential growth rates, which is 0 under Bliss independence."""
    result = MeasureResult(inputs.weights @ [*map(_compute_log_growth_rate, inputs.curves)])
    return result.require_positive(*(curve.end_responses for curve in inputs.curves))


def _compute_log_growth_rate(curve: GroupCurve) -> Floats:
    """Return the mean rate of change of the log of `curve`, from its baseline to its end."""
    first, last = np.log(np.maximum(curve.end_responses, MIN_POSITIVE))
    return (last - first) / (curve.end - curve.get_baseline()[0])


def _compute_percent_reduction(treated: Floats, comparator: Floats) -> MeasureResult:
    """Return 100 (1 - `treated` / `comparator`), which needs a positive `comparator`."""
    percent = 100 * (1 - treated / np.maximum(comparator, 1e-9 * abs(comparator).mean()))
    return MeasureResult(percent).require(comparator > 0, "the comparator does not clearly grow")


def compute_endpoint_time(inputs: MeasureInput) -> MeasureResult:
    """Return the time at which one group's curve reaches `inputs.endpoint`."""
    return _find_endpoint_time(inputs.curves[0], inputs.endpoint)


def compute_delay(inputs: MeasureInput) -> MeasureResult:
    """Return how much later than its comparator the treated group reaches `inputs.endpoint`."""
    treated, comparator = (_find_endpoint_time(curve, inputs.endpoint) for curve in inputs.curves)
    is_reached = np.isfinite(comparator.draws)
    delay = np.where(is_reached, treated.draws - np.where(is_reached, comparator.draws, 0), -np.inf)
    result = MeasureResult(delay, treated.undefined_reason or comparator.undefined_reason)
    return result.require(is_reached, "the comparator does not clearly reach the endpoint")


def _find_endpoint_time(curve: GroupCurve, endpoint: float) -> MeasureResult:
    """Return the time at which `curve` first grows or shrinks to `endpoint`."""
    times, responses = curve.extend_for_endpoint(endpoint).compute_path()
    excess = curve.study.get_direction(endpoint, curve.model.groups.start) * (responses - endpoint)
    reason = "a curve is past the endpoint from its start" if np.median(excess[0]) > 0 else ""
    return MeasureResult(_find_first_crossing(times, excess), reason)


def _find_first_crossing(times: Floats, values: Floats) -> Floats:
    """Return the time at which `values` [time, draw] first rise to zero; infinity if never.

    It is interpolated linearly between `times`.
    """
    is_reached = values >= 0
    after, draw = is_reached.argmax(0), np.arange(values.shape[1])
    before = np.maximum(after - 1, 0)
    below, above = values[before, draw], values[after, draw]
    fraction = -below / np.where(after > 0, above - below, np.inf)
    crossing = times[before] + fraction * (times[after] - times[before])
    return np.where(is_reached.any(0), crossing, np.inf)


def compute_nadir_percent(inputs: MeasureInput) -> MeasureResult:
    """Return the percent change of one group's curve, from its baseline to its minimum."""
    _, responses = inputs.curves[0].compute_path()
    percent = 100 * (responses.min(0) / np.maximum(responses[0], MIN_POSITIVE) - 1)
    return MeasureResult(percent).require_positive(responses[0])


def compute_nadir_time(inputs: MeasureInput) -> MeasureResult:
    """Return the time of the minimum of one group's curve, where its rate rises through zero."""
    times, responses = inputs.curves[0].compute_path()
    rates = np.diff(responses, axis=0) / np.diff(times)[:, None]
    return _find_crossing_after_nadir((times[1:] + times[:-1]) / 2, rates, responses)


def compute_recovery_time(inputs: MeasureInput) -> MeasureResult:
    """Return the time after its minimum at which one group's curve is back at its baseline."""
    times, responses = inputs.curves[0].compute_path()
    return _find_crossing_after_nadir(times, responses - responses[0], responses)


def _find_crossing_after_nadir(times: Floats, values: Floats, responses: Floats) -> MeasureResult:
    """Return when `values` [time, draw] first rise to zero, after the minimum of `responses`."""
    is_before_nadir = np.arange(len(times))[:, None] < responses.argmin(0)
    masked = np.where(is_before_nadir, np.minimum(values, -MIN_POSITIVE), values)
    result = MeasureResult(_find_first_crossing(times, masked))
    return result.require(is_before_nadir[0], "it does not clearly fall below its start")


@dataclass(frozen=True)
class Measure:
    compute: Callable[[MeasureInput], MeasureResult]
    groups: Literal["one", "pair", "interaction", "synergy", "trend"]  # which groups it combines
    is_pointwise: bool = False  # whether it is taken at a time, and not over a window
    is_change: bool = False  # whether a pointwise measure is relative to the baseline
    null_value: float | None = 0  # the value that means no effect; a time has none
    is_two_sided: bool = True  # whether it can lie on both sides of `null_value`
    is_factorial: bool = False  # whether it also has main effects and interactions
    has_mean: bool = True
    is_event_time: bool = False  # whether it is a time that may not come within the data
    needs_endpoint: bool = False


MEASURES = {
    "slope": Measure(compute_slope_contrast, "pair", is_factorial=True),
    "level": Measure(compute_level_contrast, "pair", is_pointwise=True, is_factorial=True),
    "level_ratio": Measure(compute_level_ratio, "pair", is_pointwise=True, null_value=1),
    "change": Measure(compute_change, "pair", is_pointwise=True, is_change=True),
    "change_ratio": Measure(
        compute_change_ratio, "pair", is_pointwise=True, is_change=True, null_value=1
    ),
    "change_points": Measure(compute_percent_change, "pair", is_pointwise=True, is_change=True),
    "interaction_ratio": Measure(
        compute_change_ratio, "interaction", is_pointwise=True, is_change=True, null_value=1
    ),
    "tgi_pct": Measure(compute_gain_inhibition, "pair", has_mean=False),
    "inhibition_pct": Measure(compute_rate_inhibition, "pair", has_mean=False),
    "endpoint_time": Measure(
        compute_endpoint_time, "one", null_value=None, is_event_time=True, needs_endpoint=True
    ),
    "delay": Measure(compute_delay, "pair", is_event_time=True, needs_endpoint=True),
    "synergy": Measure(compute_synergy, "synergy"),
    "trend": Measure(compute_slope_contrast, "trend"),
    "change_pct": Measure(compute_percent_change, "one", is_pointwise=True, is_change=True),
    "nadir_pct": Measure(compute_nadir_percent, "one", is_two_sided=False),
    "nadir_time": Measure(compute_nadir_time, "one", null_value=None, is_event_time=True),
    "recovery_time": Measure(compute_recovery_time, "one", null_value=None, is_event_time=True),
}
ENDPOINT_MEASURES = [name for name, measure in MEASURES.items() if measure.needs_endpoint]
