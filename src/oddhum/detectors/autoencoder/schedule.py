"""Batch order and learning-rate schedules."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from oddhum.support.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Schedule:
    """Shuffled epochs over the first `vector_count` vectors, with one step per learning rate."""

    vector_count: int
    batch_size: int
    learning_rates: FloatArray

    def iterate_batches(self, rng: np.random.Generator) -> Iterator[IntArray]:
        """Yield batches of vector indices indefinitely. An epoch ends with a smaller batch."""
        while True:
            order = rng.permutation(self.vector_count)
            yield from np.split(order, range(self.batch_size, self.vector_count, self.batch_size))


def create_paper_schedule(vector_count: int, *, epochs: int = 50) -> Schedule:
    """Return the MIMII baseline's schedule: batches of 512 at 1e-3, on the first 90% of vectors."""
    training_count = max(1, int(0.9 * vector_count))
    return Schedule(training_count, 512, np.full(epochs * ceil(training_count / 512), 1e-3))


def create_short_schedule(vector_count: int) -> Schedule:
    """Return a schedule of fixed length for whitened input: linear warm-up, then linear decay."""
    step_count = 512
    learning_rates = np.interp(
        np.arange(step_count), [-1, step_count / 10, step_count], [0, 5e-3, 0]
    )
    return Schedule(vector_count, 256, learning_rates)
