"""Residual convolutional networks, and their gradients.

The parameters are a list of matrices in execution order, each with its bias as the last row.
"""

from collections import deque
from collections.abc import MutableSequence, Sequence
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsight.neural.winograd import (
    FloatArray,
    apply_residual_block,
    backpropagate_residual_block,
    transform_filters,
)


class Layer(Enum):
    """A kind of layer.

    STEM and DOWNSAMPLE halve the resolution; UPSAMPLE and HEAD double it by a pixel shuffle.
    UPSAMPLE adds the input of the last DOWNSAMPLE.
    """

    STEM = auto()
    RESIDUAL = auto()
    DOWNSAMPLE = auto()
    UPSAMPLE = auto()
    HEAD = auto()


type Architecture = Sequence[tuple[Layer, int]]
"""Each layer with its output channel count, which is ignored for the head."""


def draw_parameters(
    architecture: Architecture,
    input_channels: int,
    output_bias: FloatArray,
    rng: np.random.Generator,
) -> list[FloatArray]:
    """Draw random parameters.

    Parameters
    ----------
    architecture : sequence of (Layer, int)
        The layers.
    input_channels : int
        Number of channels of an image.
    output_bias : ndarray of shape (outputs,)
        The initial value of each output channel.
    rng : numpy.random.Generator
        The source of randomness.

    Returns
    -------
    list of ndarray
        One matrix for each layer.
    """
    parameters, inputs = [], input_channels
    for layer, outputs in architecture:
        row_count, column_count, gain = {
            Layer.STEM: (16 * inputs, outputs, 1.4),
            Layer.RESIDUAL: (9 * inputs, outputs, 0.5),
            Layer.DOWNSAMPLE: (4 * inputs, outputs, 1.4),
            Layer.UPSAMPLE: (inputs, 4 * outputs, 0.5),
            Layer.HEAD: (inputs, 4 * len(output_bias), 0.05),
        }[layer]
        matrix = rng.normal(0, gain / np.sqrt(row_count), (row_count + 1, column_count))
        matrix[-1] = np.tile(output_bias, 4) if layer is Layer.HEAD else 0
        parameters.append(matrix.astype(np.float32))
        inputs = outputs
    return parameters


class ResidualNetwork:
    """Forward and backward passes for fixed parameters. Safe to share between threads.

    Parameters
    ----------
    architecture : sequence of (Layer, int)
        The layers.
    parameters : sequence of ndarray
        As from `draw_parameters`. Create a new network after changing them.
    """

    def __init__(
        self, architecture: Architecture, parameters: Sequence[NDArray[np.floating]]
    ) -> None:
        self.architecture = architecture
        self.parameters = [np.asarray(matrix, np.float32) for matrix in parameters]
        self._filters = self._transform_filters(adjoint=False)

    def predict(self, images: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the output maps and the last hidden layer, keeping no other activation.

        Parameters
        ----------
        images : ndarray of shape (batch, width, height, input_channels)
            The input.

        Returns
        -------
        outputs : ndarray of shape (batch, 2 * columns, 2 * rows, outputs)
            The network's outputs.
        hidden : ndarray of shape (batch, columns, rows, channels)
            The input of the head.
        """
        tape: deque[FloatArray] = deque(maxlen=1)
        return self.forward(images, tape), tape[0]

    def forward(
        self, images: FloatArray, tape: MutableSequence[FloatArray] | None = None
    ) -> FloatArray:
        """Compute the output maps.

        Parameters
        ----------
        images : ndarray of shape (batch, width, height, input_channels)
            The input.
        tape : list, optional
            Receives the input of each layer, for `backward`.

        Returns
        -------
        ndarray of shape (batch, 2 * columns, 2 * rows, outputs)
            The output maps.
        """
        state = skip = images
        for index, (layer, _) in enumerate(self.architecture):
            matrix = self.parameters[index]
            if layer is Layer.RESIDUAL:
                inputs, state = state, apply_residual_block(state, self._filters[index], matrix[-1])
            else:
                inputs = _extract_patches(state) if layer is Layer.STEM else np.maximum(state, 0)
                if layer is Layer.DOWNSAMPLE:
                    skip, inputs = state, _unshuffle_pixels(inputs)
                state = (_flatten(inputs) @ matrix[:-1]).reshape(*inputs.shape[:3], -1)
                state += matrix[-1]
                if layer in (Layer.UPSAMPLE, Layer.HEAD):
                    state = _shuffle_pixels(state)
                if layer is Layer.UPSAMPLE:
                    state += skip
            if tape is not None:
                tape.append(inputs)
        return state

    def backward(self, tape: Sequence[FloatArray], output_gradient: FloatArray) -> list[FloatArray]:
        """Compute the gradient of each parameter matrix.

        Parameters
        ----------
        tape : sequence of ndarray
            As filled by `forward`.
        output_gradient : ndarray with the shape of the output maps
            The gradient of the loss with respect to the output.

        Returns
        -------
        list of ndarray
            One matrix for each layer.
        """
        gradients, gradient, skip_gradient = [], output_gradient, None
        for index, (layer, _) in reversed(list(enumerate(self.architecture))):
            inputs = tape[index]
            if layer is Layer.UPSAMPLE:
                skip_gradient = gradient
            if layer in (Layer.UPSAMPLE, Layer.HEAD):
                gradient = _unshuffle_pixels(gradient)
            rows = _flatten(gradient)
            bias_gradient = np.ones(len(rows), np.float32) @ rows
            if layer is Layer.RESIDUAL:
                filters = self._adjoint_filters[index]
                gradient, weight_gradient = backpropagate_residual_block(inputs, filters, gradient)
            else:
                weight_gradient = _flatten(inputs).T @ rows
                if layer is not Layer.STEM:
                    gradient = (rows @ self.parameters[index][:-1].T).reshape(inputs.shape)
                    gradient *= inputs > 0
                if layer is Layer.DOWNSAMPLE:
                    gradient = _shuffle_pixels(gradient)
                    if skip_gradient is not None:
                        gradient += skip_gradient
                        skip_gradient = None
            gradients.append(np.vstack([weight_gradient, bias_gradient]))
        return gradients[::-1]

    @cached_property
    def _adjoint_filters(self) -> dict[int, FloatArray]:
        return self._transform_filters(adjoint=True)

    def _transform_filters(self, *, adjoint: bool) -> dict[int, FloatArray]:
        return {
            index: transform_filters(self.parameters[index][:-1], adjoint=adjoint)
            for index, (layer, _) in enumerate(self.architecture)
            if layer is Layer.RESIDUAL
        }


def _flatten(maps: FloatArray) -> FloatArray:
    return maps.reshape(-1, maps.shape[3])


def _extract_patches(images: FloatArray) -> FloatArray:
    """Return the 4 x 4 patches at stride 2 as channels."""
    batch_size, width, height, channel_count = images.shape
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0))).reshape(batch_size, width + 2, -1)
    windows = sliding_window_view(padded, (4, 4 * channel_count), axis=(1, 2))
    return windows[:, ::2, :: 2 * channel_count].reshape(batch_size, width // 2, height // 2, -1)


def _unshuffle_pixels(maps: FloatArray) -> FloatArray:
    batch_size, width, height, _ = maps.shape
    blocks = maps.reshape(batch_size, width // 2, 2, height // 2, -1).swapaxes(2, 3)
    return blocks.reshape(batch_size, width // 2, height // 2, -1)


def _shuffle_pixels(maps: FloatArray) -> FloatArray:
    batch_size, width, height, _ = maps.shape
    blocks = maps.reshape(batch_size, width, height, 2, -1).swapaxes(2, 3)
    return np.ascontiguousarray(blocks).reshape(batch_size, 2 * width, 2 * height, -1)
