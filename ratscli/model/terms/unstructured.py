"""Any covariance between scheduled visits: V = Z Sigma Z' + sigma^2 Omega.

The likelihood depends only on V, so Stan samples only V. Given V, Sigma is uniform over the values
that leave Omega positive definite, and is drawn here.

Draws: Sigma [effect, effect], sigma [1 or group], and Omega [1 or group, visit, visit].
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.basis import build_line_basis
from ratscli.model.block import Block
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws, split_covariance, take_draws
from ratscli.model.priors import PriorContext
from ratscli.model.terms.residuals import NeighborRegression, Residuals, Whitener
from ratscli.model.terms.subjects import Subjects
from ratscli.model.terms.term import Rng


@dataclass(frozen=True)
class AbsorbedSubjects(Subjects):
    """Subjects without parameters, since their variation is part of an unstructured covariance."""

    is_integrated = False

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        return {}

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        return {}

    def is_confounded_with_residuals(self, study: Study) -> bool:
        return True


@dataclass(frozen=True)
class Unstructured(Residuals):
    visits: tuple[float, ...] = ()  # the scheduled times

    is_serial = True

    @property
    def schedule(self) -> tuple[float, ...]:
        return self.visits

    def _build_Z(self, context: PriorContext) -> Floats:
        """Return the design matrix of a subject's intercept and slope at the scheduled visits."""
        origin, time_sd = context.priors.effect_time, context.scales.time_sd
        return build_line_basis(np.array(self.visits), origin, time_sd)

    def compute_marginal_covariance(self, context: PriorContext, draws: Draws) -> Floats:
        """Return V, the covariance of a subject's responses: [draw, 1 or group, visit, visit]."""
        Z = self._build_Z(context)
        between = Z @ draws["Sigma"] @ Z.T
        return between[:, None] + draws["sigma"][:, :, None, None] ** 2 * draws["Omega"]

    def decompose_covariance(
        self, context: PriorContext, V: Floats, sd_ratio: Floats, rng: Rng
    ) -> Draws:
        """Return draws of Sigma, sigma and Omega that add up to `V`, given as [draw, visit, visit].

        `sd_ratio` is [draw, 1 or group], and scales each group's SDs. V - Z Sigma Z' is positive
        definite if and only if Sigma is below (Z' V^-1 Z)^-1.
        """
        Z = self._build_Z(context)
        min_variance_ratio = sd_ratio.min(1)[:, None, None] ** 2
        max_Sigma = np.linalg.inv(Z.T @ np.linalg.solve(V, Z)) * min_variance_ratio
        # A matrix beta(3/2, 3/2) variable is uniform between 0 and the identity.
        normals = rng.standard_normal((len(V), 2, 6))
        beta_root = np.linalg.solve(np.linalg.cholesky(normals @ normals.mT), normals[:, :, :3])
        factor = np.linalg.cholesky(max_Sigma) @ beta_root
        Sigma = factor @ factor.mT
        residual = sd_ratio[:, :, None, None] ** 2 * V[:, None] - (Z @ Sigma @ Z.T)[:, None]
        sigma = np.sqrt(np.trace(residual, axis1=2, axis2=3) / len(Z))
        return {"Sigma": Sigma, "sigma": sigma, "Omega": residual / sigma[:, :, None, None] ** 2}

    def build_whitener(self, draws: Draws, block: Block) -> Whitener:
        """Return the inverse Cholesky factor of Omega at the visits that `block` attended."""
        if not block.time.size:
            return Whitener()
        attended = np.searchsorted(self.visits, block.time[0])
        Omega = draws["Omega"][:, self.get_sigma_index(block.group)]
        factor = np.linalg.cholesky(Omega[:, attended[:, None], attended])
        inverse = np.linalg.inv(factor)
        return Whitener(
            lambda values: (inverse @ values.swapaxes(-1, -3)).swapaxes(-1, -3),
            2 * np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(1),
        )

    def condition_on_neighbors(
        self, draws: Draws, block: Block, time: float
    ) -> NeighborRegression | None:
        """Return the regression of a residual at `time` on all other visits of `block`."""
        others = np.flatnonzero(block.time[0] != time)
        visits = np.searchsorted(self.visits, np.append(block.time[0, others], time))
        Omega = draws["Omega"][:, self.get_sigma_index(block.group), visits[:, None], visits]
        precision = np.linalg.inv(Omega)
        variance = 1 / precision[:, -1, -1]
        weights = -precision[:, -1, :-1].T * variance
        neighbors = np.tile(others, (len(block.time), 1))
        return NeighborRegression(neighbors, weights[None], variance[None])

    def draw_residuals(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        factor = np.linalg.cholesky(parameters["Omega"])[self.get_sigma_index(study.subject_group)]
        at_all_visits = factor @ rng.standard_normal((*factor.shape[:2], 1))
        return at_all_visits[study.subject, np.searchsorted(self.visits, study.time), 0]

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        # Two degrees of freedom make the correlations uniform.
        priors = {"sd": Prior("half_t", (2, 2.5 * context.scales.response_sd))}
        if self.by_group:
            priors["sd_ratio"] = Prior("lognormal", (0, 1))
        return priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        V = self.compute_marginal_covariance(context, draws)
        sd = context.scales.response_sd * split_covariance(V)[0].T  # [visit, group, draw]
        yield context.priors["sd"].compute_log_density(sd[:, 0])
        if self.by_group:
            yield context.priors["sd_ratio"].compute_log_density(sd[0, 1:] / sd[0, 0])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        """Return one draw, with V from an inverse-Wishart mixture that gives half-t SDs."""
        from scipy import stats

        (df, scale), size = context.priors["sd"].args, len(self.visits)
        mixing = stats.invgamma(0.5, scale=(context.scales.response_sd / scale) ** 2).rvs(size, rng)
        V = stats.invwishart(df + size - 1, np.diag(2 * df / mixing)).rvs(random_state=rng)
        sd_ratio = np.ones(self.count_sigmas(context.group_count))
        if self.by_group:
            sd_ratio[1:] = context.priors["sd_ratio"].draw(rng, len(sd_ratio) - 1)
        return take_draws(self.decompose_covariance(context, V[None], sd_ratio[None], rng), 0)
