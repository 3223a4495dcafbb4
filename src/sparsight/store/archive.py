"""The model file: a zip of `.npy` arrays and a JSON manifest."""

import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from sparsight._core.atomic import PathLike, atomic_path
from sparsight._core.errors import InputError
from sparsight._core.version import __version__
from sparsight._core.zips import open_member, read_member
from sparsight.store.encoding import decode_value, encode_value
from sparsight.store.migrations import FORMAT_VERSION

MAX_MODEL_BYTES = 2**32
MAX_MANIFEST_BYTES = 2**26
# Arrays are stored uncompressed. This ratio admits a repacked zip, but not a zip bomb.
_MAX_COMPRESSION_RATIO = 200
_MANIFEST_NAME = "manifest.json"
# AttributeError and TypeError are left out: they indicate a bug, not a damaged file.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    ValueError,
)


def save(model: Any, path: PathLike) -> None:
    """Write a model file atomically.

    Parameters
    ----------
    model : object
        A sparsight learner, classifier, detector, penalty or recipe.
    path : path-like
        The file to write. An existing file stays intact until the new one is complete.

    Raises
    ------
    InputError
        If `model` holds a type that cannot be stored, or exceeds 4 GiB.

    Notes
    -----
    The file is a zip of manifest.json and arrays/0.npy, arrays/1.npy and so on. The manifest has
    the keys ``format_version``, ``sparsight_version`` and ``model``. Null, booleans, finite
    numbers, strings and lists are plain JSON, and other values are tagged.

    - A sparsight object is ``{"kind": name, "state": {key: value}}``.
    - An array is ``{"array": index}``, and a NumPy scalar ``{"scalar": array}``.
    - An object array, such as class names, is ``{"objects": [...], "shape": [...]}``.
    - A CSR array is ``{"csr": [data, indices, indptr], "shape": [...]}``.
    - A tuple is ``{"tuple": [...]}``, and a dict ``{"dict": {...}}``.
    - Infinity and NaN are written as in ``{"float": "inf"}``.
    - A random generator is ``{"generator": state}`` or ``{"random_state": state}``.

    An SVM is stored as its support vectors.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import sparsight as sp
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "learner.sparsight")
    ...     sp.save(sp.KSVD(32), path)
    ...     sp.load(path).n_components
    32
    """
    arrays: list[NDArray[Any]] = []
    manifest = {
        "format_version": FORMAT_VERSION,
        "sparsight_version": __version__,
        "model": encode_value(model, arrays),
    }
    text = json.dumps(manifest, allow_nan=False)
    _check_size(path, len(text), sum(array.nbytes + 256 for array in arrays), MAX_MODEL_BYTES)
    with atomic_path(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST_NAME), text)
        for index, array in enumerate(arrays):
            with archive.open(_format_array_name(index), "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model file of the current or any earlier format. No stored code is run.

    Parameters
    ----------
    path : path-like
        A file that `save` wrote.

    Returns
    -------
    object
        The saved model.

    Raises
    ------
    InputError
        If the file is missing, damaged, too large or of a newer format.
    """
    if not Path(path).is_file():
        raise InputError(
            f"{path}: no such model file; check the path, or train a model first.",
            code="file-not-found",
        )
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, path)
        except InputError:
            raise
        except _CORRUPTION_ERRORS as error:
            cause = " ".join(str(error).strip('"').split())
            raise InputError(
                f"{path} is damaged or is not a sparsight model ({cause}); "
                "restore it from a copy, or train again.",
                code="damaged-model",
            ) from error


def _read_model(archive: zipfile.ZipFile, path: PathLike) -> Any:
    total_bytes = sum(member.file_size for member in archive.infolist())
    max_bytes = min(MAX_MODEL_BYTES, _MAX_COMPRESSION_RATIO * Path(path).stat().st_size + 2**24)
    _check_size(path, archive.getinfo(_MANIFEST_NAME).file_size, total_bytes, max_bytes)
    match json.loads(read_member(archive, _MANIFEST_NAME)):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has model format {version}, but this sparsight reads up to "
                f"{FORMAT_VERSION}; upgrade sparsight.",
                code="newer-format",
            )
        case {"format_version": int(version), "model": model} if version >= 1:
            array_count = sum(name.endswith(".npy") for name in archive.namelist())
            arrays = [
                _read_array(archive, _format_array_name(index)) for index in range(array_count)
            ]
            return decode_value(model, arrays, version)
    raise ValueError("its manifest needs a positive integer 'format_version' and a 'model'")


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with open_member(archive, name) as member:
        is_version_1 = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        if dtype.hasobject:
            raise ValueError(f"{name} holds pickled objects, which are never loaded")
        # Checked before NumPy allocates. Reading to the end also makes zipfile verify the checksum.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not the size that its header gives")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _format_array_name(index: int) -> str:
    return f"arrays/{index}.npy"


def _check_size(path: PathLike, manifest_bytes: int, total_bytes: int, max_bytes: int) -> None:
    for part, size, limit in (
        ("manifest", manifest_bytes, MAX_MANIFEST_BYTES),
        ("model", total_bytes, max_bytes),
    ):
        if size > limit:
            raise InputError(
                f"{path}: the {part} unpacks to {math.ceil(size / 2**20):,} MiB, over the limit "
                f"of {limit // 2**20:,} MiB; use a smaller model.",
                code="size-limit",
            )
