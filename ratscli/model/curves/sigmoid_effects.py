"""The subject, cluster and covariate terms of a sigmoid, which shift (log A, log k, m)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ratscli.common.arrays import Floats
from ratscli.data.study import Study
from ratscli.model.curves.sigmoid import PARAMETER_NAMES, get_parameter_units
from ratscli.model.distributions import Prior
from ratscli.model.priors import PriorContext
from ratscli.model.scales import Scales
from ratscli.model.terms.clusters import ClusterLevel, Clusters
from ratscli.model.terms.covariates import Covariates
from ratscli.model.terms.subjects import Subjects


def _build_sd_priors(scales: Scales) -> list[Prior]:
    """Return the default priors on the SDs of log A, log k and m."""
    duration = scales.last_time - scales.first_time
    prior_scales = (1.0 if scales.log else 0.5, 0.5, duration / 4)
    return [Prior("half_normal", (scale,)) for scale in prior_scales]


@dataclass(frozen=True)
class SigmoidSubjects(Subjects):
    """Each subject has correlated effects on the three parameters."""

    @property
    def sd_names(self) -> list[str]:
        return [f"sigma_{name}" for name in PARAMETER_NAMES]

    @property
    def sd_indices(self) -> list[int]:
        return [0, 1, 2]

    @property
    def correlation_names(self) -> dict[tuple[int, int], str]:
        return {(a, b): f"r[{a + 1},{b + 1}]" for a, b in combinations(range(3), 2)}

    def build_unit_transform(self, context: PriorContext, time: float) -> Floats:
        return np.diag(get_parameter_units(context.scales))

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        sd_priors = dict(zip(self.sd_names, _build_sd_priors(context.scales), strict=True))
        return sd_priors | {"r": Prior("lkj", (2,))}


@dataclass(frozen=True)
class SigmoidClusters(Clusters):
    """Each cluster has independent effects on the three parameters, and Stan samples them all."""

    size = 3
    is_correlated = False

    def split_integrated_and_sampled(
        self, levels: list[ClusterLevel]
    ) -> tuple[list[int], list[int]]:
        return [], [*range(len(levels))]

    def build_unit_transform(self, context: PriorContext, time: float) -> Floats:
        return np.diag(get_parameter_units(context.scales))

    def build_covariance(self, context: PriorContext, sd: Floats, r: Floats) -> Floats:
        return sd[..., None] ** 2 * np.eye(3)

    def get_sd_priors(self, study: Study, scales: Scales) -> list[Prior]:
        return _build_sd_priors(scales)


@dataclass(frozen=True)
class SigmoidCovariates(Covariates):
    """A covariate shifts all three parameters, or only log A if it changes within subjects."""

    suffixes = tuple(f":{name}" for name in PARAMETER_NAMES)

    def get_effect_units(self, scales: Scales) -> Floats:
        return get_parameter_units(scales)

    def get_prior_sds(self, scales: Scales) -> Floats:
        return np.array([1, 1, (scales.last_time - scales.first_time) / 2])
