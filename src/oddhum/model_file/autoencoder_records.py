"""The autoencoder records, which formats 1 and 2 share. The keys are the stored names."""

from oddhum.detectors.autoencoder.denoiser import Denoiser
from oddhum.detectors.autoencoder.detector import SpectrogramDetector
from oddhum.detectors.autoencoder.network import Network
from oddhum.model_file.codec import (
    FLOAT,
    INT,
    STRING,
    Array,
    Nullable,
    Record,
    TupleOf,
)

_DENOISER = Record(
    "Denoiser",
    Denoiser,
    {
        "ceiling_db": ("ceiling_db", FLOAT),
        "motifs": ("motifs", Array(2)),
        "activations": ("activations", Nullable(Array(2))),
    },
)
_NETWORK = Record(
    "Network",
    Network,
    {"weights": ("weights", TupleOf(Array(2))), "biases": ("biases", TupleOf(Array(1)))},
)
SPECTROGRAM_DETECTOR = Record(
    "SpectrogramDetector",
    SpectrogramDetector,
    {
        "method": ("method", STRING),
        "frames": ("frame_count", INT),
        "floor_db": ("floor_db", Array(1)),
        "denoiser": ("denoiser", Nullable(_DENOISER)),
        "centre_db": ("center_db", Array(1)),
        "whitening": ("whitening", Array(2)),
        "network": ("network", _NETWORK),
    },
)
