"""The quantities that describe one group's curve: its levels, rates and sigmoid parameters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.curves.sigmoid_functions import compute_log_fraction, compute_phase
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.model.quantities.quantity import Quantity

DIFFERENCE_STEP = 1e-4  # of a finite difference, in SDs of time
QUADRATURE_NODE_COUNT = 24  # of the Gauss-Legendre rule for a mean level
MIN_GROWTH_PROBABILITY = 0.99  # from which a doubling time is reported
MIN_PLATEAU_FRACTION = 0.8  # of the asymptote; if the data end below it, the prior sets the rest
MAX_LATE_INFLECTION_PROBABILITY = 0.25  # of an inflection after the last visit; likewise


def compute_estimates(curve: GroupCurve) -> list[Quantity]:
    """Return the quantities that the table of estimates gives for `curve`."""
    shape = curve.model.curve
    if isinstance(shape, SigmoidCurve):
        return _label_quantities(curve, _iter_sigmoid_estimates(curve, shape))
    return _label_quantities(curve, _iter_linear_estimates(curve))


def compute_compared_quantities(curve: GroupCurve, time: float) -> list[Quantity]:
    """Return the quantities of `curve` that are compared between groups, with levels at `time`."""
    shape = curve.model.curve
    if isinstance(shape, SigmoidCurve):
        quantities = [*_iter_sigmoid_parameters(curve, shape), compute_level(curve, time)]
    else:
        quantities = [compute_slope(curve), compute_level(curve, time)]
    if shape.is_curved:
        quantities += [compute_rate(curve, time), compute_mean_level(curve)]
    return _label_quantities(curve, quantities)


def _label_quantities(curve: GroupCurve, quantities: Iterable[Quantity]) -> list[Quantity]:
    """Return `quantities` with the label of the group of `curve`, and the flags that it implies."""
    groups = curve.study.groups
    return [
        replace(
            quantity,
            group=groups[curve.group] if groups else None,
            rests_on_prior=quantity.rests_on_prior or curve.is_only_bounded,
            is_skewed=quantity.is_skewed or curve.model.reports_back_transformed,
        )
        for quantity in quantities
    ]


def compute_level(curve: GroupCurve, time: float, name: str = "level") -> Quantity:
    """Return the height of `curve` at `time`."""
    scales, (standardized,) = curve.model.scales, curve(time)
    is_extrapolated = not scales.first_time <= time <= scales.last_time
    # The exponential of a log that is this uncertain has no useful mean.
    is_heavy_tailed = bool(
        scales.geometric_mean and is_extrapolated and scales.to_log(standardized).std() > 1
    )
    return Quantity(
        name,
        scales.to_reported(standardized),
        time=time,
        log_draws=scales.to_log(standardized) if scales.log else None,
        is_heavy_tailed=is_heavy_tailed,
    )


def compute_slope(curve: GroupCurve, name: str = "slope") -> Quantity:
    """Return the mean rate of change of `curve`, from its baseline to the end of its window."""
    scales, (start, baseline), end = curve.model.scales, curve.get_baseline(), curve.end
    draws = (curve.compute_reported(end)[0] - baseline) / (end - start)
    log_draws = None
    if not scales.geometric_mean:
        log_draws = draws if scales.log else None
    elif baseline.min() > 0:  # there is no relative growth from zero
        log_draws = (scales.to_log(curve(end)[0]) - np.log(baseline)) / (end - start)
    return Quantity(name, draws, start=start, time=end, log_draws=log_draws)


def compute_rate(curve: GroupCurve, time: float, name: str = "rate") -> Quantity:
    """Return the derivative of `curve` at `time`; where its slope jumps, the one just after."""
    step = DIFFERENCE_STEP * curve.model.scales.time_sd
    start = time if time == curve.model.curve.corner else time - step
    return Quantity(name, _compute_mean_rate(curve, start, time + step), time=time)


def compute_mean_level(curve: GroupCurve) -> Quantity:
    """Return the height of `curve`, averaged over its window."""
    nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODE_COUNT)
    times = curve.start + (curve.end - curve.start) * (nodes + 1) / 2
    draws = weights / 2 @ curve.compute_reported(*times)
    return Quantity("mean_level", draws, start=curve.start, time=curve.end)


def _compute_curvature(curve: GroupCurve) -> Quantity:
    """Return the coefficient of time squared in a quadratic `curve`."""
    start, end = curve.start, curve.end
    middle = (start + end) / 2
    rate_change = _compute_mean_rate(curve, middle, end) - _compute_mean_rate(curve, start, middle)
    return Quantity("curvature", rate_change / (end - start))


def _compute_mean_rate(curve: GroupCurve, start: float, end: float) -> Floats:
    first, last = curve.compute_reported(start, end)
    return (last - first) / (end - start)


def _iter_linear_estimates(curve: GroupCurve) -> Iterator[Quantity]:
    """Yield the estimates of a `curve` that is linear in its coefficients, in table order."""
    shape = curve.model.curve
    level_times, slope = (
        shape.get_level_times(curve.model.scales),
        compute_slope(curve, "mu_beta[2]"),
    )
    yield compute_level(curve, level_times["mu_beta[1]"], "mu_beta[1]")
    yield slope
    yield compute_level(curve, level_times["alpha0"], "alpha0")
    if shape.is_curved:
        yield compute_rate(curve, curve.start, "rate_first")
        yield compute_rate(curve, curve.end, "rate_last")
        yield compute_mean_level(curve)
    if shape.shape == "quadratic":
        yield _compute_curvature(curve)
    if slope.log_draws is not None:
        yield from _iter_relative_growth(slope.log_draws)


def _iter_relative_growth(log_slope: Floats) -> Iterator[Quantity]:
    """Yield the percent growth per unit of time and, if growth is clear, the doubling time."""
    with np.errstate(over="ignore"):  # a unit of time may be far longer than the study
        percent = 100 * np.expm1(log_slope)
    yield Quantity("growth_pct", percent, log_draws=log_slope, is_skewed=True)
    if np.mean(log_slope > 0) >= MIN_GROWTH_PROBABILITY:
        # A draw that does not grow never doubles, so it must rank above every draw that does.
        positive_slope = np.maximum(log_slope, 1e-6 * np.median(log_slope))
        yield Quantity("doubling_time", np.log(2) / positive_slope, is_heavy_tailed=True)


def _iter_sigmoid_estimates(curve: GroupCurve, sigmoid: SigmoidCurve) -> Iterator[Quantity]:
    scales = curve.model.scales
    yield from _iter_sigmoid_parameters(curve, sigmoid)
    if sigmoid.has_floor:
        yield Quantity("floor", scales.to_response(curve.draws["beta"][:, curve.group, 3]))
    yield compute_level(curve, scales.mean_time, "alpha0")


def _iter_sigmoid_parameters(curve: GroupCurve, sigmoid: SigmoidCurve) -> Iterator[Quantity]:
    """Yield the parameters of `curve`, flagging those that its data end too early to determine."""
    study, model = curve.study, curve.model
    beta = curve.draws["beta"][:, curve.group, :3]
    parameters = sigmoid.derive_parameters(model.scales, beta, curve.start, curve.end)
    last_time = float(study.time[study.group == curve.group].max(initial=study.time.min()))
    last_phase = compute_phase(beta, model.build_matrices(last_time).Z[1])
    undetermined = set()
    if np.mean(parameters["inflection"] > last_time) > MAX_LATE_INFLECTION_PROBABILITY:
        undetermined |= {"inflection", "max_rate", "lag"}
    last_fraction = np.exp(compute_log_fraction(last_phase, sigmoid.is_gompertz))
    if np.median(last_fraction) < MIN_PLATEAU_FRACTION:
        undetermined.add("asymptote")
    for name, draws in parameters.items():
        quantity = Quantity(name, draws, rests_on_prior=name in undetermined)
        yield replace(quantity, start=curve.start, time=curve.end) if name == "auc" else quantity
