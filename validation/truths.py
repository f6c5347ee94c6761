"""Two-arm studies from processes that differ from the fitted model.

They do not use the package's simulator. Each process is defined on the normalized time u, from 0
to 1, and is then given a random schedule and random units. In the curve functions, `effect` is 0
for the control arm and about 1 for a treated arm.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from validation.common import Rng, TrueCurves

Numeric = float | np.ndarray
CurveFunction = Callable[[np.ndarray, Numeric], np.ndarray]  # of u and the effect

CURED_LOG_CHANGE = -3.0  # a cured tumour's change in log volume from u = 0 to 1
DETECTION_LIMIT = 14.0  # in studies with cures, volumes up to this are recorded as 0
OUTLIER_FACTORS = (0.1, 10, 0.75, 1.3, 1.1)  # an outlier is the response times one of these


def compute_linear_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    return 22 + (5 + 2 * effect) * u


def compute_saturating_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    """Return a weight that approaches an asymptote, which `effect` raises."""
    return 12 + (16 + 4 * effect) * -np.expm1(-3.5 * u)


def compute_tumor_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    """Return the log volume of a tumour whose exponential growth `effect` slows."""
    return np.log(100) + (3.2 - 1.1 * effect) * u


def compute_recovery_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    """Return a weight with a transient loss of 4 * `effect`, which is largest at u = 0.2."""
    return 24 + 2 * u - 4 * effect * (u / 0.2) ** 2 * np.exp(2 - 2 * u / 0.2)


def compute_regrowth_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    """Return the log volume of a tumour that `effect` inhibits early, and that then regrows."""
    return np.log(150) + 2.2 * u - 2.4 * effect * (1 - np.exp(-((u / 0.35) ** 1.5))) * 0.6


def compute_piecewise_curve(u: np.ndarray, effect: Numeric) -> np.ndarray:
    """Return a weight whose slope `effect` lowers before u = 0.6 and raises after it."""
    return 22 + 5 * u - effect * (8 * np.minimum(u, 0.6) - 6 * np.maximum(u - 0.6, 0))


@dataclass(frozen=True)
class Truth:
    """A data-generating process. The defaults give straight lines with normal variation."""

    curve: CurveFunction = compute_linear_curve  # of the typical subject
    is_log_scale: bool = False  # whether `curve` and `sds` describe the log of the response
    sds: tuple[float, float, float] = (1.3, 1.2, 0.45)  # of intercepts, slopes and residuals
    cluster_column: str | None = None  # "cage" or "plate", within an arm; "litter", across arms
    cull_threshold: float = np.inf  # a subject's series ends with its first response above this
    has_unequal_arms: bool = False  # the treated arm is smaller, and has three times the SDs
    curvature_sd: float = 0  # of the subjects' quadratic coefficients
    outlier_probability: float = 0  # the probability that a measurement is an outlier
    rho: float = 0  # the correlation of residuals that are 1/7 apart in u
    has_staggered_entry: bool = False
    has_irregular_times: bool = False
    cure_probability: float = 0  # the probability that a treated subject is cured
    has_skewed_effects: bool = False  # subject effects are exponential instead of normal
    visits: tuple[float, ...] = ()  # values of u; empty for a random schedule


TUMOR_TRUTH = Truth(compute_tumor_curve, is_log_scale=True, sds=(0.25, 0.45, 0.15))
TRUTHS = {
    "Straight lines": Truth(),
    "Diet given by cage": Truth(cluster_column="cage"),
    "Growth that levels off": Truth(compute_saturating_curve),
    "Exponential tumours, culled": replace(TUMOR_TRUTH, cull_threshold=1500),
    "A small arm that varies three times as much": Truth(has_unequal_arms=True),
    "Loss and recovery": Truth(compute_recovery_curve),
    "Regrowth after dosing stops": replace(TUMOR_TRUTH, curve=compute_regrowth_curve),
    "Each subject with its own curvature": Truth(curvature_sd=0.8),
    "2% outliers": Truth(outlier_probability=0.02),
    "Litters, with treatment within them": Truth(cluster_column="litter"),
    "A sudden change of rate": Truth(compute_piecewise_curve),
    "Serial correlation": Truth(sds=(1.3, 1.0, 0.8), rho=0.7),
    "Staggered entry": Truth(compute_saturating_curve, has_staggered_entry=True),
    "Irregular ages": Truth(compute_saturating_curve, has_irregular_times=True),
    "Some complete cures": replace(TUMOR_TRUTH, cure_probability=0.15),
    "Skewed differences between subjects": Truth(has_skewed_effects=True),
}


@dataclass(frozen=True)
class TwoArmStudy:
    """A simulated study, with the true curves of its "control" and "treated" arms."""

    frame: pd.DataFrame  # columns id, group, time, response, and any cluster column
    detection_limit: float | None
    curves: TrueCurves

    def compute_difference(self, time: float) -> float:
        """Return the true typical response of the treated arm minus the control's, at `time`."""
        return float(self.curves["treated"](time) - self.curves["control"](time))


def compute_true_effect(row: Mapping[str, Any], curves: TrueCurves) -> float:
    """Return the true value of a `row` of `Fit.effects`, given each group's true curve.

    An interaction uses all four `curves`. A measure that has no case below is a ratio of fold
    changes between the row's "start" and "time".
    """
    weights = {row["group"]: 1, row["versus"]: -1}
    if row["name"].startswith("interaction_"):
        weights = {label: 1 if label in weights else -1 for label in curves}
    first = np.array([curves[label](np.array(row["start"])) for label in weights])
    last = np.array([curves[label](np.array(row["time"])) for label in weights])
    signs = np.array([*weights.values()])
    match row["name"]:
        case "change":
            return float(signs @ (last - first))
        case "change_points":
            return float(signs @ (100 * last / first))
        case "interaction_slope":
            return float(signs @ (last - first) / (row["time"] - row["start"]))
        case _:
            return float(np.exp(signs @ np.log(last / first)))


def _draw_schedule(truth: Truth, subject_count: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Return the subject index and the normalized time u of each measurement, by subject."""
    visits = np.linspace(0, 1, rng.integers(5, 11)) ** rng.choice([1, 1, 1.5])
    if truth.visits:
        visits = np.array(truth.visits)
    subject = np.repeat(np.arange(subject_count), len(visits))
    u = np.tile(visits, subject_count)
    if truth.has_irregular_times:
        u = np.sort(rng.uniform(0, 1, (subject_count, len(visits))), axis=1).ravel()
    entry_times = rng.choice([0, 0.2, 0.4], subject_count)
    if not truth.has_staggered_entry:
        return subject, u
    has_entered = u >= entry_times[subject]
    return subject[has_entered], u[has_entered]


def _assign_clusters(cluster_column: str, is_treated: np.ndarray, group_size: int) -> np.ndarray:
    """Return each subject's cluster index, with about three subjects of an arm in a cluster.

    Litters hold subjects of both arms. Any other `cluster_column` is nested in the arms.
    """
    index_in_arm = np.arange(len(is_treated)) % group_size
    clusters = index_in_arm * max(2, group_size // 3) // group_size
    if cluster_column == "litter":
        return clusters
    return np.where(is_treated, clusters + clusters.max() + 1, clusters)


def _draw_residuals(rho: float, subject: np.ndarray, u: np.ndarray, rng: Rng) -> np.ndarray:
    """Return unit-variance AR(1) residuals, with correlation `rho` at a lag of 1/7 in `u`."""
    residuals = rng.standard_normal(len(u))
    if rho:
        for row in np.flatnonzero(np.diff(subject) == 0) + 1:
            correlation = rho ** (7 * (u[row] - u[row - 1]))
            innovation = np.sqrt(1 - correlation**2) * residuals[row]
            residuals[row] = correlation * residuals[row - 1] + innovation
    return residuals


def _draw_deviations(
    truth: Truth,
    is_treated: np.ndarray,
    clusters: np.ndarray | None,
    subject: np.ndarray,
    u: np.ndarray,
    rng: Rng,
) -> np.ndarray:
    """Return each measurement's deviation from its arm's curve.

    That is the sum of cluster effects, subject effects and a residual. `is_treated` and `clusters`
    have an element for each subject, and `subject` and `u` one for each measurement.
    """
    subject_count = len(is_treated)
    intercept_sd, slope_sd, sigma = np.array(truth.sds) * np.exp(rng.uniform(-0.4, 0.4, 3))
    effects = rng.standard_normal((subject_count, 2))  # standardized intercepts and slopes
    if truth.has_skewed_effects:
        effects = rng.exponential(size=effects.shape) - 1
    effects[:, 1] = (effects[:, 1] + 0.3 * effects[:, 0]) / np.hypot(1, 0.3)
    if clusters is not None:
        effects += rng.normal(0, (0.6, 1), (clusters.max() + 1, 2))[clusters]
    curvatures = rng.normal(0, truth.curvature_sd, subject_count)

    deviations = intercept_sd * effects[subject, 0] + slope_sd * effects[subject, 1] * u
    deviations += curvatures[subject] * (6 * u * (1 - u) - 1)
    deviations += sigma * _draw_residuals(truth.rho, subject, u, rng)
    if truth.has_unequal_arms:
        deviations[is_treated[subject]] *= 3
    return deviations


def _compute_cured_curve(truth: Truth, u: np.ndarray) -> np.ndarray:
    """Return the log volume of a cured tumour, which falls linearly in `u` from the baseline."""
    return truth.curve(np.zeros_like(u), 0) + CURED_LOG_CHANGE * u


def _find_rows_before_culling(y: np.ndarray, subject: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of each subject's rows up to and including its first `y` above `threshold`."""
    is_above = y > threshold
    return pd.Series(is_above).groupby(subject).cumsum().to_numpy() == is_above


def simulate_two_arm_study(truth: Truth, group_size: int, effect: float, rng: Rng) -> TwoArmStudy:
    """Simulate a study of 2 * `group_size` subjects from `truth`.

    The treatment effect is `effect` times a random factor from 0.5 to 1.2. The arms are equal in
    size, unless `truth.has_unequal_arms` puts 30% of the subjects (at least 3) in the treated one.
    """
    subject_count = 2 * group_size
    treated_count = max(3, round(0.6 * group_size)) if truth.has_unequal_arms else group_size
    is_treated = np.arange(subject_count) >= subject_count - treated_count
    effect = effect * rng.uniform(0.5, 1.2)
    subject, u = _draw_schedule(truth, subject_count, rng)
    columns = {"id": subject, "group": np.where(is_treated, "treated", "control")[subject]}
    clusters = None
    if truth.cluster_column:
        clusters = _assign_clusters(truth.cluster_column, is_treated, group_size)
        columns[truth.cluster_column] = clusters[subject]

    arm_curve = truth.curve(u, effect * is_treated[subject])
    y = arm_curve + _draw_deviations(truth, is_treated, clusters, subject, u, rng)
    # By arm. Without an effect, the control arm has cures too.
    cure_probabilities = np.array([0 if effect else truth.cure_probability, truth.cure_probability])
    is_cured = rng.random(subject_count) < cure_probabilities[is_treated.astype(int)]
    y = np.where(is_cured[subject], y + (_compute_cured_curve(truth, u) - arm_curve), y)
    if truth.is_log_scale:
        y = np.exp(y)
    outlier_factors = rng.choice(OUTLIER_FACTORS, len(y))
    y = np.where(rng.random(len(y)) < truth.outlier_probability, y * outlier_factors, y)
    is_observed = _find_rows_before_culling(y, subject, truth.cull_threshold)

    start_time, duration = rng.choice([0, 0, 21]), rng.choice([4, 28, 56, 672])
    response_unit = rng.choice([1, 1, 0.001, 1000])

    def compute_typical_response(arm_index: int, time: float) -> float:
        u = np.array((time - start_time) / duration)
        level = truth.curve(u, effect * arm_index)
        # With cures, the typical tumour is the geometric mean of the cured and the uncured.
        level += cure_probabilities[arm_index] * (_compute_cured_curve(truth, u) - level)
        return float(response_unit * (np.exp(level) if truth.is_log_scale else level))

    curves = {
        "control": partial(compute_typical_response, 0),
        "treated": partial(compute_typical_response, 1),
    }
    limit = DETECTION_LIMIT if truth.cure_probability else 0
    columns["time"] = start_time + duration * u
    columns["response"] = response_unit * np.where(y <= limit, 0, y)
    frame = pd.DataFrame(columns)[is_observed]
    return TwoArmStudy(frame, response_unit * limit if truth.cure_probability else None, curves)
