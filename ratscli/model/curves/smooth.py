"""Smooth population curves: penalized splines that shrink towards a line.

Draws: sigma_curve [the SD of the bend that groups share, then that of each group's further bend].
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.curves.curve import Curve
from ratscli.model.curves.interpolation import compute_shape_correction
from ratscli.model.distributions import Prior
from ratscli.model.draws import Draws
from ratscli.model.priors import PriorContext
from ratscli.model.scales import Scales, VarianceComponents
from ratscli.model.terms.term import Rng


@dataclass(frozen=True)
class SmoothCurve(Curve):
    """A penalized spline. Each group's bend is one that all share, plus one of that group alone."""

    visits: tuple[float, ...] = ()  # between these times, interpolation preserves monotonicity

    @property
    def penalized_count(self) -> int:
        """The number of coefficients other than the intercept, the slope and any hinge."""
        return len(self.columns) - 2 - (self.corner is not None)

    def get_sd_names(self, group_count: int) -> list[str]:
        """Return the names of the penalty SDs. A single group has only the first."""
        return ["sigma_curve", "sigma_curve_group"][:group_count]

    def compute_interpolation_correction(
        self, scales: Scales, beta: Floats, time: Floats
    ) -> Floats | float:
        """Return what to add to X `beta` at `time`, to prevent overshoot between visits."""
        if not self.visits or np.isin(time, self.visits).all():
            return 0.0

        def evaluate_spline(times: Floats) -> Floats:
            coefficients = beta[..., : len(self.columns)]
            return np.einsum("...p,...p->...", coefficients, self.build_X(scales, times))

        return compute_shape_correction(evaluate_spline, np.array(self.visits), self.corner, time)

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        half_cauchy = Prior(
            "half_t", (1, VarianceComponents.estimate(study, context.scales).residual)
        )
        sd_priors = dict.fromkeys(self.get_sd_names(context.group_count), half_cauchy)
        return super().get_default_priors(study, context) | sd_priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        yield from super().compute_log_priors(context, draws)
        names = self.get_sd_names(context.group_count)
        for name, sd in zip(names, draws["sigma_curve"].T, strict=True):
            yield context.priors[name].compute_log_density(sd * context.scales.response_sd)

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        names = self.get_sd_names(context.group_count)
        sd = np.array([context.priors[name].draw(rng) for name in names])
        sd /= context.scales.response_sd
        group_bends = rng.normal(0, sd[1:].sum(), (context.group_count, self.penalized_count))
        bends = rng.normal(0, sd[0], self.penalized_count) + group_bends
        return {"beta": self.get_normal_priors(context).draw(bends, rng), "sigma_curve": sd}
