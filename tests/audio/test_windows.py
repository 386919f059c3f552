import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oddhum.audio.windows import segment_blocks


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.lists(st.integers(0, 5000), max_size=8))
def test_windows_do_not_depend_on_the_blocks(length, cuts):
    samples = np.arange(length, dtype=np.float32)
    blocks = np.hsplit(samples[None], sorted(cuts))
    windows = list(segment_blocks(blocks, file="", sample_rate=500, seconds=2))

    starts = list(range(0, length - 999, 1000))
    if length % 1000:
        starts.append(max(length - 1000, 0))
    assert [round(window.start * 500) for window in windows] == starts
    for window, start in zip(windows, starts, strict=True):
        np.testing.assert_array_equal(window.samples[0], samples[start : start + 1000])
        assert window.overlaps == (start % 1000 != 0)
