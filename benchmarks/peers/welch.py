"""Read a directory of FEMTO files with pandas, and compute one axis's Welch spectrum of each.

welch.py DIRECTORY
"""

import sys
from pathlib import Path

import pandas as pd
from scipy.signal import welch

SAMPLE_RATE, SIGNAL_COLUMN = 25_600, 4

spectra = [
    welch(pd.read_csv(path, header=None)[SIGNAL_COLUMN].to_numpy(), SAMPLE_RATE)
    for path in sorted(Path(sys.argv[1]).iterdir())
]
