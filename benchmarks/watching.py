"""The cost of `oddhum watch` on a simulated stream. Two durations show whether memory grows."""

import shlex
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Measurement, format_table, measure_interleaved, run_command

import oddhum
from oddhum.audio.simulation import simulate_clip

WINDOW_SECONDS, LOOP_WINDOW_COUNT = 10, 30
# The sample rate in Hz and the duration in minutes of each stream.
STREAMS = (16_000, 15), (16_000, 120), (48_000, 15)


def write_stream_files(directory: Path, sample_rate: int) -> tuple[Path, Path]:
    """Return the paths of a simulated fan's model and of five other minutes of it, as raw PCM."""
    rng = np.random.default_rng(0)
    clips = [
        simulate_clip("steady", rng, sample_rate=sample_rate) for _ in range(2 * LOOP_WINDOW_COUNT)
    ]
    model_path, pcm_path = directory / f"{sample_rate}.oddhum", directory / f"{sample_rate}.raw"
    oddhum.fit(clips[:LOOP_WINDOW_COUNT], sample_rate=sample_rate).save(model_path)
    (np.concatenate(clips[LOOP_WINDOW_COUNT:]) * 2**15).astype("<i2").tofile(pcm_path)
    return model_path, pcm_path


def run_watch(model_path: Path, pcm_path: Path, sample_rate: int, minutes: int) -> Measurement:
    """Repeat `pcm_path` through standard input for `minutes` of audio."""
    producer = ["cat", *[pcm_path] * (60 * minutes // (LOOP_WINDOW_COUNT * WINDOW_SECONDS))]
    watcher = [
        sys.executable,
        "-m",
        "oddhum",
        "watch",
        model_path,
        "--stdin",
        "--rate",
        sample_rate,
    ]
    pipeline = " | ".join(shlex.join(map(str, command)) for command in (producer, watcher))
    return run_command("sh", "-c", f'{pipeline} | grep -c \'"event": "window"\'')


def format_report() -> str:
    with TemporaryDirectory() as directory:
        paths = {rate: write_stream_files(Path(directory), rate) for rate in dict(STREAMS)}
        medians = measure_interleaved(
            {stream: partial(run_watch, *paths[stream[0]], *stream) for stream in STREAMS}
        )
    lines = [
        [
            f"{minutes} min at {sample_rate // 1000} kHz",
            f"{int(median.output):,}",
            f"{median.seconds:.3g} s",
            f"{60 * minutes / median.seconds:,.0f}×",
            f"{median.peak_mb:,.0f} MB",
        ]
        for (sample_rate, minutes), median in medians.items()
    ]
    return format_table(["`watch --stdin`", "windows", "time", "real time", "peak memory"], lines)
