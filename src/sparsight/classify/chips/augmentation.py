"""Random transforms of chips, for training a network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from sparsight._core.jit import kernel
from sparsight.classify.chips.features import Float32Array

_SHIFT, _LOG_GAMMA, _LOG_GAIN = 0.05, 0.6, 0.2
_SPECKLE_SIGMA_CELLS = 0.7
_BACKGROUND_RADII = (0.55, 0.9)  # the blend's ramp, as fractions of half the grid


@dataclass(frozen=True)
class Augmentation:
    """Ranges of random transforms. Each chip gets its own uniform draw from every range.

    Attributes
    ----------
    rotation_deg, log_zoom : float
        Maximum rotation, and maximum logarithm of the scale.
    mirror_rate, background_rate : float
        Probabilities of a horizontal flip, and of another chip's border.
    speckle, noise : float
        Maximum strengths of multiplicative and of additive noise.
    """

    rotation_deg: float
    log_zoom: float
    mirror_rate: float = 0.0
    background_rate: float = 0.0
    speckle: float = 0.0
    noise: float = 0.0

    def transform_chips(
        self,
        levels: Float32Array,
        field: float,
        grid_shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> Float32Array:
        """Resample chips in random poses, and change their intensities at random.

        Parameters
        ----------
        levels : ndarray of shape (n_chips, height, width)
            Intensities from 0 to 1.
        field : float
            Fraction of each side that the grid covers before zooming.
        grid_shape : tuple of int
            Rows and columns of the output.
        rng : Generator
            Draws the transforms.

        Returns
        -------
        ndarray of shape (n_chips, rows, columns)
            The transformed chips.
        """

        def draw_uniform(low: float, high: float) -> Float32Array:
            return rng.uniform(low, high, (len(levels), 1, 1)).astype(np.float32)

        def draw_grids(offset: float) -> Float32Array:
            return warp_chips(
                levels, field * self._draw_poses(len(levels), offset, rng), grid_shape
            )

        grids = draw_grids(0)
        if self.background_rate:
            borders = np.roll(draw_grids(0.5 / field), 1, axis=0)
            borders += np.median(grids - borders, axis=(1, 2), keepdims=True)
            rows, columns = (np.linspace(-1, 1, length) for length in grid_shape)
            ramp = np.interp(np.hypot(rows[:, None], columns), _BACKGROUND_RADII, (0, 1))
            grids += ramp * (draw_uniform(0, 1) < self.background_rate) * (borders - grids)
        grids = grids.clip(1e-4, 1) ** np.exp(draw_uniform(-_LOG_GAMMA, _LOG_GAMMA))
        if self.speckle:
            white = rng.standard_normal(grids.shape, np.float32)
            speckle = gaussian_filter(white, _SPECKLE_SIGMA_CELLS, axes=(1, 2))
            grids = np.minimum(grids * np.exp(draw_uniform(0, self.speckle) * speckle), 1)
        grids += draw_uniform(0, self.noise) * rng.standard_normal(grids.shape, np.float32)
        return grids * np.exp(draw_uniform(-_LOG_GAIN, _LOG_GAIN))

    def _draw_poses(
        self, count: int, offset: float, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """Return affine maps of shape (count, 2, 3), displaced diagonally by `offset`."""
        angles, zooms, aspects = rng.uniform(-1, 1, (3, count))
        angles *= np.radians(self.rotation_deg)
        cos, sin = np.cos(angles), np.sin(angles)
        rotations = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        scales = np.exp(self.log_zoom * np.column_stack([zooms + aspects / 2, zooms - aspects / 2]))
        scales[rng.random(count) < self.mirror_rate, 1] *= -1
        shifts = rng.uniform(-_SHIFT, _SHIFT, (count, 2)) + offset * rng.choice([-1, 1], (count, 2))
        return np.dstack([scales[:, :, None] * rotations, shifts])


def warp_chips(
    levels: Float32Array, transforms: NDArray[np.float64], grid_shape: tuple[int, int]
) -> Float32Array:
    """Resample each chip by bilinear interpolation, with reflection at the borders.

    Parameters
    ----------
    levels : ndarray of shape (n_chips, height, width)
        Chips of at least 2 x 2 pixels.
    transforms : ndarray of shape (n_chips, 2, 3) or (2, 3)
        Affine maps from grid to chip coordinates. Both are centred, in units of the geometric
        mean of the sides, so the identity covers the whole chip.
    grid_shape : tuple of int
        Rows and columns of the output.

    Returns
    -------
    ndarray of shape (n_chips, rows, columns)
        The resampled chips.
    """
    extents = np.array(levels.shape[1:], float)
    side = np.sqrt(extents.prod())
    to_pixels = np.append(extents / grid_shape, side)
    grids = np.empty((len(levels), *grid_shape), np.float32)
    pixel_transforms = np.broadcast_to(transforms * to_pixels, (len(levels), 2, 3)).copy()
    _fill_warped_grids(np.ascontiguousarray(levels), pixel_transforms, grids)
    return grids


@kernel
def _split_coordinate(offset: float, length: int) -> tuple[int, float]:
    """Return the pixel index and the fraction beyond it, for an offset from the centre."""
    last = length - 1
    position = max(last - abs(last - abs(offset + last / 2)), 0.0)
    index = min(int(position), last - 1)
    return index, position - index


@kernel
def _fill_warped_grids(
    levels: Float32Array, transforms: NDArray[np.float64], grids: Float32Array
) -> None:
    n_chips, n_rows, n_columns = grids.shape
    for chip in range(n_chips):
        image, matrix = levels[chip], transforms[chip]
        for row in range(n_rows):
            for column in range(n_columns):
                y, x = row - (n_rows - 1) / 2, column - (n_columns - 1) / 2
                top, down = _split_coordinate(
                    matrix[0, 0] * y + matrix[0, 1] * x + matrix[0, 2], image.shape[0]
                )
                left, right = _split_coordinate(
                    matrix[1, 0] * y + matrix[1, 1] * x + matrix[1, 2], image.shape[1]
                )
                upper = (1 - right) * image[top, left] + right * image[top, left + 1]
                lower = (1 - right) * image[top + 1, left] + right * image[top + 1, left + 1]
                grids[chip, row, column] = (1 - down) * upper + down * lower
