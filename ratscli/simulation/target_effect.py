"""Build a population in which a measure has the value that a study is planned to detect."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ratscli.common.arrays import Bools, Floats
from ratscli.common.errors import InputError
from ratscli.common.options import ContrastOptions
from ratscli.data.study import Factor
from ratscli.model.draws import take_draws
from ratscli.model.terms.groups import Groups, Window
from ratscli.posterior.measures.evaluation import MeasureRow, evaluate_measures
from ratscli.simulation.population import Population

PLANNED_GROUPS = ("control", "treated")
ALL_GROUP_MEASURES = ("synergy", "interaction_ratio", "trend")  # which keep the pilot's groups
_LOSS_MEASURES = ("nadir_pct", "nadir_time", "recovery_time")  # which need a curve that dips
BISECTION_STEPS = 64
MAX_ARCSINH_SHIFT = 30  # the largest shift of the coefficients that is tried, as its arcsinh
MIN_SOLVED_SHARE = 0.5  # of the pilot's draws, in which the effect must be attainable


def impose_effect(
    pilot: Population, effect: float, times: Sequence[float] | None, options: ContrastOptions
) -> tuple[Population, str | None]:
    """Return `pilot`, changed so that the measure in `options` equals `effect`, and its group.

    The treated curve departs from the control's at the start. The size of that departure is found
    in each draw, by bisection on the measure itself. Draws with no solution are dropped.
    """
    name = str(options["measure"])
    if not math.isfinite(effect):
        raise InputError("--effect must be a finite number.")
    if not pilot.model.curve.is_linear:
        raise InputError(
            f"--effect changes a slope, and a {pilot.model.curve.shape} curve has no slope "
            "parameter. Leave out --effect to use the pilot's own."
        )
    if name == "nadir_time":
        raise InputError(
            "--effect scales the depth of a loss, so it cannot set nadir_time. Leave out "
            "--effect to use the pilot's own."
        )
    window = get_planned_window(pilot, times, name in ALL_GROUP_MEASURES)
    build_base = _build_all_group_base if name in ALL_GROUP_MEASURES else _build_two_group_base
    base, label, direction = build_base(pilot, window, options)

    def shift_population(arcsinh_shift: Floats) -> Population:
        beta = base.draws["beta"] + np.sinh(arcsinh_shift)[:, None, None] * direction
        return replace(base, draws=base.draws | {"beta": beta})

    def compute_excess(arcsinh_shift: Floats) -> Floats:
        with np.errstate(all="ignore"):
            row = evaluate_target_row(shift_population(arcsinh_shift), options, label)
            return row.result.draws - effect

    min_shift = 0 if name in _LOSS_MEASURES else -MAX_ARCSINH_SHIFT
    solution = _solve_by_bisection(compute_excess, min_shift, len(base.draws["beta"]))
    is_solved, population = _is_root(compute_excess, solution, effect), shift_population(solution)
    reason = evaluate_target_row(population, options, label).result.undefined_reason
    if is_solved.mean() < MIN_SOLVED_SHARE or reason:
        reason = (
            reason or "a curve with that value would go below zero, or reach it after the study"
        )
        raise InputError(f"A {name} of {effect:g} cannot be planned for, because {reason}.")
    return replace(population, draws=take_draws(population.draws, is_solved)), label


def get_planned_window(
    population: Population, times: Sequence[float] | None, use_all_groups: bool
) -> Window:
    """Return the window of a planned study with visits at `times`.

    Without `times`, it is the follow-up of the control or, with `use_all_groups`, of every group.
    """
    groups = population.model.groups
    if times is not None and len(set(times)) > 1:
        if groups.start is not None and min(times) < groups.start < max(times):
            return groups.start, max(times)
        return min(times), max(times)
    copied_groups = [*range(groups.count)] if use_all_groups else [groups.control]
    return groups.get_shared_window(copied_groups)[0]


def evaluate_target_row(
    population: Population, options: ContrastOptions, label: str | None
) -> MeasureRow:
    """Return the last row of the measure in `options` for the group with this `label`."""
    rows = _evaluate_rows(population, options)
    return [row for row in rows if row.groups.group == label and row.name == row.measure_name][-1]


def _evaluate_rows(population: Population, options: ContrastOptions) -> Iterator[MeasureRow]:
    study = replace(population.template, groups=population.groups, factors=population.factors)
    return evaluate_measures(study, population.model, population.draws, options, is_planned=True)


def _build_two_group_base(
    pilot: Population, window: Window, options: ContrastOptions
) -> tuple[Population, str | None, Floats]:
    """Return two copies of the `pilot`'s control, the treated one's label, and its direction.

    The direction is the change of coefficients that one unit of effect causes, as [..., group,
    coefficient]. If the pilot's SDs differ by group, the treated group gets the largest of those.
    """
    model, control = pilot.model, pilot.model.groups.control
    draws = pilot.draws | {"beta": pilot.draws["beta"][:, [control, control]]}
    if model.subjects.by_group:
        draws["spread"] = draws["spread"][
            :, _get_control_and_noisiest(model.groups, draws["spread"])
        ]
    if model.residuals.by_group:
        pair = _get_control_and_noisiest(model.groups, draws["sigma"])
        draws |= {name: draws[name][:, pair] for name in ("sigma", "Omega") if name in draws}
    groups = Groups((window, window), baseline=model.groups.baseline, start=model.groups.start)
    factor = Factor("group", PLANNED_GROUPS, np.arange(2))
    base = Population(
        replace(model, groups=groups), draws, pilot.template, PLANNED_GROUPS, (factor,)
    )
    get_shape = _get_deepest_loss if options["measure"] in _LOSS_MEASURES else _get_slope_direction
    shape = get_shape(pilot, window[0])
    return base, PLANNED_GROUPS[1], np.stack([np.zeros_like(shape), shape], axis=-2)


def _get_control_and_noisiest(groups: Groups, sd: Floats) -> list[int]:
    """Return the control, and the treated group whose `sd` [draw, group] is largest on average."""
    return [groups.control, max(groups.treated, key=lambda group: sd[:, group].mean())]


def _build_all_group_base(
    pilot: Population, window: Window, options: ContrastOptions
) -> tuple[Population, str | None, Floats]:
    """Return the `pilot` over `window`, the label of the measure's row, and a direction of change.

    The direction is [group, coefficient]. A trend tilts every group by its dose, and any other
    measure tilts only the combination.
    """
    groups = pilot.model.groups
    planned = replace(groups, follow_up=(window,) * groups.count, level_time=None)
    base = replace(pilot, model=replace(pilot.model, groups=planned))
    row_groups, tilt = next(_evaluate_rows(base, options)).groups, np.zeros(groups.count)
    for group, weight in row_groups.weights.items():
        is_combination = pilot.groups[group] == row_groups.group
        tilt[group] = weight if options["measure"] == "trend" else is_combination
    direction = (tilt - tilt[groups.control])[:, None] * _get_slope_direction(pilot, window[0])
    return base, row_groups.group, direction


def _get_slope_direction(population: Population, start: float) -> Floats:
    """Return the coefficients of a line that is zero at `start`, or of the curve's hinge there."""
    scales, beta = population.model.scales, np.zeros(population.draws["beta"].shape[-1])
    if start == population.model.curve.corner:
        beta[2] = (scales.last_time - start) / scales.time_sd
    else:
        beta[:2] = (scales.mean_time - start) / scales.time_sd, 1
    return beta


def _get_deepest_loss(pilot: Population, start: float) -> Floats:
    """Return the coefficients by which the group that loses most departs from the control.

    They are [draw, coefficient], and the departure is zero at `start`. A pilot without treated
    groups or without bends gives a falling line instead.
    """
    model, groups, beta = pilot.model, pilot.model.groups, pilot.draws["beta"]
    if not groups.treated or not model.curve.is_curved:
        return np.broadcast_to(-_get_slope_direction(pilot, start), beta[:, 0].shape)
    nadirs = [
        evaluate_target_row(pilot, {"measure": "nadir_pct"}, pilot.groups[g])
        for g in groups.treated
    ]
    deepest = groups.treated[int(np.argmin([np.median(row.result.draws) for row in nadirs]))]
    loss = beta[:, deepest] - beta[:, groups.control]
    loss[:, 0] -= loss @ model.curve.build_X(model.scales, np.array(start, dtype=float))
    return loss


def _solve_by_bisection(
    function: Callable[[Floats], Floats], lower_bound: float, size: int
) -> Floats:
    """Return a root above `lower_bound` of each of the `size` elements of `function`.

    `function` must be monotone, in the same direction in most elements.
    """
    low, high = np.full(size, float(lower_bound)), np.full(size, float(MAX_ARCSINH_SHIFT))
    change = function(np.full(size, 0.1)) - function(np.zeros(size))
    direction = np.sign(np.nanmedian(np.sign(change)) or 1)
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        is_past_root = direction * function(middle) > 0
        low, high = np.where(is_past_root, low, middle), np.where(is_past_root, middle, high)
    return high


def _is_root(function: Callable[[Floats], Floats], solution: Floats, effect: float) -> Bools:
    """Return where `function(solution)` is negligible beside `effect` and its own SD at zero."""
    at_zero = function(np.zeros_like(solution))
    sd = np.nanstd(np.where(np.isfinite(at_zero), at_zero, np.nan))
    return abs(function(solution)) <= 1e-3 * (abs(effect) + np.nan_to_num(sd)) + 1e-9
