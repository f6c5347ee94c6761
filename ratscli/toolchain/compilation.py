"""Compile each Stan program once, into a cache keyed by its source, flags and toolchain."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psutil

from ratscli.common.errors import ToolchainError
from ratscli.common.progress import print_status
from ratscli.toolchain.directories import get_cache_directory, lock_cache
from ratscli.toolchain.installation import (
    Toolchain,
    find_toolchain,
    get_make_environment,
    install_toolchain,
    report_skipped_toolchains,
)
from ratscli.toolchain.processes import describe_logged_failure, run_with_log

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel has the programs inside the package; a checkout has them beside it.
STAN_DIRECTORY = _PACKAGE_DIRECTORY / "stan"
if not STAN_DIRECTORY.is_dir():
    STAN_DIRECTORY = _PACKAGE_DIRECTORY.parent / "stan"
STANC_FLAGS = "-fsoa"
# These programs sample as fast at -O1 with inlining as at -O2, and compile in a quarter less time.
COMPILER_FLAGS = (
    "-O1 -finline-functions -fstrict-aliasing -fno-stack-protector "
    "--param=ggc-min-heapsize=2000000 -w"
)
MEMORY_BYTES_PER_COMPILER = 5 * 2**30  # limits how many compilers run in parallel


def list_programs() -> list[Path]:
    """Return the paths of all the Stan programs' source files."""
    return sorted(STAN_DIRECTORY.glob("*.stan"))


def get_program_path(name: str) -> Path:
    """Return the path of the source file of the Stan program `name`, such as "marginal"."""
    return STAN_DIRECTORY / f"{name}.stan"


def read_expanded_source(program: Path) -> str:
    """Return the source of `program`, with each #include replaced by the file that it names."""
    return re.sub(
        r"( *)#include (\S+)",
        lambda match: textwrap.indent((program.parent / match[2]).read_text("utf-8"), match[1]),
        program.read_text(encoding="utf-8"),
    )


def _get_compiler_flags() -> str:
    """Return the C++ flags. Index checks are slow, so only $RATS_RANGE_CHECKS keeps them."""
    if os.environ.get("RATS_RANGE_CHECKS"):
        return COMPILER_FLAGS
    return f"{COMPILER_FLAGS} -DSTAN_NO_RANGE_CHECKS"


def get_executable_path(program: Path, toolchain: Toolchain) -> Path:
    """Return the cache path for `program` compiled by `toolchain`, whether or not it exists."""
    source = read_expanded_source(program)
    key_parts = (source, STANC_FLAGS, _get_compiler_flags(), toolchain.cache_key_parts)
    key = hashlib.sha256(repr(key_parts).encode()).hexdigest()[:16]
    return get_cache_directory() / "programs" / f"{program.stem}-{key}" / program.stem


def _compute_checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _find_startup_error(executable: Path) -> str | None:
    """Return the reason why `executable` cannot start, or None if it can."""
    try:
        result = subprocess.run([executable, "info"], capture_output=True, text=True, check=False)
    except OSError as error:
        return error.strerror
    if result.returncode == 0:
        return None
    return result.stderr.strip() or "it crashes"


@cache
def _verify_executable(executable: Path, change_time_ns: int) -> None:
    """Raise OSError unless `executable` matches its stored checksum and can start.

    `change_time_ns` is only part of the memoization key, so that the check runs once for each
    change of the file, and not once for each fit of a batch.
    """
    expected_checksum = executable.with_suffix(".sha256").read_bytes()
    if _compute_checksum(executable) != expected_checksum or _find_startup_error(executable):
        raise OSError(f"{executable} is damaged")


def find_cached_executable(program: Path, toolchain: Toolchain) -> Path | None:
    """Return the cached executable of `program`, or None if it is missing, damaged or unusable."""
    executable = get_executable_path(program, toolchain)
    try:
        _verify_executable(executable, executable.stat().st_ctime_ns)
    except OSError:
        return None
    return executable


def ensure_executable(program: Path) -> Path:
    """Return the executable of the Stan source file `program`, compiling it if needed."""
    return ensure_executables([program])[0]


def ensure_executables(programs: Iterable[Path], jobs: int = 1) -> list[Path]:
    """Return the executable of each distinct Stan source file in `programs`.

    Install a toolchain if none is usable, and compile the programs that are not cached, at most
    `jobs` at a time. Raise ToolchainError if either step fails.
    """
    distinct_programs = list(dict.fromkeys(programs))
    toolchain = find_toolchain()
    uncached = _list_uncached(distinct_programs, toolchain) if toolchain else distinct_programs
    if uncached or not toolchain:
        report_skipped_toolchains()
        toolchain = toolchain or install_toolchain()
        with lock_cache("compile") as log_path:
            # Another process may have compiled them while this one waited for the lock.
            if uncached := _list_uncached(uncached, toolchain):
                _compile_programs(uncached, toolchain, jobs, log_path)
    return [get_executable_path(program, toolchain) for program in distinct_programs]


def _list_uncached(programs: list[Path], toolchain: Toolchain) -> list[Path]:
    return [program for program in programs if not find_cached_executable(program, toolchain)]


def _compile_programs(
    programs: list[Path], toolchain: Toolchain, jobs: int, log_path: Path
) -> None:
    """Compile `programs` into the cache, at most `jobs` at a time. The caller holds its lock."""
    # The longest source takes longest to compile, so it starts first.
    programs = sorted(programs, key=lambda program: -len(read_expanded_source(program)))
    names = ", ".join(program.name for program in programs)
    print_status(f"Compiling {names}: one to three minutes each, once.")
    jobs = max(1, min(jobs, psutil.virtual_memory().available // MEMORY_BYTES_PER_COMPILER))
    for stale_directory in get_cache_directory().glob("build-*"):  # left after SIGKILL
        shutil.rmtree(stale_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix="build-", dir=get_cache_directory(), ignore_cleanup_errors=True
    ) as build_directory:
        targets = {program: Path(build_directory, program.stem) for program in programs}
        for program, target in targets.items():
            target.with_suffix(".stan").write_text(read_expanded_source(program), encoding="utf-8")
        command = toolchain.build_make_command(
            f"--jobs={jobs}",
            f"STANCFLAGS={STANC_FLAGS}",
            f"CXXFLAGS_PROGRAM={_get_compiler_flags()}",
            "PRECOMPILED_HEADERS=false",
            *map(str, targets.values()),
        )
        environment = get_make_environment() | {"TMPDIR": build_directory}
        if not run_with_log(command, log_path, "Compiling", environment):
            remedy = f"Run `rats doctor` to check the CmdStan at {toolchain.cmdstan_directory}."
            explanation = describe_logged_failure(log_path, remedy)
            raise ToolchainError(f"Could not compile {names}. {explanation}")
        for program, target in targets.items():
            if startup_error := _find_startup_error(target):
                raise ToolchainError(
                    f"{program.name} compiled but does not start: {startup_error}. "
                    f"If {get_cache_directory()} is mounted noexec, set RATS_CACHE to another "
                    f"directory. Log: {log_path}"
                )
            _store_executable(target, get_executable_path(program, toolchain))


def _store_executable(source: Path, destination: Path) -> None:
    """Move the executable `source` to `destination`, and write its checksum beside it."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.with_suffix(".sha256").write_bytes(_compute_checksum(source))
    source.replace(destination)
