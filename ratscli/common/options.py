"""The options of a fit. The command line and the Python API share these names."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

AUTO = "auto"  # the variant that adapts to the data
CURVES = ("linear", "quadratic", "spline", "smooth")
SUBJECT_CURVES = ("linear", "quadratic", "smooth")
RESIDUALS = ("independent", "ar1", "unstructured")
MARGINAL, EXPLICIT = BACKENDS = ("marginal", "explicit")
ESTIMANDS = ("typical", "mean")
PAIRS = ("control", "within", "all")
# The model's options that can be on, off, or left for the variant to decide.
SWITCHES = ("log", "robust", "spread_by_group", "sigma_by_group", "floor")
NEGATABLE_OPTIONS = (*SWITCHES, "log_axis")  # those with a --no- form on the command line
# The options whose list is typed by repeating the option. Any other list is typed with commas.
_REPEATED_OPTIONS = (
    "subject", "group", "control", "cluster", "covariate", "categorical", "missing", "where",
    "exclude", "measure", "order",
)  # fmt: skip
READ_CHOICES = {
    "layout": ("long", "wide", "columns"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
    "zeros": ("missing", "kept"),
    "repeats": ("missing", "kept"),
}
FILE_OPTIONS = ("times", "join", "priors")  # those that may name an input file


class ReadOptions(TypedDict, total=False):
    subject: str | Sequence[str]
    time: str
    response: str
    group: str | Sequence[str]
    cluster: str | Sequence[str]
    covariate: str | Sequence[str]
    categorical: str | Sequence[str]
    sheet: str
    layout: str
    join: Any  # a path or a DataFrame
    times: str | PathLike[str] | Sequence[float | str]
    date_order: str
    origin: str
    encoding: str
    delimiter: str
    decimal: str
    missing: str | Sequence[str]
    zeros: str
    repeats: str
    where: str | Sequence[str]
    exclude: str | Sequence[str]
    from_: float
    to: float
    replicates: bool
    log: bool
    detection_limit: float
    upper_limit: float


class ModelOptions(TypedDict, total=False):
    variant: str
    curve: str
    knots: int | Sequence[float]
    subject_curve: str
    spread_by_group: bool
    residuals: str
    robust: bool
    control: str | Sequence[str]
    at: float
    start: float
    randomized: bool
    sigma_by_group: bool
    sigma_by_size: bool
    floor: bool
    dropout_effect: float | Sequence[float]
    priors: str | PathLike[str] | Mapping[str, str]


class SamplerOptions(TypedDict, total=False):
    backend: str
    chains: int
    draws: int
    warmup: int
    adapt_delta: float
    seed: int
    jobs: int


class FitOptions(ReadOptions, ModelOptions, SamplerOptions, total=False):
    pass


class ContrastOptions(TypedDict, total=False):
    measure: str | Sequence[str]
    pairs: str
    at: float | Sequence[float] | str
    from_: float
    to: float
    endpoint: float
    synergy: str | Sequence[str]
    trend: bool
    estimand: str


class FigureOptions(TypedDict, total=False):
    title: str
    xlabel: str
    ylabel: str
    size: Sequence[float]
    log_axis: bool
    order: str | Sequence[str]
    extrapolate: bool
    page: int


class PlotOptions(ContrastOptions, FigureOptions, total=False):
    pass


def format_option_arguments(name: str, value: Any) -> list[str]:
    """Return the unquoted command-line arguments that give the keyword `name` this `value`."""
    flag = name.strip("_").replace("_", "-")
    if value is True:
        return [f"--{flag}"]
    if value is False:
        return [f"--no-{flag}"] if name in NEGATABLE_OPTIONS else []
    if not isinstance(value, list):
        return [f"--{flag}", str(value)]
    if name in _REPEATED_OPTIONS:
        return [argument for item in value for argument in (f"--{flag}", str(item))]
    # `--knots 22` is a count, and `--knots 22.0` a time.
    return [f"--{flag}", ",".join(str(float(item) if name == "knots" else item) for item in value)]
