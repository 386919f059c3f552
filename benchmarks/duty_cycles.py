"""Simulated operation of a machine, mixed from real clips of it, of a room and of interference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

SAMPLE_RATE = 16_000
RAMP_SECONDS = 3, 25
_FULL_SPEED_RMS = 0.03
_OVERSAMPLING = 4

type Fault = Callable[[np.ndarray, int], np.ndarray]
"""Maps the machine's samples in a window, and the window's index, to faulty samples."""


@cache
def read_clip(path: Path) -> np.ndarray:
    samples, sample_rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples - samples.mean(), sample_rate, SAMPLE_RATE)


def join_clips(paths: Sequence[Path]) -> np.ndarray:
    """Return a loop of the clips with equal-power crossfades, at an RMS of 1."""
    fade = np.sqrt(np.linspace(0, 1, SAMPLE_RATE // 10, dtype=np.float32))
    clips = [read_clip(path) for path in paths]
    parts = []
    for previous, clip in zip([clips[-1], *clips], clips, strict=False):
        parts.append(previous[-len(fade) :] * fade[::-1] + clip[: len(fade)] * fade)
        parts.append(clip[len(fade) : -len(fade)])
    loop = np.concatenate(parts)
    return loop / loop.std()


def create_schedule(
    rng: np.random.Generator,
    seconds: float,
    speeds: Sequence[float],
    run_seconds: tuple[float, float] = (60, 240),
    stop_seconds: tuple[float, float] = (30, 240),
) -> np.ndarray:
    """Return (time, speed) breakpoints. Each cycle is a ramp, two speeds, a ramp and a stop."""
    points = [(0.0, 0.0)]
    while points[-1][0] < seconds:
        for speed in [*rng.choice(speeds, 2), 0.0]:
            time = points[-1][0] + rng.uniform(*RAMP_SECONDS) * abs(speed - points[-1][1]) + 1e-3
            duration = rng.uniform(*run_seconds) / 2 if speed else rng.uniform(*stop_seconds)
            points += [(time, speed), (time + duration, speed)]
    return np.array(points).T


@dataclass(frozen=True)
class Site:
    """The sounds to mix. A speed resamples the machine, and scales its amplitude quadratically.

    Attributes:
        room_db: The level of the room relative to the machine at full speed.
    """

    machine_paths: Sequence[Path]
    room_paths: Sequence[Path]
    interference_paths: Sequence[Path]
    room_db: float

    def render_windows(
        self,
        rng: np.random.Generator,
        schedule: np.ndarray,
        seconds: float,
        window_seconds: float,
        interference_per_minute: float = 0,
        fault: Fault | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield consecutive windows. Interference is 15 dB below to 5 dB above full speed."""
        machine = soxr.resample(join_clips(self.machine_paths), 1, _OVERSAMPLING)
        room = join_clips(self.room_paths) * np.float32(10 ** (self.room_db / 20))
        size = round(window_seconds * SAMPLE_RATE)
        offsets = np.arange(size)
        position, interference = rng.uniform(0, len(machine)), np.zeros(size, np.float32)
        for index in range(int(seconds / window_seconds)):
            speeds = np.interp((index * size + offsets) / SAMPLE_RATE, *schedule)
            positions = position + _OVERSAMPLING * speeds.cumsum()
            position = positions[-1] % len(machine)
            indices = positions.astype(int)
            samples = machine.take(indices, mode="wrap")
            samples += (positions - indices) * (machine.take(indices + 1, mode="wrap") - samples)
            samples *= speeds**2
            if fault:
                samples = fault(samples, index)
            for _ in range(rng.poisson(interference_per_minute * window_seconds / 60)):
                clip = read_clip(
                    self.interference_paths[rng.integers(len(self.interference_paths))]
                )
                start = rng.integers(size)
                interference = np.pad(
                    interference, (0, max(start + len(clip) - len(interference), 0))
                )
                gain = 10 ** (rng.uniform(-15, 5) / 20) / (clip.std() + 1e-9)
                interference[start : start + len(clip)] += gain * clip
            samples += interference[:size] + room.take(
                rng.integers(len(room)) + offsets, mode="wrap"
            )
            interference = np.pad(interference[size:], (0, max(2 * size - len(interference), 0)))
            yield (_FULL_SPEED_RMS * samples).astype(np.float32)
