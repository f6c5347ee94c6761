"""Sufficient statistics: a few units in place of many subjects, or clusters, of one pattern.

Units of one pattern have the same covariance, so an orthonormal rotation among them leaves the
likelihood unchanged. The rotation used here gives their scaled mean, and contrasts between them.
All but a few of the contrasts are zero, and are dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ratscli.common.arrays import Floats, Ints
from ratscli.common.factor_codes import factorize_rows, group_indices

if TYPE_CHECKING:
    from scipy import sparse

RANK_TOLERANCE = 1e-12


class Rotation(NamedTuple):
    """The rotation of a pattern that has several units."""

    members: Ints  # the original units
    loadings: Floats  # [member, reduced unit]: orthonormal columns, of which the first is constant


@dataclass(frozen=True, eq=False)
class ReducedLevel:
    """One level's reduced units. Those of a pattern are consecutive, and its mean comes first."""

    pattern: Ints  # of each original unit; patterns are numbered in the order of their groups
    rotations: dict[int, Rotation]  # by pattern; a pattern of one unit has none

    @cached_property
    def first_unit(self) -> Ints:
        """The first reduced unit of each pattern, and then the number of reduced units."""
        counts = np.ones(self.pattern.max() + 1, dtype=int)
        counts[[*self.rotations]] = [each.loadings.shape[1] for each in self.rotations.values()]
        return np.append(0, counts.cumsum())

    @cached_property
    def representative(self) -> Ints:
        """For each reduced unit, an original unit of its pattern."""
        return np.unique(self.pattern, return_index=True)[1].repeat(np.diff(self.first_unit))

    @cached_property
    def pattern_size(self) -> Ints:
        """For each reduced unit, its pattern's number of original units, or 0 for a contrast."""
        sizes = np.zeros(self.first_unit[-1], dtype=int)
        sizes[self.first_unit[:-1]] = np.bincount(self.pattern)
        return sizes

    @cached_property
    def loadings(self) -> sparse.csr_array:
        """The whole rotation, as [original unit, reduced unit]."""
        from scipy import sparse

        singles = np.flatnonzero(np.bincount(self.pattern)[self.pattern] == 1)
        members = [singles, *(each.members for each in self.rotations.values())]
        units = [self.first_unit[self.pattern[singles]]]
        units += [np.arange(*self.first_unit[index : index + 2]) for index in self.rotations]
        blocks = [
            sparse.eye_array(len(singles)),
            *(each.loadings for each in self.rotations.values()),
        ]
        unsorted = sparse.block_diag(blocks, format="csr")
        return unsorted[np.argsort(np.concatenate(members))][:, np.argsort(np.concatenate(units))]


class Memberships(NamedTuple):
    """How each reduced cluster's cross-products are a sum over the reduced units inside it."""

    member: Ints
    cluster: Ints
    loading: Floats  # the member's weight in products with W
    member_count: Ints  # its weight in products with Z; 0 unless both units are means


def reduce_level(pattern: Ints, group: Ints, get_values: Callable[[Ints], Floats]) -> ReducedLevel:
    """Return the reduction of units with these `pattern` and `group` codes.

    `get_values` returns, for units of one pattern, a row each of all the data that they differ in.
    """
    pattern = np.unique(group * len(pattern) + pattern, return_inverse=True)[1]
    repeated = np.flatnonzero(np.bincount(pattern)[pattern] > 1)
    rotations = {}
    for indices in group_indices(factorize_rows(pattern[repeated])) if len(repeated) else ():
        members = repeated[indices]
        rotations[int(pattern[members[0]])] = Rotation(members, _find_basis(get_values(members)))
    return ReducedLevel(pattern, rotations)


def _find_basis(values: Floats) -> Floats:
    """Return orthonormal columns that span a constant, which comes first, and those of `values`."""
    varying, root_count = values[:, (values != values[0]).any(0)], np.sqrt(len(values))
    basis, weights, _ = np.linalg.svd(varying - varying.mean(0), full_matrices=False)
    rank = np.count_nonzero(weights > RANK_TOLERANCE * weights.max(initial=root_count))
    return np.column_stack([np.full(len(values), 1 / root_count), basis[:, :rank]])


def reduce_clusters(
    members: ReducedLevel, cluster: Ints, group: Ints
) -> tuple[ReducedLevel, Memberships]:
    """Return the reduction of the level above `members`, and how it sums over them.

    `cluster` has the cluster of each original member, and `group` a group of each cluster.
    Clusters share a pattern if they have equally many members of each pattern.
    """
    from scipy import sparse

    ones, member_indices = np.ones(len(cluster), dtype=int), np.arange(len(cluster))
    sums = sparse.csr_array((ones, (cluster, member_indices))) @ members.loadings
    counts = sparse.csr_array(
        (ones, (cluster, members.first_unit[members.pattern])), shape=sums.shape
    )
    codes: dict[bytes, int] = {}
    compositions = np.split(np.column_stack([counts.indices, counts.data]), counts.indptr[1:-1])
    pattern = np.array([codes.setdefault(each.tobytes(), len(codes)) for each in compositions])

    def get_values(clusters: Ints) -> Floats:
        rows = sums[clusters]
        return rows[:, np.unique(rows.indices)].toarray()

    level = reduce_level(pattern, group, get_values)
    loadings = sparse.coo_array(level.loadings.T @ sums)
    member_count = counts[level.representative[loadings.row], loadings.col]
    member_count *= level.pattern_size[loadings.row] > 0
    return level, Memberships(loadings.col, loadings.row, loadings.data, member_count)
