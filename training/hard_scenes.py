"""Synthetic B-scans with the patterns that cause most errors on measured lines.

These are undulations of the ground wave, gravel under the surface, conduits within the direct wave,
extended targets that return many overlapping echoes, and the artefacts of processing and export.
"""

from typing import override

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from sparsight.recognition.detectors.pretrained.optimisation import LabelledImage
from training.scenes import Array, SceneBuilder, deposit_curve


def simulate_hard_scene(width: int, height: int, rng: np.random.Generator) -> LabelledImage:
    """Draw a scene as `simulate_scene` does, and add a random subset of the difficult patterns."""
    return _HardSceneBuilder(width, height, rng).build()


def simulate_street_scene(width: int, height: int, rng: np.random.Generator) -> LabelledImage:
    """Draw congested utilities in lossy soil: echoes with short flanks, some above others."""
    return _StreetSceneBuilder(width, height, rng).build()


class _HardSceneBuilder(SceneBuilder):
    @override
    def add_rows(self) -> None:
        super().add_rows()
        for _ in range(self.rng.poisson(0.7) if self.has_direct_wave else 0):
            self.add_surface_conduit()

    @override
    def add_isolated_targets(self) -> None:
        if self.draw_flag(0.4):
            return super().add_isolated_targets()
        position = self.width * self.rng.uniform(0.1, 0.9)
        amplitude = self.draw_phase() * self.draw_log_uniform(0.7, 2.2)
        if self.draw_flag(0.5):
            return self.add_rough_void(position, amplitude)
        return self.add_pipe_bundle(position, amplitude)

    @override
    def add_edges(self) -> None:
        super().add_edges()
        if self.has_direct_wave and self.draw_flag(0.4):
            self.add_surface_undulation()
        if self.draw_flag(0.2):
            self.add_gravel()

    def add_surface_conduit(self) -> None:
        """Add a conduit so shallow that its echo interferes with the direct wave."""
        rng, period = self.rng, self.period
        time = self.time_zero + period * rng.uniform(0.15, 0.8)
        amplitude = self.draw_phase() * self.draw_log_uniform(0.7, 2)
        radius = period * rng.uniform(0.3, 2.5)
        self.add_target(rng.uniform(0, self.width), time, amplitude, radius, rng.uniform(0.2, 0.7))

    def add_rough_void(self, position: float, amplitude: complex) -> None:
        """Add a domed, irregular roof of Huygens sources over a thick zone of reverberations."""
        rng, period, time = self.rng, self.period, self.target_time
        flank = self.compute_moveout(time - self.time_zero) / self.slope
        half_length, dome = flank * rng.uniform(0.4, 1.4), period * rng.uniform(0.3, 2)
        offsets = np.linspace(-1, 1, 9)
        delay, strength, spikes = 0.0, 1.0, self.target_spikes
        for _ in range(rng.integers(2, 8)):
            roughness = period * rng.uniform(0.03, 0.25) * rng.standard_normal(len(offsets))
            phase = amplitude * strength * self.draw_phase() * 0.4
            for offset, relief in zip(offsets, roughness, strict=True):
                self.add_hyperbola(
                    spikes, position + offset * half_length,
                    time + delay + dome * offset**2 + relief, phase * rng.uniform(0.5, 1.5),
                    decay=min(self.flank_decay, 2.5 * period),
                )  # fmt: skip
            delay += period * rng.uniform(0.8, 2)
            strength, spikes = rng.uniform(0.4, 1.1), self.clutter_spikes
        self.targets.append((position, time, half_length + 0.6 * flank))

    def add_pipe_bundle(self, position: float, amplitude: complex) -> None:
        """Add one target whose later, laterally offset echoes may be stronger than the first."""
        rng, period, time = self.rng, self.period, self.target_time
        radius = period * self.draw_log_uniform(0.3, 5)
        half_width = self.add_target(position, time, amplitude, radius, rng.uniform(0.3, 0.8))
        for _ in range(rng.integers(1, 6)):
            offset = rng.normal(0, 0.55)
            self.add_hyperbola(
                self.clutter_spikes, position + offset * half_width,
                time + period * (offset**2 + rng.uniform(0.7, 3.5)),
                amplitude * self.draw_phase() * rng.uniform(0.5, 1.4), skew=rng.normal(0, 0.6),
            )  # fmt: skip

    def add_surface_undulation(self) -> None:
        """Add a ground wave with periodic crests but no diffraction tails, as over tiles."""
        rng, period = self.rng, self.period
        phases = 2 * np.pi * self.distance / self.draw_log_uniform(12, 45)
        phases += rng.uniform(0, 7) + rng.uniform(0, 1) * self.draw_curve(20)
        times = self.time_zero + period * (
            rng.uniform(0, 0.55) + rng.uniform(0.02, 0.12) * np.cos(phases)
        )
        amplitudes = 1 + rng.uniform(0, 0.25) * np.cos(phases + rng.uniform(0, 7))
        deposit_curve(
            self.clutter_spikes, times, amplitudes * self.draw_phase() * rng.uniform(0.7, 3)
        )

    def add_gravel(self) -> None:
        """Add strong, unresolved scatterers in a thin layer under the surface."""
        rng, period = self.rng, self.period
        top, thickness = max(self.time_zero, 0), period * rng.uniform(0.5, 2.5)
        if self.targets and self.target_time < top + thickness + period:
            return
        strength, slope = self.draw_log_uniform(0.2, 0.8), self.slope * rng.uniform(0.7, 2.5)
        for _ in range(int(self.width * rng.uniform(0.4, 1.5))):
            self.add_hyperbola(
                self.clutter_spikes, rng.uniform(0, self.width), top + thickness * rng.random(),
                strength * self.draw_phase() * rng.rayleigh(0.7), slope=slope,
                decay=period * rng.uniform(0.2, 0.8),
            )  # fmt: skip

    @override
    def add_artefacts(self, pixels: Array) -> NDArray[np.float32]:
        """Also apply moving background removal and the quantisation of an 8-bit picture."""
        if self.draw_flag(0.15):
            pixels = pixels - uniform_filter1d(pixels, self.rng.integers(14, 60), axis=0)
        recorded = super().add_artefacts(pixels)
        if self.draw_flag(0.25):
            step = np.abs(recorded).max() / self.draw_log_uniform(30, 128)
            recorded = (np.rint(recorded / step + self.rng.random()) * step).astype(np.float32)
        return recorded


class _StreetSceneBuilder(SceneBuilder):
    def __init__(self, width: int, height: int, rng: np.random.Generator) -> None:
        super().__init__(width, height, rng)
        self.is_concrete = False
        self.flank_decay = self.period * self.draw_log_uniform(0.35, 2)
        self.clutter_level = self.draw_log_uniform(0.05, 0.35)

    @override
    def add_isolated_targets(self) -> None:
        rng, period = self.rng, self.period
        for _ in range(rng.integers(1, 3)):
            position, time = rng.uniform(0, self.width), self.target_time + rng.normal(0, period)
            time, amplitude = max(time, self.time_zero + period), self.draw_log_uniform(0.5, 1.3)
            for _ in range(rng.integers(1, 4)):
                radius, ringing = period * self.draw_log_uniform(0.1, 2), rng.uniform(0, 0.4)
                half_width = self.add_target(
                    position, time, amplitude * self.draw_phase(), radius, ringing
                )
                offset = rng.normal(0, 0.8)
                position += offset * half_width
                time += period * rng.uniform(1.8 if abs(offset) < 0.7 else 0, 3.5)
                amplitude *= self.draw_log_uniform(0.8, 1.8)
