"""The paper's autoencoder: its layers, initialization and forward pass."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddhum.support.types import FloatArray

CONTEXT_FRAMES = 5
HIDDEN_WIDTHS = (64, 64, 8, 64, 64)


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers, input first: `weights[i]` is (inputs, outputs), `biases[i]` is (outputs,).

    The methods use only operators that NumPy and JAX share, so JAX differentiates the same
    code that NumPy runs for scoring.
    """

    weights: tuple[FloatArray, ...]
    biases: tuple[FloatArray, ...]

    def compute_hidden(self, vectors: FloatArray) -> FloatArray:
        """Return the last hidden layer's output for (n, inputs) vectors."""
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            vectors = vectors @ weight + bias
            # Not `maximum`, whose slope at zero is 1/2 in JAX and 0 in Keras and PyTorch.
            vectors = vectors * (vectors > 0)
        return vectors

    def compute_squared_errors(self, vectors: FloatArray) -> FloatArray:
        """Return the elementwise squared reconstruction error of (n, inputs) vectors."""
        residuals = self.compute_hidden(vectors) @ self.weights[-1] + self.biases[-1] - vectors
        return residuals * residuals


def get_layer_shapes(band_count: int) -> list[tuple[int, int]]:
    """Return (inputs, outputs) of each layer: 320-64-64-8-64-64-320 for 64 bands."""
    input_width = CONTEXT_FRAMES * band_count
    return list(pairwise((input_width, *HIDDEN_WIDTHS, input_width)))


def initialize_network(band_count: int, rng: np.random.Generator) -> Network:
    """Return Glorot-uniform weights and zero biases, the defaults of Keras."""
    shapes = get_layer_shapes(band_count)
    weights = (rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) for shape in shapes)
    return Network(
        tuple(weight.astype(np.float32) for weight in weights),
        tuple(np.zeros(outputs, np.float32) for _, outputs in shapes),
    )


def stack_context_frames(frames: FloatArray) -> FloatArray:
    """Concatenate every five successive frames: (T, bands) to (T − 4, 5 · bands)."""
    contexts = sliding_window_view(frames, CONTEXT_FRAMES, axis=0).transpose(0, 2, 1)
    return np.ascontiguousarray(contexts, np.float32).reshape(len(contexts), -1)


def compute_error_map(network: Network, frames: FloatArray) -> FloatArray:
    """Return squared errors of (T, bands) frames, each averaged over the vectors that hold it."""
    errors = network.compute_squared_errors(stack_context_frames(frames))
    total, count = np.zeros(frames.shape, np.float32), np.zeros((len(frames), 1), np.float32)
    for offset, part in enumerate(np.split(errors, CONTEXT_FRAMES, axis=1)):
        total[offset : offset + len(part)] += part
        count[offset : offset + len(part)] += 1
    return total / count


def compute_mean_error(network: Network, frames: FloatArray) -> float:
    """Return the paper's score: the mean squared error over the vectors of (T, bands) frames."""
    return float(network.compute_squared_errors(stack_context_frames(frames)).mean())
