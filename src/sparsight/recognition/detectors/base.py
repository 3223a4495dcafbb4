"""The interface of every detector."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.gpr.depth.site_fitting import fit_site_model
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.processing.pulse import estimate_dominant_period
from sparsight.gpr.processing.trace_quality import create_dead_line_error
from sparsight.gpr.radargram import Radargram
from sparsight.recognition.types.lines import Line
from sparsight.recognition.types.results import Detection
from sparsight.recognition.types.targets import Target, sort_by_score
from sparsight.recognition.windows.depths import convert_target_depths, pick_target_times
from sparsight.recognition.windows.partition import PredictionCache, WindowConfig
from sparsight.recognition.windows.reference import select_reference
from sparsight.recognition.windows.stitching import concatenate_results

_DEFAULT_CORE_TRACES, _DEFAULT_RECEPTIVE_RADIUS = 2048, 640


@dataclass(frozen=True)
class DetectorDescription:
    """What a result records about its detector. Fields that do not apply are None.

    Attributes
    ----------
    kind : str
        The name of the detector's class.
    limits : str or None
        What the detector cannot find, for the user to read.
    recipe : str or None
        The processing recipe, as TOML.
    dt_ns, dx_m : float or None
        The sampling of the training data.
    held_out : mapping or None
        The scores on held-out lines; see `TrainedDetector`.
    velocity_m_per_ns : float or None
        The velocity that the detector was given.
    adapted : bool or None
        Whether it learned online during the survey.
    kept_samples : list of int or None
        The samples that a `SampleSubset` was told to keep.
    kept_share : float or None
        The fraction of the samples that a `SampleSubset` drew at random.
    kept_seed : int or None
        The seed of that draw.
    """

    kind: str
    limits: str | None = None
    recipe: str | None = None
    dt_ns: float | None = None
    dx_m: float | None = None
    held_out: Mapping[str, Any] | None = None
    velocity_m_per_ns: float | None = None
    adapted: bool | None = None
    kept_samples: list[int] | None = None
    kept_share: float | None = None
    kept_seed: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Convert the description to JSON-compatible values.

        Returns
        -------
        dict
            The fields that are not None.
        """
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Sampling:
    """The sampling of the lines that a detector was trained on.

    Attributes
    ----------
    period_samples : float
        The dominant period of the pulse.
    sample_count : int
        The number of samples per trace.
    dt_ns, dx_m : float or None
        The sample interval and the trace spacing, if known.
    """

    period_samples: float
    sample_count: int
    dt_ns: float | None = None
    dx_m: float | None = None


class Detector(ABC):
    """Base class of the detectors. A subclass sets `threshold_` and implements `examine`.

    Attributes
    ----------
    classes_ : sequence of str
        The names of the target classes.
    threshold_ : float
        The score from which a candidate is listed as a target.
    is_online : bool
        Whether the detector learns from the windows that it examines. If so, windows are examined
        in order on one thread, and `commit_update` follows each one that is final.

    Examples
    --------
    >>> import sparsight as sp
    >>> class PeakDetector(Detector):
    ...     threshold_ = 0.5
    ...
    ...     def examine(self, line):
    ...         trace, sample = np.unravel_index(line.data.argmax(), line.data.shape)
    ...         return Detection([Target(line.name, "target", 1.0, int(trace), int(sample))])
    >>> data = np.tile(np.sin(np.arange(64.0)), (100, 1))
    >>> data[40, 30] = 3
    >>> [target.trace for target in PeakDetector().detect(sp.gpr.Radargram(data))]
    [40]
    """

    classes_: Sequence[str] = ("target",)
    threshold_: float
    is_online = False

    @abstractmethod
    def examine(self, line: Radargram) -> Detection:
        """Find every candidate in a radargram, taken as one piece.

        It may be called from several threads at once, and raises `InputError` to refuse a line.

        Parameters
        ----------
        line : Radargram
            A line as read from its file.

        Returns
        -------
        Detection
            The candidates, including those under the threshold.
        """

    def examine_subset(
        self, line: Radargram, recorded_samples: NDArray[np.float64] | None
    ) -> Detection:
        """Find every candidate in a radargram of which only some samples were recorded.

        Parameters
        ----------
        line : Radargram
            A line whose other samples are interpolated.
        recorded_samples : ndarray of shape (n_recorded,) or None
            The stored indices of the recorded samples; None means all. By default it is ignored.

        Returns
        -------
        Detection
            As from `examine`.
        """
        return self.examine(line)

    def detect(self, line: Radargram, min_score: float | None = None) -> list[Target]:
        """Find the targets in a line, with the windows and trace checks of `examine_survey`.

        Parameters
        ----------
        line : Radargram
            A line as read from its file.
        min_score : float, optional
            The lowest score to list; by default `threshold_`.

        Returns
        -------
        list of Target
            By descending score.
        """
        reader = LineReader.open_line(line)
        windows = self.configure_windows(reader).split_line(reader)
        result = concatenate_results([window.examine(window.reader.load()) for window in windows])
        if (faults := result.traces["quality"]["fault"]).all():
            raise create_dead_line_error(line.name, faults)
        threshold = self.threshold_ if min_score is None else min_score
        targets = [target for target in result.targets if target.rank_score >= threshold]
        if targets:
            masked_line = self.mask_unused_samples(line)
            reader = LineReader.open_line(masked_line)
            site = fit_site_model([masked_line], self.get_description().velocity_m_per_ns)
            if (model := site.depth_models.get(line.name)) is not None:
                targets = convert_target_depths(pick_target_times(targets, reader, model), site)
        return sort_by_score(targets)

    def mask_unused_samples(self, line: Line) -> Line:
        """Hide the samples that this detector ignores from depth estimation and linking too.

        Parameters
        ----------
        line : LineSource or Radargram
            An input line.

        Returns
        -------
        LineSource or Radargram
            By default `line` itself.
        """
        return line

    def configure_windows(self, reader: LineReader) -> WindowConfig:
        """Call `create_window_config` with sound reference traces, and enable drift correction.

        Parameters
        ----------
        reader : LineReader
            The whole line.

        Returns
        -------
        WindowConfig
            The settings for that line.
        """
        reader, direct_wave = select_reference(reader)
        return replace(self.create_window_config(reader), direct_wave=direct_wave)

    def create_window_config(self, reader: LineReader) -> WindowConfig:
        """Choose the windows of a line and the function that examines them.

        By default each window is passed to `examine` as a line of its own.

        Parameters
        ----------
        reader : LineReader
            The whole line. An override may raise `InputError` to refuse it.

        Returns
        -------
        WindowConfig
            The settings for that line.
        """
        return WindowConfig(self._examine_window, _DEFAULT_RECEPTIVE_RADIUS, _DEFAULT_CORE_TRACES)

    def get_description(self) -> DetectorDescription:
        """Describe the detector for the record of a run.

        Returns
        -------
        DetectorDescription
            Its kind and settings.
        """
        return DetectorDescription(type(self).__name__)

    def get_training_sampling(self) -> Sampling | None:
        """Get the sampling that the detector expects.

        Returns
        -------
        Sampling or None
            None if the detector accepts any sampling.
        """
        return None

    def estimate_period_samples(self, line: Radargram) -> float:
        """Estimate the dominant period of the pulse, from metadata where possible.

        Missing samples bias a spectral estimate towards long periods, so it is the last resort.

        Parameters
        ----------
        line : Radargram
            A line as read from its file.

        Returns
        -------
        float
            The period, in samples of `line`.
        """
        if sampling := self.get_training_sampling():
            if sampling.dt_ns and line.dt_ns:
                return sampling.period_samples * sampling.dt_ns / line.dt_ns
            if sampling.sample_count == line.n_samples:
                return sampling.period_samples
        elif line.antenna_mhz and line.dt_ns:
            return 1e3 / (line.antenna_mhz * line.dt_ns)
        return estimate_dominant_period(line)

    def create_online_detector(self) -> Detector | None:
        """Create a variant of this detector that learns online.

        Returns
        -------
        Detector or None
            A detector whose `is_online` is true, or None if there is no such variant.
        """
        return None

    def commit_update(self) -> None:  # noqa: B027
        """Keep what an online detector learned from the last window. Others do nothing."""

    def _examine_window(
        self, part: Radargram, first_row: int, cache: PredictionCache | None
    ) -> Detection:
        return self.examine(part)
