"""Normalisation of sampling, DC level, gain, polarity and time zero to the training data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsight._core.errors import InputError
from sparsight.gpr.io.line_reader import LineReader
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.radargram import Radargram
from sparsight.recognition.normalisation.adjustment import (
    ConditionedLine,
    LineAdjustment,
    resample_window,
)
from sparsight.recognition.normalisation.reference_traces import (
    REFERENCE_TRACE_COUNT,
    DirectWaveArrival,
    ReferenceTraces,
)

_MAX_BAND_RATIO = 2.0
_BAND_WARNING_RATIO = 1.4
"""Soil and gain change the estimated period of one antenna by less than this ratio."""
_MAX_SPACING_RATIO = 8.0
_MIN_RESAMPLING_RATIO = 1.02
_MIN_COMMON_ENERGY_FRACTION = 0.2
_MIN_SIMILARITY = 0.7
_TEXTURE_WARNING_RATIO = 2.5
_LENGTH_WARNING_RATIO = 1.6
_UNKNOWN_BAND_MESSAGE = (
    "its band cannot be checked unless both it and the model have a sample interval"
)


class Conditioner:
    """Normalises lines to the acquisition settings of the training lines.

    All parameters of a line are estimated from its reference traces, so its windows are normalised
    identically. The output is float32 with zero DC level and a direct wave of unit root mean square
    and of the training polarity, whose first lobe ends at `arrival_sample_`. The background is not
    removed, and nothing after the direct wave is cropped.

    Attributes
    ----------
    dt_ns_, dx_m_, antenna_mhz_ : float or None
        Medians over the training lines that state them.
    n_samples_ : int
        Median trace length in normalised samples.
    period_samples_ : float
        Pulse period in normalised samples.
    direct_wave_ : ndarray or None
        Unit-norm template. None if the training lines have no direct wave, in which case polarity
        and time zero are unchanged.
    arrival_sample_ : int
        Sample of the direct wave in a normalised line.
    min_similarity_ : float
        Lowest cosine similarity of a training line to `direct_wave_`.
    texture_ranges_ : dict of str to (float, float)
        Training range of each statistic of `ReferenceTraces.compute_texture`.

    Notes
    -----
    A line without a sample interval has it inferred from the sample count or, with a warning, from
    the pulse period. The other differences from the training data are handled as follows.

    - The frequency band gives a warning beyond a factor of 1.4, and is refused beyond 2. Without
      sample intervals, the pulse length is refused beyond a factor of 4.
    - A coarser trace spacing gives a warning beyond a factor of 3, and is refused beyond 8.
    - A direct wave that is missing or of another shape gives a warning.
    - So do noise, reflection strength or width 2.5 times outside the training range, and a record
      1.6 times as long.
    """

    def fit(self, lines: Sequence[Radargram]) -> Conditioner:
        """Estimate the acquisition settings of the training lines.

        Parameters
        ----------
        lines : sequence of Radargram
            The training lines.

        Returns
        -------
        Conditioner
            This instance.
        """
        self.dt_ns_ = _compute_lower_median([line.dt_ns for line in lines])
        self.dx_m_ = _compute_lower_median([_estimate_trace_spacing_m(line) for line in lines])
        self.antenna_mhz_ = _compute_lower_median([line.antenna_mhz for line in lines])
        lines = [blank_header_samples(line) for line in lines]
        steps = np.array([self._compute_nominal_sample_step(line) or 1.0 for line in lines])
        periods = np.array([ReferenceTraces(line).estimate_period_samples() for line in lines])
        self.period_samples_ = float(np.median(periods / steps))
        self.n_samples_ = round(np.median([line.n_samples for line in lines] / steps))
        references = [self._read_reference_traces(LineReader.open_line(line))[0] for line in lines]

        self.direct_wave_: NDArray[np.float64] | None = None
        if (
            np.median([reference.compute_common_energy_fraction() for reference in references])
            >= _MIN_COMMON_ENERGY_FRACTION
        ):
            self.direct_wave_ = self._estimate_direct_wave(references)
        arrivals = [self._locate_direct_wave(reference) for reference in references]
        # Padding before the direct wave, for boxes that start before it.
        min_arrival_sample = 1.5 * self.period_samples_ if self.direct_wave_ is not None else 0
        self.arrival_sample_ = round(
            max(np.median([arrival.sample for arrival in arrivals]), min_arrival_sample)
        )
        self.min_similarity_ = min(arrival.similarity for arrival in arrivals)
        textures = list(map(_compute_relative_texture, references, arrivals, strict=True))
        self.texture_ranges_ = {
            name: (min(values), max(values))
            for name in ("echo", "noise", "width")
            if (values := [texture[name] for texture in textures if texture])
        }
        return self

    def apply(self, line: Radargram) -> ConditionedLine:
        """Normalise a line.

        Parameters
        ----------
        line : Radargram
            The line. `InputError` is raised if its band or trace spacing is incompatible.

        Returns
        -------
        ConditionedLine
            The normalised line and its domain shifts.
        """
        return self.estimate_adjustment(LineReader.open_line(line)).apply(line)

    def estimate_adjustment(self, line: LineReader) -> LineAdjustment:
        """Estimate the normalisation of a line, reading only its reference traces.

        Parameters
        ----------
        line : LineReader
            The line.

        Returns
        -------
        LineAdjustment
            The transform that `apply` would use.
        """
        reference, steps, domain_shifts = self._read_reference_traces(line)
        arrival = self._locate_direct_wave(reference)
        if arrival.similarity < min(_MIN_SIMILARITY, 0.9 * self.min_similarity_):
            domain_shifts.append(
                "its direct wave is missing or has another shape, so polarity, gain and time zero "
                "may be wrong"
            )
            if reference.compute_common_energy_fraction() < _MIN_COMMON_ENERGY_FRACTION:
                arrival = DirectWaveArrival(self.arrival_sample_, 1.0, reference.amplitude, 0.0)
        domain_shifts += self._describe_texture_shifts(
            _compute_relative_texture(reference, arrival)
        )

        if (length_ratio := len(reference.median_trace) / self.n_samples_) > _LENGTH_WARNING_RATIO:
            domain_shifts.append(f"its traces reach {length_ratio:.2g} times as deep")

        first = arrival.sample - self.arrival_sample_
        gain = arrival.polarity / arrival.amplitude
        return LineAdjustment(*steps, first, reference.dc_level, gain, tuple(domain_shifts))

    def _estimate_direct_wave(self, references: Sequence[ReferenceTraces]) -> NDArray[np.float64]:
        wavelets = []
        for reference in references:
            sample, polarity = reference.pick_first_arrival()
            wavelet = polarity * reference.extract_wavelet(sample, self.period_samples_)
            wavelets.append(wavelet / (np.linalg.norm(wavelet) or 1.0))
        # Align to the medoid: picks of different lobes would cancel in a plain mean.
        similarity_sums = np.abs(np.array(wavelets) @ np.array(wavelets).T).sum(axis=1)
        medoid = wavelets[int(similarity_sums.argmax())]
        total = np.zeros_like(medoid)
        for reference in references:
            arrival = reference.match_direct_wave(medoid, self.period_samples_)
            wavelet = reference.extract_wavelet(arrival.sample, self.period_samples_)
            total += arrival.polarity * wavelet / (arrival.amplitude or 1.0)
        return total / np.linalg.norm(total)

    def _locate_direct_wave(self, reference: ReferenceTraces) -> DirectWaveArrival:
        if self.direct_wave_ is None:
            return DirectWaveArrival(0, 1.0, reference.amplitude, 1.0)
        arrival = reference.match_direct_wave(self.direct_wave_, self.period_samples_)
        return replace(arrival, amplitude=arrival.amplitude or reference.amplitude)

    def _compute_nominal_sample_step(self, line: Radargram) -> float | None:
        """Return the line's samples per model sample, if both state `dt_ns`."""
        return self.dt_ns_ / line.dt_ns if self.dt_ns_ and line.dt_ns else None

    def _read_reference_traces(
        self, reader: LineReader
    ) -> tuple[ReferenceTraces, tuple[float, float], list[str]]:
        """Return the resampled reference traces, the sample and trace steps, and domain shifts."""
        dx_m = _estimate_trace_spacing_m(reader.metadata)
        trace_step = self.dx_m_ / dx_m if self.dx_m_ and dx_m else 1.0
        line = blank_header_samples(
            reader.load_leading_traces(round(REFERENCE_TRACE_COUNT * max(trace_step, 1)))
        )
        sample_step, domain_shifts = self._estimate_sample_step(line)
        if trace_step < 1 / _MAX_SPACING_RATIO:
            raise InputError(
                f"{line.name}: its traces are {dx_m:.3g} m apart and the model's were "
                f"{self.dx_m_:.3g} m apart, so targets could lie between them; check `dx_m`, or "
                "train on lines like this one.",
                code="incompatible-trace-spacing",
            )
        if trace_step < 1 / 3:
            domain_shifts.append(f"its traces are {1 / trace_step:.2g} times as far apart")
        sample_step, trace_step = (
            1.0 if _fold_ratio(step) < _MIN_RESAMPLING_RATIO else step
            for step in (sample_step, trace_step)
        )
        line, _ = resample_window(line, sample_step, trace_step)
        return ReferenceTraces(line), (sample_step, trace_step), domain_shifts

    def _estimate_sample_step(self, line: Radargram) -> tuple[float, list[str]]:
        period = ReferenceTraces(line).estimate_period_samples()
        period_step = period / self.period_samples_
        nominal_step = self._compute_nominal_sample_step(line)
        if nominal_step is not None and line.dt_ns is not None:
            mhz = 1e3 / (period * line.dt_ns)
            trained_mhz = mhz * period_step / nominal_step
            _check_frequency_band(line, mhz, trained_mhz)
            is_shifted = _fold_ratio(mhz / trained_mhz) > _BAND_WARNING_RATIO
            band_message = (
                f"its pulse is near {mhz:.0f} MHz and the model's near {trained_mhz:.0f} MHz"
            )
            return nominal_step, [band_message] if is_shifted else []
        if line.antenna_mhz and self.antenna_mhz_:
            _check_frequency_band(line, line.antenna_mhz, self.antenna_mhz_)

        # The period estimate is noisy. Prefer an exact step that is consistent with it: the same
        # sampling, or the same time window in another number of samples.
        length_step = line.n_samples / self.n_samples_
        exact_step = min((1.0, length_step), key=lambda step: _fold_ratio(step / period_step))
        if _fold_ratio(exact_step / period_step) <= _BAND_WARNING_RATIO:
            # If only one side states dt_ns, another trace length implies another instrument.
            is_band_unknown = length_step != 1 and (line.dt_ns is None) != (self.dt_ns_ is None)
            return exact_step, [
                f"it has {line.n_samples} samples per trace, and {_UNKNOWN_BAND_MESSAGE}"
            ] * is_band_unknown
        period_message = (
            f"its pulse lasts {period:.3g} samples and the model's {self.period_samples_:.3g}"
        )
        if _fold_ratio(period_step) > _MAX_BAND_RATIO**2:
            raise InputError(
                f"{line.name}: {period_message}, so it is from a very different band or holds no "
                "radar "
                "pulse; train on lines like this one, or detect without a model.",
                code="incompatible-band",
            )
        return period_step, [f"{period_message}, so it was resampled, and {_UNKNOWN_BAND_MESSAGE}"]

    def _describe_texture_shifts(self, texture: dict[str, float]) -> list[str]:
        # Only excesses are reported: a line without targets has weak reflections.
        templates = {
            "echo": "its echoes are {:.2g} times as strong as in any training line",
            "noise": "it has {:.2g} times the noise of any training line",
            "width": "its echoes span {:.2g} times as many traces as in any training line",
        }
        domain_shifts = []
        for name, (_, training_max) in self.texture_ranges_.items():
            # Noise below 5% of the reflection amplitude is harmless at any training noise level.
            floor = self.texture_ranges_["echo"][1] / 20 if name == "noise" else 0
            ratio = texture.get(name, 0) / max(training_max, floor)
            if ratio > _TEXTURE_WARNING_RATIO:
                domain_shifts.append(templates[name].format(ratio))
        if texture and self.texture_ranges_ and texture["echo"] > 2 * texture["noise"]:
            width_ratio = texture["width"] / self.texture_ranges_["width"][0]
            if width_ratio < 1 / _TEXTURE_WARNING_RATIO:
                domain_shifts.append(
                    f"its echoes span {width_ratio:.2g} times the traces of any training line"
                )
        return domain_shifts


def _check_frequency_band(line: Radargram, mhz: float, trained_mhz: float) -> None:
    if _fold_ratio(mhz / trained_mhz) > _MAX_BAND_RATIO:
        raise InputError(
            f"{line.name}: the band of its echoes is near {mhz:.0f} MHz but the model's is near "
            f"{trained_mhz:.0f} MHz, where targets look different; train on lines from this "
            "antenna and ground, or detect without a model.",
            code="incompatible-band",
        )


def _compute_relative_texture(
    reference: ReferenceTraces, arrival: DirectWaveArrival
) -> dict[str, float]:
    return {
        name: value if name == "width" else value / arrival.amplitude
        for name, value in reference.compute_texture().items()
    }


def _estimate_trace_spacing_m(line: Radargram) -> float | None:
    """Return `dx_m`, or else the mean spacing from marks or GPS."""
    return line.dx_m or (line.length_m or 0) / max(line.n_traces - 1, 1) or None


def _fold_ratio(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def _compute_lower_median(values: Sequence[float | None]) -> float | None:
    """Return the lower median of the values that are not None, which is one of those values."""
    known = sorted(value for value in values if value is not None)
    return float(known[(len(known) - 1) // 2]) if known else None
