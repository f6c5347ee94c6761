"""Only measurements are fitted, and an ambiguous table raises an error whose remedy works."""

import numpy as np
import pytest

from tests.helpers.studies import ROOT

CASE_DIRECTORY = ROOT / "tests" / "cases" / "misread"
WELLS = {
    "A1": [3.9, 6.2, 15.8, 38.0, 61.1],
    "A2": [3.4, 6.4, 15.0, 36.9, 59.8],
    "B1": [2.8, 3.6, 9.6, 20.3, 41.9],
    "B2": [2.1, 3.7, 9.1, 19.5, 43.2],
}
DAYS = [0, 1, 2, 4, 7]


def load_case(name):
    return (CASE_DIRECTORY / name).read_bytes()


def build_csv(columns):
    """Return CSV text for a list of (header, values) pairs."""
    rows = zip(*([name, *values] for name, values in columns), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_elapsed_time_is_not_a_well(read):
    study = read(load_case("incucyte_elapsed.txt"))
    assert list(study.subjects) == ["B2", "B3", "B4", "C2", "C3", "C4"]
    first_mean, last_mean = (study.response[study.time == day].mean() for day in (0, 4))
    assert (last_mean - first_mean) / 4 == pytest.approx(6.8, abs=0.1)
    assert study.left_out == (("in 'Elapsed'", 9),)


@pytest.mark.parametrize(
    ("options", "last_time"), [({"time": "Elapsed"}, 96), ({"exclude": "Elapsed"}, 4)]
)
def test_options_may_name_the_elapsed_time(read, options, last_time):
    study = read(load_case("incucyte_elapsed.txt"), **options)
    assert (len(study.subjects), study.time.max()) == (6, last_time)


def test_temperature_with_garbled_degree_sign_is_not_a_well(read):
    study = read(load_case("gen5_temperature.txt"))
    assert list(study.subjects) == ["A1", "A2", "A3", "B1", "B2", "B3"]
    assert len(study.response) == 48


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Elapsed", [0, 24, 47, 95, 167]),  # across a change to daylight saving time
        ("Time2", [0, 24, 48, 96, 168]),
        ("Age", [21, 22, 23, 25, 28]),
        ("Stunden", [0, 24, 48, 96, 168]),
        ("Zyklus", [0, 1, 2, 3, 4]),
        ("TÂ° 600", [37, 37.1, 37, 36.9, 37]),
        ("Pressure", [1013, 990, 1100, 1004, 950]),
    ],
)
def test_auxiliary_column_is_left_out(read, name, values):
    study = read(build_csv([("Day", DAYS), (name, values), *WELLS.items()]))
    assert list(study.subjects) == [*WELLS]
    assert study.left_out == ((f"in {name!r}", 5),)


@pytest.mark.parametrize(
    ("name", "values"),
    [("A3 (ear clip)", [0.4, 0.41, 0.4, 0.41, 0.41]), ("A3b", [0.2, 0.3, 0.4, 0.6, 0.9])],
)
def test_ambiguous_subject_column_requires_an_option(read, refusal, name, values):
    content = build_csv([("Day", DAYS), *WELLS.items(), (name, values)])
    assert "--exclude" in refusal(content)
    assert list(read(content, subject="mouse").subjects) == [*WELLS, name]
    assert list(read(content, exclude=name).subjects) == [*WELLS]


def test_time_axis_among_unnumbered_subjects_is_left_out(read):
    subjects = [*zip(["Al", "Bo", "Cy", "Di"], WELLS.values(), strict=True)]
    study = read(build_csv([("Day", DAYS), ("Stunden", [24 * day for day in DAYS]), *subjects]))
    assert list(study.subjects) == ["Al", "Bo", "Cy", "Di"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("D1", [3, 4, 5, 7, 10]),
        ("Control", [3, 4, 5, 7, 10]),
        ("Control", [3.01, 3.02, 3.03, 3.01, 3.04]),
        ("Control", [4.1, 19, 80, 250, 610]),
        ("C1", [237, 237.1, 237.3, 236.9, 237.2]),
    ],
)
def test_column_unusual_in_only_name_or_values_is_a_subject(read, name, values):
    study = read(build_csv([("Day", DAYS), *WELLS.items(), (name, values)]))
    assert list(study.subjects) == [*WELLS, name]


def test_group_with_atypical_name_and_values_is_kept(read):
    first, second, *_ = WELLS.values()
    columns = [("Day", DAYS), ("Dose 1", first), ("", second), ("Dose 2", second), ("", first)]
    columns += [("Vehicle", [200 + x for x in first]), ("", [200 + x for x in second])]
    assert read(build_csv(columns)).groups == ("Dose 1", "Dose 2", "Vehicle")


def test_x_y_headers_need_a_layout(read, refusal):
    content = load_case("prism_xy.csv")
    assert "--layout columns" in refusal(content)
    study = read(content, layout="columns")
    assert (len(study.subjects), study.distinct_times.tolist()) == (16, [8, 15, 22, 29])


@pytest.mark.parametrize(("corner", "subjects"), [("Day", ["Y1", "Y2", "Y3"]), ("id", ["8", "15"])])
def test_corner_header_orients_y_columns(read, corner, subjects):
    assert list(read(f"{corner},Y1,Y2,Y3\n8,20,21,22.5\n15,23,25,26\n").subjects) == subjects


def test_unnamed_mean_sem_and_n_raise_input_error(read, refusal):
    content = load_case("prism_mean_sem_n_bare.csv")
    assert "look like summaries" in refusal(content)
    assert "--subject mouse" in refusal(content, layout="columns")
    assert len(read(content, subject="mouse", repeats="kept").subjects) == 6


@pytest.mark.parametrize(
    "statistics",
    [
        [[9.1, 20.5, 41, 88, 170]],
        [[10, 10, 10, 9, 8]],
        [[8, 8, 8, 8, 7], [9.1, 20.5, 141, 288, 670]],
    ],
    ids=["sd", "n", "n_and_sd"],
)
def test_unnamed_mean_with_sd_or_n_raises_input_error(refusal, statistics):
    columns = [("Day", DAYS)]
    for title, mean in (("Vehicle", [99, 157, 236, 374, 584]), ("Drug", [98, 128, 161, 201, 256])):
        columns += [(title, mean), *(("", values) for values in statistics)]
    assert "look like summaries" in refusal(build_csv(columns))


def test_three_subjects_with_a_regressing_tumor_are_not_summaries(read):
    text = "Day,A,,,B,,\n0,99,104,97,101,95,98\n4,150,160,80,140,133,71\n8,240,255,42,190,170,30\n"
    assert len(read(text).subjects) == 6


@pytest.mark.parametrize("header", ["Time (wk)", "Tier", "Genotype"])
def test_groups_come_from_ids_under_any_header(read, header):
    study = read(load_case("ids_corner.csv").replace(b"Time (wk)", header.encode()), group=header)
    assert (study.groups, study.subjects[0]) == (("Mutant", "Plain"), "Plain-1")
    assert np.bincount(study.subject_group).tolist() == [4, 4]


def test_repeated_numbered_groups_are_not_ids(read):
    text = "arm,D0,D7\nA 1,20,22\nA 1,21,24\nA 2,19,23\nA 2,22,26\nB 1,20,25\nB 1,18,21\n"
    assert read(text, group="arm").groups == ("A 1", "A 2", "B 1")


def test_mdv_rows_need_where(read, refusal):
    content, options = load_case("nonmem_mdv.csv"), {"group": "TRT", "response": "DV"}
    assert "Pass --where MDV=0 " in refusal(content, **options)
    assert len(read(content, where="MDV=0", **options).response) == 54


@pytest.mark.parametrize(
    ("flags", "condition"), [("EVID,MDV", "MDV=0"), ("evid,other", "evid=0"), ("x,mdv", "mdv=0")]
)
def test_nonmem_dosing_rows_need_where_only_if_they_have_a_value(read, refusal, flags, condition):
    text = f"ID,TIME,DV,{flags}\n1,0,0,1,1\n1,1,5,0,0\n1,2,7,0,0\n2,1,6,0,0\n2,2,9,0,0\n"
    assert f"Pass --where {condition} " in refusal(text)
    assert read(text, where=condition).response.tolist() == [5, 7, 6, 9]
    assert read(text.replace("1,0,0,1", "1,0,.,1")).response.tolist() == [5, 7, 6, 9]


@pytest.mark.parametrize(
    ("length", "width"),
    [("length", "width"), ("TumorLength", "TumorWidth"), ("L", "W"), ("Length (mm)", "W (mm)")],
)
def test_caliper_dimensions_need_a_response(read, refusal, length, width):
    content = load_case("caliper_long.csv").replace(b"length,width", f"{length},{width}".encode())
    assert "--response" in refusal(content, group="group", time="day")
    assert read(content, time="day", response=width).response[0] == 5.1


def test_caliper_length_is_not_chosen_by_default(refusal):
    message = refusal(load_case("caliper_long.csv"), group="group")
    assert "'length' and 'width' could be the response" in message


def test_shift_jis_needs_an_encoding(read, refusal):
    content = load_case("shift_jis.csv")
    assert "--encoding shift_jis" in refusal(content, group="diet")
    assert read(content, group="diet", encoding="shift_jis").groups == ("対照", "投与")


@pytest.mark.parametrize(("label", "encoding"), [("水", "shift_jis"), ("Źródło", "cp1250")])
def test_other_encodings_are_not_guessed(read, refusal, label, encoding):
    content = f"id,D0,D7\n{label},20,22\nb,21,24\n".encode(encoding)
    assert "--encoding" in refusal(content)
    assert read(content, encoding=encoding).subjects[0] == label


@pytest.mark.parametrize("header", ["n_mice", "No. of animals", "mouse count", "mice", "rats (n)"])
def test_cage_is_the_subject_beside_an_animal_count(read, header):
    content = load_case("food_per_cage.csv").replace(b"n_mice", header.encode())
    study = read(content, group="treatment")
    assert (study.names.subject, study.names.response) == ("cage", "food_g")
    assert (np.bincount(study.subject_group).tolist(), study.clusters) == ([4, 4, 4], ())


def test_animal_count_is_not_the_default_response(read, refusal):
    text = "cage,n_mice,day,food\nc1,3,0,9 g\nc1,2,7,7 g\nc2,5,0,14 g\nc2,4,7,12 g\n"
    assert "No column is clearly the response" in refusal(text)
    assert read(text, response="n_mice").response.tolist() == [3, 2, 5, 4]


def test_cage_is_the_subject_of_a_wide_table(read):
    study = read("n_mice,cage,D0,D7\n3,c1,9.5,9.9\n4,c2,12,12.6\n5,c3,15.1,16\n")
    assert list(study.subjects) == ["c1", "c2", "c3"]


def test_cage_numbers_may_repeat_across_groups(read):
    rows = (
        f"{diet},{cage},3,{day},{9 + cage + day / 3 + len(diet) / 7:.2f}\n"
        for diet in ("chow", "fat")
        for cage in (1, 2)
        for day in (0, 7)
    )
    study = read("diet,cage,n_mice,day,food\n" + "".join(rows), group="diet")
    assert list(study.subjects) == ["chow/1", "chow/2", "fat/1", "fat/2"]


@pytest.mark.parametrize("header", ["mouse no.", "No. animal", "Mouse ID Number", "mice"])
def test_animal_number_is_still_the_id(read, header):
    study = read(f"cage,{header},D0,D7\nc1,11,20,22\nc2,12,21,24\nc3,13,19,22.5\n")
    assert list(study.subjects) == ["11", "12", "13"]
