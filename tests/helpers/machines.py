"""Run rats as a real process, in an isolated environment."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from ratscli.toolchain.compilation import ensure_executable, get_program_path
from ratscli.toolchain.installation import find_toolchain

RATS_COMMAND = [sys.executable, "-m", "ratscli"]
# A command prefix under which root, like any other user, is bound by file permissions.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
TIMEOUT_SECONDS = 900  # for any wait, which may include a real download and compile
POLL_SECONDS = 0.01


class Machine:
    """An environment with its own home, cache and temporary directory, and no CmdStan.

    Each `with_` method changes the environment and returns it, so that calls can be chained.
    """

    def __init__(self, directory):
        self.directory = directory
        self.cache_directory = directory / "cache"
        self.temp_directory = directory / "tmp"
        self.temp_directory.mkdir()
        excluded = ("CMDSTAN", "CONDA_PREFIX", "PYTHONUNBUFFERED", "XDG_CACHE_HOME")
        self.env = {name: value for name, value in os.environ.items() if name not in excluded}
        self.env["HOME"] = str(directory)
        self.env["RATS_CACHE"] = str(self.cache_directory)
        self.env["TMPDIR"] = str(self.temp_directory)

    def with_cmdstan(self):
        """Use the test suite's real CmdStan."""
        ensure_executable(get_program_path("marginal_line"))
        self.env["CMDSTAN"] = str(find_toolchain().cmdstan_directory)
        return self

    def with_fake_cmdstan(self, recipe):
        """Use a fake CmdStan, whose makefile builds every program by the shell command `recipe`."""
        self.env["CMDSTAN"] = str(create_fake_cmdstan(self.directory / "cmdstan", recipe))
        self.env["CXX"] = "true"
        return self

    def with_cached_program(self, name="marginal_line"):
        """Use the real CmdStan, and copy the compiled program `name` to `self.executable`."""
        source = ensure_executable(get_program_path(name)).parent
        destination = self.cache_directory / "programs" / source.name
        shutil.copytree(source, destination)
        self.executable = destination / name
        return self.with_cmdstan()

    def with_startup_code(self, code):
        """Make each Python process run `code` as it starts, in place of any earlier such code."""
        site_directory = self.directory / "site"
        site_directory.mkdir(exist_ok=True)
        (site_directory / "sitecustomize.py").write_text(code)
        search_path = [str(site_directory), os.environ.get("PYTHONPATH")]
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
        return self

    def without_retry_delay(self):
        """Make the downloader retry immediately."""
        return self.with_startup_code(
            "import asyncio; sleep = asyncio.sleep; asyncio.sleep = lambda seconds: sleep(0)"
        )

    def start(self, *arguments, command=RATS_COMMAND, **popen_options):
        """Start `command` with `arguments`, and return the process, with its output piped."""
        return subprocess.Popen(
            [*command, *map(str, arguments)],
            env=self.env,
            text=True,
            stderr=subprocess.PIPE,
            **{"cwd": self.directory, "stdout": subprocess.PIPE, **popen_options},
        )

    def run(self, *arguments, status=0, **options):
        """Run a command as `start` does, assert that it exits with `status`, return its output."""
        return wait_for_output(self.start(*arguments, **options), status)


def create_fake_cmdstan(directory, recipe):
    """Create and return `directory`, a CmdStan whose makefile builds any target by `recipe`."""
    (directory / "bin").mkdir(parents=True)
    (directory / "bin" / "stanc").symlink_to(shutil.which("false"))
    (directory / "makefile").write_text(f"CMDSTAN_VERSION := 2.39.0\n%:\n\t{recipe}\nmakefile: ;\n")
    return directory


def wait_for_output(process, expected_status=0):
    """Return the stdout and stderr of `process`, joined, once it exits.

    Assert that it exits with `expected_status`, and prints no traceback or Python warning.
    """
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == expected_status, (stdout, stderr)
    assert "Traceback" not in stderr, stderr
    assert "Warning:" not in stderr, stderr
    return (stdout or "") + stderr


def wait_until(condition, process):
    """Return the first true result of `condition()`. Fail if `process` exits before that."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(POLL_SECONDS)
    return result


def wait_for_descendant(process, text):
    """Return a descendant of `process` whose command line contains `text`, once there is one."""

    def find_descendant():
        for descendant in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if text in " ".join(descendant.cmdline()):
                    return descendant
        return None

    return wait_until(find_descendant, process)


def assert_no_process_remains(machine, timeout=20):
    """Assert that every process started in `machine`, orphans included, exits within `timeout`.

    They are recognized by the machine's directory in their working directory or command line.
    """
    deadline = time.monotonic() + timeout
    while remaining := [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if f"{machine.directory}/" in f"{process.info['cwd']}/ {process.info['cmdline']}"
    ]:
        assert time.monotonic() < deadline, [process.info["cmdline"] for process in remaining]
        time.sleep(POLL_SECONDS)
