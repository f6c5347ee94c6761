"""Coverage of the intervals of `rats contrast`, under the default model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.options import ContrastOptions
from ratscli.results.contrast_table import build_contrast_table
from ratscli.sampling.sample import SamplingResult
from validation.common import (
    Row,
    TrueCurve,
    build_design,
    format_verdict,
    map_in_processes,
    print_header,
    print_row,
    sample_single_chain,
)
from validation.experiments import Experiment, simulate_toxicity_study, simulate_xenograft_study

SIMULATORS = {"Xenografts": simulate_xenograft_study, "Loss and recovery": simulate_toxicity_study}
POINTWISE_MEASURES = ["level", "level_ratio", "change_pct"]  # also scored jointly, at all visits
COMMON_MEASURES = ["slope", *POINTWISE_MEASURES]
MEASURES = {
    "Xenografts": [*COMMON_MEASURES, "tgi_pct", "inhibition_pct", "endpoint_time", "delay"],
    "Loss and recovery": [*COMMON_MEASURES, "nadir_pct", "nadir_time", "recovery_time"],
}
JOINT_SUFFIX = ", all visits"
GROUP_SIZES = (6, 8, 10)
MIN_COVERAGE_PERCENT = 91  # of the 95% intervals of each measure
MIN_JOINT_COVERAGE_PERCENT = 92  # of studies, whose joint intervals must cover at every visit
DAY_GRID = np.linspace(0, 100, 20_001)  # on which true event times are located


class StudyTask(NamedTuple):
    kind: str  # a key of SIMULATORS
    study_index: int
    seed: int


def _find_endpoint_time(curve: TrueCurve, endpoint: float) -> float:
    """Return the first day of DAY_GRID on which `curve` reaches `endpoint`."""
    return DAY_GRID[np.argmax(curve(DAY_GRID) >= endpoint)]


def _find_nadir_time(curve: TrueCurve, end: float) -> float:
    """Return the day of DAY_GRID, up to `end`, on which `curve` is lowest."""
    return DAY_GRID[np.argmin(curve(DAY_GRID[end >= DAY_GRID]))]


def _find_recovery_time(curve: TrueCurve, end: float) -> float:
    """Return the first day on which `curve` regains its baseline, after its nadir up to `end`."""
    is_after_nadir = _find_nadir_time(curve, end) < DAY_GRID
    return DAY_GRID[np.argmax(is_after_nadir & (curve(DAY_GRID) >= curve(0)))]


def compute_true_value(experiment: Experiment, row: Row) -> float:
    """Return the true value of a `row` of `Fit.contrast`, by the definitions in docs/contrasts.md.

    The row's "name" is the measure, "group" and "versus" label curves of `experiment`, and "start"
    and "time" bound the period. Raise ValueError for a measure that has no formula here.
    """
    start, end = np.nan_to_num(row["start"]), row["time"]
    curves = experiment.curves
    # A measure that uses no "group" or no "versus" has no curve for it.
    group: Any = curves.get(row["group"])
    comparator: Any = curves.get(row["versus"])

    def compute_gain(curve: TrueCurve) -> float:
        return curve(end) - curve(start)

    def compute_growth_rate(curve: TrueCurve) -> float:
        return np.log(curve(end) / curve(start)) / (end - start)

    match row["name"]:
        case "slope":
            return (compute_gain(group) - compute_gain(comparator)) / (end - start)
        case "level":
            return group(end) - comparator(end)
        case "level_ratio":
            return group(end) / comparator(end)
        case "change_pct":
            return 100 * (group(end) / group(0) - 1)
        case "change":
            return compute_gain(group) - compute_gain(comparator)
        case "change_ratio":
            return group(end) / group(start) / (comparator(end) / comparator(start))
        case "change_points":
            relative_gain = compute_gain(group) / group(start)
            return 100 * (relative_gain - compute_gain(comparator) / comparator(start))
        case "tgi_pct":
            return 100 * (1 - compute_gain(group) / compute_gain(comparator))
        case "inhibition_pct":
            return 100 * (1 - compute_growth_rate(group) / compute_growth_rate(comparator))
        case "endpoint_time":
            return _find_endpoint_time(group, experiment.contrast_options["endpoint"])
        case "delay":
            endpoint = experiment.contrast_options["endpoint"]
            return _find_endpoint_time(group, endpoint) - _find_endpoint_time(comparator, endpoint)
        case "synergy":  # the curves are those of the vehicle, A, B and A+B, in that order
            return np.dot([*map(compute_growth_rate, curves.values())], [1, -1, -1, 1])
        case "trend":  # the group labels are the doses
            doses, gains = [*map(float, curves)], [*map(compute_gain, curves.values())]
            return np.polyfit(doses, gains, 1)[0] / (end - start)
        case "nadir_pct":
            return 100 * (group(_find_nadir_time(group, end)) / group(0) - 1)
        case "nadir_time":
            return _find_nadir_time(group, end)
        case "recovery_time":
            return _find_recovery_time(group, end)
        case name:
            raise ValueError(f"No true value is defined for the measure {name!r}.")


def _build_scored_table(
    experiment: Experiment, result: SamplingResult, options: ContrastOptions
) -> pd.DataFrame:
    """Return the defined rows of the contrast table for `options`, with a column "truth"."""
    table = build_contrast_table(result.posterior, result.diagnostics, options)
    table = table[table["median"].notna() | table["p_reached"].notna()]
    return table.assign(
        truth=[compute_true_value(experiment, row) for row in table.to_dict("records")]
    )


def _is_covered(table: pd.DataFrame, experiment: Experiment) -> pd.Series:
    """Return whether the interval in each row of `table` contains its "truth".

    A missing limit of an event time lies beyond the follow-up, which ends at the row's "time". So
    a row without a lower limit covers only if the true event is after the follow-up too.
    """
    event_time = table["truth"]
    if "endpoint" in experiment.contrast_options:
        control_curve = next(iter(experiment.curves.values()))
        control_time = _find_endpoint_time(control_curve, experiment.contrast_options["endpoint"])
        event_time = event_time + np.where(table["name"] == "delay", control_time, 0)
    is_above_lower = np.where(
        table["q2.5"].isna(), event_time > table["time"], table["q2.5"] <= table["truth"]
    )
    return ~(table["truth"] > table["q97.5"]) & is_above_lower


def _score_study(task: StudyTask) -> list[Row]:
    """Simulate and fit one experiment, and return whether each of its intervals covers the truth.

    There is a row for each measure and group, and one for each measure's joint intervals.
    """
    rng = np.random.default_rng([task.seed, [*SIMULATORS].index(task.kind), task.study_index])
    group_size = GROUP_SIZES[task.study_index % 3]
    experiment = SIMULATORS[task.kind](rng, group_size, task.study_index % 2 == 1)
    options = experiment.fit_options
    design = build_design(experiment.frame, options)
    result = sample_single_chain(design, task.study_index, ["level"])

    table = _build_scored_table(
        experiment, result, experiment.contrast_options | {"measure": MEASURES[task.kind]}
    )
    scores = list(zip(table["name"], _is_covered(table, experiment), strict=True))

    visits = _build_scored_table(
        experiment, result, {"measure": POINTWISE_MEASURES, "at": "visits"}
    )
    visits["is_covered"] = visits["truth"].between(visits["joint_low"], visits["joint_high"])
    joint_scores = visits.groupby("name", sort=False)["is_covered"].all().add_suffix(JOINT_SUFFIX)
    return [
        {"kind": task.kind, "name": name, "is_covered": is_covered}
        for name, is_covered in [*scores, *joint_scores.items()]
    ]


def score_studies(study_count: int, seed: int) -> pd.DataFrame:
    """Return `kind`, `name` and `is_covered` for each interval of `study_count` studies a kind."""
    tasks = [StudyTask(kind, index, seed) for kind in SIMULATORS for index in range(study_count)]
    results = map_in_processes(_score_study, tasks, ["marginal"])
    return pd.DataFrame(row for rows in results for row in rows)


def report_measures(study_count: int = 300, seed: int = 2027) -> bool:
    """Print each measure's coverage in `study_count` studies a kind. Return whether all pass."""
    scores = score_studies(study_count, seed)
    scores["coverage_percent"] = 100 * scores["is_covered"]
    table = scores.pivot_table("coverage_percent", "name", "kind", sort=False)
    print_header(["Measure"], list(table.columns))
    verdicts = []
    for name, percents in table.iterrows():
        is_joint = str(name).endswith(JOINT_SUFFIX)
        min_percent = MIN_JOINT_COVERAGE_PERCENT if is_joint else MIN_COVERAGE_PERCENT
        verdicts.append(percents.min() >= min_percent)
        cells = ["" if np.isnan(percent) else f"{percent:.1f}" for percent in percents]
        print_row(name, *cells, format_verdict(verdicts[-1]))
    return all(verdicts)
