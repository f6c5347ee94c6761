"""The prior on SDs that differ between groups, by factors that shrink towards 1."""

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.distributions import Prior


def center_log_sds(sd: Floats) -> Floats:
    """Return the log of `sd`, given as [group, ...], minus its mean over the groups."""
    log_sd = np.log(sd)
    return log_sd - log_sd.mean(0)


def draw_group_factors(prior: Prior, group_count: int, rng: np.random.Generator) -> Floats:
    """Return a draw from `prior` for each group, rescaled to a geometric mean of 1."""
    return np.exp(center_log_sds(prior.draw(rng, group_count)))


def compute_group_factor_log_prior(prior: Prior, sd: Floats) -> Floats:
    """Return the lognormal `prior`'s log density of each group's factor, as [group, draw].

    `sd` is [draw, group], and a factor is a group's SD over the geometric mean of all.
    """
    return -0.5 * (center_log_sds(sd.T) / prior.args[1]) ** 2
