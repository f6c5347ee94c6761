"""Bayesian growth curves on Stan. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ratscli.common.errors import InputError, RatsError, ToolchainError
from ratscli.common.version import __version__

if TYPE_CHECKING:
    from ratscli.api import fit
    from ratscli.batching.batch import batch
    from ratscli.batching.variants import compare_variants
    from ratscli.exporting import export
    from ratscli.reporting.figures import plot
    from ratscli.reporting.html.report import report
    from ratscli.reporting.workbook import workbook
    from ratscli.results.comparison import Comparison, compare
    from ratscli.results.fit import Fit
    from ratscli.simulation.power import power
    from ratscli.simulation.simulate import simulate
    from ratscli.storage.encoding import to_datatree
    from ratscli.storage.netcdf import load, save

# The module of each public name. It is imported on first use, so that `rats --help` starts quickly.
# A subpackage must not share a name with one of these, because importing it would replace the name.
_MODULES = {
    "fit": "api",
    "Fit": "results.fit",
    "save": "storage.netcdf",
    "load": "storage.netcdf",
    "to_datatree": "storage.encoding",
    "compare": "results.comparison",
    "compare_variants": "batching.variants",
    "Comparison": "results.comparison",
    "plot": "reporting.figures",
    "report": "reporting.html.report",
    "workbook": "reporting.workbook",
    "simulate": "simulation.simulate",
    "power": "simulation.power",
    "batch": "batching.batch",
    "export": "exporting",
}
__all__ = [
    "Comparison", "Fit", "InputError", "RatsError", "ToolchainError", "__version__", "batch",
    "compare", "compare_variants", "export", "fit", "load", "plot", "power", "report", "save",
    "simulate", "to_datatree", "workbook",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ratscli' has no attribute {name!r}")
    return getattr(import_module(f"ratscli.{_MODULES[name]}"), name)
