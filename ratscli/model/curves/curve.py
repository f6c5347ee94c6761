"""Each group's population curve: a line, plus any basis functions that bend it.

Draws: beta [group, coefficient].
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.basis import Basis, Spline, build_line_basis
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.matrices import DesignMatrices
from ratscli.model.priors import NormalPriors, PriorContext, Priors
from ratscli.model.scales import Scales
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.term import Rng, Term


def get_level_prior_name(priors: Priors) -> str:
    """Return the name of the one of `priors` that applies to the level of a group's curve."""
    return "alpha0" if "alpha0" in priors.named else "mu_beta[1]"


@dataclass(frozen=True)
class Curve(Term):
    shape: str = "linear"
    is_centered: bool = False  # whether intercepts are reported at the mean time, and not at 0
    basis: Basis | None = None  # of the departure from a line

    is_linear = True  # in its coefficients and effects

    @property
    def is_curved(self) -> bool:
        return self.basis is not None

    @property
    def columns(self) -> list[str]:
        """The name of each of a group's coefficients."""
        basis_size = self.basis.size if self.basis else 0
        return ["intercept", "time", *(f"bend {k + 1}" for k in range(basis_size))]

    @property
    def knots(self) -> tuple[float, ...]:
        """The interior knots of a spline; empty for any other curve."""
        return self.basis.knots[1:-1] if isinstance(self.basis, Spline) else ()

    @property
    def corner(self) -> float | None:
        """The time at which the slope may jump. The third column is then a hinge there."""
        return self.basis.corner if isinstance(self.basis, Spline) else None

    @property
    def penalized_count(self) -> int:
        """How many of the last coefficients have a prior whose SD is estimated."""
        return 0

    def get_origin(self, scales: Scales) -> float:
        """Return the time at which intercepts are reported."""
        return scales.mean_time if self.is_centered else 0.0

    def get_level_times(self, scales: Scales) -> dict[str, float]:
        """Return the time of each level that the table reports. Centering swaps the two."""
        return {
            "mu_beta[1]": self.get_origin(scales),
            "alpha0": 0 if self.is_centered else scales.mean_time,
        }

    def build_X(self, scales: Scales, time: Floats) -> Floats:
        """Return the curve's columns of X at `time`, on a new last axis."""
        line = build_line_basis(time, scales.mean_time, scales.time_sd)
        return np.concatenate([line, self.basis(time)], axis=-1) if self.basis else line

    def compute_mean(
        self,
        scales: Scales,
        covariates: Covariates | None,
        beta: Floats,
        effects: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the standardized mean response X `beta` + Z `effects`, with X, Z in `matrices`."""
        mean = np.einsum("...p,...p->...", beta, matrices.X)
        for k in range(matrices.Z.shape[-1]):
            mean = mean + effects[..., k] * matrices.Z[..., k]
        return mean + self.compute_interpolation_correction(scales, beta, matrices.time)

    def compute_interpolation_correction(
        self, scales: Scales, beta: Floats, time: Floats
    ) -> Floats | float:
        """Return the curve at `time` minus X `beta`, which is zero at the fitted visits."""
        return 0.0

    def compute_effect_jacobian(
        self,
        scales: Scales,
        covariates: Covariates | None,
        beta: Floats,
        effects: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the derivatives of the mean response in `effects`, on a new last axis."""
        return matrices.Z

    def compute_coefficient_jacobian(
        self,
        scales: Scales,
        covariates: Covariates | None,
        effect_jacobian: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the derivatives of the mean response in beta, given those in the effects."""
        return matrices.X

    def get_normal_priors(self, context: PriorContext) -> NormalPriors:
        """Return the priors on a group's unpenalized coefficients: its level, slope and bends."""
        scales, size = context.scales, len(self.columns)
        level_name = get_level_prior_name(context.priors)
        names = [level_name, "mu_beta[2]", *["bend"] * (size - 2 - self.penalized_count)]
        rows = np.eye(size)[: len(names)]
        level_time = np.array(self.get_level_times(scales)[level_name], dtype=float)
        rows[0] = self.build_X(scales, level_time)
        rows[1] /= scales.time_sd
        priors, shift = [context.priors[name] for name in names], np.eye(len(names))[0]
        return NormalPriors(priors, scales.response_sd * rows, scales.level * shift)

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        scales, level_sd = context.scales, 10 * context.scales.response_sd
        priors = {
            name: Prior("normal", (scales.level, level_sd * scales.compute_leverage(time)))
            for name, time in self.get_level_times(scales).items()
        }
        priors["mu_beta[2]"] = Prior("normal", (0, 10 * scales.slope_unit))
        if len(self.columns) - self.penalized_count > 2:
            priors["bend"] = Prior("normal", (0, level_sd))
        return priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield self.get_normal_priors(context).compute_log_density(draws["beta"])

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        no_penalized = np.zeros((context.group_count, 0))
        return {"beta": self.get_normal_priors(context).draw(no_penalized, rng)}
