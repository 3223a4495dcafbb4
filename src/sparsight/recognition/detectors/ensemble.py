"""The detector that averages a fine-tuned network and a patch model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from sparsight.recognition.detectors.network_base import NetworkDetector
from sparsight.recognition.detectors.patch.detector import PatchDetector
from sparsight.recognition.detectors.patch.inference import propose_boxes
from sparsight.recognition.detectors.pretrained.fine_tuning import FineTunedDetector
from sparsight.recognition.detectors.trained import ProposalInput, Proposals
from sparsight.recognition.detectors.training_lines import TrainingLine
from sparsight.recognition.types.boxes import apply_non_max_suppression, find_overlapping_pairs

_SAME_TARGET_IOU = 0.4


class EnsembleDetector(NetworkDetector):
    """Fuses the boxes of a `FineTunedDetector` and a `PatchDetector`, whose errors differ.

    The parameters are those of `TrainedDetector`, and `n_steps`, the training steps of each member.
    The result does not depend on `n_jobs`.

    Attributes
    ----------
    tuned_model_ : FineTunedModel
        The fine-tuned network.
    patch_model_ : PatchModel
        The patch model.

    Examples
    --------
    >>> EnsembleDetector(n_steps=300).get_params()["n_steps"]
    300
    """

    def _fit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        self._members = (
            FineTunedDetector(n_steps=self.n_steps, n_jobs=self.n_jobs),
            PatchDetector(n_steps=self.n_steps, n_jobs=self.n_jobs),
        )
        for member in self._members:
            member.classes_, member.conditioner_ = self.classes_, self.conditioner_
            member._fit_model(lines, rng)
        self.tuned_model_, self.patch_model_ = self._members[0].model_, self._members[1].model_

    def _refit_model(self, lines: Sequence[TrainingLine], rng: np.random.Generator) -> None:
        for member in self._members:
            member._refit_model(lines, rng)
        self.tuned_model_, self.patch_model_ = self._members[0].model_, self._members[1].model_
        del self._members

    def _propose_boxes(self, inputs: ProposalInput) -> Proposals:
        return fuse_proposals(
            [
                self.tuned_model_.propose_boxes(inputs.data, self.n_jobs),
                propose_boxes(self.patch_model_, inputs, self.n_jobs),
            ]
        )


def fuse_proposals(members: Sequence[Proposals]) -> Proposals:
    """Apply weighted box fusion, with one vote for each member.

    Parameters
    ----------
    members : sequence of Proposals
        The proposals of each member in one line, with logit scores.

    Returns
    -------
    Proposals
        Score-weighted mean boxes. A member that misses a target counts with a probability of 0.

    References
    ----------
    .. [1] R. Solovyev, W. Wang and T. Gabruseva, "Weighted boxes fusion: ensembling boxes from
       different object detection models", Image and Vision Computing 107, 2021.
    """
    boxes = np.concatenate([member.boxes for member in members])
    scores = expit(np.concatenate([member.scores for member in members]))
    classes = np.concatenate([member.classes for member in members])
    sources = np.repeat(np.arange(len(members)), [len(member.scores) for member in members])
    leaders = np.sort(apply_non_max_suppression(boxes, scores, _SAME_TARGET_IOU, classes))
    owners, voters = find_overlapping_pairs(boxes, _SAME_TARGET_IOU)
    is_vote = np.isin(owners, leaders) & (classes[owners] == classes[voters])
    order = np.flatnonzero(is_vote)[np.argsort(-scores[voters[is_vote]], kind="stable")]
    _, first = np.unique(len(members) * owners[order] + sources[voters[order]], return_index=True)
    rows, voters = np.searchsorted(leaders, owners[order[first]]), voters[order[first]]
    totals, fused = np.bincount(rows, scores[voters], len(leaders)), np.zeros((len(leaders), 4))
    np.add.at(fused, rows, scores[voters, None] * boxes[voters])
    return Proposals(fused / totals[:, None], logit(totals / len(members)), classes[leaders])
