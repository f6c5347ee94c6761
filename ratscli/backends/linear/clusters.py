"""The data with which stan/linear.stan standardizes the effects of clusters.

They affect the sampler's speed, and never the posterior. Stan's transform_clusters_jacobian
describes them.
"""

from typing import TYPE_CHECKING

import numpy as np

from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats, Ints
from ratscli.model.terms.clusters import ClusterLevel

if TYPE_CHECKING:
    from scipy import sparse

MIN_WEIGHT = 1e-6  # of a subject's line, relative to a typical one
NO_CLUSTER_DATA: StanData = {
    "subject_line": (), "subject_weight": (), "subject_error": np.zeros((2, 2)), "level_order": (),
    "mean_cluster_size": (), "level_noise_factor": (), "confounded_count": (),
    "confounded_basis": (),
}  # fmt: skip


def build_cluster_standardization_data(
    levels: list[ClusterLevel], group: Ints, information: Floats, score: Floats, Sigma: Floats
) -> StanData:
    """Return the data for `levels`, whose subjects are in the groups `group`.

    `information` [subject, 2, 2] and `score` [subject, 2] approximate the likelihood of a shift in
    each subject's line, whose prior covariance `Sigma` they already allow for.
    """
    typical = information.mean(0)
    ridged = information + MIN_WEIGHT * typical
    weight = np.sqrt(np.linalg.det(np.linalg.solve(typical, ridged)).clip(MIN_WEIGHT**2))
    cluster_counts = np.array([len(np.unique(level.codes)) for level in levels])
    order = np.argsort(cluster_counts, kind="stable")
    bases = [_find_confounded_directions(level, group, weight) for level in levels]
    group_count = group.max() + 1
    return {
        "subject_line": np.linalg.solve(ridged, score[..., None])[..., 0],
        "subject_weight": weight,
        "subject_error": np.linalg.inv(typical) - Sigma,
        "level_order": order + 1,
        "mean_cluster_size": weight.sum() / cluster_counts,
        "level_noise_factor": _compute_noise_factors(levels, order, group),
        "confounded_count": [basis.shape[1] for basis in bases],
        "confounded_basis": np.vstack(
            [np.pad(basis, ((0, 0), (0, group_count - basis.shape[1]))) for basis in bases]
        ),
    }


def _count_pairs(first: Ints, second: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Return how many subjects have each pair of codes, from `first` and from `second`."""
    from scipy import sparse

    return sparse.csr_array((np.ones(len(first)), (first, second)), shape=shape)


def _find_confounded_directions(level: ClusterLevel, group: Ints, weight: Floats) -> Floats:
    """Return [cluster, direction]: a unit vector for each set of clusters that make whole groups.

    A common shift of such clusters cannot be distinguished from a shift of those groups.
    """
    from scipy.sparse.csgraph import connected_components

    counts = _count_pairs(group, level.codes, (group.max() + 1, level.count))
    _, group_component = connected_components(counts @ counts.T)
    basis = np.zeros((level.count, group_component.max() + 1))
    np.add.at(basis, (level.codes, group_component[group]), weight)
    return np.sqrt(basis / basis.sum(0))


def _compute_noise_factors(levels: list[ClusterLevel], order: Ints, group: Ints) -> Floats:
    """Return [level, later level]: the variance that the second adds to the first's estimates.

    It is per unit of the second's variance, for estimates that are centered within groups.
    """
    group_sizes = np.bincount(group)

    def sum_squared_products(first: ClusterLevel, second: ClusterLevel) -> float:
        """Return the sum of squares of A' B, for the two levels' centered indicator matrices."""
        left, right = (
            _count_pairs(level.codes, group, (level.count, len(group_sizes))).toarray()
            / np.sqrt(group_sizes)
            for level in (first, second)
        )
        counts = _count_pairs(first.codes, second.codes, (first.count, second.count))
        # A' B is counts - left @ right.T, which may be too large to form.
        cross_term = np.vdot(left, counts @ right)
        return (counts**2).sum() - 2 * cross_term + np.vdot(left.T @ left, right.T @ right)

    factors = np.zeros((len(levels), len(levels)))
    for position, index in enumerate(order):
        # It is zero if each cluster is a whole group, and the level then has no estimates.
        scale = max(sum_squared_products(levels[index], levels[index]), 1)
        for later in order[position + 1 :]:
            factors[index, later] = sum_squared_products(levels[index], levels[later]) / scale
    return factors.clip(0)
