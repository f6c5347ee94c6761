"""The options that several commands share, as decorators."""

import math
from collections.abc import Callable
from typing import Any

import click

from ratscli.common.options import (
    BACKENDS,
    CURVES,
    ESTIMANDS,
    NEGATABLE_OPTIONS,
    PAIRS,
    READ_CHOICES,
    RESIDUALS,
    SUBJECT_CURVES,
)

Decorator = Callable[[Any], Any]
PATH = click.Path()


class NumberList(click.ParamType):
    """Finite numbers that are separated by commas or spaces, such as `8,15,22`."""

    name = "numbers"

    def __init__(self, number_type: type[float] | type[int] = float) -> None:
        self.number_type = number_type

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = [self.number_type(word) for word in value.replace(",", " ").split()]
        except ValueError:
            numbers = []
        if not numbers or not all(abs(number) < math.inf for number in numbers):
            expected = "whole numbers" if self.number_type is int else "numbers"
            self.fail(f"{value!r} is not a list of {expected}, such as 8,15,22.", param, ctx)
        return numbers


def _parse_count_or_times(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    """Return an int if `value` has only digits, and else a list of times."""
    if value is None:
        return None
    return int(value) if value.isdecimal() else NumberList().convert(value, param, ctx)


def _parse_times_or_visits(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    """Return the word 'visits' unchanged, and any other `value` as a list of times."""
    return value if value in (None, "visits") else NumberList().convert(value, param, ctx)


def _apply_quiet(ctx: click.Context, _: click.Parameter, quiet: bool) -> bool:
    """If `quiet`, suppress progress output until the command ends."""
    if quiet:
        from ratscli.common.progress import suppress_progress

        ctx.with_resource(suppress_progress())
    return quiet


def combine(*options: Decorator) -> Decorator:
    """Return one decorator that adds all of `options`, in this order in --help."""

    def add_options(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def drop_unset(options: dict[str, Any]) -> Any:
    """Return those of click's `options` that the user set, as keywords for the Python API.

    False means unset for a plain flag, and set for an option that has a --no- form.
    """
    return {
        name: value
        for name, value in options.items()
        if value is not None and value != () and (value is not False or name in NEGATABLE_OPTIONS)
    }


def _create_switch(name: str, help_text: str) -> Decorator:
    """Return the pair --`name` and --no-`name`. With neither, the value is None."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help_text)


def _create_read_choice(name: str, help_text: str) -> Decorator:
    """Return the option --`name`, which takes one of its values in READ_CHOICES."""
    choices = click.Choice(READ_CHOICES[name.replace("-", "_")])
    return click.option(f"--{name}", type=choices, help=help_text)


option = click.option
saved_fit = click.argument("path", metavar="FIT", type=PATH)
response = option("--response", metavar="COL", help="The measurement, or a family of wide columns.")
time = option("--time", metavar="COL", help="The column of times or dates.")
file_format = combine(
    option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    _create_read_choice(
        "layout", "A row for each measurement, a row for each subject, or a column for each."
    ),
    option(
        "--times",
        metavar="LIST|FILE",
        help="The times of visits whose headers give none: 0,7,14 or Start=0,End=14.",
    ),
    option("--join", type=PATH, metavar="FILE", help="A key of subjects, or a plate map."),
    option(
        "--origin",
        metavar="study|subject|COL",
        help="Time 0: the first date, each subject's first visit, or a column such as its birth.",
    ),
    _create_read_choice("date-order", "How to read 03/04/24."),
    _create_read_choice("decimal", "How to read 1.234 and 1,234."),
    option("--encoding", metavar="NAME", help="Of text that is not Unicode or Western Windows."),
    option(
        "--delimiter",
        metavar="X",
        help="The column separator in DATA: one character, tab or space. [default: detected]",
    ),
    option("--missing", metavar="WORD", multiple=True, help="Also means not measured; repeatable."),
    _create_read_choice("zeros", "What zeros that end a series are."),
    _create_read_choice(
        "repeats", "What exact repeats of a last value are. `kept` fits a floor too."
    ),
    option("--replicates", is_flag=True, help="Keep a subject's repeats at one time."),
    option("--where", metavar="COL=VALUE", multiple=True, help="Read only such rows; repeatable."),
    option("--exclude", metavar="ID", multiple=True, help="Leave a subject out; repeatable."),
    option("--from", "from_", type=float, metavar="T", help="Leave out earlier times."),
    option("--to", type=float, metavar="T", help="Leave out later times."),
)
data = combine(
    option(
        "--subject", metavar="COL", multiple=True, help="The ID column; repeat for a compound key."
    ),
    time,
    option(
        "--group",
        metavar="COL",
        multiple=True,
        help="The treatment: each group gets its own curve. Repeat it for crossed factors.",
    ),
    option(
        "--cluster",
        metavar="COL",
        multiple=True,
        help="What subjects share, such as a cage or litter; up to twice. `none` finds none.",
    ),
    option("--covariate", metavar="COL", multiple=True, help="A column to adjust for; repeatable."),
    option(
        "--categorical",
        metavar="COL",
        multiple=True,
        help="A covariate whose numbers are labels; repeatable.",
    ),
    file_format,
    _create_switch(
        "log", "Model and report the log of the response. [default: `auto` chooses the scale]"
    ),
    option("--detection-limit", type=float, metavar="X", help="Censor responses at or below X."),
    option("--upper-limit", type=float, metavar="X", help="Censor responses at or above X."),
)
variant = option(
    "--variant",
    metavar="V",
    help="See `rats variants`. [default: auto; birats-mvn without DATA, or for --priors bugs]",
)
priors = option(
    "--priors",
    metavar="auto|bugs|FILE.toml",
    help="[default: bugs for the classic variants on the bundled rats, else auto]",
)
model = combine(
    option(
        "--curve",
        type=click.Choice(CURVES),
        help="The population curve.",
    ),
    option(
        "--knots",
        metavar="N|T,T...",
        callback=_parse_count_or_times,
        help="A spline's interior knots: how many, or where (one: 22.0).",
    ),
    option(
        "--subject-curve",
        type=click.Choice(SUBJECT_CURVES),
        help="How a subject departs from its group. [default: it may bend if --curve does]",
    ),
    _create_switch("spread-by-group", "Subjects vary more in some groups."),
    option(
        "--residuals",
        type=click.Choice(RESIDUALS),
        help="Their correlation over time. [default: the variant's]",
    ),
    _create_switch("robust", "Heavy-tailed residuals. With either, `auto` excludes no outlier."),
    option(
        "--control",
        metavar="LEVEL",
        multiple=True,
        help="The level that others are compared with; one for each --group.",
    ),
    option(
        "--at",
        type=float,
        metavar="T",
        help="The time of the level contrast. [default: the last with a third of both groups]",
    ),
    option(
        "--start",
        type=float,
        metavar="T",
        help="When treatment starts. [default: 0 if visits fall on and before it, else the first]",
    ),
    option(
        "--randomized",
        "--randomised",
        is_flag=True,
        help="Groups were assigned at random, so they share one curve up to the start.",
    ),
    _create_switch("sigma-by-group", "Give each group its own residual SD."),
    option("--sigma-by-size", is_flag=True, help="An S-curve's noise grows with its height."),
    _create_switch(
        "floor", "An S-curve rises from a fitted background. [default: if the data show one]"
    ),
    option(
        "--dropout-effect",
        type=NumberList(),
        metavar="B,B...",
        help="Model dropout: log odds of leaving per unit of response.",
    ),
    priors,
)
target = combine(
    option(
        "--at",
        metavar="T,T...|visits",
        callback=_parse_times_or_visits,
        help="For measures at a time. [default: the last with a third of both groups]",
    ),
    option("--from", "from_", type=float, metavar="T", help="The start of the others' window."),
    option("--to", type=float, metavar="T", help="Its end."),
    option("--endpoint", type=float, metavar="X", help="The size for endpoint_time and delay."),
    option("--synergy", metavar="A,B,AB", help="The three arms of a combination."),
    option("--trend", is_flag=True, help="A linear trend over groups whose labels are doses."),
)
estimand = option(
    "--estimand",
    type=click.Choice(ESTIMANDS),
    help="The median subject's curve, or the population's arithmetic mean. [default: typical]",
)
contrast = combine(
    option(
        "--measure",
        metavar="NAME",
        multiple=True,
        help="slope, level, level_ratio, change, change_ratio, change_points, interaction_ratio, "
        "tgi_pct, inhibition_pct, endpoint_time, delay, synergy, trend, change_pct, nadir_pct, "
        "nadir_time or recovery_time; repeatable.",
    ),
    option(
        "--pairs",
        type=click.Choice(PAIRS),
        help="`within` compares the first --group within each level of the others. "
        "[default: control; within for a report or figure]",
    ),
    estimand,
    target,
)
figure = combine(
    option("--title", metavar="TEXT"),
    option("--xlabel", metavar="TEXT", help="Such as 'Days after dosing'."),
    option("--ylabel", metavar="TEXT", help="Such as 'Volume (mm³)'."),
    _create_switch("log-axis", "For the response. [default: as --log was]"),
    option("--order", metavar="GROUP", multiple=True, help="Repeat it, or list them with commas."),
    option("--extrapolate", is_flag=True, help="Draw curves beyond their data, to the last time."),
)
seed = option("--seed", type=int, help="[default: 1]")
jobs = option("--jobs", type=int, help="Processes at once. [default: the cores available]")
sampler = combine(
    option(
        "--backend",
        type=click.Choice(BACKENDS),
        help="Integrate the effects out, or sample them. [default: the faster]",
    ),
    option("--chains", type=int, help="[default: 4]"),
    option("--draws", type=int, help="Per chain. [default: 300 to 2500, by model]"),
    option("--warmup", type=int, help="Per chain, of NUTS. [default: 150 to 500, by model]"),
    option("--adapt-delta", type=float, help="Nearer 1, NUTS takes smaller steps."),
    seed,
    jobs,
)
plan = combine(
    option("--times", type=NumberList(), metavar="T,T...", help="The visits. [default: the fit's]"),
    option("--dropout", type=float, metavar="P", help="The chance of leaving at each visit."),
    seed,
)
scheduler = option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster.")
quiet = option("--quiet", is_flag=True, callback=_apply_quiet, help="No progress or notes.")
strict = option("--strict", is_flag=True, help="Exit 4 if the result has a caveat.")
full = option("--full", is_flag=True, help="Print every estimate under `auto` too.")
output = combine(
    option(
        "--format",
        "output_format",
        type=click.Choice(["table", "json", "csv", "markdown"]),
        default="table",
    ),
    quiet,
)
