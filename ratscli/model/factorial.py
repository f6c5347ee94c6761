"""Comparisons between groups: each against the control, main effects and interactions.

A cell is a tuple with a level of each group factor. A group is a cell that holds a subject.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ratscli.data.study import Factor, Study

Cell = tuple[int, ...]
# The kinds of comparison, which are also the prefixes of their quantities' names.
PAIR, MAIN_EFFECT, INTERACTION = "", "main_", "interaction_"


@dataclass(frozen=True)
class GroupComparison:
    """A weighted sum of groups, with the labels that its rows have in a table."""

    kind: str
    group: str
    versus: str
    weights: dict[int, float]  # by group index
    factors: tuple[str, ...] = ()  # the factor of a main effect, or those of an interaction
    fixed_levels: tuple[str, ...] = ()  # of the factors that an interaction does not involve


def get_cells(study: Study) -> list[Cell]:
    """Return the cell of each group of `study`."""
    return list(zip(*(factor.codes.tolist() for factor in study.factors), strict=True))


def list_all_cells(factors: Sequence[Factor]) -> list[Cell]:
    """Return every combination of the levels of `factors`, whether or not it holds a subject."""
    return list(product(*(range(len(factor.levels)) for factor in factors)))


def format_cell_label(factors: Sequence[Factor], cell: Cell) -> str:
    """Return the levels of `cell` joined by colons, as in 'KO:high fat'."""
    return ":".join(factor.levels[level] for factor, level in zip(factors, cell, strict=True))


def compare_pair(study: Study, group: int, comparator: int) -> GroupComparison:
    """Return the comparison of `group` minus `comparator`."""
    weights = {group: 1.0, comparator: -1.0}
    return GroupComparison(PAIR, study.groups[group], study.groups[comparator], weights)


def iter_main_effects(study: Study, control: int) -> Iterator[GroupComparison]:
    """Yield each level of each factor minus the `control` group's, averaged over other factors.

    A main effect is omitted if one of its cells has no subject, or if there is only one factor.
    """
    if len(study.factors) < 2:
        return
    cells, all_cells = get_cells(study), list_all_cells(study.factors)
    for index, factor in enumerate(study.factors):
        weight, reference = len(factor.levels) / len(all_cells), cells[control][index]
        for level, label in enumerate(factor.levels):
            by_level = {level: weight, reference: -weight}
            by_cell = {cell: by_level[cell[index]] for cell in all_cells if cell[index] in by_level}
            if level != reference and (weights := _get_group_weights(cells, by_cell)):
                versus = factor.levels[reference]
                yield GroupComparison(MAIN_EFFECT, label, versus, weights, (factor.name,))


def iter_interactions(study: Study, control: int) -> Iterator[GroupComparison]:
    """Yield the interaction of each cell that differs from the `control` group in several factors.

    It is the difference of differences over the cells between the two, and is omitted if one of
    those has no subject.
    """
    if len(factors := study.factors) < 2:
        return
    cells = get_cells(study)
    control_cell = cells[control]
    for cell in list_all_cells(factors):
        changed = [index for index in range(len(factors)) if cell[index] != control_cell[index]]
        corners = product(*({*levels} for levels in zip(cell, control_cell, strict=True)))
        by_cell = {
            corner: (-1.0) ** sum(corner[index] != cell[index] for index in changed)
            for corner in corners
        }
        if len(changed) > 1 and (weights := _get_group_weights(cells, by_cell)):
            yield GroupComparison(
                INTERACTION,
                format_cell_label(factors, cell),
                study.groups[control],
                weights,
                tuple(factors[index].name for index in changed),
                tuple(f.levels[cell[i]] for i, f in enumerate(factors) if i not in changed),
            )


def _get_group_weights(cells: list[Cell], by_cell: dict[Cell, float]) -> dict[int, float] | None:
    """Return the weights in `by_cell` by index into `cells`, or None if `cells` lacks one."""
    indices = {cell: index for index, cell in enumerate(cells)}
    if not by_cell.keys() <= indices.keys():
        return None
    return {indices[cell]: weight for cell, weight in by_cell.items()}
