"""A study, its model and the draws: all that the later stages need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.design import Design
from ratscli.model.draws import Draws, count_draws, take_draws
from ratscli.model.model import Model
from ratscli.model.quantities.quantity import Quantity
from ratscli.model.quantities.table import compute_quantities
from ratscli.sampling.settings import SamplerSettings


@dataclass(frozen=True, eq=False)
class Posterior:
    study: Study  # the measurements that were fitted
    model: Model
    draws: Draws  # the chains, one after another
    sampler_stats: dict[str, Floats]  # Stan's columns such as divergent__, in the same order
    settings: SamplerSettings
    cmdstan_version: str
    program: str | None = None  # the Stan program's file name, which older formats do not record

    @cached_property
    def design(self) -> Design:
        return Design(self.model, self.study)

    @property
    def group_labels(self) -> list[str | None]:
        """The label of each group, which is None in a study without groups."""
        return [*self.study.groups] or [None]

    def compute_quantities(self) -> list[Quantity]:
        """Return the draws of each row of the fit's table."""
        return compute_quantities(self.study, self.model, self.draws)

    def thin_draws(self, max_count: int) -> Draws:
        """Return at most `max_count` evenly spaced draws."""
        total = count_draws(self.draws)
        count = min(max_count, total)
        return take_draws(self.draws, np.arange(count) * total // count)

    def split_by_chain(self, values: Floats) -> Floats:
        """Return `values`, given as [draw, ...], as [chain, draw, ...]."""
        return values.reshape(self.settings.chains, -1, *values.shape[1:])
