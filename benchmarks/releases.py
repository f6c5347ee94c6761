"""Earlier versions of rats, taken from git to compare their speed."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from benchmarks.timing import ROOT


@contextmanager
def use_release(commit: str, directory: Path) -> Iterator[None]:
    """Make `time_rats` run the source of `commit`, which is extracted below `directory`."""
    archive, release_directory = directory / f"{commit}.tar", directory / commit
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, release_directory)
    # `python -m ratscli` imports the package from the working directory.
    with chdir(release_directory):
        yield
