"""nnCP and NMF beside their peers, on real recordings and on planted tensors.

A time is that of the default call alone, after a warm-up. tensorly starts from random factors.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import tensorly
from harness import (
    DATA,
    PEERS,
    ROOT,
    Measurement,
    Row,
    format_comparisons,
    format_table,
    measure_interleaved,
    run_script,
)
from matplotlib.figure import Figure

from oddhum.features.mel import log_mels

PLOT_PATH = ROOT / "docs" / "images" / "error-against-time.png"
FLOOR_DB = -100
# scikit-learn is timed until its error is within this factor of the SVD bound.
NMF_ERROR_RATIO = 1.03
NMF_TIMEOUT_SECONDS = 15
MISSING_FRACTION = 0.3

run_decomposition = partial(run_script, PEERS / "decompose.py")


def create_audio_array(*shape: int) -> np.ndarray:
    """Return the slide rails' levels below their maximum, in Fortran order, repeated as needed."""
    levels_db = np.maximum(log_mels(DATA / "dcase2020", bands=shape[0]), FLOOR_DB)
    frames = (levels_db.max() - levels_db).reshape(shape[0], -1, order="F").T
    return frames[np.arange(prod(shape[1:])) % len(frames)].T.reshape(shape, order="F")


def create_planted_tensor(*shape: int, rank: int, noise: float = 0.3) -> np.ndarray:
    rng = np.random.default_rng(0)
    model = tensorly.cp_to_tensor((None, [rng.random((size, rank)) ** 2 for size in shape]))
    return np.ascontiguousarray(model + noise * model.mean() * rng.random(shape), np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    create_data: Callable[[], np.ndarray]
    rank: int
    target: float
    peers: tuple[str, ...] = ("tensorly", "tensortools")


TYPICAL_CASE = Case("slide rail", lambda: create_audio_array(64, 313, 416), 20, 20)
TENSOR_CASES = (
    TYPICAL_CASE,
    Case("small", lambda: create_audio_array(64, 313, 50), 20, 20, (*TYPICAL_CASE.peers, "nn-fac")),
    Case("planted", lambda: create_planted_tensor(150, 160, 170, rank=25), 25, 8),
)
MASKED_CASE = Case("planted", lambda: create_planted_tensor(40, 50, 60, rank=5, noise=0), 5, 5)
MATRIX_CASES = (
    Case("slide rail", lambda: create_audio_array(64, 85_000), 10, 10),
    Case("small", lambda: create_audio_array(64, 17_000), 10, 10),
)


def format_report() -> str:
    """Return the table of comparisons and that of the kernels, and redraw the plot."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.npy"
        rows = [*compare_nncp(case, path) for case in TENSOR_CASES]
        rows += [compare_masked_nncp(MASKED_CASE, path)]
        rows += [compare_nmf(case, path) for case in MATRIX_CASES]
        return f"{format_comparisons(rows)}\n\n{format_kernel_table(path)}"


def compare_nncp(case: Case, path: Path) -> Iterator[Row]:
    """Yield a row for tensorly, and one for another peer if that is faster."""
    tensor, peer_path = case.create_data(), path.with_stem("peer")
    np.save(path, tensor)
    # The peers are fastest on C order.
    np.save(peer_path, np.ascontiguousarray(tensor))
    runners = {"oddhum": partial(run_decomposition, "oddhum", path, case.rank)}
    for name in case.peers:
        environment = "peers-nn-fac" if name == "nn-fac" else "peers"
        runners[name] = partial(
            run_decomposition, name, peer_path, case.rank, environment=environment
        )
    single_run_peers = ["tensortools"] if case is TYPICAL_CASE else ["nn-fac"]
    runs = measure_interleaved(runners, max_run_counts=dict.fromkeys(single_run_peers, 1))
    description = describe_case(case, tensor)
    if case is TYPICAL_CASE:
        plot_error_curves(runs, description)
    for name in dict.fromkeys(["tensorly", min(case.peers, key=lambda name: runs[name].seconds)]):
        own, peer = runs["oddhum"], runs[name]
        notes = f"error {own.report['error']:.4f}, the peer's {peer.report['error']:.4f}"
        notes += " (one run)" if name in single_run_peers else ""
        yield Row("nnCP", description, name, peer, own, notes, case.target)


def compare_masked_nncp(case: Case, path: Path) -> Row:
    tensor = case.create_data()
    np.save(path, tensor)
    runs = measure_interleaved(
        {
            name: partial(
                run_decomposition, name, path, case.rank, MISSING_FRACTION, environment=env
            )
            for name, env in [("oddhum", None), ("tensorly MU", "peers")]
        }
    )
    own, peer = runs.values()
    notes = f"error on all entries {own.report['error']:.2%}, the peer's {peer.report['error']:.2%}"
    work = f"nnCP, {MISSING_FRACTION:.0%} missing"
    return Row(work, describe_case(case, tensor), "tensorly (MU)", peer, own, notes, case.target)


def compare_nmf(case: Case, path: Path) -> Row:
    matrix = case.create_data()
    np.save(path, matrix)
    energies = np.linalg.eigvalsh(matrix.astype(float) @ matrix.T)
    bound = np.sqrt(energies[: -case.rank].sum() / energies.sum())
    arguments = path, case.rank, NMF_ERROR_RATIO * bound, NMF_TIMEOUT_SECONDS
    own, peer = measure_interleaved(
        {
            "own": partial(run_decomposition, "oddhum", path, case.rank),
            "peer": partial(
                run_script, PEERS / "nmf_scikit_learn.py", *arguments, environment="peers"
            ),
        }
    ).values()
    own_excess, peer_excess = (run.report["error"] / bound - 1 for run in (own, peer))
    notes = f"{own_excess:.1%} above the SVD bound, the peer {peer_excess:.1%}"
    return Row("NMF", describe_case(case, matrix), "scikit-learn", peer, own, notes, case.target)


def describe_case(case: Case, data: np.ndarray) -> str:
    return f"{case.name}: {' × '.join(f'{size:,}' for size in data.shape)}, K = {case.rank}"


def plot_error_curves(runs: dict[str, Measurement], description: str) -> None:
    """Plot each solver's error history, with its time divided evenly among its iterations."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    colors = "#0072B2", "#D55E00", "#009E73"
    for (name, run), color, marker in zip(runs.items(), colors, "os^", strict=True):
        errors = run.report["errors"]
        times = np.linspace(0, run.seconds, len(errors) + 1)[1:]
        axes.plot(times, errors, color=color, marker=marker, markevery=[0, -1], label=name)
    axes.set(xscale="log", xlabel="seconds", ylabel="relative error", title=f"nnCP, {description}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PLOT_PATH, dpi=120)


def format_kernel_table(path: Path) -> str:
    """Return each kernel's throughput on the typical tensor, beside a square matrix product's."""
    np.save(path, TYPICAL_CASE.create_data())
    kernels = run_script(ROOT / "benchmarks" / "kernels.py", path, TYPICAL_CASE.rank).report
    gflops = {name: count / seconds / 1e9 for name, (seconds, count) in kernels.items()}
    lines = (
        [name, f"{kernels[name][0] * 1e3:.2f}", f"{rate:.0f}", f"{rate / max(gflops.values()):.0%}"]
        for name, rate in gflops.items()
    )
    return format_table(["kernel", "ms per call", "GFLOP/s", "fraction of the peak"], lines)
