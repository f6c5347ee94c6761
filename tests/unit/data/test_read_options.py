"""Reading options: joins, time origins, row filters, and values that are not measurements."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from click.testing import CliRunner

from ratscli.cli import main
from ratscli.common.errors import InputError
from ratscli.data.read import read_new_subjects, read_study

WIDE_CSV = """id,sex,D0,D7,D14
m1,F,20.1,22.3,24.2
m2,F,19.4,21.8,23.1
m3,M,21.7,24.4,27.9
m4,M,22.5,25.2,29.6
"""
JOIN_CSV = "ID,diet\nm1,chow\nm2,fat\nm3,chow\nm4,fat\n"
PLATE_CSV = "Time,T° 600,A1,A2,B1,B2\n" + "".join(
    f"{hour}:15:00,37.{hour},0.1{hour}1,0.1{hour}42,0.2{hour}3,0.3{hour}7\n" for hour in range(3)
)


def get_subject_groups(study):
    """Return the group label of each subject."""
    return [study.groups[code] for code in study.subject_group]


def test_join_supplies_groups_and_covariates(read, save):
    join_path = save(
        "Tag,diet,Weight (g)\nm4,fat,4\nm3,chow,3\nm2,fat,2\nm1,chow,1\nm9,fat,9\n", "key"
    )
    study = read(WIDE_CSV, join=join_path, group="diet", covariate="Weight (g)")
    assert get_subject_groups(study) == ["chow", "fat", "chow", "fat"]
    assert study.covariates.iloc[::3, 0].tolist() == [1, 2, 3, 4]
    assert any("no 'm9'" in note for note in study.notes)
    assert get_subject_groups(
        read(WIDE_CSV, join=pd.read_csv(join_path), group="diet")
    ) == get_subject_groups(study)


@pytest.mark.parametrize(
    ("join_text", "expected_message"),
    [
        (
            JOIN_CSV.replace("m4,fat\n", ""),
            "no row for 'm4'. Add each, or leave it out, as in --exclude",
        ),
        (JOIN_CSV + "m2,chow\n", "'m2' more than once"),
        (JOIN_CSV.replace("diet", "sex"), "column 'sex', and they differ"),
        (JOIN_CSV.replace("m", "x").replace("ID", "tag"), "holds the IDs"),
        (JOIN_CSV.replace("m2,fat", "m2,"), "'diet' is empty in row 3"),
    ],
)
def test_mismatched_join_file_raises_input_error(refusal, save, join_text, expected_message):
    assert expected_message in refusal(WIDE_CSV, join=save(join_text, "key"), group="diet")


def test_plate_map_labels_wells_and_drops_unmapped_ones(read, save):
    text = "strain,1,2,3\nA,wt,wt,\nB,mut,,\nC,,,\n\ndose,1,2,3\nA,0,5,\nB,0,,\n"
    for plate in (PLATE_CSV, PLATE_CSV.replace(",A1,A2,B1,B2", ",A01,A02,B01,B02")):
        study = read(plate, join=save(text, "map"), group="strain", covariate="dose")
        assert get_subject_groups(study) == ["wt", "wt", "mut"]
        assert [count for _, count in study.left_out] == [3, 3]  # the temperature, and B2
    offset_study = read(
        PLATE_CSV.replace("B", "C").replace("A", "B"), join=save("diet,2,3\nB,x,x\nC,z,z\n", "map")
    )
    assert list(offset_study.subjects) == ["B2", "C2"]
    unnamed_map = save(",1,2\nA,wt,wt\nB,mut,mut\n", "map")
    assert get_subject_groups(read(PLATE_CSV, join=unnamed_map, group="strain")) == [
        "wt",
        "wt",
        "mut",
        "mut",
    ]


def test_empty_column_in_a_plate_map_does_not_shift_labels(read, save):
    plate_map = save("strain,1,,2\nA,wt,,mut\nB,mut,,wt\nC,,,\n", "map")
    assert get_subject_groups(read(PLATE_CSV, join=plate_map, group="strain")) == [
        "wt",
        "mut",
        "mut",
        "wt",
    ]


def test_join_file_with_only_ids_adds_no_columns(read, refusal, save):
    join_path = save("ID\nm1\nm2\nm3\nm4\n", "key")
    assert len(read(WIDE_CSV, join=join_path).subjects) == 4
    assert "no column 'diet'" in refusal(WIDE_CSV, join=join_path, group="diet")


def test_origin_column_must_be_constant_within_a_subject(read, refusal):
    text = "id,start,day,weight\na,1,8,10\na,1,15,12\nb,2,8,11\nb,2,15,14\n"
    options = {"time": "day", "origin": "start"}
    assert read(text, **options).time.tolist() == [7, 14, 6, 13]
    with pytest.raises(InputError, match=r"'12' in row 5, column 'start' differs .* row 4"):
        read(text.replace("b,2,15", "b,12,15"), **options)


def test_instrument_footer_is_left_out(read):
    study = read(PLATE_CSV + "0:00:00,,,,,\n\nResults\n,1,2\nA,0.51,0.52\nB,0.53,0.54\n")
    assert (len(study.response), study.missing_count) == (12, 0)
    assert ("below the table", 6) in study.left_out


def test_where_exclude_from_and_to_filter_before_parsing(read, refusal):
    invalid_text = WIDE_CSV.replace("21.7", "oops")
    assert list(read(invalid_text, where="sex=f").subjects) == ["m1", "m2"]
    assert list(read(invalid_text, exclude=["m3", "m1"]).subjects) == ["m2", "m4"]
    study = read(invalid_text, from_=7, to=14)
    assert (study.distinct_times.tolist(), study.missing_count) == ([7, 14], 0)
    assert study.left_out == (("by --from or --to", 4),)
    assert len(read(WIDE_CSV, where=["sex=F", "sex=M"]).subjects) == 4
    assert "It holds 'F' and 'M'" in refusal(WIDE_CSV, where="sex=female")
    assert "no subject 'm9'" in refusal(WIDE_CSV, exclude="m9")
    assert "no subject 'F'" in refusal(WIDE_CSV, exclude="F")
    assert "COL=VALUE" in refusal(WIDE_CSV, where="sex")
    assert "between --from and --to" in refusal(WIDE_CSV, from_=20)


def test_excluding_a_reused_id_requires_its_group(read, refusal):
    text = WIDE_CSV.replace("m3", "m1").replace("m4", "m2")
    assert "--exclude F/m1" in refusal(text, group="sex", exclude="m1")
    assert list(read(text, group="sex", exclude="M/m1").subjects) == ["F/m1", "F/m2", "M/m2"]


@pytest.mark.parametrize(("cell", "marker"), [("nd", "ND"), ("-999.0", "-999"), ("#REF!", "#REF!")])
def test_missing_option_adds_a_marker(read, refusal, cell, marker):
    text = WIDE_CSV.replace("21.8", cell)
    assert "--missing" in refusal(text)
    assert read(text, missing=marker).missing_count == 1


@pytest.mark.parametrize(("name", "marks"), [("Use", "x,x,,x"), ("excluded", "no,no,yes,no")])
def test_rows_flagged_as_unused_require_where(read, refusal, name, marks):
    rows = zip([name, *marks.split(",")], WIDE_CSV.splitlines(), strict=True)
    text = "\n".join(map(",".join, rows))
    assert f"marks row 4 as unused. Pass --where {name}={marks[:2].strip(',')}" in refusal(text)
    assert list(read(text, where=f"{name}={marks.split(',')[0]}").subjects) == ["m1", "m2", "m4"]


def test_mean_row_that_does_not_match_requires_exclude(read, refusal):
    text = WIDE_CSV + "Mean,,20.9,23.4,27.5\n"
    assert "--exclude Mean" in refusal(text)
    assert len(read(text, exclude="Mean").subjects) == 4
    assert len(read(text.replace("27.5", "26.2")).subjects) == 4


@pytest.mark.parametrize("label", ["Keskiarvo", ""])
def test_summary_row_is_detected_by_its_values_under_any_label(read, label):
    study = read(WIDE_CSV + f"{label},,20.925,23.425,26.2\n")
    assert study.left_out_description == "3 values as a summary of others, in row 6"


def test_summaries_are_dropped_in_columns_and_long_layouts(read):
    frame = (
        pd.read_csv(io.StringIO(WIDE_CSV), index_col="id")
        .drop(columns="sex")
        .rename_axis(columns="day")
    )
    frame.loc["Mean"], frame.loc["SEM"] = frame.mean().round(2), frame.sem().round(2)
    for text in (frame.T.to_csv(), frame.stack().rename("weight").to_csv()):
        assert list(read(text).subjects) == ["m1", "m2", "m3", "m4"]


DATED_CSV = """id,born,date,weight
a,2024-01-01,2024-03-01,20
a,2024-01-01,2024-03-08,22
b,2024-02-01,2024-03-08,19
b,2024-02-01,2024-03-15,21
"""


@pytest.mark.parametrize(
    ("origin", "expected_times"),
    [("study", [0, 7, 7, 14]), ("subject", [0, 7, 0, 7]), ("born", [60, 67, 36, 43])],
)
def test_origin_option_sets_time_zero_for_staggered_dates(read, refusal, origin, expected_times):
    assert "start on different dates" in refusal(DATED_CSV)
    assert read(DATED_CSV, origin=origin).time.tolist() == expected_times


def test_one_missed_first_visit_does_not_require_origin(read):
    text = WIDE_CSV.replace("D0,D7,D14", "2024-03-01,2024-03-08,2024-03-15").replace("19.4", "")
    assert read(text).time[3:5].tolist() == [7, 14]


def test_plateaus_and_intermittent_zeros_are_kept(read):
    plateau = [f"p{n},{5 + n},{11 + n},{14 + n},{15 + n},{15 + n},{15 + n}" for n in range(12)]
    assert not read("\n".join(["id,D0,D1,D2,D3,D4,D5", *plateau])).left_out
    assert not read("id,D0,D1,D2,D3\na,1,0,2,0\nb,2,0,1,3\nc,1,3,0,2\n").left_out


def test_times_option_assigns_times_to_named_visits(read):
    text = WIDE_CSV.replace("D0,D7,D14", "Baseline,Week 1,Week 2")
    assert read(text, times="Baseline=0").distinct_times.tolist() == [0, 1, 2]
    rows = [
        f"{subject},{visit},{20 + index + len(visit)}"
        for index, subject in enumerate("ab")
        for visit in ("pre", "post")
    ]
    for times in ("0,14", "post=14,pre=0"):
        study = read("\n".join(["id,visit,weight", *rows]), times=times)
        assert (study.time.tolist(), study.response.tolist()) == ([0, 14] * 2, [23, 24, 24, 25])


@pytest.mark.parametrize(
    "header",
    [
        ",Day 0,,Day 7,\nid,Weight,Tumour,Weight,Tumour",
        "id,0,,7,\n,Weight,Tumour,Weight,Tumour",
        ",Weight,Tumour,Weight,Tumour\nid,0,0,7,7",
    ],
)
def test_response_option_selects_a_quantity_from_two_header_rows(read, refusal, header):
    text = f"{header}\nm1,20.1,101,21.3,155\nm2,19.2,94,20.4,171\n"
    assert "--response Tumour" in refusal(text)
    study = read(text, response="tumour")
    assert (study.time.tolist(), study.response.tolist()) == ([0, 7] * 2, [101, 155, 94, 171])


def test_gzip_and_parquet_files_are_read_unless_truncated(save, curves, read, tmp_path):
    pd.read_csv(io.StringIO(WIDE_CSV)).to_parquet(tmp_path / "a.parquet")
    for path in (save(gzip.compress(WIDE_CSV.encode()), "a.csv.gz"), tmp_path / "a.parquet"):
        assert curves(read_study(path, {})) == curves(read(WIDE_CSV))
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises(InputError):
            read_study(path, {})


def test_workbook_is_read_as_displayed(read):
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        sheet, percent = workbook.add_worksheet(), workbook.add_format({"num_format": "0.0%"})
        sheet.write(0, 0, "well")
        sheet.write_row(0, 1, [0.5, 1, 1.5], workbook.add_format({"num_format": "h:mm"}))
        for row in (1, 2, 3):
            sheet.write(row, 0, f"A{row}")
            sheet.write_row(row, 1, [0.2 + row / 1000, 0.3 + row / 100], percent)
            sheet.write_formula(row, 3, "=C2*2", percent, 0.6 + row / 50)
        sheet.set_row(2, options={"hidden": True})
    study = read(content.getvalue())
    assert (study.time[:3].tolist(), study.response[:3].tolist()) == ([12, 24, 36], [20.1, 31, 62])
    assert any("hidden row 3" in note for note in study.notes)


def test_decimal_option_does_not_affect_numeric_cells(read):
    rows = [["id", 0, 7], ["a", 13.125, "1.250"], ["b", "12,5", 900]]
    assert read({"a": rows}, decimal="comma").response.tolist() == [13.125, 1250, 12.5, 900]


def test_distant_cell_in_a_binary_workbook_raises_input_error(refusal):
    def encode_record(record_type, value):
        return bytes([record_type, 4]) + value.to_bytes(4, "little")

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(
            "xl/worksheets/sheet1.bin", encode_record(0, 900_000) + encode_record(5, 1000)
        )
    assert "stray cells" in refusal(content.getvalue())


def test_new_subjects_inherit_missing_markers_baseline_and_time_unit(read, save):
    text = "id,D0,D7,D14\na,100,104.2,109.1\nb,100,98.3,nd\nc,100,101.1,107.5\n"
    fitted = read(text, missing="nd")

    def read_new(text):
        return read_new_subjects(save(text, "new"), {}, fitted, {"missing": "nd"})

    study = read_new("id,Week 0,Week 1,Week 2\nz,100,103,nd\n")
    assert (study.time.tolist(), study.response.tolist()) == ([7], [103])
    assert "starts at 100" in study.notes[0]
    assert read_new("id,week,weight\nz,1,103\n").time.tolist() == [7]
    assert list(read_new("Day,y,z\n7,103,101\n14,106,104\n").subjects) == ["y", "z"]
    with pytest.raises(InputError, match="in months, and the fit's in days"):
        read_new("id,Month 1\nz,103\n")


@pytest.mark.parametrize("output_format", ["table", "markdown", "csv", "json"])
@pytest.mark.parametrize("command", [["check"], ["fit", "--variant", "birats-mvn"]])
def test_every_output_format_reports_values_left_out(save, command, output_format):
    arguments = [
        *command,
        str(save(WIDE_CSV)),
        "--exclude",
        "m1",
        "--quiet",
        "--format",
        output_format,
    ]
    text = CliRunner().invoke(main, arguments).stdout
    if output_format == "json":
        assert json.loads(text)["data"]["left_out"] == [{"reason": "by --exclude", "values": 3}]
    elif output_format == "csv":
        assert (pd.read_csv(io.StringIO(text))["left_out"] == 3).all()
    else:
        assert "3 values by --exclude" in text
