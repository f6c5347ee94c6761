"""Process-wide settings for the command line and its worker processes."""

import gc
import os


def configure_process() -> None:
    """Limit BLAS to one thread and make garbage collection rare. Call before importing NumPy."""
    # The matrices are small, and idle BLAS threads busy-wait on the cores that the chains need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create a million objects and no garbage. Scanning them takes a fifth of a fit's time.
    gc.set_threshold(200_000, 50, 50)
