"""Save and load a fit as one netCDF file. docs/results.md describes the format."""

from pathlib import Path

import h5py
import xarray as xr

from ratscli.common.arguments import require_type
from ratscli.common.checksum import has_checksum, strip_checksum
from ratscli.common.errors import InputError
from ratscli.common.files import StrPath, check_destination, write_with_checksum
from ratscli.common.version import __version__
from ratscli.results.fit import Fit, require_fit
from ratscli.storage.decoding import from_datatree
from ratscli.storage.encoding import to_datatree
from ratscli.storage.schema import (
    FORMAT_VERSION,
)

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FORMAT_WITHOUT_CHECKSUM = 1


def save(fit: Fit, path: StrPath) -> None:
    """Write a fit to one netCDF file, which both `load` and ArviZ can open.

    The write is atomic: an existing file is replaced only once the new one is complete.

    Args:
        fit: The fit to save, as `ratscli.fit` or `load` returns it.
        path: The file to write. Its name must end in `.nc`.

    Raises:
        InputError: If `fit` is not a fit, or if `path` has another suffix, is the fit's data
            file, or is not writable.
        RatsError: If the write fails, as on a full disk.
    """
    require_fit(fit)
    check_destination(path, fit.source, suffixes=[".nc"])
    tree = to_datatree(fit)
    # ArviZ ignores the checksum of the whole file, so each float variable gets an HDF5 one too.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind == "f"
        }
        for node in tree.leaves
    }
    # The file is built in memory, because HDF5 can crash instead of raising on a full disk.
    write_with_checksum(path, bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding)))


def is_saved_fit(path: StrPath) -> bool:
    """Return whether `path` is a file that starts with the HDF5 signature, as saved fits do."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def load(path: StrPath) -> Fit:
    """Read a saved fit, written by this or any earlier release. No compiler is needed.

    Args:
        path: The netCDF file that `save` or `rats fit --out` wrote.

    Returns:
        The fit, with its data, model and posterior draws.

    Raises:
        InputError: If the file is missing, is not a saved fit, is truncated or modified, or has
            a newer format than this release reads.
    """
    require_type("load", path, str, "a path")
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    not_a_fit_message = f"{path} is not a saved fit. `rats fit --out FIT.nc` writes one."
    damaged_message = f"{path} is cut short, damaged or edited. Copy it again, or refit."
    if not is_saved_fit(path):
        raise InputError(not_a_fit_message)
    file_bytes = Path(path).read_bytes()
    has_valid_checksum = strip_checksum(file_bytes, ".nc") is not None
    if has_checksum(file_bytes) and not has_valid_checksum:  # a damaged file can crash HDF5
        raise InputError(damaged_message)
    try:
        # HDF5 gets a copy of the bytes, never a Python file object. After a failed open it would
        # keep that object, and crash by freeing it once the interpreter has shut down.
        # xarray gets the identifier, because it mistakes an h5py.File for a Zarr store.
        with (
            h5py.File.in_memory(file_bytes) as hdf5_file,
            xr.open_datatree(hdf5_file.id, engine="h5netcdf", phony_dims="sort") as tree,
        ):
            if "rats_format_version" not in tree.attrs:
                raise InputError(not_a_fit_message)
            format_version = tree.attrs["rats_format_version"]
            if format_version > FORMAT_VERSION:
                raise InputError(
                    f"{path} was saved by rats {tree.attrs['rats_version']}, in a newer format "
                    f"than rats {__version__} reads. Upgrade rats."
                )
            if not has_valid_checksum and format_version != _FORMAT_WITHOUT_CHECKSUM:
                raise InputError(damaged_message)
            return from_datatree(tree)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(damaged_message) from error
