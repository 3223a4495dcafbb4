"""The network's input channels, which do not depend on gain, zero level or wow."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from sparsight.neural.winograd import FloatArray
from sparsight.recognition.detectors.pretrained.network import INPUT_CHANNELS, SIZE_MULTIPLE

PERIOD_PIXELS = 6.0
"""The pulse period to which a line is resampled."""
HALF_WIDTH_PIXELS = 8.0
"""The hyperbola half-width at the centre of the training range."""
_DEWOW_PIXELS = 13
_BACKGROUND_PIXELS = 65
_AGC_PIXELS = (49, 21)
_AGC_FLOOR = 0.01
_MIN_ECHO_FRACTION = 1e-3


def compute_features(
    pixels: FloatArray, gain: float = 1.0, echo_level: float | None = None
) -> FloatArray:
    """Compute the input channels of a resampled line.

    The channels are the arcsinh of the dewowed samples, of the background-free samples, both
    relative to the RMS of the latter, and of the background-free samples after a local AGC.

    Parameters
    ----------
    pixels : ndarray of shape (width, height)
        A line on the pixel grid.
    gain : float
        Scales the first two channels before compression, for augmentation.
    echo_level : float, optional
        Replaces that RMS, for lines that share a gain.

    Returns
    -------
    ndarray of shape (padded width, padded height, INPUT_CHANNELS)
        Zero-padded at the end of both axes to multiples of `SIZE_MULTIPLE`.
    """
    width, height = pixels.shape
    dewowed, echoes = _extract_echoes(pixels)
    echo_rms = echo_level or _compute_echo_rms(dewowed, echoes)
    echoes /= echo_rms
    local_power = echoes**2
    for axis, size in enumerate(_AGC_PIXELS):
        local_power = uniform_filter1d(local_power, size, axis=axis)
    padded_shape = (width + -width % SIZE_MULTIPLE, height + -height % SIZE_MULTIPLE)
    features = np.zeros((*padded_shape, INPUT_CHANNELS), np.float32)
    features[:width, :height, 0] = 0.6 * _compute_arcsinh(dewowed * np.float32(gain / echo_rms))
    features[:width, :height, 1] = _compute_arcsinh(echoes * np.float32(gain))
    features[:width, :height, 2] = _compute_arcsinh(echoes / np.sqrt(local_power + _AGC_FLOOR**2))
    return features


def measure_echo_level(pixels: FloatArray) -> float:
    """Measure the level by which `compute_features` normalises a line by default.

    Parameters
    ----------
    pixels : ndarray of shape (width, height)
        A line on the pixel grid.

    Returns
    -------
    float
        The RMS of its background-free samples.
    """
    return _compute_echo_rms(*_extract_echoes(pixels))


def _extract_echoes(pixels: FloatArray) -> tuple[FloatArray, FloatArray]:
    dewowed = pixels - uniform_filter1d(pixels, _DEWOW_PIXELS, axis=1)
    return dewowed, dewowed - uniform_filter1d(dewowed, _BACKGROUND_PIXELS, axis=0)


def _compute_echo_rms(dewowed: FloatArray, echoes: FloatArray) -> float:
    # The floor keeps rounding errors from being amplified where all traces are equal.
    return float(
        max(np.sqrt(np.mean(echoes**2)), _MIN_ECHO_FRACTION * np.abs(dewowed).max(), 1e-20)
    )


def _compute_arcsinh(values: NDArray[np.floating]) -> NDArray[np.floating]:
    # NumPy vectorises log and sqrt with AVX2, but not arcsinh.
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)
