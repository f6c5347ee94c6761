"""Groups that share one curve until treatment starts: constrained longitudinal analysis."""

from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.terms.term import Term


@dataclass(frozen=True)
class Randomization(Term):
    """At each of `times`, every group's curve is normal(a shared value, `tolerance`)."""

    times: tuple[float, ...]  # the curve's knots, up to the start of treatment
    tolerance: float  # standardized

    def get_constraint_matrix(self, X: Floats) -> Floats:
        """Return C, where C @ (a group's coefficients, the shared values) ~ normal(0, 1).

        `X` is the curve's design matrix at `self.times`.
        """
        return np.hstack([X, -np.eye(len(X))]) / self.tolerance

    def count_constrained_coefficients(self, group_count: int) -> int:
        """Return how many penalized coefficients of `group_count` curves the constraints fix.

        A group's intercept and slope satisfy its first two constraints.
        """
        return (group_count - 1) * max(len(self.times) - 2, 0)
