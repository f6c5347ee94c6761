"""The time at which treatment starts, and whether a curve can turn there."""

import numpy as np

from ratscli.common.errors import InputError
from ratscli.data.study import Study


def resolve_start(study: Study, start: float | None) -> float | None:
    """Return the start of treatment, or None if no measurement precedes it.

    Without `start`, treatment starts at time 0 if there are visits at 0, before it and after it.
    """
    times, time_name = study.distinct_times, study.names.time
    if start is None:
        return 0.0 if 0 in times[1:-1] else None
    earliest = study.earliest_time
    if not earliest <= start < times[-1]:
        raise InputError(
            f"--start {start:g} must be at or after the first visit ({time_name} {earliest:g}) "
            f"and before the last ({time_name} {times[-1]:g}), because changes are measured "
            "from it."
        )
    return float(start) if start > times[0] else None


def can_turn_at(study: Study, start: float) -> bool:
    """Return whether every group's visits determine a line on each side of `start`."""
    first, last = study.group_time_ranges
    is_interior = (first[study.group] < study.time) & (study.time < last[study.group])
    interior_count = np.bincount(study.group, is_interior, len(first))
    return bool(((first < start) & (start < last) & (interior_count > 0)).all())
