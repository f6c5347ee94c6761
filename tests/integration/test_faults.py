"""Failures of the toolchain, the system and input files, mostly in real processes."""

import hashlib
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from ratscli.cli import health_checks, main
from ratscli.toolchain.compilation import (
    ensure_executable,
    find_cached_executable,
    get_executable_path,
    get_program_path,
)
from ratscli.toolchain.installation import Toolchain, find_toolchain
from tests.helpers.machines import (
    RATS_COMMAND,
    UNPRIVILEGED_PREFIX,
    create_fake_cmdstan,
    wait_for_descendant,
    wait_for_output,
    wait_until,
)
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import ROOT

UNPRIVILEGED_RATS_COMMAND = [*UNPRIVILEGED_PREFIX, *RATS_COMMAND]
UNREACHABLE_CHANNEL = "http://127.0.0.1:1/conda-forge"
SAVED_FIT_DIRECTORY = ROOT / "tests" / "saved"
SAVED_FIT = SAVED_FIT_DIRECTORY / "format-1.nc"


@pytest.fixture
def wheel_options(machine):
    """Options for `machine.start` that run rats from a read-only installation of its wheel.

    The user has compiler flags set, and directories with spaces, commas and accents in their names.
    """
    build_command = [sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", machine.directory]
    subprocess.run([*build_command, ROOT], check=True, capture_output=True)
    site_directory = machine.directory / "site"
    shutil.unpack_archive(next(machine.directory.glob("*.whl")), site_directory, "zip")
    subprocess.run(["chmod", "-R", "a-w", site_directory], check=True)
    home_directory, working_directory, temp_directory = (
        machine.directory / f"{name} é, b" for name in ("home", "work", "tmp")
    )
    for directory in (home_directory, working_directory, temp_directory, machine.cache_directory):
        directory.mkdir()
    del machine.env["RATS_CACHE"], machine.env["RATS_RANGE_CHECKS"]
    machine.env |= {
        "CXXFLAGS": "-march=native",
        "STAN_THREADS": "true",
        "HOME": str(home_directory),
        "TMPDIR": str(temp_directory),
        "PYTHONPATH": str(site_directory),
    }
    code = (
        "import pathlib, ratscli.cli; from ratscli.toolchain import directories;"
        f"assert {str(site_directory)!r} in directories.__file__;"
        f"directories.FALLBACK_PARENT_DIRECTORY = pathlib.Path({str(machine.cache_directory)!r});"
        "ratscli.cli.main()"
    )
    return {"command": [*UNPRIVILEGED_PREFIX, sys.executable, "-c", code], "cwd": working_directory}


def run_concurrent_fits(machine, options):
    """Run four fits at once, assert that they compile once and clean up, and return the output."""
    working_directory, temp_directory = options["cwd"], Path(machine.env["TMPDIR"])
    initial_temp_paths = {*temp_directory.iterdir()}
    processes = [
        machine.start("fit", "--out", working_directory / f"fit é, {index}.nc", **options)
        for index in range(4)
    ]
    output = "".join(map(wait_for_output, processes))
    assert output.count("The chains converged") == 4
    assert output.count("Compiling marginal_line.stan") == 1
    assert len([*working_directory.iterdir()]) == 4
    assert {*temp_directory.iterdir()} == initial_temp_paths
    return output


def parse_log_path(output):
    """Return the path of the log that the error message in `output` names."""
    return Path(output.split("Log: ")[1].strip())


def make_limit_setter(resource_kind, limit):
    """Return a `preexec_fn` that sets the resource limit `resource_kind` to `limit`."""
    return lambda: resource.setrlimit(resource_kind, (limit, limit))


@pytest.mark.slow
def test_concurrent_first_runs_of_the_wheel_compile_once(machine, wheel_options):
    """This compiles for real, and without range checks, as users do."""
    run_concurrent_fits(machine.with_cmdstan(), wheel_options)


@pytest.mark.long
def test_wheel_recovers_from_a_killed_install_and_then_works_offline(machine, wheel_options):
    process = machine.start("fit", **wheel_options)
    wait_until(lambda: any(machine.cache_directory.glob("*/toolchain/*")), process)
    process.kill()
    process.communicate()
    assert run_concurrent_fits(machine, wheel_options).count("Fetching CmdStan") == 1

    machine.env["RATS_CHANNEL"] = UNREACHABLE_CHANNEL
    assert "Fetching" not in machine.run("fit", **wheel_options)


@pytest.mark.slow
def test_truncated_executable_is_rebuilt_even_after_a_killed_compile(machine):
    """The fake compiler copies the real executable, but hangs while `stall_marker` exists."""
    stall_marker = machine.directory / "stall"
    real_executable = ensure_executable(get_program_path("marginal_line"))
    recipe = f"@if [ -e {stall_marker} ]; then sleep 600; fi; cp {real_executable} $@"
    machine.with_fake_cmdstan(recipe).run("fit")
    (executable,) = machine.cache_directory.glob("programs/*/marginal_line")
    executable.write_bytes(executable.read_bytes()[:-100])

    stall_marker.touch()
    process = machine.start("fit")
    compiler = wait_for_descendant(process, "sleep 600")
    process.kill()
    process.communicate()
    os.killpg(os.getpgid(compiler.pid), signal.SIGKILL)
    stall_marker.unlink()

    output = machine.run("fit")
    assert "Compiling" in output
    assert "The chains converged" in output
    assert not [*machine.cache_directory.glob("build-*")]


def test_executable_with_a_corrupt_checksum_is_rebuilt(machine):
    real_executable = ensure_executable(get_program_path("marginal_line"))
    machine.with_fake_cmdstan(f"@cp {real_executable} $@").run("setup")
    (checksum_path,) = machine.cache_directory.glob("programs/*/linear.sha256")
    checksum_path.write_bytes(b"\xb0" + checksum_path.read_bytes()[1:])
    assert "Compiling linear.stan:" in machine.run("setup")


def test_executable_that_cannot_start_is_a_cache_miss(machine, monkeypatch):
    machine.with_cached_program()
    program, toolchain = get_program_path("marginal_line"), find_toolchain()
    monkeypatch.setenv("RATS_CACHE", str(machine.cache_directory))
    assert find_cached_executable(program, toolchain) == machine.executable
    machine.executable.chmod(0o644)
    assert find_cached_executable(program, toolchain) is None


@pytest.mark.slow
def test_network_failure_reports_the_cause_the_remedy_and_the_log(machine):
    machine.env["RATS_CHANNEL"] = UNREACHABLE_CHANNEL
    output = machine.without_retry_delay().run("fit", status=1)
    assert output.index("210 MB") < output.index("Could not install")
    assert "Check the network" in output
    assert "127.0.0.1:1" in parse_log_path(output).read_text()
    assert "rats setup" in machine.run("doctor", status=1)
    assert "30 subjects" in machine.run("check")


@pytest.mark.slow
def test_compile_failure_reports_the_cause_and_the_log(machine):
    recipe = "@echo 'g++: fatal error: Killed signal terminated program cc1plus'; false"
    output = machine.with_fake_cmdstan(recipe).run("fit", status=1)
    assert "Memory ran out" in output
    assert parse_log_path(output).is_file()
    assert "cannot compile" in machine.run("doctor", status=1)


def test_compiler_settings_in_the_environment_do_not_reach_make(machine):
    machine.with_fake_cmdstan("@echo 'error: [$(CXXFLAGS)$(LDFLAGS)$(STAN_THREADS)$(O)]'; false")
    machine.env |= {"CXXFLAGS": "-march=native", "LDFLAGS": "-s", "STAN_THREADS": "1", "O": "0"}
    assert "error: []" in machine.run("fit", status=1)


def test_doctor_uses_only_options_of_make_3_81(tmp_path, monkeypatch):
    """macOS ships make 3.81. The wrapper here rejects the options that were added later."""
    make_wrapper = tmp_path / "make"
    make_wrapper.write_text(
        '#!/bin/sh\ncase " $*" in *" --eval"* | *" -E"* | *" --output-sync"*) exit 2;; esac\n'
        f'exec {shutil.which("make")} "$@"\n'
    )
    make_wrapper.chmod(0o755)
    cmdstan_directory = create_fake_cmdstan(tmp_path / "cmdstan", "false")
    stanc = cmdstan_directory / "bin" / "stanc"
    stanc.unlink()
    stanc.symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("CXX", "true")
    assert health_checks._check_compilers(Toolchain(cmdstan_directory, "test")).status == "ok"


def test_suite_compiles_programs_with_range_checks():
    """Without range checks, as users compile it, the executable lacks this message."""
    executable = ensure_executable(get_program_path("linear"))
    assert b"accessing element out of range" in executable.read_bytes()


def test_cache_key_depends_on_make_local_and_the_compiler(tmp_path, monkeypatch):
    cmdstan_directory = create_fake_cmdstan(tmp_path / "cmdstan", "false")
    program, toolchain = get_program_path("marginal_line"), Toolchain(cmdstan_directory, "test")
    paths = {get_executable_path(program, toolchain)}
    (cmdstan_directory / "make").mkdir()
    (cmdstan_directory / "make" / "local").write_text("STAN_THREADS = true")
    paths.add(get_executable_path(program, toolchain))
    monkeypatch.setenv("CXX", "g++ -march=native")
    paths.add(get_executable_path(program, toolchain))
    assert len(paths) == 3


@pytest.mark.slow
def test_aborting_executable_is_quoted_by_fit_and_detected_by_doctor(machine):
    executable = machine.with_cached_program().executable
    assert "marginal_line.stan fits the rats" in machine.run("doctor")
    real_executable = executable.rename(machine.directory / "real")
    executable.write_text(
        f'#!/bin/sh\n[ "$1" = info ] && exec {real_executable} info\n'
        "echo 'free(): invalid pointer' >&2; kill -ABRT $$\n"
    )
    executable.chmod(0o755)
    checksum = hashlib.sha256(executable.read_bytes()).hexdigest()
    executable.with_suffix(".sha256").write_text(checksum)
    fit_output = machine.run("fit", status=1)
    assert "free(): invalid pointer" in fit_output
    assert "memory" not in fit_output
    doctor_output = " ".join(machine.run("doctor", status=1).split())
    assert "FAULT marginal_line.stan cannot fit the rats. Stan crashed" in doctor_output


@pytest.mark.slow
def test_read_only_cmdstan_is_skipped_with_the_reason(machine, silent_server):
    cmdstan_directory = create_fake_cmdstan(machine.directory / "cmdstan", "false")
    cmdstan_directory.chmod(0o555)
    machine.env |= {"CMDSTAN": str(cmdstan_directory), "RATS_CHANNEL": silent_server}
    process = machine.start("fit", command=UNPRIVILEGED_RATS_COMMAND)
    wait_for_descendant(process, "toolchain.download")
    process.terminate()
    output = wait_for_output(process, 128 + signal.SIGTERM)
    assert output.index("read-only") < output.index("Fetching")


@pytest.mark.slow
def test_read_only_cache_serves_a_hit_and_reports_a_miss(machine):
    machine.with_cached_program()
    subprocess.run(["chmod", "-R", "a-w", machine.cache_directory], check=True)
    command = UNPRIVILEGED_RATS_COMMAND
    assert "The chains converged" in machine.run("fit", command=command)
    output = machine.run("fit", "--variant", "birats-ar1", command=command, status=1)
    assert "Permission denied" in output
    assert "RATS_CACHE" in output
    subprocess.run(["chmod", "-R", "u+w", machine.cache_directory], check=True)


@pytest.mark.slow
def test_full_disk_is_reported_and_the_existing_output_is_unchanged(machine):
    existing_output = machine.with_cached_program().directory / "fit.nc"
    existing_output.write_text("original")
    too_small_for_chains = make_limit_setter(resource.RLIMIT_FSIZE, 50_000)
    assert "TMPDIR" in machine.run("fit", status=1, preexec_fn=too_small_for_chains)
    too_small_for_fit = make_limit_setter(resource.RLIMIT_FSIZE, 800_000)
    output = machine.run("fit", "--out", existing_output, status=1, preexec_fn=too_small_for_fit)
    assert "Free some space" in output
    assert "alpha0" in output
    assert existing_output.read_text() == "original"
    assert not [*machine.directory.glob(".rats-*"), *machine.temp_directory.iterdir()]


def test_killed_chain_is_reported(machine):
    process = machine.with_cached_program().start(
        "fit", "--chains", 1, "--warmup", 300, "--draws", 1_000_000
    )
    wait_for_descendant(process, "method=sample").kill()
    assert "killed by signal 9" in wait_for_output(process, expected_status=1)


@pytest.mark.slow
def test_closed_stdout_pipe_prints_no_error(machine):
    process = machine.with_cached_program().start("fit", "--quiet")
    process.stdout.close()
    assert process.stderr.read() == ""
    process.wait()


# The thread that feeds loky's queue still holds the queue's semaphores when the script exits.
POOL_WITH_LINGERING_THREAD = """
import time
from loky.backend.queues import Queue
import ratscli

feed = Queue._feed
Queue._feed = staticmethod(lambda *arguments: (feed(*arguments), time.sleep(600)))
ratscli.power(ratscli.load({!r}), effect=0.5, subjects=[5], studies=2, jobs=2)
"""


@pytest.mark.slow
def test_exit_after_a_process_pool_prints_no_semaphore_warning(machine):
    command = [sys.executable, "-c", POOL_WITH_LINGERING_THREAD.format(str(SAVED_FIT))]
    output = machine.with_cached_program().with_cached_program("marginal").run(command=command)
    assert "resource_tracker" not in output


@pytest.mark.parametrize("command", ["show", mark_slow("compare")])
def test_truncated_fit_exits_with_status_2(command, machine):
    """HDF5 has an exit hook that can crash after a failed open, so this needs a real process."""
    truncated_path = machine.directory / "truncated.nc"
    truncated_path.write_bytes(SAVED_FIT.read_bytes()[:20_000])
    paths = [SAVED_FIT, truncated_path] if command == "compare" else [truncated_path]
    assert "damaged" in machine.run(command, *paths, status=2)


# The errors are never freed, as in a notebook that keeps the last traceback.
LOAD_AND_KEEP_ERRORS = """
import gc, sys, ratscli
errors = []
for path in sys.argv[1:]:
    try:
        ratscli.load(path)
    except ratscli.InputError as error:
        errors.append(error)
        print(error)
errors.append(errors)
gc.freeze()
"""


def test_script_exits_normally_after_catching_errors_for_truncated_fits(machine):
    paths = []
    for format_version in (1, 2, 3):
        content = (SAVED_FIT_DIRECTORY / f"format-{format_version}.nc").read_bytes()
        for length in (8, 100, 5000, len(content) // 2, len(content) - 300, len(content) - 1):
            paths.append(machine.directory / f"format-{format_version}-{length}.nc")
            paths[-1].write_bytes(content[:length])
    output = machine.run(*paths, command=[sys.executable, "-c", LOAD_AND_KEEP_ERRORS])
    assert output.count("damaged") == len(paths)


def build_long_csv(row_count, get_group):
    """Return a CSV with three rows for each subject, whose group is `get_group(subject index)`."""
    rows = (f"{i // 3},{i % 3},{i % 7},{get_group(i // 3)}\n" for i in range(row_count))
    return "id,t,y,g\n" + "".join(rows)


class LimitCase(NamedTuple):
    arguments: str
    expected_text: str
    csv_text: str | None = ""  # the content of big.csv; None makes it a sparse file of 2 GiB


LIMIT_CASES = {
    "file size": LimitCase("fit big.csv", "bytes", None),
    "columns": LimitCase(
        "fit big.csv", "columns", ",".join(map(str, range(50_002))) + "\n" + "1," * 50_001 + "1\n"
    ),
    "groups": LimitCase("fit big.csv --group g", "100", build_long_csv(303, str)),
    "nesting": LimitCase("fit big.csv", "20", "list(y = " + "c(" * 100_000),
    "sampled subjects": LimitCase(
        "fit big.csv --variant birats-robust", "5,000", build_long_csv(15_003, lambda _: "a")
    ),
    "draws": LimitCase("fit --draws 1000000 --chains 64", "memory"),
    "knots": LimitCase("fit --curve spline --knots 1000000000", "12"),
    "simulated rows": LimitCase(f"simulate --subjects 1000000000 {SAVED_FIT}", "rows"),
    "power fits": LimitCase(
        f"power {SAVED_FIT} --effect 1 --subjects 5 --studies 1000000000", "100,000"
    ),
    "times": LimitCase(f"predict {SAVED_FIT} --at {','.join(map(str, range(1001)))}", "1,000"),
}


def write_limit_input(case, directory):
    """Write the file big.csv of the LimitCase `case` in `directory`."""
    with (directory / "big.csv").open("w") as file:
        if case.csv_text is None:
            file.truncate(2**31)
        else:
            file.write(case.csv_text)


@pytest.mark.parametrize("limit_name", LIMIT_CASES)
def test_input_over_a_limit_is_rejected(limit_name, tmp_path, monkeypatch):
    case = LIMIT_CASES[limit_name]
    write_limit_input(case, tmp_path)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, case.arguments.split())
    assert result.exit_code == 2
    assert case.expected_text in result.stderr


@pytest.mark.parametrize(
    "limit_name",
    [mark_slow(name) if name == "file size" else mark_long(name) for name in LIMIT_CASES],
)
def test_input_over_a_limit_is_rejected_within_a_memory_limit(limit_name, machine):
    case = LIMIT_CASES[limit_name]
    write_limit_input(case, machine.directory)
    limit_memory = make_limit_setter(resource.RLIMIT_DATA, 1_500_000_000)
    output = machine.run(*case.arguments.split(), status=2, preexec_fn=limit_memory)
    assert case.expected_text in output
