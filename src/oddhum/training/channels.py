"""Rejection of a channel that holds only converter noise."""

from collections.abc import Sequence

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import Source
from oddhum.audio.windows import Window, read_windows
from oddhum.features.extractor import FeatureExtractor
from oddhum.support.errors import InputError

_PROBED_FILE_COUNT = 5
_MIN_LEVEL_GAP_DB = 20
_MAX_NOISE_DBFS = -75  # below a 13-bit converter's quantization noise, whatever its spectrum
_MAX_WHITE_AUTOCORRELATION = 0.2


def reject_noise_channels(sources: Sequence[Source], extractor: FeatureExtractor) -> None:
    """Raise `InputError` if a selected channel is only noise while another has a signal.

    Such a channel is far below the loudest one, and either white or near the quantization noise,
    in most of the probed recordings. A model of it would call every fault healthy.
    """
    options = ReadOptions("all", extractor.read_options.sample_rate)
    probed = sources[:: -(-len(sources) // _PROBED_FILE_COUNT)]
    messages = []
    for source in probed:
        window = next(read_windows([source], seconds=extractor.window_seconds, options=options))
        if isinstance(window, Window) and window.has_full_scale and len(window.samples) > 1:
            messages += _describe_noise_channels(window, extractor.channel_names)[:1]
    if len(messages) > len(probed) / 2:
        raise InputError(messages[0])


def _describe_noise_channels(window: Window, selected_names: Sequence[str]) -> list[str]:
    samples = window.samples - window.samples.mean(axis=1, keepdims=True, dtype=float)
    energies = np.vecdot(samples, samples) + 1e-12
    levels_db = 10 * np.log10(energies / samples.shape[1])
    autocorrelations = np.abs(np.vecdot(samples[:, 1:], samples[:, :-1])) / energies
    is_noise = (levels_db < _MAX_NOISE_DBFS) | (autocorrelations < _MAX_WHITE_AUTOCORRELATION)
    is_noise &= levels_db < levels_db.max() - _MIN_LEVEL_GAP_DB
    loudest = window.channel_names[levels_db.argmax()]
    return [
        f"channel {name} of {window.file} holds only converter noise ({level_db:.0f} dBFS), while "
        f"channel {loudest} holds sound ({levels_db.max():.0f} dBFS); use --channel {loudest}"
        for name, level_db, noise in zip(window.channel_names, levels_db, is_noise, strict=True)
        if noise and name in selected_names
    ]
