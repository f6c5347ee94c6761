"""The sensitivity of each estimate to the prior, by power-scaling (Kallioinen et al. 2024)."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.model.quantities.quantity import Quantity
from ratscli.sampling.convergence import TAIL_PROBABILITIES
from ratscli.sampling.posterior import Posterior

SENSITIVITY_THRESHOLD = 0.05  # as the method's authors recommend
_POWERS = (0.99, 1.01)  # to which the prior is raised


def compute_prior_sensitivity(posterior: Posterior, quantities: Sequence[Quantity]) -> pd.DataFrame:
    """Return the sensitivity of each of `quantities`, and whether it depends on the prior."""
    model, weights = posterior.model, _compute_power_scaling_weights(posterior)
    # A power leaves a flat prior flat, so those are judged by how little the data narrow them.
    uninformed = {
        name
        for term in model.terms
        for name in term.find_uninformed_quantities(model.prior_context, posterior.draws)
    }
    rows = []
    for quantity in quantities:
        sensitivity = _compute_sensitivity(posterior, quantity, weights)
        is_flagged = quantity.rests_on_prior or quantity.name in uninformed
        rows.append(
            {
                "name": quantity.name,
                "group": quantity.group,
                "versus": quantity.versus,
                "sensitivity": sensitivity,
                "leans_on_prior": sensitivity >= SENSITIVITY_THRESHOLD or is_flagged,
            }
        )
    return pd.DataFrame(rows)


def _compute_power_scaling_weights(posterior: Posterior) -> list[Floats]:
    """Return importance weights [chain, draw] for the prior raised to each of _POWERS."""
    from arviz_stats.base import array_stats  # slow to import

    model = posterior.model
    log_priors = [
        log_prior
        for term in model.terms
        for log_prior in term.compute_log_priors(model.prior_context, posterior.draws)
    ]
    total = posterior.split_by_chain(np.vstack(log_priors).sum(0))
    # A flat prior, or a very short run, leaves no tail to smooth, and its weights need none.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [
            np.exp(
                array_stats.power_scale_lw(total, power, axis=(0, 1), prob=TAIL_PROBABILITIES)[0]
            )
            for power in _POWERS
        ]


def _compute_sensitivity(posterior: Posterior, quantity: Quantity, weights: list[Floats]) -> float:
    """Return how far the two sets of `weights` move the distribution of `quantity`."""
    from arviz_stats.base import array_stats

    draws = quantity.draws
    if quantity.is_heavy_tailed:  # a few extreme draws would dominate the distance
        draws = np.log(draws) if draws.min() > 0 else np.arcsinh(draws)
    draws = posterior.split_by_chain((draws - draws.mean()) / (draws.std() or 1))
    if not draws.any():
        return 0.0
    lower_weights, upper_weights = weights
    return float(array_stats.power_scale_sense(draws, lower_weights, upper_weights, *_POWERS))
