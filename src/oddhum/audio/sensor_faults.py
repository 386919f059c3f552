"""Detection of faults of the sensor or the recorder in one channel's samples.

Each test probes a few samples first, since it runs on every window and almost always fails.
"""

import numpy as np
lazy from numpy.polynomial import Legendre

from oddhum.support.types import FloatArray

MIN_CONSTANT_SAMPLE_COUNT = 32

_MIN_DROPOUT_SECONDS = 0.05
_MIN_REPEAT_COUNT, _MIN_REPEATED_FRACTION = 3, 0.1
_PATTERN_SIZE, _MIN_PATTERN_VALUE_COUNT = 32, 6
_MAX_BLOCK_COUNT, _MIN_BLOCK_SIZE = 64, 8
_SETTLING_SIGNIFICANCE = 8.0
_SETTLING_DEGREE = 10


def find_dropouts(samples: FloatArray, sample_rate: int) -> list[slice]:
    """Return the runs of 50 ms or more of zeros that interrupt a varying signal."""
    min_size = max(round(_MIN_DROPOUT_SECONDS * sample_rate), MIN_CONSTANT_SAMPLE_COUNT)
    is_zero_probe = samples[:: min_size // 4] == 0
    if not (is_zero_probe[:-2] & is_zero_probe[1:-1] & is_zero_probe[2:]).any():
        return []
    runs = np.flatnonzero(np.diff(samples == 0, prepend=False, append=False)).reshape(-1, 2)
    # A coarse converter also rests at zero, but then its neighboring samples rarely change.
    return [
        slice(start, stop)
        for start, stop in runs[runs[:, 1] - runs[:, 0] >= min_size].tolist()
        if _is_varying(samples[max(start - MIN_CONSTANT_SAMPLE_COUNT, 0) : start])
        and _is_varying(samples[stop : stop + MIN_CONSTANT_SAMPLE_COUNT])
    ]


def find_repeated_buffer(samples: FloatArray) -> int | None:
    """Return the size of a buffer that is repeated exactly, which sensor noise rules out."""
    max_size = len(samples) // _MIN_REPEAT_COUNT
    for start in range(0, len(samples) - max_size + 1, max_size):
        pattern = samples[start : start + _PATTERN_SIZE]
        if len(set(pattern.tolist())) < _MIN_PATTERN_VALUE_COUNT:
            continue
        sizes = np.flatnonzero(samples[start + 1 : start + 1 + max_size] == pattern[0]) + 1
        for offset, value in enumerate(pattern[1:], start + 1):
            if not len(sizes := sizes[samples.take(sizes + offset, mode="clip") == value]):
                break
        for size in sizes[:1].tolist():
            length = max(_MIN_REPEAT_COUNT * size, int(_MIN_REPEATED_FRACTION * len(samples)))
            repeated = samples[start : start + length]
            if len(repeated) == length and np.array_equal(repeated[size:], repeated[:-size]):
                return int(size)
    return None


def remove_settling_offset(samples: FloatArray) -> int:
    """Subtract in place an offset that decays from the first sample, as after power-up.

    Returns:
        The number of samples that the offset took to settle, or 0 if there is none.
    """
    block_size = max(len(samples) // _MAX_BLOCK_COUNT, _MIN_BLOCK_SIZE)
    blocks = samples[: len(samples) // block_size * block_size].reshape(-1, block_size)
    means = blocks @ np.full(block_size, 1 / block_size, samples.dtype)
    tail = means[len(means) // 2 :]
    baseline = tail.mean()
    offsets = (means - baseline) * np.sign(means[0] - baseline)
    steps = np.diff(tail)
    noise = np.sqrt(steps @ steps / (2 * len(steps)))
    if not offsets[0] > _SETTLING_SIGNIFICANCE * noise:
        return 0
    settled_count = int((offsets <= noise).argmax())
    # A machine's impact oscillates, and a change of speed does not move the mean.
    is_decay = offsets.argmax() == 0 and (np.diff(offsets[:settled_count]) < 4 * noise).all()
    if not is_decay or offsets[0] < blocks[0].std() / 4:
        return 0
    unsettled = samples[: 2 * settled_count * block_size]
    positions = np.linspace(-1, 1, len(unsettled))
    degree = min(_SETTLING_DEGREE, len(unsettled) // _MIN_BLOCK_SIZE)
    unsettled -= Legendre.fit(positions, unsettled - baseline, degree)(positions)
    return settled_count * block_size


def _is_varying(samples: FloatArray) -> bool:
    return int(np.count_nonzero(np.diff(samples))) > MIN_CONSTANT_SAMPLE_COUNT // 2
