"""Shared by the tests of the report."""

import numpy as np
from helpers import SAMPLE_RATE

from oddhum.audio.simulation import WHINE_HZ


def add_whine(samples, amplitude=0.1):
    tone = np.sin(2 * np.pi * WHINE_HZ * np.arange(len(samples)) / SAMPLE_RATE)
    return (samples + amplitude * tone).astype(np.float32)
