"""The order, labels and styles of the groups in a figure."""

from ratscli.common.errors import InputError
from ratscli.common.formatting import format_quoted_list, quote_text
from ratscli.data.column_patterns import to_distinct_list
from ratscli.data.study import Study
from ratscli.model.specification.groups import find_group
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.style import (
    EXTENDED_PALETTE,
    SeriesStyle,
    format_qualified_label,
    truncate_label,
)
from ratscli.reporting.wording.phrases import has_letter
from ratscli.results.fit import Fit


def format_group_label(study: Study, group: int, max_length: int = 40) -> str:
    """Return the label of `group`, after its column's name if it has no letter, as in "diet 2"."""
    if not study.groups:
        return "all"
    label = study.groups[group]
    if has_letter(label):
        return truncate_label(label, max_length)
    return format_qualified_label(str(study.names.group), label, max_length)


def get_group_order(canvas: Canvas, fit: Fit) -> list[int]:
    """Return all group indices: those that --order names, then the control, then the others.

    Raise InputError if --order names an unknown group.
    """
    labels = fit.study.groups
    requested_labels = to_distinct_list(canvas.options.get("order"))
    if len(requested_labels) == 1 and find_group(labels, requested_labels[0]) is None:
        requested_labels = requested_labels[0].split(",")
    requested_groups = []
    for label in requested_labels:
        group = find_group(labels, label)
        if group is None:
            raise InputError(
                f"--order names {quote_text(label)}, which is not one of the groups: "
                f"{format_quoted_list(labels, 12)}."
            )
        requested_groups.append(group)
    return list(dict.fromkeys([*requested_groups, *fit.model.groups.control_first]))


def get_group_style(fit: Fit, group: int) -> SeriesStyle:
    """Return the style of `group`, which is the same in all figures. The control's is the first."""
    rank = fit.model.groups.control_first.index(group)
    return EXTENDED_PALETTE[rank % len(EXTENDED_PALETTE)]


def select_group_styles(canvas: Canvas, fit: Fit) -> dict[int, SeriesStyle]:
    """Return the style of each group that one panel can show, by group index, in display order.

    If there are more groups than styles, the last are omitted and a note on `canvas` says so.
    """
    groups = get_group_order(canvas, fit)
    if len(groups) <= len(EXTENDED_PALETTE):
        return {group: get_group_style(fit, group) for group in groups}
    canvas.add_note(
        f"Shown: the first {len(EXTENDED_PALETTE)} of {len(groups)} groups; --order picks others."
    )
    return dict(zip(groups, EXTENDED_PALETTE, strict=False))


def add_group_legend(canvas: Canvas, fit: Fit, *, has_lines: bool) -> None:
    """Add a legend entry for each group: its marker, on its line if `has_lines`."""
    if not fit.study.groups:
        return
    for group, series in select_group_styles(canvas, fit).items():
        style = series.line_style if has_lines else series.point_style
        canvas.add_legend_line(format_group_label(fit.study, group), **style, ms=4)
