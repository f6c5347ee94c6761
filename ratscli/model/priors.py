"""The priors of a model, and the context in which its terms interpret them."""

from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.model.distributions import Prior
from ratscli.model.scales import Scales


@dataclass(frozen=True)
class Priors:
    """The prior of each parameter, in the user's units."""

    source: str  # auto, bugs or custom
    named: dict[str, Prior]
    effect_time: float  # the time of the subject intercepts to which the priors on Sigma apply

    def __getitem__(self, name: str) -> Prior:
        return self.named[name]


@dataclass(frozen=True)
class PriorContext:
    """What a term needs from the rest of the model to state, evaluate or draw from its priors."""

    scales: Scales
    priors: Priors
    group_count: int
    is_linear: bool  # whether the curve is linear in its coefficients, which a sigmoid is not


@dataclass(frozen=True)
class NormalPriors:
    """Normal priors on standardized coefficients beta, as stated on `rows @ beta + shift`."""

    priors: list[Prior]  # one for each row
    rows: Floats
    shift: Floats

    def whiten(self) -> tuple[Floats, Floats]:
        """Return the matrix A and the vector b for which `A @ beta ~ normal(b, 1)`."""
        mean, sd = np.array([prior.args for prior in self.priors], dtype=float).T
        return self.rows / sd[:, None], (mean - self.shift) / sd

    def compute_log_density(self, beta: Floats) -> Floats:
        """Return each draw's log density, up to a constant, for `beta` [draw, ..., coefficient]."""
        A, b = self.whiten()
        return -0.5 * ((beta @ A.T - b) ** 2).reshape(len(beta), -1).sum(1)

    def draw(self, penalized: Floats, rng: np.random.Generator) -> Floats:
        """Return a draw of all coefficients for each row of `penalized`, as [row, coefficient].

        `penalized` holds the last coefficients, which have another prior and are already drawn.
        """
        A, b = self.whiten()
        targets = rng.normal(b, size=(len(penalized), len(b))) - penalized @ A[:, len(A) :].T
        return np.hstack([np.linalg.solve(A[:, : len(A)], targets.T).T, penalized])
