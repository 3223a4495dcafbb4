"""Real signals for the coding and learning benchmarks, split so that test signals are unseen."""

from functools import cache

import numpy as np
from common import get_data_directory
from PIL import Image
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from sparsight._core.normalisation import normalise_rows


def normalise_nonzero_rows(signals):
    return normalise_rows(signals[signals.any(axis=1)])


@cache
def read_traces(split):
    paths = sorted((get_data_directory() / "pgpr" / split / "images").iterdir())
    scans = [np.asarray(Image.open(path).convert("L"), float).T for path in paths]
    return normalise_nonzero_rows(np.concatenate([scan - scan.mean(axis=0) for scan in scans]))


def load_radar_traces(split, count):
    """Unit-norm P-GPR traces of 256 samples, less the mean trace of their scan."""
    traces = read_traces(split)
    return traces[np.random.default_rng(0).choice(len(traces), count, replace=False)]


def load_image_patches(split, count):
    """Unit-norm 8 x 8 grey patches less their mean: the photos' left two thirds, or the rest."""
    patches = []
    for name in ("china.jpg", "flower.jpg"):
        image = load_sample_image(name).mean(axis=2)
        part = image[:, :426] if split == "train" else image[:, 426:]
        patches.append(extract_patches_2d(part, (8, 8), max_patches=count, random_state=0))
    flat = np.concatenate(patches).reshape(-1, 64)
    flat = flat[flat.std(axis=1) > 0.1]
    flat = normalise_nonzero_rows(flat - flat.mean(axis=1, keepdims=True))
    return flat[np.random.default_rng(0).choice(len(flat), count, replace=False)]


SOURCES = {"traces": load_radar_traces, "patches": load_image_patches}
