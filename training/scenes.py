"""Randomised synthetic B-scans on the network's pixel grid, with the apexes of their targets.

Each event is a travel-time curve with a complex amplitude. Events are deposited as spikes and
convolved with a random wavelet. Times and positions are in pixels; pixel i covers i to i + 1.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import uniform_filter1d

from sparsight._core.jit import kernel
from sparsight.recognition.detectors.pretrained.features import HALF_WIDTH_PIXELS, PERIOD_PIXELS
from sparsight.recognition.detectors.pretrained.loss import IGNORED_CLASS
from sparsight.recognition.detectors.pretrained.optimisation import LabelledImage
from sparsight.recognition.detectors.pretrained.resampling import resample_axis

type Array = NDArray[np.floating]

_OVERSAMPLING = 2
_MARGIN_PIXELS = 16
_MIN_POSITIVE_CONTRAST, _MIN_IGNORED_CONTRAST = 1.5, 0.8
_HALF_WIDTH_RANGE = (3.0, 24.0)


def simulate_scene(width: int, height: int, rng: np.random.Generator) -> LabelledImage:
    """Draw a scene with random targets, clutter, wavelet and recording artefacts."""
    return SceneBuilder(width, height, rng).build()


def simulate_dense_mat(width: int, height: int, rng: np.random.Generator) -> LabelledImage:
    """Draw a scene with a shallow, regular row of bars that are barely resolved."""
    return _DenseMatBuilder(width, height, rng).build()


def augment_full_wave_scene(
    scene: LabelledImage, width: int, height: int, rng: np.random.Generator
) -> LabelledImage:
    """Crop and stretch a full-wave scene, and give it a random wavelet, gain and artefacts."""
    return SceneBuilder(width, height, rng).build_from_full_wave(scene)


class SceneBuilder:
    def __init__(self, width: int, height: int, rng: np.random.Generator) -> None:
        self.width, self.height, self.rng = width, height, rng
        self.period = PERIOD_PIXELS * float(np.exp(np.clip(rng.normal(0, 0.22), -0.42, 0.55)))
        self.has_direct_wave = self.draw_flag(0.75)
        self.time_zero = self.period * (
            rng.uniform(0, 2.5) if self.has_direct_wave else -self.draw_log_uniform(0.3, 12)
        )
        self.is_concrete = self.draw_flag(0.45)
        self.times = np.arange(height, dtype=np.float32) + 0.5
        # The distance walked, at two positions in each trace, so that steep flanks do not alias.
        self.grid = (np.arange(_OVERSAMPLING * width) + 0.5) / _OVERSAMPLING
        speed = np.exp(self.draw_curve(rng.uniform(8, 40)) * rng.choice([0, 0.08, 0.25]))
        if self.draw_flag(0.08):
            speed[np.abs(self.grid - rng.uniform(0, width)) < rng.uniform(2, 15)] = 0.03
        self.speed = speed / speed.mean()
        self.distance = np.cumsum(self.speed) / _OVERSAMPLING
        first = max(self.time_zero + 0.8 * self.period, self.period)
        last = min(first + 4 * self.period, height) if self.draw_flag(0.8) else height - self.period
        self.target_time = rng.uniform(first, last if self.is_concrete else height - self.period)
        half_width = HALF_WIDTH_PIXELS * np.exp(np.clip(rng.normal(0, 0.42), -0.9, 1.0))
        self.slope = self.compute_moveout(self.target_time - self.time_zero) / half_width
        self.flank_decay = self.period * self.draw_log_uniform(0.4, 2.5 if self.is_concrete else 7)
        self.clutter_level = self.draw_log_uniform(0.025, 0.35 if self.is_concrete else 0.7)
        shape = (width, _OVERSAMPLING * (height + 2 * _MARGIN_PIXELS))
        self.target_spikes, self.clutter_spikes = np.zeros((2, *shape), np.complex64)
        self.transmission = np.ones(len(self.grid))
        self.surface_gain = 1.0
        self.targets: list[tuple[float, float, float]] = []

    def build(self) -> LabelledImage:
        rng = self.rng
        if self.draw_flag(0.82):
            self.add_rows() if self.is_concrete else self.add_isolated_targets()
        if not self.draw_flag(0.04):
            self.add_layers()
            self.add_scatterers()
            self.add_edges()
            self.add_rough_interfaces()
        spectrum = self.draw_wavelet(self.period)
        targets = self.convolve(self.target_spikes, spectrum)
        clutter = self.convolve(self.clutter_spikes, spectrum).real + self.draw_texture(spectrum)
        # Attenuation that the gain leaves uncorrected, or overcorrects.
        depth = (self.times - self.target_time) / self.height
        gain = np.exp(-rng.uniform(-1, 4 if self.is_concrete else 2.5) * depth.clip(-0.3, 1))
        if self.draw_flag(0.35):  # no gain at all: spherical spreading remains too
            ranges = np.maximum(self.times - self.time_zero, 0) + self.period
            spreading = (max(self.target_time - self.time_zero, 0) + self.period) / ranges
            gain = np.minimum(gain * spreading ** rng.uniform(0.5, 2), 40)
        self.surface_gain = float(max(gain.max(), 1) ** rng.uniform(0.5, 1))
        if self.has_direct_wave:
            gain *= (1 + (self.times - self.time_zero) / self.period).clip(0, 1)
        targets, clutter = targets * gain, clutter * gain + self.draw_noise()
        background = clutter + self.draw_direct_wave(gain)
        geometry, classes = self.label_targets(np.abs(targets), background)
        return LabelledImage(self.add_artefacts(targets.real + background), geometry, classes)

    def build_from_full_wave(self, scene: LabelledImage) -> LabelledImage:
        rng, (trace_count, sample_count) = self.rng, scene.pixels.shape
        steps = np.array([self.draw_log_uniform(0.6, 1.7), 2 * PERIOD_PIXELS * 0.9 / self.period])
        steps[0] = min(steps[0], trace_count / self.width)
        start = np.array([rng.uniform(0, trace_count - steps[0] * self.width), rng.uniform(-5, 16)])
        cycles = fft.rfftfreq(2 * sample_count) * 2 * PERIOD_PIXELS
        delay = np.exp(-2j * np.pi * cycles * rng.uniform(0.6, 1.6))
        response = np.exp(-rng.uniform(0, 2) * (cycles - 1.1) ** 2) * self.draw_phase()
        response *= 1 + rng.uniform(0, 0.4) * self.draw_phase() * delay
        mean_trace = scene.pixels.mean(axis=0)
        traces = scene.pixels - rng.uniform(0, 0.9) * mean_trace * (np.arange(sample_count) < 30)
        traces *= np.linspace(12, 0, sample_count).clip(0, 1)
        traces = fft.irfft(fft.rfft(traces, 2 * sample_count) * response)[:, :sample_count]
        traces *= np.exp(rng.uniform(-1.5, 3) * np.arange(sample_count) / sample_count)
        pixels = resample_axis(traces, steps[0], 0, start[0], self.width)
        pixels = resample_axis(pixels, steps[1], 1, start[1], self.height)
        echoes = pixels - np.median(pixels, axis=0)
        pixels /= np.abs(echoes).max()
        geometry = (scene.geometry - (*start, 0, 0)) / np.tile(steps, 2)
        geometry = geometry[((geometry[:, :2] > 0) & (geometry[:, :2] < pixels.shape)).all(axis=1)]
        peaks = [
            np.abs(echoes[int(x), max(int(t) - 2, 0) : int(t) + 3]).max() for x, t, *_ in geometry
        ]
        is_clear = np.array(peaks) > 0.2 * np.abs(echoes).max()
        is_clear &= np.minimum(geometry[:, 0], self.width - geometry[:, 0]) > 0.3 * geometry[:, 2]
        self.clutter_level = self.draw_log_uniform(0.01, 0.12)
        pixels += 0.4 * self.draw_noise() + self.draw_texture(self.draw_wavelet(self.period))
        return LabelledImage(
            self.add_artefacts(pixels), geometry, np.where(is_clear, 0, IGNORED_CLASS)
        )

    def draw_flag(self, probability: float) -> bool:
        return self.rng.random() < probability

    def draw_log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def draw_phase(self) -> complex:
        return complex(np.exp(2j * np.pi * self.rng.random()))

    def draw_curve(self, correlation_length: float) -> Array:
        """Draw a smooth random function of position with unit variance."""
        wavenumbers = self.rng.normal(0, 1 / correlation_length, (6, 1))
        phases = self.rng.uniform(0, 2 * np.pi, (6, 1))
        return np.cos((wavenumbers * self.grid + phases).astype(np.float32)).sum(axis=0) / 3**0.5

    def compute_moveout(self, time: float) -> float:
        """Return slope times offset at which a hyperbola with this apex time falls one period."""
        return float(np.sqrt((2 * max(time, 0) + self.period) * self.period))

    def add_hyperbola(
        self,
        spikes: NDArray[np.complex64],
        position: float,
        time: float,
        amplitude: complex,
        *,
        radius: float = 0.0,
        slope: float | None = None,
        decay: float | None = None,
        skew: float = 0.0,
        flat_length: float = 0.0,
    ) -> None:
        centre_time = max(time - self.time_zero, 0.3 * self.period) + radius
        _deposit_hyperbola(
            spikes, self.distance, float(position), float(time), complex(amplitude),
            float(centre_time), slope or self.slope, decay or self.flank_decay, skew,
            flat_length / 2,
        )  # fmt: skip

    def add_target(
        self, position: float, time: float, amplitude: complex, radius: float, ringing: float
    ) -> float:
        """Add a target with its reverberations and multiple, and return its half-width."""
        rng, period = self.rng, self.period
        slope = self.slope * np.exp(rng.normal(0, 0.07))
        if self.draw_flag(0.1):  # crossed obliquely
            slope *= rng.uniform(0.55, 1)
        decay = self.flank_decay * np.exp(rng.normal(0, 0.2))
        skew = rng.normal(0, 0.35)
        self.add_hyperbola(
            self.target_spikes, position, time, amplitude,
            radius=radius, slope=slope, decay=decay, skew=skew,
        )  # fmt: skip
        half_width = self.compute_moveout(max(time - self.time_zero, 0.3 * period) + radius) / slope
        self.targets.append((position, time, half_width))
        delay, narrowing = period * rng.uniform(0.8, 2.4), rng.uniform(0.2, 1)
        echo, phase_step = amplitude * rng.uniform(0.8, 1.3), self.draw_phase()
        for order in range(1, 12):
            echo *= ringing * phase_step
            if abs(echo) < 0.06 * abs(amplitude):
                break
            self.add_hyperbola(
                self.clutter_spikes, position + rng.normal(0, 0.06 * half_width),
                time + order * delay, echo, radius=radius - order * delay * narrowing,
                slope=slope, decay=decay * narrowing, skew=skew,
            )  # fmt: skip
        if self.has_direct_wave and self.draw_flag(0.5):
            multiple = amplitude * self.draw_phase() * rng.uniform(0.05, 0.45)
            multiple_time = max(2 * time - self.time_zero, time + period)
            self.add_hyperbola(
                self.clutter_spikes, position, multiple_time, multiple, slope=slope * 1.4
            )
        shadow = np.exp(-(((self.distance - position) / (0.6 * half_width)) ** 2))
        self.transmission *= 1 - min(abs(amplitude), 1) * 0.7 * shadow
        return float(half_width)

    def add_rows(self) -> None:
        """Add rows of bars, the multiples between neighbours, and conduits near the surface."""
        rng, period = self.rng, self.period
        time, amplitude = self.target_time, 1.0 + 0j
        for _ in range(rng.choice([1, 2, 3], p=[0.65, 0.28, 0.07])):
            radius = period * rng.uniform(0, 1.2)
            half_width = self.compute_moveout(time - self.time_zero + radius) / self.slope
            spacing = max(half_width * self.draw_log_uniform(0.85, 5), 5)
            irregularity, dropout = rng.choice([0.02, 0.1, 0.25]), rng.choice([0, 0.1, 0.4])
            start, stop = -spacing * rng.random(), self.width + spacing
            if self.draw_flag(0.4):
                start = rng.uniform(0, 0.7 * self.width)
                stop = start + spacing * rng.integers(2, 8)
            tilt, scatter = rng.normal(0, 0.04), period * rng.choice([0.03, 0.12, 0.3])
            ringing, coupling = rng.uniform(0, 0.5), rng.uniform(0, 0.45) * self.draw_phase()
            for nominal in np.arange(start, stop, spacing):
                if self.draw_flag(dropout):
                    continue
                position = nominal + rng.normal(0, irregularity * spacing)
                bar_time = time + tilt * (position - self.width / 2) + rng.normal(0, scatter)
                bar_time = max(bar_time, self.time_zero + 0.6 * period)
                bar_amplitude = amplitude * np.exp(rng.normal(0, 0.22))
                self.add_target(position, bar_time, bar_amplitude, radius, ringing)
                if self.draw_flag(0.05):  # lap splice
                    offset = max(half_width * rng.uniform(0.7, 1.2), 4.5)
                    lap_time = bar_time + period * rng.uniform(-0.2, 0.5)
                    self.add_target(position + offset, lap_time, bar_amplitude, radius, ringing)
                delay = max(self.slope * spacing / 2, period) * rng.uniform(1, 1.3)
                self.add_hyperbola(
                    self.clutter_spikes, position + spacing / 2, bar_time + delay,
                    coupling * bar_amplitude * min(1, 2 * half_width / spacing),
                )  # fmt: skip
            time += period * rng.uniform(0.6, 5)
            amplitude *= rng.uniform(0.4, 1)
        for _ in range(rng.poisson(0.8)):
            depth = period * self.draw_log_uniform(0.3, 4)
            conduit_time = max(self.time_zero, 0) + depth
            conduit = self.draw_phase() * self.draw_log_uniform(0.4, 1.5)
            position, radius = rng.uniform(0, self.width), period * rng.uniform(0, 1.5)
            self.add_target(position, conduit_time, conduit, radius, rng.uniform(0, 0.6))

    def add_isolated_targets(self) -> None:
        rng, period = self.rng, self.period
        for index in range(1 + rng.poisson(rng.choice([0.7, 3]))):
            time = self.target_time + (index > 0) * rng.normal(0, 0.25 * self.height)
            if not max(self.time_zero + 0.5 * period, 2) < time < self.height - 3:
                continue
            position = rng.uniform(0, self.width)
            amplitude = self.draw_phase() * self.draw_log_uniform(0.4, 1.8)
            if self.draw_flag(0.17):
                self.add_cavity(position, time, 1.3 * amplitude)
                continue
            radius = period * self.draw_log_uniform(0.1, 5)
            ringing = rng.uniform(0.5, 0.88) if self.draw_flag(0.3) else rng.uniform(0, 0.5)
            half_width = self.add_target(position, time, amplitude, radius, ringing)
            if self.draw_flag(0.25):  # internal reflections of a duct bank or a large pipe
                for _ in range(rng.integers(1, 5)):
                    self.add_hyperbola(
                        self.clutter_spikes, position + rng.normal(0, 0.45 * half_width),
                        time + period * rng.uniform(1, 4),
                        amplitude * self.draw_phase() * rng.uniform(0.3, 0.9),
                        decay=0.5 * self.flank_decay,
                    )  # fmt: skip
            if self.draw_flag(0.2):
                self.add_trench(position, time, half_width * rng.uniform(1, 2.5))

    def add_cavity(self, position: float, time: float, amplitude: complex) -> None:
        """Add a void: a flat or domed roof over irregular reverberations."""
        rng, period = self.rng, self.period
        flank = self.compute_moveout(time - self.time_zero) / self.slope
        length = flank * rng.uniform(0.3, 2)
        self.add_hyperbola(
            self.target_spikes, position, time, amplitude,
            flat_length=length, decay=period * rng.uniform(0.5, 2), skew=rng.normal(0, 0.4),
        )  # fmt: skip
        self.targets.append((position, time, flank + length / 2))
        thickness = period * rng.uniform(1.5, 6)
        for _ in range(rng.integers(4, 14)):
            self.add_hyperbola(
                self.clutter_spikes, position + rng.uniform(-0.6, 0.6) * (length + flank),
                time + 0.3 * period + thickness * rng.random(),
                amplitude * self.draw_phase() * rng.uniform(0.3, 0.9), slope=1.3 * self.slope,
                flat_length=length * rng.uniform(0, 0.6), decay=period * rng.uniform(0.3, 1.5),
            )  # fmt: skip

    def add_trench(self, position: float, bottom_time: float, half_width: float) -> None:
        """Add the one-sided diffractions of two trench walls."""
        rng = self.rng
        for side in (-1, 1):
            for _ in range(rng.integers(1, 4)):
                time = (
                    max(self.time_zero, 0) + (bottom_time - max(self.time_zero, 0)) * rng.random()
                )
                amplitude = self.draw_phase() * self.clutter_level * rng.uniform(0.5, 2)
                self.add_hyperbola(
                    self.clutter_spikes, position + side * half_width, time, amplitude,
                    skew=-side * rng.uniform(3, 8),
                )  # fmt: skip

    def add_layers(self) -> None:
        """Add flat, dipping, undulating and broken layers, and cross-bedding."""
        rng, period = self.rng, self.period
        for _ in range(rng.poisson(2)):
            length = self.draw_log_uniform(5, 70)
            relief = min(period * self.draw_log_uniform(0.05, 2.5), 0.3 * length)
            times = rng.uniform(max(self.time_zero, 0), self.height) + relief * self.draw_curve(
                length
            )
            times += rng.normal(0, rng.choice([0.01, 0.1, 0.35])) * (self.grid - self.width / 2)
            times += period * rng.uniform(0, 0.1) * self.draw_curve(2.5)
            strength = min(self.clutter_level * self.draw_log_uniform(0.7, 10), 2.5)
            fading = rng.uniform(0, 0.6) * self.draw_curve(self.draw_log_uniform(4, 40))
            amplitudes = strength * np.exp(fading - fading.max() / 2)
            if times.mean() > self.target_time and self.draw_flag(0.7):
                amplitudes *= self.transmission
                times += rng.normal(0, 0.3) * period * (1 - self.transmission)
            if self.draw_flag(0.3):
                amplitudes *= (2 * self.draw_curve(rng.uniform(10, 40)) + 1).clip(0, 1)
            if self.draw_flag(0.12):  # a fault or a step in the slab
                step = np.tanh((self.grid - rng.uniform(0, self.width)) / rng.uniform(0.5, 6))
                times += rng.normal(0, period) * step
            for _ in range(rng.choice([1, 2, 4, 9], p=[0.55, 0.25, 0.12, 0.08])):
                deposit_curve(self.clutter_spikes, times, amplitudes * self.draw_phase())
                times = times + period * (rng.uniform(0.6, 2) + 0.15 * self.draw_curve(15))
                amplitudes = amplitudes * rng.uniform(0.6, 1.1)

    def add_scatterers(self) -> None:
        """Add stones or aggregate: many diffractions at the level of the other clutter."""
        rng = self.rng
        if self.draw_flag(0.6):
            top = rng.uniform(max(self.time_zero, 0), 0.6 * self.height)
            bottom = self.height if self.draw_flag(0.6) else top + self.period * rng.uniform(0.5, 4)
            for _ in range(int(self.draw_log_uniform(12, 120))):
                self.add_hyperbola(
                    self.clutter_spikes, rng.uniform(-5, self.width + 5), rng.uniform(top, bottom),
                    self.draw_phase() * self.clutter_level * rng.uniform(0.2, 1.1),
                    decay=self.flank_decay * rng.uniform(0.2, 0.9), skew=rng.normal(0, 1),
                )  # fmt: skip

    def add_rough_interfaces(self) -> None:
        """Add reflectors as sums of Huygens sources, which diffract where they are irregular."""
        rng, period = self.rng, self.period
        for _ in range(rng.poisson(0.6)):
            is_back_wall = self.is_concrete and self.draw_flag(0.7)
            top = max(self.time_zero, 0)
            time = rng.uniform(top, self.height)
            if is_back_wall:
                time = self.target_time + period * rng.uniform(1.5, 7)
            elif self.draw_flag(0.3):
                time = top + period * rng.uniform(0, 1.5)
            if abs(time - self.target_time) < period and self.targets:
                continue
            half_width = self.compute_moveout(time - self.time_zero) / self.slope
            length = half_width * self.draw_log_uniform(0.15, 1)
            roughness = 0.05 if is_back_wall else rng.uniform(0.03, 0.25)
            times = time + period * (
                roughness * self.draw_curve(length) + rng.uniform(0, 0.7) * self.draw_curve(50)
            )
            amplitudes = 1 + rng.uniform(0, 0.5) * self.draw_curve(length)
            if time > self.target_time:
                amplitudes *= self.transmission
            stride = max(1, int(_OVERSAMPLING * half_width / 6))
            strength = self.draw_phase() * self.draw_log_uniform(0.1, 1.2)
            strength *= stride / (_OVERSAMPLING * half_width)
            for index in range(0, len(self.grid), stride):
                self.add_hyperbola(
                    self.clutter_spikes, self.distance[index], times[index],
                    strength * amplitudes[index], decay=min(self.flank_decay, 1.2 * period),
                )  # fmt: skip

    def add_edges(self) -> None:
        """Add air waves, tails of objects off the line, plate edges and columns of ringing."""
        rng, period = self.rng, self.period
        for _ in range(rng.poisson(0.35)):
            is_air_wave = self.draw_flag(0.5)
            position = self.width / 2 + rng.choice([-1, 1]) * (self.width / 2 + rng.uniform(4, 40))
            self.add_hyperbola(
                self.clutter_spikes, rng.uniform(0, self.width) if is_air_wave else position,
                rng.uniform(0.3 if is_air_wave else 0, 1) * self.height,
                self.draw_phase() * self.draw_log_uniform(0.1, 0.9), decay=12 * period,
                slope=min(self.slope / 3, 0.4) if is_air_wave else self.slope,
            )  # fmt: skip
        if self.draw_flag(0.12):
            self.add_hyperbola(
                self.clutter_spikes, rng.uniform(0, self.width), rng.uniform(0, self.height),
                self.draw_phase() * rng.uniform(0.3, 1.5), flat_length=rng.uniform(55, 150),
            )  # fmt: skip
        for _ in range(rng.poisson(1.5) if self.draw_flag(0.2) else 0):
            offsets = (self.grid - rng.uniform(0, self.width)) / self.draw_log_uniform(0.7, 10)
            amplitudes = np.exp(-np.minimum(offsets**4, 30)) * self.draw_log_uniform(0.2, 1.5)
            start = rng.uniform(self.time_zero, 0.5 * self.height)
            tilt, damping = rng.normal(0, 0.1) * period, rng.uniform(0.8, 1)
            for time in np.arange(start, self.height, period * rng.uniform(0.9, 2)):
                amplitudes = amplitudes * damping
                phase = self.draw_phase() * rng.uniform(0.4, 1)
                deposit_curve(self.clutter_spikes, time + tilt * offsets, amplitudes * phase)

    def draw_wavelet(self, period: float) -> NDArray[np.complex64]:
        """Draw the one-sided spectrum of a wavelet whose envelope peaks at 1 at time 0."""
        rng, length = self.rng, self.target_spikes.shape[1]
        cycles = np.arange(1, length // 4) * _OVERSAMPLING / length * period
        order = self.draw_log_uniform(1.3, 7)
        spectrum = np.exp(order * (np.log(cycles) + (1 - cycles**1.5) / 1.5)).astype(complex)
        echo_delay = rng.uniform(0.6, 1.6)
        spectrum *= 1 + rng.uniform(0, 0.45) * self.draw_phase() * np.exp(
            -2j * np.pi * cycles * echo_delay
        )
        spectrum *= np.exp(1j * rng.normal(0, 0.8) * (cycles - 1) ** 2)
        spectrum = np.concatenate([[0], spectrum * self.draw_phase()])
        envelope = np.abs(fft.ifft(spectrum, length))
        spectrum *= np.exp(2j * np.pi * np.arange(len(spectrum)) * envelope.argmax() / length)
        return (spectrum / (envelope.max() * _OVERSAMPLING)).astype(np.complex64)

    def convolve(
        self, spikes: NDArray[np.complex64], spectrum: NDArray[np.complex64]
    ) -> NDArray[np.complex64]:
        """Return the analytic signal on the pixel grid."""
        product = fft.fft(spikes)[:, : len(spectrum)] * spectrum
        signal = fft.ifft(product, spikes.shape[1] // _OVERSAMPLING)
        return signal[:, _MARGIN_PIXELS:-_MARGIN_PIXELS]

    def draw_texture(self, spectrum: NDArray[np.complex64]) -> Array:
        """Draw dip-limited random reflectivity with a smoothly varying level."""
        rng = self.rng
        shape = (self.width, len(spectrum), 2)
        noise = rng.standard_normal(shape, np.float32).view(np.complex64)[..., 0]
        frequencies = np.arange(1, len(spectrum) + 1) / (self.height + 2 * _MARGIN_PIXELS)
        dips = (fft.fftfreq(self.width)[:, None] / frequencies).astype(np.float32)
        spread, mean_dip = self.draw_log_uniform(0.05, 2.5), rng.choice([0, rng.normal(0, 0.3)])
        weights = (
            1 / (1 + ((dips - np.float32(mean_dip)) / spread) ** 2) ** rng.choice([1, 2]).item()
        )
        field = fft.ifft(noise * weights * spectrum, axis=0)
        texture = fft.irfft(field, self.height + 2 * _MARGIN_PIXELS)[:, : self.height]
        lateral = rng.uniform(0, 0.45) * self.draw_curve(rng.uniform(6, 40))[::_OVERSAMPLING, None]
        vertical = rng.uniform(0, 0.8) * np.cos(self.times / rng.uniform(5, 30) + rng.uniform(0, 7))
        if self.draw_flag(0.3):  # a band of strong clutter: at the surface, or below an interface
            top = max(self.time_zero, 0) if self.draw_flag(0.6) else rng.uniform(0, self.height)
            below = (self.times - top) / self.period
            band = np.exp(-np.where(below < 0, -2 * below, below / self.draw_log_uniform(0.6, 5)))
            vertical = vertical + np.log1p(self.draw_log_uniform(2, 15) * band)
        level = self.clutter_level * rng.uniform(0.15, 0.8) / texture.std()
        return level * texture * np.exp(lateral) * np.exp(vertical)

    def draw_noise(self) -> Array:
        rng = self.rng
        noise = rng.standard_normal((self.width, self.height), np.float32)
        if self.draw_flag(0.6):
            noise = uniform_filter1d(noise, rng.integers(2, 4), axis=1) * 1.5
        if self.draw_flag(0.3):
            noise = uniform_filter1d(noise, 2, axis=0) * 1.4
        growth = np.exp(rng.choice([0, rng.uniform(0, 3)]) * (self.times / self.height - 0.6))
        return self.draw_log_uniform(0.001, 0.25) * growth * noise

    def draw_direct_wave(self, gain: Array) -> Array:
        """Draw the direct wave with its coupling ripple, and horizontal antenna ringing."""
        rng, period = self.rng, self.period
        spikes = np.zeros_like(self.target_spikes)
        ripple = self.draw_curve(self.draw_log_uniform(1.5, 30))
        times = self.time_zero + period * self.draw_log_uniform(0.003, 0.1) * ripple
        coupling = 1 + self.draw_log_uniform(0.005, 0.15) * self.draw_curve(rng.uniform(2, 30))
        if self.has_direct_wave:
            if self.draw_flag(0.15):  # the antenna lifts, or crosses onto another surface
                step = np.tanh((self.grid - rng.uniform(0, self.width)) / rng.uniform(1, 8))
                times, coupling = times + rng.normal(0, 0.3) * period * step, coupling + 0.2 * step
            if self.draw_flag(0.3):  # near-field loading of the antenna by shallow targets
                loading = (1 - self.transmission) * (self.target_time - self.time_zero < 3 * period)
                times = times + rng.normal(0, 0.06) * period * loading
                coupling = coupling + rng.normal(0, 0.1) * loading
            amplitudes = coupling * self.draw_log_uniform(0.5, 10) * self.surface_gain
            deposit_curve(spikes, times, amplitudes * self.draw_phase())
            ground_wave = amplitudes * self.draw_phase() * rng.uniform(0, 0.6)
            deposit_curve(spikes, times + period * rng.uniform(0.4, 1.3), ground_wave)
        if self.draw_flag(0.5):
            level = self.draw_log_uniform(0.03, 0.7)
            variation = rng.choice([0, 0.15, 0.5]) * self.draw_curve(self.draw_log_uniform(2, 30))
            times = times + period * rng.choice([0, 0.1]) * self.draw_curve(rng.uniform(3, 30))
            for time in rng.uniform(0, self.height - 1, rng.integers(2, 20)):
                amplitudes = (coupling + variation) * level * gain[int(time)] * self.draw_phase()
                deposit_curve(spikes, times - self.time_zero + time, amplitudes)
        return self.convolve(spikes, self.draw_wavelet(period * rng.uniform(0.8, 1.3))).real

    def label_targets(self, envelope: Array, clutter: Array) -> tuple[Array, NDArray[np.integer]]:
        """Label each target by its contrast: positive, ignored, or too faint to be a target."""
        power = (clutter - uniform_filter1d(clutter, 41, axis=0)) ** 2
        rows, classes = [], []
        for position, time, half_width in self.targets:
            if not (self.distance[0] < position < self.distance[-1] and 0 < time < self.height):
                continue
            x = float(np.interp(position, self.distance, self.grid))
            left, right = np.interp(
                position + half_width * np.array([-1, 1]), self.distance, self.grid
            )
            edge_distance = min(x, self.width - x)
            if edge_distance > half_width:
                half_width = (right - left) / 2
            column, row, radius = int(x), int(time), int(2 * half_width) + 1
            nearby = power[max(column - radius, 0) : column + radius, max(row - 4, 0) : row + 3]
            contrast = envelope[column, row] / np.sqrt(nearby.mean())
            if contrast > _MIN_IGNORED_CONTRAST:
                is_clear = contrast > _MIN_POSITIVE_CONTRAST and edge_distance > 0.3 * half_width
                is_in_range = _HALF_WIDTH_RANGE[0] < half_width < _HALF_WIDTH_RANGE[1]
                rows.append((x, time, half_width, self.period))
                classes.append(0 if is_clear and is_in_range else IGNORED_CLASS)
        return np.reshape(rows, (-1, 4)), np.array(classes, int)

    def add_artefacts(self, pixels: Array) -> NDArray[np.float32]:
        """Apply trace jitter, gain errors, clipping, background removal and marker ticks."""
        rng = self.rng
        if self.draw_flag(0.3):
            jitter = rng.normal(0, self.draw_log_uniform(0.03, 0.4), (self.width, 1))
            pixels = pixels + jitter * np.gradient(pixels, axis=1)
        if self.draw_flag(0.3):
            pixels = pixels * rng.normal(1, rng.uniform(0, 0.1), (self.width, 1))
        if self.draw_flag(0.15):
            pixels = pixels - pixels.mean(axis=0)
        if self.draw_flag(0.1):
            power = uniform_filter1d(pixels**2, int(self.period * rng.uniform(2, 8)), axis=1)
            pixels = pixels / np.sqrt(np.abs(power) + 0.03 * power.mean())
        peak = np.abs(pixels).max()
        if self.draw_flag(0.4):
            peak = max(peak * rng.uniform(0.15, 0.9), 2 * pixels.std())
            pixels = pixels.clip(-peak, peak)
        if self.draw_flag(0.12):
            spacing, length = rng.integers(12, 70), int(rng.uniform(0.05, 0.25) * self.height)
            pixels[rng.integers(spacing) :: spacing, :length] += peak * rng.uniform(-2, 2)
        if self.draw_flag(0.08):
            start = rng.integers(self.width)
            pixels[start : start + rng.integers(1, 3)] *= rng.choice([0, 3])
        return pixels.astype(np.float32)


class _DenseMatBuilder(SceneBuilder):
    def __init__(self, width: int, height: int, rng: np.random.Generator) -> None:
        super().__init__(width, height, rng)
        self.is_concrete = True
        self.time_zero = self.period * rng.uniform(-0.7, 1.2)
        self.target_time = max(self.time_zero, 0) + self.period * self.draw_log_uniform(0.7, 3)
        self.half_width = self.draw_log_uniform(5.5, 16)
        self.slope = self.compute_moveout(self.target_time - self.time_zero) / self.half_width
        self.flank_decay = self.period * self.draw_log_uniform(0.25, 1.5)
        self.clutter_level = self.draw_log_uniform(0.02, 0.15)

    def add_rows(self) -> None:
        rng, period = self.rng, self.period
        spacing = max(self.half_width * rng.uniform(0.75, 1.9), 5.5)
        times = self.target_time + period * rng.uniform(0, 0.25) * self.draw_curve(30)
        irregularity, ringing = rng.uniform(0, 0.12), rng.uniform(0, 0.35)
        for nominal in np.arange(-spacing * rng.uniform(1, 2), self.width + 2 * spacing, spacing):
            position = nominal + rng.normal(0, irregularity * spacing)
            time = np.interp(position, self.grid, times) + rng.normal(0, 0.04 * period)
            self.add_target(position, time, np.exp(rng.normal(0, 0.15)), 0.1 * period, ringing)


@kernel
def _deposit_spike(
    spikes: NDArray[np.complex64], index: int, time: float, amplitude: complex
) -> None:
    position = (time - 0.5 + _MARGIN_PIXELS) * _OVERSAMPLING
    if 0 <= position < spikes.shape[1] - 1:
        row = int(position)
        fraction = position - row
        spikes[index // _OVERSAMPLING, row] += amplitude * ((1 - fraction) / _OVERSAMPLING)
        spikes[index // _OVERSAMPLING, row + 1] += amplitude * (fraction / _OVERSAMPLING)


@kernel
def deposit_curve(
    spikes: NDArray[np.complex64], times: Array, amplitudes: NDArray[np.complexfloating]
) -> None:
    for index in range(len(times)):
        _deposit_spike(spikes, index, times[index], amplitudes[index])


@kernel
def _deposit_hyperbola(
    spikes: NDArray[np.complex64],
    distance: Array,
    position: float,
    apex_time: float,
    amplitude: complex,
    centre_time: float,
    slope: float,
    decay: float,
    skew: float,
    flat_half_length: float,
) -> None:
    """Deposit a hyperbola whose amplitude falls by a factor e for each `decay` of moveout."""
    for index in range(len(distance)):
        offset = distance[index] - position
        lateral = slope * max(abs(offset) - flat_half_length, 0.0)
        moveout = max(np.sqrt(centre_time**2 + lateral**2) - centre_time, 0.0)
        if moveout < 5 * decay:
            side = np.sign(offset) * np.sqrt(moveout / (moveout + 3))
            weight = np.exp(-moveout / decay) * min(max(1 + skew * side, 0.05), 1.3)
            _deposit_spike(spikes, index, apex_time + moveout, amplitude * weight)
