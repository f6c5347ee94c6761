"""The base class of a model's terms.

A term holds the mathematics of one part of a model. Its Stan data are built in backends/, its
reported quantities in model/quantities/, and its description in reporting/.
"""

from collections.abc import Iterator

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext

Rng = np.random.Generator
# Above this ratio of posterior SD to prior SD, the data have removed under half of the variance.
UNINFORMED_SD_RATIO = 0.7


class Term:
    """A term overrides the methods below if it has parameters."""

    is_gaussian = True  # whether a subject's recorded responses stay jointly normal

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        """Return the automatic priors for `study`, and any alternatives that a user may set."""
        return {}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        """Yield each prior's log density at `draws`, as an array with the draws on its last axis.

        Each is the density of the quantity on which the prior is stated.
        """
        yield from ()

    def find_uninformed_quantities(self, context: PriorContext, draws: Draws) -> Iterator[str]:
        """Yield the names of quantities whose `draws` are nearly as wide as their flat prior."""
        yield from ()

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        """Return one draw of the term's standardized parameters from their priors."""
        return {}
