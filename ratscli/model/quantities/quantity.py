"""The draws of one row of a fit's table."""

from dataclasses import dataclass

from ratscli.common.arrays import Floats
from ratscli.model.factorial import GroupComparison


@dataclass(frozen=True)
class Quantity:
    name: str
    draws: Floats  # in the user's units
    group: str | None = None
    versus: str | None = None  # set for a contrast
    start: float | None = None  # of its window of time, if it has one
    time: float | None = None  # at which it is evaluated, or at which its window ends
    column: str | None = None  # its factor or cluster column, if several share the name
    comparison: GroupComparison | None = None  # whose weights it applies to the groups' values
    log_draws: Floats | None = None  # its counterpart on the log scale, if it has one
    null_value: float = 0  # the value that means no effect
    is_skewed: bool = False  # whether it is summarized by its median, whatever its draws
    is_heavy_tailed: bool = False  # whether its mean may not exist
    rests_on_prior: bool = False
