"""Every command, on a small study and on ones 10 and 100 times larger."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.studies import FREQUENT_DAYS, SIZE_FACTORS, simulate_rats, write_study
from benchmarks.tables import print_header, print_row
from benchmarks.timing import LINEAR_VARIANT_OPTION, measure_python_code, time_rats

# Prints the seconds to read the file sys.argv[1].
_READ_CODE = """
import sys, time
from ratscli.data.read import read_study
start = time.perf_counter()
read_study(sys.argv[1], {})
print(time.perf_counter() - start)
"""
SAVED_FIT_COMMANDS = (
    "show",
    "show --subjects",
    "show --sensitivity",
    "predict --all-subjects",
    "plot --kind all",
    "report",
    "contrast",
    "simulate --subjects 1000",
    "power --effect 0.5 --subjects 10 --studies 50",
)


def _write_workbook(subject_count: int, directory: Path) -> Path:
    """Write a wide workbook of `subject_count` rats and 49 days in `directory`. Return its path."""
    frame = simulate_rats(subject_count, range(49))
    path = directory / f"wide-{subject_count}.xlsx"
    frame.pivot(index="rat", columns="day", values="weight").add_prefix("D").to_excel(path)
    return path


def _report_common_tasks(directory: Path) -> None:
    """Print the time and memory of starting up, of reading, and of commands on large studies."""
    print_header("Task", "Time and memory")
    print_row("`rats --help`", time_rats("--help", run_count=5))
    print_row("`rats fit`", time_rats("fit", run_count=7))
    seconds = measure_python_code(_READ_CODE, _write_workbook(1000, directory))
    print_row("Reading a 1,000 × 50 workbook, after imports", f"{seconds:.2f} s")
    seconds = measure_python_code(_READ_CODE, write_study(simulate_rats(200_000), directory))
    print_row("Reading a million rows, after imports", f"{seconds:.2f} s")
    fit_path = directory / "fit.nc"
    for subject_count in (20_000, 200_000):
        path = write_study(simulate_rats(subject_count), directory)
        timing = time_rats("fit", path, LINEAR_VARIANT_OPTION, run_count=3)
        print_row(f"`rats fit`, {subject_count:,} balanced subjects", timing)
        for variant in ("birats-ar1", "birats-unstructured"):
            print_row(f"... `--variant {variant}`", time_rats("fit", path, "--variant", variant))
        time_rats("fit", path, LINEAR_VARIANT_OPTION, "--out", fit_path)
        timing = time_rats("show", fit_path, "--subjects", "--format=csv")
        print_row("... `show --subjects`", timing)
        timing = time_rats("predict", fit_path, "--all-subjects", "--at=43", "--format=csv")
        print_row("... `predict --all-subjects --at 43`", timing)


def _report_contrasts(directory: Path) -> None:
    """Print the time to contrast all pairs of 8 groups at 15 visits, relative to `rats show`."""
    path = write_study(simulate_rats(80, FREQUENT_DAYS, group_count=8), directory)
    fit_path = directory / "groups.nc"
    time_rats("fit", path, "--group=diet", "--out", fit_path)
    contrast_options = ["--pairs=all", "--measure=level", "--at=visits"]
    # The commands alternate, so that a change in the machine's load affects both.
    durations = [
        (
            time_rats("show", fit_path).seconds,
            time_rats("contrast", fit_path, *contrast_options).seconds,
        )
        for _ in range(7)
    ]
    show_seconds, contrast_seconds = np.median(durations, axis=0)
    print_header("8 groups, 15 visits", "Seconds", "Times `show`")
    print_row("`show`", f"{show_seconds:.2f}", "")
    print_row(
        "`contrast --pairs all --measure level --at visits`",
        f"{contrast_seconds:.2f}",
        f"{contrast_seconds / show_seconds:.2f}",
    )


def _report_durations(label: str, commands: Iterable[Sequence[object]]) -> None:
    """Print a row of `label` and the seconds that `rats` takes for each of `commands`."""
    print_row(label, *(f"{time_rats(*command).seconds:.1f}" for command in commands))


def _report_scaling(directory: Path) -> None:
    """Print the seconds that each command takes at each of SIZE_FACTORS."""
    print_header("Seconds, at a size of", *(f"{factor}×" for factor in SIZE_FACTORS))
    workbooks = [_write_workbook(30 * factor, directory) for factor in SIZE_FACTORS]
    _report_durations(
        "`fit`: workbook of 30 × 50", [["fit", path, LINEAR_VARIANT_OPTION] for path in workbooks]
    )

    predictions = []
    for factor in SIZE_FACTORS:
        path = write_study(simulate_rats(30, np.linspace(8, 36, 5 * factor)), directory)
        time_rats("fit", path, "--variant=birats-ar1", "--out", path.with_suffix(".nc"))
        predictions.append(["predict", path.with_suffix(".nc"), "--all-subjects"])
    _report_durations("`predict --all-subjects`: ar1, 5 visits each", predictions)

    paths = [write_study(simulate_rats(30 * factor), directory) for factor in SIZE_FACTORS]
    _report_durations("`check`", [["check", path, LINEAR_VARIANT_OPTION] for path in paths])
    _report_durations("`compare`", [["compare", path] for path in paths])
    _report_durations(
        "`fit --out`",
        [["fit", path, LINEAR_VARIANT_OPTION, "--out", path.with_suffix(".nc")] for path in paths],
    )
    for command in SAVED_FIT_COMMANDS:
        name, *options = command.split()
        _report_durations(
            f"`{command}`", [[name, path.with_suffix(".nc"), *options] for path in paths]
        )


def run_benchmark(directory: Path) -> None:
    _report_common_tasks(directory)
    print()
    _report_contrasts(directory)
    print()
    _report_scaling(directory)
