"""`power`: how many subjects a study needs, from fits of studies simulated from a pilot."""

from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from ratscli.batching.executor import open_worker_pool
from ratscli.common.arguments import parse_options, require_type
from ratscli.common.errors import InputError
from ratscli.common.files import StrPath
from ratscli.common.options import SWITCHES, ContrastOptions, FitOptions
from ratscli.model.terms.groups import Window
from ratscli.posterior.measures.definitions import MEASURES
from ratscli.posterior.measures.evaluation import resolve_measure_names
from ratscli.reporting.wording.measures import describe_measure
from ratscli.results.fit import Fit, require_fit
from ratscli.sampling.retry import DEFAULT_SEED
from ratscli.sampling.sample import check_sampler_options
from ratscli.simulation.plan import Plan, build_plans
from ratscli.simulation.population import Population
from ratscli.simulation.target_effect import ALL_GROUP_MEASURES, get_planned_window, impose_effect
from ratscli.simulation.trials import PowerAnalysis, Target, estimate_power

MAX_FITS = 100_000
MAX_SEARCHED_SIZE = 1000  # subjects, or clusters, in a group
MAX_FIRST_SIZE = 50  # subjects in a group, at which a search starts
# The pilot's options that each simulated study is fitted with.
_INHERITED_OPTIONS = (
    "curve",
    "subject_curve",
    "residuals",
    "sigma_by_size",
    "randomized",
    *SWITCHES,
)


def power(
    pilot: Fit,
    *,
    effect: float | None = None,
    power: float | None = None,
    subjects: Sequence[int] | None = None,
    clusters: Sequence[int] | None = None,
    cluster_size: Sequence[int] | None = None,
    studies: int = 200,
    times: Sequence[float] | None = None,
    dropout: float = 0,
    priors: StrPath | Mapping[str, str] = "auto",
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
    scheduler: str | None = None,
    **contrast: Unpack[ContrastOptions],
) -> pd.DataFrame:
    """Estimate, for each size of study, the chance that a 95% interval excludes no effect.

    Args:
        pilot: The fit from which studies are simulated.
        effect: The true value of the measure. The default is the pilot's clearest effect.
        power: The power to reach, such as 0.8. Without `subjects` or `clusters`, the smallest size
            that reaches it is searched for.
        subjects: The numbers of subjects in each group to try.
        clusters: The numbers of clusters in each group to try, for a pilot with clusters.
        cluster_size: The numbers of a group's subjects in each cluster. The default is the pilot's.
        studies: How many studies are simulated and fitted for each size.
        times: The times of the visits. The default is the pilot's.
        dropout: The probability that a subject leaves before each visit after its first.
        priors: The priors of each fit, as in `fit`.
        seed: The seed of the random numbers.
        jobs: How many fits run at once. The default is the number of available cores.
        scheduler: The address of a Dask scheduler, whose workers then run the fits.
        **contrast: The options of `rats contrast` that select one measure at one time. The default
            measure is "slope".

    Returns:
        A data frame with a row for each size: its power, and the mean width of the interval.

    Raises:
        InputError: The sizes are missing, or the pilot cannot produce the effect.
        ToolchainError: CmdStan could not be installed, compiled or run.
    """
    require_fit(pilot)
    for name, value in {"effect": effect, "power": power, "dropout": dropout}.items():
        require_type(name, value, float | None)
    require_type("studies", studies, int)
    require_type("times", times, Sequence[float] | None)
    check_sampler_options({"seed": seed, "jobs": 1 if jobs is None else jobs})
    options = _select_one_measure(parse_options(contrast, ContrastOptions))
    has_sizes = subjects is not None or clusters is not None
    _check_goal(power, has_sizes)

    population, measure = Population.from_fit(pilot), str(options["measure"])
    window = get_planned_window(population, times, effect is None or measure in ALL_GROUP_MEASURES)
    meaning = _describe_target(pilot, options, window)
    if times is None and (shared := population.shared_times) is not None and window[1] < shared[-1]:
        times = shared[shared <= window[1]].tolist()  # the pilot says nothing of later visits
    if effect is None:
        group, effect = _find_clearest_effect(pilot, options)
    else:
        population, group = impose_effect(population, effect, times, options)
    fit_options = _get_fit_options(pilot, population, window) | {"priors": priors}
    analysis = PowerAnalysis(population, fit_options, Target(options, group), studies, seed)

    rows: list[dict[str, Any]] = []
    with open_worker_pool(jobs, scheduler) as pool:

        def build_plan(size: int) -> Plan:
            """Return the plan with `size` clusters in each group or, without clusters, subjects."""
            subject_count, cluster_count = (
                (None, size) if population.model.clusters else (size, None)
            )
            first_size = np.ravel(cluster_size)[:1].tolist() if cluster_size else None
            return build_plans(
                population, subject_count, cluster_count, first_size, times, dropout
            )[0]

        def evaluate_size(size: int) -> float:
            rows.append(estimate_power(pool, analysis, build_plan(size)))
            return float(rows[-1]["power"])

        if power and not has_sizes:
            _check_fit_count(studies, 1)
            pilot_size = min(len(pilot.study.subjects) // pilot.model.groups.count, MAX_FIRST_SIZE)
            search_size(evaluate_size, pilot_size // max(1, build_plan(2).cluster_size), power)
            rows.sort(key=lambda row: row["subjects"])
        else:
            plans = build_plans(population, subjects, clusters, cluster_size, times, dropout)
            _check_fit_count(studies, len(plans))
            rows += [estimate_power(pool, analysis, plan) for plan in plans]
    table = pd.DataFrame(rows)
    table.insert(table.columns.get_loc("dropout"), "effect", float(effect))
    table = table.assign(measure=measure, meaning=meaning, group=group)
    return table if power is None else table.assign(wanted=power, enough=table["power"] >= power)


def _select_one_measure(options: ContrastOptions) -> ContrastOptions:
    """Return `options` with exactly one measure. Raise InputError if they ask for several rows."""
    names = resolve_measure_names(options, has_groups=True)
    if "measure" not in options:  # the two defaults come first, then any that an option implies
        names = names[-1:] if len(names) > 2 else ["slope"]
    at = options.get("at", 0)
    if len(names) > 1 or "pairs" in options or isinstance(at, str) or np.size(at) > 1:
        raise InputError("A study is planned for one measure, against the control, at one time.")
    return options | {"measure": names[0]}


def _check_goal(power: float | None, has_sizes: bool) -> None:
    """Raise InputError unless there are sizes to try or a valid `power` to reach."""
    if power is not None and not 0.05 < power < 1:
        raise InputError("--power is a chance above 0.05 and below 1, such as 0.8.")
    if power is None and not has_sizes:
        raise InputError(
            "Give the sizes to try: --subjects, or --clusters for a pilot with clusters. "
            "Or give the --power to reach."
        )


def _check_fit_count(study_count: int, plan_count: int) -> None:
    if study_count < 2 or study_count * plan_count > MAX_FITS:
        raise InputError(f"--studies must be 2 or more, and at most {MAX_FITS:,} over all sizes.")


def _describe_target(pilot: Fit, options: ContrastOptions, window: Window) -> str:
    """Return the measure in `options` and its time, in words.

    Raise InputError if that time lies outside the `window` of the planned study.
    """
    name, (first, last) = str(options["measure"]), window
    start, end = options.get("from_", first), options.get("to", last)
    time = float(np.ravel(options.get("at", end))[0])
    if min(time, start, end) < first or max(time, start, end) > last:
        raise InputError(f"The planned study runs from {first:g} to {last:g}. --times sets others.")
    description = describe_measure(name, pilot.study, pilot.model, options)
    if MEASURES[name].is_factorial:
        description = f"difference in {description}"
    period = f"{time:g}" if MEASURES[name].is_pointwise else f"{start:g} to {end:g}"
    return f"{description}, {pilot.study.names.time} {period}"


def _find_clearest_effect(pilot: Fit, options: ContrastOptions) -> tuple[str | None, float]:
    """Return the group of `pilot` whose measure is most clearly an effect, and its median."""
    if not pilot.model.groups.treated:
        raise InputError("A pilot without groups shows no effect. State one with --effect.")
    rows = Target(options, None).select_rows(pilot.contrast(**options)).dropna(subset="median")
    rows = rows[rows["group"] != pilot.study.groups[pilot.model.groups.control]]
    if rows.empty:
        raise InputError(f"The pilot gives no {options['measure']}. `rats contrast` says why.")
    distance = (rows["median"] - (MEASURES[str(options["measure"])].null_value or 0)).abs()
    row = rows.iloc[(distance / (rows["q97.5"] - rows["q2.5"])).fillna(0).argmax()]
    return None if pd.isna(row["group"]) else row["group"], row["median"]


def _get_fit_options(pilot: Fit, population: Population, window: Window) -> FitOptions:
    """Return the options that fit the model of `pilot` to studies of `population` over `window`."""
    inherited = {name: value for name, value in pilot.options.items() if name in _INHERITED_OPTIONS}
    options = cast(FitOptions, inherited)
    options["variant"] = pilot.model.variant
    options["control"] = population.groups[population.model.groups.control]
    if window[0] == pilot.model.groups.start:
        options["start"] = window[0]
    if "knots" in pilot.options:
        options["knots"] = len(pilot.model.curve.knots)
    return options


def search_size(evaluate: Callable[[int], float], first_size: int, target_power: float) -> None:
    """Call `evaluate` on sizes until one has `target_power`, and the size below it does not.

    `evaluate` returns the power of a size. Each guess assumes that the z score grows as the square
    root of the size.
    """
    too_small, large_enough, size = 1, MAX_SEARCHED_SIZE + 1, max(first_size, 2)
    while large_enough - too_small > 1:
        estimate = evaluate(size)
        if estimate >= target_power:
            large_enough = size
        else:
            too_small = size
        z, target_z = (
            1.96 + NormalDist().inv_cdf(np.clip(p, 0.04, 0.995)) for p in (estimate, target_power)
        )
        guess = min(round(size * (target_z / z) ** 2), 8 * size)
        size = int(np.clip(guess, too_small + 1, large_enough - 1))
