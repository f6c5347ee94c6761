"""The columns of W = [X y] and of each block's M in stan/marginal.stan, and their fixed priors."""

from dataclasses import dataclass, field

import numpy as np

from ratscli.backends.stan_input import name_coefficient_draws
from ratscli.common.arrays import Floats, Ints
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import is_nested
from ratscli.common.formatting import format_quoted_list
from ratscli.model.design import Design
from ratscli.model.draws import Draws
from ratscli.model.model import Model
from ratscli.model.specification.knots import MAX_LINKED_COEFFICIENTS
from ratscli.model.terms.clusters import ClusterLevel, split_nested_and_crossed

MAX_CROSSED_CLUSTERS = 50


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """The order of a block's coefficients. Each group is a block, unless clusters span groups.

    The columns of M are the curves of the block's own groups, the shared bends, the shared baseline
    of a randomized study, the covariates, the crossed clusters, the distances of censored responses
    from their limits, and y. The shared bends and baseline are only prior means, so W has no column
    for them.
    """

    model: Model
    nested: list[ClusterLevel]
    crossed: list[ClusterLevel]
    block_count: int
    # The censored rows whose distances are coefficients, in the order of their columns
    truncated_rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=int))

    @classmethod
    def from_design(cls, design: Design) -> ColumnLayout:
        """Return the layout for `design`. Raise InputError if its clusters need too large an M."""
        model, study = design.model, design.study
        levels = model.clusters.get_levels(study) if model.clusters else []
        nested, crossed = ([levels[i] for i in part] for part in split_nested_and_crossed(levels))
        is_separable = not nested or is_nested(nested[-1].codes, study.subject_group)
        layout = cls(model, nested, crossed, model.groups.count if is_separable else 1)
        names = format_quoted_list([factor.name for factor in study.clusters])
        if layout.crossed_count > MAX_CROSSED_CLUSTERS:
            raise InputError(
                f"{names} are crossed, not nested, which takes {layout.crossed_count:,} further "
                f"sets of effects; the limit is {MAX_CROSSED_CLUSTERS}. Keep the --cluster that "
                "matters most."
            )
        if layout.own_count > MAX_LINKED_COEFFICIENTS:
            raise InputError(
                f"Labels of {names} recur across {study.names.group}, which ties "
                f"{layout.own_count} coefficients together; the limit is "
                f"{MAX_LINKED_COEFFICIENTS}. Give clusters that differ different labels, or fit "
                "fewer groups or a simpler --curve."
            )
        return layout

    @property
    def curve_count(self) -> int:
        """The number of coefficients of one group's curve."""
        return len(self.model.curve.columns)

    @property
    def own_count(self) -> int:
        """The number of coefficients that belong to one block alone."""
        return self.curve_count * self.model.groups.count // self.block_count

    @property
    def crossed_count(self) -> int:
        """The number of crossed clusters, each of which has an intercept and a slope."""
        return sum(level.count for level in self.crossed)

    @property
    def baseline_columns(self) -> slice:
        """The columns of M for the values that all groups share before treatment."""
        model = self.model
        start = self.own_count + model.curve.penalized_count * (model.groups.count > 1)
        return slice(start, start + (len(model.randomization.times) if model.randomization else 0))

    @property
    def covariate_columns(self) -> slice:
        """The columns of M for the covariates."""
        start = self.baseline_columns.stop
        return slice(start, start + len(self.model.column_names) - self.curve_count)

    @property
    def crossed_columns(self) -> slice:
        """The columns of M for the crossed clusters."""
        start = self.covariate_columns.stop
        return slice(start, start + 2 * self.crossed_count)

    @property
    def M_size(self) -> int:
        return self.crossed_columns.stop + len(self.truncated_rows) + 1

    def get_block(self, group: Ints | int) -> Ints:
        """Return the block of each `group`."""
        return np.multiply(group, self.block_count > 1)

    def get_curve_columns(self, group: Ints | int) -> Ints:
        """Return [..., coefficient]: the columns of the curve of each `group`, in M and in W."""
        start = np.multiply(group, self.curve_count * (self.block_count == 1))
        return np.add.outer(start, np.arange(self.curve_count))

    def build_W(self, design: Design, y: Floats) -> Floats:
        """Return W for the rows of `design`, with the responses `y`."""
        study, X, rows = design.study, design.matrices.X, np.arange(len(y))[:, None]
        start = self.own_count + X.shape[1] - self.curve_count  # of the crossed clusters
        W = np.zeros((len(y), start + 2 * self.crossed_count + len(self.truncated_rows) + 1))
        W[rows, self.get_curve_columns(study.group)] = X[:, : self.curve_count]
        W[:, self.own_count : start] = X[:, self.curve_count :]
        for level in self.crossed:
            columns = start + 2 * level.codes[study.subject, None] + (0, 1)
            W[rows, columns] = design.matrices.Z[:, :2]
            start += 2 * level.count
        W[self.truncated_rows, np.arange(start, W.shape[1] - 1)] = -study.censored_side[
            self.truncated_rows
        ]
        W[:, -1] = y
        return W

    def build_fixed_prior(self, offset: Floats) -> Floats:
        """Return [block, M_size, M_size]: the cross-products of the priors' pseudo-observations.

        Stan's coefficients are differences from `offset` [group, column of the design's X], which
        must be zero for the penalized bends.
        """
        model, indices = self.model, np.arange(self.M_size)
        prior = np.zeros((self.block_count, self.M_size, self.M_size))

        def add_prior(block: Ints | int, columns: Ints, matrix: Floats, mean: Floats) -> None:
            """Add the prior `matrix @ coefficients ~ normal(mean, 1)` on these `columns`."""
            rows, all_columns = np.column_stack([matrix, mean]), np.append(columns, -1)
            prior[block, all_columns[:, None], all_columns] += rows.T @ rows

        matrix, mean = model.curve.get_normal_priors(model.prior_context).whiten()
        curve_offset, covariate_offset = np.split(offset, [self.curve_count], axis=1)
        for group, beta in enumerate(curve_offset):
            block, columns = self.get_block(group), self.get_curve_columns(group)
            add_prior(block, columns, matrix, mean - matrix @ beta)
            if model.randomization:
                X = model.curve.build_X(model.scales, np.array(model.randomization.times))
                constraint = model.randomization.get_constraint_matrix(X)
                # The shared values are differences from the first group's offset curve.
                difference = constraint[:, : len(beta)] @ (curve_offset[0] - beta)
                columns = np.append(columns, indices[self.baseline_columns])
                add_prior(block, columns, constraint, difference)
        if model.covariates:
            matrix, mean = model.covariates.get_normal_priors(model.prior_context).whiten()
            mean = mean - matrix @ covariate_offset[0]
            add_prior(0, indices[self.covariate_columns], matrix, mean)
        return prior

    def read_coefficients(self, beta: Floats, offset: Floats) -> Draws:
        """Return the draws in Stan's `beta`, with the `offset` of `build_fixed_prior` added."""
        curve_beta = beta[:, : self.block_count * self.own_count]
        last_block = beta[:, (self.block_count - 1) * self.own_count :]  # as the columns of M
        draws = name_coefficient_draws(
            self.model,
            curve_beta.reshape(len(beta), -1, self.curve_count) + offset[:, : self.curve_count],
            last_block[:, self.covariate_columns] + offset[0, self.curve_count :],
        )
        if self.crossed:
            effects = last_block[:, self.crossed_columns]
            draws["crossed_effect"] = effects.reshape(len(beta), -1, 2)
        return draws
