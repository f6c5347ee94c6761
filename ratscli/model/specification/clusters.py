"""Build the clusters term: which columns need effects, and whose labels may recur across groups."""

from itertools import combinations

import numpy as np
import pandas as pd

from ratscli.common.arrays import Ints
from ratscli.common.errors import InputError
from ratscli.common.factor_codes import factorize_rows, is_nested
from ratscli.common.statistics import compute_f_p_value
from ratscli.data.study import Factor, Study
from ratscli.model.lines import split_by_lines
from ratscli.model.scales import get_modelled_response
from ratscli.model.terms.clusters import Clusters


def build_clusters(study: Study, term_class: type[Clusters]) -> Clusters | None:
    """Return a `term_class` for the cluster columns of `study`, or None if none needs effects.

    Raise InputError if a column is confounded with the groups.
    """
    measured = study.select_subjects(study.row_counts > 0)
    names = [factor.name for factor in study.clusters if not find_equivalent_column(study, factor)]
    for name in names:
        if not is_nested(measured.subject_group, measured.get_cluster(name).codes):
            continue
        if not study.groups:
            raise InputError(
                f"Every subject is in one {name}, so none differ. Leave out --cluster."
            )
        raise InputError(
            f"Each {study.names.group} is in a single {name}, so the two cannot be told apart: any "
            f"difference may be due to the {name}. To separate them, a group needs at least two. "
            "With --cluster none, each contrast is the sum of the two effects."
        )
    recurring = {
        name: factors for name in names if (factors := _find_recurrence_factors(measured, name))
    }
    return term_class(tuple(names), recurring) if names else None


def find_equivalent_column(study: Study, cluster: Factor) -> str | None:
    """Return the subject column, or an earlier cluster column, that `cluster` only repeats."""
    if len(cluster.levels) == len(study.subjects):
        return study.names.subject
    first = study.clusters[0]
    is_repeat = cluster is not first and _is_same_partition(first.codes, cluster.codes)
    return first.name if is_repeat else None


def _is_same_partition(codes: Ints, other_codes: Ints) -> bool:
    return is_nested(codes, other_codes) and is_nested(other_codes, codes)


def _find_recurrence_factors(study: Study, name: str) -> tuple[str, ...]:
    """Return the group factors across which one label of column `name` may mean several clusters.

    Cages may be numbered anew in each diet and yet hold both genotypes. Of the ways to split the
    labels by factors, this is the one whose parts differ most clearly.
    """
    cluster, splits = study.get_cluster(name), {}
    spanned = study.get_spanned_factors(cluster)
    for count in range(1, len(spanned) + 1):
        for factors in combinations(spanned, count):
            cell = study.get_cell_codes(factors)[study.subject_group]
            parts = factorize_rows(cluster.codes, cell)
            has_single_subjects = parts.max() + 1 >= len(parts)
            is_fitted = any(_is_same_partition(parts, other.codes) for other in study.clusters)
            if not (has_single_subjects or is_fitted):
                splits[factors] = parts
    if len(splits) < 2:
        return next(iter(splits), ())
    return min(splits, key=lambda f: _compute_split_log_p_value(study, cluster.codes, splits[f]))


def _compute_split_log_p_value(study: Study, labels: Ints, parts: Ints) -> float:
    """Return the summed log p-values of F tests that the `parts` of each of `labels` are alike.

    One test is of the subjects' levels, and one of their slopes. Both arguments are per subject.
    """
    deviation = split_by_lines(get_modelled_response(study), study.time, study.group)[2]
    level, trend, _ = split_by_lines(deviation, study.time, study.subject)
    between_df = max(parts.max() + 1 - len(np.unique(labels)), 1)
    within_df, log_p_value = len(parts) - parts.max() - 1, 0.0
    for values in (pd.Series(level[study.last_row]), pd.Series(trend[study.last_row])):
        label_mean = values.groupby(labels).transform("mean")
        part_mean = values.groupby(parts).transform("mean")
        within = max(((values - part_mean) ** 2).sum() / within_df, 1e-300)
        ratio = ((part_mean - label_mean) ** 2).sum() / between_df / within
        log_p_value += np.log(max(compute_f_p_value(ratio, between_df, within_df), 1e-300))
    return log_p_value
