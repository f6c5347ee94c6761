"""Random effects of clusters, such as cages and litters: an intercept and a slope for each.

Draws: Sigma_cluster [column, effect, effect]; label_share [recurring column]; and crossed_effect
[cluster, effect], which holds in turn the clusters of each level whose effects Stan samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.common.factor_codes import factorize_rows, is_nested
from ratscli.data.study import Study
from ratscli.model.distributions import (
    Prior,
    build_vague_sd_prior,
    compute_lkj_log_density,
    compute_lkj_sd,
    compute_logit_beta_log_density,
    draw_correlation,
)
from ratscli.model.draws import Draws, split_covariance, take_draws
from ratscli.model.priors import PriorContext
from ratscli.model.scales import Scales, VarianceComponents
from ratscli.model.terms.subjects import build_line_transform
from ratscli.model.terms.term import UNINFORMED_SD_RATIO, Rng, Term


@dataclass(frozen=True, eq=False)
class ClusterLevel:
    """One set of random effects. A cluster column has one, or two if its labels recur."""

    column: int  # index into `Clusters.names`
    codes: Ints  # each subject's cluster; negative for a cluster that is not in the fit
    count: int  # of clusters
    # A column whose labels recur across groups splits its variance between two levels: the label,
    # and the label within each group. The parameter label_share is the first one's fraction.
    # This is 0 for a level with all of its column's variance, n for the label of the nth recurring
    # column (counting from 1), and -n for that label within groups.
    share: int = 0

    def get_covariance(self, draws: Draws) -> Floats:
        """Return the covariance of one cluster's effects, as [draw, effect, effect].

        It is the column's covariance, times this level's fraction of it if the labels recur.
        """
        total = draws["Sigma_cluster"][:, self.column]
        if not self.share:
            return total
        share = draws["label_share"][:, abs(self.share) - 1, None, None]
        return total * (share if self.share > 0 else 1 - share)


def split_nested_and_crossed(levels: list[ClusterLevel]) -> tuple[list[int], list[int]]:
    """Return the indices of the nested chain of `levels` with most clusters, and of the others.

    Each list starts from the level with the smallest clusters.
    """
    order = sorted(range(len(levels)), key=lambda index: -len(np.unique(levels[index].codes)))
    chains = [
        list(chain)
        for length in range(len(levels) + 1)
        for chain in combinations(order, length)
        if all(is_nested(levels[a].codes, levels[b].codes) for a, b in pairwise(chain))
    ]
    nested = max(chains, key=lambda chain: sum(levels[index].count for index in chain))
    return nested, [index for index in order if index not in nested]


def get_standardized_prior_time(context: PriorContext) -> float:
    """Return the study's mean time, where the cluster priors apply, on the time axis of Z."""
    return (context.scales.mean_time - context.priors.effect_time) / context.scales.time_sd


@dataclass(frozen=True)
class Clusters(Term):
    """A label that recurs across groups may be one litter split between them, or a cage in each.

    The file cannot say which. So each label has an effect, each label within a group has another,
    and the data decide how the two share the column's variance.
    """

    names: tuple[str, ...]  # of the cluster columns
    # For each column whose labels recur, the group factors across which they do.
    recurring: dict[str, tuple[str, ...]] = field(default_factory=dict)

    size = 2  # the number of effects of a cluster, which add to the first effects of its subjects
    is_correlated = True

    @property
    def sd_names(self) -> list[str]:
        return [f"sigma_cluster[{k + 1}]" for k in range(self.size)]

    def get_levels(self, study: Study) -> list[ClusterLevel]:
        """Return a level for each cluster column of `study`, and a second if its labels recur."""
        levels = []
        for column, name in enumerate(self.names):
            factor = study.get_cluster(name)
            share = [*self.recurring].index(name) + 1 if name in self.recurring else 0
            levels.append(ClusterLevel(column, factor.codes, len(factor.levels), share))
            if share:
                cell = study.get_cell_codes(self.recurring[name])
                cell_count = cell.max() + 1
                codes = factor.codes * cell_count + cell[study.subject_group]
                levels.append(ClusterLevel(column, codes, len(factor.levels) * cell_count, -share))
        return levels

    def split_integrated_and_sampled(
        self, levels: list[ClusterLevel]
    ) -> tuple[list[int], list[int]]:
        """Return the indices of the `levels` that Stan integrates out, and of those it samples."""
        return split_nested_and_crossed(levels)

    def count_clusters_within_cells(self, study: Study, name: str) -> int:
        """Return the number of clusters in column `name`, if a recurring label is new each time."""
        cell = study.get_cell_codes(self.recurring.get(name, ()))[study.subject_group]
        return int(factorize_rows(study.get_cluster(name).codes, cell).max()) + 1

    def build_unit_transform(self, context: PriorContext, time: float) -> Floats:
        """Return the matrix from standardized effects to user units, with the level at `time`."""
        return build_line_transform(context, time, self.size)

    def get_units(self, context: PriorContext) -> Floats:
        """Return the size of each standardized effect in the units of its prior."""
        return np.diag(self.build_unit_transform(context, context.priors.effect_time))

    def compute_sds_and_correlations(
        self, context: PriorContext, draws: Draws, time: float
    ) -> tuple[Floats, Floats]:
        """Return the SDs in the user's units and the correlations, with intercepts at `time`.

        They are [effect, column, draw] and [column, draw, effect, effect].
        """
        transform = self.build_unit_transform(context, time)
        sd, correlation = split_covariance(transform @ draws["Sigma_cluster"] @ transform.T)
        return sd.T, correlation.swapaxes(0, 1)

    def build_covariance(self, context: PriorContext, sd: Floats, r: Floats) -> Floats:
        """Return Sigma_cluster, from standardized `sd` and the correlation `r` at the mean time."""
        factor = np.zeros((*r.shape, 2, 2))
        factor[..., 0, 0], factor[..., 1, 0], factor[..., 1, 1] = 1, r, np.sqrt(1 - r**2)
        move_intercept = np.array([[1, -get_standardized_prior_time(context)], [0, 1]])
        factor = move_intercept @ (sd[..., None] * factor)
        return factor @ factor.mT

    def draw_effects(self, study: Study, parameters: Draws, rng: Rng) -> Floats:
        """Return the sum of new cluster effects for each subject of `study`: [subject, effect]."""
        effects = np.zeros((len(study.subjects), self.size))
        for level in self.get_levels(study):
            factor = np.linalg.cholesky(level.get_covariance(take_draws(parameters, None))[0])
            effects += (rng.standard_normal((level.count, self.size)) @ factor.T)[level.codes]
        return effects

    def get_sd_priors(self, study: Study, scales: Scales) -> list[Prior]:
        """Return the default prior of each of `sd_names`, scaled to how subjects differ."""
        components = VarianceComponents.estimate(study, scales)
        return [build_vague_sd_prior(components.level), build_vague_sd_prior(components.slope)]

    def get_default_priors(self, study: Study, context: PriorContext) -> dict[str, Prior]:
        priors = dict(zip(self.sd_names, self.get_sd_priors(study, context.scales), strict=True))
        if self.is_correlated:
            priors["r_cluster"] = Prior("lkj", (1,))
        if self.recurring:
            priors["label_share"] = Prior("beta", (0.5, 0.5))
        return priors

    def compute_log_priors(self, context: PriorContext, draws: Draws) -> Iterator[Floats]:
        priors = context.priors
        sd, r = self.compute_sds_and_correlations(context, draws, context.scales.mean_time)
        for name, values in zip(self.sd_names, sd, strict=True):
            yield priors[name].compute_log_density(values)
        if self.is_correlated:
            yield compute_lkj_log_density(priors["r_cluster"], r)
        if self.recurring:
            yield compute_logit_beta_log_density(priors["label_share"], draws["label_share"].T)

    def find_uninformed_quantities(self, context: PriorContext, draws: Draws) -> Iterator[str]:
        if self.is_correlated:
            _, r = self.compute_sds_and_correlations(context, draws, context.scales.mean_time)
            prior_sd = compute_lkj_sd(context.priors["r_cluster"], 2)
            if r.std(1)[:, 0, 1].max() > UNINFORMED_SD_RATIO * prior_sd:
                yield "r_cluster"

    def draw_parameters(self, context: PriorContext, rng: Rng) -> Draws:
        priors, column_count = context.priors, len(self.names)
        sd = np.column_stack([priors[name].draw(rng, column_count) for name in self.sd_names])
        r = np.zeros(column_count)
        if self.is_correlated:
            r = np.array([draw_correlation(2, priors["r_cluster"].args[0], rng)[0, 1] for _ in sd])
        covariance = self.build_covariance(context, sd / self.get_units(context), r)
        parameters = {"Sigma_cluster": covariance}
        if self.recurring:
            parameters["label_share"] = priors["label_share"].draw(rng, len(self.recurring))
        return parameters
