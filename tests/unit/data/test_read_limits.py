"""Input that is too large, empty or invalid."""

import contextlib
import io
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ratscli.common.errors import InputError
from ratscli.data.limits import LIMITS
from ratscli.data.read import read_study

CSV_TEXT = "id,arm,sex,D0,D7\na,x,F,1,2\nb,y,M,3,4\nc,z,U,5,7\n"
WORKBOOK = {"a": [["id", 0, 7], ["a", 1, 2], ["b", 3, 4]]}


@pytest.mark.parametrize(
    ("unit", "content"),
    [
        ("bytes", CSV_TEXT),
        ("rows", CSV_TEXT),
        ("columns", CSV_TEXT),
        ("cells", CSV_TEXT),
        ("groups", CSV_TEXT),
        ("levels", CSV_TEXT),
        ("bytes once unpacked", WORKBOOK),
        ("cells in a sheet", WORKBOOK),
        ("values", "list(x = c(1, 2, 3))"),
    ],
)
def test_exceeding_a_limit_raises_an_error_that_names_it(monkeypatch, refusal, unit, content):
    monkeypatch.setitem(LIMITS, unit, 2)
    assert f"limit of 2 {unit}." in refusal(content, group="arm", covariate="sex")


def test_workbook_with_one_distant_cell_exceeds_the_sheet_limit(save, refusal):
    buffer = io.BytesIO()
    with zipfile.ZipFile(save(WORKBOOK)) as original, zipfile.ZipFile(buffer, "w") as modified:
        for name in original.namelist():
            modified.writestr(name, original.read(name).replace(b'r="C3"', b'r="XFD1048576"'))
    assert "stray cells" in refusal(buffer.getvalue())


def test_truncated_workbook_is_reported_as_damaged(save, refusal):
    assert "damaged" in refusal(save(WORKBOOK).read_bytes()[:900])


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "empty"),
        (",,\n,,\n", {}, "empty"),
        ({"a": []}, {}, "empty"),
        ("id,day,weight\n", {}, "no rows"),
        ("id,D0,D7\na,NA,NA\nb,NA,NA\n", {}, "no measurements"),
        (bytes(range(256)), {}, "--encoding"),
        (CSV_TEXT.encode("utf-16-le"), {}, "--encoding"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), {}, "encrypted"),
        (CSV_TEXT, {"encoding": "klingon"}, "klingon"),
        (CSV_TEXT, {"sheet": "a"}, "--sheet"),
        (CSV_TEXT, {"date_order": "ydm"}, "dmy or mdy"),
        (CSV_TEXT, {"times": "absent.dat"}, "absent.dat"),
        (CSV_TEXT, {"detection_limit": float("nan")}, "finite"),
        (CSV_TEXT, {"detection_limit": 10}, "Every response"),
    ],
)
def test_invalid_content_or_option_raises_an_error_that_names_the_cause(
    refusal, content, options, expected_message
):
    assert expected_message in refusal(content, **options)


def test_directory_missing_file_and_empty_frame_raise_input_error(tmp_path):
    for source in (tmp_path, tmp_path / "absent.csv", pd.DataFrame()):
        with pytest.raises(InputError):
            read_study(source, {})


def test_encoding_option_decodes_the_file(read):
    assert (
        read(CSV_TEXT.replace("\na", "\né").encode("cp1252"), encoding="cp1252").subjects[0] == "é"
    )


CELLS = st.sampled_from(
    ["", "", "1", "2", "3.5", "1,5", "a", "b", "NA", "mean", "sd", "#", '"', "<2", "3/4/24", "D1"]
)
HEADERS = st.sampled_from(
    [["id", "day", "y"], ["id", "diet", "D0", "D7"], ["", "0", "7"], ["day", "y", "diet", "id"], []]
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    HEADERS,
    st.lists(st.lists(CELLS, min_size=2, max_size=4), max_size=6),
    st.sampled_from(",;\t "),
    st.sampled_from([{}, {"group": "diet"}, {"covariate": "diet"}, {"times": "0,1"}]),
)
def test_arbitrary_table_raises_only_input_error(read, header, rows, delimiter, options):
    with contextlib.suppress(InputError):
        read("\n".join(map(delimiter.join, [header, *rows])), **options)
