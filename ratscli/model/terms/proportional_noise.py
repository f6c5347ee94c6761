"""Residuals that grow with the curve: a constant part, and a part in proportion to the curve.

Draws: size_share, the proportional part's share of the variance at REFERENCE_SIZE.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.distributions import Prior, compute_logit_beta_log_density
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.terms.term import Rng, Term

# The height at which the residual SD is sigma, as a fraction of the response's 95th percentile.
REFERENCE_SIZE = 0.5


def compute_relative_variance(size_share: Floats | float, curve: Floats) -> Floats:
    """Return the residual variance over sigma^2, where the standardized curve is at `curve`."""
    return 1 - size_share + size_share * (curve / REFERENCE_SIZE) ** 2


@dataclass(frozen=True)
class ProportionalNoise(Term):
    is_gaussian = False

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        return {"size_share": Prior("beta", (1, 1))}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield compute_logit_beta_log_density(context.priors["size_share"], draws["size_share"])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        return {"size_share": context.priors["size_share"].draw(rng)}
