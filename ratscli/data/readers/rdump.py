"""A parser for the subset of R's syntax that BUGS lists, JAGS data and R dumps use.

Values stay text, so that they are validated like any other cell. Nothing is evaluated.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from ratscli.common.errors import InputError
from ratscli.data.limits import check_limit

_TOKEN = re.compile(
    r"""(?P<skip>[\s;]+|\#[^\r\n]*)
    |(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    |(?P<name>-?[A-Za-z.][\w.]*)
    |(?P<string>"[^"]*"|'[^']*'|`[^`]*`)
    |(?P<symbol><-|.)""",
    re.VERBOSE,
)
_DUMP_START = re.compile(
    r"""(?:\s|\#[^\r\n]*+)*+(?:(?:structure\s*\(\s*)?list\s*\(|["'`]?[\w.]+["'`]?\s*<-)"""
)
_INTEGER = re.compile(r"-?[0-9]{1,12}(\.0*)?([eE]\+?0?[0-9])?")
_VECTOR_FUNCTIONS = {"c", "as.integer", "as.numeric", "as.double"}


@dataclass(frozen=True)
class Array:
    """An R vector or array, with its values as text in the order of the file."""

    values: list[str]
    shape: tuple[int, ...] = ()  # empty for a vector
    is_row_major: bool = False  # BUGS fills a matrix by row, R and JAGS by column

    def get_column(self, index: int) -> list[str]:
        """Return the column at the zero-based `index` of a matrix."""
        row_count, column_count = self.shape
        if self.is_row_major:
            return self.values[index::column_count]
        return self.values[index * row_count : (index + 1) * row_count]


type Value = Array | dict[str, Value]  # a dict is an R list
type Arguments = list[tuple[str, Value]]  # the name of a positional argument is ''


def is_dump(text: str) -> bool:
    """Return whether `text` starts, after any comments, with 'list(' or an R assignment."""
    return bool(_DUMP_START.match(text))


def parse_dump(text: str) -> dict[str, Array]:
    """Return the variables in `text` by name, with the members of lists as variables too.

    Raise InputError if `text` is not plain R data, or exceeds the size or nesting limit.
    """
    return dict(_flatten_lists(_Parser(text).parse_variables()))


def _flatten_lists(variables: dict[str, Value]) -> Iterator[tuple[str, Array]]:
    """Yield the name and value of each array in `variables`, at any depth."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flatten_lists(value)
        else:
            yield name, value


class _Parser:
    """A recursive descent parser. `token` is the first unconsumed token, or None at the end."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup != "skip")
        self.token, self.lookahead = next(self.tokens, None), next(self.tokens, None)
        self.value_count = 0
        self.is_bugs_list = False

    def parse_variables(self) -> dict[str, Value]:
        """Parse the whole text, and return its top-level values by name."""
        variables: dict[str, Value] = {}
        while self.token:
            name = self.accept_name("<-", "=")
            self.is_bugs_list = not name  # R assigns its data, whereas BUGS has a bare list
            value = self.parse_value(depth=0)
            if not name and isinstance(value, Array):
                raise self.make_error("a value has no name")
            self.add_member(variables, name or f"list {len(variables)}", value)
        return variables

    def add_member(self, members: dict[str, Value], name: str, value: Value) -> None:
        """Set `members[name]` to `value`. Raise InputError if `name` is a duplicate."""
        if name in members:
            raise self.make_error(f"{name!r} is given twice")
        members[name] = value

    def make_error(self, problem: str) -> InputError:
        """Return an InputError that reports `problem` at the line of the current token."""
        offset = self.token.start() if self.token else len(self.text.rstrip())
        line_number = len(re.findall(r"\r\n?|\n", self.text[:offset])) + 1
        return InputError(f"The BUGS or R data cannot be read at line {line_number}: {problem}.")

    def consume_token(self) -> re.Match[str]:
        """Return the current token and advance. Raise InputError at the end of the text."""
        if (token := self.token) is None:
            raise self.make_error("the file ends before a bracket is closed or a value is given")
        self.token, self.lookahead = self.lookahead, next(self.tokens, None)
        return token

    def accept_symbol(self, symbol: str) -> bool:
        """Consume the current token if it is `symbol`, and return whether it was."""
        if not self.token or self.token[0] != symbol:
            return False
        self.consume_token()
        return True

    def accept_name(self, *operators: str) -> str:
        """Consume a name followed by one of `operators` and return it, or return '' if absent."""
        if not (self.lookahead and self.lookahead[0] in operators):
            return ""
        name = self.consume_token()[0].strip("\"'`")
        self.consume_token()
        return name

    def count_values(self, added_count: int) -> None:
        """Add `added_count` to the number of values. Raise InputError beyond the limit."""
        self.value_count += added_count
        check_limit(self.value_count, "values", "The BUGS or R data", "Save it as .csv.")

    def parse_value(self, depth: int) -> Value:
        """Parse a string, call, constant, number or range, nested inside `depth` calls."""
        check_limit(depth, "levels of nesting", "The BUGS or R data", "Flatten its lists.")
        self.count_values(1)
        if self.token and self.token.lastgroup == "symbol":
            raise self.make_error(f"a value is expected, not {self.token[0]!r}")
        token = self.consume_token()
        if token["string"]:
            return Array([token[0][1:-1]])
        if token["name"] and self.accept_symbol("("):
            return self.convert_call(token[0], self.parse_arguments(depth + 1))
        if token["name"]:
            return Array(["NA" if token[0].startswith("NA_") else token[0]])
        if not self.accept_symbol(":"):
            return Array([token["number"]])
        range_end = self.consume_token()[0].removesuffix("L")
        first, last = self.parse_integers([token["number"], range_end])
        self.count_values(abs(last - first))
        step = 1 if last >= first else -1
        return Array([str(number) for number in range(first, last + step, step)])

    def parse_arguments(self, depth: int) -> Arguments:
        """Parse the arguments of a call at nesting `depth`, including the closing bracket."""
        arguments: Arguments = []
        while not self.accept_symbol(")"):
            if arguments and self.token and not self.accept_symbol(","):
                raise self.make_error(f"a comma is expected before {self.token[0][:20]!r}")
            arguments.append((self.accept_name("="), self.parse_value(depth)))
        return arguments

    def parse_integers(self, texts: list[str]) -> tuple[int, ...]:
        """Return `texts` as integers. Raise InputError if one is not an integer."""
        if not all(map(_INTEGER.fullmatch, texts)):
            raise self.make_error("sizes and ranges need whole numbers")
        return tuple(int(float(text)) for text in texts)

    def require_vector(self, value: Value | None) -> list[str]:
        """Return the elements of `value`. Raise InputError if it is a list or None."""
        if not isinstance(value, Array):
            raise self.make_error("a vector is expected")
        return value.values

    def convert_call(self, function_name: str, arguments: Arguments) -> Value:
        """Return the data that a call of c(), as.numeric(), list() or structure() denotes.

        Raise InputError if `function_name` does anything but construct data.
        """
        if function_name in _VECTOR_FUNCTIONS:
            return Array([item for _, value in arguments for item in self.require_vector(value)])
        if function_name == "list":
            members: dict[str, Value] = {}
            for index, (name, value) in enumerate(arguments):
                self.add_member(members, name or f"[[{index + 1}]]", value)
            return members
        if function_name == "structure" and arguments:
            return self.convert_structure(dict(arguments))
        raise self.make_error(
            f"{function_name}() is not plain data; write the data with R's dump()"
        )

    def convert_structure(self, arguments: dict[str, Value]) -> Value:
        """Return the list, factor labels or array that structure(`arguments`) denotes."""
        data = arguments.get(".Data", arguments.get(""))
        if isinstance(data, dict):
            return data
        array = Array(self.require_vector(data))
        if levels := arguments.get("levels", arguments.get(".Label")):
            labels = {str(code): label for code, label in enumerate(self.require_vector(levels), 1)}
            return Array([labels.get(code, "") for code in array.values])
        if dimensions := arguments.get(".Dim", arguments.get("dim")):
            shape = self.parse_integers(self.require_vector(dimensions))
            if prod(shape) != len(array.values) or min(shape, default=0) < 1:
                sizes = " by ".join(map(str, shape))
                raise self.make_error(f"{len(array.values)} values do not fill an array of {sizes}")
            # R's dput() also writes a bare list, by column, but never with `.Data =`.
            is_row_major = self.is_bugs_list and ".Data" in arguments
            return replace(array, shape=shape, is_row_major=is_row_major)
        return array
