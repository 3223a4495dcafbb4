"""Output directories that never lose a user's file, and never keep a stale result.

A manifest in the directory holds the SHA-256 of every file that sparsight wrote there. It decides
what happens to an existing file that a run would replace or make stale:

==================  ===========================================================
Existing file       Outcome
==================  ===========================================================
As it was written   It is replaced or removed.
Edited since        It is renamed to ``NAME.outdated.SUFFIX``, with a warning.
Never written       The run is refused if it needs the name. Otherwise it stays.
==================  ===========================================================

An export, and a simulation with `overwrite`, rename a foreign file instead of refusing to run. A
replaced file keeps its permissions, and its GDAL caches, such as ``slices.tif.ovr``, are removed.
Directories from 0.1.0 have no manifest, and are recognised by their content.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sparsight._core.atomic import (
    PathLike,
    atomic_path,
    check_not_directory,
    check_outputs_are_not_inputs,
    commit_files,
    create_temporary_paths,
)
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError

OUTPUT_MANIFEST_FILE = ".sparsight-outputs"
OUTDATED_DIRECTORY = ".sparsight-outdated"
_METADATA_BYTES = 2**12


class _ManifestEntry(NamedTuple):
    producer: str
    digest: str


class OutputDirectory:
    """A directory that a command writes into.

    File names are relative to the directory, with ``/`` as the separator.

    Parameters
    ----------
    path : path-like
        The directory. It is created by the first write.
    producer : str
        The kind of output, such as ``"process"``. Another producer's files count as never written.
    inputs : iterable of path-like
        Files that the command reads, which are never replaced, renamed or removed.
    movable_names : collection of str
        Names under which a file that sparsight never wrote is renamed instead of refused.
    """

    def __init__(
        self,
        path: PathLike,
        producer: str,
        inputs: Iterable[PathLike] = (),
        *,
        movable_names: Collection[str] = (),
    ) -> None:
        self.path = Path(path)
        for ancestor in (self.path, *self.path.parents):
            if ancestor.exists() and not ancestor.is_dir():
                raise InputError(
                    f"{ancestor} is a file; give a directory for the results.",
                    code="output-is-file",
                )
        self._producer, self._inputs, self._movable_names = producer, list(inputs), movable_names
        self._manifest_path = self.path / OUTPUT_MANIFEST_FILE
        records = _read_manifest(self._manifest_path)
        self._entries, self._record_count = dict(records), len(records)
        self._adopted: dict[str, _ManifestEntry | None] = {}
        self._checked_names: set[str] = set()

    @property
    def has_manifest(self) -> bool:
        """Whether the manifest lists any file of this producer."""
        return any(entry and entry.producer == self._producer for entry in self._entries.values())

    def adopt_files(self, names: Iterable[str], digests: Mapping[str, str] | None = None) -> None:
        """Treat files as this producer's, because release 0.1.0 wrote them without a manifest.

        Parameters
        ----------
        names : iterable of str
            The files. Those that do not exist, or that the manifest lists, are ignored.
        digests : mapping of str to str, optional
            The SHA-256 with which some were written. The others count as unedited.
        """
        for name in names:
            if not self._entries.get(name) and (self.path / name).is_file():
                digest = (digests or {}).get(name) or compute_file_digest(self.path / name)
                self._entries[name] = self._adopted[name] = _ManifestEntry(self._producer, digest)

    def check_names(self, names: Iterable[str]) -> None:
        """Raise `InputError` now, before any work, if these files cannot be written later.

        Parameters
        ----------
        names : iterable of str
            The files that the run will write.
        """
        names = list(names)
        self._check_not_inputs(names)
        check_writable_directory(self.path)
        self._check_ownership(names)

    @contextmanager
    def stage_files(
        self, names: Iterable[str], *, replace_all: bool = False
    ) -> Iterator[dict[str, Path]]:
        """Write files in one transaction: after an error, the directory is unchanged.

        Parameters
        ----------
        names : iterable of str
            The files to write.
        replace_all : bool, default False
            Also remove this producer's other files, which belong to an earlier run.

        Yields
        ------
        dict of str to Path
            A temporary path for each name. All are committed when the block ends.
        """
        names = list(names)
        stale_names = self._select_outputs(self._entries.keys() - names) if replace_all else []
        self._check_not_inputs([*names, *stale_names])
        self._check_ownership(names)
        with create_temporary_paths(self.path / name for name in names) as temporary_paths:
            staged = dict(zip(names, temporary_paths, strict=True))
            yield staged
            self._check_ownership(names)
            edited = [name for name in (*names, *stale_names) if self._is_edited(name)]
            backups = {self.path / name: _find_backup_path(self.path / name) for name in edited}
            entries = {
                name: _ManifestEntry(self._producer, compute_file_digest(path))
                for name, path in staged.items()
            }
            with self._record_entries(entries | dict.fromkeys(stale_names)):
                commit_files(
                    {self.path / name: path for name, path in staged.items()},
                    [self.path / name for name in stale_names],
                    backups,
                )
        for path, backup_path in backups.items():
            emit_warning(
                f"{path} was not as sparsight wrote it, and has been kept as {backup_path.name}.",
                code="outdated-output",
            )

    def retire_files(self, names: Iterable[str] | None = None) -> None:
        """Move the outputs of an earlier run into `OUTDATED_DIRECTORY`, because a rerun failed.

        They are not deleted: if the input was damaged, they may be the only record of it.

        Parameters
        ----------
        names : iterable of str, optional
            The files that the rerun would have replaced; by default all of this producer's.
        """
        if not (names := self._select_outputs(self._entries if names is None else names)):
            return
        self._check_not_inputs(names)
        backups = {}
        for name in names:
            backup_path = self.path / OUTDATED_DIRECTORY / name
            backup_path.parent.mkdir(parents=True, exist_ok=True)
            exists = backup_path.exists()
            backups[self.path / name] = _find_backup_path(backup_path) if exists else backup_path
        with self._record_entries(dict.fromkeys(names)):
            commit_files({}, list(backups), backups)
        emit_warning(
            f"the run failed to replace {len(names)} earlier outputs, such as {names[0]}; they "
            f"have been moved to {self.path / OUTDATED_DIRECTORY}.",
            code="retired-output",
        )

    def _get_digest(self, name: str) -> str | None:
        """Return the digest with which an existing file was written, if sparsight wrote it."""
        entry = self._entries.get(name)
        is_own = entry and entry.producer == self._producer and (self.path / name).is_file()
        return entry.digest if entry and is_own else None

    def _select_outputs(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if self._get_digest(name) is not None)

    def _is_edited(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and compute_file_digest(path) != self._get_digest(name)

    def _check_not_inputs(self, names: Collection[str]) -> None:
        if unchecked := [name for name in names if name not in self._checked_names]:
            check_outputs_are_not_inputs((self.path / name for name in unchecked), self._inputs)
            self._checked_names.update(unchecked)

    def _check_ownership(self, names: Iterable[str]) -> None:
        for name in names:
            check_not_directory(path := self.path / name)
            if path.exists() and name not in self._movable_names and not self._get_digest(name):
                raise _create_foreign_file_error(path)

    @contextmanager
    def _record_entries(self, entries: Mapping[str, _ManifestEntry | None]) -> Iterator[None]:
        """Append to the manifest before a commit (write-ahead), and undo that if the commit fails.

        Appending keeps the cost of a commit independent of the number of files in the directory.
        """
        entries = {**self._adopted, **entries}
        with ExitStack() as rollback:
            if self._manifest_path.exists():
                size = self._manifest_path.stat().st_size
                rollback.callback(os.truncate, self._manifest_path, size)
            else:
                rollback.callback(self._manifest_path.unlink, missing_ok=True)
            with self._manifest_path.open("ab") as file:
                file.write(_format_records(entries))
            yield
            rollback.pop_all()
        self._entries |= entries
        self._adopted.clear()
        self._record_count += len(entries)
        if self._record_count >= 2 * len(self._entries):
            self._entries = {name: entry for name, entry in self._entries.items() if entry}
            # Compaction is optional: the appended manifest is valid as it is.
            with suppress(OSError), atomic_path(self._manifest_path) as temporary_path:
                temporary_path.write_bytes(_format_records(self._entries))
                self._record_count = len(self._entries)


def check_output_file(
    path: Path, inputs: Iterable[PathLike], is_own_file: Callable[[Path], bool]
) -> None:
    """Raise `InputError` now, before any work, if a single output file may not be written.

    Parameters
    ----------
    path : Path
        The file that the user named.
    inputs : iterable of path-like
        Files that the command reads.
    is_own_file : callable
        Tests from its content whether the same command wrote an existing, non-empty file.
    """
    check_outputs_are_not_inputs([path], inputs)
    check_not_directory(path)
    check_writable_directory(path.parent)
    if path.exists() and path.stat().st_size and not is_own_file(path):
        raise _create_foreign_file_error(path)


def check_writable_directory(directory: Path) -> None:
    """Raise `InputError` if files cannot be created in a directory, which need not exist yet.

    Parameters
    ----------
    directory : Path
        The directory.
    """
    directory = directory.absolute()
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=ancestor).close()
    except OSError as error:
        raise InputError(
            f"cannot write in {ancestor}: {error.strerror}; choose another directory.",
            code="output-not-writable",
        ) from None


def compute_file_digest(path: Path) -> str:
    """Compute the SHA-256 of a file.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    str
        The digest in hexadecimal.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_plot(path: Path) -> bool:
    """Test whether a file is a figure, from the name of the software in its metadata.

    Parameters
    ----------
    path : Path
        Any path.

    Returns
    -------
    bool
        True for an existing PNG, SVG or PDF file that Matplotlib or sparsight saved.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read() if path.suffix.lower() == ".pdf" else file.read(_METADATA_BYTES)
    return b"matplotlib.org" in content or b"Software\0sparsight" in content


def _create_foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} exists and is not an output of this command; move it, or choose another output.",
        code="foreign-output",
    )


def _read_manifest(path: Path) -> list[tuple[str, _ManifestEntry | None]]:
    """Read JSON Lines of ``[name, entry]``. A later record wins, and null marks a removal."""
    records = []
    for text in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # An interrupted append leaves a partial record.
            name, entry = json.loads(text)
            if not Path(name).anchor and ".." not in Path(name).parts:
                records.append((name, _ManifestEntry(*entry) if entry else None))
    return records


def _format_records(entries: Mapping[str, _ManifestEntry | None]) -> bytes:
    return "".join(f"\n{json.dumps(record)}" for record in entries.items()).encode()


def _find_backup_path(path: Path) -> Path:
    paths = (path.with_stem(f"{path.stem}.outdated{n if n > 1 else ''}") for n in count(1))
    return next(candidate for candidate in paths if not os.path.lexists(candidate))
