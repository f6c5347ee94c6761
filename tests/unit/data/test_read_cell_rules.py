"""Rules for reading labels, numbers, times and rows."""

import json

import pytest

from ratscli.reporting.tables.study_record import build_study_record

WIDE_CSV = "id,diet,D0,D7,D14\na,chow,20,22,24\nb,chow,19,21,23\nc,fat,21,24,27\nd,fat,22,25,29\n"


def build_long_csv(times, ids="ab"):
    """Return a CSV in long layout, with a distinct weight for each of `ids` at each of `times`."""
    rows = (
        f"{subject},{time},{10 * subject_index + visit_index + 1}"
        for subject_index, subject in enumerate(ids)
        for visit_index, time in enumerate(times)
    )
    return "\n".join(["id,time,weight", *rows, ""])


def has_note(study, phrase):
    return any(phrase in note for note in study.notes)


def test_labels_are_kept_as_typed(read):
    ids = ["007", "7", "1.1", "1.10", "12E3", "NA"]
    assert list(read(build_long_csv([0, 1, 2], ids)).subjects) == ids
    assert read(WIDE_CSV.replace("chow", "None"), group="diet").groups == ("fat", "None")


def test_ids_that_start_with_a_hash_are_not_comments(read):
    assert list(read(build_long_csv([0, 1, 2], ["#1", "#2"])).subjects) == ["#1", "#2"]


def test_commented_out_row_is_excluded_with_a_note(read):
    assert has_note(read(WIDE_CSV.replace("b,", "#b,")), "3 values in row 3, marked with #")


def test_numeric_workbook_ids_have_no_decimal_point(read):
    assert list(read({"a": [["id", 0, 7], [1, 2.5, 3], [2.0, 3, 4]]}).subjects) == ["1", "2"]


@pytest.mark.parametrize("missing_word", ["", "NA", "n/a", "-", ".", "dead", "Dead", "#DIV/0!"])
def test_missing_value_words_are_read_as_missing(read, curves, missing_word):
    study = read(WIDE_CSV.replace("19,21,23", ",".join([missing_word] * 3)), group="diet")
    assert study.missing_count == 3
    assert curves(study)["b"] == {}
    assert curves(study)["c"] == {0: 21, 7: 24, 14: 27}
    assert study.subject_group.tolist() == [0, 0, 1, 1]
    assert has_note(study, "'b' has no measurement")


@pytest.mark.parametrize("cell", ["2o.5", "inf", "1e999", "21 g", "2 1", "1.2.3", "0x15", "-999"])
def test_invalid_response_error_names_the_cell(refusal, cell):
    assert f"'{cell}' in row 3, column 'D7'" in refusal(WIDE_CSV.replace("19,21", f"19,{cell}"))


def test_workbook_error_names_the_cell_reference(refusal):
    assert "cell C4" in refusal({"a": [[], ["id", 0, 7], ["a", 1, 2], ["b", 3, "2o.5"]]})


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        ("\t", ["1,234.5", "1,250", "999.5", "5"], [1234.5, 1250, 999.5, 5]),
        (";", ["1.234,5", "1.250", "999,5", "5"], [1234.5, 1250, 999.5, 5]),
        (";", ["1\xa0234,5", "1,250", "9", "5"], [1234.5, 1.25, 9, 5]),
        (";", ["1,234", "2,250", "3,125", "5"], [1.234, 2.25, 3.125, 5]),
        ("\t", ["850", "1,234", "900", "1,400"], [850, 1234, 900, 1400]),
        ("\t", ["1.234", "2.250", "3.125", "5"], [1.234, 2.25, 3.125, 5]),
        ("\t", ["90%", "95.5%", "99%", "105%"], [90, 95.5, 99, 105]),
    ],
)
def test_decimal_marks_and_thousands_separators_are_inferred(read, delimiter, cells, expected):
    rows = [["id", "D0", "D7"], ["a", *cells[:2]], ["b", *cells[2:]]]
    assert read("\n".join(map(delimiter.join, rows))).response.tolist() == expected


def test_ambiguous_comma_requires_the_decimal_option(refusal):
    assert "1234 with --decimal point" in refusal("id\tD0\tD7\na\t1,234\t1,300\nb\t1,100\t1,250\n")


@pytest.mark.parametrize(
    "summary",
    [
        "mean,,20,23,26\nsd,,1,2,3\n",
        "\nAvg,chow,20,23,26\nSEM,chow,1,2,3\nn,chow,4,4,4\n",
        ",Mean,20,23,26\n,SD,1,2,3\n",
        "SD,,1,2,3\n",
        "Total,,82,92,103\n",
    ],
)
def test_summary_rows_are_excluded(read, summary):
    study = read(WIDE_CSV + summary, group="diet")
    assert list(study.subjects) == list("abcd")
    assert has_note(study, "summary")


def test_ids_that_resemble_summary_labels_are_kept(read):
    study = read(WIDE_CSV.replace("\na,", "\nSD,").replace("\nd,", "\nMax,").replace("fat", "SD"))
    assert list(study.subjects) == ["SD", "b", "c", "Max"]


def test_date_order_is_inferred_or_required(read, refusal):
    ambiguous = build_long_csv(["03/04/24", "03/05/24", "03/06/24"])
    assert "--date-order" in refusal(ambiguous)
    assert read(ambiguous, date_order="dmy").distinct_times.tolist() == [0, 30, 61]
    assert read(ambiguous, date_order="mdy").distinct_times.tolist() == [0, 1, 2]
    day_first = build_long_csv(["03/04/24", "15/04/24", "01/05/24"])
    assert read(day_first).distinct_times.tolist() == [0, 12, 28]
    assert has_note(read(day_first), "days since 2024-04-03")
    assert "--date-order mdy" in refusal(day_first, date_order="mdy")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["Day 1", "Day 2", "Day 10"], [1, 2, 10]),
        (["20240228", "20240301"], [0, 2]),
        (["2024-03-01 06:00", "2024-03-02 18:00"], [0, 1.5]),
        (["08:30", "09:30", "1:15 PM", "30:00:00"], [8.5, 9.5, 13.25, 30]),
        (["0 h", "0 h 30 min", "1 days 02:00:00"], [0, 0.5, 26]),
        (["Day 0", "Day 3", "Week 1", "36 h"], [0, 36, 72, 168]),
        (["0s", "90s", "2 min"], [0, 90, 120]),
        (["Day 0", "Month 6", "Year 1"], [0, 6, 12]),
        (["5th Jan 2024", '"Jan 12, 2024"', "19-Jan-24"], [0, 7, 14]),
        (["45000", "45007"], [45000, 45007]),
    ],
)
def test_time_notations_are_parsed(read, times, expected):
    assert read(build_long_csv(times)).distinct_times.tolist() == expected


@pytest.mark.parametrize(
    ("times", "expected_message"),
    [
        (["Day 1", "Month 2"], "one unit"),
        (["baseline", "Day 2"], "'baseline' in row 2"),
        (["0", "", "2"], "no time in row 3"),
        (["5-Jan", "12-Jan"], "a year"),
        (["15/04/24", "04/16/24"], "month first"),
        (["2024-03-04", "15/04/24"], "swapped"),
        (["15/01/24", "39/01/24"], "'39/01/24' in row 3"),
        (["15/01/2024", "22/01/202"], "'22/01/202' in row 3"),
        (["2024-03-01T06:00Z", "2024-03-02T06:00"], "time zone"),
        (["2023-11", "2023-12"], "not a time"),
        (["900", "930", "1000", "1030"], "clock time"),
        (["2024-02-30", "2024-03-04"], "not a date"),
        (["22:30", "23:30", "00:30"], "next day"),
    ],
)
def test_invalid_times_raise_an_error_that_names_the_cause(refusal, times, expected_message):
    assert expected_message in refusal(build_long_csv(times))


@pytest.mark.parametrize("options", [{}, {"group": "diet"}, {"subject": "id", "replicates": True}])
def test_ids_reused_across_groups_are_distinct_subjects(read, options):
    study = read(WIDE_CSV.replace("\nc,", "\na,").replace("\nd,", "\nb,"), **options)
    assert list(study.subjects) == ["chow/a", "chow/b", "fat/a", "fat/b"]
    assert has_note(study, "used again")


@pytest.mark.parametrize("options", [{}, {"group": "arm"}])
def test_subject_that_changes_group_raises_input_error(refusal, options):
    text = "id,arm,day,y\na,x,0,1\na,x,1,2\na,z,2,3\nb,z,0,2\nb,z,1,4\n"
    assert "'x' and 'z' (rows 2 and 4)" in refusal(text, **options)


def test_duplicate_measurement_requires_replicates_or_a_compound_id(read, refusal):
    text = "id,side,day,y\na,L,0,1\na,R,0,2\na,L,1,3\nb,L,0,2\nb,L,1,4\n"
    message = refusal(text)
    assert all(part in message for part in ("rows 2 and 3", "'side'", "--replicates"))
    assert read(text, replicates=True).time.tolist() == [0, 0, 1, 0, 1]
    assert list(read(text, subject=["id", "side"]).subjects) == ["a/L", "a/R", "b/L"]
    assert "column 'Day 7'" in refusal(WIDE_CSV.replace("D14", "Day 7"))


def test_too_few_visits_or_subjects_give_an_error_or_a_note(read, refusal):
    assert "--time" in refusal(build_long_csv([7]))
    assert "one visit" in refusal("id,day,y\na,1,5\nb,2,6\nc,3,8\n")
    assert "one subject" in refusal(build_long_csv([0, 1, 2], "a"))
    assert has_note(read(build_long_csv([0, 7])), "rest on the prior")
    assert read(build_long_csv([0, 7, 14]) + "c,0,5\n").row_counts.tolist() == [3, 3, 1]


def test_constant_response_raises_input_error(refusal):
    assert "never varies" in refusal("id,D0,D7\na,5,5\nb,5,5\n")


def test_constant_baseline_of_100_percent_is_excluded(read, refusal):
    study = read("id,D0,D7,D14,D21\na,100,104,109,111\nb,100,98,103,110\n")
    assert study.distinct_times.tolist() == [7, 14, 21]
    assert has_note(study, "starts at 100")
    assert "starts at 100" in refusal("id,D0,D7\na,100,104\nb,100,98\n")


def test_nonpositive_values_under_log_and_bounds_require_a_detection_limit(read, refusal):
    zeros = WIDE_CSV.replace("20,22", "0,22").replace("21,24", "-1,24")
    assert "rows 2 and 4" in refusal(zeros, log=True)
    assert "--detection-limit" in refusal(zeros, log=True)
    assert read(zeros, log=True, detection_limit=5).is_censored.sum() == 2
    assert "above zero" in refusal(zeros, log=True, detection_limit=0)
    bound = WIDE_CSV.replace("20,22", "<5,22")
    assert read(bound, detection_limit=5).is_censored.sum() == 1
    assert "--detection-limit 5" in refusal(bound)
    assert "--detection-limit 5" in refusal(bound, detection_limit=4)


def test_group_labels_are_sorted_and_validated(read, refusal):
    doses = WIDE_CSV.replace("chow", "10 mg").replace("fat", "2.5 mg")
    assert read(doses, group="diet").groups == ("2.5 mg", "10 mg")
    assert has_note(read(WIDE_CSV), "--group diet")
    assert not read(WIDE_CSV, group="diet").notes
    assert has_note(read(WIDE_CSV.replace("b,chow", "b,Chow"), group="diet"), "look alike")
    assert has_note(read(WIDE_CSV + "e,fta,1,2,3\n", group="diet"), "one subject in group 'fta'")
    assert "group 'fish'" in refusal(WIDE_CSV + "e,fish,,,\n", group="diet")
    assert "empty in row 3" in refusal(WIDE_CSV.replace("b,chow", "b,"), group="diet")


def test_labels_only_in_the_first_row_of_a_block_are_filled_down(read, refusal):
    merged = read(WIDE_CSV.replace("b,chow", "b,").replace("d,fat", "d,"), group="diet")
    assert merged.subject_group.tolist() == [0, 0, 1, 1]
    text = "id,arm,sex,day,y\na,x,F,0,1\n,,,1,2\nb,x,M,0,2\n,,,1,4\nc,z,F,0,3\n,,,1,5\n"
    study = read(text, group="arm", covariate="sex")
    assert study.group.tolist() == [0, 0, 0, 0, 1, 1]
    assert "".join(study.covariates.sex) == "FFMMFF"
    assert "empty in rows 6 and 7" in refusal(text.replace("c,z", "c,"), group="arm")
    assert "empty in row 3" in refusal(build_long_csv([0, 1, 2]).replace("a,1", ",1"))


def test_covariates_are_aligned_with_measurements_and_validated(read, refusal):
    text = "id,day,y,food,sex\nb,1,4,2.5,M\nb,0,2,3,M\na,0,1,4,F\na,1,2,5,F\na,2,NA,,F\n"
    covariates = read(text, covariate=["Food", "sex"]).covariates
    assert covariates.food.tolist() == [3, 2.5, 4, 5]
    assert list(covariates.sex.cat.categories) == ["F", "M"]
    assert "'food' is missing in row 3" in refusal(text.replace(",3,", ",,"), covariate="food")
    assert "'3x' in row 3" in refusal(text.replace(",3,", ",3x,"), covariate="food")
    wide = read("id,wt0,wt1,food0,food1\na,1,2,5,6\nb,3,4,7,8\n", covariate="food")
    assert wide.covariates.food.tolist() == [5, 6, 7, 8]


def test_description_counts_subjects_and_observations_by_group(read):
    study = read(WIDE_CSV.replace("24,27", ",").replace("19,21", "19,"), group="diet")
    assert json.loads(json.dumps(build_study_record(study)))["groups"] == [
        {"group": "chow", "subjects": 2, "observations": 5, "missing": 1, "dropouts": 0},
        {"group": "fat", "subjects": 2, "observations": 4, "missing": 2, "dropouts": 1},
    ]
