"""Reading new subjects for a forecast, and splitting a file into a study per level of a column."""

import pytest

from ratscli.common.errors import InputError
from ratscli.data.read import read_new_subjects, split_studies

FITTED_CSV = """tag,arm,sex,date,size,length
a,x,F,2024-03-01,1,9
a,x,F,2024-03-08,2,8
b,z,M,2024-03-01,3,7
b,z,M,2024-03-08,5,9
"""
NEW_SUBJECT_CSV = "tag,arm,sex,date,size,length\nc,z,M,2024-03-04,0,1\n"


@pytest.fixture
def read_new(read, save):
    """Return a function that reads CSV text as new subjects of the study in FITTED_CSV."""
    options = {"subject": "tag", "response": "size", "group": "arm", "covariate": "sex"}
    fitted = read(FITTED_CSV, log=True, detection_limit=0.5, **options)
    return lambda text: read_new_subjects(save(text), {}, fitted, {})


def test_single_visit_is_coded_like_the_fitted_study(read_new):
    study = read_new(NEW_SUBJECT_CSV)
    assert (study.groups, study.subject_group.tolist()) == (("x", "z"), [1])
    assert study.covariates.sex.cat.codes.tolist() == [1]
    assert (study.time.tolist(), study.is_censored.tolist(), study.log) == ([3], [True], True)


@pytest.mark.parametrize(
    ("old", "new", "message_pattern"),
    [(",z,", ",w,", "'w' in row 2"), (",M,", ",U,", "'F' and 'M'"), ("arm", "pen", "'arm'")],
)
def test_unknown_level_or_missing_group_column_raises_input_error(
    read_new, old, new, message_pattern
):
    with pytest.raises(InputError, match=message_pattern):
        read_new(NEW_SUBJECT_CSV.replace(old, new))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rat,D8\nn1,100\nn2,100\n", {"n1": {8: 100}, "n2": {8: 100}}),
        ("rat,8,15\nn1,100,120\n", {"n1": {8: 100, 15: 120}}),
        ("day,weight\n8,100\n15,120\n", {"new": {8: 100, 15: 120}}),
    ],
)
def test_new_subjects_need_only_one_visit_or_one_subject(read, save, curves, text, expected):
    fitted = read("rat,day,weight\na,0,1\na,1,2\nb,0,3\nb,1,5\n")
    assert curves(read_new_subjects(save(text), {}, fitted, {})) == expected


def test_invalid_level_does_not_affect_other_levels(save):
    text = "run,id,D0,D7\n10,a,1,2\n10,b,3,4\n2,a,5,oops\n2,b,7,8\n"
    (first_level, read_invalid), (second_level, read_valid) = split_studies(save(text), {}, "run")
    assert (first_level, second_level) == ("2", "10")
    assert read_valid().response.tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="'oops' in row 4"):
        read_invalid()


def test_one_unambiguous_date_sets_the_date_order_for_all_levels(save):
    rows = [
        f"{run},{name},{date},{value + day}"
        for run, last_date in (("A", "05/04/24"), ("B", "15/04/24"))
        for name, value in (("a", 1), ("b", 5))
        for day, date in enumerate(("03/04/24", last_date))
    ]
    studies = split_studies(save("\n".join(["run,id,date,y", *rows])), {}, "run")
    assert [read_level().distinct_times.tolist() for _, read_level in studies] == [[0, 2], [0, 12]]
