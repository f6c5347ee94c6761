"""Detection of the delimiter, and the option --delimiter."""

import pytest

from tests.helpers.printed import run_rats

ROWS = [
    ["id", "D0", "D7", "D14"],
    ["a", "20.5", "22.1", "24.5"],
    ["b", "19.2", "21.5", "23.3"],
    ["c", "21.4", "23.6", "25.5"],
]
EXPECTED_RESPONSES = [20.5, 22.1, 24.5, 19.2, 21.5, 23.3, 21.4, 23.6, 25.5]


def build_text(delimiter, decimal_mark="."):
    return "".join(delimiter.join(row) + "\n" for row in ROWS).replace(".", decimal_mark)


@pytest.mark.parametrize(
    "preamble", ["", "Study 12, run two, by Jo\nWeighed; fasted\n\n", "# in g; by hand, daily\n"]
)
@pytest.mark.parametrize(
    ("delimiter", "decimal_mark"),
    [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), ("    ", ".")],
)
def test_delimiter_is_detected_below_titles_and_comments(read, preamble, delimiter, decimal_mark):
    study = read(preamble + build_text(delimiter, decimal_mark))
    assert study.response.tolist() == EXPECTED_RESPONSES


def test_delimiter_is_detected_with_a_short_row(read):
    study = read(build_text(";", ",").replace(";23,3", ""))
    assert study.row_counts.tolist() == [3, 2, 3]


def test_nul_character_does_not_prevent_detection(read):
    assert read(build_text(",").replace("a,", "a\0,")).response.tolist() == EXPECTED_RESPONSES


@pytest.mark.parametrize(
    ("value", "delimiter"),
    [
        (":", ":"),
        ("^", "^"),
        ("§", "§"),
        ("tab", "\t"),
        (r"\t", "\t"),
        ("\t", "\t"),
        ("space", " "),
    ],
)
def test_delimiter_option_accepts_a_character_or_its_name(read, value, delimiter):
    assert read(build_text(delimiter), delimiter=value).response.tolist() == EXPECTED_RESPONSES


def test_delimiter_option_overrides_detection(read):
    text = "id,site,plot,bed:D0:D7\na,x,1,1:20:22\nb,x,1,2:21:24\n"
    study = read(text, delimiter=":", subject="id,site,plot,bed")
    assert list(study.subjects) == ["a,x,1,1", "b,x,1,2"]


@pytest.mark.parametrize("value", ["", ";;", "comma", r"\n", "\n", '"'])
def test_invalid_delimiter_option_raises_input_error(refusal, value):
    assert refusal(build_text(","), delimiter=value).startswith("--delimiter ")


@pytest.mark.parametrize("value", [";", "tab", "space"])
def test_delimiter_that_does_not_occur_raises_input_error(refusal, value):
    assert "Correct --delimiter" in refusal(build_text(","), delimiter=value)


@pytest.mark.parametrize("decimal_mark", [".", ","])
@pytest.mark.parametrize("header", ["id:D0:D7:D14", "Mouse ID:Day 0:Day 7:Day 14"])
@pytest.mark.parametrize("title", ["", "Study 12, run two, by Jo\n"])
def test_undetected_delimiter_error_names_the_option(refusal, title, header, decimal_mark):
    text = title + build_text(":", decimal_mark).replace("id:D0:D7:D14", header)
    assert "--delimiter" in refusal(text)


def test_join_file_keeps_its_own_delimiter(read, save):
    key_path = save("id;diet\na;chow\nb;fat\nc;fat\n", "key.csv")
    study = read(build_text(":"), delimiter=":", join=key_path, group="diet")
    assert study.subject_group.tolist() == [0, 1, 1]


def test_command_line_accepts_delimiter(save):
    path = save(build_text(":"))
    assert "--delimiter" in run_rats("check", path, status=2).output
    assert "3 subjects" in run_rats("check", path, "--delimiter", ":").output
