"""Student-t residuals.

Draws: nu, the degrees of freedom; and weight [row], each residual's relative precision, if the
Stan program samples it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.terms.term import Rng, Term

MIN_NU = 2  # the prior is truncated here, so that the residual variance is finite


@dataclass(frozen=True)
class StudentTails(Term):
    is_gaussian = False

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        return {"nu": Prior("gamma", (2, 0.1))}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield context.priors["nu"].compute_log_density(draws["nu"])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        distribution = context.priors["nu"].get_distribution()
        return {"nu": distribution.ppf(rng.uniform(distribution.cdf(MIN_NU), 1))}

    def draw_residuals(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        """Return a Student-t residual for each row of `study`, in units of sigma."""
        return rng.standard_t(parameters["nu"], len(study.time))
