"""Draws of subjects' effects, curves and measurements, given their data and a posterior draw.

Subjects are processed in blocks, so memory use does not grow with their number. All values are on
the model's standardized scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ratscli.common.arrays import Bools, Floats
from ratscli.common.progress import create_progress_bar
from ratscli.model.block import Block
from ratscli.model.design import Design
from ratscli.model.draws import Draws, count_draws
from ratscli.model.matrices import DesignMatrices
from ratscli.model.model import Model
from ratscli.model.terms.clusters import ClusterLevel
from ratscli.posterior.conditioning.censored import GHK_SEQUENCE_COUNT, CensoredBlock
from ratscli.posterior.conditioning.clusters import LevelConditional, NestedLevels, get_parent_codes
from ratscli.posterior.conditioning.gaussian import EffectPrior, GaussianBlock
from ratscli.posterior.conditioning.quadrature import QuadratureBlock
from ratscli.sampling.posterior import Posterior

MAX_BLOCK_VALUE_COUNT = 250_000  # rows times draws; small enough for the processor's cache
MAX_DRAW_COUNT = 20_000
LARGE_STUDY_SUBJECT_COUNT = 2000  # above which a study is large
MAX_LARGE_STUDY_DRAW_COUNT = 1000
MAX_CLUSTER_VALUE_COUNT = 5_000_000  # clusters times draws, all of which are in memory at once
MIN_DRAW_COUNT = 100  # below which the limit on cluster values does not thin the draws
_UNIFORM_ROW_COUNT = 6  # one row of random numbers for each of up to five effects, and one more
_RESIDUAL_ROW_INDEX = 3  # the row for residuals


@dataclass(frozen=True, eq=False)
class Conditioner:
    """Conditions the effects of subjects and clusters on their data, for each of `draws`.

    Every subject and time uses the same random numbers, so no result depends on what else is
    requested. Each marginal distribution is valid, but the draws of different subjects must not be
    combined. Dictionaries of cluster effects have indices into `levels` as their keys.
    """

    design: Design  # of the fitted study
    draws: Draws
    seed: int

    @classmethod
    def from_posterior(cls, posterior: Posterior, max_draws: int = MAX_DRAW_COUNT) -> Conditioner:
        """Return a conditioner on at most `max_draws` evenly thinned draws of `posterior`.

        A study with many subjects or clusters gets fewer draws, to bound time and memory.
        """
        study, clusters = posterior.study, posterior.model.clusters
        if len(study.subjects) > LARGE_STUDY_SUBJECT_COUNT:
            max_draws = min(max_draws, MAX_LARGE_STUDY_DRAW_COUNT)
        if clusters:
            cluster_count = sum(level.count for level in clusters.get_levels(study))
            memory_limit = max(MIN_DRAW_COUNT, MAX_CLUSTER_VALUE_COUNT // cluster_count)
            max_draws = min(max_draws, memory_limit)
        return cls(posterior.design, posterior.thin_draws(max_draws), posterior.settings.seed)

    @property
    def model(self) -> Model:
        return self.design.model

    @property
    def draw_count(self) -> int:
        """The number of posterior draws."""
        return count_draws(self.draws)

    @cached_property
    def _uniforms(self) -> Floats:
        """[row, draw]: a Latin hypercube sample, at the midpoints of its strata."""
        midpoints = np.tile(
            (np.arange(self.draw_count) + 0.5) / self.draw_count, (_UNIFORM_ROW_COUNT, 1)
        )
        return np.random.default_rng(self.seed).permuted(midpoints, axis=1)

    @cached_property
    def effect_normals(self) -> Floats:
        """[effect, draw]: the standard normal variates behind every subject's effects."""
        from scipy.special import ndtri

        return ndtri(np.delete(self._uniforms, _RESIDUAL_ROW_INDEX, axis=0))

    @cached_property
    def residual_variates(self) -> Floats:
        """[draw]: the standard normal or Student-t variates behind every predicted residual."""
        from scipy.special import ndtri, stdtrit

        uniforms = self._uniforms[_RESIDUAL_ROW_INDEX]
        return stdtrit(self.draws["nu"], uniforms) if self.model.tails else ndtri(uniforms)

    def iter_blocks(
        self, design: Design, label: str, subject_mask: Bools | None = None
    ) -> Iterator[Block]:
        """Yield the subjects of `design` in blocks, under a progress bar named `label`.

        `subject_mask` selects the subjects; the default is all.
        """
        total = len(design.study.subjects) if subject_mask is None else int(subject_mask.sum())
        values_per_row = self.draw_count * (GHK_SEQUENCE_COUNT // 8 if self.model.censoring else 1)
        with create_progress_bar(label, total) as progress_bar:
            for block in design.iter_blocks(MAX_BLOCK_VALUE_COUNT // values_per_row, subject_mask):
                yield block
                progress_bar.update(len(block.subjects))

    def iter_imputed_blocks(self, label: str, subject_mask: Bools | None = None) -> Iterator[Block]:
        """Yield blocks of the fitted subjects, completed with Stan's draws of latent variables.

        Those are censored responses, the responses that dropouts missed, and the weights of
        Student-t residuals. `label` names the progress bar, and `subject_mask` selects subjects.
        """
        design = self.design.with_dropout_rows
        latent_index = np.cumsum(design.is_latent) - 1  # of each row, among the latent responses
        for block in self.iter_blocks(design, label, subject_mask):
            if "unseen" in self.draws and (is_latent := design.is_latent[block.rows]).any():
                imputed = self.draws["unseen"].T[latent_index[block.rows]]
                block = replace(block, y=np.where(is_latent[:, :, None], imputed, block.y))
            if "weight" in self.draws:
                block = replace(block, weight=self.draws["weight"].T[block.rows])
            yield block

    @cached_property
    def levels(self) -> list[ClusterLevel]:
        """The sets of cluster effects of the fit, such as those of cages and of litters."""
        return self.model.clusters.get_levels(self.design.study) if self.model.clusters else []

    @cached_property
    def _nested_and_crossed_indices(self) -> tuple[list[int], list[int]]:
        clusters = self.model.clusters
        return clusters.split_integrated_and_sampled(self.levels) if clusters else ([], [])

    @property
    def nested_indices(self) -> list[int]:
        """The indices in `levels` of the nested cluster effects, which Stan integrated out.

        They are ordered from the smallest clusters to the largest, as in cages within rooms.
        """
        return self._nested_and_crossed_indices[0]

    @cached_property
    def crossed_effects(self) -> dict[int, Floats]:
        """The effects [cluster, draw, effect] of each level that Stan sampled."""
        effects, start = {}, 0
        for level_index in self._nested_and_crossed_indices[1]:
            stop = start + self.levels[level_index].count
            effects[level_index] = self.draws["crossed_effect"][:, start:stop].swapaxes(0, 1)
            start = stop
        return effects

    @cached_property
    def nested_conditionals(self) -> dict[int, LevelConditional]:
        """Each nested level's conditional distribution and draws, given the crossed effects."""
        if not self.nested_indices:
            return {}
        subject_batches = (
            (block.subjects, self.condition(block, self.crossed_effects).expand_log_likelihood())
            for block in self.iter_imputed_blocks("Clusters")
        )
        levels = [self.levels[index] for index in self.nested_indices]
        nested = NestedLevels(levels, self.draws, subject_batches)
        conditionals = nested.draw_conditionals(np.random.default_rng([self.seed, 2]))
        return dict(zip(self.nested_indices, conditionals, strict=True))

    @property
    def cluster_effects(self) -> dict[int, Floats]:
        """The effects [cluster, draw, effect] of every level, drawn jointly."""
        return self.crossed_effects | {
            index: conditional.effects for index, conditional in self.nested_conditionals.items()
        }

    def condition(self, block: Block, cluster_effects: dict[int, Floats]) -> GaussianBlock:
        """Condition the fitted subjects of `block` on their data, taking residuals as normal.

        The levels in `cluster_effects` have those effects, and other levels have none.
        """
        prior = self.build_prior(block, cluster_effects)
        return GaussianBlock(self.model, self.draws, block, prior)

    def build_prior(self, block: Block, cluster_effects: dict[int, Floats]) -> EffectPrior:
        """Return the prior of the effects of the fitted subjects in `block`.

        Its mean is the sum of each subject's `cluster_effects` [cluster, draw, effect] over levels.
        """
        covariance = self.model.subjects.get_covariance(self.draws, block.group)[None]
        mean = np.zeros((len(block.subjects) if cluster_effects else 1, *covariance.shape[1:3]))
        for level_index, effects in cluster_effects.items():
            codes = self.levels[level_index].codes[block.subjects]
            mean[..., : effects.shape[-1]] += effects[codes]
        return EffectPrior(mean, covariance)

    def _build_new_subject_prior(self, block: Block, levels: list[ClusterLevel]) -> EffectPrior:
        """Return the prior of the effects of the subjects in `block`, which were not fitted.

        `levels` has their cluster codes, which are negative for new clusters. A new cluster adds
        its level's covariance. A subject's innermost fitted nested cluster adds its conditional
        mean and covariance, so that the subject's data update it. Other clusters add their draws.
        """
        unclustered = self.build_prior(block, {})
        if not levels:
            return unclustered
        mean = unclustered.mean.repeat(len(block.subjects), 0)
        covariance = unclustered.covariance.repeat(len(block.subjects), 0)
        has_integrated_cluster = np.zeros(len(mean), dtype=bool)
        for index in [*self.nested_indices, *self.crossed_effects]:
            codes = levels[index].codes[block.subjects]
            is_fitted = codes >= 0
            level_covariance = levels[index].get_covariance(self.draws)
            effect_count = level_covariance.shape[-1]
            covariance[~is_fitted, :, :effect_count, :effect_count] += level_covariance
            is_integrated = is_fitted & ~has_integrated_cluster & (index in self.nested_indices)
            if is_integrated.any():
                conditional = self.nested_conditionals[index]
                mean[is_integrated, :, :2] += conditional.mean[codes[is_integrated]]
                covariance[is_integrated, :, :2, :2] += conditional.covariance[codes[is_integrated]]
            if (is_drawn := is_fitted & ~is_integrated).any():
                mean[is_drawn, :, :effect_count] += self.cluster_effects[index][codes[is_drawn]]
            has_integrated_cluster |= is_integrated
        return EffectPrior(mean, covariance)

    def get_sampled_effects(self, block: Block) -> Floats | None:
        """Return Stan's draws [subject, draw, effect] for `block`, or None if Stan made none."""
        if "effect" not in self.draws:
            return None
        return self.draws["effect"][:, block.subjects].swapaxes(0, 1)

    def iter_fitted_subjects(
        self, label: str = "Subjects", subject_mask: Bools | None = None
    ) -> Iterator[SubjectPosterior]:
        """Yield the posterior of each block of fitted subjects, under a progress bar named `label`.

        `subject_mask` selects the subjects; the default is all.
        """
        for block in self.iter_imputed_blocks(label, subject_mask):
            prior = self.build_prior(block, self.cluster_effects)
            yield SubjectPosterior(self, block, prior, self.get_sampled_effects(block))

    def iter_new_subjects(self, design: Design, label: str) -> Iterator[SubjectPosterior]:
        """Yield the posterior of each block of the subjects of `design`, which were not fitted.

        Their data update their effects, but not the posterior draws. `design` has the fit's cluster
        factors, with negative codes for new clusters. `label` names the progress bar.
        """
        model, levels = self.model, self._get_new_subject_levels(design)
        for block in self.iter_blocks(design, label):
            prior, effects = self._build_new_subject_prior(block, levels), None
            rng = np.random.default_rng(self.seed)
            if model.residuals.is_serial and model.curve.is_linear:
                if block.is_censored.any():
                    block = CensoredBlock(model, self.draws, block, prior, rng).impute_censored(rng)
            elif not model.is_gaussian and block.time.size:
                effects = QuadratureBlock(model, self.draws, block, prior).draw_effects(rng)
            elif not model.is_gaussian:
                effects = self._draw_prior_effects(prior, len(block.subjects))
            yield SubjectPosterior(self, block, prior, effects)

    def _draw_prior_effects(self, prior: EffectPrior, subject_count: int) -> Floats:
        """Return [subject, draw, effect]: draws from `prior`, for subjects without data."""
        cholesky = np.linalg.cholesky(prior.covariance)
        deviations = np.einsum("nsab,bs->nsa", cholesky, self.effect_normals[: cholesky.shape[-1]])
        return prior.mean + deviations + np.zeros((subject_count, 1, 1))

    def _get_new_subject_levels(self, design: Design) -> list[ClusterLevel]:
        """Return the cluster levels of `design`, whose subjects were not fitted.

        A cluster without fitted subjects is new, and gets code -1. A subject in a fitted cluster is
        assigned to the outer clusters that contain that cluster in the fit.
        """
        if not self.model.clusters:
            return []
        new_levels = self.model.clusters.get_levels(design.study)
        levels = [
            replace(level, codes=np.where(np.isin(level.codes, fitted.codes), level.codes, -1))
            for level, fitted in zip(new_levels, self.levels, strict=True)
        ]
        for inner, outer in pairwise(self.nested_indices):
            is_fitted = levels[inner].codes >= 0
            parent_codes = get_parent_codes(self.levels[inner], self.levels[outer])
            levels[outer].codes[is_fitted] = parent_codes[levels[inner].codes[is_fitted]]
        return levels


@dataclass(frozen=True, eq=False)
class SubjectPosterior:
    """The posterior of the effects, curves and measurements of one block of subjects."""

    conditioner: Conditioner
    block: Block
    prior: EffectPrior
    sampled_effects: Floats | None  # None where exact Gaussian conditioning draws them

    @cached_property
    def _gaussian(self) -> GaussianBlock:
        return GaussianBlock(self.conditioner.model, self.conditioner.draws, self.block, self.prior)

    @cached_property
    def effects(self) -> Floats:
        """[subject, draw, effect]: each subject's effects plus those of its clusters."""
        if self.sampled_effects is not None:
            return self.sampled_effects
        return self._gaussian.draw_effects(self.conditioner.effect_normals)

    @cached_property
    def beta(self) -> Floats:
        """[draw, coefficient] of the block's group."""
        return self.conditioner.model.get_coefficients(self.conditioner.draws, self.block.group)

    def build_matrices(self, time: float, covariates: Floats | None = None) -> DesignMatrices:
        """Return the design [subject, 1] at `time`, with each subject's latest covariates by then.

        For subjects without data, pass encoded `covariates` [draw, column] to get [1, draw].
        """
        model, block = self.conditioner.model, self.block
        if covariates is not None:
            return model.build_matrices(np.full((1, len(covariates)), time), covariates[None])
        times = np.full((len(block.subjects), 1), time)
        if not block.time.size:
            return model.build_matrices(times)
        latest_visit = np.maximum((block.time <= time).sum(1) - 1, 0)
        covariates = block.matrices.covariates[np.arange(len(latest_visit)), latest_visit, None]
        return model.build_matrices(times, covariates)

    def compute_curve(self, time: float) -> Floats:
        """Return [subject, draw]: each subject's curve at `time`, without a residual."""
        matrices = self.build_matrices(time)
        return self.conditioner.model.compute_mean(self.beta, self.effects, matrices)

    def draw_measurement(self, time: float, covariates: Floats | None = None) -> Floats:
        """Return [subject, draw]: predictive draws of a measurement at `time`.

        At the first visit that a dropout missed they are Stan's draws, which condition on the
        dropout. For subjects without data, `covariates` may give encoded values [draw, column].
        """
        measurements, block = self._draw_response(time, covariates), self.block
        is_dropout_visit = block.is_dropout_row & (block.time == time)
        if is_dropout_visit.any():
            measurements[is_dropout_visit.any(1)] = block.y[is_dropout_visit]
        return measurements

    def _draw_response(self, time: float, covariates: Floats | None) -> Floats:
        """Return [subject, draw]: the curve at `time` and `covariates`, plus a drawn residual.

        A correlated residual is conditioned on the subject's residuals at other times, so a visit
        that was measured is predicted from the other visits.
        """
        model, draws, block = self.conditioner.model, self.conditioner.draws, self.block
        matrices, z = self.build_matrices(time, covariates), self.conditioner.residual_variates
        neighbors = model.residuals.condition_on_neighbors(draws, block, time)
        if neighbors and self.sampled_effects is None:
            mean, sd = self._gaussian.predict_response(matrices, neighbors)
            return mean + sd * z
        curve = model.compute_mean(self.beta, self.effects, matrices)
        if neighbors:
            neighbor_index = np.arange(len(curve))[:, None], neighbors.visits
            neighbor_curve = model.compute_mean(
                self.beta, self.effects[:, None], block.matrices[neighbor_index][:, :, None]
            )
            neighbor_sd = model.compute_residual_sd(draws, block.group, neighbor_curve)
            neighbor_z = (block.y[neighbor_index] - neighbor_curve) / neighbor_sd
            z = (neighbors.weights * neighbor_z).sum(1) + np.sqrt(neighbors.variance) * z
        return curve + model.compute_residual_sd(draws, block.group, curve) * z
