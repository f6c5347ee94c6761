"""The groups of a model: which is the control, and over which times each was followed."""

from dataclasses import dataclass

from ratscli.data.study import FixedBaseline, Study
from ratscli.model.factorial import GroupComparison, get_cells, iter_interactions
from ratscli.model.terms.term import Term

Window = tuple[float, float]  # a start time and an end time


@dataclass(frozen=True)
class Groups(Term):
    """A study without groups has one."""

    # For each group, from its start to the last time at which a third of its subjects remained.
    follow_up: tuple[Window, ...]
    control: int = 0
    level_time: float | None = None  # of the level contrast, if the user set it with --at
    baseline: FixedBaseline | None = None  # from which changes are measured, if set
    start: float | None = None  # of treatment, if some measurements precede it

    @property
    def count(self) -> int:
        return len(self.follow_up)

    @property
    def treated(self) -> list[int]:
        """The indices of the groups other than the control."""
        return [group for group in range(self.count) if group != self.control]

    @property
    def control_first(self) -> list[int]:
        """The indices of all groups, starting with the control."""
        return [self.control, *self.treated]

    @property
    def late_groups(self) -> list[int]:
        """The indices of the groups whose follow-up starts later than another's."""
        earliest = min(start for start, _ in self.follow_up)
        return [group for group, (start, _) in enumerate(self.follow_up) if start > earliest]

    def get_interactions(self, study: Study) -> list[GroupComparison]:
        """Return the interactions of the factors of `study`, relative to the control."""
        return [*iter_interactions(study, self.control)]

    def pair_within_levels(self, study: Study) -> list[tuple[int, int]]:
        """Return each (group, comparator) that differ only in the first factor.

        The comparator has the control's level of that factor. If there is no such pair, every
        group is paired with the control.
        """
        cells = get_cells(study)
        indices = {cell: group for group, cell in enumerate(cells)}
        comparators = (indices.get((cells[self.control][0], *cell[1:]), -1) for cell in cells)
        pairs = [
            (group, comparator)
            for group, comparator in enumerate(comparators)
            if comparator not in (-1, group)
        ]
        ordered = sorted(pairs, key=lambda pair: (pair[1] != self.control, pair[1]))
        return ordered or [(group, self.control) for group in self.treated]

    def get_shared_window(self, groups: list[int]) -> tuple[Window, float]:
        """Return the window over which `groups` are compared, and the time for their levels.

        The window is when all of them were followed or, if they never overlap, when any was.
        """
        starts, ends = zip(*(self.follow_up[group] for group in groups), strict=True)
        window = (max(starts), min(ends)) if max(starts) < min(ends) else (min(starts), max(ends))
        return window, min(ends) if self.level_time is None else self.level_time
