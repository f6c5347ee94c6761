"""Files that have a plausible wrong interpretation are read correctly or raise InputError."""

import pytest

from ratscli.common.errors import InputError
from ratscli.data.read import read_study, split_studies

DATA_ROWS = "M1,20.5,22,24\nM2,19,21.5,23\nM3,21,23,25.5\n"
WIDE_CSV = "id,D0,D7,D14\n" + DATA_ROWS
SUBJECT_COLUMNS_CSV = "Day,m1,m2,m3\n0,200,220,210\n7,23,25,24\n"


def build_wide_csv(times):
    """Return a CSV in wide layout whose headers are the three comma-separated `times`."""
    return f"id,{times}\n{DATA_ROWS}"


def build_long_csv(times):
    """Return a CSV in long layout, with two subjects at the comma-separated `times`."""
    rows = (
        f"M{subject},{time},{10 * subject + visit_index}\n"
        for subject in (1, 2)
        for visit_index, time in enumerate(times.split(","))
    )
    return "id,time,weight\n" + "".join(rows)


def test_response_and_time_options_must_match_the_headers(read, refusal):
    text = build_wide_csv("weight_d0,weight_d7,weight_d14")
    assert "--response weight " in refusal(text, response="food")
    assert "--time day" in refusal(text, time="week")
    assert read(text, response="Weight", time="days").names.time == "day"
    assert (
        read(build_wide_csv("Day 0 (mm),Day 7 (mm),Day 9 (mm)"), response="tail").names.response
        == "tail"
    )
    assert read(build_wide_csv("Day 0,Day 7,Day 9"), time="day").names.time == "day"
    assert read(build_wide_csv("0,7,14"), time="week").names.time == "week"


@pytest.mark.parametrize(
    "rows",
    [
        "SD,1.04,.76,1.26\nn,3,3,3\n",
        "n,3,3,3\n",
        *(f"{name},20,22,24\n" for name in ("Ave", "MeanChow", "Mittelwert", "Moyenne", "Media")),
        "Mean,20,22,24\nSD,1,1,1\nRange,2,1,2\n95% CI,1,1,1\np-value,.1,.2,.3\n% change,0,5,9\n",
    ],
)
@pytest.mark.parametrize("row_below", ["", "M4,20,21,23\n"])
def test_summary_rows_are_excluded_above_or_below_subjects(read, rows, row_below):
    study = read(WIDE_CSV + rows + row_below)
    assert list(study.subjects) == ["M1", "M2", "M3", "M4"][: 4 if row_below else 3]
    assert "summary" in study.left_out_description


def test_initials_are_distinguished_from_summary_labels(read, refusal):
    text = WIDE_CSV.replace("M1", "AB").replace("M2", "JK").replace("M3", "SD")
    assert list(read(text).subjects) == ["AB", "JK", "SD"]
    assert list(read(text + "Mean,20,22,24\nSD,1,1,1\n").subjects) == ["AB", "JK", "SD"]
    assert "--exclude SE" in refusal(text + "SE,.5,.6,.7\n")


@pytest.mark.parametrize("build_csv", [build_wide_csv, build_long_csv])
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ("Week -8,Week -4,Week -1", [-8, -4, -1]),
        ("D-21,D-7,D-1", [-21, -7, -1]),
        ("Day-1,Day-7,Day-14", [1, 7, 14]),
        ("Day - 1,Day - 7,Day - 14", [1, 7, 14]),
        ("Day \u20133,Day 0,Day 7", [-3, 0, 7]),
        ("Day \u22123,Day 0,Day 7", [-3, 0, 7]),
        ("\u20133,0,7", [-3, 0, 7]),
        (".5h,1h,2h", [0.5, 1, 2]),
        ("Day.5,Day.6,Day.7", [5, 6, 7]),
        ("1.5,2.5,13.5", [1.5, 2.5, 13.5]),
    ],
)
def test_dashes_and_points_in_time_labels_are_resolved(read, curves, build_csv, times, expected):
    curve = curves(read(build_csv(times)))["M1"]
    assert sorted(curve, key=curve.get) == expected


@pytest.mark.parametrize("build_csv", [build_wide_csv, build_long_csv])
@pytest.mark.parametrize(
    ("times", "expected_message"),
    [
        ("D-7,D-1,D-14", "hyphen or a minus"),
        ("15.01,22.01,05.02", "cut short"),
        ("22.1,29.1,5.2", "cut short"),
        ("15.01.,22.01.,29.01.", "cut short"),
        ("240115,240122,240205", "cut short"),
        ("24-01-01,24-01-08,24-01-15", "year first"),
    ],
)
def test_ambiguous_times_raise_an_error_that_names_the_cause(
    refusal, build_csv, times, expected_message
):
    assert expected_message in refusal(build_csv(times))


def test_split_studies_does_not_guess_a_year_first_date_order(save):
    text = build_long_csv("24-01-01,24-01-08").replace("\n", ",x\n")
    ((_, load_study),) = split_studies(save(text), {}, "x")
    with pytest.raises(InputError, match="year first"):
        load_study()


def test_point_that_may_separate_thousands_requires_the_decimal_option(read, refusal):
    assert "1300 with --decimal comma" in refusal("id\tD0\tD7\na\t950\t1.300\nb\t870\t1.120\n")
    assert read("id\tD0\tD7\na\t250\t261.125\nb\t240\t255.375\n").response[1] == 261.125


def test_short_row_gives_an_error_or_a_note(read, refusal):
    text = "id,cage,D0,D7,D14\nM1,1,20,21,22\nM2,{}\nM3,2,21.5,22,24\n"
    assert "Row 3 has too few cells" in refusal(text.format("21,22.2,23"))
    assert "headers in row 3" in read(text.format("3,22.2,23")).notes[0]


def test_titles_above_times_require_response_only_if_they_name_several(read, refusal):
    text = "id,0,7,3,10\na,1,2,3,4\nb,2,3,5,7\n"
    assert "--response Tumour" in refusal(",Weight,,Tumour,\n" + text)
    for title_row in (",Mon,Mon,Thu,Thu", ",Week 1,,Week 2,", ",Weight,,,", "Mice, run two, by Jo"):
        assert len(read(f"{title_row}\n{text}").response) == 8


def test_leading_apostrophe_is_stripped_and_leading_hash_is_kept(read):
    assert read("id,g,D0,D7\na,'+/+,1,2\nb,'-/-,2,4\n", group="g").groups == ("+/+", "-/-")
    assert read(WIDE_CSV.replace("M", "#").replace(",2", " L,2", 1)).subjects[0] == "#1 L"


@pytest.mark.parametrize("option", ["subject", "time", "response", "group", "covariate"])
def test_empty_column_option_raises_input_error(refusal, option):
    assert f"--{option} is empty" in refusal(WIDE_CSV, **{option: ""})


def test_closed_standard_input_raises_input_error(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="closed"):
        read_study("-", {})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("id,day,y,,id,day,y\na,0,1,,b,0,2\na,7,2,,b,7,4\n", "side by side"),
        (",Week 1,,Week 2,\nid,D1,D3,D1,D3\nM1,1,2,3,4\nM2,2,3,4,6\n", "repeats 'D1' and 'D3'"),
        (WIDE_CSV.replace("M", "# mouse "), "start with #"),
        (build_wide_csv("Baseline,Week 1,Week 2"), "--times Baseline=0"),
    ],
)
def test_unsupported_table_raises_an_error_that_names_the_cause(refusal, text, expected_message):
    assert expected_message in refusal(text)


def test_header_without_a_unit_joins_the_series_that_has_one(read, curves):
    assert curves(read(build_wide_csv("D0 (g),D7,D14 (g)"))) == curves(read(WIDE_CSV))


def test_end_line_of_rectangular_bugs_data_gives_no_note(read):
    assert not read("Y[,1] Y[,2] Y[,3]\n1 2 3\n3 5 6\nEND\n", times="1,2,3").notes


@pytest.mark.parametrize(
    ("text", "options", "expected_times", "value_count"),
    [
        (
            "mouse,date,time,weight\na,2024-01-01,06:00,20\na,2024-01-08,18:00,22\n"
            "b,2024-01-01,06:00,21\nb,2024-01-08,18:00,23\n",
            {},
            [0, 7.5],
            4,
        ),
        ("Date,Time,F1,F2\n2024-01-01,06:00,1,2\n2024-01-02,06:00,3,5\n", {}, [0, 1], 4),
        (SUBJECT_COLUMNS_CSV + "14,<5,<5,<5\n", {"detection_limit": 5}, [0, 7, 14], 9),
        (SUBJECT_COLUMNS_CSV + "Mean,111,122,117\n", {"to": 7}, [0, 7], 6),
        (
            "Cycle Nr.,Time [s],A1,A2\n1,0,.1,.11\n2,600,.13,.14\n3,1200,.2,.22\n"
            "End Time:,12/03/2024 10:00\n",
            {},
            [0, 600, 1200],
            6,
        ),
        (
            "Cycle Nr.,1,2,3\nTime [s],0,600,1200\nTemp. [°C],37,37.1,37\n"
            "A1,.1,.2,.3\nA2,.11,.22,.35\n",
            {},
            [0, 600, 1200],
            6,
        ),
        ("Time,A1,A2\n0:00,1,2\n30:00,2,3\n1:00:00,4,6\n", {}, [0, 0.5, 1], 6),
        (
            "id,Baseline,D7,D14,D21 final\na,20,22,24,25\nb,21,23,26,27\n",
            {"times": "Baseline=0,D21 final=21"},
            [0, 7, 14, 21],
            8,
        ),
        (
            "Day,Weight,,Tumour,\n,m1,m2,m1,m2\n0,20,21,90,95\n7,22,24,150,170\n",
            {"response": "Weight"},
            [0, 7],
            4,
        ),
        ("Day,M1,,M2,\n,L,W,L,W\n0,5,4,6,3\n7,8,6,9,7\n", {"response": "L"}, [0, 7], 4),
        ("Day,Humidity,P1,P2,P3\n0,20,20,22,21\n7,24,23,25,26\n", {}, [0, 7], 6),
        (build_long_csv("0,7") + "Total,,62\n", {}, [0, 7], 4),
    ],
)
def test_instrument_and_lab_exports_are_read(read, text, options, expected_times, value_count):
    study = read(text, **options)
    assert (study.distinct_times.tolist(), len(study.response)) == (expected_times, value_count)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Mouse,M1,M2,M3\nDay 0,20,22,24\nDay 7,23,25,27\n", "--layout columns"),
        ("Day,Diet,Rep1,Rep2\n0,A,20,21\n7,A,22,23\n0,B,20,22\n7,B,25,26\n", "hold the times"),
        (SUBJECT_COLUMNS_CSV + "\nDays,m4,m5,m6\n1,19,21,22\n8,21,22,25\n", "second header"),
        (SUBJECT_COLUMNS_CSV + "Mean,111,122,117\n", "--to with the last time"),
        (SUBJECT_COLUMNS_CSV.replace("220", "22 g").replace("25", "25 g"), "'22 g'"),
        ("mouse,Baseline,sex,W1,W2\na,1,F,100,220\nb,2,M,120,250\n", "--times Baseline=0"),
        (
            "Day,Weight,,Tumour,\n,m1,m2,m1,m2\n0,20,21,90,95\n7,22,24,150,170\n",
            "--response Tumour",
        ),
        ("Day,A mean,A SD,B mean,B SD\n0,20,1.2,21,1.1\n7,22,1.3,25,1.4\n", "only summaries"),
        ("Day,A,,B,\n,Mean,SD,Mean,SD\n0,20,1.2,21,1.1\n7,22,1.3,25,1.4\n", "only summaries"),
    ],
)
def test_ambiguous_sheet_raises_an_error_that_names_the_cause(refusal, text, expected_message):
    assert expected_message in refusal(text)


@pytest.mark.parametrize("last_cell", ["2", "\N{MINUS SIGN}2"])
def test_unambiguous_decimal_point_overrides_decimal_comma_for_its_column(read, last_cell):
    study = read(f"id;day;od\na;0;0.5\na;1,5;1.234\nb;0;0.4\nb;1,5;{last_cell}\n", decimal="comma")
    assert study.response[1] == 1.234


def test_a_matrix_with_decimal_commas_is_refused_with_the_option_that_reads_it(read, refusal):
    text = "19,23 19,95 21,66\n18,05 19,84 21,56\n19,79 20,86 21,58\n"
    assert "--delimiter" in refusal(text, times="0,4,8")
    study = read(text, times="0,4,8", delimiter="space")
    assert study.response[:3].tolist() == [19.23, 19.95, 21.66]
