"""3 x 3 convolutions by the Winograd algorithm F(4 x 4, 3 x 3), which needs 4 times fewer products.

Feature maps are C-contiguous float32 arrays of shape (batch, width, height, channels), with a
channel count that is a multiple of `CHANNEL_BLOCK`. Borders are zero-padded.

References
----------
A. Lavin and S. Gray, "Fast algorithms for convolutional neural networks", CVPR 2016.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight._core.jit import kernel
from sparsight._core.simd import aligned_empty, load_short, select_greater, store

type FloatArray = NDArray[np.float32]

CHANNEL_BLOCK = 16
_FILTER_TRANSFORM_1D = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_FILTER_TRANSFORM = np.kron(_FILTER_TRANSFORM_1D, _FILTER_TRANSFORM_1D).astype(np.float32)


def transform_filters(weights: FloatArray, *, adjoint: bool = False) -> FloatArray:
    """Transform convolution weights to the Winograd domain.

    Parameters
    ----------
    weights : ndarray of shape (9 * channels, channels)
        The taps, by lateral offset, time offset and input channel.
    adjoint : bool
        Whether to transform the weights of the adjoint convolution.

    Returns
    -------
    ndarray of shape (36, channels, channels)
        One matrix for each element of a 6 x 6 tile.
    """
    channel_count = weights.shape[1]
    taps = weights.reshape(9, channel_count, channel_count)
    if adjoint:
        taps = taps[::-1].transpose(0, 2, 1)
    return (_FILTER_TRANSFORM @ taps.reshape(9, -1)).reshape(36, channel_count, channel_count)


def apply_residual_block(state: FloatArray, filters: FloatArray, bias: FloatArray) -> FloatArray:
    """Compute ``state + convolve(relu(state)) + bias``.

    Parameters
    ----------
    state : ndarray of shape (batch, width, height, channels)
        The input of the block.
    filters : ndarray of shape (36, channels, channels)
        From `transform_filters`.
    bias : ndarray of shape (channels,)
        Added to every cell.

    Returns
    -------
    ndarray with the shape of `state`
        The output of the block.
    """
    tiles = _allocate_tiles(state)
    _transform_input_tiles(state, np.float32(0), tiles)
    output = aligned_empty(state.shape, np.float32)
    _accumulate_output_tiles(_multiply_tiles(tiles, filters), state, bias, state, False, output)
    return output


def backpropagate_residual_block(
    state: FloatArray, adjoint_filters: FloatArray, output_gradient: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute the gradients of `apply_residual_block`.

    Parameters
    ----------
    state : ndarray of shape (batch, width, height, channels)
        The input of the block.
    adjoint_filters : ndarray of shape (36, channels, channels)
        From `transform_filters` with ``adjoint=True``.
    output_gradient : ndarray with the shape of `state`
        The gradient of the loss with respect to the output.

    Returns
    -------
    state_gradient : ndarray with the shape of `state`
        With respect to the input.
    weight_gradient : ndarray of shape (9 * channels, channels)
        With respect to the untransformed weights.
    """
    channel_count = state.shape[3]
    gradient_tiles, activation_tiles = _allocate_tiles(state), _allocate_tiles(state)
    _transform_input_tiles(output_gradient, np.float32(-np.inf), gradient_tiles)
    _transform_activation_tiles(state, activation_tiles)
    filter_gradient = activation_tiles.transpose(1, 2, 0) @ gradient_tiles.transpose(1, 0, 2)
    weight_gradient = _FILTER_TRANSFORM.T[::-1].copy() @ filter_gradient.reshape(36, -1)
    products = _multiply_tiles(gradient_tiles, adjoint_filters)
    state_gradient = aligned_empty(state.shape, np.float32)
    zero_bias = np.zeros(channel_count, np.float32)
    _accumulate_output_tiles(products, output_gradient, zero_bias, state, True, state_gradient)
    return state_gradient, weight_gradient.reshape(-1, channel_count)


def _allocate_tiles(state: FloatArray) -> FloatArray:
    batch_size, width, height, channel_count = state.shape
    tile_count = batch_size * -(-width // 4) * -(-height // 4)
    return aligned_empty((tile_count, 36, channel_count), np.float32)


def _multiply_tiles(tiles: FloatArray, filters: FloatArray) -> FloatArray:
    products = aligned_empty(tiles.shape, np.float32)
    np.matmul(tiles.transpose(1, 0, 2), filters, out=products.transpose(1, 0, 2))
    return products


@kernel
def _transform_input(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """Multiply six vectors by the matrix B' of the reference."""
    even, odd = e - 4 * c, d - 4 * b
    far_even, far_odd = e - c, 2 * (d - b)
    first, last = 4 * a - 5 * c + e, 4 * b - 5 * d + f
    return first, even + odd, even - odd, far_even + far_odd, far_even - far_odd, last


@kernel
def _transform_output(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """Multiply six vectors by the matrix A' of the reference."""
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return a + even + far_even, odd + 2 * far_odd, even + 4 * far_even, odd + 8 * far_odd + f


@kernel
def _transform_activation(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Multiply four vectors by the matrix A of the reference."""
    even, odd, far_even, far_odd = a + c, b + d, a + 4 * c, 2 * b + 8 * d
    return a, even + odd, even - odd, far_even + far_odd, far_even - far_odd, d


@kernel
def _transform_input_tiles(state: FloatArray, floor: np.float32, tiles: FloatArray) -> None:
    """Transform the overlapping 6 x 6 tiles of ``maximum(state, floor)``."""
    batch_size, width, height, channel_count = state.shape
    scratch = np.zeros(36 * 16, np.float32)
    zero = load_short(scratch, 0)
    tile_offset = 0
    for image in range(batch_size):
        for left in range(-1, width - 1, 4):
            for top in range(-1, height - 1, 4):
                for channel in range(0, channel_count, 16):
                    for i in range(6):
                        offset = ((image * width + left + i) * height + top) * channel_count
                        for j in range(6):
                            value = zero
                            if 0 <= left + i < width and 0 <= top + j < height:
                                value = load_short(state, offset + j * channel_count + channel)
                                value = select_greater(value, floor, value, floor)
                            store(scratch, 96 * i + 16 * j, value)
                    for j in range(0, 96, 16):
                        values = _transform_input(
                            load_short(scratch, j),
                            load_short(scratch, j + 96),
                            load_short(scratch, j + 192),
                            load_short(scratch, j + 288),
                            load_short(scratch, j + 384),
                            load_short(scratch, j + 480),
                        )
                        for i in range(6):
                            store(scratch, j + 96 * i, values[i])
                    for i in range(6):
                        values = _transform_input(
                            load_short(scratch, 96 * i),
                            load_short(scratch, 96 * i + 16),
                            load_short(scratch, 96 * i + 32),
                            load_short(scratch, 96 * i + 48),
                            load_short(scratch, 96 * i + 64),
                            load_short(scratch, 96 * i + 80),
                        )
                        for j in range(6):
                            offset = tile_offset + (6 * i + j) * channel_count + channel
                            store(tiles, offset, values[j])
                tile_offset += 36 * channel_count


@kernel
def _transform_activation_tiles(state: FloatArray, tiles: FloatArray) -> None:
    """Apply the adjoint of the output transform to the 4 x 4 tiles of ``relu(state)``."""
    batch_size, width, height, channel_count = state.shape
    scratch = np.zeros(24 * 16, np.float32)
    zero = load_short(scratch, 0)
    tile_offset = 0
    for image in range(batch_size):
        for left in range(0, width, 4):
            for top in range(0, height, 4):
                for channel in range(0, channel_count, 16):
                    for i in range(4):
                        offset = ((image * width + left + i) * height + top) * channel_count
                        for j in range(4):
                            value = zero
                            if left + i < width and top + j < height:
                                value = load_short(state, offset + j * channel_count + channel)
                                value = select_greater(value, zero, value, zero)
                            store(scratch, 64 * i + 16 * j, value)
                    for j in range(0, 64, 16):
                        values = _transform_activation(
                            load_short(scratch, j),
                            load_short(scratch, j + 64),
                            load_short(scratch, j + 128),
                            load_short(scratch, j + 192),
                        )
                        for i in range(6):
                            store(scratch, j + 64 * i, values[i])
                    for i in range(6):
                        values = _transform_activation(
                            load_short(scratch, 64 * i),
                            load_short(scratch, 64 * i + 16),
                            load_short(scratch, 64 * i + 32),
                            load_short(scratch, 64 * i + 48),
                        )
                        for j in range(6):
                            offset = tile_offset + (6 * i + j) * channel_count + channel
                            store(tiles, offset, values[j])
                tile_offset += 36 * channel_count


@kernel
def _accumulate_output_tiles(
    products: FloatArray,
    residual: FloatArray,
    bias: FloatArray,
    mask: FloatArray,
    use_mask: bool,
    output: FloatArray,
) -> None:
    """Write ``residual + bias + convolution``; `use_mask` zeroes the last two where `mask` <= 0."""
    batch_size, width, height, channel_count = output.shape
    scratch = np.zeros(24 * 16, np.float32)
    zero = load_short(scratch, 0)
    tile_offset, stride = 0, 6 * channel_count
    for image in range(batch_size):
        for left in range(0, width, 4):
            for top in range(0, height, 4):
                for channel in range(0, channel_count, 16):
                    for j in range(6):
                        offset = tile_offset + j * channel_count + channel
                        values = _transform_output(
                            load_short(products, offset),
                            load_short(products, offset + stride),
                            load_short(products, offset + 2 * stride),
                            load_short(products, offset + 3 * stride),
                            load_short(products, offset + 4 * stride),
                            load_short(products, offset + 5 * stride),
                        )
                        for i in range(4):
                            store(scratch, 96 * i + 16 * j, values[i])
                    for i in range(min(4, width - left)):
                        values = _transform_output(
                            load_short(scratch, 96 * i),
                            load_short(scratch, 96 * i + 16),
                            load_short(scratch, 96 * i + 32),
                            load_short(scratch, 96 * i + 48),
                            load_short(scratch, 96 * i + 64),
                            load_short(scratch, 96 * i + 80),
                        )
                        offset = ((image * width + left + i) * height + top) * channel_count
                        for j in range(4):
                            if top + j < height:
                                index = offset + j * channel_count + channel
                                value = values[j] + load_short(bias, channel)
                                if use_mask:
                                    value = select_greater(
                                        load_short(mask, index), zero, value, zero
                                    )
                                store(output, index, value + load_short(residual, index))
                tile_offset += 36 * channel_count
