"""One small model of each kind, as a release wrote it, with its inputs and outputs.

`python -m tests.store.golden` adds a file in the current format for each kind named after it.
Existing files are never rewritten: they stand for what users have on disk.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.sparse import issparse
from sklearn.datasets import load_digits

import sparsight as sp
from sparsight.gpr.simulate import demo_scene, simulate_points
from sparsight.recognition import PatchDetector, SampleSubset, TraceDetector, UnlabelledDetector

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"


def compute_outputs(model, inputs):
    """Run a model on its inputs. The keys are those of the stored `.npz` files."""
    if isinstance(model, sp.gpr.Recipe | sp.recognition.Detector):
        line = sp.gpr.Radargram(inputs.astype(np.float32), dt_ns=0.04, dx_m=0.01)
        if isinstance(model, sp.gpr.Recipe):
            return {"samples": model.apply(line).data[::20]}
        targets = sorted(model.examine(line).targets, key=lambda target: -target.score)[:3]
        return {
            "classes": np.array([target.class_name for target in targets]),
            "places": np.array([[target.trace, target.sample] for target in targets]),
            "scores": np.array([target.score for target in targets]),
        }
    if isinstance(model, sp.coding.Penalty):
        return {"codes": sp.fista(inputs[4:], inputs[:4], alpha=100.0, penalty=model).toarray()}
    if hasattr(model, "predict"):
        compute_scores = getattr(model, "predict_proba", None) or model.decision_function
        return {"classes": model.predict(inputs), "scores": compute_scores(inputs)}
    codes = model.transform(inputs)
    outputs = {"codes": codes.toarray() if issparse(codes) else codes}
    if hasattr(model, "partial_fit"):
        outputs["resumed"] = model.partial_fit(inputs).components_
    return outputs


@cache
def _load_digits():
    digits = load_digits(n_class=3)
    labels = np.array(["zero", "one", "two"])[digits.target[:36]]
    return digits.images[:36], labels, digits.images[-6:]


@cache
def _simulate_survey():
    scenes = [demo_scene(f"field{seed}", 4, seed) for seed in range(4)]
    with tempfile.TemporaryDirectory() as directory:
        survey = sp.recognition.write_survey(directory, scenes, 0)
        lines = [line.read() for line in survey.lines]
    test_samples = simulate_points(demo_scene("unseen", 4, 9), 0)[1].data.astype(np.float16)
    return lines, survey.labels, test_samples


def _fit_on_rows(model):
    images, labels, test_images = _load_digits()
    return model.fit(images.reshape(-1, 64), labels), test_images.reshape(-1, 64)


def _fit_on_images(model):
    return model.fit(*_load_digits()[:2]), _load_digits()[2]


def _fit_on_contrast(model):
    """Classes that differ only in contrast make validation select the descriptor regression."""
    gains = np.tile([1.0, 4.0], 53)
    images = np.random.default_rng(0).random((106, 8, 8)) * gains[:, None, None]
    return model.fit(images[:100], np.where(gains[:100] > 1, "hot", "cold")), images[100:]


def _fit_with_network(model):
    """Force the network on few chips, to keep the file small."""
    images, labels, test_images = _load_digits()
    with mock.patch.multiple(
        "sparsight.classify.chips.classifier", _MIN_NETWORK_CHIPS=0, _MIN_DESCRIPTOR_ERROR_RATE=-1
    ):
        return model.fit(np.kron(images, np.ones((2, 2))), labels), np.kron(
            test_images, np.ones((2, 2))
        )


def _fit_on_lines(model):
    return model.fit(*_simulate_survey()[:2]), _simulate_survey()[2]


def _pair_with_line(model):
    return model, _simulate_survey()[2]


def _pair_with_rows(model):
    return model, _load_digits()[2].reshape(-1, 64)


def list_golden_models():
    """Map each kind to its preparation function and an unfitted instance."""
    learner_classes = (*sp.dictionary.LEARNERS.values(), sp.StructuredDL)
    learners = [learner_class(8, random_state=0) for learner_class in learner_classes]
    names = ["SRC", "JPCEM", "JSRC", "JDSRC", "LRSDL", "FDDL", "COPAR", "DLSI", "LCKSVD", "DKSVD"]
    coder = sp.SparseCoder(_load_digits()[0][:8].reshape(8, 64), n_nonzero=3)
    recipe = sp.gpr.Recipe([sp.gpr.Step("dewow", {"window_ns": 1.5})])
    models_by_function = {
        _fit_on_rows: [*learners, coder, *(getattr(sp, name)() for name in names)],
        _fit_on_images: [
            sp.ChipClassifier(rotation_deg=0, mirror=False),
            sp.ConvolutionalDictionary(4, atom_shape=4, random_state=0),
        ],
        _fit_on_lines: [
            TraceDetector(n_training_traces=500, recipe=recipe),
            PatchDetector(n_steps=150),
            sp.recognition.FineTunedDetector(n_steps=30),
            sp.recognition.QuickDetector(),
            sp.recognition.EnsembleDetector(n_steps=60),
        ],
        _pair_with_line: [
            sp.gpr.Recipe.default(),
            sp.recognition.PretrainedDetector(),
            UnlabelledDetector(),
            SampleSubset(UnlabelledDetector(), share=0.8),
        ],
        _pair_with_rows: [
            sp.coding.L1Penalty(weights=[1, 2, 0.5, 1], positive=True),
            sp.coding.GroupPenalty([0, 0, 1, 1]),
            sp.coding.TreePenalty([-1, 0, 0, 1]),
            sp.coding.JointPenalty(4),
        ],
    }
    descriptor_model = sp.ChipClassifier(rotation_deg=0, mirror=False, use_contrast=True)
    return {
        "ChipClassifier-descriptors": (_fit_on_contrast, descriptor_model),
        "ChipClassifier-network": (
            _fit_with_network,
            sp.ChipClassifier(rotation_deg=0, shift=0, mirror=False),
        ),
    } | {
        type(model).__name__: (prepare_model, model)
        for prepare_model, models in models_by_function.items()
        for model in models
    }


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        prepare_model, unfitted_model = list_golden_models()[kind]
        path = GOLDEN_DIRECTORY / f"format-{sp.store.FORMAT_VERSION}" / f"{kind}.sparsight"
        if not path.exists():
            model, inputs = prepare_model(unfitted_model)
            sp.save(model, path)
            outputs = compute_outputs(model, inputs)
            np.savez_compressed(path.with_suffix(".npz"), inputs=inputs, **outputs)
