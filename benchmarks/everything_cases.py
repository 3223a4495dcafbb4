"""The jobs that everything.py times. A case takes the inputs and returns the call to time."""

import pickle
import tempfile
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from operator import attrgetter

import numpy as np

import sparsight as sp


class Inputs:
    """At scale 1: 1,000 signals, 100 labelled chips, a line of 1,200 traces, 6 survey lines."""

    def __init__(self, directory, scale):
        self.scale, self.generator = scale, np.random.default_rng(0)
        self.models, self.directory = directory, directory / str(scale)
        self.survey, self.chip_directory = self.directory / "survey", self.directory / "chips"
        self.labels = self.survey / "labels.csv"

    def create_output_path(self, name="output"):
        return f"{tempfile.mkdtemp(dir=self.directory)}/{name}"

    @cached_property
    def atoms(self):
        atoms = np.random.default_rng(1).standard_normal((256, 96))
        return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)

    @cached_property
    def signals(self):
        shape = 1000 * self.scale, 256
        codes = self.generator.standard_normal(shape) * (self.generator.random(shape) < 0.03)
        return codes @ self.atoms + 0.02 * self.generator.standard_normal((shape[0], 96))

    @cached_property
    def classes(self):
        return np.arange(100 * self.scale) % 5

    @cached_property
    def chips(self):
        shapes = np.random.default_rng(2).random((5, 4, 4)).repeat(4, 1).repeat(4, 2)
        return shapes[self.classes] + 0.4 * self.generator.random((len(self.classes), 16, 16))

    @cached_property
    def line(self):
        data = np.load(self.directory / "line.npy")
        heights = 0.02 * np.sin(np.arange(len(data)) / 100)
        return sp.gpr.Radargram(data, dt_ns=0.04, dx_m=0.01, elevation_m=heights)


def write_inputs(directory):
    from PIL import Image

    from sparsight.recognition.interpretation.store import InterpretationStore

    InterpretationStore(directory / "interpretation.json").commit_patch("No edits", {})
    for scale in (1, 10):
        inputs = Inputs(directory, scale)
        scene = sp.gpr.simulate.demo_scene("line", 6 * scale, 77)
        survey = sp.recognition.write_survey(inputs.survey, [scene], 77)
        np.save(
            inputs.directory / "line.npy",
            np.vstack([line.read().data for line in survey.lines[: 3 * scale]]),
        )
        for number, (chip, label) in enumerate(zip(inputs.chips, inputs.classes, strict=True)):
            (inputs.chip_directory / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(180 * chip)).save(
                inputs.chip_directory / f"{label}/{number}.png"
            )
        if scale == 1:
            for name, detector in (
                ("trace", sp.recognition.TraceDetector()),
                ("patch", sp.recognition.PatchDetector(n_steps=100)),
            ):
                sp.save(detector.fit(survey.lines, survey.labels), directory / name)
            sp.save(sp.ChipClassifier().fit(inputs.chips, inputs.classes), directory / "chips")
        result = sp.recognition.examine_survey(survey.lines, sp.load(directory / "trace"))
        (inputs.directory / "result.pickle").write_bytes(pickle.dumps(result))
        sp.report.write_results(inputs.directory / "results", result, survey.lines)
        (inputs.directory / "scene.toml").write_text(f"grid = {{ n_traces = {20 * scale} }}\n")


def resolve_name(path):
    return attrgetter(path)(sp)


def defer_call(path, *arguments, **settings):
    """The name is looked up inside the job, so that a cold call pays for its imports."""
    return lambda: resolve_name(path)(*arguments, **settings)


def create_coder_case(name, n_signals=None, **settings):
    return lambda inputs: defer_call(
        name, inputs.signals[: n_signals and n_signals * inputs.scale], inputs.atoms, **settings
    )


def create_learner_case(name, n_signals=1000, **settings):
    def create_job(inputs):
        signals = inputs.signals[: n_signals * inputs.scale]
        return lambda: (
            resolve_name(name)(128, random_state=0, **settings).fit(signals).transform(signals)
        )

    return create_job


def create_classifier_case(name):
    def create_job(inputs):
        chips = inputs.chips if name == "ChipClassifier" else inputs.chips.reshape(-1, 256)
        return lambda: resolve_name(name)().fit(chips, inputs.classes).predict(chips[::-1] + 0.01)

    return create_job


def create_step_case(name, *arguments, **settings):
    return lambda inputs: defer_call(f"gpr.{name}", inputs.line, *arguments, **settings)


def create_command_case(template):
    def run_command(arguments):
        try:
            import_module("sparsight.cli.main").main(arguments)
        except SystemExit as exit_error:
            if exit_error.code:
                raise

    return lambda inputs: partial(
        run_command,
        [
            word.format(inputs=inputs, output=inputs.create_output_path())
            for word in template.split()
        ],
    )


def read_cube(inputs):
    return sp.gpr.Survey.read(sp.gpr.find_lines(inputs.survey)).cube()


def create_linking_job(inputs):
    result = pickle.loads((inputs.directory / "result.pickle").read_bytes())
    lines = sp.gpr.find_lines(inputs.survey)
    return defer_call(
        "recognition.find_linear_features", lines, result.coverage, result.site, result.targets
    )


def create_merging_job(inputs):
    result = pickle.loads((inputs.directory / "result.pickle").read_bytes())
    return defer_call("recognition.merge_hits", result.targets)


def create_line_filling_job(inputs):
    cube = read_cube(inputs)
    cube.data[2::4] = np.nan
    return defer_call("reconstruction.fill_lines", cube)


def write_line(inputs, name):
    sp.gpr.write(replace(inputs.line, elevation_m=None), path := inputs.create_output_path(name))
    return path


_PLAIN_STEPS = (
    "dewow remove_background gain envelope bandpass spatial_filter fk_filter deconvolve stack "
    "reverse repair_traces align_traces correct_time_zero space_evenly estimate_velocity"
)
_CLASSIFIERS = "SRC JPCEM JSRC JDSRC LRSDL FDDL COPAR DLSI LCKSVD DKSVD ChipClassifier"
CASES = {
    "omp": create_coder_case("omp", n_nonzero=8, selection="residual"),
    "omp, masked": lambda inputs: defer_call(
        "omp",
        inputs.signals,
        inputs.atoms,
        8,
        mask=inputs.generator.random(inputs.signals.shape) < 0.5,
    ),
    "lasso": create_coder_case("lasso", alpha=0.1),
    "bpdn": create_coder_case("bpdn", max_residual=0.3),
    "fista": create_coder_case("fista", alpha=0.1),
    "spike_and_slab": create_coder_case("spike_and_slab"),
    "pareto_bpdn": create_coder_case("pareto_bpdn", 5, max_residual=0.3),
    "lars_path": lambda inputs: defer_call(
        "lars_path", inputs.signals[0], inputs.signals[1 : 200 * inputs.scale]
    ),
    "SparseCoder": lambda inputs: partial(
        lambda X: sp.SparseCoder(inputs.atoms).transform(X), inputs.signals
    ),
    **{name: create_learner_case(name, n_nonzero=8) for name in ("KSVD", "MOD", "DOMINODL")},
    "CBWLSU": create_learner_case("CBWLSU", 100, n_nonzero=4),
    "ODL": create_learner_case("ODL"),
    "StructuredDL": create_learner_case("StructuredDL", 300),
    "ConvolutionalDictionary": lambda inputs: partial(
        lambda X: sp.ConvolutionalDictionary(16).fit_transform(X), inputs.chips
    ),
    "similarity": lambda inputs: defer_call(
        "dictionary.similarity", inputs.signals, inputs.signals[::-1]
    ),
    "noise_bound": lambda inputs: defer_call("dictionary.noise_bound", inputs.signals),
    **{name: create_classifier_case(name) for name in _CLASSIFIERS.split()},
    **{name: create_step_case(name) for name in _PLAIN_STEPS.split()},
    "gain, agc": create_step_case("gain", "agc"),
    "remove_background, pca": create_step_case("remove_background", "pca"),
    "remove_background, window": create_step_case("remove_background", window_m=1.0),
    "gate": create_step_case("gate", end_ns=5),
    "resample": create_step_case("resample", dt_ns=0.05, dx_m=0.013),
    "correct_elevation": create_step_case("correct_elevation", 0.1),
    **{
        f"migrate, {method}": create_step_case("migrate", 0.12, method)
        for method in ("stolt", "phase-shift", "kirchhoff")
    },
    "migrate_cube": lambda inputs: defer_call("gpr.migrate_cube", read_cube(inputs), 0.12),
    "compute_slices": lambda inputs: defer_call(
        "gpr.compute_slices", sp.gpr.find_lines(inputs.survey), 0.12
    ),
    "fit_site_model": lambda inputs: defer_call(
        "gpr.fit_site_model", sp.gpr.find_lines(inputs.survey)
    ),
    "PretrainedDetector": lambda inputs: partial(
        lambda line: sp.recognition.PretrainedDetector().examine(line), inputs.line
    ),
    "find_linear_features": create_linking_job,
    "merge_hits": create_merging_job,
    "Survey.cube": lambda inputs: partial(read_cube, inputs),
    "pick_layers": lambda inputs: defer_call("gpr.pick_layers", [inputs.line], times_ns=[3.0]),
    "fill_traces": lambda inputs: defer_call(
        "reconstruction.fill_traces", inputs.line, list(range(2, inputs.line.n_traces, 4))
    ),
    "fill_lines": create_line_filling_job,
    "velocity_spectrum": lambda inputs: defer_call(
        "gpr.velocity_spectrum",
        sp.gpr.Radargram(inputs.line.data[: 40 * inputs.scale], 0.04, 0.001),
        0.1,
    ),
    "write, SEG-Y": lambda inputs: defer_call(
        "gpr.write", inputs.line, inputs.create_output_path("line.sgy")
    ),
    "read, SEG-Y": lambda inputs: defer_call("gpr.read", write_line(inputs, "line.sgy")),
    "save": lambda inputs: defer_call("save", inputs.signals, inputs.create_output_path()),
    "load": lambda inputs: (
        sp.save(inputs.signals, path := inputs.create_output_path()),
        defer_call("load", path),
    )[1],
    **{
        f"sparsight {name}": create_command_case(template)
        for name, template in {
            "info": "info {inputs.survey}",
            "convert": "convert {inputs.survey} --to segy -o {output}",
            "process": "process {inputs.survey} -o {output}",
            "velocity": "velocity {inputs.directory}/line.npy --dt-ns 0.04 --dx-m 0.01",
            "train, trace": (
                "train {inputs.survey} --labels {inputs.labels} --method trace -o {output}"
            ),
            "train, 100 patch steps": (
                "train {inputs.survey} --labels {inputs.labels} --method patch --steps 100 "
                "-o {output}"
            ),
            "layers": "layers {inputs.survey} --time-ns 3 -o {output}",
            "export": "export {inputs.survey} --interpretation {inputs.models} -o {output}",
            "detect, trace": "detect {inputs.survey} --model {inputs.models}/trace -o {output}",
            "detect, patch": "detect {inputs.survey} --model {inputs.models}/patch -o {output}",
            "detect, pretrained": "detect {inputs.survey} -o {output}",
            "detect, focusing": "detect {inputs.survey} --focusing -o {output}",
            "evaluate": "evaluate {inputs.directory}/results/targets.csv --labels {inputs.labels}",
            "tune": "tune {inputs.survey} -o {output}.png",
            "simulate": "simulate {inputs.directory}/scene.toml -o {output}",
            "chips train": "chips train {inputs.chip_directory} -o {output}",
            "chips classify": (
                "chips classify {inputs.chip_directory} --single "
                "--model {inputs.models}/chips -o {output}"
            ),
        }.items()
    },
}
