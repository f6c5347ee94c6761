"""The layout of a figure: panels, with a title and legend above them and notes below."""

import math
import textwrap
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ratscli.common.arguments import select_options
from ratscli.common.options import ContrastOptions, PlotOptions
from ratscli.common.terminal import escape_control_characters
from ratscli.reporting.figures.style import SCREEN_DPI, encode_figure, truncate_label

DEFAULT_WIDTH = 6.5  # inches: the text width of a printed page
_MAX_NOTE_LINE_LENGTH = 114  # characters, at DEFAULT_WIDTH
_MAX_LEGEND_ROW_LENGTH = 105  # characters, at DEFAULT_WIDTH
_LEGEND_HANDLE_LENGTH = 9  # characters that an entry's symbol and padding occupy
_TITLE_CHARACTERS_PER_INCH = 10
_LINE_HEIGHT = 0.15  # inches
_TITLE_FONT = {"size": 10.5, "weight": "bold"}


class NotebookFigure(Figure):
    """A figure that a notebook displays without a matplotlib backend or magic command."""

    def _repr_png_(self) -> bytes:
        return encode_figure(self, "png", SCREEN_DPI)


class Canvas:
    """A figure under construction, with the user's plot options.

    A drawing function creates panels once, adds legend entries and notes in any order, and its
    caller then calls `finish`. pyplot is not used, so no display is needed and nothing stays open.
    """

    def __init__(self, options: PlotOptions) -> None:
        self.options = options
        self.page_count = 1  # set by the drawing functions that paginate
        self.figure = NotebookFigure(layout=ConstrainedLayoutEngine(w_pad=0.06, h_pad=0.04))
        self._body = self.figure.add_subfigure(self.figure.add_gridspec()[0])
        self._legend_handles: dict[str, Artist] = {}
        self._notes: list[str] = []
        self._has_axis_labels = False
        self._has_strip = False

    @property
    def contrast_options(self) -> ContrastOptions:
        return select_options(self.options, ContrastOptions)

    @property
    def estimand(self) -> str:
        return self.options.get("estimand", "typical")

    def create_panels(
        self,
        panel_count: int,
        max_columns: int,
        row_height: float,
        *,
        sharex: bool = False,
        sharey: bool = False,
    ) -> list[Axes]:
        """Return `panel_count` panels, in a grid whose rows are `row_height` inches high."""
        column_count = min(max_columns, panel_count)
        row_count = math.ceil(panel_count / column_count)
        self.figure.set_size_inches(DEFAULT_WIDTH, row_count * row_height + 0.5)
        grid = self._body.subplots(
            row_count, column_count, squeeze=False, sharex=sharex, sharey=sharey
        )
        for unused_index in range(panel_count, grid.size):
            grid.flat[unused_index].remove()
            grid.flat[unused_index - column_count].tick_params(labelbottom=True)
        return list(grid.flat[:panel_count])

    def create_panel(self, height: float = 3.6) -> Axes:
        """Create and return the figure's only panel, `height` inches high."""
        return self.create_panels(1, 1, height)[0]

    def create_panel_with_strip(self, line_count: int, height: float = 3.4) -> tuple[Axes, Axes]:
        """Return a panel `height` inches high, and a strip below it for `line_count` lines of text.

        The two share their x axis.
        """
        self._has_strip = True
        heights = [height, 1.1 * _LINE_HEIGHT * (line_count + 0.3)]
        self.figure.set_size_inches(DEFAULT_WIDTH, sum(heights) + 0.7)
        axes, strip = self._body.subplots(2, sharex=True, height_ratios=heights)
        axes.tick_params(labelbottom=True)
        strip.tick_params(length=0, labelbottom=False)
        strip.spines[:].set_visible(False)
        return axes, strip

    def set_axis_labels(self, xlabel: str, ylabel: str = "") -> None:
        """Label the axes that all panels share. The options of the same names take precedence."""
        xlabel = escape_control_characters(self.options.get("xlabel", truncate_label(xlabel)))
        ylabel = escape_control_characters(self.options.get("ylabel", truncate_label(ylabel)))
        self._has_axis_labels = True
        if len(self.figure.axes) == 1 or self._has_strip:
            self.figure.axes[0].set(xlabel=xlabel, ylabel=ylabel)
        else:
            self._body.supxlabel(xlabel)
            self._body.supylabel(ylabel)

    def add_legend_line(self, label: str, **style: Any) -> None:
        """Add a legend entry for a line or marker. It replaces any entry with the same `label`."""
        self._legend_handles[label] = Line2D([], [], **style)

    def add_legend_band(self, label: str, color: str, alpha: float) -> None:
        """Add a legend entry for a shaded band."""
        self._legend_handles[label] = Patch(color=color, alpha=alpha, lw=0)

    def add_note(self, text: str) -> None:
        """Append `text` to the notes below the panels, unless it is there already."""
        text = escape_control_characters(text)
        if text not in self._notes:
            self._notes.append(text)

    def finish(self) -> Figure:
        """Draw the notes, legend and title, set the final size, and return the figure."""
        width, requested_height = self.options.get("size", (DEFAULT_WIDTH, 0))
        self._apply_label_options()
        title = escape_control_characters(self.options.get("title", ""))
        title = textwrap.fill(title, int(_TITLE_CHARACTERS_PER_INCH * width))
        line_count = self._draw_notes(width) + 2 * len(title.splitlines())
        if self._legend_handles:
            line_count += self._draw_legend(width, title)
        elif title:
            self.figure.suptitle(title, fontproperties=_TITLE_FONT)
        height = requested_height or self.figure.get_figheight() + _LINE_HEIGHT * line_count
        self.figure.set_size_inches(width, height)
        return self.figure

    def _apply_label_options(self) -> None:
        """Apply the options `xlabel` and `ylabel`, if `set_axis_labels` has not done so."""
        if self._has_axis_labels or not self.options.keys() & {"xlabel", "ylabel"}:
            return
        if len(self.figure.axes) == 1:
            axes = self.figure.axes[0]
            self.set_axis_labels(axes.get_xlabel(), axes.get_ylabel())
        else:
            self.set_axis_labels("", "")

    def _draw_notes(self, width: float) -> int:
        """Draw the notes as one paragraph `width` inches wide, and return its line count."""
        max_length = int(_MAX_NOTE_LINE_LENGTH * width / DEFAULT_WIDTH)
        lines = textwrap.wrap(" ".join(self._notes), max_length)
        if lines:
            self.figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=7.5, color="#444444")
        return len(lines)

    def _draw_legend(self, width: float, title: str) -> int:
        """Draw the legend within `width` inches, under `title`, and return its row count."""
        labels = [truncate_label(label) for label in self._legend_handles]
        entry_lengths = [len(label) + _LEGEND_HANDLE_LENGTH for label in labels]
        max_row_length = int(_MAX_LEGEND_ROW_LENGTH * width / DEFAULT_WIDTH)
        if sum(entry_lengths) <= max_row_length:
            max_columns = len(labels)
        else:
            max_columns = max(1, max_row_length // max(entry_lengths))
        row_count = math.ceil(len(labels) / max_columns)
        self.figure.legend(
            self._legend_handles.values(),
            labels,
            loc="outside upper center",
            ncols=math.ceil(len(labels) / row_count),
            title=title or None,  # a suptitle would collide with the legend
            title_fontproperties=_TITLE_FONT,
        )
        return row_count
