"""Independent normal residuals, and the interface that correlated residuals override.

Draws: sigma [1 or group].
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.data.study import Study
from ratscli.model.block import Block
from ratscli.model.distributions import Prior, build_vague_sd_prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.terms.group_scales import compute_group_factor_log_prior, draw_group_factors
from ratscli.model.terms.term import Rng, Term


@dataclass(frozen=True)
class Whitener:
    """A linear map that makes residuals independent, each with variance sigma^2."""

    apply: Callable[[Floats], Floats] = lambda values: values  # on [..., subject, visit, draw]
    log_det: Floats | float = 0.0  # [subject, draw], of the residual covariance over sigma^2


@dataclass(frozen=True)
class NeighborRegression:
    """The distribution of one residual given others of its subject, in units of their SDs."""

    visits: Ints  # [subject, neighbor]: the visits that it depends on
    weights: Floats  # [subject, neighbor, draw]: its mean is the weighted sum of their residuals
    variance: Floats  # [subject, draw]


@dataclass(frozen=True)
class Residuals(Term):
    by_group: bool = False  # whether each group has its own residual SD
    is_pooled: bool = False  # whether those SDs shrink towards each other

    is_serial = False  # whether a subject's residuals are correlated with each other

    @property
    def schedule(self) -> tuple[float, ...]:
        """The only times at which the residual covariance is defined; empty if at every time."""
        return ()

    def get_planned_times(self, study: Study) -> Floats | None:
        """Return this term's schedule if it has one, and else the planned times of `study`."""
        return np.array(self.schedule) if self.schedule else study.planned_times

    def is_defined_at(self, times: Floats) -> Bools:
        """Return whether the model defines a residual at each of `times`."""
        return np.isin(times, self.schedule) | (not self.schedule)

    def count_sigmas(self, group_count: int) -> int:
        """Return the number of residual SDs in a model with `group_count` groups."""
        return group_count if self.by_group else 1

    def get_sigma_index(self, group: Ints | int) -> Ints:
        """Return the index in the parameter sigma of the residual SD of each `group`."""
        return np.multiply(group, self.by_group)

    def get_sigma(self, draws: Draws, group: int) -> Floats:
        """Return the draws of the standardized residual SD of `group`."""
        return draws["sigma"][:, self.get_sigma_index(group)]

    def build_whitener(self, draws: Draws, block: Block) -> Whitener:
        """Return the map that makes the residuals of `block` independent with equal variance."""
        if block.weight is None:
            return Whitener()
        root_weight = np.sqrt(block.weight)
        return Whitener(lambda values: root_weight * values, -np.log(block.weight).sum(1))

    def condition_on_neighbors(
        self, draws: Draws, block: Block, time: float
    ) -> NeighborRegression | None:
        """Return the regression of a residual at `time` on those of `block`, if they correlate."""
        return None

    def draw_residuals(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        """Return a residual for each row of `study` under `parameters`, in units of sigma."""
        return rng.standard_normal(len(study.time))

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        # A sigmoid's response is scaled by its 95th percentile, which is much more than its SD.
        scale = context.scales.response_sd
        priors = {"sigma": build_vague_sd_prior(scale if context.is_linear else scale / 2.5)}
        if self.is_pooled:
            priors["noise"] = Prior("lognormal", (0, 0.35))
        return priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        sigma = context.scales.response_sd * draws["sigma"].T
        if self.is_pooled:  # the prior on sigma then applies to the groups' geometric mean
            yield compute_group_factor_log_prior(context.priors["noise"], draws["sigma"])
            sigma = np.exp(np.log(sigma).mean(0))
        yield context.priors["sigma"].compute_log_density(sigma)

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        count = self.count_sigmas(context.group_count)
        sigma = context.priors["sigma"].draw(rng, count) / context.scales.response_sd
        if self.is_pooled:
            sigma = sigma[0] * draw_group_factors(context.priors["noise"], count, rng)
        return {"sigma": sigma}
