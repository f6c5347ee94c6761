"""F tests of a study's design, which need no sampling: unmodelled clusters, and the baseline."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats, Ints
from ratscli.common.factor_codes import factorize_rows, group_indices, is_nested
from ratscli.common.statistics import compute_f_p_value
from ratscli.data.study import Factor
from ratscli.model.design import Design
from ratscli.model.lines import center_by_code, fit_subject_lines

MAX_CLUSTER_P_VALUE = 0.001  # of the F test of a column, for subjects' levels or slopes
MIN_EXPLAINED_SHARE = 0.2  # of their variance, adjusted for the column's degrees of freedom
MAX_CROSSED_LEVELS = 100  # of a column whose labels recur across groups
MIN_BASELINE_P_VALUE = 1e-4  # of a difference at the start that random assignment may have caused


def find_unmodelled_clusters(design: Design) -> Iterator[Factor]:
    """Yield each unused column that clearly explains how the subjects of a group differ."""
    study = design.study
    if not study.unused_factors or len(study.groups) < 2:
        return
    residual = center_by_code(design.y, factorize_rows(study.group, study.time))
    if study.schedule is None:  # there are no visit means, so each group's curve stands in
        for rows in group_indices(study.group):
            X, y = design.matrices.X[rows], design.y[rows]
            residual[rows] = y - X @ np.linalg.lstsq(X, y)[0]
    lines = fit_subject_lines(study, residual, design.model.scales.mean_time)
    has_line = np.isfinite(lines).all(1)
    clusters = [factor.codes for factor in study.clusters]
    for factor in study.unused_factors:
        # A fitted cluster accounts for any column that it determines or that lies within it.
        if any(is_nested(codes, factor.codes) for codes in clusters):
            continue
        parents = [codes for codes in clusters if is_nested(factor.codes, codes)]
        stratum = factorize_rows(study.subject_group, *parents)[has_line]
        if _has_cluster_effect(lines[has_line], stratum, factor.codes[has_line]):
            yield factor


def _has_cluster_effect(values: Floats, stratum: Ints, label: Ints) -> bool:
    """Return whether `label` within `stratum` explains a column of `values`, by F tests.

    An effect that a label has in every stratum, as sex may, cancels from the differences between
    strata, so it is removed first.
    """
    cell, frame = factorize_rows(stratum, label), pd.DataFrame(values)
    reduced, rank = frame - frame.groupby(stratum).transform("mean"), len(np.unique(stratum))
    if not is_nested(label, stratum):
        if len(np.unique(label)) > MAX_CROSSED_LEVELS:
            return False
        indicators = pd.get_dummies(label, dtype=float)
        X = (indicators - indicators.groupby(stratum).transform("mean")).to_numpy()
        beta, _, label_rank, _ = np.linalg.lstsq(X, reduced, rcond=1e-9)
        reduced, rank = reduced - X @ beta, rank + int(label_rank)
    between_df, within_df = cell.max() + 1 - rank, len(cell) - cell.max() - 1
    if between_df < 1 or within_df < between_df:
        return False
    within = ((frame - frame.groupby(cell).transform("mean")) ** 2).sum().to_numpy() + 1e-300
    total = (reduced**2).sum().to_numpy() + 1e-300
    explained_share = 1 - (within / within_df) / (total / (within_df + between_df))
    if explained_share.max() < MIN_EXPLAINED_SHARE:
        return False
    ratio = ((total - within) / between_df / (within / within_df)).max()
    return compute_f_p_value(ratio, between_df, within_df) < MAX_CLUSTER_P_VALUE


def is_baseline_random(design: Design) -> bool:
    """Return whether an F test finds the groups' values at the start consistent with chance.

    If groups were assigned whole clusters, the test is of the clusters' means.
    """
    study = design.study
    is_measured = study.row_counts > 0
    group = study.subject_group[is_measured]
    baseline = pd.Series(design.y[study.get_start_rows(design.model.groups.start)[is_measured]])
    units = [factorize_rows(group, cluster.codes[is_measured]) for cluster in study.clusters]
    unit = min([np.arange(len(group)), *units], key=lambda codes: codes.max())
    means, unit_group = baseline.groupby(unit).mean(), pd.Series(group).groupby(unit).first()
    fitted = means.groupby(unit_group).transform("mean")
    between_df, within_df = unit_group.nunique() - 1, len(means) - unit_group.nunique()
    if within_df < 1:
        return True
    between, within = ((fitted - means.mean()) ** 2).sum(), ((means - fitted) ** 2).sum()
    ratio = between / between_df / max(within / within_df, 1e-300)
    return compute_f_p_value(ratio, between_df, within_df) > MIN_BASELINE_P_VALUE
