"""Simulated studies that several benchmarks share. Each is seeded by its size."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

Schedule = Sequence[float] | np.ndarray | None  # the days of all subjects; None for irregular days

SIZE_FACTORS = (1, 10, 100)  # of a study's size, in the benchmarks of scaling
WEEKLY_DAYS = (8, 15, 22, 29, 36)
FREQUENT_DAYS = np.arange(8, 38, 2)


def simulate_rats(
    subject_count: int,
    days: Schedule = WEEKLY_DAYS,
    group_count: int = 1,
    observed_fraction: float = 1,
) -> pd.DataFrame:
    """Return the columns `rat`, `day` and `weight` of straight lines like the bundled rats'.

    If `days` is None, each rat has 2 to 8 visits on random days. A `group_count` above 1 adds the
    column `diet`, which has no effect. Each row is present with probability `observed_fraction`.
    """
    rng = np.random.default_rng([subject_count, group_count])
    if days is None:
        rat = np.repeat(np.arange(subject_count), rng.integers(2, 9, subject_count))
        day = rng.uniform(8, 36, len(rat)).round(3)
    else:
        rat = np.repeat(np.arange(subject_count), len(days))
        day = np.tile(days, subject_count)
    lines = rng.multivariate_normal((243, 6.2), [[213, 4.7], [4.7, 0.26]], subject_count)
    intercept, slope = lines[rat].T
    weight = (intercept + slope * (day - 22) + rng.normal(0, 6, len(rat))).round(1)
    frame = pd.DataFrame({"rat": rat + 1, "day": day, "weight": weight})
    if group_count > 1:
        frame["diet"] = rat % group_count
    return frame[rng.random(len(frame)) < observed_fraction].drop_duplicates(["rat", "day"])


def simulate_slowing_growth(
    subject_count: int,
    days: Schedule = FREQUENT_DAYS,
    group_count: int = 2,
    observed_fraction: float = 1,
) -> pd.DataFrame:
    """Return `simulate_rats` of the same arguments, with a concave quadratic trend added."""
    frame = simulate_rats(subject_count, days, group_count, observed_fraction)
    return frame.assign(weight=(frame["weight"] - 0.05 * (frame["day"] - 22) ** 2).round(1))


def simulate_caged_rats(subject_count: int, observed_fraction: float = 1) -> pd.DataFrame:
    """Return rats in cages of four on two diets, with a random intercept and slope for each cage.

    Each row is present with probability `observed_fraction`.
    """
    frame = simulate_rats(subject_count, observed_fraction=observed_fraction)
    cage = (frame["rat"] - 1) // 4
    rng = np.random.default_rng(subject_count)
    intercept, slope = rng.normal(0, (8, 0.3), (subject_count, 2))[cage].T
    weight = (frame["weight"] + intercept + slope * (frame["day"] - 22)).round(1)
    return frame.assign(cage=cage, diet=cage % 2, weight=weight)


def simulate_plate(well_count: int = 96, visit_count: int = 97) -> pd.DataFrame:
    """Return the logistic optical densities of eight strains, at `visit_count` times in 24 h."""
    rng = np.random.default_rng(well_count)
    hours = np.linspace(0, 24, visit_count)
    strain = np.arange(well_count) % 8
    strain_parameters = rng.normal((0, np.log(0.5), 10), (0.15, 0.15, 1.5), (8, 3))
    well_parameters = rng.normal(strain_parameters[strain], (0.05, 0.05, 0.4))
    log_asymptote, log_rate, inflection = well_parameters.T[..., None]
    density = np.exp(log_asymptote) / (1 + np.exp(-np.exp(log_rate) * (hours - inflection)))
    columns = {
        "well": np.arange(well_count).repeat(visit_count),
        "strain": strain.repeat(visit_count),
        "hour": np.tile(hours, well_count),
        "od": rng.normal(density, 0.015).round(4).ravel(),
    }
    return pd.DataFrame(columns)


def write_study(frame: pd.DataFrame, directory: Path) -> Path:
    """Write `frame` to a new CSV file in `directory`, and return its path."""
    path = directory / f"study-{time.monotonic_ns()}.csv"
    frame.to_csv(path, index=False)
    return path


def simulate_tumors(group_count: int, group_size: int, cured_count: int = 0) -> pd.DataFrame:
    """Return the columns `mouse`, `arm`, `day` and `volume` of tumors measured twice a week.

    The tumors of the last `cured_count` mice shrink, and a volume below 10 is recorded as 0.
    """
    rng = np.random.default_rng([group_count, group_size, cured_count])
    subject_count, days = group_count * group_size, np.array([0, 3, 7, 10, 14, 17, 21, 24])
    arm = np.arange(subject_count) // group_size
    rate = rng.normal(np.linspace(0.11, 0.04, group_count)[arm], 0.015)
    rate[subject_count - cured_count :] = rng.normal(-0.2, 0.03, cured_count)
    log_volume = rng.normal(5, 0.15, (subject_count, 1)) + np.outer(rate, days)
    volume = np.exp(rng.normal(log_volume, 0.08)).round(1)
    mouse = np.arange(subject_count).repeat(len(days))
    frame = pd.DataFrame({"mouse": mouse, "arm": arm[mouse], "day": np.tile(days, subject_count)})
    return frame.assign(volume=np.where(volume < 10, 0, volume).ravel())
