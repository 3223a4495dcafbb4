"""The detection network: a residual U-Net with strides 2, 4 and 8.

The output has stride 2, by a pixel shuffle of the stride 4 feature map.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsight.neural.network import Layer, ResidualNetwork, draw_parameters
from sparsight.neural.winograd import FloatArray

INPUT_CHANNELS = 3
OUTPUT_STRIDE = 2
SIZE_MULTIPLE = 8
"""The width and height of an input must be multiples of this."""
RECEPTIVE_RADIUS = 64
"""No input pixel further than this from an output cell affects it."""

_ARCHITECTURE = (
    (Layer.STEM, 32),
    (Layer.RESIDUAL, 32),
    (Layer.DOWNSAMPLE, 64),
    *[(Layer.RESIDUAL, 64)] * 2,
    (Layer.DOWNSAMPLE, 80),
    *[(Layer.RESIDUAL, 80)] * 4,
    (Layer.UPSAMPLE, 64),
    *[(Layer.RESIDUAL, 64)] * 2,
    (Layer.HEAD, 0),
)


def initialise_parameters(output_bias: FloatArray, rng: np.random.Generator) -> list[FloatArray]:
    """Draw random parameters of the detection network.

    Parameters
    ----------
    output_bias : ndarray of shape (outputs,)
        The initial value of each output channel.
    rng : numpy.random.Generator
        The source of randomness.

    Returns
    -------
    list of ndarray
        One matrix for each layer.
    """
    return draw_parameters(_ARCHITECTURE, INPUT_CHANNELS, output_bias, rng)


class Network(ResidualNetwork):
    """The detection network, whose input is from `compute_features`.

    Parameters
    ----------
    parameters : sequence of ndarray
        As from `initialise_parameters`. Create a new `Network` after changing them.
    """

    def __init__(self, parameters: Sequence[NDArray[np.floating]]) -> None:
        super().__init__(_ARCHITECTURE, parameters)
