"""Expand the options of `rats contrast` into rows, and compute the draws of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ratscli.common.errors import InputError
from ratscli.common.options import PAIRS, ContrastOptions
from ratscli.data.column_patterns import to_distinct_list
from ratscli.data.study import Study
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.quantities.group_curve import GroupCurve
from ratscli.model.terms.groups import Window
from ratscli.posterior.measures.definitions import (
    ENDPOINT_MEASURES,
    MEASURES,
    Measure,
    MeasureInput,
    MeasureResult,
)
from ratscli.posterior.measures.group_weights import GroupWeights, list_group_weights

# The words that --at takes in place of times. Figures use the second.
VISITS, CURVE = "visits", "curve"
# How many evenly spaced times each stands for; VISITS only in a study without a schedule.
GRID_SIZES = {VISITS: 5, CURVE: 41}
MAX_ROWS = 20_000


@dataclass(frozen=True)
class MeasureRow:
    measure_name: str
    groups: GroupWeights
    start: float | None  # of its window; None for a level at one time
    time: float  # at which it is evaluated, or at which its window ends
    result: MeasureResult
    is_extrapolated: bool
    rests_on_prior: bool

    @property
    def measure(self) -> Measure:
        return MEASURES[self.measure_name]

    @property
    def name(self) -> str:
        """The measure's name, with a prefix for a main effect or an interaction of it."""
        comparison = self.groups.comparison
        prefix = comparison.kind if comparison and self.measure.is_factorial else ""
        return prefix + self.measure_name


def resolve_measure_names(
    options: ContrastOptions, has_groups: bool, defaults: Sequence[str] = ()
) -> list[str]:
    """Return the measures in `options`, or else `defaults`, plus those that other options imply."""
    implied = [*defaults] or (["slope", "level"] if has_groups else ["change_pct"])
    if "endpoint" in options:
        implied += ENDPOINT_MEASURES if has_groups else ENDPOINT_MEASURES[:1]
    names = to_distinct_list(options.get("measure")) or implied
    if "synergy" in options:
        names.append("synergy")
    if options.get("trend"):
        names.append("trend")
    for name in names:
        if name not in MEASURES:
            raise InputError(
                f"Unknown --measure {name!r}. The measures are: {', '.join(MEASURES)}."
            )
        if MEASURES[name].needs_endpoint and "endpoint" not in options:
            raise InputError(f"--measure {name} needs --endpoint, the size to be reached.")
    return [*dict.fromkeys(names)]


def evaluate_measures(
    study: Study, model: Model, draws: Draws, options: ContrastOptions, is_planned: bool = False
) -> Iterator[MeasureRow]:
    """Yield a row for each measure, set of groups and time that `options` ask for.

    If `is_planned`, the groups are those of a future study, so no row counts as an extrapolation.
    """
    groups = model.groups
    has_interaction = model.scales.log and groups.get_interactions(study)
    defaults = ["interaction_ratio", "slope", "level"] if has_interaction else []
    names = resolve_measure_names(options, groups.count > 1, defaults)
    _check_options(model, options, names)

    @cache
    def get_curve(group: int, window: Window) -> GroupCurve:
        return GroupCurve(
            study,
            model,
            draws,
            group,
            *window,
            use_fixed_baseline=options.get("from_", -np.inf) < model.scales.first_time,
            has_user_end="to" in options,
            estimand=options.get("estimand", "typical"),
            is_planned=is_planned,
        )

    requests = []
    for name in names:
        for weights in list_group_weights(MEASURES[name], study, groups, options):
            window, default_time = _resolve_window(model, [*weights.weights], options)
            curves = [get_curve(group, window) for group in weights.weights]
            times = _resolve_times(MEASURES[name], curves[0], options, default_time)
            requests += [(name, weights, curves, time) for time in times]
    if len(requests) > MAX_ROWS:
        raise InputError(f"That is over {MAX_ROWS:,} rows. Ask for fewer pairs, times or measures.")
    if not requests:
        raise InputError("No time of the groups' follow-up lies within --from and --to.")
    for request in requests:
        yield _evaluate_row(*request, options.get("endpoint", np.nan))


def _check_options(model: Model, options: ContrastOptions, names: list[str]) -> None:
    """Raise InputError if the pairs or times in `options` are invalid for the measures `names`."""
    if options.get("pairs", "all") not in PAIRS:
        raise InputError(f"--pairs is control, within or all, not {options['pairs']!r}.")
    at = options.get("at", VISITS)
    if isinstance(at, str) and at not in GRID_SIZES:
        raise InputError(f"--at takes times, or {VISITS}; not {at!r}.")
    times = np.array([] if isinstance(at, str) else at, dtype=float).ravel()
    times = np.append(times, [options.get("from_", 0), options.get("to", 0)])
    if not np.isfinite([*times, options.get("endpoint", 0)]).all() or not np.size(at):
        raise InputError("--at, --from, --to and --endpoint take finite numbers.")
    model.scales.check_times(times)
    if options.get("from_", -np.inf) >= options.get("to", np.inf):
        raise InputError("--from must be before --to.")
    if "at" in options and not any(MEASURES[name].is_pointwise for name in names):
        raise InputError(
            f"{names[0]} is taken over a window. Set it with --from and --to, not --at."
        )


def _resolve_window(
    model: Model, groups: list[int], options: ContrastOptions
) -> tuple[Window, float]:
    """Return the window of `groups` after --from and --to, and the default time of a level."""
    (start, end), level_time = model.groups.get_shared_window(groups)
    start, end = options.get("from_", start), options.get("to", end)
    if model.groups.baseline and start >= model.groups.baseline.time:
        start = max(start, model.scales.first_time)  # no curve is fitted before the first visit
    return (float(start), float(end)), float(end) if "to" in options else level_time


def _resolve_times(
    measure: Measure, curve: GroupCurve, options: ContrastOptions, default_time: float
) -> list[float]:
    """Return the times at which `measure` is evaluated, within the window of `curve`."""
    at, study = options.get("at"), curve.study
    if not measure.is_pointwise:
        return [curve.end]
    if at is None:
        return [default_time]
    if not isinstance(at, str):
        return [*dict.fromkeys(np.ravel(at).astype(float).tolist())]
    if curve.start > curve.end:
        return []
    if at == CURVE or (times := study.planned_times) is None:
        times = np.linspace(curve.start, curve.end, GRID_SIZES[at])
    else:
        tolerance = study.median_interval / 2  # a round of visits may be spread over a few days
        times = times[(curve.start - tolerance < times) & (times <= curve.end)]
    return (times[times > curve.get_baseline()[0]] if measure.is_change else times).tolist()


def _evaluate_row(
    name: str, groups: GroupWeights, curves: list[GroupCurve], time: float, endpoint: float
) -> MeasureRow:
    """Return the measure `name` of `curves` at `time`, or over their window up to `time`."""
    measure, first_curve = MEASURES[name], curves[0]
    if measure.needs_endpoint:
        first_curve = first_curve.extend_for_endpoint(endpoint)
        time = first_curve.end
    has_window = measure.is_change or not measure.is_pointwise
    start = first_curve.get_baseline()[0] if has_window else None
    if start is not None and (time < start if measure.is_pointwise else time <= start):
        result = MeasureResult(np.zeros(0), "its window ends before it starts")
    else:
        weights = np.array([*groups.weights.values()])
        result = measure.compute(MeasureInput(curves, weights, time, endpoint))
    earliest = min(time, first_curve.start) if has_window else time
    is_extrapolated = not (first_curve.is_planned or measure.needs_endpoint) and _is_beyond_data(
        curves, earliest, time
    )
    if is_extrapolated and measure.null_value is None:
        result = MeasureResult(result.draws, "the window reaches beyond its data")
    rests_on_prior = any(curve.is_only_bounded for curve in curves)
    return MeasureRow(name, groups, start, time, result, is_extrapolated, rests_on_prior)


def _is_beyond_data(curves: list[GroupCurve], start: float, end: float) -> bool:
    """Return whether `start` or `end` lies outside the measurements of any of `curves`.

    A time within half of the median interval between visits is still inside.
    """
    study, baseline = curves[0].study, curves[0].model.groups.baseline
    first, last = (times[[curve.group for curve in curves]] for times in study.group_time_ranges)
    earliest, tolerance = baseline.time if baseline else first.max(), study.median_interval / 2
    return bool(start < earliest - tolerance or end > last.min() + tolerance)
