"""The Muon optimiser for hidden weights, with Adam for the biases and the head."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MOMENTUM = 0.9
_SECOND_MOMENT_DECAY = 0.99
_ADAM_RATE_FACTOR = 0.25
_WEIGHT_DECAY = 0.05
_EPSILON = 1e-12


class MuonOptimiser:
    """Updates weight matrices in place.

    Hidden weights follow their orthogonalised Nesterov momentum (Muon), which needs no
    normalisation layers and converges faster than Adam within a few thousand steps.

    Parameters
    ----------
    layers : sequence of ndarray
        The weight matrices, each with its bias as the last row. The last matrix is the head.
    """

    def __init__(self, layers: Sequence[NDArray[np.floating]]) -> None:
        self.layers = layers
        self.first_moments = [np.zeros_like(layer) for layer in layers]
        self.second_moments = [np.zeros_like(layer) for layer in layers]
        self.n_steps = 0

    def apply_gradients(
        self, gradients: Sequence[NDArray[np.floating]], learning_rate: float
    ) -> None:
        """Take one optimisation step.

        Parameters
        ----------
        gradients : sequence of ndarray
            The gradient of each weight matrix.
        learning_rate : float
            Spectral norm of the update of a hidden weight matrix.
        """
        self.n_steps += 1
        bias_correction = (1 - _SECOND_MOMENT_DECAY**self.n_steps) ** 0.5 / (
            1 - _MOMENTUM**self.n_steps
        )
        states = zip(self.layers, gradients, self.first_moments, self.second_moments, strict=True)
        for layer, gradient, first_moment, second_moment in states:
            first_moment += (1 - _MOMENTUM) * (gradient - first_moment)
            adam_rows = slice(None) if layer is self.layers[-1] else slice(-1, None)
            second_moment[adam_rows] += (1 - _SECOND_MOMENT_DECAY) * (
                gradient[adam_rows] ** 2 - second_moment[adam_rows]
            )
            layer[adam_rows] -= (
                _ADAM_RATE_FACTOR
                * learning_rate
                * bias_correction
                * first_moment[adam_rows]
                / (second_moment[adam_rows] ** 0.5 + _EPSILON)
            )
            if layer is not self.layers[-1]:
                nesterov_momentum = _MOMENTUM * first_moment[:-1] + (1 - _MOMENTUM) * gradient[:-1]
                layer[:-1] *= 1 - learning_rate * _WEIGHT_DECAY
                layer[:-1] -= learning_rate * orthogonalise_matrix(nesterov_momentum)


def compute_rate_factor(
    step: int, step_count: int, warm_up_steps: int = 20, decay_fraction: float = 0.6
) -> float:
    """Compute the learning rate schedule: linear warm-up, a plateau, and linear decay.

    Parameters
    ----------
    step, step_count : int
        Index of the step, and the total number of steps.
    warm_up_steps : int, default 20
        Length of the warm-up.
    decay_fraction : float, default 0.6
        Fraction of the steps over which the rate decays.

    Returns
    -------
    float
        Factor on the peak learning rate.
    """
    return min((step + 1) / warm_up_steps, 1, (1 - step / step_count) / decay_fraction)


def orthogonalise_matrix(matrix: NDArray[np.floating]) -> NDArray[np.floating]:
    """Approximate the orthogonal polar factor, damping negligible singular values.

    Parameters
    ----------
    matrix : ndarray of shape (n_rows, n_columns)
        A matrix with ``n_rows >= n_columns``.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        The matrix with its singular values mapped to about 1.
    """
    eigenvalues, eigenvectors = np.linalg.eigh((matrix.T @ matrix).astype(np.float64))
    scales = 1 / np.sqrt(np.abs(eigenvalues) + 1e-5 * eigenvalues[-1] + _EPSILON**2)
    return matrix @ ((eigenvectors * scales) @ eigenvectors.T).astype(matrix.dtype)
