"""Residuals with correlation rho^|t - s|: a first-order autoregression in continuous time.

Draws: log_rho, the log of the correlation at a lag of `reference_lag`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.block import Block
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.terms.residuals import NeighborRegression, Residuals, Whitener
from ratscli.model.terms.term import UNINFORMED_SD_RATIO, Rng


@dataclass(frozen=True)
class AR1(Residuals):
    reference_lag: float = 1  # the median interval between a subject's visits

    is_serial = True

    def build_whitener(self, draws: Draws, block: Block) -> Whitener:
        """Return the map from the residuals of `block` to their scaled innovations."""
        if not block.time.size:
            return Whitener()
        log_correlation = np.diff(block.time)[:, :, None] / self.reference_lag * draws["log_rho"]
        correlation = np.exp(log_correlation)
        innovation_sd = np.sqrt(-np.expm1(2 * log_correlation))

        def compute_innovations(values: Floats) -> Floats:
            later = (values[..., 1:, :] - correlation * values[..., :-1, :]) / innovation_sd
            first = np.broadcast_to(values[..., :1, :], (*later.shape[:-2], 1, later.shape[-1]))
            return np.concatenate([first, later], axis=-2)

        return Whitener(compute_innovations, 2 * np.log(innovation_sd).sum(1))

    def condition_on_neighbors(
        self, draws: Draws, block: Block, time: float
    ) -> NeighborRegression | None:
        """Return the regression of a residual at `time` on the visits just before and after it.

        The series is Markov, so no other visit of `block` adds information.
        """
        if not block.time.size:
            return NeighborRegression(block.rows, np.zeros((1, 0, 1)), np.ones((1, 1)))
        adjacent = np.column_stack([(block.time < time).sum(1) - 1, (block.time <= time).sum(1)])
        visits = adjacent.clip(0, block.time.shape[1] - 1)
        lags = abs(np.take_along_axis(block.time, visits, 1) - time) / self.reference_lag
        # A neighbor that does not exist is infinitely far away, so it gets no weight.
        log_correlation = np.where(adjacent == visits, lags, np.inf)[..., None] * draws["log_rho"]
        step_variance = -np.expm1(2 * log_correlation)
        total_variance = -np.expm1(2 * log_correlation.sum(1))
        weights = np.exp(log_correlation) * step_variance[:, ::-1] / total_variance[:, None]
        return NeighborRegression(visits, weights, step_variance.prod(1) / total_variance)

    def draw_residuals(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        """Return a stationary AR(1) series with variance 1 for each subject of `study`."""
        residuals = super().draw_residuals(study, parameters, rng)
        for visit in range(1, study.row_counts.max()):
            rows = study.first_row[study.row_counts > visit] + visit
            lag = (study.time[rows] - study.time[rows - 1]) / self.reference_lag
            correlation = np.exp(parameters["log_rho"] * lag)
            innovation = np.sqrt(1 - correlation**2) * residuals[rows]
            residuals[rows] = correlation * residuals[rows - 1] + innovation
        return residuals

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        return super().get_default_priors(study, context) | {"rho": Prior("beta", (1, 1))}

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield from super().compute_log_priors(context, draws)
        yield context.priors["rho"].compute_log_density(np.exp(draws["log_rho"]))

    def find_uninformed_quantities(self, context: PriorContext, draws: Draws) -> Iterator[str]:
        prior_sd = context.priors["rho"].get_distribution().std()
        if np.exp(draws["log_rho"]).std() > UNINFORMED_SD_RATIO * prior_sd:
            yield from ("rho", "half_life")

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        parameters = super().draw_parameters(context, rng)
        return parameters | {"log_rho": np.log(context.priors["rho"].draw(rng))}
