"""How the limits of a censored study are described."""

from ratscli.data.study import Study
from ratscli.reporting.wording.numbers import format_input_number

LIMIT_NAMES = {-1: "detection limit", 1: "upper limit"}  # by censored side
LIMIT_DIRECTIONS = {-1: "below", 1: "above"}


def format_limits(study: Study) -> dict[int, str]:
    """Return each limit that `study` has, by its censored side."""
    limits = {-1: study.detection_limit, 1: study.upper_limit}
    return {side: format_input_number(limit) for side, limit in limits.items() if limit is not None}


def describe_limits(study: Study) -> dict[int, str]:
    """Return a phrase such as "at or below 10" for each limit of `study`, by its censored side."""
    return {
        side: f"at or {LIMIT_DIRECTIONS[side]} {limit}"
        for side, limit in format_limits(study).items()
    }
