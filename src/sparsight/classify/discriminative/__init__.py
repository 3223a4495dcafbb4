"""Classifiers that learn their dictionaries from labelled signals."""

from sparsight.classify.discriminative.fisher import FDDL, LRSDL
from sparsight.classify.discriminative.incoherent import COPAR, DLSI
from sparsight.classify.discriminative.label_consistent import DKSVD, LCKSVD

__all__ = ["COPAR", "DKSVD", "DLSI", "FDDL", "LCKSVD", "LRSDL"]
