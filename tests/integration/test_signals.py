"""SIGINT, SIGTERM and SIGHUP, sent to real processes."""

import signal
import sys
from pathlib import Path

import pytest

from tests.helpers.machines import assert_no_process_remains, wait_for_descendant, wait_for_output
from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.studies import ROOT

LONG_SAMPLING = ["--chains", 8, "--draws", 500_000]
BATCH = ["batch", ROOT / "examples" / "mice.csv", "--by", "diet"]
LONG_FIT = ["fit", *LONG_SAMPLING, "--jobs", 2, "--out", "fit.nc"]
# For each stage: the arguments of rats, and text in the command line of the child that runs then.
STAGES = {
    "sample": (LONG_FIT, "method=sample"),
    "install": (LONG_FIT, "toolchain.download"),
    "compile": (LONG_FIT, "-x c++"),
    "propose": (["fit", "--curve", "smooth", "--draws", 12_000, "--out", "fit.nc"], "points-2"),
    "parallel batch": ([*BATCH, *LONG_SAMPLING, "--jobs", 2], "method=sample"),
    "serial batch": ([*BATCH, *LONG_SAMPLING, "--jobs", 1], "method=sample"),
}
STAGE_CASES = [
    ("sample", signal.SIGINT),
    mark_long("sample", signal.SIGTERM),
    *(mark_slow(stage, signal.SIGTERM) for stage in STAGES if stage != "sample"),
    *(mark_long(stage, signal.SIGINT) for stage in STAGES if stage != "sample"),
]


def restore_default_handlers():
    """Undo the ignoring of signals that a suite inherits in the background or under nohup."""
    for signal_number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


FOREGROUND_OPTIONS = {"process_group": 0, "preexec_fn": restore_default_handlers}


def assert_cleaned_up(machine):
    """Assert that no process, scratch directory, scratch file or partial installation remains."""
    assert_no_process_remains(machine)
    assert not [*machine.temp_directory.iterdir()]
    assert not [*machine.directory.rglob(".rats-*")]
    assert not [*machine.cache_directory.glob("build-*")]
    assert not (machine.cache_directory / "toolchain").exists()


@pytest.mark.parametrize(("stage", "signal_number"), STAGE_CASES)
def test_signal_kills_children_and_removes_scratch_files(
    stage, signal_number, machine, silent_server
):
    machine.env["RATS_CHANNEL"] = silent_server
    if stage == "compile":
        machine.with_cmdstan()
    elif stage != "install":
        machine.with_cached_program("marginal_line" if stage == "sample" else "marginal")
    existing_output = machine.directory / "fit.nc"
    existing_output.write_text("original")
    arguments, child_text = STAGES[stage]
    process = machine.start(*arguments, **FOREGROUND_OPTIONS)
    wait_for_descendant(process, child_text)
    process.send_signal(signal_number)
    assert "Error" not in wait_for_output(process, 128 + signal_number)
    assert_cleaned_up(machine)
    assert existing_output.read_text() == "original"


# A rats command with a given body, during which it sends itself SIGTERM by calling `terminate`.
COMMAND_TEMPLATE = """
import contextlib, os, signal, subprocess, sys, threading, time
from ratscli.cli import main
from ratscli.common.files import replace_atomically
from ratscli.toolchain.directories import create_scratch_directory

def terminate():
    signal.raise_signal(signal.SIGTERM)

@main.command()
def run():
    with create_scratch_directory() as directory:
{}
    print("continued after the signal", flush=True)

main(["run"])
"""
COMMAND_BODIES = {
    "in code that swallows exceptions": """
        with contextlib.suppress(BaseException):
            terminate()
    """,
    "while writing an output file": """
        with replace_atomically("fit.nc") as scratch_path:
            scratch_path.write_text("half")
            terminate()
    """,
    "while removing scratch files": """
        sys.addaudithook(lambda event, _: event == "shutil.rmtree" and terminate())
    """,
    "after a library has created a temporary directory": """
        import cmdstanpy
        terminate()
    """,
    "while a thread restarts children and recreates their directory": """
        started = threading.Event()
        def restart_forever():
            while True:
                try:
                    directory.mkdir(exist_ok=True)
                    child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL,
                                             stderr=subprocess.DEVNULL)
                    started.set()
                    child.wait()
                except OSError:
                    pass
                print("a child failed", file=sys.stderr, flush=True)
        threading.Thread(target=restart_forever).start()
        started.wait()
        exit_now = os._exit
        os._exit = lambda status: (time.sleep(0.2), exit_now(status))  # lets the thread run
        terminate()
    """,
    "while stdout and stderr are a full pipe": """
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        os.write(write_end, bytes(2**22))
        os.set_blocking(write_end, True)
        os.dup2(write_end, 1)
        os.dup2(write_end, 2)
        sys.stderr.write("buffered")
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGTERM]).start()
        print("blocked", flush=True)
    """,
    "followed by another during the cleanup": """
        sys.addaudithook(
            lambda event, _: event == "shutil.rmtree" and signal.raise_signal(signal.SIGHUP)
        )
        terminate()
    """,
}


@pytest.mark.parametrize("situation", COMMAND_BODIES)
def test_signal_exits_silently_and_cleans_up(situation, machine, request):
    script = machine.directory / "command.py"
    script.write_text(COMMAND_TEMPLATE.format(COMMAND_BODIES[situation]))
    process = machine.start(command=[sys.executable, script], **FOREGROUND_OPTIONS)
    request.addfinalizer(process.kill)  # a failure may be a deadlock
    assert wait_for_output(process, 128 + signal.SIGTERM) == ""
    assert_cleaned_up(machine)


def test_sighup_stays_ignored_under_nohup(machine):
    body = "        signal.raise_signal(signal.SIGHUP); terminate()"
    command = ["nohup", sys.executable, "-c", COMMAND_TEMPLATE.format(body)]
    machine.run(command=command, status=128 + signal.SIGTERM)


INTERRUPTED_SCRIPT = """
import signal, ratscli
try:
    ratscli.{}
except KeyboardInterrupt:
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    print("interrupted")
"""
RATS_CSV = str(ROOT / "ratscli" / "data" / "rats.csv")
LIBRARY_CALLS = {
    "fit": "fit(chains=8, draws=500_000, jobs=2)",
    "batch": f"batch([{RATS_CSV!r}], variant='birats-mvn', chains=8, draws=500_000, jobs=2)",
}


@pytest.mark.parametrize("function", ["fit", mark_slow("batch")])
def test_library_cleans_up_on_keyboard_interrupt_without_a_handler(function, machine):
    command = [sys.executable, "-c", INTERRUPTED_SCRIPT.format(LIBRARY_CALLS[function])]
    process = machine.with_cached_program().start(command=command, **FOREGROUND_OPTIONS)
    wait_for_descendant(process, "method=sample")
    process.send_signal(signal.SIGINT)
    assert "interrupted" in wait_for_output(process)
    assert_cleaned_up(machine)


TERMINATE_AS_MAKE_STARTS = """
import signal, subprocess
original_init = subprocess.Popen.__init__

def start_and_terminate(process, command, **options):
    original_init(process, command, **options)
    if options.get("start_new_session"):
        signal.raise_signal(signal.SIGTERM)

subprocess.Popen.__init__ = start_and_terminate
"""


def test_signal_as_make_starts_kills_it(machine):
    machine.with_fake_cmdstan("sleep 600").with_startup_code(TERMINATE_AS_MAKE_STARTS)
    machine.run("setup", status=128 + signal.SIGTERM)
    assert_cleaned_up(machine)


SIGNAL_AFTER_FIRST_WORKER_STARTS = """
import os, time
from multiprocessing.process import BaseProcess
original_start = BaseProcess.start

def start_and_signal(worker):
    original_start(worker)
    if worker.name == "LokyProcess-1":
        time.sleep(0.2)
        os.killpg(0, {})
        time.sleep(0.2)

BaseProcess.start = start_and_signal
"""


@pytest.mark.parametrize("signal_number", [mark_slow(signal.SIGINT), mark_slow(signal.SIGHUP)])
def test_process_group_signal_as_workers_start_exits_silently(signal_number, machine):
    machine.with_cached_program("marginal")
    machine.with_startup_code(SIGNAL_AFTER_FIRST_WORKER_STARTS.format(signal_number))
    process = machine.start(*BATCH, *LONG_SAMPLING, "--jobs", 2, "--quiet", **FOREGROUND_OPTIONS)
    assert wait_for_output(process, 128 + signal_number) == ""
    assert_cleaned_up(machine)
    assert not [*Path("/dev/shm").glob(f"sem.loky-{process.pid}-*")]


SIGHUP_AFTER_FIRST_CACHED_RESULT = """
import os, signal, sys
if "batch" in sys.orig_argv:
    from ratscli.common import files
    write = files.write_with_checksum
    files.write_with_checksum = lambda *arguments: (write(*arguments), os.killpg(0, signal.SIGHUP))
"""


@pytest.mark.slow
def test_batch_exits_silently_on_sighup_and_keeps_its_finished_fits(machine):
    arguments = [*BATCH, "--variant", "birats-mvn", "--jobs", 2]
    machine.with_cached_program().with_startup_code(SIGHUP_AFTER_FIRST_CACHED_RESULT)
    output = machine.run(*arguments, "--quiet", status=128 + signal.SIGHUP, **FOREGROUND_OPTIONS)
    assert output == ""
    assert_cleaned_up(machine)
    assert "Reused 1 of 3 fits" in machine.with_startup_code("").run(*arguments)
