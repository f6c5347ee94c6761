"""The rows and the units of stan/marginal.stan, after subjects and clusters are reduced."""

import numpy as np

from ratscli.backends.marginal.columns import ColumnLayout
from ratscli.backends.marginal.patterns import (
    Memberships,
    ReducedLevel,
    reduce_clusters,
    reduce_level,
)
from ratscli.backends.term_data import StanData, build_lag_data
from ratscli.common.arrays import Floats, Ints, expand_ranges
from ratscli.common.factor_codes import factorize_rows
from ratscli.model.design import Design, get_schedule_codes


def build_measurement_data(design: Design, layout: ColumnLayout, y: Floats) -> StanData:
    """Return the measurements, units and censored rows of `design`, with the responses `y`."""
    model, study = design.model, design.study
    W, measured = layout.build_W(design, y), np.flatnonzero(study.row_counts)
    subjects = _reduce_subjects(design, W, measured)
    representative = measured[subjects.representative]
    subject, rows = expand_ranges(study.first_row[representative], study.row_counts[representative])
    first_row = np.append(0, study.row_counts[representative].cumsum())
    reduced_W = W[rows]
    for pattern, (members, loadings) in subjects.rotations.items():
        rotated = np.tensordot(loadings.T, W[study.get_subject_rows(measured[members])], 1)
        rotated[1:, :, : layout.own_count] = 0  # as they are, but for rounding
        start, stop = first_row[subjects.first_unit[pattern : pattern + 2]]
        reduced_W[start:stop] = np.concatenate(rotated)

    is_sampled = study.is_censored & (len(layout.truncated_rows) == 0)
    sampled_rows = np.flatnonzero(is_sampled[rows])
    sampled_rows = sampled_rows[np.argsort(rows[sampled_rows])]  # in the study's order
    schedule, group_count = model.residuals.schedule, model.groups.count
    return {
        "N": len(rows),
        "J": len(representative),
        "Q": W.shape[1],
        "X": reduced_W[:, :-1],
        "Z": design.matrices.Z[rows],
        "y": reduced_W[:, -1],
        "first_row": first_row + 1,
        "subject_group": study.subject_group[representative] + 1,
        "group_row_count": np.bincount(study.group, minlength=group_count),
        "group_subject_count": np.bincount(study.subject_group[measured], minlength=group_count),
        **build_lag_data(model, subject, study.time[rows]),
        "visit": np.searchsorted(schedule, study.time[rows]) + 1 if schedule else (),
        **_build_unit_data(design, layout, subjects, measured),
        "truncated_count": len(layout.truncated_rows),
        "sampled_count": len(sampled_rows),
        "sampled_row": sampled_rows + 1,
        "sampled_subject": subject[sampled_rows] + 1,
        "sampled_side": study.censored_side[is_sampled],
    }


def _reduce_subjects(design: Design, W: Floats, measured: Ints) -> ReducedLevel:
    """Return the reduction of the `measured` subjects. One with a censored row stays as it is."""
    study = design.study
    censored_code = study.has_censored_row * np.arange(1, len(study.subjects) + 1)
    return reduce_level(
        factorize_rows(get_schedule_codes(study)[measured], censored_code[measured]),
        study.subject_group[measured],
        lambda members: W[study.get_subject_rows(measured[members])].reshape(len(members), -1),
    )


def _build_unit_data(
    design: Design, layout: ColumnLayout, subjects: ReducedLevel, measured: Ints
) -> StanData:
    """Return the units of every nested level, the first of which is `subjects`."""
    group = design.study.subject_group
    # The levels, each with one subject of each of its original units
    levels, memberships = [(subjects, measured)], list[Memberships]()
    for cluster_level in layout.nested:
        members, member_subjects = levels[-1]
        codes = cluster_level.codes[member_subjects]
        _, first_members, cluster = np.unique(codes, return_index=True, return_inverse=True)
        cluster_subjects = member_subjects[first_members]
        clusters, links = reduce_clusters(members, cluster, group[cluster_subjects])
        levels.append((clusters, cluster_subjects))
        memberships.append(links._replace(member=links.member + 1, cluster=links.cluster + 1))
    pattern_size = np.concatenate([level.pattern_size for level, _ in levels])
    blocks = [layout.get_block(group[each[level.representative]]) for level, each in levels]
    return {
        "nested_count": len(layout.nested),
        # A nested cluster without a measurement has no unit, and so no part in the density.
        "level_size": [len(level.pattern) for level, _ in levels[1:]]
        + [level.count for level in layout.crossed],
        "unit_count": len(pattern_size),
        "pattern_size": pattern_size,
        "block_size": [np.bincount(block, minlength=layout.block_count) for block in blocks],
        "first_membership": np.cumsum([1, *(len(links.member) for links in memberships)]),
        **{
            name: np.concatenate([getattr(links, name) for links in memberships] or [[]])
            for name in Memberships._fields
        },
    }
