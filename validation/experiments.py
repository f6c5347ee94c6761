"""Four-arm xenograft studies and three-dose toxicity studies, with their true curves.

They do not use the package's simulator, and their curves are not in its spline basis.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ratscli.common.options import ContrastOptions, FitOptions
from validation.common import Rng, TrueCurves

CULL_VOLUME = 1500  # mm³; a mouse's series ends with its first volume above this


@dataclass(frozen=True)
class Experiment:
    """A table of measurements, each group's true curve, and the options to analyse it with."""

    frame: pd.DataFrame
    curves: TrueCurves
    fit_options: FitOptions
    contrast_options: ContrastOptions  # the options of `Fit.contrast`


def _build_frame(
    column_names: list[str], groups: list[str], days: np.ndarray, values: np.ndarray
) -> pd.DataFrame:
    """Return a long table of `values` [subject, day], without the missing ones.

    `column_names` names the subject, group, time and response. `groups` has each subject's label.
    """
    subject, visit = np.indices(values.shape).reshape(2, -1)
    ids = np.array([f"M{index + 1:02}" for index in range(len(values))])
    columns = ids[subject], np.array(groups)[subject], days[visit], values.ravel()
    return pd.DataFrame(dict(zip(column_names, columns, strict=True))).dropna()


def _draw_subject_lines(
    sds: tuple[float, float], subject_count: int, days: np.ndarray, rng: Rng
) -> np.ndarray:
    """Return random lines as [subject, day]. Their intercepts and slopes have mean 0 and `sds`."""
    return rng.normal(0, sds, (subject_count, 2)) @ [np.ones(len(days)), days]


def simulate_xenograft_study(rng: Rng, group_size: int, has_synergy: bool) -> Experiment:
    """Simulate tumour volumes under a vehicle, drugs A and B, and their combination.

    Dosing slows or reverses growth, and its effect ends between days 14 and 21. The drugs' effects
    on the log volume are additive unless `has_synergy`. Mice are culled above CULL_VOLUME.
    """
    days = np.array([0, 3, 7, 10, 14, 17, 21, 24, 28, 31, 35])
    growth_rate, effect_end = rng.uniform(0.11, 0.14), rng.uniform(14, 21)
    a, b = rng.uniform(0.25, 0.55, 2)
    synergy = 0.6 if has_synergy else 0
    inhibitions = {"vehicle": 0, "A": a, "B": b, "A+B": a + b + synergy}

    def compute_volume(inhibition: float, day: np.ndarray) -> np.ndarray:
        # A smooth version of min(day, effect_end) that is 0 at day 0.
        overrun = np.logaddexp(0, (day - effect_end) / 3) - np.logaddexp(0, -effect_end / 3)
        treated_days = day - 3 * overrun
        return 130 * np.exp(growth_rate * (day - inhibition * treated_days))

    curves = {arm: partial(compute_volume, inhibition) for arm, inhibition in inhibitions.items()}
    groups = [arm for arm in curves for _ in range(group_size)]
    subject_lines = _draw_subject_lines((0.2, 0.012), len(groups), days, rng)
    log_ratios = subject_lines + rng.normal(0, 0.12, subject_lines.shape)
    volumes = np.array([curves[arm](days) for arm in groups]) * np.exp(log_ratios)
    is_above = volumes > CULL_VOLUME
    is_culled = np.cumsum(is_above, axis=1) > is_above
    volumes = np.where(is_culled, np.nan, volumes.round())
    frame = _build_frame(["mouse", "treatment", "day", "volume"], groups, days, volumes)
    return Experiment(
        frame, curves, {"group": "treatment"}, {"endpoint": 600, "synergy": "A,B,A+B"}
    )


def simulate_toxicity_study(rng: Rng, group_size: int, _has_synergy: bool) -> Experiment:
    """Simulate body weights that fall in proportion to a dose of 0, 50 or 100, and then recover.

    The last argument is ignored. It gives both kinds of experiment the same signature.
    """
    days = np.array([0, 1, 2, 3, 4, 7, 9, 11, 14, 17, 21])
    max_loss = rng.uniform(2.5, 4)
    max_loss_day = rng.uniform(3, 5)
    daily_gain = rng.uniform(0.05, 0.1)

    def compute_weight(dose: float, day: np.ndarray) -> np.ndarray:
        loss_fraction = (day / max_loss_day) ** 2 * np.exp(2 - 2 * day / max_loss_day)
        return 22 + daily_gain * day - max_loss * dose / 100 * loss_fraction

    curves = {str(dose): partial(compute_weight, dose) for dose in (0, 50, 100)}
    groups = [dose for dose in curves for _ in range(group_size)]
    subject_lines = _draw_subject_lines((1.2, 0.03), len(groups), days, rng)
    residuals = rng.normal(0, 0.35, subject_lines.shape)
    weights = np.array([curves[dose](days) for dose in groups]) + subject_lines + residuals
    frame = _build_frame(["mouse", "dose", "day", "weight"], groups, days, weights.round(1))
    return Experiment(frame, curves, {"group": "dose"}, {"trend": True})
