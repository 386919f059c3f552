"""Convert a directory of WAV files to the paper's log-Mel spectrograms, with one library.

    log_mel.py LIBRARY DIRECTORY
    log_mel.py LIBRARY --cases JSON

JSON is a list of [directory, band_count, thread_count]. The report then holds the time of each
conversion alone, after a warm-up. A peer converts one file per thread, which is its fastest way.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
from threadpoolctl import threadpool_limits
lazy import librosa
lazy import soundfile
lazy import torch
lazy from torchaudio import functional, transforms

lazy import oddhum

SAMPLE_RATE, FFT_SIZE, POWER_FLOOR = 16_000, 1024, sys.float_info.epsilon


def create_librosa_converter(band_count):
    def compute_log_mel(path):
        samples, sample_rate = librosa.load(path, sr=None, mono=False)
        channel = np.atleast_2d(samples)[0]
        power = librosa.feature.melspectrogram(
            y=librosa.resample(channel, orig_sr=sample_rate, target_sr=SAMPLE_RATE),
            sr=SAMPLE_RATE,
            n_fft=FFT_SIZE,
            hop_length=FFT_SIZE // 2,
            n_mels=band_count,
            pad_mode="reflect",
        )
        return 10 * np.log10(power + POWER_FLOOR)

    return compute_log_mel


def create_torchaudio_converter(band_count):
    # torchaudio's extension is built for another PyTorch, and these transforms do not use it.
    sys.modules["torchaudio._extension"] = MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)
    transform = transforms.MelSpectrogram(
        SAMPLE_RATE, FFT_SIZE, n_mels=band_count, norm="slaney", mel_scale="slaney"
    )

    def compute_log_mel(path):
        samples, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
        channel = functional.resample(torch.from_numpy(samples[:, 0]), sample_rate, SAMPLE_RATE)
        return (10 * torch.log10(transform(channel) + POWER_FLOOR)).numpy()

    return compute_log_mel


def create_batch_converter(library, band_count, thread_count):
    if library == "oddhum":
        return partial(oddhum.log_mels, bands=band_count)
    factories = {"librosa": create_librosa_converter, "torchaudio": create_torchaudio_converter}
    compute_log_mel = factories[library](band_count)
    map_paths = ThreadPoolExecutor(thread_count).map if thread_count > 1 else map
    return lambda paths: np.stack(list(map_paths(compute_log_mel, paths)))


def time_case(library, directory, band_count, thread_count):
    paths = sorted(Path(directory).iterdir())
    convert = create_batch_converter(library, band_count, thread_count)
    with threadpool_limits(thread_count if library == "oddhum" else 1):
        convert(paths[:20])  # librosa compiles on first use
        start = time.perf_counter()
        levels_db = convert(paths)
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "mean_db": float(levels_db.mean(dtype=float))}


def main(library, directory, cases=None):
    if cases:
        print(json.dumps({"cases": [time_case(library, *case) for case in json.loads(cases)]}))
    else:
        create_batch_converter(library, 64, 1)(sorted(Path(directory).iterdir()))


if __name__ == "__main__":
    main(*sys.argv[1:])
