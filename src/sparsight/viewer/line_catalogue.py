"""The lines of a survey, their images, and which of them can be read."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Event
from time import monotonic

from sparsight._core.errors import InputError
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.recipe import Recipe
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.jobs import format_error
from sparsight.viewer.line_images import LineImage, LineImageCache, read_last_trace

_PROBE_BACKOFF_S = 0.25


class LineCatalogue:
    """Looks lines up by name, never by path, so that no other file can be requested.

    Parameters
    ----------
    sources : sequence of LineSource
        The lines, with distinct names.
    options : DepthOptions
        The antenna geometry.

    Attributes
    ----------
    sources : dict of str to LineSource
        The lines by name.
    read_errors : dict of str to str
        The error message of each line that failed to open.
    is_truncated : dict of str to bool
        For each line opened so far, whether only part of it could be read.
    """

    def __init__(self, sources: Sequence[LineSource], options: DepthOptions) -> None:
        self.sources = {source.name: source for source in sources}
        self.read_errors = {source.name: str(source.error) for source in sources if source.error}
        self.is_truncated: dict[str, bool] = {}
        self._cache = LineImageCache(options)
        self._probe_resume_time = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether no image was requested recently."""
        return monotonic() >= self._probe_resume_time

    def get_source(self, name: str) -> LineSource:
        """Look up a line.

        Parameters
        ----------
        name : str
            The line's name.

        Returns
        -------
        LineSource
            The line.
        """
        if name not in self.sources:
            raise InputError(
                f"this survey has no line {name!r}; reload the page.", code="unknown-line"
            )
        return self.sources[name]

    def load_image(self, name: str, recipe: Recipe, allow_preview: bool = False) -> LineImage:
        """Load the image of a line, and record whether it could be read.

        Parameters
        ----------
        name : str
            The line's name.
        recipe : Recipe
            The processing to apply.
        allow_preview : bool, default False
            Whether a long line may be computed from every nth trace.

        Returns
        -------
        LineImage
            The image.
        """
        source = self.get_source(name)
        self._probe_resume_time = monotonic() + _PROBE_BACKOFF_S
        try:
            image = self._cache.load_image(source, recipe, allow_preview)
        except (InputError, OSError) as error:
            self.read_errors[name] = format_error(error)
            raise
        self.read_errors.pop(name, None)
        self.is_truncated[name] = image.metadata.is_truncated
        return image

    def find_read_error(self, name: str) -> str | None:
        """Read a whole line, to test whether it is usable.

        Parameters
        ----------
        name : str
            The line's name.

        Returns
        -------
        str or None
            The error message, or None if the line has live traces.
        """
        with suppress(InputError, OSError):
            self.load_image(name, Recipe())
        return self.read_errors.get(name)

    def probe_lines(self, stop_event: Event) -> None:
        """Open each file once, so that the list marks unreadable lines before they are viewed.

        Parameters
        ----------
        stop_event : threading.Event
            Ends the loop early.
        """
        for name, source in self.sources.items():
            # Interactive requests have priority.
            if stop_event.wait(max(self._probe_resume_time - monotonic(), 0)):
                return
            try:
                self.is_truncated[name] = read_last_trace(source).incomplete is not None
            except (InputError, OSError) as error:
                self.read_errors[name] = format_error(error)
