"""One training step of the paper's network, beside Keras and PyTorch.

The input is the toy car's training set, raw and as nnCP factors. A peer's step takes equally long
on raw and on denoised frames, so the peers run on the raw frames only.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import PEERS, Row, format_comparisons, measure_interleaved, run_script
from toycar import load_toy_car

from oddhum.detectors.autoencoder.denoiser import compute_frame_activations
from oddhum.detectors.autoencoder.transductive import decompose_set

TARGETS = {"Keras": 4, "PyTorch": 2}
EPOCH_COUNT = 6


def format_report() -> str:
    """Return the table of comparisons."""
    clips = load_toy_car()[0].astype(np.float32)
    decomposition = decompose_set(clips, "nncp", 20)
    activations = compute_frame_activations(decomposition, clips.shape[1])
    inputs = {
        "raw": {"frames": clips.T},
        "nnCP factors": {"frames": activations, "motifs": -decomposition.factors[0]},
    }
    run = partial(run_script, PEERS / "training.py")
    with TemporaryDirectory() as directory:
        paths = {name: Path(directory, f"{name}.npz") for name in inputs}
        for name, arrays in inputs.items():
            np.savez(paths[name], **arrays)
        runners = {name: partial(run, "oddhum", path, EPOCH_COUNT) for name, path in paths.items()}
        for peer in TARGETS:
            runners[peer] = partial(run, peer, paths["raw"], EPOCH_COUNT, environment="peers")
        runs = measure_interleaved(runners)
    return format_comparisons(
        Row("a training step", f"toy car, {name}", peer, runs[peer], runs[name], target=target)
        for name in inputs
        for peer, target in TARGETS.items()
    )
