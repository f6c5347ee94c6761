"""The Pareto k diagnostic of importance weights, as Vehtari et al. (2024) define it.

The result equals ArviZ's, which takes longer to import than a small study takes to fit.
"""

from math import isqrt

import numpy as np

from ratscli.common.arrays import Floats

MAX_PARETO_K = 0.7  # above it, importance weights are too heavy-tailed to be reliable
MIN_TAIL_LENGTH = 5
PRIOR_SHAPE = 0.5  # the estimate is shrunk towards it
PRIOR_WEIGHT = 10  # of PRIOR_SHAPE, as a number of observations


def compute_pareto_k(log_weights: Floats) -> float:
    """Return the shape of a generalized Pareto distribution fitted to the largest weights.

    Return NaN if any of `log_weights` is not finite, or if the largest are too few or tied.
    """
    count = log_weights.size
    tail_length = max(MIN_TAIL_LENGTH, min(count // 5, isqrt(9 * count)))
    if count <= tail_length or not np.isfinite(log_weights).all():
        return np.nan
    largest = np.exp(np.sort(log_weights, axis=None)[-tail_length - 1 :] - log_weights.max())
    shape = _estimate_shape(largest[1:] - largest[0])
    return (tail_length * shape + PRIOR_WEIGHT * PRIOR_SHAPE) / (tail_length + PRIOR_WEIGHT)


def _estimate_shape(exceedances: Floats) -> float:
    """Return the Pareto shape of sorted `exceedances`, by Zhang and Stephens (2009).

    Their parameter theta is -shape / scale. It is averaged over a grid, with its profile
    likelihood as the weight. Return NaN if the smallest quarter of `exceedances` is tied.
    """
    count = len(exceedances)
    lower_quartile = exceedances[(count + 2) // 4 - 1]
    if lower_quartile == exceedances[0]:
        return np.nan
    grid_size = 30 + isqrt(count)
    probabilities = (np.arange(grid_size) + 0.5) / grid_size
    thetas = 1 / exceedances[-1] + (1 - probabilities**-0.5) / (3 * lower_quartile)
    shapes = np.log1p(-np.outer(thetas, exceedances)).mean(axis=1)
    log_likelihoods = count * (np.log(-thetas / shapes) - shapes - 1)
    theta = np.average(thetas, weights=np.exp(log_likelihoods - log_likelihoods.max()))
    return float(np.log1p(-theta * exceedances).mean())
