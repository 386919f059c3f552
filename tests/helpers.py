"""Short simulated clips, and the command line as a user runs it."""

import subprocess
import sys

import numpy as np
import soundfile
import soxr

from oddhum.audio.simulation import simulate_clip

SAMPLE_RATE, CLIP_SECONDS = 16_000, 4


def simulate_clips(count, *, seed, machine="steady", seconds=CLIP_SECONDS, **options):
    rng = np.random.default_rng(seed)
    return [simulate_clip(machine, rng, seconds=seconds, **options) for _ in range(count)]


def write_clips(directory, clips, rate=SAMPLE_RATE, prefix=""):
    directory.mkdir(parents=True, exist_ok=True)
    for index, samples in enumerate(clips):
        soundfile.write(directory / f"{prefix}{index:03}.wav", samples, rate)
    return directory


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "oddhum", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **options)


def score_clips(model, clips):
    return model.score(clips, sample_rate=SAMPLE_RATE)


def compute_flagged_fraction(model, clips):
    return np.mean([row.verdict.is_flagged for row in score_clips(model, clips)])


def change_speed(clips, factor):
    resampled = (
        soxr.resample(np.tile(clip, 2), factor * SAMPLE_RATE, SAMPLE_RATE) for clip in clips
    )
    return [samples[: len(clips[0])] for samples in resampled]


def apply_band_gain(clip, low_hz, high_hz, gain_db, sample_rate=SAMPLE_RATE):
    frequencies_hz = np.fft.rfftfreq(len(clip), 1 / sample_rate)
    is_inside = (frequencies_hz > low_hz) & (frequencies_hz < high_hz)
    return np.fft.irfft(np.fft.rfft(clip) * np.where(is_inside, 10 ** (gain_db / 20), 1))
