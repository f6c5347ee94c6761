"""Format numbers to the digits that their interval and Monte Carlo error make meaningful.

A `row` is the posterior summary of one quantity, with keys such as `estimate`, `mean`, `sd`,
`q2.5`, `median` and `q97.5`. A rounding step is the value of one unit in the last printed digit.
"""

import math
from collections.abc import Mapping
from typing import Any

MAX_ROUNDING_FRACTION = 0.02  # of an interval's width, by which rounding may move a number
MAX_FIXED_LENGTH = 8  # characters, up to which a number is never in scientific notation
MAX_ZERO_DECIMALS = 6  # decimals of a number that rounds to zero; with more it is printed as 0
MIN_DRAWS_FOR_THIRD_DECIMAL = 3000  # effective draws, for a probability within 0.01 of 0 or 1


def format_rounded(value: float, min_step: float) -> str:
    """Return `value` rounded to the smallest power of ten that is at least `min_step`.

    Return '-' if `value` is not finite, and four significant digits unless `min_step` is positive
    and finite. A long number is in scientific notation if that is shorter.
    """
    if not math.isfinite(value):
        return "-"
    if not 0 < min_step < math.inf:
        return f"{value:.4g}"
    step_exponent = math.ceil(math.log10(min_step) - 1e-9)
    value = round(value, -step_exponent) + 0.0  # the addition turns -0.0 into 0.0
    decimal_count = max(0, -step_exponent)
    fixed = f"{value:.{decimal_count}f}"
    if value == 0:
        return fixed if decimal_count <= MAX_ZERO_DECIMALS else "0"
    mantissa_decimal_count = max(0, math.floor(math.log10(abs(value))) - step_exponent)
    mantissa, exponent = f"{value:.{mantissa_decimal_count}e}".split("e")
    scientific = f"{mantissa}e{int(exponent)}"
    return scientific if len(fixed) > max(len(scientific) + 1, MAX_FIXED_LENGTH) else fixed


def is_estimate_median(row: Mapping[str, Any]) -> bool:
    """Return whether the point estimate of `row` is its posterior median rather than its mean."""
    return bool(row["estimate"] != row["mean"])


def get_null_value(name: str) -> float:
    """Return the value of the measure `name` under no effect: 1 for a ratio, and otherwise 0."""
    return 1.0 if name.endswith("_ratio") else 0.0


def _format_bound(bound: float, step: float, null_value: float) -> str:
    """Return an interval's `bound` rounded to `step`.

    It gets up to two more digits if it would print as `null_value`, which would hide whether the
    interval excludes that value.
    """
    candidates = [format_rounded(bound, step / 10**extra_digits) for extra_digits in range(3)]
    for text in candidates:
        if text == "-" or float(text) != null_value:
            return text
    return candidates[0]


def _compute_rounding_step(width: float) -> float:
    """Return the largest power of ten that rounds within MAX_ROUNDING_FRACTION of `width`.

    Return 0 unless `width` is positive and finite.
    """
    if not 0 < width < math.inf:
        return 0
    return 10.0 ** math.floor(math.log10(2 * MAX_ROUNDING_FRACTION * width))


def _compute_interval_steps(row: Mapping[str, Any]) -> tuple[float, float, float]:
    """Return the rounding steps of the lower bound, the estimate and the upper bound of `row`.

    If one side of the interval is at least twice as long as the other, the short side gets a
    finer step, and a positive lower bound keeps two significant digits.
    """
    low, median, high = row["q2.5"], row["median"], row["q97.5"]
    step = _compute_rounding_step(high - low)
    side_widths = median - low, high - median
    if max(side_widths) < 2 * min(side_widths):
        return step, step, step
    low_step, high_step = (
        min(step, _compute_rounding_step(2 * width) or step) for width in side_widths
    )
    two_digit_step = _compute_rounding_step(2.5 * low) or low_step
    return min(low_step, two_digit_step), min(low_step, high_step), high_step


def format_summary_cells(row: Mapping[str, Any], ess: float | None = None) -> tuple[str, str, str]:
    """Return the mean, SD and 95% interval of `row`; or its median marked †, '-' and the interval.

    A mean gets more digits than its interval if its Monte Carlo error is small enough. That error
    is computed from the effective sample size `ess` if given, and is otherwise the row's `mcse`.
    """
    estimate, interval = format_estimate_cells(row)
    if is_estimate_median(row):
        return f"{estimate}†", "-", interval
    mcse = row["sd"] / ess**0.5 if ess else row["mcse"]
    _, estimate_step, _ = _compute_interval_steps(row)
    step = min(mcse, estimate_step)
    return format_rounded(row["mean"], step), format_rounded(row["sd"], step), interval


def format_estimate_cells(row: Mapping[str, Any]) -> tuple[str, str]:
    """Return the point estimate and the 95% interval of `row`, such as ('5.8', '4.2 to 7.5').

    An undefined quantity gives ('-', ''). An event time with no upper bound gives an interval
    such as '21 or more', and the estimate 'not reached' if it has no median either.
    """
    low, median, high = row["q2.5"], row["median"], row["q97.5"]
    if not math.isnan(high):
        low_step, estimate_step, high_step = _compute_interval_steps(row)
        null_value = get_null_value(str(row.get("name")))
        low_text = _format_bound(low, low_step, null_value)
        high_text = _format_bound(high, high_step, null_value)
        return format_rounded(row["estimate"], estimate_step), f"{low_text} to {high_text}"
    is_event_time = not math.isnan(row.get("p_reached", math.nan))
    if not is_event_time:
        return "-", ""
    step = _compute_rounding_step(abs(low if math.isnan(median) else 2 * (median - low)))
    estimate = "not reached" if math.isnan(median) else format_rounded(median, step)
    interval = "" if math.isnan(low) else f"{format_rounded(low, step)} or more"
    return estimate, interval


def format_probability(probability: float, ess: float) -> str:
    """Return a `probability` that was estimated from `ess` effective draws.

    No finite sample can show that it is 0 or 1, so extremes are printed as '<0.01' or '>0.99',
    with a third decimal if `ess` is large.
    """
    is_extreme = min(probability, 1 - probability) < 0.01
    decimal_count = 3 if is_extreme and ess >= MIN_DRAWS_FOR_THIRD_DECIMAL else 2
    resolution = 10.0**-decimal_count
    if probability < resolution:
        return f"<{resolution:.{decimal_count}f}"
    if probability > 1 - resolution:
        return f">{1 - resolution:.{decimal_count}f}"
    return f"{probability:.{decimal_count}f}"


def format_input_number(value: float) -> str:
    """Return a number that the user supplied, such as a time, to ten significant digits."""
    return f"{value:.10g}"


def format_count(number: int, noun: str) -> str:
    """Return text such as '1 subject' or '1,200 subjects', for the singular `noun`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
