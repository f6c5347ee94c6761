"""Decide which of the cluster columns that the reader found by name are fitted."""

from dataclasses import replace

import numpy as np

from ratscli.backends.prepare import find_model_error
from ratscli.common.factor_codes import is_nested
from ratscli.common.formatting import format_option, quote_text
from ratscli.common.options import FitOptions
from ratscli.data.column_patterns import is_cluster_name
from ratscli.data.study import Factor, Study


def resolve_clusters(study: Study, options: FitOptions, is_adaptive: bool) -> Study:
    """Return `study` with the clusters to fit, and with the confounders among its other columns.

    A column that was found by its name is fitted only if `is_adaptive` and the design allows it.
    """
    if study.has_inferred_clusters and (candidates := study.clusters):
        study = replace(study, clusters=(), has_inferred_clusters=False)
        for factor in candidates:
            study = _add_inferred_cluster(study, factor, options, is_adaptive)
    first_subjects = np.unique(study.subject_group, return_index=True)[1]
    confounders = tuple(
        replace(factor, codes=factor.codes[first_subjects])
        for factor in study.unused_factors
        if is_cluster_name(factor.name) and _is_confounder(study, factor)
    )
    return replace(study, confounders=confounders)


def _add_inferred_cluster(
    study: Study, factor: Factor, options: FitOptions, is_adaptive: bool
) -> Study:
    """Return `study` with `factor` as a cluster, or else as an unused column, with a note why."""
    unused = replace(study, unused_factors=(*study.unused_factors, factor))
    if _is_confounder(study, factor):  # it gets a caveat instead of a note
        return unused
    clustered = replace(study, clusters=(*study.clusters, factor))
    if error := find_model_error(clustered, options):
        note = f"{quote_text(factor.name)} was not taken as a cluster. {error}"
    elif is_adaptive:
        return clustered
    else:
        note = (
            f"Subjects share each {quote_text(factor.name)}, so they may not be independent and "
            f"the intervals may be too narrow; pass {format_option('cluster', factor.name)} to "
            "allow for that."
        )
    return replace(unused, notes=(*study.notes, note))


def _is_confounder(study: Study, factor: Factor) -> bool:
    """Return whether each of several groups lies in a single level of `factor`."""
    return len(study.groups) > 1 and is_nested(study.subject_group, factor.codes)
