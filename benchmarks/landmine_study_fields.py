"""The study's simulated fields, cached in a directory."""

import sparsight as sp

# The seed of each split's soils and placements.
SEEDS = {"train": 1, "test": 2}


def load_fields(cache_directory, split, n_fields):
    """Return the lines, their box labels and the mines' footprints, simulating them if needed."""
    directory, seed = cache_directory / f"{split}{n_fields}", SEEDS[split]
    if not (directory / "halos.csv").exists():
        scenes = sp.gpr.simulate.landmine_scenes(split, n_fields, seed)
        sp.recognition.write_survey(directory, scenes, seed + 100)
    lines = [source.read() for source in sp.gpr.find_lines(sorted(directory.glob(f"{split}*.sgy")))]
    return lines, *(
        sp.recognition.read_labels(directory / f"{name}.csv") for name in ("labels", "halos")
    )
