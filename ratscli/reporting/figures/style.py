"""The fonts, colours, markers and label lengths that all figures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from ratscli.common.terminal import escape_control_characters

Style = dict[str, Any]  # keyword arguments for a matplotlib artist

PRINT_DPI = 300
SCREEN_DPI = 150
MAX_VECTOR_POINTS = 1500  # in one series; more are rasterized inside an SVG or PDF
# By file format. Without a date, the same fit gives the same bytes.
UNDATED_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
FOREGROUND = "#222222"
GRAY = "#777777"


class SeriesStyle(NamedTuple):
    """How one group is drawn. Groups differ in all three fields, to stay distinct in greyscale."""

    color: str
    marker: str
    linestyle: Any

    @property
    def line_style(self) -> Style:
        """The keyword arguments that draw markers joined by a line."""
        return {"color": self.color, "marker": self.marker, "ls": self.linestyle}

    @property
    def point_style(self) -> Style:
        """The keyword arguments that draw markers alone."""
        return self.line_style | {"ls": ""}


# Okabe and Ito's colours, without the yellow. Downward triangles are reserved for censored points.
PALETTE = (
    SeriesStyle("#0072B2", "o", "-"),
    SeriesStyle("#D55E00", "s", (0, (5, 1.5))),
    SeriesStyle("#009E73", "^", (0, (5, 1.2, 1, 1.2))),
    SeriesStyle("#CC79A7", "D", (0, (1, 1))),
    SeriesStyle("#E69F00", "P", (0, (9, 2))),
    SeriesStyle("#56B4E9", "X", (0, (4, 1, 1, 1, 1, 1))),
)
# Six of Tol's colours follow, for figures with more groups than PALETTE has styles.
EXTENDED_PALETTE = PALETTE + tuple(
    SeriesStyle(color, marker, series.linestyle)
    for color, marker, series in zip(
        ("#222222", "#882255", "#999933", "#332288", "#44AA99", "#AA4499"),
        "<>ph*d",
        PALETTE,
        strict=True,
    )
)
UNGROUPED_SERIES = SeriesStyle(FOREGROUND, "o", "-")
BLUE = PALETTE[0].color
CENSORED_STYLE: Style = {"ls": "", "ms": 4.5, "mfc": "white", "mew": 0.7}
CENSORED_MARKERS = {-1: "v", 1: "^"}  # by censored side
REFERENCE_STYLE: Style = {"color": GRAY, "lw": 0.8, "ls": "--"}

# For the scripts that matplotlib's default font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Source Han Sans", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "Hiragino Sans", "PingFang SC",
    "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS",
)  # fmt: skip
_RC_PARAMS = {
    "font.size": 9,
    "text.parse_math": False,  # a label such as $a_$ is literal text
    "axes.titlesize": 8.5,
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.labelsize": 9,
    "figure.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.4,
    "svg.fonttype": "none",  # text stays editable, and is not converted to paths
    "svg.hashsalt": "rats",
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
}


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Replace the user's matplotlib settings with this package's, and restore them on exit."""
    installed_fonts = set(get_font_names())
    fallback_fonts = [name for name in _FALLBACK_FONTS if name in installed_fonts]
    rc_params = _RC_PARAMS | {"font.family": ["DejaVu Sans", *fallback_fonts, "sans-serif"]}
    with matplotlib.style.context(["default", rc_params]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # ArviZ computes this from a trace's thinned draws. The fit's diagnostics use all of them.
        warnings.filterwarnings("ignore", "At least one parameter has an ESS")
        yield


def encode_figure(figure: Figure, file_format: str, dpi: int) -> bytes:
    """Return the contents of a file of `figure`; `file_format` is "png", "svg" or "pdf"."""
    buffer = io.BytesIO()
    metadata = UNDATED_METADATA.get(file_format)
    with use_figure_style():
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def get_scatter_style(point_count: int) -> Style:
    """Return a marker style whose size and opacity fall as `point_count` rises above 300."""
    scale = min(1.0, (300 / max(point_count, 1)) ** 0.3)
    return {
        "ls": "",
        "mew": 0,
        "ms": 1 + 2.7 * scale,
        "alpha": 0.7 * scale,
        "rasterized": point_count > MAX_VECTOR_POINTS,
    }


def truncate_label(text: str, max_length: int = 60) -> str:
    """Return `text` with control characters escaped, truncated to `max_length` characters.

    An ellipsis replaces the middle, because labels tend to differ at their ends.
    """
    text = escape_control_characters(text)
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def format_qualified_label(column: str, label: str, max_length: int) -> str:
    """Return a label such as "diet 2", without `column` if that would exceed `max_length`."""
    qualified_label = f"{column} {label}"
    return truncate_label(
        qualified_label if len(qualified_label) <= max_length else label, max_length
    )
