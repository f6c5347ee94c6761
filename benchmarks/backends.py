"""Small studies that are hard to sample, and the crossovers between the two backends."""

from pathlib import Path

from benchmarks.releases import use_release
from benchmarks.studies import simulate_tumors, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.targets import README_RATIO, Metrics
from benchmarks.timing import ROOT, Timing, time_rats
from ratscli.backends.prepare import choose_program
from ratscli.common.options import BACKENDS, EXPLICIT, MARGINAL, FitOptions
from validation.common import build_design

BASELINE_COMMIT = "83bfe38"
README_ARGUMENTS = (ROOT / "examples" / "mice.csv", "--group=diet", "--control=chow")
# The file in tests/cases/slow/ and the options of each study.
STUDIES = {
    "Cures": ("some_cured.csv", "--group=arm", "--detection-limit=10"),
    "Cages and litters": ("cages_and_litters.csv", "--group=arm"),
    "12 arms": ("arms_12.csv", "--group=arm"),
    "An efficacy study": (
        "efficacy.csv",
        "--group=Group",
        "--response=Volume",
        "--detection-limit=8",
    ),
    "30 arms": ("arms_30.csv", "--group=arm"),
    "100 arms": ("arms_100.csv", "--group=arm"),
}
# The numbers of arms, of mice in each, and of cured mice.
CROSSOVER_SIZES = ((2, 8, 4), (4, 10, 8), (12, 5, 0), (24, 4, 3), (24, 4, 30))


def _time_fit(*arguments: object, run_count: int = 1) -> Timing:
    return time_rats("fit", *arguments, "--format=json", run_count=run_count)


def _report_studies(directory: Path) -> Metrics:
    """Print the time of each of STUDIES, and return it relative to that of the README's fit."""
    print_header("Default fit", "Rows", "Program", "Sampler", "Converged", "Seconds", "Ratio")
    timings = {"The README's fit": _time_fit(*README_ARGUMENTS, run_count=5)}
    for label, (filename, *options) in STUDIES.items():
        timings[label] = _time_fit(ROOT / "tests" / "cases" / "slow" / filename, *options)
    metrics = {}
    for label, timing in timings.items():
        record = timing.parse_json()
        metrics[label, README_RATIO] = timing.seconds / timings["The README's fit"].seconds
        print_row(
            label,
            f"{record['data']['observations']:,}",
            f"`{record['sampler']['program']}`",
            record["sampler"]["method"],
            "yes" if record["diagnostics"]["ok"] else "no",
            f"{timing.seconds:.1f}",
            f"{metrics[label, README_RATIO]:.1f}",
        )
    return metrics | _report_later_commands(directory, timings["The README's fit"].seconds)


def _time_power(path: Path) -> float:
    """Save the README's fit to `path`, and return the seconds of a power analysis from it."""
    _time_fit(*README_ARGUMENTS, "--out", path)
    return time_rats("power", path, "--effect=0.05", "--subjects=8", "--studies=100").seconds


def _report_later_commands(directory: Path, fit_seconds: float) -> Metrics:
    """Print the times of `report` and `power` on the README's fit, which takes `fit_seconds`."""
    power_seconds = _time_power(directory / "fit.nc")
    report_seconds = time_rats("report", directory / "fit.nc", run_count=3).seconds
    with use_release(BASELINE_COMMIT, directory):
        baseline_seconds = _time_power(directory / "baseline.nc")
    print()
    print_header("On the README's fit", "Seconds", "Ratio")
    for label, seconds in (
        ("`rats report`", report_seconds),
        ("`rats power`, 100 studies", power_seconds),
        (f"... at commit {BASELINE_COMMIT}", baseline_seconds),
    ):
        print_row(label, f"{seconds:.1f}", f"{seconds / fit_seconds:.1f}")
    return {
        ("`rats report`", README_RATIO): report_seconds / fit_seconds,
        ("`rats power`", f"× commit {BASELINE_COMMIT}"): baseline_seconds / power_seconds,
    }


def _report_crossovers(directory: Path) -> None:
    """Print the time of each backend on studies of CROSSOVER_SIZES, and which is the default."""
    print_header("Arms", "Mice in each", "Cures", "Marginal, s", "Explicit, s", "Default")
    for group_count, group_size, cured_count in CROSSOVER_SIZES:
        frame = simulate_tumors(group_count, group_size, cured_count)
        options: FitOptions = {"group": "arm"}
        if cured_count:
            options["detection_limit"] = 10
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        path = write_study(frame, directory)
        seconds = [_time_fit(path, *arguments, f"--backend={name}").seconds for name in BACKENDS]
        is_explicit = choose_program(build_design(frame, options)) == "linear"
        counts = map(str, (group_count, group_size, cured_count))
        print_row(
            *counts, *(f"{each:.1f}" for each in seconds), EXPLICIT if is_explicit else MARGINAL
        )


def run_benchmark(directory: Path) -> Metrics:
    metrics = _report_studies(directory)
    print()
    _report_crossovers(directory)
    return metrics
