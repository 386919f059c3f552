"""Seconds and floating-point operation_count of each nnCP kernel, and of a large matrix product.

kernels.py FILE RANK
"""

import json
import sys
import timeit

import numpy as np

from oddhum.decomposition.hals import SWEEP_COUNT, sweep_components
from oddhum.decomposition.unfolding import Sketch, unfold_array


def main(path, rank):
    data, rank, rng = unfold_array(np.load(path)), int(rank), np.random.default_rng(0)
    short, long = data.get_size(data.short), data.get_size(data.long)
    square, directions, wide = (
        rng.random(shape, data.array.dtype)
        for shape in [(2000, 2000), (2 * rank, short), (rank, long)]
    )
    factor, sketch = directions[:rank], Sketch.from_directions(data, directions)
    gram = factor @ factor.T
    products, order = gram @ factor, rng.permutation(SWEEP_COUNT * rank) % rank
    kernels = {
        "square matrix product": (lambda: square @ square, 2 * 2000**3),
        "tensor to sketch": (lambda: data.contract_short(directions), 4 * rank * short * long),
        "tensor over its long side": (lambda: data.contract_long(wide), 2 * rank * short * long),
        "sketch over its short side": (lambda: sketch.contract_short(factor), 4 * rank**2 * long),
        "sketch over its long side": (lambda: sketch.contract_long(wide), 4 * rank**2 * long),
        "HALS sweeps": (
            lambda: sweep_components(factor, gram, products, order),
            2 * SWEEP_COUNT * rank**2 * short,
        ),
    }
    report = {
        name: [np.median(timeit.repeat(kernel, number=1, repeat=10)), operation_count]
        for name, (kernel, operation_count) in kernels.items()
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
