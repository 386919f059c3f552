"""Learn what a healthy machine sounds like, and report when it no longer does.

>>> model = oddhum.fit("healthy/")  # doctest: +SKIP
>>> rows = model.score("today/")  # doctest: +SKIP
"""

from oddhum.support.version import VERSION

# Lazy imports keep NumPy out of `oddhum --help`, and JAX and Matplotlib out of scoring.
lazy from oddhum.datasets.zenodo import download_dataset as download
lazy from oddhum.decomposition.nmf import nmf
lazy from oddhum.decomposition.nncp import nncp
lazy from oddhum.decomposition.rank import elbow
lazy from oddhum.decomposition.result import Decomposition
lazy from oddhum.detectors.autoencoder.detector import fit_spectrograms
lazy from oddhum.diagnosis.api import diagnose
lazy from oddhum.diagnosis.result import Diagnosis
lazy from oddhum.evaluation.api import evaluate_dataset as evaluate
lazy from oddhum.evaluation.submissions import score_submission as metrics
lazy from oddhum.features.mel import log_mel, log_mels
lazy from oddhum.model.fitting import fit
lazy from oddhum.model.model import Model, load
lazy from oddhum.monitor.api import watch
lazy from oddhum.report.html import explain
lazy from oddhum.scoring.results import Row, Verdict
lazy from oddhum.service.server import serve
lazy from oddhum.support.errors import InputError, OddhumError
lazy from oddhum.workflows.decompose import decompose_recordings as decompose
lazy from oddhum.workflows.fleet import fit_fleet as fleet

__version__ = VERSION

__all__ = [
    "Decomposition",
    "Diagnosis",
    "InputError",
    "Model",
    "OddhumError",
    "Row",
    "Verdict",
    "decompose",
    "diagnose",
    "download",
    "elbow",
    "evaluate",
    "explain",
    "fit",
    "fit_spectrograms",
    "fleet",
    "load",
    "log_mel",
    "log_mels",
    "metrics",
    "nmf",
    "nncp",
    "serve",
    "watch",
]
