"""The few numbers that describe each subject's own curve."""

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.model.curves.sigmoid import SigmoidCurve
from ratscli.model.matrices import DesignMatrices
from ratscli.model.model import Model


def compute_subject_parameters(
    model: Model, beta: Floats, effects: Floats, matrices: DesignMatrices, group: Ints | int
) -> dict[str, Floats]:
    """Return the parameters of the curves of subjects with `effects`, in the user's units.

    A sigmoid has its own parameters. Any other curve has an intercept, which is its level at
    `matrices.time`, and a slope, which is its mean rate over the follow-up of `group`. Covariates
    keep the values that they have in `matrices`.
    """
    curve, scales = model.curve, model.scales
    start, end = np.array(model.groups.follow_up)[group].T
    if isinstance(curve, SigmoidCurve):
        parameters = curve.compute_parameters(model.covariates, beta, effects, matrices)
        return curve.derive_parameters(scales, parameters, start, end)

    def compute_level(time: Floats) -> Floats:
        times = np.zeros_like(matrices.time) + time
        at_time = model.build_matrices(times, matrices.covariates)
        return scales.to_reported(model.compute_mean(beta, effects, at_time))

    slope = (compute_level(end) - compute_level(start)) / (end - start)
    return {"intercept": compute_level(matrices.time), "slope": slope}
