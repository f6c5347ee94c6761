"""Draws of a model's parameters, and transformations that several terms apply to them."""

from typing import Any

import numpy as np

from ratscli.common.arrays import Floats

# Standardized parameters by name, each with the draws on its first axis. The docstring of each
# term's module lists the parameters of that term.
Draws = dict[str, Floats]


def take_draws(draws: Draws, index: Any) -> Draws:
    """Return `draws` with `index` applied to the first axis of each parameter."""
    return {name: values[index] for name, values in draws.items()}


def count_draws(draws: Draws) -> int:
    return len(draws["sigma"])  # every model has sigma


def split_covariance(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the SDs and the correlation matrices of `covariance`, given as [..., size, size]."""
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    return sd, covariance / sd[..., None] / sd[..., None, :]


def invert_logit(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-log_odds))
