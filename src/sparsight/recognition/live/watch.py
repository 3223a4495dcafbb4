"""Detection on the files of a survey while they are being written."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sparsight._core.atomic import PathLike
from sparsight._core.checks import check_number
from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.threads import single_threaded_blas
from sparsight.gpr.depth.known_depths import KnownDepth
from sparsight.gpr.depth.site import SiteModel
from sparsight.gpr.io.discovery import find_lines
from sparsight.gpr.io.line_sources import LineSource
from sparsight.gpr.io.listing import list_radar_files
from sparsight.recognition.detectors.base import Detector
from sparsight.recognition.live.alerts import Alert
from sparsight.recognition.live.depth_tracking import SiteTracker
from sparsight.recognition.live.file_status import (
    FileGroup,
    GroupKey,
    get_group_key,
    read_file_groups,
)
from sparsight.recognition.live.line_monitor import LineMonitor, LineState
from sparsight.recognition.live.warm_up import warm_up_detector
from sparsight.recognition.pipeline.survey import (
    SurveyResult,
    add_linear_features,
    combine_line_results,
    emit_survey_warnings,
    resolve_threshold,
    resolve_velocity,
)
from sparsight.recognition.windows.depths import convert_target_depths

_POLL_INTERVAL_S = 0.04
_SAVE_BACKOFF_FACTOR = 4
"""The pause after a save, as a multiple of its duration, so that saving cannot starve detection."""
_MIN_SAVE_INTERVAL_S = 0.1

type SaveCallback = Callable[[SurveyResult, list[LineSource], bool], object]
"""Called with the result so far, its lines, and whether every line has ended."""


@dataclass
class _WatchedLine:
    """A monitor, with the status of its files and the monotonic time of their last change."""

    monitor: LineMonitor
    files: FileGroup = field(default_factory=dict)
    changed_at_s: float | None = None


class Watch:
    """Finds targets in files that are still growing, and in files that appear later.

    Parameters
    ----------
    inputs : path-like or iterable of path-like
        Files and directories.
    detector : Detector
        A fitted detector.
    adapt : bool, optional
        Update the detector online. It is the default for a detector that can, such as
        `UnlabelledDetector`. Without it, a line that has ended gets the targets of
        `examine_survey`.
    min_score : float, optional
        The lowest score of a target; by default the detector's `threshold_`.
    velocity_m_per_ns : float, optional
        The velocity for depths. By default it is estimated from the lines recorded so far.
    known_depths, antenna_height_m, antenna_separation_m : optional
        As in `sparsight.gpr.fit_site_model`. A known depth is used once its line has ended.
    idle_s : float, default 2
        A line whose files have not changed for this long has ended, until they change again.
    n_jobs : int, optional
        The number of threads; by default all available cores.
    **reading
        Keyword arguments for `sparsight.gpr.find_lines`.

    Attributes
    ----------
    detector : Detector
        The detector in use, which is the online variant if `adapt` applies.
    problem : str or None
        Why the last attempt to list the lines failed.

    Notes
    -----
    A target is provisional once the antenna is half a box width past its box and the line has 256
    traces. It is confirmed once the line extends past its window margin, or has ended. After that
    it is withdrawn only if its line resumes or is examined again. Alerts carry each channel's own
    score, whereas the tables fuse channels. Files are polled every 40 ms.

    - A file that is corrupt, or has no header or complete trace yet, is failed, and is retried when
      it changes.
    - Of a file that ends inside a trace, the complete traces are used. It is partial if it stays
      so.
    - If late GPS fixes, marks or geometry change positions, the line is examined again when it
      ends.
    - An overwritten file is examined from its start, as is every file after a restart. The results
      of a removed file remain.
    - If the disk is full, there is a warning. Alerts continue, and earlier files stay intact.
    - After Ctrl-C or SIGTERM, the command processes a backlog for 10 s, and the rest is not
      examined. A second Ctrl-C, or a kill, leaves the last saved files intact.

    With `adapt`, `UnlabelledDetector` keeps one background dictionary for the survey instead of one
    per window. DOMINODL updates it on up to 2,000 patches per window, excluding those near strong
    hyperbolas. Trained models are not adapted, because their classifiers depend on their own
    dictionaries.
    """

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike],
        detector: Detector,
        *,
        adapt: bool | None = None,
        min_score: float | None = None,
        velocity_m_per_ns: float | None = None,
        known_depths: PathLike | Sequence[KnownDepth] | None = None,
        antenna_height_m: float = 0.0,
        antenna_separation_m: float | None = None,
        idle_s: float = 2.0,
        n_jobs: int | None = None,
        **reading: Any,
    ) -> None:
        self._threshold = resolve_threshold(detector, min_score)
        self._min_score = min_score
        velocity_m_per_ns = resolve_velocity(detector, velocity_m_per_ns, known_depths)
        self._site_tracker = SiteTracker(
            velocity_m_per_ns, known_depths, antenna_height_m, antenna_separation_m
        )
        self._inputs = list(
            map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)
        )
        for path in self._inputs:
            if not path.parent.is_dir():
                raise InputError(
                    f"{path}: there is no such file or directory; check the path.",
                    code="file-not-found",
                )
        online_detector = None if adapt is False else detector.create_online_detector()
        if adapt and online_detector is None:
            emit_warning(
                "`adapt` is ignored: this detector cannot learn online.", code="cannot-adapt"
            )
        self.detector = online_detector or detector
        self.problem: str | None = None
        self._n_jobs = n_jobs
        self._idle_timeout_s, self._reading = check_number(idle_s, "idle_s"), reading
        self._excluded = list(map(Path, reading.get("exclude", ())))
        self._lines: dict[tuple[Path, str | None], _WatchedLine] = {}
        self._file_groups: dict[GroupKey, FileGroup] = {}
        self._last_activity_s = time.monotonic()
        self._revision = 0
        warm_up_detector(self.detector)

    @property
    def lines(self) -> list[LineSource]:
        """The lines that have appeared so far."""
        return [line.monitor.source for line in self._lines.values()]

    def poll(self) -> list[Alert]:
        """Examine the traces that have arrived since the last call.

        Returns
        -------
        list of Alert
            The new alerts.
        """
        return list(self._iter_alerts(lambda: False))

    def finish(self, grace_s: float = 10.0) -> list[Alert]:
        """Treat every line as ended, unless its file grows during this call.

        Parameters
        ----------
        grace_s : float, default 10
            The time limit for a backlog. What is left stays in the coverage as not examined.

        Returns
        -------
        list of Alert
            The new alerts.
        """
        deadline_s = time.monotonic() + grace_s

        def is_past_deadline() -> bool:
            return time.monotonic() >= deadline_s

        alerts = list(self._iter_alerts(is_past_deadline, force_end=True))
        while not is_past_deadline() and any(state.has_backlog for state in self._get_states()):
            alerts += self._iter_alerts(is_past_deadline, force_end=True)
        file_groups = read_file_groups(self._inputs, self._excluded)
        for line in self._lines.values():
            if file_groups.get(get_group_key(line.monitor.source.path), line.files) != line.files:
                line.monitor.mark_partial()
        return alerts

    def result(self) -> SurveyResult:
        """Get the result so far, which reads the lines again for the search across them.

        Returns
        -------
        SurveyResult
            Traces whose result could still change count as not examined.
        """
        result = self._take_snapshot()()
        return add_linear_features(result, self.lines, self._min_score, self._n_jobs)

    def follow(
        self,
        on_alert: Callable[[Alert], object],
        save: SaveCallback | None = None,
        *,
        stop: threading.Event | None = None,
        stop_after_s: float | None = None,
    ) -> SurveyResult:
        """Poll until told to stop, and then call `finish`.

        Parameters
        ----------
        on_alert : callable
            Called with each `Alert`.
        save : callable, optional
            Called with the result, its lines, and whether every line has ended: on another thread
            as the result changes, and once more at the end.
        stop : threading.Event, optional
            Stop when it is set.
        stop_after_s : float, optional
            Stop when no file has changed for this long.

        Returns
        -------
        SurveyResult
            The final result.
        """
        stop, timeout_s = stop or threading.Event(), stop_after_s or float("inf")
        self._last_activity_s, saved_revision = time.monotonic(), 0
        with ThreadPoolExecutor(1, "sparsight-save") as executor:
            next_save: Future[float] | None = None
            while not stop.is_set() and time.monotonic() - self._last_activity_s < timeout_s:
                started_s = time.monotonic()
                for alert in self._iter_alerts(stop.is_set):
                    on_alert(alert)
                is_due = next_save is None or (
                    next_save.done() and next_save.result() < time.monotonic()
                )
                if save and is_due and saved_revision != self._revision:
                    all_ended = all(state is LineState.ENDED for state in self._get_states())
                    next_save = executor.submit(
                        _save_snapshot, save, self._take_snapshot(), self.lines, all_ended
                    )
                    saved_revision = self._revision
                stop.wait(started_s + _POLL_INTERVAL_S - time.monotonic())
        for alert in self.finish():
            on_alert(alert)
        if not self._lines:
            paths = ", ".join(map(str, self._inputs))
            raise InputError(
                self.problem or f"no radar file appeared at {paths}; check the path.",
                code="no-lines",
            )
        line_results = [line.monitor.get_result() for line in self._lines.values()]
        emit_survey_warnings(self.lines, line_results, self._get_site())
        result = self.result()
        if save:
            save(result, self.lines, True)
        return result

    def _get_site(self) -> SiteModel:
        return self._site_tracker.get_site([line.name for line in self.lines])

    def _get_states(self) -> list[LineState]:
        return [line.monitor.state for line in self._lines.values()]

    def _take_snapshot(self) -> Callable[[], SurveyResult]:
        """Capture the current state in a function that any thread can evaluate later."""
        lines, getters = self.lines, [line.monitor.get_result for line in self._lines.values()]
        site = self._get_site()
        return lambda: combine_line_results(
            lines, [get_result() for get_result in getters], self.detector, self._threshold, site
        )

    def _iter_alerts(
        self, should_stop: Callable[[], bool], force_end: bool = False
    ) -> Iterator[Alert]:
        previous = self._file_groups
        self._file_groups = read_file_groups(self._inputs, self._excluded)
        changed = {key for key, files in self._file_groups.items() if files != previous.get(key)}
        growing = {
            get_group_key(line.monitor.source.path)
            for line in self._lines.values()
            if line.monitor.state.is_growing and line.monitor.source.error is None
        }
        if changed - growing or (changed and self.problem):
            self._list_lines()
        for line in self._lines.values():
            if (alerts := self._update_line(line, force_end)) is not None:
                self._revision += 1
                for alert in alerts:
                    (target,) = convert_target_depths([alert.target], self._get_site())
                    yield replace(alert, target=target)
                if should_stop():
                    return

    def _update_line(self, line: _WatchedLine, force_end: bool) -> list[Alert] | None:
        """Advance the state of one line. Return None if there was nothing to do."""
        monitor, state, now_s = line.monitor, line.monitor.state, time.monotonic()
        files = self._file_groups.get(get_group_key(monitor.source.path), {})
        status = files.get(monitor.source.path.name)
        if not status and line.files:  # The file was removed; its results are kept.
            monitor.state = LineState.ENDED
            return None if state is LineState.ENDED else []

        has_changed = files != line.files or line.changed_at_s is None
        if has_changed:
            previous = line.files.get(monitor.source.path.name)
            if status and previous and status != previous:
                is_append = (
                    status.inode == previous.inode and status.size_bytes > previous.size_bytes
                )
                if not is_append:
                    monitor.invalidate_results()
            age_s = time.time() - status.modified_ns / 1e9 if status and not previous else 0
            line.files, line.changed_at_s = files, now_s - max(age_s, 0)
        assert line.changed_at_s is not None
        at_end = (
            force_end
            or now_s - line.changed_at_s >= self._idle_timeout_s
            or not (state.is_growing or has_changed)
        )
        is_ending = at_end and state.is_growing
        if not (has_changed or state.has_backlog or is_ending):
            return None
        with single_threaded_blas():
            alerts = monitor.update_result(at_end)
        if has_changed or not is_ending:  # An idle timeout is not activity.
            self._last_activity_s = time.monotonic()
        return alerts

    def _list_lines(self) -> None:
        try:
            inputs = list(filter(self._contains_radar_files, self._inputs))
            sources = find_lines(inputs, **self._reading) if inputs else []
        except InputError as error:
            self.problem = str(error)
            emit_warning(self.problem, code=error.code)
            return
        self.problem, previous_lines, self._lines = None, self._lines, {}
        for source in sources:
            line = previous_lines.pop((source.path, source.channel), None) or _WatchedLine(
                LineMonitor(
                    source, self.detector, self._threshold, self._site_tracker, self._n_jobs
                )
            )
            # Sources hold partial functions, which `==` compares by identity.
            if pickle.dumps(source) != pickle.dumps(line.monitor.source):
                line.monitor.source, line.changed_at_s = source, None
            self._lines[source.path, source.channel] = line
        # The result of a removed file is kept. That of a renamed file is not.
        names = {source.name for source in sources}
        inodes = {status.inode for files in self._file_groups.values() for status in files.values()}
        for key, line in previous_lines.items():
            source = line.monitor.source
            status = line.files.get(source.path.name)
            if status and status.inode not in inodes and source.name not in names:
                self._lines[key] = line

    def _contains_radar_files(self, path: Path) -> bool:
        with suppress(InputError):
            return bool(list_radar_files([path], self._excluded))
        return False


def _save_snapshot(
    save: SaveCallback,
    get_result: Callable[[], SurveyResult],
    lines: list[LineSource],
    all_ended: bool,
) -> float:
    """Save, and return the earliest time of the next save. A full disk only raises a warning."""
    started_s = time.monotonic()
    try:
        save(get_result(), lines, all_ended)
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or error
        emit_warning(f"the results cannot be saved for now: {cause}", code="save-failed")
    now_s = time.monotonic()
    if all_ended:
        return now_s
    return now_s + max(_MIN_SAVE_INTERVAL_S, _SAVE_BACKOFF_FACTOR * (now_s - started_s))
