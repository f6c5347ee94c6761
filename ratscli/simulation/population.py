"""The population from which studies are simulated: that of a fit, or one with stated parameters."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import factorize_rows
from ratscli.data.study import ColumnNames, Factor, Study, find_nearest_visit
from ratscli.model.curves.curve import Curve
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.priors import Priors
from ratscli.model.scales import Scales
from ratscli.model.specification.variants import CLASSIC_DEFAULT
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.clusters import Clusters
from ratscli.model.terms.groups import Groups
from ratscli.model.terms.residuals import Residuals
from ratscli.model.terms.subjects import Subjects
from ratscli.results.fit import Fit

# The posterior probability from which a label that recurs across groups is taken for one cluster.
MIN_SHARED_LABEL_PROBABILITY = 0.9
MIN_ATTENDANCE = 0.75  # of the visits that were due, for the schedule to be simulated as planned
_REQUIRED_PARAMETERS = ("intercept", "slope", "intercept_sd", "slope_sd", "sigma")
_SUBJECT_SDS = ("intercept_sd", "slope_sd")
_CLUSTER_SDS = ("cluster_intercept_sd", "cluster_slope_sd")


class LineParameters(TypedDict, total=False):
    """The parameters of a line for each subject. Intercepts, their SDs and r are at time 0."""

    intercept: float
    slope: float
    intercept_sd: float
    slope_sd: float
    r: float
    cluster_intercept_sd: float
    cluster_slope_sd: float
    sigma: float
    rho: float


@dataclass(frozen=True, eq=False)
class ClusterLayout:
    """How the clusters of one column are distributed over the groups."""

    name: str
    stratum: Ints  # per group; groups with the same code share their clusters
    size: int = 0  # how many subjects of one group a cluster holds in the template study
    # The cluster of each subject of the template study.
    template_codes: Ints = field(default_factory=lambda: np.zeros(0, dtype=int))


@dataclass(frozen=True, eq=False)
class Population:
    """A model, draws of its parameters, and a template study whose design is imitated."""

    model: Model
    draws: Draws
    template: Study
    groups: tuple[str, ...] = ()
    factors: tuple[Factor, ...] = ()

    @classmethod
    def from_fit(cls, fit: Fit) -> Population:
        """Return the population that `fit` estimates, at the means of any covariates."""
        model, study = replace(fit.model, covariates=None), fit.study
        return cls(model, fit.posterior.draws, study, study.groups, study.factors)

    @cached_property
    def shared_times(self) -> Floats | None:
        """The planned visit times, if the template's subjects mostly attended until they left."""
        study, planned = self.template, self.model.residuals.get_planned_times(self.template)
        if planned is None:
            return None
        visit_number = pd.Series(find_nearest_visit(planned, study.time) + 1)
        due_count = visit_number.groupby(study.subject).max().sum()
        return planned if len(study.time) >= MIN_ATTENDANCE * due_count else None

    @cached_property
    def cluster_layouts(self) -> list[ClusterLayout]:
        """The layout of each cluster column, starting with the one whose clusters are smallest."""
        if not (clusters := self.model.clusters):
            return []
        if not self.template.clusters:  # with stated parameters, each group has its own clusters
            return [
                ClusterLayout(name, np.arange(self.model.groups.count)) for name in clusters.names
            ]
        layouts = [self._infer_cluster_layout(clusters, name) for name in clusters.names]
        return sorted(layouts, key=lambda layout: -layout.template_codes.max())

    def _infer_cluster_layout(self, clusters: Clusters, name: str) -> ClusterLayout:
        """Return the layout of the cluster column `name`, as in the template study.

        Clusters that span groups add power, so they are simulated only where the fit's clearly do.
        """
        study, cluster = self.template, self.template.get_cluster(name)
        spanned = set(study.get_spanned_factors(cluster))
        if name in clusters.recurring:
            share = self.draws["label_share"][:, [*clusters.recurring].index(name)]
            if np.mean(share > 0.5) < MIN_SHARED_LABEL_PROBABILITY:
                spanned -= set(clusters.recurring[name])
        stratum = study.get_cell_codes([f.name for f in study.factors if f.name not in spanned])
        codes = factorize_rows(cluster.codes, stratum[study.subject_group])
        if self.factors is not study.factors:  # a planned control and treated group replace them
            is_nested_in_groups = stratum.any() or not spanned
            stratum = np.arange(2) if is_nested_in_groups else np.zeros(2, dtype=int)
        within_group = codes
        if len(set(stratum)) < len(stratum):
            within_group = factorize_rows(cluster.codes, study.subject_group)
        return ClusterLayout(
            name, stratum, round(len(within_group) / (within_group.max() + 1)), codes
        )


def build_stated_population(parameters: LineParameters, has_times: bool) -> Population:
    """Return a population of lines with these `parameters`, or raise InputError.

    `has_times` says whether the user gave the visit times, which no template study supplies here.
    """
    _check_parameters(parameters, has_times)
    subject_sd, cluster_sd = (
        np.maximum([parameters.get(name, 0) for name in names], 1e-100)  # Cholesky needs above 0
        for names in (_SUBJECT_SDS, _CLUSTER_SDS)
    )
    r, rho = parameters.get("r", 0), parameters.get("rho", 0)
    draws = {
        "beta": np.array([[[parameters["intercept"], parameters["slope"]]]], dtype=float),
        "Sigma": (np.outer(subject_sd, subject_sd) * [[1, r], [r, 1]])[None],
        "Sigma_cluster": np.diag(cluster_sd**2)[None, None],
        "sigma": np.array([[parameters["sigma"]]]),
    }
    if rho:
        draws["log_rho"] = np.log([rho])
    # These scales are the identity, so the standardized parameters are the stated ones.
    scales = Scales(
        mean_time=0, time_sd=1, first_time=0, last_time=1, level=0, response_sd=1, log=False
    )
    model = Model(
        variant=CLASSIC_DEFAULT,
        scales=scales,
        priors=Priors("custom", {}, effect_time=0),
        curve=Curve(),
        subjects=Subjects(),
        residuals=AR1() if rho else Residuals(),
        groups=Groups(follow_up=((0, 1),)),
        clusters=Clusters(("cluster",)) if parameters.keys() & _CLUSTER_SDS else None,
    )
    codes, values = np.zeros(0, dtype=int), np.zeros(0)
    empty = Study(ColumnNames(), pd.Index([]), (), codes, codes, values, values, pd.DataFrame())
    return Population(model, draws, empty)


def _check_parameters(parameters: LineParameters, has_times: bool) -> None:
    """Raise InputError if the times or one of `parameters` is missing or out of range."""
    missing = [name for name in _REQUIRED_PARAMETERS if name not in parameters]
    if not has_times:
        missing.append("times")
    if missing:
        options = ", ".join(f"--{name.replace('_', '-')}" for name in missing)
        raise InputError(f"Give a saved fit, or state the population. Still needed: {options}.")
    sds = np.array(
        [parameters.get(name, 0) for name in (*_SUBJECT_SDS, *_CLUSTER_SDS, "sigma")], float
    )
    is_finite = np.all(np.abs(np.array([*parameters.values()], dtype=float)) < 1e100)
    has_valid_correlations = abs(parameters.get("r", 0)) < 1 and 0 <= parameters.get("rho", 0) < 1
    if not (is_finite and sds.min() >= 0 and has_valid_correlations):
        raise InputError(
            "SDs must be 0 or more, --r between -1 and 1, and --rho from 0 to below 1."
        )
