"""Benchmark inputs of any count and shape, derived from real recordings.

Each repeat of a recording is shifted in time, because `fit` rejects duplicates.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from harness import DATA

SLIDER_DIRECTORY = DATA / "dcase2020" / "slider"
FEMTO_DIRECTORY = DATA / "femto" / "Bearing1_1"
_FEMTO_HEALTHY_FILE_COUNT, _FEMTO_CLOCK_COLUMN_COUNT = 20, 4


@dataclass(frozen=True)
class Clips:
    """16-bit WAV files of DCASE 2020's slider 02."""

    count: int
    seconds: int = 10
    sample_rate: int = 16_000
    channel_count: int = 1

    def __str__(self) -> str:
        parts = [f"{self.count:,} × {self.seconds} s"]
        if self.sample_rate != 16_000:
            parts.append(f"{self.sample_rate // 1000} kHz")
        if self.channel_count > 1:
            parts.append(f"{self.channel_count} channels")
        return ", ".join(parts)

    def write(self, directory: Path) -> Path:
        """Write `count` healthy clips into a new directory, and return it."""
        directory.mkdir(parents=True)
        for index, samples in enumerate(self.iterate_samples()):
            frames = np.repeat(samples[:, None], self.channel_count, axis=1)
            soundfile.write(directory / f"normal_id_02_{index:08}.wav", frames, self.sample_rate)
        os.sync()  # otherwise the write-back would compete with the timed process
        return directory

    def write_test(self, directory: Path) -> Path:
        """Write the healthy and faulty test clips into a new directory, and return it."""
        directory.mkdir(parents=True)
        for path in SLIDER_DIRECTORY.glob("test/*_id_02_*"):
            samples = np.resize(self._read_samples(path), self.seconds * self.sample_rate)
            soundfile.write(directory / f"{path.stem}.wav", samples, self.sample_rate)
        return directory

    def iterate_samples(self) -> Iterator[np.ndarray]:
        """Yield one channel of each of `count` healthy clips."""
        rng = np.random.default_rng(0)
        paths = sorted(SLIDER_DIRECTORY.glob("train/*_id_02_*"))
        for samples in islice(cycle(map(self._read_samples, paths)), self.count):
            shifted = np.roll(samples, rng.integers(len(samples)))
            yield np.resize(shifted, self.seconds * self.sample_rate)

    def _read_samples(self, path: Path) -> np.ndarray:
        samples, sample_rate = soundfile.read(path, dtype="int16")
        if sample_rate == self.sample_rate:
            return samples
        return soxr.resample(samples, sample_rate, self.sample_rate)


def write_femto_files(directory: Path, count: int) -> Path:
    """Write `count` healthy 0.1 s snapshots in FEMTO's CSV layout, and return their directory."""
    directory.mkdir(parents=True)
    rng, tables = np.random.default_rng(0), []
    for path in sorted(FEMTO_DIRECTORY.glob("acc_*.csv"))[:_FEMTO_HEALTHY_FILE_COUNT]:
        lines = path.read_text().splitlines()
        signals = [line.split(",", _FEMTO_CLOCK_COLUMN_COUNT)[-1] for line in lines]
        tables.append((list(map(str.removesuffix, lines, signals, strict=True)), signals))
    for index, (clocks, signals) in enumerate(islice(cycle(tables), count)):
        shift = rng.integers(len(signals))
        rows = zip(clocks, signals[shift:] + signals[:shift], strict=True)
        content = "".join([f"{clock}{signal}\n" for clock, signal in rows])
        (directory / f"acc_{index:05}.csv").write_text(content)
    os.sync()
    return directory
