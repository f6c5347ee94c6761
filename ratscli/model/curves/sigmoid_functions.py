"""The fraction of its asymptote that a sigmoid has reached at the phase x = k (t - m).

The fraction is exp(-exp(-x)) for a Gompertz curve, and 1 / (1 + exp(-x)) for a logistic one.
"""

import numpy as np

from ratscli.common.arrays import Floats

MAX_PHASE = 100  # in absolute value; clipping keeps results finite far from the data


def compute_phase(parameters: Floats, time: Floats) -> Floats:
    """Return k (`time` - m), for `parameters` given as [..., (log A, log k, m)]."""
    rate = np.exp(np.minimum(parameters[..., 1], 50))
    return np.clip(rate * (time - parameters[..., 2]), -MAX_PHASE, MAX_PHASE)


def compute_log_fraction(phase: Floats, is_gompertz: bool) -> Floats:
    """Return the log of the fraction of the asymptote that is reached at `phase`."""
    return -np.exp(-phase) if is_gompertz else -np.log1p(np.exp(-phase))


def compute_log_fraction_slope(phase: Floats, is_gompertz: bool) -> Floats:
    """Return the derivative of `compute_log_fraction` with respect to `phase`."""
    return np.exp(-phase) if is_gompertz else 1 / (1 + np.exp(phase))


def integrate_fraction(phase: Floats, is_gompertz: bool) -> Floats:
    """Return the integral of the fraction of the asymptote, from minus infinity to `phase`."""
    if not is_gompertz:
        return np.logaddexp(0, phase)
    from scipy.special import exp1

    return exp1(np.exp(-phase.clip(-30, 30))) + np.maximum(phase - 30, 0)
