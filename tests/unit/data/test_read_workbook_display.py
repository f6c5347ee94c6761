"""A workbook's cells are read as the spreadsheet displays them."""

import io
import zipfile

import numpy as np
import pytest
import xlsxwriter

from ratscli.common.errors import InputError
from ratscli.data.read import read_study
from tests.helpers.studies import ROOT

CASE_DIRECTORY = ROOT / "tests" / "cases" / "misread"
ROWS = [
    ["mouse", "diet", 0, 3, 7],
    ["m1", "a", 20.5, 21.5, 23],
    ["m2", "a", 19, 20.5, 22.5],
    ["m3", "b", 21, 22, 24.5],
    ["m4", "b", 22, 23.5, 25],
]


def build_xlsx(rows=ROWS, formats=None, edit=None):
    """Return `rows` as an XLSX file.

    `formats` maps (row, column) to a number format, and `edit` receives the worksheet.
    """
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                code = (formats or {}).get((row, column))
                sheet.write(row, column, value, code and book.add_format({"num_format": code}))
        if edit:
            edit(sheet)
    return buffer.getvalue()


def build_ods_cell(value, text=None, tag="table-cell", attributes=""):
    """Return the XML of an ODS cell that stores `value` and displays `text`."""
    value_type = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    start = f"table:{tag} {attributes} office:value-type={value_type}"
    return f"<{start}><text:p>{text or value}</text:p></table:{tag}>"


def build_ods(cells, columns=""):
    """Return ROWS as an ODS file, with the XML in `cells` at its (row, column) keys."""
    rows = "".join(
        "<table:table-row>"
        + "".join(
            cells.get((row, column)) or build_ods_cell(value) for column, value in enumerate(values)
        )
        + "</table:table-row>"
        for row, values in enumerate(ROWS)
    )
    with (
        zipfile.ZipFile(CASE_DIRECTORY / "div0.ods") as template,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive,
    ):
        for name in template.namelist():
            content = template.read(name)
            if name == "content.xml":
                start, end = content.index(b"<table:table-row"), content.index(b"</table:table>")
                content = content[:start] + (columns + rows).encode() + content[end:]
            archive.writestr(name, content)
    return buffer.getvalue()


def test_value_under_merged_cell_is_ignored():
    study = read_study(CASE_DIRECTORY / "merged_covered.xlsx", {"group": "diet"})
    assert np.bincount(study.subject_group).tolist() == [4, 4]


def test_measurement_under_merged_cell_is_missing(read, curves):
    def merge_over_value(sheet):
        sheet.merge_range("D2:E2", "dead")
        sheet.write("E2", 23)

    assert curves(read(build_xlsx(edit=merge_over_value)))["m1"] == {0: 20.5}


def test_covered_ods_cell_is_ignored(read):
    cells = {}
    for row, label, covered in ((1, "a", "b"), (3, "b", "c")):
        cells[row, 1] = build_ods_cell(label, attributes='table:number-rows-spanned="2"')
        cells[row + 1, 1] = build_ods_cell(covered, tag="covered-table-cell")
    assert read(build_ods(cells), group="diet").subject_group.tolist() == [0, 0, 1, 1]


def test_time_units_in_number_format_are_converted():
    study = read_study(CASE_DIRECTORY / "units_in_format.xlsx", {})
    assert (study.distinct_times.tolist(), study.names.time) == ([0, 3, 7, 14], "day")


@pytest.mark.parametrize(
    ("day_code", "week_code"),
    [('0" d"', '0" wk"'), (r"\D0", r"\W0"), ('"Day "General', '[Red]"Week "#,##0;"x"')],
)
def test_header_formats_give_times_and_unit_formats_stay_numeric(read, curves, day_code, week_code):
    formats = {(row, column): '0.0" g"' for row in range(1, 5) for column in (2, 3, 4)}
    formats |= {(0, 2): day_code, (0, 3): day_code, (0, 4): week_code}
    assert curves(read(build_xlsx(formats=formats)))["m1"] == {0: 20.5, 3: 21.5, 49: 23}


def test_ods_header_formats_give_times(read):
    texts = {2: "Day 0", 3: "Day 3", 4: "Week 7"}
    cells = {(0, column): build_ods_cell(ROWS[0][column], text) for column, text in texts.items()}
    cells[1, 2] = build_ods_cell(20.5, "20.5 g")
    study = read(build_ods(cells))
    assert (study.distinct_times.tolist(), study.response[0]) == ([0, 3, 49], 20.5)


def test_formats_give_id_prefixes_and_time_units(read, curves):
    rows = [["id", "time", "weight"], [1, 3, 20], [1, 1, 22.5], [1, 3, 18], [1, 1, 19.5]]
    formats = {(row, 0): '"M"000' if row < 3 else '"F"000' for row in range(1, 5)}
    formats |= {(row, 1): '0" d"' if row % 2 else '0" wk"' for row in range(1, 5)}
    expected = {"M001": {3: 20, 7: 22.5}, "F001": {3: 18, 7: 19.5}}
    assert curves(read(build_xlsx(rows, formats))) == expected


def test_mixed_measurement_units_raise_input_error(refusal):
    formats = {(row, 2): '0.0" g"' if row > 1 else '0.0" oz"' for row in range(1, 5)}
    assert "'20.5 oz' in cell C2" in refusal(build_xlsx(formats=formats))


def test_ods_division_error_is_missing(curves):
    study = read_study(CASE_DIRECTORY / "div0.ods", {})
    assert (curves(study)["m1"], study.missing_count) == ({0: 20.2, 14: 21.7, 21: 22}, 1)


@pytest.mark.parametrize("error", ["#REF!", "Err:502"])
def test_other_ods_errors_raise_input_error(refusal, error):
    assert f"'{error}' in cell D2" in refusal(build_ods({(1, 3): build_ods_cell(0, error)}))


def test_narrow_ods_column_keeps_its_value(read):
    assert read(build_ods({(1, 2): build_ods_cell(20.5, "###")})).response[0] == 20.5


def test_scientific_ods_format_is_not_a_unit(read):
    cells = {(1, 2): build_ods_cell(20.5, "2.05E+1"), (2, 2): build_ods_cell(9.5, "9.50E+0")}
    assert read(build_ods(cells)).response[[0, 3]].tolist() == [20.5, 9.5]


def test_uncalculated_formula_among_calculated_ones_raises_input_error():
    with pytest.raises(InputError, match="cell D3 was never calculated"):
        read_study(CASE_DIRECTORY / "formula_mixed.xlsx", {})


def test_formula_with_stored_result_is_read(read, curves):
    content = build_xlsx(edit=lambda sheet: sheet.write_formula("D2", "=C2+2", None, 22.5))
    assert curves(read(content))["m1"][3] == 22.5


def test_hidden_column_is_read_with_a_note():
    path = CASE_DIRECTORY / "hidden_column.xlsx"
    study = read_study(path, {})
    assert len(study.response) == 32
    assert "hidden column F counted too" in study.notes[0]
    assert len(read_study(path, {"to": 14}).response) == 24


def test_hidden_column_note_omits_empty_columns(read):
    content = build_xlsx(edit=lambda sheet: sheet.set_column("D:XFD", options={"hidden": True}))
    assert "hidden columns D and E counted too" in read(content).notes[0]


def test_hidden_ods_column_has_a_note(read):
    columns = (
        '<table:table-column table:number-columns-repeated="3"/>'
        '<table:table-column table:visibility="collapse"/>'
    )
    assert "hidden column D counted too" in read(build_ods({}, columns)).notes[0]
