"""The checks of `rats doctor`: directories, compilers, and a small fit with each Stan program."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

from ratscli.api import fit
from ratscli.common.errors import RatsError
from ratscli.common.options import EXPLICIT, FitOptions
from ratscli.toolchain.compilation import (
    ensure_executable,
    find_cached_executable,
    get_program_path,
    list_programs,
)
from ratscli.toolchain.directories import get_cache_directory
from ratscli.toolchain.installation import (
    Toolchain,
    find_toolchain,
    get_make_environment,
    list_toolchains,
)

# The free bytes that each step needs.
INSTALL_BYTES, COMPILE_BYTES, SAMPLE_BYTES = 2 * 2**30, 2**27, 2**26
_PROBE_MAKEFILE = "probe: ; @$(CXX) --version && bin/stanc --version\n"
# The options under which each program fits the bundled rats.
_PROGRAM_OPTIONS: dict[str, FitOptions] = {
    "marginal_line": {},
    "marginal": {"curve": "smooth"},
    "linear": {"variant": "birats-robust"},
    "sigmoid": {"variant": "logistic"},
    "rats": {"variant": "rats", "backend": EXPLICIT},
    "birats_indep": {"variant": "birats-indep", "backend": EXPLICIT},
    "birats_mvn": {"variant": "birats-mvn", "backend": EXPLICIT},
}
_SHORT_RUN: FitOptions = {"chains": 1, "draws": 50, "warmup": 100, "adapt_delta": 0.8}
MIN_SIGMA, MAX_SIGMA = 2, 10  # grams; these models put the rats' residual SD between 3 and 7


class CheckResult(NamedTuple):
    status: Literal["ok", "note", "FAULT"]
    message: str


def check_installation() -> list[CheckResult]:
    """Return the result of each check. The programs are run only if all earlier checks pass."""
    toolchain = find_toolchain()
    uncompiled = [
        program.stem
        for program in list_programs()
        if not (toolchain and find_cached_executable(program, toolchain))
    ]
    temporary_directory = Path(tempfile.gettempdir())
    results = [_check_directory("Temporary directory", temporary_directory, "TMPDIR", SAMPLE_BYTES)]
    if uncompiled:
        required_bytes = COMPILE_BYTES if toolchain else INSTALL_BYTES
        results.append(
            _check_directory("Cache", get_cache_directory(), "RATS_CACHE", required_bytes)
        )
    for candidate in list_toolchains():
        if defect := candidate.find_defect():
            message = f"Not using {candidate.cmdstan_directory} ({candidate.origin}): {defect}."
            results.append(CheckResult("note", message))
    if toolchain is None:
        return [
            *results,
            CheckResult("FAULT", "No usable CmdStan. Run `rats setup` to install one."),
        ]
    results.append(_check_compilers(toolchain))
    # If nothing is compiled, the smallest program shows whether compiling works.
    tested = [name for name in _PROGRAM_OPTIONS if name not in uncompiled] or ["marginal_line"]
    if all(result.status != "FAULT" for result in results):
        results += map(_check_program, tested)
    if untested := [name for name in uncompiled if name not in tested]:
        message = f"Not compiled: {', '.join(untested)}. A fit or `rats setup` compiles them."
        results.append(CheckResult("note", message))
    return results


def _check_directory(
    label: str, directory: Path, variable: str, required_bytes: int
) -> CheckResult:
    """Check that `directory` is writable and has `required_bytes` free.

    `label` names it in the message, and `variable` is the environment variable that moves it.
    """
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    free_bytes, name = shutil.disk_usage(existing).free, f"{label} {directory}"
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return CheckResult("FAULT", f"{name} is not writable. Set {variable} to another.")
    if free_bytes < required_bytes:
        cause = f"{name} has {free_bytes >> 20} MB free and needs {required_bytes >> 20} MB."
        return CheckResult("FAULT", f"{cause} Free some, or set {variable} to another.")
    return CheckResult("ok", f"{name} has {free_bytes / 2**30:.1f} GB free.")


def _check_compilers(toolchain: Toolchain) -> CheckResult:
    """Check that the C++ compiler and stanc of `toolchain` start, as make would call them."""
    command = toolchain.build_make_command("--silent", "--file=makefile", "--file=-", "probe")
    process = subprocess.run(
        command,
        input=_PROBE_MAKEFILE,
        env=get_make_environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    name = f"CmdStan {toolchain.version} at {toolchain.cmdstan_directory} ({toolchain.origin})"
    if process.returncode == 0:
        return CheckResult("ok", f"{name}; its compilers start.")
    cause = (process.stderr.strip().splitlines() or ["no output"])[0]
    remedy = "Repair it, or remove it (unset CMDSTAN if that names it) and run `rats setup`."
    return CheckResult("FAULT", f"{name} cannot compile: {cause}. {remedy}")


def _check_program(name: str) -> CheckResult:
    """Check that the Stan program `name` compiles, and gives the rats a plausible residual SD."""
    try:
        directory = ensure_executable(get_program_path(name)).parent
    except RatsError as error:
        return CheckResult("FAULT", str(error))
    try:
        sigma = fit(**_PROGRAM_OPTIONS[name] | _SHORT_RUN).table.set_index("name")["median"][
            "sigma"
        ]
        if MIN_SIGMA < sigma < MAX_SIGMA:
            return CheckResult("ok", f"{name}.stan fits the rats.")
        cause = f"It gave a residual SD of {sigma:.3g}."
    except RatsError as error:
        cause = str(error).splitlines()[0]
    remedy = f"Delete {directory}, and run `rats setup`."
    return CheckResult("FAULT", f"{name}.stan cannot fit the rats. {cause} {remedy}")
