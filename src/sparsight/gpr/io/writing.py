"""Writing of a line or a cube in the format that the suffix selects."""

from importlib import import_module
from pathlib import Path

import numpy as np

from sparsight._core.atomic import PathLike, atomic_path
from sparsight._core.errors import InputError
from sparsight.gpr.cube import Cube
from sparsight.gpr.radargram import Radargram

# Module and function names, so that h5py and Pillow are imported only when needed.
_LINE_WRITERS = {
    ".nc": ("netcdf", "write_netcdf"),
    ".sgy": ("segy_writing", "write_segy"),
    ".segy": ("segy_writing", "write_segy"),
    ".png": ("image", "write_png"),
    ".tif": ("image", "write_tiff"),
    ".tiff": ("image", "write_tiff"),
}
_CUBE_WRITERS = {".nc": ("netcdf", "write_cube")}


def write(line: Radargram | Cube, path: PathLike) -> None:
    """Write a line as NetCDF, SEG-Y, TIFF or PNG, or a cube as NetCDF, atomically.

    `read` restores the samples, sampling, antenna, positions and marks. SEG-Y rounds positions by
    at most a centimetre. PNG and TIFF issue a warning if they round the samples.

    Parameters
    ----------
    line : Radargram or Cube
        Data to write.
    path : path-like
        Output file with the suffix .nc, .sgy, .segy, .tif, .tiff or .png.

    Notes
    -----
    A written file is a new line, named by its stem and indexed from 0. All formats but SEG-Y keep
    the processing history.

    - SEG-Y is big-endian, in the narrowest exact type of float32, int32 and (revision 2) float64.
      The interval fields hold whole picoseconds, and the textual header the exact value. Trace
      bytes 17-20 number the marks, 197-200 hold the distance, and 233-240 longitude and latitude in
      1e-7 degrees. Positions are kept to 0.1 mm, or to 1 cm for UTM and degrees.
    - NetCDF has ``amplitude(trace, sample)`` and ``mark(trace)``, with `time_ns` and the positions
      as coordinates. A cube has ``amplitude(across_m, along_m, sample)``.
    - TIFF is exact for 32-bit floats and integers, and PNG for integers of up to 16 bits; its
      levels are the samples times a power of two. Both carry JSON metadata in a text field, which
      is ignored after resizing.

    Examples
    --------
    >>> import tempfile
    >>> from sparsight.gpr import read
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write(Radargram(np.ones((20, 64)), dt_ns=0.125), f"{directory}/line.sgy")
    ...     read(f"{directory}/line.sgy").dt_ns
    0.125
    """
    writers = _CUBE_WRITERS if isinstance(line, Cube) else _LINE_WRITERS
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise InputError(
            f"{path}: cannot write that format; use one of {' '.join(writers)}.",
            code="unknown-format",
        )
    if isinstance(line, Radargram) and not np.isfinite(line.data).all():
        raise InputError(
            f"{line.name}: some samples are not finite; replace them before writing.",
            code="non-finite-samples",
        )
    module_name, function_name = writers[suffix]
    writer = getattr(import_module(f"sparsight.gpr.io.formats.{module_name}"), function_name)
    with atomic_path(path) as temporary_path:
        writer(line, temporary_path)
