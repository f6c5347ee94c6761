"""Progress bars and status messages on stderr."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

TERMINAL_DELAY_SECONDS = 1  # before a bar first appears on a terminal
TERMINAL_INTERVAL_SECONDS = 0.1  # between redraws of that bar
LOG_INTERVAL_SECONDS = 15  # before and between progress lines, if stderr is not a terminal
_is_suppressed = ContextVar("is_suppressed", default=False)


@contextmanager
def suppress_progress() -> Iterator[None]:
    """Hide progress bars and status messages within this context."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


class _ProgressBar(tqdm):
    """A tqdm bar with a thread lock. The default is a semaphore, which a killed process leaks."""


_ProgressBar.set_lock(threading.RLock())


class _LogProgressBar(_ProgressBar):
    """A bar that prints each update on a new line, because a log cannot redraw one."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # tqdm passes an empty message to erase the bar
            print(self, file=sys.stderr, flush=True)
        return False


def print_status(message: str) -> None:
    """Print `message` to stderr, above any progress bar, unless progress is suppressed."""
    if not _is_suppressed.get():
        _ProgressBar.write(message, file=sys.stderr)


def create_progress_bar(label: str, total: int | None = None) -> tqdm:
    """Return a bar named `label` that counts up to `total`, or without one shows elapsed time.

    The bar appears only after a delay, so short work prints nothing.
    """
    if sys.stderr.isatty():
        bar_class, count_format = _ProgressBar, "{n}/{total} |{bar}|"
        delay, interval = TERMINAL_DELAY_SECONDS, TERMINAL_INTERVAL_SECONDS
    else:
        bar_class, count_format = _LogProgressBar, "{n} of {total},"
        delay = interval = LOG_INTERVAL_SECONDS
    return bar_class(
        desc=label,
        total=total,
        file=sys.stderr,
        disable=_is_suppressed.get(),
        delay=delay,
        mininterval=interval,
        maxinterval=2 * LOG_INTERVAL_SECONDS,
        miniters=0,
        smoothing=0,
        leave=False,
        bar_format=f"{{desc}} {count_format} {{remaining}} left" if total else "{desc} {elapsed}",
    )
