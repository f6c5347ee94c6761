"""Random effects of subjects: an intercept, a slope and perhaps a bend about the group's curve.

Draws: Sigma [effect, effect]; and spread [group], a factor on the SDs, if groups differ in them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.basis import Basis, build_line_basis
from ratscli.model.distributions import (
    Prior,
    build_vague_sd_prior,
    compute_lkj_log_density,
    compute_lkj_sd,
    draw_correlation,
)
from ratscli.model.draws import Draws, split_covariance
from ratscli.model.priors import PriorContext
from ratscli.model.scales import Scales, VarianceComponents
from ratscli.model.terms.group_scales import compute_group_factor_log_prior, draw_group_factors
from ratscli.model.terms.term import UNINFORMED_SD_RATIO, Rng, Term


def build_line_transform(context: PriorContext, time: float, size: int) -> Floats:
    """Return the matrix that maps `size` standardized effects to the user's units.

    The first two effects are an intercept and a slope. The intercept is moved to `time`.
    """
    scales, matrix = context.scales, context.scales.response_sd * np.eye(size)
    matrix[:2, 1] = scales.slope_unit * (time - context.priors.effect_time), scales.slope_unit
    return matrix


@dataclass(frozen=True)
class Subjects(Term):
    is_correlated: bool = True  # whether the intercept and the slope are
    shape: str = "linear"
    basis: Basis | None = None  # of the bend: orthogonal to a line, with a mean square of 1
    by_group: bool = False  # whether the SDs have a factor for each group

    is_integrated = True  # whether a Stan program integrates these effects out itself

    @property
    def sd_names(self) -> list[str]:
        """The names of the SDs. All basis functions of the bend share one."""
        names = ["sigma_beta[1]", "sigma_beta[2]"]
        return [*names, "sigma_bend"] if self.basis else names

    @property
    def sd_indices(self) -> list[int]:
        """For each effect, the index of its SD in `sd_names`."""
        return [0, 1, *[2] * (self.basis.size if self.basis else 0)]

    @property
    def size(self) -> int:
        """The number of effects of each subject."""
        return len(self.sd_indices)

    @property
    def correlated_count(self) -> int:
        """How many of the first effects are correlated. The bends of a smooth curve are not."""
        if not self.is_correlated:
            return 0
        return 2 if self.shape == "smooth" else self.size

    @property
    def correlation_names(self) -> dict[tuple[int, int], str]:
        """The name of each reported correlation, by its pair of effects."""
        return {(0, 1): "r"} if self.is_correlated else {}

    def build_Z(self, scales: Scales, effect_time: float, time: Floats) -> Floats:
        """Return the effects' design matrix at `time`, with the intercept at `effect_time`."""
        line = build_line_basis(time, effect_time, scales.time_sd)
        return np.concatenate([line, self.basis(time)], axis=-1) if self.basis else line

    def get_covariance(self, draws: Draws, group: int) -> Floats:
        """Return the covariance of a subject's effects in `group`, as [draw, effect, effect]."""
        if not self.by_group:
            return draws["Sigma"]
        return draws["Sigma"] * draws["spread"][:, group, None, None] ** 2

    def constrain_covariance(self, Sigma: Floats) -> Floats:
        """Return `Sigma` with shared variances averaged, and with 0 for absent correlations."""
        variances = np.bincount(self.sd_indices, np.diag(Sigma)) / np.bincount(self.sd_indices)
        constrained, count = np.diag(variances[self.sd_indices]), self.correlated_count
        constrained[:count, :count] = Sigma[:count, :count]
        return constrained

    def build_unit_transform(self, context: PriorContext, time: float) -> Floats:
        """Return the matrix from standardized effects to user units, with the level at `time`."""
        return build_line_transform(context, time, self.size)

    def get_units(self, context: PriorContext) -> Floats:
        """Return the size of each standardized effect in the units of its prior."""
        return np.diag(self.build_unit_transform(context, context.priors.effect_time))

    def is_confounded_with_residuals(self, study: Study) -> bool:
        """Return whether no subject has enough rows to separate its effects from its residuals."""
        return bool(study.row_counts.max() <= len(self.sd_names))

    def draw_effects(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        """Return new effects for the subjects of `study` under `parameters`: [subject, effect]."""
        group, factor = study.subject_group, np.linalg.cholesky(parameters["Sigma"])
        effects = rng.standard_normal((len(group), self.size)) @ factor.T
        return effects * parameters["spread"][group, None] if self.by_group else effects

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        scales = context.scales
        leverage = scales.compute_leverage(context.priors.effect_time)
        priors = {
            "sigma_beta[1]": build_vague_sd_prior(scales.response_sd * leverage),
            "sigma_beta[2]": build_vague_sd_prior(scales.slope_unit),
        }
        if self.is_correlated:
            priors["r"] = Prior("lkj", (1,))
            priors["Sigma"] = Prior("inv_wishart", (2, 200, 0.2))  # the alternative from BUGS
        if self.basis:
            residual_sd = VarianceComponents.estimate(study, scales).residual
            priors["sigma_bend"] = build_vague_sd_prior(residual_sd)
        if self.by_group:
            priors["spread"] = Prior("lognormal", (0, 0.5))
        return priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        priors, units = context.priors.named, self.get_units(context)
        covariance = draws["Sigma"] * np.outer(units, units)
        sd, correlation = split_covariance(covariance)
        for name, values in zip(self.sd_names, sd.T, strict=False):
            if name in priors:
                yield priors[name].compute_log_density(values)
        if "Sigma" in priors:
            yield priors["Sigma"].compute_log_density(np.moveaxis(covariance[:, :2, :2], 0, -1))
        if "r" in priors:
            yield compute_lkj_log_density(priors["r"], correlation)
        if self.by_group:
            yield compute_group_factor_log_prior(priors["spread"], draws["spread"])

    def find_uninformed_quantities(self, context: PriorContext, draws: Draws) -> Iterator[str]:
        if "r" in context.priors.named:
            posterior_sd = split_covariance(draws["Sigma"])[1].std(0)
            prior_sd = compute_lkj_sd(context.priors["r"], self.correlated_count)
            for pair, name in self.correlation_names.items():
                if posterior_sd[pair] > UNINFORMED_SD_RATIO * prior_sd:
                    yield name

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        priors, correlation = context.priors, np.eye(self.size)
        sd = np.array([priors[name].draw(rng) for name in self.sd_names])[self.sd_indices]
        sd = sd / self.get_units(context)
        if count := self.correlated_count:
            correlation[:count, :count] = draw_correlation(count, priors["r"].args[0], rng)
        parameters = {"Sigma": correlation * np.outer(sd, sd)}
        if self.by_group:
            parameters["spread"] = draw_group_factors(priors["spread"], context.group_count, rng)
        return parameters
