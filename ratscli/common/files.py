"""Validate output paths and write files atomically, so that no existing file is lost."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ratscli.common.checksum import add_checksum, strip_checksum
from ratscli.common.errors import InputError, RatsError
from ratscli.common.signals import remove_on_signal

StrPath = str | os.PathLike[str]
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def _is_same_file(target: Path, source: object) -> bool:
    """Return whether `source` is a path to the existing file `target`."""
    try:
        return isinstance(source, str | os.PathLike) and target.samefile(source)
    except OSError:  # a file is missing, or `source` is not a valid file name
        return False


def check_destination(path: StrPath, *inputs: object, suffixes: Sequence[str] = ()) -> None:
    """Raise InputError unless the output file `path` may be written. Call before any long work.

    `path` must differ from each of the command's `inputs`; those that are not paths are ignored.
    If `suffixes` is not empty, `path` must end in one of them.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file name is needed, not the {type(path).__name__} {path!r:.40}.")
    target = Path(path).resolve()
    if any(_is_same_file(target, source) for source in inputs):
        raise InputError(f"{path} is an input of this command. Write to another file.")
    # Requiring the suffix also keeps a mistyped command from overwriting a spreadsheet.
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise InputError(f"The name {path} must end in {' or '.join(suffixes)}.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {target.parent}.")
    is_read_only_file = target.exists() and not os.access(target, os.W_OK)
    if is_read_only_file or not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another path.")


def check_overwrite_allowed(path: Path) -> None:
    """Raise InputError if the file `path` exists and lacks a valid rats checksum.

    Call this for a default output name. Only a name that the user typed may replace a file that
    rats did not write, or that was edited since.
    """
    if path.is_file() and strip_checksum(path.read_bytes(), path.suffix) is None:
        raise InputError(
            f"{path} exists, and is not as rats wrote it. Remove it, or name another with --out."
        )


def write_with_checksum(path: StrPath, content: bytes) -> None:
    """Write `content` to `path` atomically, with an embedded checksum."""
    with replace_atomically(path) as scratch_path:
        scratch_path.write_bytes(add_checksum(content, Path(path).suffix))


@contextmanager
def replace_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path in the directory of `path`, and rename it to `path` on success.

    After an error or a signal, the scratch file is removed and `path` is unchanged. An OSError
    is raised again as RatsError.
    """
    check_destination(path)
    target = Path(path).resolve()
    scratch_path = target.with_name(f".rats-{secrets.token_hex(4)}{target.suffix}")
    with remove_on_signal(scratch_path):
        try:
            yield scratch_path
            if target.exists():
                scratch_path.chmod(target.stat().st_mode)
            scratch_path.replace(target)
        except OSError as error:
            raise RatsError(
                f"Cannot write {path}: {error.strerror or error}. Free some space, or choose "
                "another directory."
            ) from error
        finally:
            scratch_path.unlink(missing_ok=True)
