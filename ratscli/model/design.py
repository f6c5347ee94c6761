"""A model applied to a study: the standardized response and the design matrices of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.common.factor_codes import factorize_rows, group_indices
from ratscli.data.study import Study
from ratscli.model.block import Block
from ratscli.model.matrices import DesignMatrices
from ratscli.model.model import Model
from ratscli.model.scales import get_clipped_response


@dataclass(frozen=True, eq=False)
class Design:
    model: Model
    study: Study

    @cached_property
    def matrices(self) -> DesignMatrices:
        """The design matrices, with a row for each measurement."""
        covariates = self.model.covariates
        coded = covariates.encode(self.study.covariates) if covariates else None
        return self.model.build_matrices(self.study.time, coded)

    @cached_property
    def y(self) -> Floats:
        """The standardized responses, with its limit in place of each censored one."""
        return self.model.scales.standardize(get_clipped_response(self.study))

    @cached_property
    def with_dropout_rows(self) -> Design:
        """This design plus a row, with y NaN, at each visit where a dropout model needs one."""
        dropout = self.model.dropout
        return Design(self.model, dropout.add_dropout_rows(self.study)) if dropout else self

    @cached_property
    def is_latent(self) -> Bools:
        """Per row: whether its response is a parameter, being censored or missed by a dropout."""
        return self.study.is_censored | np.isnan(self.study.response)

    def sum_by_subject(self, values: Floats) -> Floats:
        """Return `values`, given as [row, ...], summed over each subject's rows."""
        has_rows = self.study.row_counts > 0
        sums = np.zeros((len(has_rows), *values.shape[1:]))
        sums[has_rows] = np.add.reduceat(values, self.study.first_row[has_rows])
        return sums

    def compute_cross_products(self, Z: Floats, W: Floats) -> Floats:
        """Return Z' W over each subject's rows, as [subject, column of Z, column of W]."""
        return np.stack([self.sum_by_subject(z[:, None] * W) for z in Z.T], axis=1)

    def split_by_group(self, values: Floats) -> list[Floats]:
        """Return `values`, given as [row, ...], as one array for each group."""
        if self.model.groups.count == 1:
            return [values]
        return [values[rows] for rows in group_indices(self.study.group, self.model.groups.count)]

    def iter_blocks(self, max_rows: int, is_included: Bools | None = None) -> Iterator[Block]:
        """Yield blocks of about `max_rows` rows that hold each included subject once.

        The subjects of a block have equally many rows and equally many censored rows. They also
        have the same times, if the residual covariance is defined only on a schedule.
        """
        study = self.study
        kind = get_schedule_codes(study) if self.model.residuals.schedule else study.subject_group
        censored_counts = np.bincount(study.subject[study.is_censored], minlength=len(kind))
        included = np.arange(len(kind)) if is_included is None else np.flatnonzero(is_included)
        row_counts = study.row_counts
        codes = factorize_rows(kind[included], row_counts[included], censored_counts[included])
        for indices in group_indices(codes):
            members = included[indices]
            size = max(1, max_rows // max(row_counts[members[0]], 1))
            yield from map(self._build_block, np.split(members, range(size, len(members), size)))

    def _build_block(self, subjects: Ints) -> Block:
        """Return the block of `subjects`, which must share a group and a number of rows."""
        rows = self.study.get_subject_rows(subjects)
        return Block(
            group=int(self.study.subject_group[subjects[0]]),
            subjects=subjects,
            rows=rows,
            matrices=self.matrices.take(rows),
            y=self.y[rows][..., None],
            censored_side=self.study.censored_side[rows],
            is_dropout_row=np.isnan(self.y[rows]),
        )


def get_schedule_codes(study: Study) -> Ints:
    """Return, per subject, a code that subjects share if their group and times are the same."""
    group_and_count = factorize_rows(study.subject_group, study.row_counts)
    schedule = np.zeros_like(group_and_count)
    for members in group_indices(group_and_count):
        times = study.time[study.get_subject_rows(members).T]
        schedule[members] = factorize_rows(group_and_count[members], *times)
    return factorize_rows(group_and_count, schedule)
