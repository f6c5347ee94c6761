"""How a Stan program describes its parameters to the independence Metropolis sampler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ratscli.common.arrays import Floats

# The most parameters of groups, visits or rows to which a proposal can be fitted.
MAX_PROPOSAL_DIMENSION = 40


class LatentProposal(Protocol):
    """A fixed proposal for parameters that are too many for a fitted one."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def is_accurate(self) -> bool:
        """Whether it is so close to their posterior that it costs almost no efficiency."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return `count` points as [point, parameter], and their unnormalized log density."""


@dataclass(frozen=True)
class StandardNormal:
    """An independent standard normal proposal for `size` latent parameters."""

    names: tuple[str, ...] = ()
    size: int = 0
    is_accurate: bool = True

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        values = rng.standard_normal((count, self.size))
        return values, -0.5 * (values**2).sum(1)


@dataclass(frozen=True)
class MetropolisCoordinates:
    """The parameters of a Stan program, which must generate their `log_density`."""

    names: tuple[str, ...]
    logs: tuple[str, ...]  # the parameters that are logs of SDs
    folded: tuple[str, ...] = ()  # parameters whose sign does not matter; drawn positive only
    # For a parameter whose sign changes with a folded one, the variable that holds its value when
    # every folded parameter is positive.
    unfolded: Mapping[str, str] = field(default_factory=dict)
    latent: LatentProposal = field(default_factory=StandardNormal)
    path_count: int = 4  # of Pathfinder, from dispersed initial values
    round_points: int = 1000  # proposals in each round of adaptation
    thinning: float = 1.3  # effective proposals for each draw that is kept

    def tune_for_normal_posterior(self) -> MetropolisCoordinates:
        """Return a copy with fewer paths and proposals, for a posterior that is nearly normal."""
        return replace(self, path_count=2, round_points=400, thinning=0.6)
