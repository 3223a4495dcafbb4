"""The network's engine, loss and resampling, against their mathematical definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsight.neural.winograd import (
    apply_residual_block,
    transform_filters,
)
from sparsight.recognition.detectors.pretrained import inference
from sparsight.recognition.detectors.pretrained.crops import AugmentedCropSampler
from sparsight.recognition.detectors.pretrained.loss import IGNORED_CLASS, LossWeights, compute_loss
from sparsight.recognition.detectors.pretrained.network import (
    RECEPTIVE_RADIUS,
    Network,
    initialise_parameters,
)
from sparsight.recognition.detectors.pretrained.optimisation import LabelledImage
from sparsight.recognition.detectors.pretrained.resampling import resample_axis
from sparsight.recognition.detectors.pretrained.weights import DEFAULT_WEIGHTS_PATH, load_weights


@given(width=st.integers(1, 11), height=st.integers(1, 11), channels=st.sampled_from([16, 48]))
@settings(max_examples=20, deadline=None)
def test_residual_block_equals_direct_convolution(width, height, channels):
    rng = np.random.default_rng([width, height])
    state = rng.standard_normal((2, width, height, channels), np.float32)
    taps = rng.standard_normal((3, 3, channels, channels), np.float32) / channels
    bias = rng.standard_normal(channels, np.float32)
    padded = np.pad(np.maximum(state, 0), ((0, 0), (1, 1), (1, 1), (0, 0)))
    expected = state + bias
    for i, j in np.ndindex(3, 3):
        expected += padded[:, i : i + width, j : j + height] @ taps[i, j]
    actual = apply_residual_block(state, transform_filters(taps.reshape(-1, channels)), bias)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_backward_matches_finite_differences_in_every_layer():
    rng = np.random.default_rng(0)
    parameters = initialise_parameters(np.zeros(5), rng)
    images, tape = rng.standard_normal((2, 40, 24, 3), np.float32), []
    cotangent = rng.standard_normal(Network(parameters).forward(images, tape).shape, np.float32)
    for index, gradient in enumerate(Network(parameters).backward(tape, cotangent)):
        step = 3e-3 * gradient / np.linalg.norm(gradient)
        values = []
        for sign in (1, -1):
            shifted = [
                *parameters[:index],
                parameters[index] + sign * step,
                *parameters[index + 1 :],
            ]
            values.append(np.sum(Network(shifted).forward(images) * cotangent, dtype=float))
        assert (values[0] - values[1]) / 2 == pytest.approx(np.sum(gradient * step), rel=0.02)


def test_loss_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    outputs, direction = rng.normal(size=(2, 20, 12, 6))
    geometry = np.array([[11.3, 9.1, 7, 6], [30.2, 14.5, 12, 5], [20, 3, 5, 6]])
    classes = np.array([0, 1, IGNORED_CLASS])
    _, gradient = compute_loss(outputs, geometry, classes, LossWeights(2.0, 1.5))
    after, before = (
        compute_loss(outputs + step * direction, geometry, classes, LossWeights(2.0, 1.5))[0]
        for step in (1e-6, -1e-6)
    )
    assert (after - before) / 2e-6 == pytest.approx(np.sum(gradient * direction), rel=1e-4)


def test_outputs_depend_only_on_the_receptive_field():
    network = Network(load_weights())
    images = np.random.default_rng(2).standard_normal((1, 256, 16, 3), np.float32)
    whole, part = network.forward(images), network.forward(images[:, : 96 + RECEPTIVE_RADIUS])
    np.testing.assert_allclose(part[:, :48], whole[:, :48], atol=2e-3)
    assert DEFAULT_WEIGHTS_PATH.stat().st_size < 10e6


def test_peaks_do_not_depend_on_the_tiling(monkeypatch):
    x, t = np.ogrid[:400, :48]
    pixels = np.sinc((t - np.hypot(16, 2 * (x % 50 - 25))) / 2).astype(np.float32)
    network = Network(load_weights())
    expected = inference.find_peaks(network, pixels, 1.0)
    monkeypatch.setattr(inference, "_TILE_PIXELS", 128)
    assert len(expected) >= 8
    np.testing.assert_allclose(
        inference.find_peaks(network, pixels, 1.0).geometry, expected.geometry, atol=0.01
    )


@pytest.mark.parametrize("step", [0.5, 1.0, 2.7])
def test_resample_axis_reproduces_a_ramp(step):
    ramp = np.tile(np.arange(100) + 0.5, (3, 1))
    actual = resample_axis(ramp, step, 1, start=10, count=20)
    np.testing.assert_allclose(actual[1], 10 + step * (np.arange(20) + 0.5), atol=0.03)


def test_crop_labels_follow_the_pixels():
    x, t = np.ogrid[:90, :70]
    blob = np.exp(-(((x + 0.5 - 30) / 6) ** 2) - ((t + 0.5 - 25) / 3) ** 2).astype(np.float32)
    line = LabelledImage(blob, np.array([[30.0, 25, 16, 6]]), np.array([0]))
    crops = AugmentedCropSampler([line], (64, 64), batch_size=30)(np.random.default_rng(0))
    levels = [
        crop.pixels[int(row[0]), int(row[1])] / crop.pixels.max()
        for crop in crops
        for row in crop.geometry[crop.classes == 0]
    ]
    assert len(levels) > 30
    assert min(levels) > 0.7
