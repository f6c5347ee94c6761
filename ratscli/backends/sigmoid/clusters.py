"""The clusters of stan/sigmoid.stan, and the coordinates in which it samples their effects."""

import numpy as np

from ratscli.backends.sigmoid.sparse import encode_csr
from ratscli.backends.term_data import StanData
from ratscli.common.arrays import Floats
from ratscli.common.factor_codes import is_nested
from ratscli.model.design import Design

MIN_CONFOUNDED_CORRELATION = 0.99  # canonical, between a level's clusters and the columns of X
_NO_CLUSTER_DATA: StanData = {
    "cluster_column_count": 0, "cluster_sd_family": (), "cluster_sd_args": (),
    "share_count": 0, "share_args": (),
    "levels": 0, "level_column": (), "level_share": (), "clusters": (), "member": (),
    "outermost_first": (), "blur": (), "cluster_start": (), "confounds": (), "confounded": (),
    "absorbed": (), "overlaps": 0, "overlap": {"entry": (), "column": (), "row_start": (1,)},
}  # fmt: skip


def build_cluster_data(design: Design, X: Floats, effect: Floats) -> StanData:
    """Return the data for the clusters of `design`.

    `X` has each subject's group indicators and constant covariates, and `effect` an initial
    estimate of its effects.
    """
    if not design.model.clusters:
        return _NO_CLUSTER_DATA
    from scipy import sparse

    levels = design.model.clusters.get_levels(design.study)
    counts = np.array([level.count for level in levels], dtype=int)
    starts = np.cumsum(counts) - counts
    # [cluster, subject]
    membership = sparse.vstack(
        [sparse.eye_array(level.count, format="csc")[:, level.codes] for level in levels], "csr"
    )
    sizes = np.maximum(membership.sum(1), 1)
    averaging = sparse.diags_array(1 / sizes) @ membership
    overlap = sparse.csr_array(averaging @ membership.T)

    # A direction is confounded if X is constant along it within the level's clusters.
    basis = np.linalg.svd(X, full_matrices=False)[0]
    confounded, confounded_counts = np.zeros((counts.sum(), X.shape[1])), []
    for start, count in zip(starts, counts, strict=True):
        rows = slice(start, start + count)
        scaled = np.sqrt(sizes[rows, None]) * (averaging @ basis)[rows]
        directions, correlations, _ = np.linalg.svd(scaled, full_matrices=False)
        directions = directions[:, correlations > MIN_CONFOUNDED_CORRELATION]
        confounded_counts.append(directions.shape[1])
        confounded[rows, : confounded_counts[-1]] = np.linalg.qr(
            directions / np.sqrt(sizes[rows, None])
        )[0]
    return {
        "levels": len(levels),
        "level_column": [level.column + 1 for level in levels],
        "level_share": [level.share for level in levels],
        "clusters": counts,
        "member": [start + level.codes + 1 for start, level in zip(starts, levels, strict=True)],
        "outermost_first": np.argsort(counts, kind="stable") + 1,
        "blur": [
            [(b is not a and is_nested(b.codes, a.codes)) * a.count / b.count for b in levels]
            for a in levels
        ],
        "cluster_start": averaging @ effect,
        "overlaps": overlap.nnz,
        "overlap": encode_csr(overlap.data, overlap.indices, overlap.indptr),
        "confounds": confounded_counts,
        "confounded": confounded,
        "absorbed": np.linalg.pinv(X.T @ X) @ (membership @ X).T,
    }
