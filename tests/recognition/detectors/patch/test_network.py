import numpy as np
import pytest
from scipy.ndimage import correlate

from sparsight.neural.optimiser import MuonOptimiser, orthogonalise_matrix
from sparsight.recognition.detectors.patch.loss import compute_loss_and_gradient
from sparsight.recognition.detectors.patch.model import BoxCoder
from sparsight.recognition.detectors.patch.network import (
    initialise_layers,
    run_backward_pass,
    run_forward_pass,
)

DILATIONS = (1, 3)
BOX_CELLS = np.array([5.0, 3.0])
BOXES = np.array([[1.2, 7.9, 0.4, 3.7], [6.1, 10.3, 2.2, 6.0], [70.0, 76.5, 1.0, 4.2]])


def create_random_layers(rng):
    layers = initialise_layers(3, 4, len(DILATIONS), np.zeros(6), rng)
    return [layer + rng.normal(0, 0.1, layer.shape) for layer in layers]


def test_forward_pass_matches_scipy_correlation():
    rng = np.random.default_rng(0)
    layers, features = create_random_layers(rng), rng.normal(size=(150, 7, 3))
    state = features @ layers[0][:-1] + layers[0][-1]
    for layer, dilation in zip(layers[1:-1], DILATIONS, strict=True):
        taps = np.zeros((2 * dilation + 1, 3, 4, 4))
        taps[::dilation] = layer[:-1].reshape(3, 3, 4, 4)
        active = np.maximum(state, 0)
        for input_channel, output_channel in np.ndindex(4, 4):
            state[..., output_channel] += correlate(
                active[..., input_channel],
                taps[..., input_channel, output_channel],
                mode="constant",
            )
        state += layer[-1]
    expected = np.maximum(state, 0) @ layers[-1][:-1] + layers[-1][-1]
    np.testing.assert_allclose(run_forward_pass(layers, DILATIONS, features), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [[0, 1, 1], [0, -1, 1], [-1, -1, -1], []])
def test_gradients_match_finite_differences(classes):
    rng = np.random.default_rng(1)
    layers, features = create_random_layers(rng), rng.normal(size=(80, 7, 3))
    labels = BOXES[: len(classes)], np.array(classes, int), BOX_CELLS, BoxCoder()
    activations = []
    _, gradient = compute_loss_and_gradient(
        run_forward_pass(layers, DILATIONS, features, activations), *labels
    )
    for index, layer_gradient in enumerate(
        run_backward_pass(layers, DILATIONS, activations, gradient)
    ):
        direction, losses = rng.normal(size=layer_gradient.shape), []
        for step in (1e-7, -1e-7):
            perturbed = [*layers[:index], layers[index] + step * direction, *layers[index + 1 :]]
            losses.append(
                compute_loss_and_gradient(
                    run_forward_pass(perturbed, DILATIONS, features), *labels
                )[0]
            )
        assert np.vdot(layer_gradient, direction) == pytest.approx(
            (losses[0] - losses[1]) / 2e-7, rel=1e-4
        )


def test_gradient_descent_recovers_label():
    outputs = np.zeros((12, 7, 6))
    for rate in np.geomspace(1, 0.001, 300):
        outputs -= (
            rate
            * compute_loss_and_gradient(outputs, BOXES[:1], np.array([1]), BOX_CELLS, BoxCoder())[1]
        )
    row, column, class_index = np.unravel_index(outputs[..., 4:].argmax(), (12, 7, 2))
    box = BoxCoder().decode_boxes(outputs[row, column][None], np.array([[row, column]]), BOX_CELLS)
    assert class_index == 1
    np.testing.assert_allclose(box, BOXES[:1], atol=0.02)


def test_orthogonalise_matrix_returns_polar_factor():
    matrix = np.random.default_rng(2).normal(size=(40, 6))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(orthogonalise_matrix(1e-6 * matrix), left @ right, atol=1e-3)
    assert not orthogonalise_matrix(0 * matrix).any()


def test_first_optimiser_step_is_polar_factor_for_hidden_weights_and_sign_elsewhere():
    rng = np.random.default_rng(3)
    layers = [np.ones((41, 6)), np.ones((7, 2))]
    gradients = [rng.normal(size=layer.shape) for layer in layers]
    MuonOptimiser(layers).apply_gradients(gradients, 0.1)
    left, _, right = np.linalg.svd(gradients[0][:-1], full_matrices=False)
    np.testing.assert_allclose(layers[0][:-1], 0.995 - 0.1 * left @ right, atol=1e-4)
    np.testing.assert_allclose(layers[0][-1], 1 - 0.025 * np.sign(gradients[0][-1]))
    np.testing.assert_allclose(layers[1], 1 - 0.025 * np.sign(gradients[1]))


def test_optimiser_minimises_ill_conditioned_quadratic():
    rng = np.random.default_rng(4)
    optima = [rng.normal(0, 0.3, shape) for shape in ((9, 4), (5, 2))]
    layers = [np.zeros_like(optimum) for optimum in optima]
    optimiser = MuonOptimiser(layers)
    for learning_rate in np.geomspace(0.2, 0.001, 400):
        gradients = [
            (layer - optimum) * np.geomspace(1, 30, layer.shape[1])
            for layer, optimum in zip(layers, optima, strict=True)
        ]
        optimiser.apply_gradients(gradients, learning_rate)
    for layer, optimum in zip(layers, optima, strict=True):
        np.testing.assert_allclose(layer, optimum, atol=0.01)
