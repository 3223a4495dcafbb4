"""The HTTP server, bound to the loopback interface."""

import logging
import os
import secrets
import socket
from collections.abc import Sequence
from pathlib import Path
from threading import Event, Thread
from typing import Self

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight._core.extras import import_extra
from sparsight.gpr.depth.known_depths import KnownDepth, read_known_depths
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.processing.recipe import Recipe
from sparsight.recognition.detectors.base import Detector
from sparsight.viewer.depth_options import DepthOptions
from sparsight.viewer.session import ViewerSession

_LOOPBACK_ADDRESS = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**20
_POLL_INTERVAL_S = 0.1
_SHUTDOWN_TIMEOUT_S = 5.0


class Viewer:
    """A web page on which to label, interpret and export a survey. Needs the `viewer` extra.

    The constructor binds the port; requests are served inside a `with` block.

    Parameters
    ----------
    lines : sequence of LineSource
        From `find_lines`. The page can read no other file.
    labels : path
        The table to edit; the first edit creates it if it is missing. Models, proposals, the
        interpretation and the undo history are stored in a directory beside it.
    recipe : Recipe, optional
        The initial display processing. By default the last one applied, or `Recipe.default()`.
    detector : Detector, optional
        A model that examines the lines on start-up, for review.
    velocity_m_per_ns, known_depths : optional
        As in `sparsight.gpr.fit_site_model`. A velocity set in the page overrides them.
    antenna_height_m, antenna_separation_m : float, optional
        As in `sparsight.gpr.fit_site_model`.
    port : int, default 0
        The TCP port; 0 selects a free one.

    Attributes
    ----------
    url : str
        The address of the page. It contains a random token, without which nothing is served.

    Examples
    --------
    >>> import sparsight as sp
    >>> lines = sp.gpr.find_lines("survey")  # doctest: +SKIP
    >>> with sp.report.Viewer(lines, "labels.csv") as viewer:  # doctest: +SKIP
    ...     viewer.wait()
    """

    def __init__(
        self,
        lines: Sequence[LineSource],
        labels: PathLike,
        *,
        recipe: Recipe | None = None,
        detector: Detector | None = None,
        velocity_m_per_ns: float | None = None,
        known_depths: PathLike | Sequence[KnownDepth] | None = None,
        antenna_height_m: float = 0.0,
        antenna_separation_m: float | None = None,
        port: int = 0,
    ) -> None:
        waitress = import_extra("waitress", "viewer", "the viewer")
        import_extra("flask", "viewer", "the viewer")
        from sparsight.viewer.app import create_app, mount_under_token

        if detector is not None and not isinstance(detector, Detector):
            raise InputError(
                f"`detector` must be a trained detector; got a {type(detector).__name__}.",
                code="not-a-detector",
            )
        if isinstance(known_depths, str | os.PathLike):
            known_depths = read_known_depths(known_depths)
        depth_options = DepthOptions(
            velocity_m_per_ns,
            tuple(known_depths or ()) or None,
            antenna_height_m,
            antenna_separation_m,
        )
        self._session = ViewerSession(lines, Path(labels), recipe, detector, depth_options)
        self._has_detector = detector is not None
        try:
            listener = socket.create_server((_LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise InputError(
                f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another "
                "`port`, or omit it.",
                code="port-unavailable",
            ) from None
        port = listener.getsockname()[1]
        token = secrets.token_hex(16)
        self.url = f"http://{_LOOPBACK_ADDRESS}:{port}/{token}/"
        # A short queue while a long line loads is normal, and needs no log message.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._channels: dict[int, object] = {}
        self._server = waitress.create_server(
            mount_under_token(create_app(self._session, port), token),
            map=self._channels,
            sockets=[listener],
            threads=8,
            max_request_body_size=_MAX_REQUEST_BYTES,
            outbuf_overflow=2**24,  # buffers images in memory, not in a temporary file
        )
        self._stop_event = Event()
        self._threads = [
            Thread(target=self._serve_requests, daemon=True),
            Thread(target=self._session.preload_lines, args=(self._stop_event,), daemon=True),
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        if self._has_detector:
            self._session.start_detector("model")
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        for job in self._session.jobs.values():
            job.cancel()
            job.join(_SHUTDOWN_TIMEOUT_S)
        for thread in self._threads:
            thread.join(_SHUTDOWN_TIMEOUT_S)
        self._server.task_dispatcher.shutdown()
        self._server.asyncore.close_all(self._channels)

    def wait(self) -> None:
        """Block until Ctrl-C."""
        while not self._stop_event.wait(
            _POLL_INTERVAL_S
        ):  # Windows does not interrupt a wait without a timeout
            pass

    def _serve_requests(self) -> None:
        while not self._stop_event.is_set():
            self._server.asyncore.loop(timeout=_POLL_INTERVAL_S, map=self._channels, count=1)
