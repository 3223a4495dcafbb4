"""Rebuild the pretrained weights on a CPU, in four seeded stages.

python -m training DATA_DIRECTORY [--hold-out SET] [--checkpoints DIRECTORY] [-o WEIGHTS.npz]
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import track

from sparsight.recognition.detectors.pretrained.crops import AugmentedCropSampler
from sparsight.recognition.detectors.pretrained.network import Network, initialise_parameters
from sparsight.recognition.detectors.pretrained.optimisation import (
    BatchSampler,
    LabelledImage,
    train_network,
)
from sparsight.recognition.detectors.pretrained.weights import (
    DEFAULT_WEIGHTS_PATH,
    load_weights,
    save_weights,
)
from training.full_wave import simulate_full_wave_scene
from training.hard_scenes import simulate_hard_scene, simulate_street_scene
from training.measured import MEASURED_SETS, load_measured_set
from training.scenes import augment_full_wave_scene, simulate_dense_mat, simulate_scene

SCENE_SHAPES = ((96, 64), (128, 64), (64, 96), (96, 96), (128, 128), (32, 64))
BATCH_PIXELS = 20_000
FULL_WAVE_SCENE_COUNT = 300
OUTPUT_BIAS = np.array([0, 0, 0, 0, -4], np.float32)
SIMULATED_STAGES = (
    (1500, 0.02, simulate_scene),
    (5000, 0.012, simulate_scene),
    (5000, 0.008, simulate_hard_scene),
)
"""The step count, learning rate and simulator of each stage on simulated scenes only."""
MIXED_STAGE = (700, 0.006)


def sample_synthetic_batch(
    simulate: Callable[[int, int, np.random.Generator], LabelledImage], rng: np.random.Generator
) -> list[LabelledImage]:
    width, height = SCENE_SHAPES[rng.integers(len(SCENE_SHAPES))]
    count = min(4, round(BATCH_PIXELS / width / height))
    return [simulate(width, height, rng) for _ in range(count)]


def sample_full_wave_batch(
    scenes: list[LabelledImage], rng: np.random.Generator
) -> list[LabelledImage]:
    full_wave = augment_full_wave_scene(scenes[rng.integers(len(scenes))], 64, 64, rng)
    return [full_wave, *(simulate_scene(64, 64, rng) for _ in range(3))]


def sample_dense_mat_batch(rng: np.random.Generator) -> list[LabelledImage]:
    return [simulate_dense_mat(64, 48, rng)]


def create_measured_samplers(
    data_directory: Path, names: list[str], network: Network
) -> Iterator[BatchSampler]:
    for name in names:
        images = list(load_measured_set(data_directory / name, network))
        yield AugmentedCropSampler(images, (64, 64), batch_size=2, invert_probability=0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, help=f"contains {', '.join(MEASURED_SETS)}")
    parser.add_argument("--hold-out", choices=MEASURED_SETS, nargs="*", default=[])
    parser.add_argument("--checkpoints", type=Path, default=Path("build/checkpoints"))
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_WEIGHTS_PATH)
    arguments = parser.parse_args()
    arguments.checkpoints.mkdir(parents=True, exist_ok=True)

    full_wave_scenes = [
        simulate_full_wave_scene(np.random.default_rng([0, 1, index]))
        for index in track(range(FULL_WAVE_SCENE_COUNT), "Full-wave scenes")
    ]
    sample_with_full_wave = partial(sample_full_wave_batch, full_wave_scenes)
    parameters = initialise_parameters(OUTPUT_BIAS, np.random.default_rng(0))
    for stage, (step_count, learning_rate, simulate) in enumerate(SIMULATED_STAGES):
        checkpoint = arguments.checkpoints / f"stage-{stage + 1}.npz"
        sample_synthetic = partial(sample_synthetic_batch, simulate)
        if not checkpoint.exists():
            trained = train_network(
                parameters,
                [sample_synthetic, sample_synthetic, sample_with_full_wave],
                step_count=step_count,
                learning_rate=learning_rate,
                seed=stage,
                track_steps=partial(track, description=f"Stage {stage + 1}"),
            )
            np.savez(checkpoint, *trained)
        parameters = load_weights(checkpoint)

    sample_streets = partial(sample_synthetic_batch, simulate_street_scene)
    names = [name for name in MEASURED_SETS if name not in arguments.hold_out]
    measured = create_measured_samplers(arguments.data_directory, names, Network(parameters))
    parameters = train_network(
        parameters,
        [
            sample_synthetic,
            sample_streets,
            sample_with_full_wave,
            sample_dense_mat_batch,
            *measured,
        ],
        step_count=MIXED_STAGE[0],
        learning_rate=MIXED_STAGE[1],
        seed=len(SIMULATED_STAGES),
        track_steps=partial(track, description="Measured sets"),
    )
    save_weights(arguments.output, parameters)


if __name__ == "__main__":
    main()
