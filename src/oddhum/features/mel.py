"""The paper's log-Mel spectrogram, which is that of the MIMII baseline."""

from functools import cache

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import read_samples, validate_sample_rate
from oddhum.audio.resample import resample
from oddhum.audio.sources import Audio, AudioItem, Source, find_sources
from oddhum.features.filterbank import Filterbank, convert_power_to_db
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray

PAPER_SAMPLE_RATE, PAPER_FFT_SIZE, PAPER_BANDS = 16_000, 1024, 64
_MAX_BAND_COUNT = 256
_POWER_FLOOR = float(np.finfo(np.float64).eps)
# Slaney's Mel scale is linear up to 1 kHz and logarithmic above.
_HZ_PER_MEL, _KNEE_MEL, _LOG_STEP = 200 / 3, 15.0, np.log(6.4) / 27


def _compute_mel_frequencies_hz(top_hz: float, count: int) -> FloatArray:
    """Return `count` frequencies from 0 to `top_hz`, evenly spaced on Slaney's Mel scale."""
    knee_hz = _KNEE_MEL * _HZ_PER_MEL
    top = min(top_hz, knee_hz) / _HZ_PER_MEL + np.log(max(top_hz / knee_hz, 1)) / _LOG_STEP
    mels = np.linspace(0, top, count)
    above = knee_hz * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return np.where(mels < _KNEE_MEL, mels * _HZ_PER_MEL, above)


@cache
def get_mel_filterbank(
    rate: int = PAPER_SAMPLE_RATE, count: int = PAPER_BANDS, top_hz: float = 0
) -> Filterbank:
    """Return `count` Mel bands at `rate` Hz, up to `top_hz` or else to half the rate."""
    validate_sample_rate(rate)
    if not 1 <= count <= _MAX_BAND_COUNT:
        raise InputError(f"bands must be from 1 to {_MAX_BAND_COUNT}, not {count}")
    return Filterbank(
        rate, PAPER_FFT_SIZE, _compute_mel_frequencies_hz(top_hz or rate / 2, count + 2)
    )


def compute_log_mel(samples: FloatArray, filterbank: Filterbank) -> FloatArray:
    """Return (bands, frames) in dB, with frame `t` centered on sample `t * hop`."""
    hop = filterbank.fft_size // 2
    if len(samples) <= hop:
        raise InputError(f"{len(samples)} samples are too few for a spectrogram")
    reflected = np.concatenate([samples[hop:0:-1], samples, samples[-2 : -hop - 2 : -1]])
    return convert_power_to_db(filterbank.compute_power(reflected), _POWER_FLOOR).T


def log_mel(
    audio: AudioItem,
    *,
    sample_rate: int | None = None,
    channel: int | str = 0,
    bands: int = PAPER_BANDS,
    rate: int = PAPER_SAMPLE_RATE,
) -> FloatArray:
    """The log-Mel spectrogram of one recording: (bands, frames), float32, in dB.

    `audio` is a file or an array. `sample_rate` (Hz) is that of an input that states none, and
    the input is resampled to `rate` Hz. Frames are 1024 samples long and 512 apart.
    """
    sources = find_sources(audio, sample_rate)
    if len(sources) > 1:
        raise InputError(f"{audio!s} holds {len(sources)} recordings; log_mels() stacks them")
    options = ReadOptions(str(channel), sample_rate)
    return _compute_source_log_mel(sources[0], options, get_mel_filterbank(rate, bands))


def log_mels(
    audio: Audio,
    *,
    sample_rate: int | None = None,
    channel: int | str = 0,
    bands: int = PAPER_BANDS,
    rate: int = PAPER_SAMPLE_RATE,
    progress: ProgressCallback = ignore_progress,
) -> FloatArray:
    """`log_mel` of many recordings, on all cores: (bands, frames, clips), in Fortran order.

    Clips are cut to the shortest, which must be at least 80% of the longest.
    """
    sources = find_sources(audio, sample_rate)
    options, filterbank = ReadOptions(str(channel), sample_rate), get_mel_filterbank(rate, bands)
    clips = map_in_threads(
        lambda source: _compute_source_log_mel(source, options, filterbank), sources
    )
    tensor = np.empty((bands, 0, 0), np.float32)
    lengths = np.empty(len(sources), int)
    for index, clip in enumerate(progress(clips, "Computing spectrograms", len(sources))):
        if index == 0:
            tensor = np.empty((*clip.shape, len(sources)), np.float32, order="F")
        lengths[index] = clip.shape[1]
        tensor[:, : clip.shape[1], index] = clip[:, : tensor.shape[1]]
    if lengths.min() < 0.8 * lengths.max():
        raise InputError(
            f"clips must be about equally long, but {sources[lengths.argmin()]} has "
            f"{lengths.min()} frames and {sources[lengths.argmax()]} has {lengths.max()}"
        )
    return np.asfortranarray(tensor[:, : lengths.min()])


def _compute_source_log_mel(
    source: Source, options: ReadOptions, filterbank: Filterbank
) -> FloatArray:
    try:
        samples, sample_rate = read_samples(source, options)
        if len(samples) > 1:
            raise InputError(f"channel={options.channel} selects {len(samples)} channels, not one")
        with np.errstate(invalid="ignore", over="ignore"):
            resampled = resample(samples[0], sample_rate, filterbank.sample_rate)
            spectrogram = compute_log_mel(resampled, filterbank)
        if not np.isfinite(spectrogram).all():
            raise InputError("it holds NaN or infinite samples")
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return spectrogram
