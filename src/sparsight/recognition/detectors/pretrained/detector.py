"""The default detector, which needs no labels."""

from dataclasses import replace
from typing import override

import numpy as np
from numpy.typing import NDArray

from sparsight._core.atomic import PathLike
from sparsight.gpr.physics import check_velocity
from sparsight.gpr.processing.even_spacing import ensure_even_spacing
from sparsight.gpr.processing.step import blank_header_samples
from sparsight.gpr.radargram import Radargram
from sparsight.gpr.velocity.section import NormalisedSection, prepare_section
from sparsight.recognition.detectors.base import Detector, DetectorDescription
from sparsight.recognition.detectors.pretrained.inference import Candidates
from sparsight.recognition.detectors.pretrained.network import Network
from sparsight.recognition.detectors.pretrained.physics import (
    FittedHyperbolas,
    compute_velocities,
    fit_candidate_hyperbolas,
    measure_polarities,
)
from sparsight.recognition.detectors.pretrained.scale_search import search_scales
from sparsight.recognition.detectors.pretrained.scoring import (
    EVIDENCE_WEIGHTS,
    compute_evidence,
    compute_scores,
)
from sparsight.recognition.detectors.pretrained.weights import DEFAULT_WEIGHTS_PATH, load_weights
from sparsight.recognition.detectors.section_checks import HYPERBOLA_LIMITS, diagnose_section
from sparsight.recognition.types.index_mapping import create_targets, map_from_stored, map_to_stored
from sparsight.recognition.types.results import Detection
from sparsight.recognition.types.targets import Target

_THRESHOLD = 0.22
_SECOND_PERIOD_FACTOR = 1.35
_MIN_NETWORK_SCORE = 0.12
_MIN_SCORE = 0.003
_BOX_TOP_PERIODS, _BOX_BOTTOM_PERIODS = 0.6, 1.0
_POLARITY_NAMES = {1: "normal", -1: "reversed", 0: None}


class PretrainedDetector(Detector):
    """Detects pipes, bars and voids on any radar, with a pretrained network and no labels.

    The network proposes apexes at every plausible scale. A hyperbola fitted to each gives its
    focusing, apparent velocity and polarity. The score estimates the probability of a target.

    Parameters
    ----------
    velocity_m_per_ns : float, optional
        For depths. By default it is estimated for the site, if `dt_ns` and `dx_m` are known.
    weights : path-like, optional
        Weights from ``python -m training``; by default those that ship with the package.

    Attributes
    ----------
    parameters_ : list of ndarray
        The network's parameters.
    evidence_weights_ : dict of str to float
        The coefficients of the score.
    second_period_factor_ : float or None
        See `search_scales`.
    threshold_ : float
        The default minimum score, which is the same for every radar.

    Examples
    --------
    >>> from sparsight.gpr.simulate import Body, Material, Radar, Scene, simulate_scene
    >>> pipe = Body("pipe", Material(1, 1e6), 1.5, 0, 0.15, 0.01, azimuth_deg=90)
    >>> (line,) = simulate_scene(Scene([pipe], radar=Radar(noise=0.002)), random_state=0)
    >>> [round(target.x_m, 1) for target in PretrainedDetector().detect(line)]
    [1.5]
    """

    def __init__(
        self, velocity_m_per_ns: float | None = None, *, weights: PathLike = DEFAULT_WEIGHTS_PATH
    ) -> None:
        if velocity_m_per_ns is not None:
            check_velocity(velocity_m_per_ns)
        self.velocity_m_per_ns = velocity_m_per_ns
        self.parameters_ = load_weights(weights)
        self.evidence_weights_ = dict(EVIDENCE_WEIGHTS)
        self.second_period_factor_: float | None = _SECOND_PERIOD_FACTOR
        self.threshold_ = _THRESHOLD

    @override
    def examine(self, line: Radargram) -> Detection:
        even_line = blank_header_samples(ensure_even_spacing(line))
        section = prepare_section(even_line)
        diagnostics = diagnose_section(line, section, self.velocity_m_per_ns)
        candidates, fits = find_hyperbolas(
            Network(self.parameters_), even_line, section, self.second_period_factor_
        )
        if not len(candidates):
            return Detection([], diagnostics=diagnostics)
        velocities = compute_velocities(section, fits)
        evidence = compute_evidence(candidates, fits, even_line.n_traces)
        scores = compute_scores(evidence, self.evidence_weights_, velocities)
        polarities = np.zeros(len(scores))
        if section.has_direct_wave:
            polarities = measure_polarities(section, fits)
        targets = [
            replace(
                target,
                polarity=_POLARITY_NAMES[int(polarity)],
                apparent_velocity_m_per_ns=None if np.isnan(velocity) else velocity,
            )
            for target, polarity, velocity in zip(
                self._create_targets(even_line, candidates, scores),
                polarities,
                velocities.tolist(),
                strict=True,
            )
            if target.rank_score >= _MIN_SCORE
        ]
        return Detection(targets, diagnostics=diagnostics)

    @override
    def get_description(self) -> DetectorDescription:
        return replace(
            super().get_description(),
            velocity_m_per_ns=self.velocity_m_per_ns,
            limits=HYPERBOLA_LIMITS,
        )

    def _create_targets(
        self, line: Radargram, candidates: Candidates, scores: NDArray[np.float64]
    ) -> list[Target]:
        x, t, half_width, period = (candidates.geometry - (0.5, 0.5, 0, 0)).T
        top, bottom = t - _BOX_TOP_PERIODS * period, t + _BOX_BOTTOM_PERIODS * period
        boxes = np.column_stack([x - half_width, x + half_width, top, bottom])
        names = [self.classes_[0]] * len(scores)
        return create_targets(line, boxes, scores, names, centres=np.column_stack([x, t]))


def find_hyperbolas(
    network: Network,
    line: Radargram,
    section: NormalisedSection,
    second_period_factor: float | None = _SECOND_PERIOD_FACTOR,
) -> tuple[Candidates, FittedHyperbolas]:
    """Find the network's candidates in a line, and fit a hyperbola to each.

    Parameters
    ----------
    network : Network
        The pretrained network.
    line : Radargram
        An evenly spaced line without header words.
    section : NormalisedSection
        Its normalised form.
    second_period_factor : float or None
        See `search_scales`.

    Returns
    -------
    candidates : Candidates
        In the traces and samples of `line`.
    fits : FittedHyperbolas
        In the traces and rows of `section`.
    """
    candidates = search_scales(network, line, section.period_samples, second_period_factor)
    candidates = candidates[candidates.scores[:, 0] >= _MIN_NETWORK_SCORE]
    x, t, half_width, _ = (candidates.geometry - (0.5, 0.5, 0, 0)).T
    rows = map_from_stored(map_to_stored(t, line.stored_samples), section.line.stored_samples)
    return candidates, fit_candidate_hyperbolas(section, np.column_stack([x, rows, half_width]))
