"""nnCP beside tensorly's PyTorch backend, and batched training, on an NVIDIA GPU.

    python benchmarks/gpu.py [TOY_CAR_NPZ]

It needs tensorly and the CUDA builds of JAX and PyTorch in this environment. Times start with the
data on the device, and are medians of interleaved runs after a first run that compiles.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

# PyTorch shares the device.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
import tensorly
import torch
from tensorly.decomposition import non_negative_parafac_hals

from oddhum.decomposition.nncp import nncp
from oddhum.detectors.autoencoder.optimizer import train_network_grid
from oddhum.detectors.autoencoder.schedule import create_paper_schedule

RANK = 20
RUN_COUNT = 3
ELEMENT_COUNT = 500_000_000
# tensorly is timed until its error is within this factor of oddhum's, or for its default limit.
ERROR_RATIO = 1.001
SEED_COUNT = 5


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure_medians(*functions: Callable[[], object]) -> list[float]:
    runs = [[measure_seconds(function) for function in functions] for _ in range(RUN_COUNT)]
    return np.median(runs, axis=0).tolist()


def create_tensors(toy_car_path: str | None) -> Iterator[tuple[str, jax.Array]]:
    rng, shape = np.random.default_rng(0), (64, 313, ELEMENT_COUNT // (64 * 313))
    factors = [jnp.asarray(rng.random((size, RANK)) ** 2) for size in shape]
    model = jnp.einsum("ik,jk,nk->ijn", *factors)
    yield "planted", model + 0.3 * model.mean() * jax.random.uniform(jax.random.key(0), shape)
    if toy_car_path:
        clips = jnp.abs(jnp.asarray(np.load(toy_car_path)["train"], jnp.float32))
        shifts = range(ELEMENT_COUNT // clips.size)
        yield "toy car, repeated", jnp.concatenate([jnp.roll(clips, n, 1) for n in shifts], axis=2)


def compute_relative_error(tensor: torch.Tensor, weights: object, factors: list) -> float:
    weights, *factors = (torch.as_tensor(array, device="cuda") for array in (weights, *factors))
    residual = tensorly.cp_to_tensor((weights, factors)) - tensor
    norms = [torch.linalg.vector_norm(array, dtype=torch.float64) for array in (residual, tensor)]
    return float(norms[0] / norms[1])


def compare_nncp(name: str, tensor: jax.Array) -> str:
    torch_tensor = torch.from_dlpack(tensor.block_until_ready())
    run_oddhum = partial(nncp, tensor, RANK)
    first_seconds = measure_seconds(run_oddhum)
    error = compute_relative_error(torch_tensor, *run_oddhum())
    solve = partial(non_negative_parafac_hals, torch_tensor, RANK, init="random", random_state=0)
    peer_result, peer_errors = solve(return_errors=True)
    is_reached = [float(value) <= ERROR_RATIO * error for value in peer_errors]
    iteration_count = is_reached.index(True) + 1 if any(is_reached) else len(is_reached)
    run_peer = partial(solve, n_iter_max=iteration_count)
    peer_error = compute_relative_error(
        torch_tensor, *(run_peer() if any(is_reached) else peer_result)
    )
    seconds, peer_seconds = measure_medians(run_oddhum, run_peer)
    return (
        f"| {name}: {' × '.join(map(str, tensor.shape))} | {first_seconds:.3g} s "
        f"| {seconds:.3g} s, error {error:.5f} "
        f"| {peer_seconds:.3g} s, error {peer_error:.5f}, {iteration_count} iterations "
        f"| {peer_seconds / seconds:.1f}× |"
    )


def compare_training() -> str:
    rng, ranks = np.random.default_rng(0), (5, 10, 20)
    frame_sets = [rng.random((233, 200, rank)) for rank in ranks]
    motif_sets = [-rng.random((64, rank)) for rank in ranks]
    schedule = create_paper_schedule(233 * 196)
    train = partial(train_network_grid, frame_sets, schedule, range(SEED_COUNT), motif_sets)
    functions = [partial(train, is_vectorized=is_vectorized) for is_vectorized in (False, True)]
    for function in functions:
        function()
    serial_seconds, batched_seconds = measure_medians(*functions)
    return (
        f"The paper's training of {SEED_COUNT} seeds and 3 ranks on 233 random clips: "
        f"{serial_seconds:.3g} s in turn, {batched_seconds:.3g} s together."
    )


def main(toy_car_path: str | None = None) -> None:
    tensorly.set_backend("pytorch")
    versions = (f"{module.__name__} {module.__version__}" for module in (jax, torch, tensorly))
    print(f"{jax.devices('gpu')[0].device_kind}; {', '.join(versions)}\n\n{compare_training()}\n")
    print(f"| 2 GB tensor, K = {RANK} | oddhum's first call | oddhum | tensorly | ratio |")
    print("| --- " * 5 + "|")
    for name, tensor in create_tensors(toy_car_path):
        print(compare_nncp(name, tensor), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
