"""Draw the model as a directed graph with plates."""

from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle

from ratscli.data.study import Study
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.graph_nodes import POPULATION_Y, Node, list_nodes
from ratscli.reporting.figures.style import FOREGROUND, GRAY, Style, truncate_label
from ratscli.results.fit import Fit

# Lengths are in the units of the nodes' coordinates.
NODE_RADIUS = 0.36
LEGEND_WIDTH = 4.6
LEGEND_ROW_HEIGHT = 0.42
OBSERVED_COLOR = "#d0d0d0"
_ARROW: Style = {
    "arrowstyle": "-|>",
    "mutation_scale": 9,
    "shrinkA": 0,
    "color": FOREGROUND,
    "lw": 0.8,
}


def draw_model(canvas: Canvas, fit: Fit) -> None:
    """Draw the graph of the model of `fit`, with a legend of its symbols on the right."""
    nodes = sorted(list_nodes(fit.study, fit.model), key=lambda node: (-round(node.y), node.x))
    axes = canvas.create_panel(max(3.6, 0.17 * len(nodes)))
    _draw_plates(axes, fit.study, nodes)
    patches = {node.symbol: _draw_node(axes, node) for node in nodes}
    centers = {node.symbol: (node.x, node.y) for node in nodes}
    legend_x = max(node.x for node in nodes) + 1.5
    for row, node in enumerate(nodes):
        for child in node.children:
            arrow = FancyArrowPatch(
                centers[node.symbol],
                centers[child],
                patchA=patches[node.symbol],
                patchB=patches[child],
                **_ARROW,
            )
            axes.add_patch(arrow)
        legend_y = POPULATION_Y + 0.3 - LEGEND_ROW_HEIGHT * row
        _draw_symbol(axes, legend_x, legend_y, node, 9)
        axes.text(legend_x + 0.4, legend_y, truncate_label(node.meaning, 32), size=8, va="center")
    left = min(node.x for node in nodes) - 0.6
    bottom = min(min(node.y for node in nodes) - 1.5, POPULATION_Y - LEGEND_ROW_HEIGHT * len(nodes))
    axes.set(
        xlim=(left, legend_x + LEGEND_WIDTH), ylim=(bottom, POPULATION_Y + 0.7), aspect="equal"
    )
    axes.set_title(fit.model.variant, loc="left", weight="bold")
    axes.set_axis_off()
    canvas.add_note(
        "Open circles are unknown, shaded ones observed, and dashed ones follow from their "
        "parents. Squares are fixed. A plate repeats what it holds."
    )
    if fit.model.groups.count > 1:
        canvas.add_note(
            f"g runs over the {fit.model.groups.count:,} levels of {fit.study.names.group}."
        )


def _draw_symbol(axes: Axes, x: float, y: float, node: Node, font_size: float) -> None:
    axes.text(x, y, f"${node.symbol}$", size=font_size, ha="center", va="center", parse_math=True)


def _draw_node(axes: Axes, node: Node) -> Patch:
    """Draw `node` in the shape, fill and outline of its role, and return that patch."""
    patch: Patch = Circle((node.x, node.y), NODE_RADIUS)
    if node.role == "fixed":
        half_side = 0.85 * NODE_RADIUS
        patch = Rectangle((node.x - half_side, node.y - half_side), 2 * half_side, 2 * half_side)
    patch.set(
        facecolor=OBSERVED_COLOR if node.role == "observed" else "white",
        edgecolor=FOREGROUND,
        linestyle="--" if node.role == "derived" else "-",
        linewidth=0.9,
        zorder=2,
    )
    _draw_symbol(axes, node.x, node.y, node, 11)
    return axes.add_patch(patch)


def _draw_plates(axes: Axes, study: Study, nodes: list[Node]) -> None:
    """Draw the plate of visits inside that of subjects, and those of group and cluster nodes."""
    min_count, max_count = study.row_counts[study.row_counts > 0].min(), study.row_counts.max()
    visits = (
        f"visit i = 1…{max_count:,}" if min_count == max_count else f"visit i, up to {max_count:,}"
    )
    subjects = f"{truncate_label(study.names.subject, 14)} j = 1…{len(study.subjects):,}"
    _draw_plate(axes, [n for n in nodes if n.plate == "visit"], 0.55, 0.8, visits)
    _draw_plate(axes, [n for n in nodes if n.plate in ("visit", "subject")], 0.8, 1.25, subjects)
    for node in nodes:
        if node.plate not in ("", "visit", "subject"):
            _draw_plate(axes, [node], 0.56, 0.52, "")
            axes.text(node.x - 0.5, node.y + 0.48, node.plate, size=7.5, va="top")


def _draw_plate(
    axes: Axes, nodes: list[Node], side_margin: float, bottom_margin: float, label: str
) -> None:
    """Draw a rounded rectangle around `nodes`, with `label` in its bottom margin."""
    xs, ys = [node.x for node in nodes], [node.y for node in nodes]
    left, right = min(xs) - side_margin, max(xs) + side_margin
    bottom, top = min(ys) - bottom_margin, max(ys) + 0.52
    outline = FancyBboxPatch(
        (left, bottom), right - left, top - bottom, "round,pad=0,rounding_size=0.1"
    )
    outline.set(fill=False, edgecolor=GRAY, linewidth=0.8, gid="plate")
    axes.add_patch(outline)
    axes.text(right - 0.08, bottom + 0.06, label, size=7.5, ha="right", va="bottom")
