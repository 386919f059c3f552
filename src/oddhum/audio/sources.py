"""The user's input (files, directories, arrays) as a flat list of recordings to open."""

import os
from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from oddhum.audio.directories import find_audio_files as find_audio_files
from oddhum.audio.directories import get_natural_sort_key as get_natural_sort_key
from oddhum.audio.directories import has_audio_suffix as has_audio_suffix
from oddhum.audio.waveforms import Waveform as Waveform
from oddhum.audio.waveforms import create_waveform, is_waveform_like
from oddhum.support.errors import InputError

type Source = Path | Waveform
type AudioItem = str | os.PathLike[str] | ArrayLike | Waveform
type Audio = AudioItem | Iterable[AudioItem]


def find_sources(audio: Audio, sample_rate: int | None = None) -> list[Source]:
    """Expand directories and `~`, and wrap arrays.

    Args:
        audio: A path or an array, or an iterable of them. One array is always one recording.
        sample_rate: Of the arrays, in Hz.

    Raises:
        InputError: An item is neither a path nor a recording, or no recording exists.
    """
    items = _list_items(audio)
    sources: list[Source] = []
    for index, item in enumerate(items):
        if isinstance(item, Waveform):
            sources.append(item)
        elif isinstance(item, str | os.PathLike):
            path = Path(os.path.expanduser(item))  # noqa: PTH111 - Path's raises on `~pump.wav`
            sources.extend(find_audio_files(path) if path.is_dir() else [path])
        elif is_waveform_like(item):
            rate = None if sample_rate is None else round(sample_rate)
            sources.append(create_waveform(f"array {index}", item, rate))
        else:
            raise InputError(f"audio must be paths or arrays of numbers, not {type(item).__name__}")
    if not sources:
        raise InputError(f"no recordings found in: {', '.join(map(str, items)) or 'an empty list'}")
    if all(map(_is_missing, sources)):
        raise InputError(f"no such file or directory: {sources[0]}")
    return sources


def _list_items(audio: object) -> list[object]:
    is_single_item = isinstance(audio, str | bytes | os.PathLike) or is_waveform_like(audio)
    return list(audio) if isinstance(audio, Iterable) and not is_single_item else [audio]


def _is_missing(source: Source) -> bool:
    try:
        if isinstance(source, Path):
            source.stat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False
