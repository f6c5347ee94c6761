"""Write all of a fit's tables to one Excel workbook."""

import io
import math
import zipfile
from pathlib import Path
from typing import Unpack

import pandas as pd

from ratscli.common.arguments import parse_options
from ratscli.common.errors import InputError
from ratscli.common.files import StrPath, check_destination, replace_atomically
from ratscli.common.options import ContrastOptions
from ratscli.posterior.subjects import label_subjects
from ratscli.reporting.html.headline import describe_study
from ratscli.reporting.html.methods import describe_methods
from ratscli.reporting.tables.answer import write_answer
from ratscli.reporting.tables.document import format_caveats
from ratscli.results.default_measures import add_default_measures
from ratscli.results.fit import Fit, require_fit

# Identifies a workbook that may be overwritten. Other outputs get a checksum appended, but an
# .xlsx file is a zip archive, which must end with its central directory.
ARCHIVE_COMMENT = b"Written by rats"
MAX_SHEET_ROWS = 1_048_575  # Excel's limit, without the header row
MAX_COLUMN_WIDTH = 60  # characters
FLOAT_COLUMN_WIDTH = 10  # characters


def _build_sheets(fit: Fit, options: ContrastOptions) -> dict[str, pd.DataFrame]:
    """Return the tables of `fit` by sheet name, except those that are empty or too long."""
    study, endpoint = fit.study, options.get("endpoint")
    estimand = options.get("estimand", "typical")
    curves = fit.predict(estimand=estimand).query("kind == 'population'")
    paragraphs = [
        describe_study(fit),
        *write_answer(fit, estimand),
        *format_caveats(fit.caveats),
        fit.diagnostics.verdict,
        *fit.notes,
        describe_methods(fit),
    ]
    measurements = {
        "subject": study.subject,
        "time": study.time,
        "response": study.response,
        "set_aside": fit.is_outlier,
    }
    sheets = {
        "About": pd.DataFrame({"about": paragraphs}),
        "Comparisons": fit.contrast(**add_default_measures(fit, options)).drop(columns="words"),
        "Estimates": fit.estimates,
        "Fit's contrasts": fit.contrasts,
        "Dropout effects": fit.dropout,
        "Responders": fit.responders(endpoint),
        "Endpoints": pd.DataFrame() if endpoint is None else fit.endpoints(endpoint),
        "Curves": curves.drop(columns=["kind", "subject"]),
        "Subjects": fit.subjects(),
        "Outliers": fit.outliers,
        "Sensitivity": fit.sensitivity(),
        "Data": label_subjects(study, pd.DataFrame(measurements)),
    }
    return {name: table for name, table in sheets.items() if 0 < len(table) <= MAX_SHEET_ROWS}


def _compute_column_width(header: str, values: pd.Series) -> int:
    """Return the width in characters that fits `header` and `values`, up to MAX_COLUMN_WIDTH."""
    is_float = values.dtype.kind == "f"
    value_width = FLOAT_COLUMN_WIDTH if is_float else values.map(str).str.len().max()
    return min(max(len(header), value_width) + 2, MAX_COLUMN_WIDTH)


def _serialize_sheets(sheets: dict[str, pd.DataFrame]) -> bytes:
    """Return the content of an .xlsx file. Missing and infinite values become empty cells."""
    import xlsxwriter

    buffer = io.BytesIO()
    settings = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer, settings) as book:
        header_format = book.add_format({"bold": True})
        paragraph_format = book.add_format({"text_wrap": True})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, table.columns, header_format)
            sheet.freeze_panes(1, 0)
            text_format = paragraph_format if name == "About" else None
            for column_index, (header, values) in enumerate(table.items()):
                sheet.set_column(column_index, column_index, _compute_column_width(header, values))
                for row_index, value in enumerate(values.tolist(), 1):
                    if isinstance(value, str):
                        sheet.write_string(row_index, column_index, value, text_format)
                    elif value is not None and math.isfinite(value):
                        sheet.write(row_index, column_index, value)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = ARCHIVE_COMMENT
    return buffer.getvalue()


def _is_unedited_workbook(path: Path) -> bool:
    """Return whether `path` has ARCHIVE_COMMENT, which a spreadsheet program drops on saving."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == ARCHIVE_COMMENT


def workbook(fit: Fit, path: StrPath, **options: Unpack[ContrastOptions]) -> None:
    """Write the answer, the tables and the data of a fit to an Excel workbook.

    Each table gets a sheet, unless it is empty or has more rows than Excel allows. A label is
    stored as text even if it looks like a formula or a number. The keyword options are those of
    `rats contrast`, and select the rows of the Comparisons sheet.

    Args:
        fit: The result of `ratscli.fit` or `ratscli.load`.
        path: The file to write, whose name must end in `.xlsx`. An existing file is replaced
            only if rats wrote it and no spreadsheet program has saved it since.
        measure: The name of a measure, such as `"slope"`, or a list of names. By default, the
            effect that the answer states and the measures that suit the fitted curves.
        pairs: Which groups to compare: `"control"` for each against the control, `"within"` for
            the first factor within each level of the others, or `"all"`. The default is
            `"within"`, or `"control"` if `measure` is given.
        at: The time or times for measures that are taken at one time, or `"visits"` for every
            visit. By default, the last time at which a third of both groups were measured.
        from_: The start of the time window, for measures that are taken over a window.
        to: The end of that window.
        endpoint: The value of the response that defines `endpoint_time` and `delay`. It also
            adds the Endpoints sheet, with each subject's observed time to that value.
        synergy: The labels of three groups, for Bliss synergy: each of two treatments alone,
            then their combination.
        trend: Whether to add a linear trend over groups whose labels are doses.
        estimand: `"typical"`, the default, for the median subject's curve, or `"mean"` for the
            population's arithmetic mean. It also applies to the answer and the Curves sheet.

    Raises:
        InputError: If an argument is invalid, or `path` cannot or must not be overwritten.
        RatsError: If writing the file fails, as on a full disk.
    """
    require_fit(fit)
    check_destination(path, fit.source, fit.options.get("join"), suffixes=[".xlsx"])
    if Path(path).exists() and not _is_unedited_workbook(Path(path)):
        raise InputError(
            f"{path} exists, and may hold real data. Remove it, or choose another name."
        )
    content = _serialize_sheets(_build_sheets(fit, parse_options(options, ContrastOptions)))
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
