"""Reading BUGS lists and R dumps."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratscli.common.errors import InputError
from ratscli.data.limits import LIMITS
from ratscli.data.readers.rdump import parse_dump

EXPECTED_CURVES = {"1": {8: 1, 15: 2, 22: 3}, "2": {8: 4, 15: 5}}
BUGS = "list(x = c(8, 15, 22), N = 2, Y = structure(.Data = c(1,2,3, 4,5,NA), .Dim = c(2, 3)))"
R_TOKENS = [
    "list(", "c(", "structure(", ")", ")", ",", "x", "=", "<-", ".Dim=", "1", "-2", "1e999", ":",
    '"', "NA",
]  # fmt: skip

property_settings = settings(derandomize=True, deadline=None)
cell_values = st.one_of(st.just("NA"), st.floats(allow_nan=False, allow_infinity=False).map(repr))
matrices = st.integers(1, 4).flatmap(
    lambda width: st.lists(
        st.lists(cell_values, min_size=width, max_size=width), min_size=1, max_size=4
    )
)


@pytest.mark.parametrize(
    "text",
    [
        BUGS,
        "# rats\n" + BUGS,
        '"x" <-\nc(8, 15, 22)\n"Y" <- structure(c(1,4,2,5,3,NA), .Dim = as.integer(c(2, 3)))',
        "list(x = c(8L, 15L, 22L), Y = structure(c(1,4,2,5,3,NA_real_), dim = 2:3))",
        "list(id = c(1,1,1,2,2), day = c(8,15,22,8,15), y = 1:5, N = 5)",
    ],
)
def test_bugs_jags_and_r_syntax_give_the_same_study(read, curves, text):
    assert curves(read(text)) == EXPECTED_CURVES


def test_vector_with_a_value_per_subject_can_be_the_group(read):
    study = read(BUGS.replace("N = 2", "arm = c(2, 1)"), group="arm")
    assert study.subject_group.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (BUGS[:-1], "file ends"),
        (BUGS.replace("4,5,", "4,"), "5 values do not fill an array of 2 by 3"),
        (BUGS.replace("4,5", "4\n5"), "line 2: a comma"),
        (BUGS.replace("4,5", "4,five"), "'five' in row 2"),
        (BUGS.replace("x = c(8, 15, 22), ", ""), "--times"),
        (BUGS.replace("N = 2", "x = 2"), "given twice"),
        ("x <- runif(3)", "runif()"),
        ("x <- 1:999999999999", "limit"),
        ("list()", "need a matrix"),
    ],
)
def test_invalid_dump_raises_an_error_that_names_the_cause(refusal, text, expected_message):
    assert expected_message in refusal(text)


@property_settings
@given(matrices, st.sampled_from([",", " , ", ",\r\n\t", ", # remark\n"]))
def test_bugs_fills_by_row_and_r_by_column(rows, separator):
    columns = [list(column) for column in zip(*rows, strict=True)]
    by_row = separator.join(value for row in rows for value in row)
    by_column = separator.join(value for column in columns for value in column)
    shape = f".Dim = c({len(rows)}, {len(columns)})"
    for text in (
        f"list(Y = structure(.Data = c({by_row}), {shape}))",
        f"Y <- structure(c({by_column}), {shape})",
    ):
        matrix = parse_dump(text)["Y"]
        assert [matrix.get_column(index) for index in range(len(columns))] == columns


@property_settings
@given(st.integers(0, 40) | st.just(100_000), st.sampled_from(["c(", "list(x = ", "structure("]))
def test_nesting_beyond_the_limit_raises_input_error(depth, call_prefix):
    text = f"x <- {call_prefix * depth}1{')' * depth}"
    if depth <= LIMITS["levels of nesting"]:
        assert parse_dump(text)["x"].values == ["1"]
    else:
        with pytest.raises(InputError, match="nesting"):
            parse_dump(text)


@property_settings
@given(st.integers(5, len(BUGS) - 1))
def test_truncated_list_raises_input_error(length):
    with pytest.raises(InputError):
        parse_dump(BUGS[:length])


@settings(property_settings, max_examples=300)
@given(st.lists(st.sampled_from(R_TOKENS)))
def test_arbitrary_tokens_raise_only_input_error(tokens):
    with contextlib.suppress(InputError):
        parse_dump("x <- " + " ".join(tokens))
