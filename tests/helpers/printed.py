"""Run `rats` as a user would, and parse the numbers in its answer."""

import re
from typing import NamedTuple

from click.testing import CliRunner

from ratscli.cli import main

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e-?\d+)?"
EFFECT_PATTERN = re.compile(
    r"That change (?P<judgement>[^:]+): "
    rf"(?P<ratio>a ratio of )?(?P<estimate>{NUMBER})(?P<unit>[^(]*)"
    rf"\((?:95% interval )?(?P<low>{NUMBER}) to (?P<high>{NUMBER})"
)


class PrintedEffect(NamedTuple):
    """An effect and its 95% interval, as a sentence of the answer states them."""

    judgement: str  # such as "is higher" or "does not clearly differ"
    unit: str  # "ratio" for a ratio
    estimate: float
    low: float
    high: float


def run_rats(*arguments, status=0, stdin=None):
    """Run the CLI in this process, assert that it exits with `status`, and return its result."""
    result = CliRunner().invoke(main, [*map(str, arguments)], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def join_lines(text):
    """Return `text` on one line, with single spaces, to undo wrapping and alignment."""
    return " ".join(text.split())


def get_max_line_length(text):
    return max(map(len, text.splitlines()))


def parse_effects(text):
    """Return the effects that the sentences of `text` state, in order."""
    effects = []
    for match in EFFECT_PATTERN.finditer(join_lines(text)):
        unit = "ratio" if match["ratio"] else match["unit"].strip()
        numbers = map(float, match.group("estimate", "low", "high"))
        effects.append(PrintedEffect(match["judgement"], unit, *numbers))
    return effects
