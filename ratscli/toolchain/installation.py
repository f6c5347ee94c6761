"""Find a usable CmdStan, or install one into the cache."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ratscli.common.errors import ToolchainError
from ratscli.common.progress import print_status
from ratscli.common.signals import remove_on_signal
from ratscli.toolchain.directories import get_cache_directory, is_safe_unquoted, lock_cache
from ratscli.toolchain.processes import describe_logged_failure, run_with_log

MIN_CMDSTAN_VERSION = (2, 37)
CMDSTAN_PACKAGE_SPEC = "cmdstan >=2.37,<2.40"

# Environment variables that locate tools and libraries, as opposed to setting compiler options.
_LOCATION_VARIABLES = (
    "PATH", "HOME", "CC", "CXX", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH",
    "SDKROOT", "DEVELOPER_DIR", "CONDA_BUILD_SYSROOT",
)  # fmt: skip


def get_make_environment() -> dict[str, str]:
    """Return the environment for make: only the variables that locate tools and libraries.

    make treats every variable as a setting. A program can abort if a setting, such as
    CXXFLAGS=-march=native, differs from that of CmdStan's prebuilt objects.
    """
    return {name: os.environ[name] for name in _LOCATION_VARIABLES if name in os.environ}


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan installation, which may not be usable."""

    cmdstan_directory: Path  # CmdStan's root directory
    origin: str  # how it was found, for messages

    @property
    def conda_prefix(self) -> Path | None:
        """The conda environment that contains this CmdStan, if any."""
        prefix = self.cmdstan_directory.parent.parent
        return prefix if (prefix / "conda-meta").is_dir() else None

    @property
    def version(self) -> str | None:
        """The version that CmdStan's makefile states, or None if there is no such makefile."""
        try:
            makefile = (self.cmdstan_directory / "makefile").read_text(errors="replace")
        except OSError:
            return None
        match = re.search(r"^CMDSTAN_VERSION := (\d+\.\d+\S*)", makefile, re.MULTILINE)
        return match[1] if match else None

    @property
    def cache_key_parts(self) -> tuple[object, ...]:
        """The properties that a compiled program depends on: path, version, make/local, $CXX."""
        settings_path = self.cmdstan_directory / "make" / "local"
        settings = settings_path.is_file() and settings_path.read_bytes()
        compiler = None if self.conda_prefix else os.environ.get("CXX")
        return self.cmdstan_directory, self.version, settings, compiler

    def find_defect(self) -> str | None:
        """Return the reason why this installation cannot compile, or None if it can."""
        if self.version is None:
            return "there is no CmdStan there"
        if tuple(map(int, self.version.split(".")[:2])) < MIN_CMDSTAN_VERSION:
            major, minor = MIN_CMDSTAN_VERSION
            return f"version {self.version} is older than {major}.{minor}"
        if not is_safe_unquoted(self.cmdstan_directory):
            return "make cannot use a path with spaces, commas or accents"
        if not os.access(self.cmdstan_directory / "bin" / "stanc", os.X_OK):
            return "it is not built: bin/stanc is missing"
        is_built = (self.cmdstan_directory / "src" / "cmdstan" / "main.o").exists()
        if not is_built and not os.access(self.cmdstan_directory, os.W_OK):
            return "it is read-only and not fully built"
        return None if self._has_build_tools() else "make or the C++ compiler is missing"

    def _has_build_tools(self) -> bool:
        """Return whether make and a C++ compiler are in the conda environment, or else on PATH."""
        if prefix := self.conda_prefix:
            return (prefix / "bin" / "make").exists() and any(prefix.glob("bin/*++"))
        compilers = (os.environ.get("CXX", "c++"), "g++", "clang++")
        return bool(shutil.which("make")) and any(map(shutil.which, compilers))

    def build_make_command(self, *arguments: str) -> list[str]:
        """Return a command that runs make with `arguments` in CmdStan's directory.

        For a conda installation, the command first activates the environment's compilers.
        """
        activation = ""
        if self.conda_prefix:
            from rattler.shell import ActivationVariables, Shell, activate

            activation = activate(self.conda_prefix, ActivationVariables(), Shell.bash).script
        script = f'{activation}\nexec make "$@"'
        return ["bash", "-c", script, "make", "-C", str(self.cmdstan_directory), *arguments]


def _get_managed_prefix() -> Path:
    """Return the directory of the conda environment that rats installs for itself."""
    return get_cache_directory() / "toolchain"


def _get_completion_marker() -> Path:
    """Return the path of the file that exists once rats has finished installing its toolchain."""
    return _get_managed_prefix() / "complete"


def _get_managed_toolchain() -> Toolchain:
    return Toolchain(_get_managed_prefix() / "bin" / "cmdstan", "installed by rats")


def list_toolchains() -> list[Toolchain]:
    """Return the CmdStan installations on this machine, usable or not, in order of preference."""
    toolchains = []
    if configured_path := os.environ.get("CMDSTAN"):
        toolchains.append(Toolchain(Path(configured_path).expanduser().resolve(), "$CMDSTAN"))
    if _get_completion_marker().exists():
        toolchains.append(_get_managed_toolchain())
    prefixes = dict.fromkeys(filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX"))))
    paths = [Path(prefix, "bin", "cmdstan") for prefix in prefixes]
    paths += sorted(Path.home().glob(".cmdstan/cmdstan-*"), reverse=True)
    return toolchains + [Toolchain(path.resolve(), "found") for path in paths if path.is_dir()]


def find_toolchain() -> Toolchain | None:
    """Return the most preferred usable CmdStan installation, or None if there is none."""
    return next((toolchain for toolchain in list_toolchains() if not toolchain.find_defect()), None)


def report_skipped_toolchains() -> None:
    """Print why each installation that is preferred to the first usable one cannot be used."""
    for toolchain in list_toolchains():
        reason = toolchain.find_defect()
        if not reason:
            return
        print_status(f"Not using {toolchain.cmdstan_directory} ({toolchain.origin}): {reason}.")


def install_toolchain() -> Toolchain:
    """Install CmdStan and a C++ compiler from conda-forge into the cache, and return them.

    Raise ToolchainError if that fails. The partial installation is then removed, but the packages
    that were downloaded are kept for the next run.
    """
    if sys.platform == "win32":
        raise ToolchainError("rats needs Linux or macOS. On Windows, run it under WSL.")
    prefix, download_directory = _get_managed_prefix(), get_cache_directory() / "downloads"
    toolchain, marker = _get_managed_toolchain(), _get_completion_marker()
    with lock_cache("install") as log_path:
        if marker.exists() and not toolchain.find_defect():  # installed while this process waited
            return toolchain
        print_status(
            "Fetching CmdStan and its C++ compiler from conda-forge, once: about 210 MB,\n"
            f"or 1 GB unpacked, into {prefix}"
        )
        _remove_directory(prefix)
        try:
            with remove_on_signal(prefix):
                _run_downloader(prefix, download_directory, log_path)
                marker.touch()
        finally:
            _remove_directory(download_directory if marker.exists() else prefix)
    return toolchain


def _run_downloader(prefix: Path, download_directory: Path, log_path: Path) -> None:
    """Install CmdStan into `prefix` in a child process. Raise ToolchainError if that fails."""
    command = [sys.executable, "-P", "-m", "ratscli.toolchain.download"]
    command += [str(prefix), str(download_directory), CMDSTAN_PACKAGE_SPEC]
    if not run_with_log(command, log_path, "Fetching", os.environ):
        remedy = (
            "Check the network and any proxy, and run again. Offline, set CMDSTAN to an "
            "installation or RATS_CHANNEL to a mirror of conda-forge."
        )
        explanation = describe_logged_failure(log_path, remedy)
        raise ToolchainError(f"Could not install CmdStan. {explanation}")


def _remove_directory(directory: Path) -> None:
    """Remove `directory` with rm, which is several times faster than rmtree on 30,000 files."""
    with remove_on_signal(directory):  # the signal handler kills rm, and finishes the removal
        subprocess.run(["rm", "-rf", directory], check=False)
