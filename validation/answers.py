"""Coverage of the leading estimate of a fit's answer, in designs that can bias it.

The studies do not use the package's simulator. In each design, `study_index` cycles through the
group sizes, and the treatment has no effect where it is even.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratscli.common.options import FitOptions
from ratscli.results.effects import compute_effects
from validation import truths
from validation.common import (
    Rng,
    Row,
    TrueCurves,
    build_design,
    format_verdict,
    map_in_processes,
    print_header,
    print_row,
    sample_single_chain,
)
from validation.truths import TRUTHS, Truth, compute_true_effect

MIN_COVERAGE_PERCENT = 91  # of the 95% intervals, in each design
GROUP_SIZES = (5, 10, 30)
SMALL_STUDY_TRUTHS = [
    "Straight lines",
    "Growth that levels off",
    "Exponential tumours, culled",
    "Loss and recovery",
    "Regrowth after dosing stops",
]


class StudyTask(NamedTuple):
    design_name: str  # a key of DESIGNS
    study_index: int
    seed: int


@dataclass(frozen=True)
class SimulatedStudy:
    """A table of measurements, each group's true curve, and the options to fit it with."""

    frame: pd.DataFrame
    curves: TrueCurves
    options: FitOptions


def _simulate_two_arms(truth: Truth, group_size: int, study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate two arms from `truth`, with a treatment effect only if `study_index` is odd."""
    study = truths.simulate_two_arm_study(truth, group_size, study_index % 2, rng)
    return SimulatedStudy(study.frame, study.curves, {"group": "group"})


def simulate_small_study(group_size: int, study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate two arms of `group_size`. `study_index` selects one of SMALL_STUDY_TRUTHS."""
    truth_name = SMALL_STUDY_TRUTHS[study_index % len(SMALL_STUDY_TRUTHS)]
    return _simulate_two_arms(TRUTHS[truth_name], group_size, study_index, rng)


def simulate_plates(study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate two strains, each on 3, 4 or 10 plates of three wells that hold no other strain."""
    truth = Truth(truths.compute_saturating_curve, cluster_column="plate")
    return _simulate_two_arms(truth, (9, 12, 30)[study_index % 3], study_index, rng)


def simulate_long_intervals(study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate four early visits, then two intervals that each span over a third of the study."""
    curve_functions = (
        truths.compute_saturating_curve,
        truths.compute_recovery_curve,
        truths.compute_piecewise_curve,
    )
    visits = (0, 0.03, 0.07, 0.14, rng.uniform(0.5, 0.65), 1)
    truth = Truth(curve_functions[study_index // 6 % 3], visits=visits)
    return _simulate_two_arms(truth, GROUP_SIZES[study_index % 3], study_index, rng)


def simulate_imbalance(use_randomized: bool, study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate randomized arms until their baseline means differ by over two standard errors.

    `use_randomized` is the value of the fit's `randomized` option.
    """
    while True:
        study = _simulate_two_arms(Truth(), GROUP_SIZES[study_index % 3], study_index, rng)
        baselines = study.frame.groupby("id").first().groupby("group")["response"]
        if np.ptp(baselines.mean()) > 2 * np.hypot(*baselines.sem()):
            return replace(study, options=study.options | {"randomized": use_randomized})


def _build_frame(
    curves: TrueCurves,
    group_size: int,
    days: np.ndarray,
    log_ratios: np.ndarray,
    response_column: str,
) -> pd.DataFrame:
    """Return a long table with `group_size` subjects for each of `curves`.

    `log_ratios`, as [subject, day], is the log of each measurement's ratio to its group's curve.
    """
    groups = np.repeat([*curves], group_size)
    values = np.array([curves[group](days) for group in groups]) * np.exp(log_ratios)
    subject, visit = np.indices(values.shape).reshape(2, -1)
    columns = {"id": subject, "group": groups[subject], "day": days[visit]}
    return pd.DataFrame(columns | {response_column: values.ravel()})


def simulate_run_in(use_randomized: bool, study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate weights that rise until day 0, when treated subjects lose varying amounts in days.

    The loss is zero if `study_index` is even. `use_randomized` is the value of the fit's
    `randomized` option.
    """
    group_size = GROUP_SIZES[study_index % 3]
    log_loss = study_index % 2 * rng.uniform(0.04, 0.18)
    days = np.array([*range(-7 * rng.integers(1, 5), 0, 7), 0, 1, 2, 3, 7, 10, 14, 21, 28])
    time_constant = rng.uniform(1, 4)

    def compute_loss_fraction(day: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.maximum(day, 0) / time_constant)

    def compute_weight(log_loss: float, day: np.ndarray) -> np.ndarray:
        untreated = 45 + np.where(day < 0, 0.22, 0.07) * day
        return untreated * np.exp(-log_loss * compute_loss_fraction(day))

    curves = {"control": partial(compute_weight, 0), "treated": partial(compute_weight, log_loss)}
    effects = rng.normal(0, (0.06, 0.0007, 0.25 * log_loss), (2 * group_size, 3))
    intercept, slope, sensitivity = effects.T[..., None]
    is_treated = (np.arange(2 * group_size) >= group_size)[:, None]
    log_ratios = intercept + slope * days + is_treated * sensitivity * compute_loss_fraction(days)
    log_ratios += rng.normal(0, 0.008, log_ratios.shape)
    frame = _build_frame(curves, group_size, days, log_ratios, "weight")
    return SimulatedStudy(frame, curves, {"group": "group", "randomized": use_randomized})


def simulate_factorial(study_index: int, rng: Rng) -> SimulatedStudy:
    """Simulate tumours under two drugs whose effects on the log volume are exactly additive.

    Drug A has no effect if `study_index` is even.
    """
    group_size = (4, 6, 10)[study_index % 3]
    days = np.array([0, 3, 7, 10, 14, 17, 21])
    growth_rate = rng.uniform(0.1, 0.14)
    drug_effects = rng.uniform(0.02, 0.06, 2) * (study_index % 2, 1)

    def compute_volume(doses: tuple[int, int], day: np.ndarray) -> np.ndarray:
        return 130 * np.exp((growth_rate - drug_effects @ doses) * day)

    labels = ("no", "yes")
    curves = {
        f"{labels[a]}:{labels[b]}": partial(compute_volume, (a, b)) for a, b in np.ndindex(2, 2)
    }
    intercept, slope = rng.normal(0, (0.2, 0.012), (4 * group_size, 2)).T[..., None]
    log_ratios = intercept + slope * days + rng.normal(0, 0.12, (4 * group_size, len(days)))
    frame = _build_frame(curves, group_size, days, log_ratios, "volume")
    frame[["drugA", "drugB"]] = frame.pop("group").str.split(":", expand=True)
    return SimulatedStudy(frame, curves, {"group": ["drugA", "drugB"]})


DESIGNS: dict[str, Callable[[int, Rng], SimulatedStudy]] = {
    "Two subjects an arm": partial(simulate_small_study, 2),
    "Three subjects an arm": partial(simulate_small_study, 3),
    "A run-in, then a sharp response": partial(simulate_run_in, False),
    "A run-in, `--randomized`": partial(simulate_run_in, True),
    "Long intervals between visits": simulate_long_intervals,
    "A factorial with no interaction on the log": simulate_factorial,
    "Strains on plates of their own": simulate_plates,
    "Baseline imbalance": partial(simulate_imbalance, False),
    "Baseline imbalance, `--randomized`": partial(simulate_imbalance, True),
}


def _score_study(task: StudyTask) -> list[Row]:
    """Simulate and fit one study. Return, for each effect, whether its interval has the truth."""
    rng = np.random.default_rng([task.seed, [*DESIGNS].index(task.design_name), task.study_index])
    study = DESIGNS[task.design_name](task.study_index, rng)
    design = build_design(study.frame, study.options)
    result = sample_single_chain(design, task.study_index, ["slope"])
    return [
        {
            "design": task.design_name,
            "study_index": task.study_index,
            "measure": row["name"],
            "is_covered": row["q2.5"] <= compute_true_effect(row, study.curves) <= row["q97.5"],
        }
        for row in compute_effects(result.posterior, result.diagnostics).to_dict("records")
    ]


def score_studies(tasks: Iterable[StudyTask]) -> pd.DataFrame:
    """Return a row for each effect of each study. `is_covered`: its interval contains the truth."""
    results = map_in_processes(_score_study, tasks, ["marginal_line", "marginal"])
    return pd.DataFrame(row for rows in results for row in rows)


def report_answers(study_count: int = 300, seed: int = 2027) -> bool:
    """Print the coverage in `study_count` studies of each design. Return whether all pass."""
    print_header(["Design", "Measures that led"], ["Coverage"])
    verdicts = []
    for name in DESIGNS:
        table = score_studies(StudyTask(name, index, seed) for index in range(study_count))
        is_interaction = table["measure"].str.startswith("interaction_")
        subsets = {name: table[~is_interaction], "... its interaction": table[is_interaction]}
        for label, rows in subsets.items():
            if rows.empty:
                continue
            measures = ", ".join(f"`{measure}`" for measure in rows["measure"].value_counts().index)
            coverage_percent = (100 * rows["is_covered"]).mean()
            verdicts.append(coverage_percent >= MIN_COVERAGE_PERCENT)
            print_row(label, measures, f"{coverage_percent:.1f}", format_verdict(verdicts[-1]))
    return all(verdicts)
