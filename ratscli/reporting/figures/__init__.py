"""The figures of a fit, and the power curve."""

import os
import sys
from contextlib import suppress

# Importing matplotlib fails under an MPLBACKEND that it does not know, such as one inherited from
# a notebook in another environment. These figures need no backend, so only a valid one is set.
if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend

from ratscli.reporting.figures.drawing import list_figure_kinds, plot, plot_power, write_figure

__all__ = ["list_figure_kinds", "plot", "plot_power", "write_figure"]
