"""The registry of figure kinds, and the functions that draw a figure and write it to a file."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from ratscli.common.arguments import parse_options, require_type
from ratscli.common.errors import InputError
from ratscli.common.files import (
    FIGURE_SUFFIXES,
    StrPath,
    check_destination,
    check_overwrite_allowed,
    write_with_checksum,
)
from ratscli.common.options import PlotOptions
from ratscli.common.progress import create_progress_bar
from ratscli.reporting.figures.canvas import Canvas
from ratscli.reporting.figures.clusters import draw_clusters
from ratscli.reporting.figures.contrasts import draw_contrasts, draw_difference
from ratscli.reporting.figures.curves import draw_curves, draw_subjects
from ratscli.reporting.figures.effects import draw_effects
from ratscli.reporting.figures.graph import draw_model
from ratscli.reporting.figures.interaction import draw_interaction
from ratscli.reporting.figures.observed import draw_endpoint, draw_means
from ratscli.reporting.figures.power import draw_power
from ratscli.reporting.figures.ppc import draw_ppc
from ratscli.reporting.figures.residuals import draw_residuals
from ratscli.reporting.figures.style import (
    PRINT_DPI,
    SCREEN_DPI,
    UNDATED_METADATA,
    encode_figure,
    use_figure_style,
)
from ratscli.reporting.figures.trace import draw_trace
from ratscli.results.fit import Fit, require_fit

MAX_PAGES = 50  # of one figure, unless the option `page` selects one
MIN_SIZE_INCHES = 2  # of a figure's width and of its height
MAX_SIZE_INCHES = 40


@dataclass(frozen=True)
class FigureKind:
    """One choice of `rats plot --kind`."""

    draw: Callable[[Canvas, Fit], None]
    title: str
    required_option: str = ""  # as an error message names it


FIGURE_KINDS = {
    "means": FigureKind(draw_means, "Observed means and fitted curves"),
    "curves": FigureKind(draw_curves, "Every measurement, and the fitted curves"),
    "difference": FigureKind(
        draw_difference, "Each group against the control, over time", "--group"
    ),
    "contrasts": FigureKind(draw_contrasts, "The comparisons, with their intervals", "--group"),
    "endpoint": FigureKind(draw_endpoint, "Time to the endpoint", "--endpoint"),
    "interaction": FigureKind(draw_interaction, "How the factors interact", "a second --group"),
    "clusters": FigureKind(draw_clusters, "How the clusters differ", "--cluster"),
    "subjects": FigureKind(draw_subjects, "Each subject's own curve"),
    "effects": FigureKind(draw_effects, "How subjects differ"),
    "residuals": FigureKind(draw_residuals, "Residuals over time"),
    "ppc": FigureKind(draw_ppc, "The data against studies simulated from the fit"),
    "trace": FigureKind(draw_trace, "The chains"),
    "model": FigureKind(draw_model, "The model as a graph"),
}


def plot(
    fit: Fit, kind: str = "curves", path: StrPath | None = None, **options: Unpack[PlotOptions]
) -> Figure:
    """Draw one figure of a fit, and optionally write it to a file.

    The keyword options from `measure` to `estimand` are those of `Fit.contrast`. They choose what
    the "difference", "contrasts" and "endpoint" figures show.

    Args:
        fit: The fit to draw.
        kind: The figure: "means", "curves", "difference", "contrasts", "endpoint", "interaction",
            "clusters", "subjects", "effects", "residuals", "ppc", "trace" or "model".
        path: The .png, .svg or .pdf file to write. A figure with several pages is written up to
            its 50th page: in one PDF, or else as NAME.png, NAME-page2.png and so on.
        title: A title above the figure.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        size: The width and height in inches, each from 2 to 40.
        log_axis: Whether the axis of the response, or of a ratio over time, is logarithmic. By
            default it is for a ratio, and for the response of a fit with `log=True`.
        order: The labels of the groups to show first. The others follow, from the control on.
        extrapolate: Whether to draw each curve over the whole study, even beyond its own data.
        page: The only page to draw, counted from 1, of "subjects" or "curves".
        measure: The measure or measures to show, such as "slope" or "level_ratio".
        pairs: The groups to compare: "control" for each against the control, "within" for the
            first factor within each level of the others, or "all".
        at: The time or times at which to evaluate a measure, or "visits" for every visit.
        from_: The start of the time window.
        to: The end of the time window.
        endpoint: The value of the response whose time to reach is shown. The "endpoint" figure
            requires it.
        synergy: The labels of two treatments and of their combination, for Bliss synergy.
        trend: Whether to show the trend in slope across doses.
        estimand: "typical" (the default) for the median subject's curve, or "mean" for the
            population's arithmetic mean.

    Returns:
        A Matplotlib figure: the page that `page` selects, or else the first.

    Raises:
        InputError: If `kind` is unknown or does not apply to this fit, if an option is invalid,
            or if `path` has another suffix or is the fit's data file.
    """
    require_fit(fit)
    require_type("kind", kind, str)
    options = parse_options(options, PlotOptions)
    if path is None:
        return next(draw_pages(fit, kind, options))
    first_page, _ = write_figure(fit, kind, path, options)
    return first_page


def plot_power(table: pd.DataFrame, path: StrPath | None = None) -> Figure:
    """Return the figure of a `table` from `ratscli.power`, and write it to `path` if given."""
    if path is not None:
        check_destination(path, suffixes=FIGURE_SUFFIXES)
    with use_figure_style():
        canvas = Canvas({})
        draw_power(canvas, table)
        figure = canvas.finish()
    if path is not None:
        _write_page(figure, Path(path))
    return figure


def list_figure_kinds(fit: Fit, options: PlotOptions) -> list[str]:
    """Return the names of the figure kinds that apply to `fit` with these `options`."""
    is_satisfied = {
        "": True,
        "--group": fit.model.groups.count > 1,
        "--endpoint": "endpoint" in options,
        "a second --group": len(fit.study.factors) > 1,
        "--cluster": bool(fit.model.clusters),
    }
    return [name for name, kind in FIGURE_KINDS.items() if is_satisfied[kind.required_option]]


def draw_pages(
    fit: Fit, kind: str, options: PlotOptions, max_pages: int = MAX_PAGES
) -> Iterator[Figure]:
    """Draw and yield the page that the option `page` selects, or else the first `max_pages`."""
    _check_kind(fit, kind, options)
    _check_size(options)
    first_canvas = _draw_page(fit, kind, options)
    yield first_canvas.figure
    last_page = 1 if "page" in options else min(first_canvas.page_count, max_pages)
    later_pages = range(2, last_page + 1)
    with create_progress_bar("Drawing pages", len(later_pages)) as progress_bar:
        for page in later_pages:
            yield _draw_page(fit, kind, options | {"page": page}).figure
            progress_bar.update()


def _check_kind(fit: Fit, kind: str, options: PlotOptions) -> None:
    """Raise InputError if the figure `kind` is unknown, or does not apply to `fit`."""
    if kind not in FIGURE_KINDS:
        raise InputError(f"Unknown figure {kind!r}. The figures are: {', '.join(FIGURE_KINDS)}.")
    if kind == "contrasts" and "measure" in options:  # some measures need only one group
        return
    if kind not in list_figure_kinds(fit, options):
        raise InputError(f"The figure {kind!r} needs {FIGURE_KINDS[kind].required_option}.")


def _check_size(options: PlotOptions) -> None:
    """Raise InputError if the option `size` is given, and is not a valid width and height."""
    if "size" not in options:
        return
    size = options["size"]
    if len(size) != 2 or not all(MIN_SIZE_INCHES <= inches <= MAX_SIZE_INCHES for inches in size):
        raise InputError(
            "--size takes a width and a height in inches, "
            f"each from {MIN_SIZE_INCHES} to {MAX_SIZE_INCHES}."
        )


def _draw_page(fit: Fit, kind: str, options: PlotOptions) -> Canvas:
    """Return the finished canvas of one page, with a warning if the chains did not converge."""
    with use_figure_style():
        canvas = Canvas(options)
        if not fit.diagnostics.ok and kind != "model":
            canvas.add_note("Do not trust this figure: the chains failed their diagnostics.")
        FIGURE_KINDS[kind].draw(canvas, fit)
        canvas.finish()
    return canvas


def write_figure(
    fit: Fit, kind: str, path: StrPath, options: PlotOptions
) -> tuple[Figure, list[Path]]:
    """Write the figure `kind` to `path`, and return its first page and the paths written.

    A PDF holds all pages. In the other formats, page 2 of NAME.png is NAME-page2.png, and so on.
    """
    check_destination(path, fit.source, suffixes=FIGURE_SUFFIXES)
    path = Path(path)
    figures = draw_pages(fit, kind, options)
    first_page = next(figures)
    written_paths = [path]
    if path.suffix.lower() == ".pdf":
        write_with_checksum(path, _encode_pdf(first_page, figures))
        return first_page, written_paths
    _write_page(first_page, path)
    for page, figure in enumerate(figures, 2):
        page_path = path.with_stem(f"{path.stem}-page{page}")
        check_destination(page_path, fit.source)
        check_overwrite_allowed(page_path)
        _write_page(figure, page_path)
        written_paths.append(page_path)
    return first_page, written_paths


def _write_page(figure: Figure, path: Path) -> None:
    """Write `figure` to `path`, in the format that the suffix names."""
    write_with_checksum(path, encode_figure(figure, path.suffix[1:].lower(), PRINT_DPI))


def _encode_pdf(first_page: Figure, later_pages: Iterable[Figure]) -> bytes:
    """Return the contents of one PDF file with all the pages."""
    buffer = io.BytesIO()
    with use_figure_style(), PdfPages(buffer, metadata=UNDATED_METADATA["pdf"]) as document:
        document.savefig(first_page, dpi=PRINT_DPI)
        for figure in later_pages:
            document.savefig(figure, dpi=PRINT_DPI)
    return buffer.getvalue()


def encode_web_svg(figure: Figure) -> bytes:
    """Return `figure` as SVG for a web page. Do not add axis labels or minor ticks to it later.

    This disables the positioning of empty labels and the removal of overlapping minor ticks,
    which would take a fifth of the time and not change the output.
    """
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            axis.remove_overlapping_locs = False
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)
    return encode_figure(figure, "svg", SCREEN_DPI)
