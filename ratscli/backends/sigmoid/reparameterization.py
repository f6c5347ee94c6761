"""Coordinates for subjects whose posterior is a curved ridge. See stan/functions/s_curves.stan.

A subject's `parameters` are (log A, log k, m).
"""

from dataclasses import replace

import numpy as np

from ratscli.backends.initial.linearization import LinearizationPoint
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats
from ratscli.model.curves.sigmoid_functions import (
    compute_log_fraction,
    compute_log_fraction_slope,
    compute_phase,
)
from ratscli.model.design import Design

STEP_LENGTH_SDS = 1.5
MIN_RIDGE_ERROR = 0.01  # of the linearization; below it, linear coordinates do as well


def compute_principal_step(covariance: Floats) -> Floats:
    """Return [subject, effect]: a step along the first principal axis of each `covariance`."""
    variances, directions = np.linalg.eigh(covariance)
    return STEP_LENGTH_SDS * np.sqrt(variances[:, -1:]) * directions[:, :, -1]


def compute_linearization_errors(design: Design, point: LinearizationPoint, step: Floats) -> Floats:
    """Return each subject's squared distance from its linearized curve, at `point` +/- `step`.

    It is summed over the subject's rows, in residual variances.
    """
    forward, backward = (
        replace(point, effect=point.effect + sign * step).compute_mean(design) for sign in (1, -1)
    )
    error = ((forward + backward) / 2 - point.compute_mean(design)) * ~design.study.is_censored
    return design.sum_by_subject(error**2) / point.variances.variance


def _compute_ridge_coordinates(
    parameters: Floats, times: Floats, is_gompertz: bool
) -> tuple[Floats, Floats]:
    """Return [subject, coordinate] at `times` [subject, 2], and their Jacobian in `parameters`."""
    phase = compute_phase(parameters[:, None], times).clip(-30, 30)
    phase_jacobian = np.stack([0 * phase, phase, 0 * phase - np.exp(parameters[:, 1:2])], -1)
    log_fraction = compute_log_fraction(phase, is_gompertz)
    jacobian = compute_log_fraction_slope(phase, is_gompertz)[..., None] * phase_jacobian
    gain = np.diff(log_fraction)
    coordinates = np.column_stack(
        [parameters[:, 0] + log_fraction[:, 1], np.log(gain), phase[:, 1]]
    )
    rows = (
        jacobian[:, 1] + (1, 0, 0),
        (jacobian[:, 1] - jacobian[:, 0]) / gain,
        phase_jacobian[:, 1],
    )
    return coordinates, np.stack(rows, axis=1)


def build_ridge_data(
    design: Design, point: LinearizationPoint, parameters: Floats, step: Floats, errors: Floats
) -> StanData:
    """Return the subjects that get ridge coordinates, and the linear approximation of those.

    `step` and `errors` are the results of the two functions above. A subject's two times lie one
    SD either side of the mean of its times, weighted by their information on its asymptote.
    """
    study, time = design.study, design.matrices.Z[:, 1]
    weight = point.compute_effect_jacobian(design)[:, 0] ** 2 * ~study.is_censored
    weight /= (design.sum_by_subject(weight) + 1e-300)[study.subject]
    mean_time = design.sum_by_subject(weight * time)
    time_sd = np.sqrt(design.sum_by_subject(weight * (time - mean_time[study.subject]) ** 2))
    times = mean_time[:, None] + np.outer(time_sd, (-1, 1))
    # A curve that is flat at the earlier time, at zero or at its plateau, has no slope to follow.
    is_rising = (abs(compute_phase(parameters, times[:, 0])) < 5) & (time_sd > 1e-3)
    has_enough_rows = design.sum_by_subject(np.sign(weight)) >= 3
    subjects = np.flatnonzero((errors > MIN_RIDGE_ERROR) & is_rising & has_enough_rows)
    is_gompertz = design.model.curve.shape == "gompertz"
    (center, jacobian), (forward, _), (backward, _) = (
        _compute_ridge_coordinates(
            (parameters + sign * step)[subjects], times[subjects], is_gompertz
        )
        for sign in (0, 1, -1)
    )
    # Where subjects vary little, it is the prior that would then lie on a curved ridge.
    deviation = np.linalg.solve(jacobian, ((forward + backward) / 2 - center)[..., None])
    prior_errors = (deviation * np.linalg.solve(point.variances.Sigma, deviation)).sum((1, 2))
    is_improved = errors[subjects] > prior_errors
    subjects, center, jacobian = subjects[is_improved], center[is_improved], jacobian[is_improved]
    return {
        "B": len(subjects),
        "on_ridge": subjects + 1,
        "ridge_time": times[subjects].T,
        "ridge_intercept": (center - np.einsum("jak,jk->ja", jacobian, parameters[subjects])).T,
        "ridge_slope": jacobian.transpose(1, 2, 0),
    }
