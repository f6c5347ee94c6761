"""Small files that a reader could misread, each with its expected study or error."""

import numpy as np
import pytest

from ratscli.common.errors import InputError
from ratscli.data.read import read_study
from tests.helpers.studies import ROOT

CASE_DIRECTORY = ROOT / "tests" / "cases" / "reading"
GROUP_OPTIONS = {"group": "group"}


def compute_group_slopes(study):
    """Return, per group, the mean of its subjects' least-squares slopes."""
    y = np.log(study.response) if study.log else study.response
    row_masks = (study.subject == index for index in range(len(study.subjects)))
    subject_slopes = [np.polyfit(study.time[mask], y[mask], 1)[0] for mask in row_masks]
    return np.bincount(study.subject_group, subject_slopes) / np.bincount(study.subject_group)


@pytest.mark.parametrize(
    ("file_name", "options", "subject_count", "row_count", "expected_slopes"),
    [
        ("columns_wells.csv", {}, 6, 30, [0.177]),
        ("columns_no_corner.csv", {"layout": "columns"}, 6, 30, [0.177]),
        ("plate_export.csv", {}, 6, 30, [0.1]),
        ("prism_titles.csv", {}, 6, 30, [0.273, 0.08]),
        ("prism_two_rows.csv", {}, 6, 30, [0.273, 0.08]),
        ("clock_times.csv", {}, 4, 24, [0.02]),
        ("clock_headers.csv", {}, 4, 12, [2.35]),
        ("mixed_units.csv", {}, 3, 12, [1]),
        ("thousands.csv", {"decimal": "comma"}, 3, 9, [22.4]),
        ("length_width_volume.csv", {"response": "V"}, 6, 18, [22.5]),
        ("arm_named_sem.csv", GROUP_OPTIONS, 18, 90, None),
        ("same_start.csv", GROUP_OPTIONS, 4, 12, [3 / 14, 6 / 14]),
        ("same_start_replicate.csv", {"replicates": True}, 5, 15, None),
        ("age_column.csv", {"subject": ["litter", "mouse"]}, 8, 24, None),
        ("named_visits.csv", {"times": "0,7,14"}, 6, 18, None),
        ("named_visits.csv", {"times": "Baseline weight=0,End weight=14"}, 6, 12, None),
        ("groups_in_ids.csv", {"group": "id"}, 6, 18, [0.12, 0.3]),
        (
            "join_weights.csv",
            {"join": CASE_DIRECTORY / "join_groups.csv", "group": "diet"},
            6,
            18,
            None,
        ),
        ("age_and_date.csv", {"subject": "nest", "time": "edad", "response": "masa"}, 3, 9, [1]),
        ("one_subject_in_grams.csv", {"exclude": "m7"}, 9, 36, None),
        ("typed_numbers.xlsx", {}, 8, 32, None),
    ],
)
def test_valid_file_gives_expected_counts_and_slopes(
    file_name, options, subject_count, row_count, expected_slopes
):
    study = read_study(CASE_DIRECTORY / file_name, options)
    assert (len(study.subjects), len(study.response)) == (subject_count, row_count)
    if expected_slopes is not None:
        assert compute_group_slopes(study) == pytest.approx(expected_slopes, rel=0.06)


@pytest.mark.parametrize(
    ("file_name", "options", "message_pattern"),
    [
        ("columns_no_corner.csv", {}, "--layout"),
        ("clock_digits.csv", {}, "'0900' in row 2.*clock time"),
        ("year_month.csv", {}, "'2023.11'.*a date"),
        ("thousands.csv", {}, "--decimal comma"),
        ("length_width_volume.csv", {"replicates": True}, "--response V"),
        ("cohorts_dates.csv", GROUP_OPTIONS, "--origin subject"),
        ("zeros_after_death.csv", GROUP_OPTIONS, "--zeros missing.*--detection-limit"),
        ("carried_forward.csv", {"log": True}, "repeated exactly.*--repeats missing"),
        ("unit_column.csv", {}, "'unit' mixes 'kg' and 'lb'"),
        ("one_subject_in_grams.csv", GROUP_OPTIONS, "'m7' is about 1,000 times"),
        ("named_visits.csv", {}, "--times 'Baseline weight=0,"),
        ("age_and_date.csv", {"response": "masa", "subject": "nest"}, "--time edad"),
        ("formula_zero.xlsx", {"group": "diet"}, "cell D21 was never calculated"),
        ("formula_empty.xlsx", {}, "cell E2 was never calculated"),
        ("error_label.xlsx", {"group": "diet"}, "'#N/A' in cell B5"),
        ("far_cell.ods", {}, "stray cells"),
        ("date_year_first.csv", {}, "--date-order ymd"),
        ("date_short_year.csv", {}, "'22-Jan-202' in row 3"),
    ],
)
def test_invalid_or_ambiguous_file_raises_input_error(file_name, options, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        read_study(CASE_DIRECTORY / file_name, options)


@pytest.mark.parametrize(
    ("file_name", "options", "expected_times"),
    [
        ("clock_times.csv", {}, [0, 6, 12, 18, 24, 30]),
        ("durations.xlsx", {}, [0, 12, 24, 48]),
        ("date_year_first.csv", {"date_order": "ymd"}, [0, 7, 14, 21]),
        ("date_offsets.csv", {}, np.array([0, 1.5, 2, 3]) / 24),
    ],
)
def test_clock_times_durations_and_dates_become_elapsed_times(file_name, options, expected_times):
    assert read_study(CASE_DIRECTORY / file_name, options).distinct_times == pytest.approx(
        expected_times
    )


def test_percentages_are_read_as_displayed():
    assert 15 < read_study(CASE_DIRECTORY / "percent.xlsx", {}).response.mean() < 30


def test_dates_with_subject_origin_equal_day_numbers():
    date_study = read_study(
        CASE_DIRECTORY / "cohorts_dates.csv", GROUP_OPTIONS | {"origin": "subject"}
    )
    day_study = read_study(CASE_DIRECTORY / "cohorts_day.csv", GROUP_OPTIONS)
    assert date_study.time.tolist() == day_study.time.tolist()
    assert date_study.response.tolist() == day_study.response.tolist()


@pytest.mark.parametrize(
    ("file_name", "options", "left_out_count", "slope_difference"),
    [
        ("zeros_after_death.csv", {"zeros": "missing"}, 6, -0.024),
        ("carried_forward.csv", {"repeats": "missing", "log": True}, 27, 0.091),
    ],
)
def test_trailing_placeholders_are_dropped_on_request(
    file_name, options, left_out_count, slope_difference
):
    study = read_study(CASE_DIRECTORY / file_name, GROUP_OPTIONS | options)
    assert [count for _, count in study.left_out] == [left_out_count]
    assert np.diff(compute_group_slopes(study))[0] == pytest.approx(slope_difference, abs=0.01)
    full_study = read_study(
        CASE_DIRECTORY / file_name, GROUP_OPTIONS | {"zeros": "kept", "repeats": "kept"}
    )
    assert len(full_study.response) == len(study.response) + left_out_count
