"""The first compile of the default model's program, compared with that of an empty one."""

import shutil
import sys
import uuid
from pathlib import Path

from benchmarks.tables import print_header, print_row
from benchmarks.targets import Metrics
from benchmarks.timing import Timing, time_command
from ratscli.toolchain.compilation import ensure_executable, get_program_path, read_expanded_source

EMPTY_SOURCE = "parameters { real x; } model { target += -x * x; }"
_SCRIPT = (
    "import pathlib, sys; from ratscli.toolchain.compilation import ensure_executable; "
    "ensure_executable(pathlib.Path(sys.argv[1]))"
)


def _time_compile(source: str, directory: Path) -> Timing:
    """Return the timing of compiling `source`, which a unique comment keeps out of the cache."""
    path = directory / "program.stan"
    path.write_text(f"// {uuid.uuid4()}\n{source}", encoding="utf-8")
    timing = time_command(sys.executable, "-c", _SCRIPT, path)
    shutil.rmtree(ensure_executable(path).parent)
    return timing


def run_benchmark(directory: Path) -> Metrics:
    empty = _time_compile(EMPTY_SOURCE, directory)
    default = _time_compile(read_expanded_source(get_program_path("marginal")), directory)
    print_header("First compile", "Seconds", "MB")
    for label, timing in (("An empty program", empty), ("`marginal.stan`", default)):
        print_row(label, f"{timing.seconds:.0f}", f"{timing.megabytes:.0f}")
    return {
        ("The default's first compile", " times as long as an empty one"): (
            default.seconds / empty.seconds
        ),
        ("The default's first compile", " GB"): default.megabytes / 1024,
    }
