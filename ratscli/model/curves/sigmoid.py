"""Gompertz and logistic curves, with the asymptote A, the rate k and the inflection time m.

A subject's standardized (log A, log k, m) are its group's, plus its effects and covariates.

Draws: beta [group, those three and any floor]; effect [subject, 3], including cluster effects.
"""

import math
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.curves.curve import Curve
from ratscli.model.curves.sigmoid_functions import (
    compute_log_fraction,
    compute_log_fraction_slope,
    compute_phase,
    integrate_fraction,
)
from ratscli.model.distributions import Prior
from ratscli.model.matrices import DesignMatrices
from ratscli.model.priors import NormalPriors, PriorContext
from ratscli.model.scales import Scales, get_clipped_response
from ratscli.model.terms.covariates import Covariates

PARAMETER_NAMES = ("asymptote", "rate", "inflection")


def get_parameter_units(scales: Scales) -> Floats:
    """Return the size of one standardized unit of log A, log k and m."""
    return np.array([1, 1, scales.time_sd])


def _get_parameter_offsets(scales: Scales) -> list[float]:
    """Return log A, log k and m in the user's units, where their standardized values are 0.

    The first is the log of the response's 95th percentile.
    """
    log_asymptote = scales.level if scales.log else math.log(scales.response_sd)
    return [log_asymptote, -np.log(scales.time_sd), scales.mean_time]


def _get_covariate_design(
    covariates: Covariates | None, matrices: DesignMatrices
) -> tuple[Floats, list[int]]:
    """Return each covariate coefficient's value in `matrices`, and the parameter that it shifts."""
    coefficients = covariates.coefficients if covariates else []
    values = matrices.covariates[..., [coefficient.coded_index for coefficient in coefficients]]
    return values, [coefficient.effect for coefficient in coefficients]


@dataclass(frozen=True)
class SigmoidCurve(Curve):
    # Whether each group's curve rises from a background. In a model of the log, beta has its log.
    has_floor: bool = False

    is_linear = False
    is_gaussian = False

    @property
    def is_gompertz(self) -> bool:
        return self.shape == "gompertz"

    @property
    def columns(self) -> list[str]:
        return [*PARAMETER_NAMES, "floor"] if self.has_floor else [*PARAMETER_NAMES]

    def get_origin(self, scales: Scales) -> float:
        return scales.mean_time

    def get_level_times(self, scales: Scales) -> dict[str, float]:
        return {"alpha0": scales.mean_time}

    def compute_parameters(
        self, covariates: Covariates | None, beta: Floats, effects: Floats, matrices: DesignMatrices
    ) -> Floats:
        """Return standardized (log A, log k, m): the group's, plus `effects` and `covariates`."""
        parameters = beta[..., :3] + effects
        if not covariates:
            return parameters
        values, shifted = _get_covariate_design(covariates, matrices)
        return parameters + (beta[..., len(self.columns) :] * values) @ np.eye(3)[shifted]

    def _compute_log_growth(self, parameters: Floats, time: Floats) -> Floats:
        """Return the log of the curve's height above its floor, at standardized `time`."""
        phase = compute_phase(parameters, time)
        return parameters[..., 0] + compute_log_fraction(phase, self.is_gompertz)

    def compute_mean(
        self,
        scales: Scales,
        covariates: Covariates | None,
        beta: Floats,
        effects: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the standardized sigmoid plus any floor, or its log in a model of the log."""
        parameters = self.compute_parameters(covariates, beta, effects, matrices)
        log_growth = self._compute_log_growth(parameters, matrices.Z[..., 1])
        if scales.log:
            return np.logaddexp(log_growth, beta[..., 3]) if self.has_floor else log_growth
        return np.exp(log_growth) + beta[..., 3] if self.has_floor else np.exp(log_growth)

    def compute_effect_jacobian(
        self,
        scales: Scales,
        covariates: Covariates | None,
        beta: Floats,
        effects: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the derivatives of the mean response in (log A, log k, m), on a new last axis."""
        parameters = self.compute_parameters(covariates, beta, effects, matrices)
        time = matrices.Z[..., 1]
        phase_slope = compute_log_fraction_slope(compute_phase(parameters, time), self.is_gompertz)
        time_slope = np.exp(parameters[..., 1]) * phase_slope
        log_growth_jacobian = np.stack(
            [np.ones_like(time_slope), time_slope * (time - parameters[..., 2]), -time_slope],
            axis=-1,
        )
        # By the chain rule, multiply by the growth or, for a log, by its share of the response.
        log_factor = self._compute_log_growth(parameters, time)
        if scales.log:
            log_factor = log_factor - self.compute_mean(scales, covariates, beta, effects, matrices)
        return log_growth_jacobian * np.exp(log_factor)[..., None]

    def compute_coefficient_jacobian(
        self,
        scales: Scales,
        covariates: Covariates | None,
        effect_jacobian: Floats,
        matrices: DesignMatrices,
    ) -> Floats:
        """Return the mean response's derivatives in (log A, log k, m), floor and covariates."""
        values, shifted = _get_covariate_design(covariates, matrices)
        floor = 1 - effect_jacobian[..., : int(self.has_floor)] * scales.log
        covariate_jacobian = values * effect_jacobian[..., shifted]
        return np.concatenate([effect_jacobian, floor, covariate_jacobian], axis=-1)

    def derive_parameters(
        self, scales: Scales, parameters: Floats, start: Floats | float, end: Floats | float
    ) -> dict[str, Floats]:
        """Return the reported parameters in user units, from standardized (log A, log k, m).

        `auc` is the area above the floor from `start` to `end`, and `lag` is the time at which the
        steepest tangent meets the floor.
        """
        unscaled = parameters * get_parameter_units(scales) + _get_parameter_offsets(scales)
        asymptote, rate = np.exp(unscaled[..., 0]), np.exp(unscaled[..., 1])
        inflection = unscaled[..., 2]
        integral_to_start, integral_to_end = (
            integrate_fraction(rate * (time - inflection), self.is_gompertz)
            for time in (start, end)
        )
        return {
            "asymptote": asymptote,
            "rate": rate,
            "inflection": inflection,
            "max_rate": asymptote * rate / (np.e if self.is_gompertz else 4),
            "lag": inflection - (1 if self.is_gompertz else 2) / rate,
            "auc": asymptote / rate * (integral_to_end - integral_to_start),
        }

    def get_normal_priors(self, context: PriorContext) -> NormalPriors:
        """Return the priors on (log A, log k, m) and any floor; a lognormal is normal on a log."""
        scales, size = context.scales, len(self.columns)
        shift = [*_get_parameter_offsets(scales), scales.level]
        units = [*get_parameter_units(scales), scales.response_sd]
        priors = [context.priors[name] for name in self.columns]
        return NormalPriors(priors, np.diag(units[:size]), np.array(shift[:size]))

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        scales = context.scales
        duration = scales.last_time - scales.first_time
        priors = {
            "asymptote": Prior("lognormal", (_get_parameter_offsets(scales)[0], 1.5)),
            "rate": Prior("lognormal", (math.log(4 / duration), 1.5)),
            "inflection": Prior("normal", (scales.mean_time, duration)),
        }
        if self.has_floor and scales.log:
            low_response = np.quantile(get_clipped_response(study), 0.05)
            priors["floor"] = Prior("lognormal", (math.log(low_response), 1.5))
        elif self.has_floor:
            priors["floor"] = Prior("normal", (0, scales.response_sd))
        return priors
