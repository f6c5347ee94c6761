"""Write a fit as one self-contained HTML page."""

import base64
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple, Unpack, cast

import jinja2

from ratscli.common.arguments import parse_options, select_options
from ratscli.common.errors import InputError
from ratscli.common.files import StrPath, check_destination, write_with_checksum
from ratscli.common.options import ContrastOptions, PlotOptions
from ratscli.common.terminal import escape_control_characters
from ratscli.reporting.figures.drawing import (
    FIGURE_KINDS,
    draw_pages,
    encode_web_svg,
    list_figure_kinds,
)
from ratscli.reporting.html import commands
from ratscli.reporting.html.headline import (
    MAX_SENTENCES,
    build_headline,
    describe_study,
    format_title,
)
from ratscli.reporting.html.methods import describe_methods
from ratscli.reporting.tables.answer import describe_growth, write_answer
from ratscli.reporting.tables.check import build_check_parts
from ratscli.reporting.tables.contrast import build_contrast_document
from ratscli.reporting.tables.derived import build_sensitivity_table
from ratscli.reporting.tables.document import DefinitionList, Table
from ratscli.reporting.tables.fit import build_fit_tables
from ratscli.reporting.tables.preamble import format_data_summary
from ratscli.results.default_measures import add_default_measures
from ratscli.results.fit import Fit, require_fit

MAX_PAGES_PER_FIGURE = 4
_RESPONSE_AXIS_KINDS = ("means", "curves", "subjects")  # whose y axis is the response
_TIME_AXIS_KINDS = (*_RESPONSE_AXIS_KINDS, "difference", "endpoint")  # which take `xlabel`
# These two sets are in collapsed sections, under "Details".
_SUBJECT_KINDS = ("subjects", "effects")
_DIAGNOSTIC_KINDS = ("residuals", "ppc", "trace", "model")


class EmbeddedFigure(NamedTuple):
    """A figure for <img> elements, which unlike inline SVG share no styles with the page."""

    caption: str
    images: list[str]  # each page, as SVG in base 64


def report(fit: Fit, path: StrPath, **options: Unpack[PlotOptions]) -> None:
    """Write the results, figures, tables and methods of a fit as one HTML file that works offline.

    The keyword options from `measure` to `estimand` are those of `Fit.contrast`. They choose the
    comparisons in the tables and figures.

    Args:
        fit: The fit to report.
        path: The .html file to write.
        title: The title of the page. The default names the response and the grouping columns.
        xlabel: The label of the time axis in the figures of curves, differences and endpoints.
        ylabel: The label of the response's axis in the "means", "curves" and "subjects" figures.
        log_axis: Whether that axis is logarithmic. By default it is for a fit with `log=True`.
        order: The labels of the groups that figures show first. The others follow, from the
            control on.
        extrapolate: Whether to draw each curve over the whole study, even beyond its own data.
        measure: The measure or measures to report, such as "slope" or "level_ratio".
        pairs: The groups to compare: "control" for each against the control, "within" for the
            first factor within each level of the others, or "all".
        at: The time or times at which to evaluate a measure, or "visits" for every visit.
        from_: The start of the time window.
        to: The end of the time window.
        endpoint: A value of the response. The time to reach it is reported and drawn.
        synergy: The labels of two treatments and of their combination, for Bliss synergy.
        trend: Whether to report the trend in slope across doses.
        estimand: "typical" (the default) for the median subject's curve, or "mean" for the
            population's arithmetic mean.

    Returns:
        None.

    Raises:
        InputError: If an option is invalid, if `size` or `page` is given (only `plot` takes
            those), or if `path` does not end in .html or is the fit's data file.
    """
    require_fit(fit)
    check_destination(path, fit.source, suffixes=[".html"])
    options = parse_options(options, PlotOptions)
    if options.keys() & {"page", "size"}:
        raise InputError(
            "A report chooses the size and the pages of its figures. Leave out size and page."
        )
    page = _load_template(fit).render(
        title=options.get("title", format_title(fit)),
        **_build_results_context(fit, select_options(options, ContrastOptions)),
        **_build_figures_context(fit, options),
        **_build_details_context(fit),
        commands=commands.format_report_commands(fit, PurePath(path).name, options),
        input_hint=commands.get_input_hint(fit),
        priors_file_name=commands.PRIORS_FILE,
        priors_toml=commands.format_priors_toml(fit),
    )
    write_with_checksum(path, page.encode(errors="backslashreplace"))


def _build_results_context(fit: Fit, options: ContrastOptions) -> dict[str, Any]:
    """Return the template variables for the headline, the summary, notes and comparisons."""
    options = add_default_measures(fit, options)
    headline_table, headline_sentences = build_headline(fit, options, fit.contrast(**options))
    paragraphs = write_answer(fit, options.get("estimand", "typical"))
    if not fit.model.curve.is_linear and fit.model.groups.count > 1:
        # The headline table does not compare a sigmoid's parameters, and these paragraphs do.
        headline_sentences = [*paragraphs[:MAX_SENTENCES], *headline_sentences]
    comparison_parts = build_contrast_document(fit, options).build_parts()
    return {
        "is_converged": fit.diagnostics.ok,
        "convergence_verdict": fit.diagnostics.verdict,
        "caveats": fit.caveats,
        "study_description": describe_study(fit),
        "headline_table": headline_table,
        "headline_sentences": headline_sentences,
        "omitted_description": fit.study.left_out_description,
        "summary_paragraphs": paragraphs + describe_growth(fit),
        "findings": fit.findings,
        "fit_notes": [note for note in fit.notes if note not in fit.study.notes],
        "comparison_tables": [part for part in comparison_parts if isinstance(part, Table)],
    }


def _build_figures_context(fit: Fit, options: PlotOptions) -> dict[str, Any]:
    """Return the template variables for every figure that applies to `fit`, by section."""
    figures = {kind: _embed_figure(fit, kind, options) for kind in list_figure_kinds(fit, options)}
    headline_figure = figures.pop("means")
    subject_figures = [figures.pop(kind) for kind in _SUBJECT_KINDS]
    diagnostic_figures = [figures.pop(kind) for kind in _DIAGNOSTIC_KINDS]
    return {
        "headline_figure": headline_figure,
        "main_figures": list(figures.values()),
        "subject_figures": subject_figures,
        "diagnostic_figures": diagnostic_figures,
    }


def _build_details_context(fit: Fit) -> dict[str, Any]:
    """Return the template variables for the estimates, input, prior sensitivity and methods."""
    study, sensitivity = fit.study, fit.sensitivity()
    return {
        "estimate_tables": build_fit_tables(fit),
        "source_name": "The bundled rats" if fit.source is None else PurePath(fit.source).name,
        "data_description": format_data_summary(study),
        "input_parts": build_check_parts(study, fit.model, fit.findings),
        "input_notes": study.notes,
        "missing_count": study.missing_count,
        "prior_sensitive_names": list(sensitivity["name"][sensitivity["leans_on_prior"]].unique()),
        "sensitivity_table": build_sensitivity_table(fit, sensitivity),
        "methods": describe_methods(fit),
    }


def _embed_figure(fit: Fit, kind: str, options: PlotOptions) -> EmbeddedFigure:
    """Draw the first pages of the figure `kind`, with those of the `options` that suit its axes."""
    ignored_names = {"title"}  # that is the title of the report
    if kind not in _RESPONSE_AXIS_KINDS:
        ignored_names |= {"ylabel", "log_axis"}
    if kind not in _TIME_AXIS_KINDS:
        ignored_names.add("xlabel")
    figure_options = {name: value for name, value in options.items() if name not in ignored_names}
    figures = draw_pages(fit, kind, cast(PlotOptions, figure_options), MAX_PAGES_PER_FIGURE)
    images = [base64.b64encode(encode_web_svg(figure)).decode() for figure in figures]
    return EmbeddedFigure(FIGURE_KINDS[kind].title, images)


def _load_template(fit: Fit) -> jinja2.Template:
    """Return the page's template. It escapes all text, and hides the directories of `fit`."""
    file_names = commands.find_private_paths(fit)

    def sanitize_value(value: object) -> object:
        """Shorten private paths and escape control characters in text that the template prints."""
        if type(value) is not str:  # a macro's Markup has been sanitized already
            return value
        for path, file_name in file_names.items():  # a note may quote a path too
            value = value.replace(path, file_name)
        lines = value.replace("\N{NO-BREAK SPACE}", " ").split("\n")
        return "\n".join(escape_control_characters(line) for line in lines)

    environment = jinja2.Environment(
        autoescape=True,
        finalize=sanitize_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["facts"] = lambda part: isinstance(part, DefinitionList)
    source = (files(__package__) / "report.html.j2").read_text("utf-8")
    return environment.from_string(source, globals={"get_column_class": _get_column_class})


def _get_column_class(table: Table, column_index: int) -> str:
    """Return the CSS class that aligns and wraps a column of `table`."""
    if column_index == table.wrap_column_index:
        return "prose"
    return "text" if column_index < table.text_column_count else "number"
