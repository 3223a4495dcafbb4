"""Application of a recipe to many lines, with the results written to a directory."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight._core.extras import MissingExtraError
from sparsight._core.outputs import OutputDirectory, is_plot
from sparsight._core.progress import track
from sparsight._core.threads import single_threaded_blas
from sparsight.gpr.io.derived_files import is_written_by_sparsight
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.io.names import sanitise_file_stem
from sparsight.gpr.io.writing import write
from sparsight.gpr.processing.fault_propagation import (
    diagnose_weak_lines,
    process_with_faults_marked,
)
from sparsight.gpr.processing.recipe import Recipe
from sparsight.gpr.radargram import Radargram


def process_sources(
    sources: Sequence[LineSource],
    process: Callable[[Radargram], Radargram],
    output_directory: PathLike,
    suffix: str,
    protected_paths: Sequence[PathLike],
    write_picture: Callable[[Radargram, Radargram, Path], None],
) -> dict[str, str]:
    """Apply a recipe to each line, and write the line, its picture and its replay recipe.

    Parameters
    ----------
    sources : sequence of LineSource
        From `find_lines`.
    process : callable
        Applies the recipe to one line, as `Recipe.apply` does.
    output_directory : path-like
        Receives ``NAME<suffix>``, ``pictures/NAME.png`` and ``recipes/NAME.toml``.
    suffix : str
        Any that `sparsight.gpr.write` accepts.
    protected_paths : sequence of path-like
        Files, besides the lines' own, that must not be overwritten.
    write_picture : callable
        Called with the line before processing, the line after it, and the picture's path.

    Returns
    -------
    dict
        The error message of each line that failed, by line name.
    """
    stems = [sanitise_file_stem(source.name) for source in sources]
    outputs = [
        (f"{stem}{suffix}", f"pictures/{stem}.png", f"recipes/{stem}.toml") for stem in stems
    ]
    inputs = [*(source.path for source in sources), *protected_paths]
    output = OutputDirectory(output_directory, "process", inputs)
    for line_name, picture_name, recipe_name in outputs:
        if is_written_by_sparsight(output.path / line_name):
            output.adopt_files([line_name])
        if is_plot(output.path / picture_name) and (output.path / recipe_name).is_file():
            output.adopt_files([picture_name, recipe_name])
    output.check_names(name for names in outputs for name in names)
    line_errors = diagnose_weak_lines(sources)
    stem_counts = Counter(map(str.casefold, stems))
    failures = {}

    def read_and_process(source: LineSource, stem: str) -> tuple[Radargram, Radargram]:
        if stem_counts[stem.casefold()] > 1:
            raise InputError(
                f"another line would also be written as {stem}; rename one.",
                code="duplicate-output-name",
            )
        before = source.read()
        return before, process_with_faults_marked(before, process, line_errors.get(source.name))

    def finish_line(
        source: LineSource, names: Sequence[str], result: tuple[Radargram, Radargram] | InputError
    ) -> None:
        try:
            if isinstance(result, InputError):
                raise result
            before, after = result
            with output.stage_files(names) as paths:
                line_path, picture_path, recipe_path = paths.values()
                write(after, line_path)
                write_picture(before, after, picture_path)
                Recipe(after.history[len(before.history) :]).write(recipe_path)
        except MissingExtraError:
            raise
        except InputError as error:
            is_named = source.name in str(error) or str(source.path) in str(error)
            failures[source.name] = str(error) if is_named else f"{source.name}: {error}"
            output.retire_files(names)

    # One thread writes a line while this one processes the next. Only that thread uses `output`.
    with ThreadPoolExecutor(1) as writer, single_threaded_blas():
        previous_write = None
        for source, stem, names in track(
            list(zip(sources, stems, outputs, strict=True)), "Processing"
        ):
            result: tuple[Radargram, Radargram] | InputError
            try:
                result = read_and_process(source, stem)
            except InputError as error:
                result = error
            if previous_write is not None:
                previous_write.result()
            previous_write = writer.submit(copy_context().run, finish_line, source, names, result)
        if previous_write is not None:
            previous_write.result()
    return failures
